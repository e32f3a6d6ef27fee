// Learns what the hidden files hold and what they are linked to, so that no copy of a secret reaches the model.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { sameStamp } from "../changes/change.ts";
import { hasDependencyName } from "../changes/dependencies.ts";
import { entryAt, readSmall } from "../changes/disk.ts";
import type { Trees } from "../changes/trees.ts";
import { errorCode, join, list, nameOf, raw, toText } from "../common/paths.ts";
import { Redactor } from "../common/redactor.ts";
import { decode } from "../common/text.ts";
import type { Hidden, Hiding } from "./hiding.ts";
import { hasSecretName } from "./secret-names.ts";
import { secretsIn } from "./secret-values.ts";
import type { SharedFolder } from "./shared-folders.ts";

const LARGEST_FILE = 2 ** 23;
/** How many names are read in one hidden folder. The nearest come first. */
const MOST_NAMES = 500;
/** The parts of one message share a look. */
const LOOK_LASTS_MS = 500;
const TOKEN_LIKE = /[\d#$%&*+=@^~_]|-\S*-|[a-z]{16}/i;

export class Secrets {
  readonly redactor = new Redactor();
  /** The version of each file that was read last. */
  readonly #read = new Map<string, string>();
  /** The linked inodes by which the host's tree was last judged. */
  #judged = new Set<number>();
  #nextLook = 0;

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

  /** A look delays the first request, so a line of plain words gets one only if a top .env file has one of them. */
  redactTyped(text: string): string {
    const words = text.match(/[^\s"'`(),:;.?!]{6,}/g) ?? [];
    const isPlain = !text.includes("\n") && !TOKEN_LIKE.test(words.join(" ")) && !this.#isInEnvFile(words);
    return isPlain ? this.redactor.redact(text) : this.redact(text);
  }

  #isInEnvFile(words: string[]): boolean {
    const { path: root } = this.hiding.project;
    const files = list(root).filter((name) => name.startsWith(".env"));
    const contents = files.map((name) => unlessUnreadable(() => readSmall(join(root, name)))).join("\n");
    return words.some((word) => contents.includes(word));
  }

  /** Finds secrets by their names alone, which takes a fraction of a survey's time. */
  lookAhead(): void {
    if (performance.now() < this.#nextLook) return;
    const mayHoldSecrets = (folder: string) =>
      this.isShared(folder) && !hasDependencyName(folder) && nameOf(folder) !== ".git";
    for (const { path: root } of this.shares.filter(({ empty }) => !empty)) {
      const named = pathsIn(root, mayHoldSecrets).filter((path) => hasSecretName(path));
      for (const path of [`${root}/.git/config`, ...named]) this.#learnIfHidden(path);
    }
    this.#nextLook = performance.now() + LOOK_LASTS_MS;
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
    for (const path of [secret, ...inside.take(MOST_NAMES)]) {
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
