// The times that files get, so that no build tool takes a changed file for an unchanged one.
import type { Change, Entry } from "./change.ts";
import { isGitIndex } from "./git.ts";
import type { Project } from "./project.ts";

/** File times are set to the microsecond, and come back a little off. */
export const STEP_MS = 0.004;

/**
 * The present time for each of these files, by path, in the order of the times that they have.
 * A file that git ignores gets none: it is most likely a build's output, and must not look newer than sources that
 * have changed since it was made. Nor does git's index: with a later time there, git could miss an edit.
 */
export function presentTimes(project: Project, files: [string, Entry][]): Map<string, number> {
  const outputs = project.ignored(files.map(([path]) => path));
  const sources = files.filter(([path]) => !outputs.has(path) && !isGitIndex(path));
  const oldTimes = [...new Set(sources.map(([, { mtime }]) => mtime))].sort((a, b) => b - a);
  const now = Date.now();
  const newTimes = new Map(oldTimes.map((time, n) => [time, now - n * STEP_MS]));
  return new Map(sources.map(([path, { mtime }]) => [path, newTimes.get(mtime) ?? now]));
}

/** A time that a command chose is kept. Any other file that is written gets the time at which it lands. */
export function withLandingTimes(project: Project, changes: Change[]): Change[] {
  const written = changes.flatMap(({ path, after, justWritten }): [string, Entry][] =>
    justWritten && after?.kind === "file" ? [[path, after]] : [],
  );
  const times = presentTimes(project, written);
  return changes.map((change) => {
    const mtime = times.get(change.path);
    return change.after && mtime ? { ...change, after: { ...change.after, mtime } } : change;
  });
}
