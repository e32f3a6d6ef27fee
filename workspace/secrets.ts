// Learns what the hidden files hold and what they are linked to, so that no copy of a secret reaches the model.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { sameStamp } from "../changes/change.ts";
import { hasDependencyName } from "../changes/dependencies.ts";
import { entryAt } from "../changes/disk.ts";
import type { Trees } from "../changes/trees.ts";
import { errorCode, join, nameOf, raw, toText } from "../common/paths.ts";
import { Redactor } from "../common/redactor.ts";
import { decode } from "../common/text.ts";
import type { Hidden, Hiding } from "./hiding.ts";
import { hasSecretName } from "./secret-names.ts";
import { secretsIn } from "./secret-values.ts";
import type { SharedFolder } from "./shared-folders.ts";

const LARGEST_FILE = 2 ** 23;
/** How many names are read in one hidden folder, and in a quick look ahead of the survey. The nearest come first. */
const MOST_NAMES = { hiddenFolder: 500, quickLook: 100 };
/** The parts of one message share a look. */
const LOOK_LASTS_MS = 500;
const TOKEN_LIKE = /[\d#$%&*+=@^~]|[a-z]{16}/i;

export class Secrets {
  readonly redactor = new Redactor();
  /** The version of each file that was read last. */
  readonly #read = new Map<string, string>();
  /** The linked inodes by which the host's tree was last judged. */
  #judged = new Set<number>();
  #lastLook = { end: 0, most: 0 };

  constructor(
    private readonly shares: SharedFolder[],
    private readonly trees: Trees,
    private readonly hiding: Hiding,
    private readonly isShared: (path: string) => boolean,
  ) {}

  /** For text that does not come from the sandbox, and so may be sent before any survey has ended. */
  readonly redact = (text: string): string => {
    this.lookAhead();
    return this.redactor.redact(text);
  };

  /** A whole look would delay the first request in a large folder, so one line of plain words gets a quick one. */
  redactTyped(text: string): string {
    const mayHoldToken = text.matchAll(/\S{6,}/g).some(([word]) => TOKEN_LIKE.test(word));
    if (mayHoldToken || text.includes("\n")) return this.redact(text);
    this.lookAhead(MOST_NAMES.quickLook);
    return this.redactor.redact(text);
  }

  /** Finds secrets by their names alone, which takes a fraction of a survey's time. */
  lookAhead(most = Number.POSITIVE_INFINITY): void {
    if (most <= this.#lastLook.most && performance.now() - this.#lastLook.end < LOOK_LASTS_MS) return;
    const mayHoldSecrets = (folder: string) =>
      this.isShared(folder) && !hasDependencyName(folder) && nameOf(folder) !== ".git";
    for (const { path: root } of this.shares.filter(({ empty }) => !empty)) {
      const named = pathsIn(root, mayHoldSecrets)
        .take(most)
        .filter((path) => hasSecretName(path));
      for (const path of [`${root}/.git/config`, ...named]) this.#learnIfHidden(path);
    }
    this.#lastLook = { end: performance.now(), most };
  }

  /** Returns the paths that must be judged again, since a secret's name has come or ceased to lead to them. */
  afterSurvey(hidden: Map<string, Hidden>): string[] {
    const { trees, hiding } = this;
    const { linked } = hiding;
    const secrets = [...hidden].flatMap(([path, why]) =>
      why === "a secret" && !trees.isInDependencies(path) ? path : [],
    );
    const wereLinked = secrets.filter((path) => linked.has(path));
    linked.clear();
    for (const path of secrets) this.#learn(path);
    for (const path of linked.links) linked.add(path);

    const fresh = linked.numbers.difference(this.#judged);
    this.#judged = new Set(linked.numbers);
    const found = fresh.size ? trees.host.paths().filter((path) => fresh.has(trees.host.get(path)?.ino ?? 0)) : [];
    const shown = found.filter((path) => linked.has(path) && hiding.withholds(path));
    for (const path of shown) this.#learn(path);
    return [...shown, ...wereLinked.filter((path) => !linked.has(path))];
  }

  #learnIfHidden(path: string): void {
    const { trees, hiding } = this;
    unlessUnreadable(() => {
      const [shown, entry] = [trees.host.get(path), entryAt(path)];
      if (entry?.kind === "link" && hiding.looksSecret(path, {})) hiding.linked.add(path);
      // A secret that the sandbox made stays in its view until the user edits it.
      if (entry && !sameStamp(shown, entry) && hiding.withholds(path)) this.#learn(path);
    });
  }

  #learn(secret: string): void {
    // A virtual environment is often called .env, and its links lead to an interpreter.
    if (existsSync(raw(`${secret}/pyvenv.cfg`))) return;
    const inside = pathsIn(secret, (folder) => !hasDependencyName(folder));
    for (const path of [secret, ...inside.take(MOST_NAMES.hiddenFolder)]) {
      this.hiding.linked.add(path);
      unlessUnreadable(() => this.#readValues(path));
    }
  }

  #readValues(path: string): void {
    const stats = statSync(raw(path));
    const version = `${stats.ino} ${stats.ctimeMs} ${stats.size}`;
    if (!stats.isFile() || stats.size > LARGEST_FILE || this.#read.get(path) === version) return;
    this.#read.set(path, version);
    const paths = this.shares.map((share) => toText(share.path));
    // The model cannot work without the project's path, even if a password is a part of it.
    for (const [value, label] of secretsIn(decode(readFileSync(raw(path)))))
      if (!paths.some((shared) => shared.includes(value))) this.redactor.add(value, label);
  }
}

/** What a folder holds, nearest first. */
function* pathsIn(root: string, enters: (folder: string) => boolean): Generator<string> {
  const folders = [root];
  for (const folder of folders) {
    const entries = unlessUnreadable(() => readdirSync(raw(folder), { encoding: "latin1", withFileTypes: true }));
    for (const entry of entries ?? []) {
      const path = join(folder, entry.name);
      if (entry.isDirectory() && enters(path)) folders.push(path);
      yield path;
    }
  }
}

/** What has gone, or cannot be read, holds no secret that could be known. */
function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!errorCode(error)) throw error;
  }
}
