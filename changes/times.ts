// The times that files get, so that no build tool takes a changed file for an unchanged one.
import { isTimeOfWriting } from "../common/file-times.ts";
import { type Change, type Entry, isMove, sameContents } from "./change.ts";
import { isGitIndex } from "./git.ts";
import type { Project } from "./project.ts";

/** File times are set to the microsecond. */
const STEP_MS = 0.002;

/** Git reads again any file that is as new as its index. With a later time there, it could miss an edit. */
const keepsItsTime = isGitIndex;

/**
 * Gives the present time to each file whose contents change, in the order in which they were written.
 * A time that a command chose is kept. So is that of a file which git ignores: it is most likely a build's output,
 * and must not look newer than sources that have changed since it was made.
 */
export function withLandingTimes(project: Project, changes: Change[], direction: "apply" | "undo"): Change[] {
  const isRewritten = (change: Change) =>
    change.before?.kind === "file" && !isMove(change) && !sameContents(change.before, change.after);
  const written = changes.filter(
    (change) => change.after?.kind === "file" && (direction === "apply" ? change.justWritten : isRewritten(change)),
  );
  const outputs = project.ignored(written.map(({ path }) => path));
  const sources = written.filter(({ path }) => !outputs.has(path) && !keepsItsTime(path));
  const oldTimes = [...new Set(sources.map(({ after }) => after?.mtime ?? 0))].sort((a, b) => b - a);
  const now = Date.now();
  const newTimes = new Map(oldTimes.map((time, n) => [time, now - n * STEP_MS]));
  const retimed = new Set(sources);
  return changes.map((change) => {
    const { after } = change;
    return after && retimed.has(change)
      ? { ...change, after: { ...after, mtime: newTimes.get(after.mtime) ?? now } }
      : change;
  });
}

/** Whether a file that is pushed over another gets the present time. The sandbox may have built from the other. */
export function isPushedAsNew(path: string, shown: Entry | undefined, entry: Entry | undefined): boolean {
  if (keepsItsTime(path)) return false;
  // A size below 0 marks what an old mirror holds, which no command has seen.
  if (shown?.kind !== "file" || entry?.kind !== "file" || shown.size < 0 || sameContents(shown, entry)) return false;
  const isTakenBack = shown.ctime === undefined;
  return isTakenBack || isTimeOfWriting(entry.mtime, entry.ctime ?? 0);
}
