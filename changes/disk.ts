// Reads the user's files, without ever following a link.
import { accessSync, constants, existsSync, openSync, realpathSync } from "node:fs";
import { basename, dirname, join as joinText } from "node:path";
import {
  errorCode,
  fromText,
  join,
  list,
  nameOf,
  parentOf,
  raw,
  stat,
  targetOf,
  unlessAbsent,
} from "../common/paths.ts";
import { readText } from "../common/state.ts";
import { contents, type Source } from "../common/transfer.ts";
import { type Change, type Entry, isFolder, sameStamp } from "./change.ts";
import { isGitIndex, readGitIndex } from "./git.ts";
import type { Tree } from "./path-map.ts";

export const USER = process.getuid?.();

/** setuid and setgid never come out. */
export const modeOf = (mode: number, kind: Entry["kind"]): number => mode & (kind === "folder" ? 0o1777 : 0o777);

/** Resolves links as far as the path exists. It takes and gives text, not bytes. */
export const realPath = (path: string): string =>
  existsSync(path) ? realpathSync(path) : joinText(realPath(dirname(path)), basename(path));

/** The caller must know that no folder above the path is a link. */
export function entryAt(path: string): Entry | undefined {
  const stats = stat(path);
  if (!stats) return;
  const kind = stats.isDirectory() ? "folder" : stats.isSymbolicLink() ? "link" : "file";
  // A socket, pipe or device gets a size that no file has, so that nothing matches or reads it.
  const size = kind !== "file" || stats.isFile() ? stats.size : -1;
  const mode = modeOf(stats.mode, kind);
  const entry: Entry = { kind, mode, size, mtime: stats.mtimeMs, ino: stats.ino, ctime: stats.ctimeMs };
  if (stats.uid !== USER || !(mode & 0o400) || (kind === "folder" && !(mode & 0o100))) entry.guarded = true;
  if (kind === "file" && stats.nlink > 1) entry.linked = true;
  if (kind !== "link") return entry;
  entry.target = targetOf(path);
  return entry.target === undefined ? entryAt(path) : entry;
}

export function mayWrite(path: string): boolean {
  try {
    accessSync(raw(path), constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Only a file's owner can choose its mode and time. */
export const isOwn = (path: string): boolean => USER === 0 || stat(path)?.uid === USER;

/** The host as it is now, for one operation: each path is read once. What lies behind a link is absent. */
export class Disk implements Tree {
  readonly #entries = new Map<string, Entry | undefined>();
  readonly #listings = new Map<string, string[]>();
  readonly #caseless = new Map<string, boolean>();

  get(path: string): Entry | undefined {
    return this.#entries.getOrInsertComputed(path, () => {
      const parent = parentOf(path);
      return !parent || isFolder(this.get(parent)) ? entryAt(path) : undefined;
    });
  }

  children(folder: string): string[] {
    return this.#listings.getOrInsertComputed(folder, () =>
      isFolder(this.get(folder)) ? (unlessDenied(() => list(folder)) ?? []).map((name) => join(folder, name)) : [],
    );
  }

  ignoresCase(folder: string): boolean {
    return this.#caseless.getOrInsertComputed(folder, () => {
      const paths = this.children(folder);
      const sample = paths.find((path) => /[a-z]/i.test(nameOf(path)));
      // A folder with no name to try is taken to be like the one above.
      if (!sample) return !!folder && this.ignoresCase(parentOf(folder));
      const other = join(folder, swapCase(nameOf(sample)));
      return !paths.includes(other) && !!entryAt(other);
    });
  }

  /** Reads what `reconcile` needs in order to compare these changes with the host by their contents. */
  readFor(changes: Change[]): this {
    for (const { path, before, after, from } of changes) {
      // After a rename that changes only the case, the new name still finds the old file.
      const found = !before && this.get(path) && this.ignoresCase(parentOf(path));
      if (found && !this.children(parentOf(path)).includes(path)) this.#entries.set(path, undefined);
      this.#hashFor(path, before);
      if (!sameStamp(before, this.get(path))) this.#hashFor(path, after);
      if (from) this.#hashFor(from.path, from.entry);
    }
    return this;
  }

  #hashFor(path: string, expected: Entry | undefined): void {
    const now = this.get(path);
    if (!expected?.hash || now?.kind !== "file") return;
    if (sameStamp(expected, now)) now.hash = expected.hash;
    else if (expected.size === now.size || isGitIndex(path)) hashAt(path, now);
    const mayBePlain = indexes.has(now) && now.hash !== expected.hash;
    if (mayBePlain && plainHashOf(sourceAt(path, now)) === expected.hash) now.hash = expected.hash;
  }
}

/** Gives nothing if the user may not read it. */
export function unlessDenied<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errorCode(error) !== "EACCES") throw error;
  }
}

const swapCase = (name: string): string =>
  name.replace(/[a-z]/gi, (letter) => (letter < "a" ? letter.toLowerCase() : letter.toUpperCase()));

/** An editor's `git status` replaces git's index at any moment, so the bytes of one are held from when it is hashed. */
const indexes = new WeakMap<Entry, Buffer>();

/** Reads one version of an index whole. `entry` then describes that version. */
function holdIndex(path: string, entry: Entry): void {
  const bytes = readAll(sourceAt(path, entry));
  const now = entryAt(path);
  if (now?.kind === "file" && !sameStamp(entry, now)) holdIndex(path, Object.assign(entry, now));
  else indexes.set(entry, bytes);
}

/** A file of the host, as long as it is still the inode that `entry` describes. */
export function sourceAt(path: string, entry: Entry): Source {
  const open = () => {
    if (entry.standIn !== undefined) return Buffer.from(entry.standIn);
    if (indexes.has(entry)) return indexes.get(entry);
    const now = entryAt(path);
    const isRefreshed = isGitIndex(path) && now?.kind === "file" && now.size === entry.size;
    if (now?.ino !== entry.ino && !isRefreshed) return;
    return unlessAbsent(() => openSync(raw(path), constants.O_NOFOLLOW | constants.O_NONBLOCK));
  };
  return { size: entry.size, open };
}

export const readAll = (source: Source): Buffer => Buffer.concat([...contents([source])]);

/** For the few files that glovebox reads itself, such as git's. Anything else, or a file over `limit`, is empty. */
export function readFile(path: string, limit = Infinity, disk = new Disk()): Buffer {
  const entry = disk.get(path);
  const isReadable = entry?.kind === "file" && entry.size > 0 && entry.size < limit;
  return isReadable ? readAll(sourceAt(path, entry)) : Buffer.alloc(0);
}

export const readSmall = (path: string): string => readFile(path, 2 ** 20).toString();

/** Hashes contents as they pass. Git's index is known by what it stages, so a refresh of its cached times is no change. */
export function hasherFor(path: string, size: number): { update(bytes: Buffer): unknown; digest(): string } {
  const hasher = new Bun.SHA256();
  const index: Buffer[] | undefined = isGitIndex(path) && size < 2 ** 28 ? [] : undefined;
  return {
    update: (bytes) => (index ? index.push(bytes) : hasher.update(bytes)),
    digest() {
      const whole = index && Buffer.concat(index);
      const entries = whole && readGitIndex(whole);
      if (whole) hasher.update(entries && !entries.isSplit ? entries.staged : whole);
      return hasher.digest("base64");
    },
  };
}

/** The hash of a version of `path`. */
export function hashOf(path: string, source: Source): string {
  const hasher = hasherFor(path, source.size);
  for (const bytes of contents([source])) hasher.update(bytes);
  return hasher.digest();
}

/** Earlier releases stored this for the index of a SHA-256 repository. */
export const plainHashOf = (source: Source): string => hashOf("", source);

/** Fills in the hash of a file that was just found. An unreadable file gets none. */
export function hashAt(path: string, entry: Entry): void {
  if (entry.hash || entry.size < 0) return;
  unlessDenied(() => {
    if (isGitIndex(path) && entry.size < 2 ** 28) holdIndex(path, entry);
    entry.hash = hashOf(path, sourceAt(path, entry));
  });
}

/** Known on Linux only. See proc_pid_mountinfo(5). */
export function mountPoints(): Set<string> {
  const unescaped = (point = "") =>
    fromText(point).replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(Number(`0o${octal}`)));
  return new Set((readText("/proc/self/mountinfo") ?? "").split("\n").map((line) => unescaped(line.split(" ")[4])));
}
