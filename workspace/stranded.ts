// A file that was moved to where glovebox does not look would be lost with the sandbox, if its removal were applied.
import { type Change, type Entry, isDependencies, isFolder, removesFolder, sourcesOf } from "../changes/change.ts";
import { isCache } from "../changes/dependencies.ts";
import { hashAt } from "../changes/disk.ts";
import { gitFolderOf, repositoryOfObject } from "../changes/git.ts";
import { readable } from "../changes/project.ts";
import type { Trees } from "../changes/trees.ts";
import { ancestors, parentOf, within } from "../common/paths.ts";
import { brief } from "../common/text.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import type { Workspace } from "./workspace.ts";

const NOT_SHARED = "which is not shared";

/** What the same command touched that will not reach the host. */
interface Dropped {
  /** The unshared places that it wrote in. */
  written: string[];
  /** The dependency folders that it wrote in or brought. */
  arrived: string[];
  /** The files that it wrote at read-only or hidden paths. */
  refused: string[];
  /** The files that it wrote and that could not be kept. */
  lost: string[];
}

export async function holdStrandedFiles(
  workspace: Workspace,
  guest: Guest,
  changes: Change[],
  reported: Set<string>,
  { written, arrived, refused, lost }: Dropped,
) {
  const { trees, waiting, project, unshared } = workspace;
  // Git removes objects that it has packed, and leaves other files as they were. A new pack may have been lost, though.
  const mayHaveLeft = (repository: string) =>
    lost.length > 0 || trees.view.children(repository).every((path) => reported.has(path));
  // A repository's work is in its objects, and the rest of it waits with them.
  const mayHoldWork = (path: string) => {
    const repository = repositoryOfObject(path);
    return repository ? mayHaveLeft(repository) : !gitFolderOf(path);
  };
  // What was moved away may have left a link in its place.
  const removals = changes.filter(
    ({ path, before, after }) => before && before.kind !== after?.kind && mayHoldWork(path),
  );
  if (!removals.length) return;
  const moved = sourcesOf(waiting.all());
  const gone = removals.filter(({ path }) => !moved.has(path));
  const files = gone.flatMap(({ path, before }) => witnessesOf(trees, path, before).map((entry) => ({ path, entry })));
  // A file may have been packed or converted on its way to one of these.
  const [archive] = [
    ...written.map((place) => `${readable(place)}, ${NOT_SHARED}`),
    ...refused.map((path) => `${project.name(path)}, which cannot be applied`),
    ...lost.map((path) => `${brief(project.name(path), 200)}, which could not be kept`),
  ];
  if (!files.length && !archive) return;
  // One that came along with its folder was not written, so the guest would not look in it.
  const losesDependencies = gone.some(({ path, before }) => isDependencies(before) && !isCache(path));
  const copies = await guest.call("findCopies", {
    files: files.map(({ entry: { size, hash } }) => ({ size, hash })),
    places: [...unshared.places(), ...(losesDependencies ? arrived : [])],
    unshared: [...unshared.inViews],
  });

  // A removed folder is one thing to the user, so one stranded file holds all of it.
  const isRemovedFolder = (path: string) => [waiting.get(path)].some((change) => change && removesFolder(change));
  const topOf = (path: string) => ancestors(path).find(isRemovedFolder) ?? path;
  const isUnshared = (copy: string) => written.some((place) => within(copy, place));
  const stranded = new Map<string, string>();
  for (const [n, { path }] of files.entries()) {
    const copy = copies[n];
    if (!copy) continue;
    // Any install may have made the like of a dependency folder, which says nothing of the files beside it.
    const isAlone = isDependencies(waiting.get(path)?.before) && !isUnshared(copy);
    stranded.getOrInsert(isAlone ? path : topOf(path), copy);
  }
  // A folder whose files were all seen to move has nothing to lose, and nor has a cache.
  const withLosses = new Set(
    gone.flatMap(({ path, before }) => (isFolder(before) || isCache(path) ? [] : topOf(path))),
  );
  for (const change of stranded.size || archive ? gone : []) {
    const top = topOf(change.path);
    const copy = stranded.get(top) ?? stranded.get(change.path);
    if (copy && isUnshared(copy)) change.blocked = `it was moved to ${readable(parentOf(copy))}/, ${NOT_SHARED}`;
    else if (copy)
      change.flag = `it was moved to ${project.name(parentOf(copy))}/, which stays in the sandbox, so you would lose it`;
    else if (archive && withLosses.has(top)) change.flag = `it may have gone into ${archive}`;
  }
}

/** The removals that wait because their files went to a place that was not shared. A repository comes whole. */
export function strandedIn(changes: Change[]): Change[] {
  const held = changes.filter(({ blocked, flag }) => (blocked ?? flag)?.endsWith(NOT_SHARED));
  const unitOf = ({ path }: Change) => gitFolderOf(path) ?? path;
  const units = new Set(held.map(unitOf));
  return changes.filter((change) => units.has(unitOf(change)));
}

/** The files by which to know a copy of what was at a path. One stands for a whole dependency folder. */
function witnessesOf(trees: Trees, path: string, entry?: Entry): Entry[] {
  // Every clone has the same objects, so a copy of one says nothing.
  if (gitFolderOf(path)) return [];
  if (entry?.kind === "file") return entry.size > 0 ? [entry] : [];
  return isDependencies(entry) ? someFileIn(trees, path) : [];
}

function someFileIn(trees: Trees, folder: string): Entry[] {
  const files = trees.host.children(folder).map((path) => [path, trees.host.get(path)] as const);
  const [path, entry] = files.find(([, entry]) => entry?.kind === "file" && entry.size > 0) ?? [];
  if (!path || !entry)
    return files
      .values()
      .flatMap(([path]) => someFileIn(trees, path))
      .take(1)
      .toArray();
  hashAt(path, entry);
  return [entry];
}
