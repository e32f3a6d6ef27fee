// Which changes can be applied together: those that `reconcile` offers, less any that need one which is held back.
import { byPath, parentOf, within } from "../common/paths.ts";
import { type Change, type Entry, isMove, makesFolder, removesFolder } from "./change.ts";
import { Disk } from "./disk.ts";
import { gitFolderOf, isGitConfig, isGitHook } from "./git.ts";
import { PathMap } from "./path-map.ts";
import type { Project } from "./project.ts";
import { reconcile } from "./reconcile.ts";

export interface Plan {
  /** In order, and each with `before` as it was just found. */
  ready: Change[];
  /** With the reason. */
  held: Map<Change, string>;
  /** The host already has these. */
  done: Change[];
  /** Removed folders that stay, since they hold something that the sandbox never saw. */
  spared: Change[];
}

/** Settings and hooks can wait without the rest, unless the whole is being removed. */
function repositoryOf(all: PathMap<Change>, path: string): string | undefined {
  const git = gitFolderOf(path);
  const whole = git && all.get(git);
  return (isGitConfig(path) || isGitHook(path)) && !(whole && removesFolder(whole)) ? undefined : git;
}

/** A checkout, a reset or a stash takes work out of the files, and only the repository still has it. */
const MOVES_WORK = /\/\.git\/(HEAD|ORIG_HEAD|refs\/stash)$/;

/**
 * The chosen changes and all that must be applied with them: a new file needs its folder, a move has two ends,
 * and a repository goes whole, since a ref without its objects would leave it broken. Each comes with the changes
 * that need it.
 */
export function withNeeds(all: PathMap<Change>, chosen: Change[]): Map<Change, Change[]> {
  const moves = Map.groupBy(all.all().filter(isMove), ({ from }) => from?.path);
  const repositories = Map.groupBy(all.all(), ({ path }) => repositoryOf(all, path));
  repositories.delete(undefined);
  const neededBy = new Map<Change, Change[]>(chosen.map((change) => [change, []]));
  for (const change of neededBy.keys()) {
    const parent = all.get(parentOf(change.path));
    const repository = repositories.get(repositoryOf(all, change.path)) ?? [];
    const needs = [
      parent && change.after && makesFolder(parent) ? parent : undefined,
      change.from && all.get(change.from.path),
      ...(removesFolder(change) ? all.children(change.path).map((path) => all.get(path)) : []),
      ...(moves.get(change.path) ?? []),
      // A repository's changes are tied together through its first, which takes fewer links than each to each.
      ...(repository[0] === change ? repository : [repository[0]]),
    ];
    for (const needed of needs) if (needed) neededBy.getOrInsert(needed, []).push(change);
  }
  return neededBy;
}

/** Takes the `chosen` changes and all that they need. `hold` may give a reason to keep one back. */
export function plan(
  project: Project,
  all: PathMap<Change>,
  chosen: Change[],
  hold?: (change: Change) => string | undefined,
): Plan {
  // Whatever is applied may have been built from a file that was changed and then changed back.
  const neededBy = withNeeds(all, [...chosen, ...all.all().filter(({ incidental }) => incidental && chosen.length)]);
  const changes = [...neededBy.keys()].sort(byPath);
  const waiting = new PathMap<Change>();
  for (const change of changes) waiting.set(change.path, change);
  const host = new Disk().readFor(changes);
  const { offer, conflicts: held, done } = reconcile({ host, waiting });
  for (const change of offer) {
    const reason = hold?.(change);
    if (reason) held.set(change, reason);
  }

  const spared: Change[] = [];
  const staying = new Set<string>();
  for (const change of changes.toReversed()) {
    if (!removesFolder(change) || held.has(change)) continue;
    if (!host.children(change.path).some((path) => !all.get(path) || staying.has(path))) continue;
    staying.add(change.path);
    if (change.after || gitFolderOf(change.path) === change.path)
      held.set(change, "on the host it holds files that the sandbox did not see");
    else spared.push(change);
  }

  for (const [change, reason] of held) {
    const git = repositoryOf(all, change.path);
    const work = git && MOVES_WORK.test(change.path) ? changes.filter(({ path }) => within(path, parentOf(git))) : [];
    for (const other of [...(neededBy.get(change) ?? []), ...work]) {
      const inSameRepository = git && gitFolderOf(other.path) === git;
      held.getOrInsert(other, inSameRepository ? reason : `it goes with ${project.name(git ?? change.path)}`);
    }
  }

  const asFound = (path: string, entry: Entry) => ({ ...entry, ...host.get(path), kind: entry.kind });
  const settled = new Set([...done, ...spared]);
  const ready = changes.filter((change) => !held.has(change) && !settled.has(change));
  return {
    ready: ready.map(({ before, from, ...change }) => ({
      ...change,
      before: before && asFound(change.path, before),
      from: from && { path: from.path, entry: asFound(from.path, from.entry) },
    })),
    held,
    done: done.filter((change) => !held.has(change)),
    spared: spared.filter((change) => !held.has(change)),
  };
}
