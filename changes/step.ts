// One change of a set that is being applied, and where its files are meanwhile.
import { parentOf, stat } from "../common/paths.ts";
import { type Change, type Entry, isFolder, isLeaf, isMove } from "./change.ts";
import { isOwn, mayWrite } from "./disk.ts";

export interface Step extends Change {
  /** Which of the set's staging folders it uses. A rename cannot cross file systems, so each of those has one. */
  stage?: number;
  /** The file that will land, by which a reversal knows it from anything that the user put there since. */
  staged?: Entry;
  /** The staged contents are written into the file that is there, which keeps its inode. */
  overwrites?: boolean;
  /** A move whose source cannot be linked to. It is taken away, and then renamed into its new place. */
  renames?: boolean;
}

/** Step n has its new file in a staging folder as "n.new", and leaves what it displaces there as "n.old". */
export const slot = (stages: string[], step: Step | undefined, n: number, suffix: "new" | "old"): string =>
  `${stages[step?.stage ?? 0]}/${n}.${suffix}`;

/** Only a mode or a time changes. */
export const onlyStamps = (step: Step): boolean =>
  (!!step.from && !isMove(step)) || (isFolder(step.before) && isFolder(step.after));

export const changesNames = (change: Change): boolean =>
  isMove(change) || change.before?.kind !== change.after?.kind || change.after?.kind === "link";

/** The user's own read-only folders in which a set changes the names, and which it otherwise leaves as they are. */
export function lockedFolders(changes: Change[]): Set<string> {
  const folders = new Set(changes.filter(changesNames).map(({ path }) => parentOf(path)));
  for (const { path } of changes) folders.delete(path);
  const isLocked = (folder: string) => !((stat(`${folder}/`)?.mode ?? 0o200) & 0o200) && !mayWrite(folder);
  return new Set(folders.values().filter((folder) => isLocked(folder) && isOwn(folder)));
}

/** A file replaces a file in one go. Anything else is taken away first. */
export const displaces = (step: Step): boolean =>
  !!step.before && !onlyStamps(step) && !(isLeaf(step.before) && isLeaf(step.after));
