// What glovebox knows of git's own files.
import { SLASHED_USER_INFO } from "../common/secret-patterns.ts";
import { type Change, isBranch } from "./change.ts";

/** The ".git" folder that a path is in, if any. Case is ignored, as some disks ignore it. */
export const gitFolderOf = (path: string): string | undefined => /^(.*?\/)??\.git(?=\/|$)/is.exec(path)?.[0];

/** The ".git" of a submodule or a linked work tree is a file that only points to its repository. */
export const isGitFile = (change?: Change): boolean =>
  !!change && gitFolderOf(change.path) === change.path && !isBranch(change.before) && !isBranch(change.after);

export const isGitIndex = (path: string): boolean =>
  path.endsWith("/index") && /(^|\/)\.git\/((modules|worktrees)\/.+\/)?index$/.test(path);
export const isGitConfig = (path: string): boolean =>
  /(^|\/)\.git\/((modules|worktrees)\/.+\/)?config(\.worktree)?$/i.test(path);

/** A lock is true only of the side where git runs, so it never enters or leaves the view. */
export const isGitLock = (path: string): boolean => path.endsWith(".lock") && !!gitFolderOf(path);
export const isGitWorktree = (path: string): boolean => /\/\.git\/worktrees(\/[^/]+)?$/.test(path);

export const isGitRef = (path: string): boolean => /(^|\/)\.git\/(modules\/.+\/)?(logs\/)?refs\//s.test(path);
/** A repository may keep all its refs and their logs in binary tables. This file is rewritten with each change. */
export const isReftable = (path: string): boolean => path.endsWith("/reftable/tables.list");
export const isGitHook = (path: string): boolean => /(^|\/)\.git\/((modules|worktrees)\/.+\/)?hooks(\/|$)/is.test(path);

export const HEAD_LOG = "logs/HEAD";
/** The ref names only the newest stash. Its log has a line for each, whose second word is the commit. */
export const STASH_LOG = "logs/refs/stash";
export const stashesIn = (lines: string[]): Set<string> => new Set(lines.flatMap((line) => line.split(" ")[1] ?? []));

/** For a stored object, the repository's folder. */
export const repositoryOfObject = (path: string): string | undefined =>
  /^((?:.*\/)?\.git(?:\/modules\/.+?)?)\/(?:lfs\/)?objects\//s.exec(path)?.[1];

const CREDENTIAL =
  /^[ \t]*(?!askpass)(([\w-]*(pass|token|secret|api-?key)[\w-]*|extraheader)[ \t]*=|helper[ \t]*=.*password=).*$/gim;

/** Git settings without the passwords and tokens that clones and CI checkouts leave in them. */
export const withoutCredentials = (config: string): string =>
  config
    .replace(SLASHED_USER_INFO, "://")
    // A short name alone, as Bitbucket puts in its addresses, is no token.
    .replace(/(https?:\/\/)(?![\w.-]{1,19}@(?![^\s/]*@))[^\s/]+@/gi, "$1")
    .replace(CREDENTIAL, "");

interface GitIndex {
  names: string[];
  /** Each entry's mode, object, flags and name, without the times and sizes that git caches. */
  staged: Buffer;
  /** Where each entry starts in `staged`. */
  offsets: number[];
  /** Of an object's id, in bytes. */
  idLength: number;
  /** These are only some of the entries. The rest are in a file named "sharedindex.ID". */
  isSplit: boolean;
}

/** Follows gitformat-index(5), versions 2 to 4. An index does not say whether its ids are SHA-1 or SHA-256. */
export const readGitIndex = (index: Buffer): GitIndex | undefined => readEntries(index, 20) ?? readEntries(index, 32);

function readEntries(index: Buffer, idLength: number): GitIndex | undefined {
  if (index.length < 32 || index.toString("latin1", 0, 4) !== "DIRC") return;
  const compressed = index.readUInt32BE(4) === 4;
  const [names, offsets]: [string[], number[]] = [[], []];
  const staged = Buffer.from(index);
  let length = 0;
  const keep = (start: number, end: number) => {
    staged.copyWithin(length, start, end);
    length += end - start;
  };
  let at = 12;
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    const flagsAt = at + 40 + idLength;
    if (flagsAt + 4 > index.length) return;
    const flags = index.readUInt16BE(flagsAt);
    let start = flagsAt + (flags & 0x4000 ? 4 : 2);
    let prefix = "";
    if (compressed) {
      let dropped = -1;
      for (let byte = 0x80; byte & 0x80; dropped = (dropped + 1) * 128 + (byte & 0x7f)) byte = index[start++] ?? 0;
      prefix = (names.at(-1) ?? "").slice(0, -dropped || undefined);
    }
    const end = index.indexOf(0, start);
    const name = prefix + index.toString("latin1", start, end);
    if (end < 0 || name.length > 4096 || Math.min(name.length, 0xfff) !== (flags & 0xfff)) return;
    names.push(name);
    offsets.push(length);
    keep(at + 24, at + 28);
    keep(at + 40, end + 1);
    at = compressed ? end + 1 : at + ((end - at + 8) & ~7);
  }
  const isSplit = index.toString("latin1", at, at + 4) === "link";
  return { names, offsets, staged: staged.subarray(0, length), idLength, isSplit };
}
