// Splits a set of changes by the files that the user picked from it.
import { type Change, isMove, makesFolder, sourcesOf } from "../changes/change.ts";
import { gitFolderOf } from "../changes/git.ts";
import type { PathMap } from "../changes/path-map.ts";
import { DECLINED, droppedWith, type Plan } from "../changes/plan.ts";
import type { Project } from "../changes/project.ts";
import type { Earlier } from "../changes/trees.ts";
import type { FileChange } from "../common/events.ts";
import { ancestors } from "../common/paths.ts";

/** Whether a change belongs to a line that was not picked. One line stands for all that is ordinary in a `.git`. */
export function declinedIn(project: Project, lines: FileChange[], picked: FileChange[]): (change: Change) => boolean {
  const chosen = new Set(picked);
  const named = new Set(lines.map(({ path }) => path));
  const declined = new Set(lines.filter((line) => !line.held && !chosen.has(line)).map(({ path }) => path));
  return ({ path }) => declined.has(project.name(named.has(project.name(path)) ? path : (gitFolderOf(path) ?? path)));
}

/**
 * `whole` is the plan for the set, and `part` the same with the declined changes held back. Returns what is left to
 * apply, and the reason for each change that is left out.
 */
export function split(whole: Plan, part: Plan): { kept: Plan; leftOut: Map<Change, string> } {
  const leftOut = new Map([...part.held].filter(([change]) => !whole.held.has(change)));
  return { kept: { ...part, held: whole.held }, leftOut };
}

/** The lines that were picked but need one that was not, each with the reason. */
export function pickedInVain(project: Project, picked: FileChange[], leftOut: Map<Change, string>): string[] {
  const reasons = new Map<string, string>();
  for (const [{ path }, reason] of leftOut) {
    reasons.set(project.name(path), reason);
    // A hook or a setting may be declined without the rest of its `.git`.
    const git = reason !== DECLINED && gitFolderOf(path);
    if (git) reasons.getOrInsert(project.name(git), reason);
  }
  return picked.flatMap(({ path }) => (reasons.has(path) ? `${path} (${reasons.get(path)})` : []));
}

/** The part of what a no would restore that goes with the changes that were left out. Much of it was never shown. */
export function takenBackWith(project: Project, waiting: PathMap<Change>, leftOut: Change[], onNo: Earlier): Earlier {
  const paths = new Set(leftOut.map(({ path }) => path));
  // What waits unshown in a new folder, such as an ignored file, cannot stay without it.
  const folders = new Set(leftOut.filter(makesFolder).map(({ path }) => path));
  const goes = ({ path }: Change) => paths.has(path) || ancestors(path).some((folder) => folders.has(folder));
  const dropped = new Set(droppedWith(project, waiting, waiting.all().filter(goes)).map(({ path }) => path));
  // A removed folder comes back with what waited in it, unless a move that stays has taken that elsewhere.
  const taken = sourcesOf(waiting.all().filter(({ path }) => !dropped.has(path)));
  const comesBack = (path: string, earlier?: Change) =>
    !!earlier &&
    !waiting.get(path) &&
    ancestors(path).some((folder) => dropped.has(folder)) &&
    !(isMove(earlier) && taken.has(earlier.from?.path));
  return new Map([...onNo].filter(([path, earlier]) => dropped.has(path) || comesBack(path, earlier)));
}
