// Decides which changes can be applied to the project as it is now.
import { join, list, nameOf, parentOf, toText, within } from "../common/paths.ts";
import {
  byPath,
  type Change,
  EDITED,
  type Entry,
  isFolder,
  isMove,
  makesFolder,
  type PathMap,
  removesFolder,
} from "./change.ts";
import { gitFolderOf, isGitConfig, isGitHook } from "./git.ts";
import type { Project } from "./project.ts";

export interface Plan {
  /** In order, and each with `before` as it was just found. */
  ready: Change[];
  /** With the reason. */
  held: Map<Change, string>;
  /** The project already has these. */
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
const MOVES_WORK = /(^|\/)\.git\/(HEAD|ORIG_HEAD|refs\/stash)$/;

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
    const together = repositories.get(repositoryOf(all, change.path)) ?? [];
    const needs = [
      parent && change.after && makesFolder(parent) ? parent : undefined,
      change.from && all.get(change.from.path),
      ...(removesFolder(change) ? all.children(change.path).map((path) => all.get(path)) : []),
      ...(moves.get(change.path) ?? []),
      // The first needs all, and all need the first.
      ...(together[0] === change ? together : [together[0]]),
    ];
    for (const needed of needs) if (needed) neededBy.getOrInsert(needed, []).push(change);
  }
  return neededBy;
}

const COLLIDES = "another name differs only in case";
const folded = (path: string): string => toText(path).normalize().toLowerCase();

function ignoresCase(project: Project): boolean {
  const name = list(project.at("")).find((name) => /[a-z]/.test(name));
  const other =
    name?.replace(/[a-z]/g, (letter) => letter.toUpperCase()) ??
    `../${nameOf(project.at("").slice(0, -1)).toUpperCase()}`;
  return !!project.entry(other) && !list(project.at(parentOf(other))).includes(nameOf(other));
}

/** Takes the `chosen` changes and all that they need. `hold` may give a reason to keep one back. */
export function plan(
  project: Project,
  all: PathMap<Change>,
  chosen: Change[],
  hold?: (change: Change) => string | undefined,
): Plan {
  const neededBy = withNeeds(all, chosen);
  const changes = [...neededBy.keys()].sort(byPath);
  const look = project.looker();
  const found = new Map<string, Entry | undefined>();
  const { held, done, spared }: Omit<Plan, "ready"> = { held: new Map(), done: [], spared: [] };

  const alike = Map.groupBy(changes, ({ path }) => folded(path));
  const caseless = alike.size < changes.length && ignoresCase(project);
  const listings = new Map<string, Set<string>>();
  const namesIn = (folder: string) => listings.getOrInsertComputed(folder, () => new Set(list(project.at(folder))));
  const conflict = (change: Change): string | undefined => {
    const { path, before, after, from } = change;
    const others = caseless ? (alike.get(folded(path)) ?? []).filter((other) => other !== change) : [];
    if (after && others.some((other) => other.after)) return COLLIDES;
    // After a rename that changes only the case, the new name still finds the old file.
    const now = !before && others.length ? undefined : look(path);
    found.set(path, now);
    if (!before && now && !namesIn(parentOf(path)).has(nameOf(path)) && ignoresCase(project)) return COLLIDES;
    if (change.blocked || !project.matches(path, before, now)) {
      if (!project.matches(path, after, now)) return change.blocked ?? EDITED;
      if (change.blocked && change.blocked !== EDITED) return change.blocked;
      done.push(change);
      return;
    }
    const parent = parentOf(path);
    if (after && parent && !isFolder(all.get(parent)?.after) && !isFolder(look(parent)))
      return "its folder has gone from the host";
    if (from && !project.matches(from.path, from.entry, look(from.path))) return `${toText(from.path)} ${EDITED}`;
  };
  for (const change of changes) {
    const reason = conflict(change) ?? hold?.(change);
    if (reason) held.set(change, reason);
  }

  const staying = new Set<string>();
  for (const change of changes.toReversed()) {
    if (!removesFolder(change) || held.has(change) || !found.get(change.path)) continue;
    const stays = (name: string) => !all.get(join(change.path, name)) || staying.has(join(change.path, name));
    if (!list(project.at(change.path)).some(stays)) continue;
    staying.add(change.path);
    if (change.after || gitFolderOf(change.path) === change.path)
      held.set(change, "on the host it holds files that the sandbox did not see");
    else spared.push(change);
  }

  for (const [change, reason] of held) {
    const git = repositoryOf(all, change.path);
    const work = git && MOVES_WORK.test(change.path) ? changes.filter(({ path }) => within(path, parentOf(git))) : [];
    for (const other of [...(neededBy.get(change) ?? []), ...work])
      held.getOrInsert(
        other,
        git && gitFolderOf(other.path) === git ? reason : `it goes with ${toText(git ?? change.path)}`,
      );
  }

  const asFound = (path: string, entry: Entry) => ({ ...entry, ...(found.get(path) ?? look(path)), kind: entry.kind });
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
