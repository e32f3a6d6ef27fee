// One change of a set that is being applied, and where its files are meanwhile.
import { type Change, type Entry, isFolder, isLeaf, isMove } from "./change.ts";

export interface Step extends Change {
  /** Which of the set's staging folders it uses. A rename cannot cross file systems, so each of those has one. */
  stage?: number;
  /** The file that will land, by which a reversal knows it from anything that the user put there since. */
  staged?: Entry;
  /** The staged contents are written into the file that is there, which keeps its inode. */
  overwrites?: boolean;
  /** The path of an open file that moves here as it is, and is then given the new contents in place. */
  carries?: string;
}

/**
 * Step n has its new file in a staging folder as "n.new", and leaves what it displaces there as "n.old".
 * If it carries a file, "n.next" has the contents to give it and "n.last" a copy of those that it had.
 */
export type Slot = (path: string, suffix: "new" | "old" | "next" | "last") => string;

export function slotsOf(stages: string[], steps: Step[]): Slot {
  const stems = new Map(steps.map(({ path, stage = 0 }, n) => [path, `${stages[stage]}/${n}`]));
  return (path, suffix) => `${stems.get(path) ?? `${stages[0]}/none`}.${suffix}`;
}

/** Only a mode or a time changes. */
export const onlyStamps = (step: Step): boolean =>
  (!!step.from && !isMove(step)) || (isFolder(step.before) && isFolder(step.after));

/** A file replaces a file in one go. Anything else is taken away first. */
export const displaces = (step: Step): boolean =>
  !!step.before && !onlyStamps(step) && !(isLeaf(step.before) && isLeaf(step.after));

/** A move whose source could not be linked to. It is taken away, and then renamed into its new place. */
export const renames = (step: Step): boolean => isMove(step) && !step.staged;
