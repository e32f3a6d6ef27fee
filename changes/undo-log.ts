// What undo needs: for each applied set, its inverse and the files that it displaced.
import { readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { errorCode, list, stat, toText, unlessAbsent } from "../common/paths.ts";
import { load, privateFolder, save } from "../common/state.ts";
import { type Change, isDependencies, isFolder, removesFolder } from "./change.ts";
import { moveFolder } from "./copy.ts";
import { Disk } from "./disk.ts";
import { gitFolderOf, repositoryOfObject } from "./git.ts";
import { PathMap } from "./path-map.ts";
import type { Project } from "./project.ts";
import type { Step } from "./stage.ts";
import { migrated } from "./waiting.ts";

/** For each project. */
export const UNDO_LIMIT = { bytes: 4 * 2 ** 30, days: 30 };

export interface Origin {
  conversation: string;
  /** Sets with the same task are undone together. */
  task: string;
  /** When the set was applied, in milliseconds. */
  time: number;
  /** What it displaces. */
  bytes: number;
  /** It displaces too much, so only the fact is kept. */
  lost?: boolean;
}

// A set's folder is named for its origin, so that pruning and finding a task read no files.
const nameFor = ({ time, conversation, task, bytes }: Origin): string => [time, conversation, task, bytes].join("_");

const inverseFile = (folder: string): string => join(folder, "inverse.json");
const bytesOf = (sets: Origin[]): number => sets.reduce((sum, { bytes }) => sum + bytes, 0);

/** Newest first. */
function sets(project: Project): (Origin & { folder: string })[] {
  const undo = join(project.state, "undo");
  return (unlessAbsent(() => readdirSync(undo)) ?? [])
    .sort()
    .reverse()
    .map((name) => {
      const [time, conversation = "", task = "", bytes] = name.split("_");
      return { time: Number(time), conversation, task, bytes: Number(bytes), folder: join(undo, name) };
    });
}

/** Later than every set so far, whatever the clock has done. */
export const nextTime = (project: Project): number => Math.max(Date.now(), (sets(project)[0]?.time ?? 0) + 1);

/** What undo already keeps for a task. */
export const keptBytes = (project: Project, task: string): number =>
  bytesOf(sets(project).filter((set) => set.task === task));

function remove(path: string): void {
  try {
    rmSync(path, { recursive: true });
  } catch (error) {
    // A dependency folder can hold what the user may not remove. It stays, but is no longer offered.
    if (!["EACCES", "EPERM"].includes(errorCode(error) ?? "")) throw error;
    rmSync(inverseFile(path), { force: true });
  }
}

function sizeOf(path: string): number {
  const stats = stat(path);
  return stats?.isDirectory()
    ? list(path).reduce((sum, name) => sum + sizeOf(`${path}/${name}`), 0)
    : (stats?.size ?? 0);
}

export function displacedBytes(changes: Change[]): number {
  const moved = new Set(changes.map(({ from }) => from?.path));
  const displaced = changes.filter(({ path, before }) => before && !isFolder(before) && !moved.has(path));
  return displaced.reduce(
    (sum, { path, before }) => sum + (isDependencies(before) ? sizeOf(path) : (before?.size ?? 0)),
    0,
  );
}

/** Where the nth staging folder of a set goes, within the folder that keeps them all. */
export const keptStage = (folder: string, n: number): string => join(folder, n ? `${n}` : "");

/** Takes over a committed set's staging folders. Can be run again after a crash. */
export function keepForUndo(project: Project, applied: Step[], origin: Origin, stages: string[]): void {
  const name = nameFor(origin);
  const folder = join(privateFolder(join(project.state, "undo")), name);
  if (origin.lost) {
    save(inverseFile(folder), { changes: [], lost: true });
    return;
  }
  const movedTo = new Map(
    applied.flatMap(({ path, from, after }) => (from && after ? [[from.path, { path, entry: after }]] : [])),
  );
  const inverse = applied.map(({ path, before, after, stage = 0 }, n): Change => {
    const from = movedTo.get(path);
    if (from) rmSync(toText(`${stages[stage]}/${n}.old`), { force: true });
    const data =
      before && !from && !isFolder(before) ? { file: join("undo", keptStage(name, stage), `${n}.old`) } : undefined;
    return { path, before: after, after: before, from, data };
  });
  for (const [n, stage] of stages.entries()) moveFolder(toText(stage), keptStage(folder, n));
  save(inverseFile(folder), { changes: inverse });
  prune(project);
}

/** A task goes whole, so that undo never takes back half of one. */
function prune(project: Project): void {
  let total = 0;
  for (const task of Map.groupBy(sets(project), ({ task }) => task).values()) {
    total += bytesOf(task);
    if (total <= UNDO_LIMIT.bytes && Date.now() - (task[0]?.time ?? 0) <= UNDO_LIMIT.days * 86_400_000) continue;
    for (const { folder } of task) remove(folder);
  }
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

interface Inverse {
  changes: Change[];
  lost?: boolean;
}

export interface LastTask {
  conversation: string;
  /** What takes it back. */
  changes: PathMap<Change>;
  /** Keeps the earlier versions of what was `left`, and says where they are. */
  forget(left: Change[]): { path: string; file: string }[];
}

export function lastTask(project: Project, conversation?: string): LastTask | undefined {
  const usable = sets(project).filter(
    (set) =>
      (conversation ?? set.conversation) === set.conversation &&
      statSync(inverseFile(set.folder), { throwIfNoEntry: false }),
  );
  const folders = usable.filter(({ task }) => task === usable[0]?.task).map(({ folder }) => folder);
  if (!folders.length) return;

  const inverses = folders.map((folder) => load<Inverse>(inverseFile(folder)));
  const lost = folders.filter((_, n) => inverses[n]?.lost);
  for (const folder of lost) remove(folder);
  if (lost.length)
    throw new Error("The last task replaced too much to keep for undo. Undo again to take back what came before that.");

  const changes = new PathMap<Change>();
  for (const inverse of inverses) {
    const combined = (inverse?.changes ?? []).map((stored): Change => {
      const older = migrated(project, stored);
      const [newer, source] = [changes.get(older.path), older.from && changes.get(older.from.path)];
      // Contents that this set expects to find in the project are wherever the later sets put them.
      const { from, data } = source ?? older;
      return { path: older.path, before: newer ? newer.before : older.before, after: older.after, from, data };
    });
    for (const change of combined) changes.set(change.path, change);
  }
  for (const { path, before, after } of changes.all()) if (!before && !after) changes.set(path, undefined);
  keepGitObjects(changes);

  const forget = (left: Change[]) => {
    const versions = left.flatMap(({ path, data }) => (data ? { path, file: join(project.state, data.file) } : []));
    const kept = new Set(versions.flatMap(({ file }) => [file, dirname(file)]));
    for (const folder of folders) {
      for (const file of readdirSync(folder).map((name) => join(folder, name))) if (!kept.has(file)) remove(file);
      if (!readdirSync(folder).length) rmSync(folder, { recursive: true });
    }
    return versions;
  };
  return { conversation: usable[0]?.conversation ?? "", changes, forget };
}
