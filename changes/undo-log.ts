// What undo needs: for each applied set, its inverse and the files that it displaced.
import { existsSync, readdirSync, renameSync, rmSync, type Stats } from "node:fs";
import { dirname, join } from "node:path";
import { errorCode, fromText, list, raw, stat, toText, unlessAbsent } from "../common/paths.ts";
import { load, privateFolder } from "../common/state.ts";
import { type Change, isDependencies, isFolder, sameInode, sameTime } from "./change.ts";
import { moveFolder } from "./copy.ts";
import { Disk, entryAt, hashOf, plainHashOf, unlessDenied } from "./disk.ts";
import type { GitStates } from "./git-state.ts";
import type { Project } from "./project.ts";
import { type Step, slotsOf } from "./step.ts";
import { saveDurably, sync } from "./sync.ts";
import { migrated } from "./waiting.ts";
import { wholeFile } from "./write.ts";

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
function sets(project: Pick<Project, "state">): (Origin & { folder: string })[] {
  const undo = join(project.state, "undo");
  return (unlessAbsent(() => readdirSync(undo)) ?? [])
    .filter((name) => /^\d+_[^_]+_[^_]+_\d+$/.test(name))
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

/** Oldest first, so that what a crash leaves can still be undone in order. */
export function forgetAll(project: Pick<Project, "state">): void {
  for (const { folder } of sets(project).reverse()) remove(folder);
}

export function sizeOf(path: string): number {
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
export function keepForUndo(
  project: Project,
  applied: Step[],
  origin: Origin,
  stages: string[],
  repositories?: GitStates,
): void {
  const name = nameFor(origin);
  const folder = join(privateFolder(join(project.state, "undo")), name);
  if (origin.lost) {
    saveDurably(inverseFile(folder), { changes: [], lost: true });
    return;
  }
  const movedTo = new Map(
    applied.flatMap(({ path, from, after }) => (from && after ? [[from.path, { path, entry: after }]] : [])),
  );
  const slot = slotsOf(stages, applied);
  for (const { path, carries } of applied) {
    // The other end of a move needs no kept version, and must not be left with a second name.
    if (movedTo.has(path)) rmSync(raw(slot(path, "old")), { force: true });
    // A file that was carried off has new contents by now, so its copy is the version to keep.
    if (carries) unlessAbsent(() => renameSync(raw(slot(path, "last")), raw(slot(carries, "old"))));
  }
  for (const [n, stage] of stages.entries()) moveFolder(toText(stage), keptStage(folder, n));
  const changes = applied.map(({ path, before, after, stage = 0, metadataFrom, incidental }, n): Change => {
    const from = movedTo.get(path);
    const data = before && !from ? { file: join("undo", keptStage(name, stage), `${n}.old`) } : undefined;
    const needsHash = data && before?.kind === "file" && !before.hash;
    const hash = needsHash ? hashOfKept(path, fromText(join(project.state, data.file))) : before?.hash;
    const inverse = { path, before: after, after: before && { ...before, hash }, from, data, incidental };
    // The file had the same metadata before and after, so any difference at the undo is the user's doing.
    return data && metadataFrom === path ? { ...inverse, metadataFrom } : inverse;
  });
  saveDurably(inverseFile(folder), { changes, repositories });
  sync([dirname(folder), project.state].map(fromText), [fromText(folder)]);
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

/** What is stored for a set. */
interface Inverse {
  changes: Change[];
  repositories?: GitStates;
  lost?: boolean;
}

export interface KeptSet extends Inverse {
  folder: string;
  conversation: string;
}

function keptSet(project: Project, { folder, conversation }: Origin & { folder: string }): KeptSet | undefined {
  const inverse = load<Inverse>(inverseFile(folder));
  const changes = inverse?.changes.map((change) => migrated(project, change)) ?? [];
  return inverse && { ...inverse, changes, folder, conversation };
}

const usableSets = (project: Project) => sets(project).filter(({ folder }) => existsSync(inverseFile(folder)));

/** The sets of the last task, newest first. Of any conversation, unless one is named. */
export function lastTask(project: Project, conversation?: string): KeptSet[] {
  const usable = usableSets(project).filter((set) => (conversation ?? set.conversation) === set.conversation);
  const kept = usable.filter(({ task }) => task === usable[0]?.task).flatMap((set) => keptSet(project, set) ?? []);
  const lost = kept.filter((set) => set.lost);
  for (const { folder } of lost) remove(folder);
  if (lost.length)
    throw new Error("The last task replaced too much to keep for undo. Undo again to take back what came before that.");
  return kept;
}

/** Those of the paths that are as the latest conversation left them. The user was shown how they came to be so. */
export function asApplied(project: Project, paths: string[]): Set<string> {
  const usable = paths.length ? usableSets(project) : [];
  const recent = usable.filter(({ conversation }) => conversation === usable[0]?.conversation).reverse();
  const changes = recent.flatMap((set) => keptSet(project, set)?.changes ?? []);
  const landed = new Map(changes.map(({ path, before }) => [path, before]));
  const disk = new Disk();
  return new Set(paths.filter((path) => landed.has(path) && sameInode(landed.get(path), disk.get(path))));
}

/** By inode, how many of a file's hard links are versions that undo keeps. */
export function keptLinks(project: Project): Map<string, number> {
  const links = new Map<string, number>();
  for (const folder of sets(project).map(({ folder }) => fromText(folder))) {
    for (const stats of list(folder).map((name) => stat(`${folder}/${name}`)))
      if (stats && stats.nlink > 1) links.set(inodeOf(stats), (links.get(inodeOf(stats)) ?? 0) + 1);
  }
  return links;
}

export const inodeOf = ({ dev, ino }: Stats): string => `${dev} ${ino}`;

/** The hash of the version of `path` that is kept in `file`, unless its mode forbids reading it. */
const hashOfKept = (path: string, file: string) => unlessDenied(() => hashOf(path, wholeFile(file)));

/** Whether what undo has kept for this change is still what was displaced. */
export function isIntact(project: Project, change: Change): boolean {
  const { path, after } = change;
  const file = project.keptVersion(change);
  if (!file || !after || isFolder(after)) return true;
  const kept = entryAt(file);
  if (isDependencies(after)) return isFolder(kept);
  if (kept?.kind !== after.kind || kept.size < 0) return false;
  if (kept.kind === "link") return kept.target === after.target;
  const hash = after.hash && hashOfKept(path, file);
  if (!hash) return kept.size === after.size && sameTime(kept, after);
  return hash === after.hash || plainHashOf(wholeFile(file)) === after.hash;
}

/** Drops a task's sets, but for the earlier versions of what was `left`. A later undo tries `again` once more. */
export function forget(project: Project, task: KeptSet[], { left, again }: { left: Change[]; again: Change[] }): void {
  const files = [...left, ...again].flatMap(({ data }) => (data ? join(project.state, data.file) : []));
  const kept = new Set(files.flatMap((file) => [file, dirname(file)]));
  for (const [n, { folder }] of task.entries()) {
    for (const file of readdirSync(folder).map((name) => join(folder, name))) if (!kept.has(file)) remove(file);
    if (again.length && !n) saveDurably(inverseFile(folder), { changes: again });
    if (!readdirSync(folder).length) rmSync(folder, { recursive: true });
  }
}
