// Learns what the hidden files hold and what they are linked to, so that no copy of a secret reaches the model.
import { closeSync, openSync, readFileSync, readSync, realpathSync, statSync } from "node:fs";
import { sameStamp } from "../changes/change.ts";
import { entryAt } from "../changes/disk.ts";
import { homeFolder } from "../changes/project.ts";
import type { Trees } from "../changes/trees.ts";
import { ancestors, errorCode, fromText, parentOf, raw, stat, toText, within } from "../common/paths.ts";
import { Redactor } from "../common/redactor.ts";
import { hasLettersAndDigits } from "../common/secret-patterns.ts";
import { count, decode, size } from "../common/text.ts";
import type { Hidden, Hiding } from "./hiding.ts";
import { START_UP_FILES } from "./secret-names.ts";
import { cameWithPackage, secretsUnder } from "./secret-search.ts";
import { asSetting, csvAsSettings, secretsIn } from "./secret-values.ts";
import type { SharedFolder } from "./shared-folders.ts";

/** For one hidden file, and one hidden folder. A link with a secret's name could lead to a whole disk. */
const LIMITS = { bytes: 2 ** 28, files: 100_000 };
/** How zip, gzip, xz, zstd and bzip2 files begin. They hold no text, and may be large: a Keynote file ends in .key. */
const PACKED = /^(504b0304|1f8b|fd377a58|28b52ffd|425a683)/;
/** One search serves for this long, so that the parts of one message need only one. */
const LOOK_LASTS_MS = 500;
/** Git's settings are hidden for what they hold, and not for their name. */
const GIT_SETTINGS = /^config(\.worktree)?$/;
/** A copy's name may go on after the extension. */
const CSV = /\.csv\b[^/]*$/i;

export class Secrets {
  readonly redactor = new Redactor();
  /** The version of each file that was read last. */
  readonly #read = new Map<string, string>();
  /** The linked inodes by which the host's tree was last judged. */
  #judged = new Set<number>();
  /** The hidden paths that are past a limit, and by which. */
  readonly #unread = new Map<string, string>();
  #lastLook = { end: -Infinity, ms: 0 };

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

  /** What the user passes to commands is judged as the same line in a hidden file would be. */
  learnVariables(variables: Record<string, string>): void {
    const lines = Object.entries(variables).map(([name, value]) => asSetting(name, value));
    for (const [value, label] of lines.length ? secretsIn(lines.join("")) : []) this.#add(value, label);
  }

  /** An attached start-up file reaches the model even if it is not shared. */
  learnAttached(path: string): void {
    unlessUnreadable(() => {
      const real = realpathSync(raw(path), "latin1");
      if (startUpFiles().includes(real)) this.#readValues(real);
    });
  }

  /** Learns the secrets of every shared folder, without waiting for a survey. */
  lookAhead(): void {
    if (performance.now() - this.#lastLook.end > LOOK_LASTS_MS) this.look();
  }

  /** However often it is called, its searches take at most this share of the time. */
  lookWithin(share: number): void {
    const { end, ms } = this.#lastLook;
    if (performance.now() - end > ms / share) this.look();
  }

  look(): void {
    const start = performance.now();
    this.#unread.clear();
    const rules = {
      isShared: this.isShared,
      isTracked: (path: string) => this.hiding.isTracked(path),
      also: GIT_SETTINGS,
    };
    for (const share of this.shares.filter(({ empty }) => !empty))
      for (const { path, dependencies } of secretsUnder({ path: share.path }, rules))
        unlessUnreadable(() => this.#learnIfHidden(path, dependencies));
    for (const path of this.hiding.toolchainSettings)
      if (this.#isInView(path)) unlessUnreadable(() => this.#learnIfHidden(path));
    this.#learnStartUpFiles();
    this.#lastLook = { end: performance.now(), ms: performance.now() - start };
  }

  /** Throws if any text could hold a secret that is not known. */
  requireAllKnown(): void {
    for (const [path, limit] of this.#unread)
      throw new Error(
        `${this.hiding.project.name(path)} is hidden as a secret, and ${limit}: too much to search for the values that the model may not see. Move it out of what is shared, or pass --unhide if it is no secret.`,
      );
  }

  /** Learns the hidden files. Returns the paths to judge again: those that are newly linked to a secret, or no longer. */
  afterSurvey(hidden: Map<string, Hidden>): string[] {
    const { trees, hiding } = this;
    const { linked } = hiding;
    const secrets = [...hidden].flatMap(([path, why]) => (why === "a secret" ? path : []));
    const wereLinked = secrets.filter((path) => linked.has(path));
    linked.clear();
    for (const path of secrets) this.#learn(path, trees.isInDependencies(path) ? parentOf(path) : undefined);
    for (const path of linked.links) linked.add(path);
    this.#learnStartUpFiles();

    const fresh = linked.numbers.difference(this.#judged);
    this.#judged = new Set(linked.numbers);
    const found = fresh.size ? trees.host.pathsWhere(({ ino = 0 }) => fresh.has(ino)) : [];
    const shown = found.filter((path) => linked.has(path) && hiding.withholds(path));
    for (const path of shown) this.#learn(path);
    return [...shown, ...wereLinked.filter((path) => !linked.has(path))];
  }

  /** People share these to have them edited, so they are not hidden. But people also export their keys there. */
  #learnStartUpFiles(): void {
    for (const path of startUpFiles())
      if (this.#isInView(path) && [...ancestors(path), path].every(this.isShared))
        unlessUnreadable(() => this.#readValues(path));
  }

  #isInView(path: string): boolean {
    return this.shares.some((share) => within(path, share.path));
  }

  #learnIfHidden(path: string, dependencies?: string): void {
    const { trees, hiding } = this;
    const entry = entryAt(path);
    // A secret that the sandbox made stays in its view until the user edits it.
    if (entry && !sameStamp(trees.host.get(path), entry) && hiding.withholds(path)) this.#learn(path, dependencies);
    else if (entry?.kind === "link" && !dependencies && hiding.looksSecret(path, {})) {
      // Git may track the link, and not what it leads to.
      hiding.linked.add(path);
      const target = realpathSync(raw(path), "latin1");
      if (this.#isInView(parentOf(target))) this.#learnIfHidden(target);
    }
  }

  #learn(secret: string, dependencies?: string): void {
    // The links of a package are not the user's, and its files are linked to any others that are equal.
    if (dependencies && unlessUnreadable(() => stat(secret))?.isSymbolicLink()) return;
    const place = { path: secret, inSecret: true, dependencies };
    const inside = secretsUnder(place)
      .take(LIMITS.files + 1)
      .toArray();
    if (inside.length > LIMITS.files) this.#unread.set(secret, `holds over ${count(LIMITS.files, "file")}`);
    for (const { path, dependencies } of inside.length > LIMITS.files ? [place] : [place, ...inside]) {
      if (!dependencies) this.hiding.linked.add(path);
      unlessUnreadable(() => this.#readValues(path));
    }
  }

  #readValues(path: string): void {
    const stats = statSync(raw(path));
    const version = `${stats.ino} ${stats.ctimeMs} ${stats.size}`;
    if (!stats.isFile() || this.#read.get(path) === version || isPacked(path)) return;
    if (stats.size > LIMITS.bytes) {
      this.#unread.set(path, `is over ${size(LIMITS.bytes)}`);
      return;
    }
    const isPackaged = cameWithPackage(path);
    const text = decode(readFileSync(raw(path)));
    for (const [value, label] of secretsIn(CSV.test(path) ? text + csvAsSettings(text) : text)) {
      // A package's examples have everyday words for passwords.
      if (!isPackaged || hasLettersAndDigits(value)) this.#add(value, label);
    }
    this.#read.set(path, version);
  }

  /** The model cannot work without the project's path, even if a password is a part of it. */
  #add(value: string, label: string): void {
    if (!this.shares.some(({ path }) => toText(path).includes(value))) this.redactor.add(value, label);
  }
}

/** The real paths of those that the user has. */
function startUpFiles(): string[] {
  const home = fromText(homeFolder());
  const links = START_UP_FILES.map((name) => `${home}/${name}`);
  return links.flatMap((link) => unlessUnreadable(() => stat(link) && realpathSync(raw(link), "latin1")) ?? []);
}

function isPacked(path: string): boolean {
  const [file, start] = [openSync(raw(path), "r"), Buffer.alloc(4)];
  using _closed = { [Symbol.dispose]: () => closeSync(file) };
  readSync(file, start);
  return PACKED.test(start.toString("hex"));
}

/** What has gone, or cannot be read, holds no secret that could be known. */
function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!errorCode(error)) throw error;
  }
}
