// Works out what takes a task back. Each of its applied sets is reversed only where things are as it left them.
import { ancestors } from "../common/paths.ts";
import { type Change, EDITED, isBranch, removesFolder, sameContents, sameVersion, sourcesOf } from "./change.ts";
import { Disk } from "./disk.ts";
import { gitFolderOf, repositoryOfObject } from "./git.ts";
import { repositoryFinder } from "./git-state.ts";
import { RepositoryUndo } from "./git-undo.ts";
import { PathMap } from "./path-map.ts";
import { OpenedFolders } from "./permissions.ts";
import { holdDependents } from "./plan.ts";
import type { Project } from "./project.ts";
import { reconcile } from "./reconcile.ts";
import { isIntact, type KeptSet } from "./undo-log.ts";
import { trackedBy } from "./work-tree.ts";

export interface Reversal {
  /** All the sets as one, to be compared with the project as it is now. */
  changes: PathMap<Change>;
  /** What is not taken back because of what the user did between two sets, or to a repository. With the reason. */
  left: Map<Change, string>;
  /** Whether a repository has changed since this was worked out. */
  isStale(): boolean;
}

/** A repository and the files that it tracks are taken back as one. Any other path is on its own. */
const unitOf = ({ path, goesWith }: Change): string => gitFolderOf(path) ?? goesWith ?? path;

/** `sets` are newest first. */
export function reversalOf(project: Project, sets: KeptSet[]): Reversal {
  using _opened = new OpenedFolders(sets.flatMap(({ changes }) => changes));
  const repositories = repositoriesOf(project, sets);
  const isBookkeeping = (path: string) => repositories.values().some((undo) => undo.isBookkeeping(path));
  const isRewritten = (path: string) => repositories.values().some((undo) => undo.rewrites(path));
  for (const set of sets) markDamaged(project, set);
  const goesWith = workTreeFinder(project, sets);

  const changes = new PathMap<Change>();
  const left = new Map<Change, string>();
  /** The units in which a set stays, so that no older one can be taken back there. */
  const stuck = new Map<string | undefined, string>();
  for (const set of sets) {
    const own = new PathMap<Change>();
    const held = new Map<Change, string>();
    const transitions = Object.entries(set.repositories ?? {});
    for (const [folder, transition] of transitions) {
      const objection = stuck.get(gitFolderOf(folder)) ?? repositories.get(folder)?.objection(transition, set.changes);
      if (objection) stuck.set(gitFolderOf(folder), objection);
    }
    for (const stored of set.changes) {
      const change = { ...stored, goesWith: goesWith(stored) };
      const { path, before } = change;
      const newer = changes.get(path);
      const wasEdited = newer && !sameVersion(newer.after, before);
      const stays = stuck.get(unitOf(change));
      if (!stays && (isRewritten(path) || (wasEdited && isBookkeeping(path)))) continue;
      if (wasEdited && change.incidental) continue;
      own.set(path, change);
      if (stays || wasEdited) held.set(change, stays ?? EDITED);
    }
    holdDependents(project, own, held);
    for (const [change, reason] of held) stuck.getOrInsert(unitOf(change), reason);
    for (const change of own.all()) {
      const reason = held.get(change) ?? stuck.get(unitOf(change));
      if (reason) left.set(change, reason);
    }
    for (const [folder, transition] of transitions)
      if (!stuck.has(gitFolderOf(folder))) repositories.get(folder)?.takeBack(transition);
    addOlder(
      changes,
      own.all().filter((change) => !left.has(change)),
    );
  }

  for (const undo of repositories.values()) {
    // Only the earliest version comes back, so it does not matter what became of those in between.
    for (const change of changes.all()) change.blocked ??= undo.whyUnusable(change);
    for (const change of undo.refChanges(sets[0]?.folder ?? "")) changes.set(change.path, change);
  }
  for (const { path, before, after } of changes.all()) if (!before && !after) changes.set(path, undefined);
  keepGitObjects(changes);
  for (const folder of repositories.keys()) remakeFolders(changes, folder);
  const host = new Disk().readFor(changes.all().filter(({ path }) => isBookkeeping(path)));
  for (const { path } of repositories.size ? reconcile({ host, waiting: changes }).conflicts.keys() : [])
    if (isBookkeeping(path)) changes.set(path, undefined);
  return { changes, left, isStale: () => repositories.values().some((undo) => undo.hasChanged()) };
}

/** Those that can be judged by what they mean. One that the task made or removed is judged by its files. */
function repositoriesOf(project: Project, sets: KeptSet[]): Map<string, RepositoryUndo> {
  const repositoryOf = repositoryFinder();
  const folders = new Set(sets.flatMap((set) => Object.keys(set.repositories ?? {})));
  for (const set of sets) {
    for (const folder of new Set(set.changes.flatMap(({ path }) => repositoryOf(path) ?? [])))
      if (!set.repositories?.[folder]) folders.delete(folder);
  }
  const transitionsOf = (folder: string) => sets.flatMap((set) => set.repositories?.[folder] ?? []);
  return new Map([...folders].map((folder) => [folder, new RepositoryUndo(project, folder, transitionsOf(folder))]));
}

function markDamaged(project: Project, { changes }: KeptSet): void {
  for (const change of changes) if (!isIntact(project, change)) change.blocked = "its kept version is damaged";
}

/** Finds the ".git" folder that tracks a file, among those that the task changed. */
function workTreeFinder(project: Project, sets: KeptSet[]): (change: Change) => string | undefined {
  const byRepository = Map.groupBy(
    sets.flatMap(({ changes }) => changes),
    ({ path }) => gitFolderOf(path),
  );
  const trackers = [...byRepository].flatMap(([git, inside]) =>
    git ? { git, tracks: trackedBy(project, git, inside) } : [],
  );
  return ({ path, before, after }) =>
    isBranch(before ?? after) && isBranch(after ?? before)
      ? undefined
      : trackers.findLast(({ tracks }) => tracks(path))?.git;
}

/** Joins an older set to the newer ones, so that each path goes straight to its earliest version. */
function addOlder(changes: PathMap<Change>, set: Change[]): void {
  const moved = sourcesOf(set);
  // The user may have built from what the set wrote. Files that it only moved about keep their times.
  const takesBackWrite = ({ path, before, after }: Change) =>
    before?.kind === "file" && !moved.has(path) && !sameContents(before, after);
  const combined = set.map((older): Change => {
    const [newer, source] = [changes.get(older.path), older.from && changes.get(older.from.path)];
    // Contents that this set expects to find in the project are wherever the later sets put them.
    const { from, data, blocked } = source ?? older;
    const metadataFrom = newer && !newer.metadataFrom ? undefined : older.metadataFrom;
    const justWritten = takesBackWrite(older) || older.justWritten || newer?.justWritten;
    const incidental = older.incidental && (!newer || newer.incidental);
    const { before } = newer ?? older;
    return { ...older, before, from, data, blocked, metadataFrom, justWritten, incidental };
  });
  for (const change of combined) changes.set(change.path, change);
}

/**
 * What the user has committed, tagged or pushed since may need an object, and one that nothing needs does no harm.
 * Objects go only with their whole repository, and then so do those that an earlier undo left.
 */
function keepGitObjects(changes: PathMap<Change>): void {
  const gone = new Set(changes.all().flatMap((change) => (removesFolder(change) ? change.path : [])));
  for (const { path, after } of changes.all()) {
    const repository = repositoryOfObject(path);
    if (repository && !after && !gone.has(repository)) changes.set(path, undefined);
  }
  const disk = new Disk();
  const sweep = (path: string) => {
    const before = disk.get(path);
    if (before && !changes.get(path)) changes.set(path, { path, before });
    for (const child of disk.children(path)) sweep(child);
  };
  for (const folder of gone) if (gitFolderOf(folder) === folder) sweep(`${folder}/objects`);
}

/** Git removes a folder of refs or objects once it is empty, so one that comes back may need its folder too. */
function remakeFolders(changes: PathMap<Change>, repository: string): void {
  const disk = new Disk();
  const homes = [`${repository}/refs/`, `${repository}/objects/`];
  const returning = changes.all().filter(({ path, before }) => !before && homes.some((home) => path.startsWith(home)));
  for (const path of returning.flatMap(({ path }) => ancestors(path))) {
    if (disk.get(path) || changes.get(path)) continue;
    changes.set(path, { path, after: { kind: "folder", mode: 0o755, size: 0, mtime: Date.now() } });
  }
}
