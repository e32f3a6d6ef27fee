// Proves that a new view shows the user's project, and says what it leaves out.
import { isFolder } from "../changes/change.ts";
import { readable } from "../changes/describe.ts";
import type { Hidden } from "../changes/hiding.ts";
import type { Workspace } from "../changes/workspace.ts";
import { parentOf } from "../common/paths.ts";
import { some } from "../common/text.ts";
import { hasTreeName } from "../common/trees.ts";
import type { Mounting } from "./container.ts";
import type { Guest } from "./guest-client.ts";

/**
 * The engine may have no such folder, or another at the same path. A copy can share all but a file's ctime.
 * `trusted`: this way of mounting has passed before, so the lack of a file to compare is no cause for doubt.
 */
export async function probe(
  guest: Guest,
  { project, survey, waiting }: Workspace,
  way: Mounting,
  trusted: boolean,
  diskLimit: number,
): Promise<void> {
  // From the oldest file to the newest, which says most but is also the likeliest to be a temporary one.
  const witnesses: { path: string; surveyed: number }[] = [];
  for (const [path, { kind, ctime: surveyed = 0 }] of way.project ? survey.entries.entries() : []) {
    if (kind !== "file") continue;
    if (surveyed > (witnesses.at(-1)?.surveyed ?? 0)) witnesses.push({ path, surveyed });
    else if (surveyed < (witnesses[0]?.surveyed ?? 0)) witnesses.unshift({ path, surveyed });
    if (witnesses.length > 8) witnesses.splice(4, 1);
  }
  const arrived = waiting.all().flatMap(({ path, after }) => (isFolder(after) && hasTreeName(path) ? path : []));
  const open = { witnesses: witnesses.map(({ path }) => path), ordinary: [...survey.ordinary, ...arrived], diskLimit };
  const { names, ctimes } = await guest.call("open", open);
  // A witness may be a file that the user is writing right now.
  const verdicts = witnesses.flatMap(({ path, surveyed }, n) => {
    const [seen = -1, now] = [ctimes[n], project.entry(path)?.ctime];
    return now === undefined || (seen < 0 && now > surveyed) ? [] : seen >= surveyed && seen <= now;
  });
  const genuine = verdicts.at(-1) ?? trusted;
  const isExpected = (path: string) => (way.project ? project.entry(path) : survey.entries.get(path)?.kind !== "tree");
  const whole = new Set(survey.entries.children("").filter(isExpected)).isSubsetOf(new Set(names));
  if (!whole || (way.project && !genuine)) throw new Error("the engine shows another folder than the project");
}

/** Each with whether the user needs to hear it, as well as the model. */
export function omissions({ project, survey }: Workspace, way: Mounting, hasOutsideGit: boolean): [string, boolean][] {
  const outsideTrees = (path: string) => !parentOf(path) || isFolder(survey.entries.get(parentOf(path)));
  const hidden = (reason: Hidden) =>
    [...survey.hidden].flatMap(([path, why]) => (why === reason && outsideTrees(path) ? path : []));
  const trees = way.project
    ? []
    : [...survey.entries.entries()].flatMap(([path, { kind }]) => (kind === "tree" ? path : []));
  const lists: [string, string[], boolean][] = [
    ["Hidden from the sandbox as secrets (the user can pass --unhide)", hidden("a secret"), false],
    ["Not visible in the sandbox, being mount points", hidden("a mount point"), true],
    ["Not visible in the sandbox, being unreadable", hidden("unreadable"), true],
    ["Not uploaded to the sandbox, being caches or dependencies", trees, false],
  ];
  const notes = lists
    .filter(([, paths]) => paths.length)
    .map(([what, paths, both]): [string, boolean] => [`${what}: ${some(paths.map(readable), 20)}.`, both]);
  const git = `This work tree's git folder is outside the project, and ${hasOutsideGit ? "read-only" : "not visible"} in the sandbox.`;
  return project.entry(".git")?.kind === "file" ? [...notes, [git, true]] : notes;
}
