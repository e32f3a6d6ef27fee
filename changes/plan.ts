// Which changes can be applied together: those that `reconcile` offers, less any that need one which is held back.
import { ancestors, attempt, byPath, parentOf, within } from "../common/paths.ts";
import { type Change, type Entry, isMove, makesFolder, removesFolder } from "./change.ts";
import { Disk } from "./disk.ts";
import { gitFolderOf, HEAD_LOG, isGitConfig, isGitFile, isGitHook, isGitIndex, isReftable, STASH_LOG } from "./git.ts";
import { committedElsewhere, committedFiles, type Stashed, stashedBy } from "./git-facts.ts";
import { followerOf } from "./moves.ts";
import { oldNamesOf } from "./originals.ts";
import { PathMap } from "./path-map.ts";
import { denialFinder, isClosed } from "./permissions.ts";
import type { Project } from "./project.ts";
import { reconcile } from "./reconcile.ts";
import { checkoutIn, restaged, trackedBy, workTreeOf } from "./work-tree.ts";

export const DECLINED = "it was not picked";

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

/** A checkout or a reset takes work out of the files, and only the repository still has it. */
const MOVES_WORK = /\/\.git\/((modules|worktrees)\/.+\/)?(?<!\/(logs|remotes\/[^/]+)\/)(HEAD|ORIG_HEAD)$/;
const COMMITS_OR_STASHES = /\/(refs\/heads\/.+|refs\/stash|HEAD)$/s;
const MOVES_OR_MERGES = /(?<!\/logs)\/(refs\/heads\/.+|HEAD|MERGE_HEAD)$/s;

/** A stash writes ORIG_HEAD as a reset does, but which files it takes work out of is known. */
function isLeftByStash(project: Project, all: PathMap<Change>, path: string, git: string): boolean {
  if (path !== `${checkoutIn(project, git)}/ORIG_HEAD` || !all.get(`${git}/${STASH_LOG}`)) return false;
  return !all.all().some((other) => within(other.path, git) && MOVES_OR_MERGES.test(other.path));
}

/** By ".git" folder, the changes to files that its own changes stage, commit, stash or take back. */
type WorkFiles = Map<string | undefined, Change[]>;

/** Git is asked once for each version of a log of stashes. */
const stashed = new WeakMap<Change, Stashed>();

/** The files of the stashes that are made, or of those that are deleted. */
function stashFilesOf(project: Project, all: PathMap<Change>, fate: keyof Stashed): WorkFiles {
  const files: WorkFiles = new Map();
  for (const log of all.all().filter(({ path }) => path.endsWith(`/${STASH_LOG}`) && gitFolderOf(path))) {
    const paths = stashed.getOrInsertComputed(log, () => stashedBy(project, log, all.all()))[fate];
    const changes = paths.flatMap((path) => all.get(path) ?? []);
    addTo(files, gitFolderOf(log.path), changes);
  }
  return files;
}

/** Git is asked once for each version of HEAD's log. */
const elsewhere = new WeakMap<Change, string[]>();

/** All that makes up those of a ".git" folder's submodules that come, move or go. */
function submoduleFilesOf(project: Project, all: PathMap<Change>, git: string): Change[] {
  const gitFiles = all.all().filter(isGitFile);
  if (!gitFiles.length) return [];
  const folders = gitFiles.map(({ path }) => parentOf(path)).filter(trackedBy(project, git, all.all()));
  if (!folders.length) return [];
  const list = `${workTreeOf(checkoutIn(project, git))}/.gitmodules`;
  // A submodule's settings say where its files are.
  const placeOf = (path: string) => (isGitConfig(path) ? workTreeOf(parentOf(path)) : path);
  return all.all().filter(({ path }) => path === list || folders.some((folder) => within(placeOf(path), folder)));
}

/**
 * The files that cannot land without their repository. Work may leave a file only along with the stash or the other
 * branch that it goes into, and half of a submodule is of no use.
 */
function boundFilesOf(project: Project, all: PathMap<Change>): WorkFiles {
  const files = stashFilesOf(project, all, "made");
  for (const git of new Set(all.all().flatMap(({ path }) => gitFolderOf(path) ?? [])))
    if (!isGitFile(all.get(git))) addTo(files, git, submoduleFilesOf(project, all, git));
  for (const change of all.all()) {
    const { path } = change;
    if (!path.endsWith(`/${HEAD_LOG}`) || !gitFolderOf(path)) continue;
    const paths = elsewhere.getOrInsertComputed(change, () => committedElsewhere(project, change, all.all()));
    const committed = paths.flatMap((file) => all.get(file) ?? []);
    addTo(files, gitFolderOf(path), committed);
  }
  return files;
}

function addTo(files: WorkFiles, git: string | undefined, changes: Change[]): void {
  files.set(git, changes.concat(files.get(git) ?? []));
}

function workFilesOf(project: Project, all: PathMap<Change>): WorkFiles {
  const files: WorkFiles = Map.groupBy(all.all(), ({ goesWith }) => goesWith);
  files.delete(undefined);
  for (const index of all.all().filter(({ path }) => isGitIndex(path))) {
    const git = gitFolderOf(index.path) ?? "";
    const staged = restaged(project, index)?.flatMap((path) => all.get(path) ?? []);
    addTo(files, git, staged ?? committedFiles(project, git, all.all()));
  }
  for (const [git, changes] of [...boundFilesOf(project, all), ...stashFilesOf(project, all, "deleted")])
    addTo(files, git, changes);
  return files;
}

/** An empty folder moves with the folder above it. Gives each end of such a move the other. */
function emptyFolderMoves(all: PathMap<Change>): Map<Change, Change> {
  const isEmpty = ({ path }: Change) => !all.children(path).length;
  const removals = all.all().filter((change) => removesFolder(change) && isEmpty(change));
  const follow = followerOf(removals.length ? all.all() : []);
  const ends = new Map<Change, Change>();
  for (const removal of removals) {
    const arrival = all.get(follow(removal.path) ?? "");
    if (arrival && makesFolder(arrival) && isEmpty(arrival)) ends.set(removal, arrival).set(arrival, removal);
  }
  return ends;
}

/**
 * The chosen changes and all that must be applied with them: a new file needs its folder, a move has two ends,
 * and a repository goes whole, since a ref without its objects would leave it broken, and with the files that it
 * commits or stashes. Each comes with the changes that need it.
 */
export function withNeeds(
  project: Project,
  all: PathMap<Change>,
  chosen: Change[],
  workFiles?: WorkFiles,
): Map<Change, Change[]> {
  const moves = Map.groupBy(all.all().filter(isMove), ({ from }) => from?.path);
  const otherEnds = emptyFolderMoves(all);
  const repositories = Map.groupBy(all.all(), ({ path }) => repositoryOf(all, path));
  repositories.delete(undefined);
  const boundTo = new Map<Change, Change | undefined>();
  for (const [git, files] of boundFilesOf(project, all))
    for (const file of files) if (!file.incidental) boundTo.set(file, repositories.get(git)?.[0]);
  // Once a folder is closed, nothing more can land in it.
  const closing = new Set(all.all().flatMap(({ path, after }) => (isClosed(after) ? path : [])));
  const closedIn = Map.groupBy(closing.size ? all.all() : [], ({ path }) =>
    ancestors(path).findLast((folder) => closing.has(folder)),
  );
  const neededBy = new Map<Change, Change[]>(chosen.map((change) => [change, []]));
  for (const change of neededBy.keys()) {
    const parent = all.get(parentOf(change.path));
    const repository = repositories.get(repositoryOf(all, change.path)) ?? [];
    const needs = [
      parent && change.after && makesFolder(parent) ? parent : undefined,
      // What stays of a submodule must keep its ".git" file.
      parent && isGitFile(change) && removesFolder(parent) ? parent : undefined,
      change.from && all.get(change.from.path),
      ...(removesFolder(change) ? all.children(change.path).map((path) => all.get(path)) : []),
      ...(moves.get(change.path) ?? []),
      otherEnds.get(change),
      ...(closedIn.get(change.path) ?? []),
      boundTo.get(change),
      // A repository's changes are tied together through its first, which takes fewer links than each to each.
      ...(repository[0] === change ? repository : [repository[0]]),
      ...((repository[0] === change && workFiles?.get(gitFolderOf(change.path))) || []),
    ];
    for (const needed of needs) if (needed) neededBy.getOrInsert(needed, []).push(change);
  }
  return neededBy;
}

/** What is dropped when the `chosen` changes are, so that all that is left can still be applied. */
export function droppedWith(project: Project, all: PathMap<Change>, chosen: Change[]): Change[] {
  const dropped = new Map<string, Change>();
  // A new folder stays for the other changes in it.
  for (const change of chosen.toSorted(byPath).reverse())
    if (!makesFolder(change) || all.children(change.path).every((path) => dropped.has(path)))
      dropped.set(change.path, change);
  // What was moved keeps its old name. Contents that cannot be read must not prevent a discard.
  const rest = all.all().filter(({ path }) => !dropped.has(path));
  const parted = attempt(() => oldNamesOf(project, chosen, rest)) ?? [];
  for (const [, removal] of parted) dropped.set(removal.path, removal);
  // A popped stash stays if any of its files is dropped, or that work would be in neither.
  const neededBy = withNeeds(project, all, all.all(), stashFilesOf(project, all, "deleted"));
  for (const change of dropped.values()) for (const other of neededBy.get(change) ?? []) dropped.set(other.path, other);
  return [...dropped.values()];
}

/** Adds to `held` all that cannot go without what is in it. */
export function holdDependents(
  project: Project,
  all: PathMap<Change>,
  held: Map<Change, string>,
  among: Change[] = all.all(),
): void {
  if (!held.size) return;
  const workFiles = workFilesOf(project, all);
  const neededBy = withNeeds(project, all, among, workFiles);
  const reached = new Set<string>();
  const isFirst = (key: string) => !reached.has(key) && !!reached.add(key);
  /** The files that would be at odds with a repository whose change stays behind. */
  const filesOf = (change: Change, git: string, reason: string): Change[] => {
    const { path } = change;
    if (isGitFile(change) && !change.before) return among.filter((other) => within(other.path, parentOf(path)));
    // Only git can tell which refs moved in a reftable, so it may have been any.
    const mayMoveWork = isReftable(path) && reason !== DECLINED;
    if (mayMoveWork || (MOVES_WORK.test(path) && !isLeftByStash(project, all, path, git))) {
      const top = workTreeOf(path.endsWith("HEAD") ? parentOf(path) : checkoutIn(project, git));
      return isFirst(top) ? among.filter((other) => within(other.path, top)) : [];
    }
    // The user may pick files without their commit.
    const isCommit = COMMITS_OR_STASHES.test(path) && reason !== DECLINED;
    if (!isCommit || !isFirst(`${git}/refs`)) return [];
    return [...(workFiles.get(git) ?? []), ...committedFiles(project, git, among)];
  };
  /** Without its HEAD, the rest of a new bare repository is of no use. */
  const bareFilesOf = ({ path, before }: Change): Change[] => {
    const folder = parentOf(path);
    const isNewHead = !before && path === `${folder}/HEAD` && all.get(`${folder}/objects`)?.after;
    return isNewHead ? among.filter((other) => within(parentOf(other.path), folder)) : [];
  };
  const undone = Map.groupBy(among, ({ goesWith }) => goesWith);
  const byGitFolder = Map.groupBy(among, ({ path }) => gitFolderOf(path));
  /** Settings and hooks may be those of a repository that replaces the user's, so only a pick takes them alone. */
  const restOf = (git: string, reason: string): Change[] =>
    reason !== DECLINED && isFirst(`${git}/config`) ? (byGitFolder.get(git) ?? []) : [];
  for (const [change, reason] of held) {
    const git = repositoryOf(all, change.path);
    const files = git
      ? [...filesOf(change, git, reason), ...restOf(git, reason), ...(isFirst(git) ? (undone.get(git) ?? []) : [])]
      : bareFilesOf(change);
    // A commit can do without a file's new time.
    const isOnlyTime = change.incidental && reason === DECLINED;
    const dependents = (neededBy.get(change) ?? []).filter(({ path }) => !(isOnlyTime && gitFolderOf(path)));
    for (const other of [...dependents, ...files]) {
      const inSameRepository = git && gitFolderOf(other.path) === git;
      held.getOrInsert(other, inSameRepository ? reason : `it goes with ${project.name(git ?? change.path)}`);
    }
  }
  holdEmptyFolders(among, held);
}

/** A new folder has no line of its own, so it is not made for contents that are all held back. */
function holdEmptyFolders(changes: Change[], held: Map<Change, string>): void {
  const byFolder = Map.groupBy(changes, ({ path }) => parentOf(path));
  const folders = changes.filter((change) => makesFolder(change) && !change.before);
  const disk = new Disk();
  for (const folder of folders.sort(byPath).reverse()) {
    const reasons = byFolder.get(folder.path)?.map((change) => held.get(change)) ?? [];
    if (reasons[0] && reasons.every(Boolean) && !disk.get(folder.path)) held.getOrInsert(folder, reasons[0]);
  }
}

/** Takes the `chosen` changes and all that they need. `hold` may give a reason to keep one back. */
export function plan(
  project: Project,
  all: PathMap<Change>,
  chosen: Change[],
  hold?: (change: Change) => string | undefined,
): Plan {
  // Whatever is applied may have been built from a file that was changed and then changed back.
  const needed = withNeeds(
    project,
    all,
    [...chosen, ...all.all().filter(({ incidental }) => incidental && chosen.length)],
    workFilesOf(project, all),
  );
  const changes = [...needed.keys()].sort(byPath);
  const waiting = new PathMap<Change>();
  for (const change of changes) waiting.set(change.path, change);
  const host = new Disk().readFor(changes);
  const { offer, conflicts: held, done } = reconcile({ host, waiting });
  const whyDenied = denialFinder(host);
  for (const change of offer) {
    const reason = whyDenied(change) ?? hold?.(change);
    if (reason) held.set(change, reason);
  }

  const spared: Change[] = [];
  const staying = new Set<string>();
  const isDone = new Set(done);
  // What stays behind in a folder, such as a hidden secret, must stay ignored by git.
  const ignoreRulesIn = (folder: string) =>
    [all.get(`${folder}/.gitignore`)].flatMap((rules) => (rules?.before && !isDone.has(rules) ? rules : []));
  for (const change of changes.toReversed()) {
    if (!removesFolder(change) || held.has(change)) continue;
    if (!host.children(change.path).some((path) => !all.get(path) || staying.has(path))) continue;
    staying.add(change.path);
    if (change.after || gitFolderOf(change.path) === change.path)
      held.set(change, "on the host it holds files that the sandbox did not see");
    else spared.push(change, ...ignoreRulesIn(change.path));
  }

  holdDependents(project, all, held, changes);
  // Where a move is a removal and a new path, the user must not be left with neither.
  const stuck = [...held.keys()].filter((change) => held.get(change) !== DECLINED);
  const free = offer.filter((change) => !held.has(change));
  const parted = oldNamesOf(project, stuck, free);
  for (const [{ path }, removal] of parted) held.set(removal, `it goes with ${project.name(path)}`);
  if (parted.length) holdDependents(project, all, held, changes);

  const asFound = (path: string, entry: Entry) => ({ ...entry, ...host.get(path), kind: entry.kind });
  const settled = new Set([...done, ...spared]);
  const remaining = changes.filter((change) => !held.has(change) && !settled.has(change));
  const ready = remaining.every(({ incidental }) => incidental) ? [] : remaining;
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
