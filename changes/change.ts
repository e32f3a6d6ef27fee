// What a change is. Paths are relative to the project, one character for each byte.
import { parentOf } from "../common/paths.ts";
import type { Shape } from "../sandbox/guest/protocol.ts";

export interface Entry extends Shape {
  /** Known for what was found on the host. */
  ino?: number;
  ctime?: number;
  hash?: string;
  /** The user may be unable to read it. */
  guarded?: boolean;
}

export interface Change {
  path: string;
  before?: Entry;
  after?: Entry;
  /** Where the new contents are, relative to the project's state folder: a part of a pack, or a whole file. */
  data?: { file: string; offset?: number };
  /** The new contents are this file of the project: a move or, with the same path, a new mode or time. */
  from?: { path: string; entry: Entry };
  /** A path to share an inode with. */
  twin?: string;
  /** Why it can never be applied. */
  blocked?: string;
  /** A background job is still writing it. */
  open?: boolean;
}

export const EDITED = "changed on the host meanwhile";

export const isFolder = (entry?: Shape): boolean => entry?.kind === "folder";
export const isLeaf = (entry?: Shape): boolean => entry?.kind === "file" || entry?.kind === "link";
export const makesFolder = ({ before, after }: Change): boolean => isFolder(after) && !isFolder(before);
export const removesFolder = ({ before, after }: Change): boolean => isFolder(before) && !isFolder(after);
export const isMove = (change: Change): boolean => !!change.from && change.from.path !== change.path;

/** Puts each folder before what it holds. */
export const byPath = (a: { path: string }, b: { path: string }): number => (a.path < b.path ? -1 : 1);

/** Times are set to the microsecond. */
export const sameTime = (a?: Shape, b?: Shape): boolean => !!a && !!b && Math.abs(a.mtime - b.mtime) < 0.002;

/** The same inode, with nothing to suggest a write. */
export const sameInode = (a?: Entry, b?: Entry): boolean =>
  a?.ino === b?.ino && a?.size === b?.size && a?.mtime === b?.mtime;

/** Certainly untouched: unlike the other times, ctime cannot be set back. */
export const sameStamp = (a?: Entry, b?: Entry): boolean => sameInode(a, b) && a?.ctime === b?.ctime;

/** A map of paths that can also list a folder. */
export class PathMap<T> {
  readonly #folders = new Map<string, Map<string, T>>();
  size = 0;

  get(path: string): T | undefined {
    return this.#folders.get(parentOf(path))?.get(path);
  }

  /** Without a value, removes the path. */
  set(path: string, value: T | undefined): void {
    const folder = this.#folders.getOrInsertComputed(parentOf(path), () => new Map());
    this.size -= folder.size;
    if (value === undefined) folder.delete(path);
    else folder.set(path, value);
    this.size += folder.size;
  }

  children(folder: string): string[] {
    return [...(this.#folders.get(folder)?.keys() ?? [])];
  }

  *paths(): Generator<string> {
    for (const folder of this.#folders.values()) yield* folder.keys();
  }

  all(): T[] {
    return [...this.#folders.values()].flatMap((folder) => [...folder.values()]);
  }

  *entries(): Generator<[string, T]> {
    for (const folder of this.#folders.values()) yield* folder;
  }
}
