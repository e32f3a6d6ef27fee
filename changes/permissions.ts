// What the user's permissions mean for a set: what they rule out, and the folders that must be opened for a moment.
import { chmodSync } from "node:fs";
import { byPath, parentOf, raw, stat } from "../common/paths.ts";
import { type Change, type Entry, isDependencies, isFolder, isMove, sameTime } from "./change.ts";
import { Disk, isOwn, mayWrite } from "./disk.ts";
import { onlyStamps } from "./step.ts";

const LIST_AND_ENTER = 0o500;
const STICKY = 0o1000;

/** A folder whose mode keeps its owner from listing or entering it. */
export const isClosed = (entry?: Entry): boolean => isFolder(entry) && !!(~(entry?.mode ?? 0) & LIST_AND_ENTER);

/** Writing to a file that has another name would change a path that was not shown. */
export const mayOverwrite = (path: string): boolean => stat(path)?.nlink === 1 && mayWrite(path);

/** Whether a change cannot land without writing to its folder. */
export function changesNames(change: Change): boolean {
  const { path, before, after } = change;
  if (isMove(change) || before?.kind !== after?.kind || after?.kind === "link") return true;
  return !onlyStamps(change) && !mayOverwrite(path);
}

/** The user's own read-only folders in which a set changes the names, and which it otherwise leaves as they are. */
export function lockedFolders(changes: Change[]): Set<string> {
  const isLocked = (folder: string) => !((stat(`${folder}/`)?.mode ?? 0o200) & 0o200) && !mayWrite(folder);
  const folders = Map.groupBy(changes, ({ path }) => parentOf(path));
  for (const { path } of changes) folders.delete(path);
  const locked = [...folders].filter(([path, inside]) => isLocked(path) && isOwn(path) && inside.some(changesNames));
  return new Set(locked.map(([path]) => path));
}

/** Says why the system would refuse a change, if it would. */
export function denialFinder(host: Disk): (change: Change) => string | undefined {
  const known = new Map<string, boolean>();
  const isForeign = (path: string) => known.getOrInsertComputed(path, () => !!host.get(path)?.guarded && !isOwn(path));
  return (change) => {
    const { path, after, from } = change;
    const folder = parentOf(path);
    if (isForeign(folder) && changesNames(change)) {
      const isSticky = (host.get(folder)?.mode ?? 0) & STICKY;
      if (!mayWrite(folder) || (isSticky && isForeign(path))) return "its folder is another user's";
    }
    // It leaves by a rename into another folder, which rewrites its "..".
    if (isDependencies(change.before) && isForeign(path) && !mayWrite(path)) return "it is another user's";
    const source = from?.path ?? path;
    const old = host.get(source);
    if (!after || after.kind !== old?.kind || after.kind === "link" || !isForeign(source)) return;
    // Any other file is replaced by one of the user's own.
    const keepsInode = from || isFolder(old) || mayOverwrite(path);
    if (keepsInode && after.mode !== old.mode) return "only its owner can change its mode";
    if (from?.path === path && !sameTime(old, after) && !mayWrite(path)) return "only its owner can change its time";
  };
}

/** Opens the closed folders that these changes start from, until it is disposed of. */
export class OpenedFolders {
  readonly #modes = new Map<string, number>();

  constructor(changes: Change[]) {
    const disk = new Disk();
    for (const { path } of changes.filter(({ before }) => isClosed(before)).sort(byPath)) {
      const mode = isClosed(disk.get(path)) && isOwn(path) && stat(path)?.mode;
      if (!mode) continue;
      chmodSync(raw(path), mode | LIST_AND_ENTER);
      this.#modes.set(path, mode);
    }
  }

  /** These have their new modes, and keep them. */
  leave(applied: Change[]): void {
    for (const { path } of applied) this.#modes.delete(path);
  }

  [Symbol.dispose](): void {
    for (const [path, mode] of [...this.#modes].reverse()) chmodSync(raw(path), mode);
  }
}
