// Applies a set of changes: all or none. A journal lets the next start finish or reverse a set that was cut short.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../common/errors.ts";
import { waitForLock } from "../common/locks.ts";
import { ancestors, fromText, nameOf, parentOf, stat, toText, within } from "../common/paths.ts";
import { load, privateFolder, stateFolder } from "../common/state.ts";
import { newId } from "../common/text.ts";
import type { Change } from "./change.ts";
import { moveFolder } from "./copy.ts";
import { entryAt, mayWrite, mountPoints } from "./disk.ts";
import { holdsGitLocks, releaseGitLocks, takeGitLocks } from "./git-locks.ts";
import { type GitStates, watchRepositories } from "./git-state.ts";
import { isClosed, lockedFolders } from "./permissions.ts";
import { Preparer } from "./prepare.ts";
import type { Project } from "./project.ts";
import { Stage } from "./stage.ts";
import { type Step, slotsOf } from "./step.ts";
import { saveDurably, sync } from "./sync.ts";
import { withLandingTimes } from "./times.ts";
import { keepForUndo, keptStage, type Origin } from "./undo-log.ts";
import { migrated } from "./waiting.ts";

/** An apply keeps its files in folders with this prefix, near their places, so that each lands by a rename. */
export const STAGING = ".glovebox-apply-";
interface Journal {
  stages: string[];
  /** Without one, the set is itself an undo and is not kept. */
  origin?: Origin;
  /** Present once everything is staged. */
  steps?: Step[];
  committed?: boolean;
  repositories?: GitStates;
}

const journalFile = (project: Pick<Project, "state">): string => join(project.state, "journal.json");

export const hasJournal = (project: Pick<Project, "state">): boolean => existsSync(journalFile(project));

/** Format 1 had one staging folder, named from the project's root. */
function loadJournal(project: Project): Journal | undefined {
  const journal = load<Journal & { stage?: string }>(journalFile(project));
  if (!journal?.stage) return journal;
  const steps = journal.steps?.map((step) => migrated(project, step));
  return { ...journal, stages: [`${project.path}/${journal.stage}`], steps };
}

/** Without the system call and its paths, which are the staging folder's. */
const causeOf = (error: unknown): string => messageOf(error).replace(/, \w+( '.*)?$/s, "");

/**
 * Runs `work` as the only glovebox writing to the user's files, since different projects may share a folder.
 * The user's git is kept out of the repositories that `changes` are in.
 */
export async function exclusively<T>(
  project: Project,
  changes: Change[],
  tell: (text: string) => void,
  work: () => T,
): Promise<T> {
  using _lock = await waitForLock(project.state);
  using _turn = await waitForLock(stateFolder());
  const journal = loadJournal(project);
  const fate = journal?.committed ? "finished" : "reversed";
  if (journal) tell(`An apply was cut short, and has now been ${fate}.${conclude(project, journal)}`);
  releaseGitLocks(project);
  using _gitLocks = { [Symbol.dispose]: () => releaseGitLocks(project) };
  await takeGitLocks(project, changes);
  return work();
}

export async function recover(project: Project, tell: (text: string) => void): Promise<void> {
  if (hasJournal(project) || holdsGitLocks(project)) await exclusively(project, [], tell, () => {});
}

/** Gives each file system one staging folder: at the project's root, beside the first change on it, or in the state. */
function assignStages(project: Project, changes: Change[]): { stages: string[]; steps: Step[] } {
  const [name, mounts] = [STAGING + newId(), mountPoints()];
  const comesOrGoes = new Set(
    changes.filter(({ before, after }) => before?.kind !== after?.kind).map(({ path }) => path),
  );
  const fileSystemOf = (folder: string) =>
    `${[...ancestors(folder), folder].findLast((above) => mounts.has(above))} ${stat(`${folder}/`)?.dev}`;
  const staysWritable = (folder: string) =>
    mayWrite(folder) &&
    changes.every(({ path, after }) => path !== folder || (after?.mode ?? 0) & 0o200) &&
    !changes.some(({ path, after }) => isClosed(after) && within(folder, path));
  const stages: string[] = [];
  const byFileSystem = new Map<string, number>();
  const byFolder = new Map<string, number>();
  const stageFor = (folder: string): number =>
    byFolder.getOrInsertComputed(folder, () => {
      if (comesOrGoes.has(folder)) return stageFor(parentOf(folder));
      const fileSystem = fileSystemOf(folder);
      return byFileSystem.getOrInsertComputed(fileSystem, () => {
        const places = [within(folder, project.path) ? project.path : folder, folder, fromText(project.state)];
        const isUsable = (place: string) => fileSystemOf(place) === fileSystem && staysWritable(place);
        return stages.push(`${places.find(isUsable) ?? folder}/${name}`) - 1;
      });
    });
  const folderOf = ({ path, before, after }: Change) =>
    before?.kind === "folder" && after?.kind === "folder" ? path : parentOf(path);
  return { stages, steps: changes.map((change) => ({ ...change, stage: stageFor(folderOf(change)) })) };
}

/** A set makes its own folders writable while it lands, and then gives them their modes. These get theirs back. */
function unlockingFor(changes: Change[]): Change[] {
  return [...lockedFolders(changes)].map((path) => {
    const before = entryAt(path);
    return { path, before, after: before && { ...before, mtime: Date.now() } };
  });
}

/** What must be on disk before anything of the user's is touched. */
function stagedPaths(stages: string[], steps: Step[]): string[] {
  const slot = slotsOf(stages, steps);
  const files = steps.flatMap(({ path, staged, overwrites, carries }) => [
    ...(staged ? [slot(path, "new")] : []),
    ...(overwrites ? [slot(path, "old")] : []),
    ...(carries ? [slot(path, "next"), slot(path, "last")] : []),
  ]);
  return [...files, ...stages, ...stages.map(parentOf)];
}

/** What must be on disk before the journal calls a set finished or reversed. */
function touchedPaths(stages: string[], steps: Step[]): string[] {
  const slot = slotsOf(stages, steps);
  const touched = steps.flatMap(({ path, before, staged, overwrites, carries }) => [
    parentOf(path),
    ...(staged && !overwrites && !carries ? [] : [path]),
    ...(before ? [slot(path, "old")] : []),
  ]);
  return [...touched, ...stages];
}

/** Takes a plan's ready changes, and returns them with `after` as it now is on disk. */
export function apply(project: Project, ready: Change[], tell: (text: string) => void, origin?: Origin): Change[] {
  const { stages, steps } = assignStages(project, [...withLandingTimes(project, ready), ...unlockingFor(ready)]);
  let journal: Journal = { stages, origin };
  const advance = (progress: Partial<Journal>) => {
    saveDurably(journalFile(project), { ...journal, ...progress });
    journal = { ...journal, ...progress };
  };
  const preparer = new Preparer(project, stages, steps);
  let stage: Stage | undefined;
  advance({});
  try {
    const staged = preparer.prepare();
    sync(stagedPaths(stages, staged), stages);
    advance({ steps: staged });
    stage = new Stage(stages, staged);
    const statesOfRepositories = watchRepositories(origin ? staged : []);
    stage.commit((folder) => preparer.ownFolder(folder));
    const repositories = statesOfRepositories();
    // A folder's new mode may rule out removing them.
    if (ready.some(({ after }) => after?.kind === "folder" && ~after.mode & 0o700)) releaseGitLocks(project);
    const landed = stage.finish().slice(0, ready.length);
    sync(touchedPaths(stages, staged), stages);
    advance({ steps: landed, committed: true, repositories });
  } catch (error) {
    const { current } = stage ?? preparer;
    const path = current ? project.name(current) : project.root;
    throw new Error(`Nothing was applied: ${path}: ${causeOf(error)}.${conclude(project, journal)}`);
  }
  const remark = conclude(project, journal);
  if (remark) tell(`The changes are applied.${remark}`);
  preparer.releasePacks(journal.steps ?? []);
  return journal.steps ?? [];
}

/** Keeps a committed set for undo, or reverses any other. Returns a remark if files had to be set aside. */
function conclude(project: Project, { stages, origin, steps = [], committed, repositories }: Journal): string {
  const folders = stages.map(toText);
  let remark = "";
  const isWhole = committed || new Stage(stages, steps).reverse();
  if (!committed) sync(touchedPaths(stages, steps), stages.filter(stat));
  if (!isWhole) {
    const rescued = join(privateFolder(join(project.state, "rescued")), nameOf(folders[0] ?? "").slice(1));
    for (const [n, folder] of folders.entries()) moveFolder(folder, keptStage(rescued, n));
    remark = ` Files that you edited since were left alone; their earlier versions are in ${rescued}.`;
  }
  try {
    if (committed && origin) keepForUndo(project, steps, origin, stages, repositories);
    for (const folder of folders) rmSync(folder, { recursive: true, force: true });
  } catch (error) {
    // The project is as it should be, so this must not stand in the way of the next task.
    const where = folders.filter(existsSync).join(" and ") || join(project.state, "undo");
    remark += ` What was replaced could not be put away (${causeOf(error)}), so undo may lack it: it is in ${where}.`;
  }
  rmSync(journalFile(project));
  return remark;
}
