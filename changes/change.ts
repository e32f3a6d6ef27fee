// What is at a path, and what a change is. Paths are absolute, with one character for each byte.
import type { Shape } from "../common/transfer.ts";

export interface Entry extends Omit<Shape, "kind"> {
  /** "dependencies" is a cache or dependency folder: it comes and goes whole, and writes in it stay in the sandbox. */
  kind: Shape["kind"] | "dependencies";
  /** The host's inode. A file keeps it when a command moves it. */
  ino?: number;
  /** Only a version that was found on the host has one. */
  ctime?: number;
  hash?: string;
  /** The file had other hard links when it was found. */
  linked?: boolean;
  /** The user may be unable to read it. */
  guarded?: boolean;
  /** It is or holds a secret, so no mirror may store it. It is pushed into the view instead. */
  sensitive?: boolean;
  /** What the sandbox gets in place of the file's contents. */
  standIn?: string;
}

export interface Change {
  path: string;
  /** The base: the host's version that the change was made from. */
  before?: Entry;
  after?: Entry;
  /**
   * Where the new contents are, relative to the project's state folder: a part of a pack, or a whole file.
   * A pack that holds one large file names the path that it was stored for.
   */
  data?: { file: string; offset?: number; onlyFor?: string };
  /** The new contents are this file of the host: a move or, with the same path, a new mode or time. */
  from?: { path: string; entry: Entry };
  /** The file of the host whose owner, ACL and attributes it keeps: one that was moved and edited, for example. */
  metadataFrom?: string;
  /** It is a copy of that file, and not the file itself in a new place. */
  isCopy?: boolean;
  /** A path to share an inode with. */
  twin?: string;
  /** It gets the time at which it lands: no command chose its time, or it takes back other contents. */
  justWritten?: boolean;
  /** A command wrote the contents that the file had already. Its new time matters only along with other changes. */
  incidental?: boolean;
  /** The ".git" folder with whose changes it is taken back, or not at all. */
  goesWith?: string;
  /** Why it can never be applied. */
  blocked?: string;
  /** Why it needs an explicit yes, where only the sandbox could tell. */
  flag?: string;
}

export const EDITED = "changed on the host meanwhile";

export const isFolder = (entry?: Entry): boolean => entry?.kind === "folder";
export const isDependencies = (entry?: Entry): boolean => entry?.kind === "dependencies";
export const isLeaf = (entry?: Entry): boolean => entry?.kind === "file" || entry?.kind === "link";
/** A folder of either kind. */
export const isBranch = (entry?: Entry): boolean => !!entry && !isLeaf(entry);
export const makesFolder = ({ before, after }: Change): boolean => isFolder(after) && !isFolder(before);
export const removesFolder = ({ before, after }: Change): boolean => isFolder(before) && !isFolder(after);
export const isMove = (change: Change): boolean => !!change.from && change.from.path !== change.path;

/** The paths whose files these changes move elsewhere. */
export const sourcesOf = (changes: Change[]): Set<string | undefined> =>
  new Set(changes.filter(isMove).map(({ from }) => from?.path));

/** Times are set to the microsecond. */
export const sameTime = (a?: Entry, b?: Entry): boolean => !!a && !!b && Math.abs(a.mtime - b.mtime) < 0.002;

/** The same inode, with nothing to suggest a write. */
export const sameInode = (a?: Entry, b?: Entry): boolean =>
  a?.ino === b?.ino && a?.size === b?.size && a?.mtime === b?.mtime;

/** Certainly untouched: unlike the other times, ctime cannot be set back. */
export const sameStamp = (a?: Entry, b?: Entry): boolean => sameInode(a, b) && a?.ctime === b?.ctime;

/** Whether two versions hold the same, modes and times aside. A file that was never hashed is known by its inode. */
export function sameContents(a: Entry | undefined, b: Entry | undefined): boolean {
  if (!a || !b) return a === b;
  if (isBranch(a) || isBranch(b)) return isBranch(a) && isBranch(b);
  if (a.kind !== b.kind) return false;
  if (a.kind === "link") return a.target === b.target;
  if (a.hash && b.hash) return a.hash === b.hash;
  return a.ino !== undefined && sameInode(a, b);
}

/** Of two versions that the host had at one path. Without hashes, only ctime tells of a write whose time was set back. */
export function mayDiffer(a: Entry | undefined, b: Entry | undefined): boolean {
  if (!sameContents(a, b)) return true;
  const isUnhashed = a?.kind === "file" && !(a.hash && b?.hash);
  return isUnhashed && a.ctime !== undefined && b?.ctime !== undefined && a.ctime !== b.ctime;
}

/** Whether one version can stand for the other without any loss to the user. */
export const sameVersion = (a: Entry | undefined, b: Entry | undefined): boolean =>
  sameContents(a, b) && (a?.kind !== "file" || a.mode === b?.mode);
