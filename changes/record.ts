// Turns what the sandbox reports into waiting changes. Nothing that it says is trusted: a path counts only inside a
// folder that the view is known to hold, and contents are hashed on the host.
import { byPath, nameOf, parentOf } from "../common/paths.ts";
import type { Report } from "../common/transfer.ts";
import { type Change, EDITED, type Entry, isDependencies, isFolder, sameContents, sameTime } from "./change.ts";
import { looksLikeDependencies } from "./dependencies.ts";
import { modeOf } from "./disk.ts";
import { gitFolderOf, isGitLock, isGitWorktree } from "./git.ts";
import { Layer } from "./path-map.ts";
import type { Trees } from "./trees.ts";

/** A path's new state in the view, before it is known whether that is a change. */
export type Draft = Change & { report?: Report };

export interface Rules {
  /** The shared folders that commands may change. */
  roots: string[];
  /** Folders that look like dependency folders but hold the user's files, such as tracked fixtures. */
  lookalikes: string[];
  /** What jobs have open for writing. A large one may not have been reported yet. */
  openFiles: Set<string>;
  whyHidden(path: string): string | undefined;
}

/** SQLite's shared memory is a file of one or more regions of this size. */
const SHM_REGION = 2 ** 15;

/** Whether what is at a path that ends in "-shm" can be SQLite's. */
export const isSharedMemory = (entry?: Pick<Entry, "kind" | "size">): boolean =>
  entry?.kind === "file" && entry.size > 0 && entry.size % SHM_REGION === 0;

/** New paths that are true only of the sandbox: git's locks and work trees, and SQLite's shared memory. */
function isSandboxOnly({ path, shape }: Report, view: Layer, { openFiles }: Rules): boolean {
  if (gitFolderOf(path)) return isGitLock(path) || isGitWorktree(path);
  if (!path.endsWith("-shm") || !isSharedMemory(shape)) return false;
  const database = path.slice(0, -"-shm".length);
  return view.get(database)?.kind === "file" || openFiles.has(database);
}

function isDependencyFolder({ path, names }: Report, trees: Trees, lookalikes: Set<string>): boolean {
  // A marker dropped into one of the user's folders does not hide that folder.
  const isOrdinary = isFolder(trees.view.get(path)) || isFolder(trees.base(path));
  if (isOrdinary || !names || !looksLikeDependencies(path, names)) return false;
  // Tracked fixtures are the user's wherever they are moved or copied to.
  return !lookalikes.has(outlineOf(path, names));
}

/** A folder's name and the names in it, by which it is known again in another place. */
export const outlineOf = (folder: string, names: string[]): string =>
  [nameOf(folder), ...new Set(names.toSorted())].join("/");

export const knownOutlineOf = ({ host, view }: Trees, folder: string): string =>
  outlineOf(folder, [...host.children(folder), ...view.children(folder)].map(nameOf));

/** One draft for each reported path, and for all that went with it. */
export function draft(trees: Trees, reports: Report[], rules: Rules): Map<string, Draft> {
  const drafts = new Map<string, Draft>();
  const next = new Layer(trees.view);
  const lookalikes = new Set(rules.lookalikes.map((folder) => knownOutlineOf(trees, folder)));
  const add = (path: string, after: Entry | undefined, report?: Report) => {
    if (isFolder(next.get(path)) && !isFolder(after)) for (const child of next.children(path)) add(child, undefined);
    const hidden = rules.whyHidden(path);
    const edited = trees.wasEditedInTask(path) ? EDITED : undefined;
    const blocked = hidden ? `it is ${hidden} on the host` : (trees.waiting.get(path)?.blocked ?? edited);
    const twin = after?.kind === "file" ? report?.twin : undefined;
    const original = after?.kind === "file" ? originalOf(trees, report?.formerly ?? path) : {};
    drafts.set(path, { path, before: trees.base(path), after, report, blocked, twin, ...original });
    next.set(path, after);
  };
  const isScanned = (folder: string): boolean =>
    isFolder(next.get(folder)) && (rules.roots.includes(folder) || isScanned(parentOf(folder)));

  for (const report of reports.sort(byPath)) {
    const { path, shape } = report;
    const counts = rules.roots.includes(path) ? shape?.kind === "folder" : isScanned(parentOf(path));
    if (!counts || (!next.get(path) && (!shape || isSandboxOnly(report, next, rules)))) continue;
    const entry: Entry | undefined = shape && { ...shape, mode: modeOf(shape.mode, shape.kind) };
    if (entry?.kind === "folder" && isDependencyFolder(report, trees, lookalikes)) entry.kind = "dependencies";
    const comesBack = isFolder(entry) && !next.get(path);
    add(path, entry, report);
    // No command can bring back a dependency folder that the sandbox was never given, so it returns with its folder.
    for (const child of comesBack ? trees.waiting.children(path) : []) {
      const base = trees.base(child);
      if (isDependencies(base) && !trees.host.children(child).length) add(child, base);
    }
  }
  for (const change of drafts.values()) reuseContents(change, trees, drafts);
  return drafts;
}

/** Where the host has the file that the view had at this path, if it does. */
function originalOf({ waiting, view }: Trees, path: string): Pick<Change, "metadataFrom" | "isCopy"> {
  const change = waiting.get(path);
  if (change) return { metadataFrom: change.from?.path ?? change.metadataFrom, isCopy: change.isCopy };
  return view.get(path)?.kind === "file" ? { metadataFrom: path } : {};
}

/** A file that was only moved, or given another mode, has contents that are known already. */
function reuseContents(change: Draft, trees: Trees, drafts: Map<string, Draft>): void {
  const { path, after, report: { origin = "" } = {} } = change;
  const [shown, source, earlier] = [trees.view.get(origin), drafts.get(origin), trees.waiting.get(origin)];
  if (after?.kind !== "file" || shown?.kind !== "file" || shown.size !== after.size) return;
  const isHardLink = origin !== path && source?.report?.origin === origin;
  if (!source || source.blocked || isHardLink) return;
  if (earlier ? !sameContents(earlier.after, shown) : shown.ctime === undefined) return;
  change.after = { ...after, ino: shown.ino, hash: shown.hash };
  if (sameTime(shown, after)) change.after.mtime = shown.mtime;
  change.data = earlier?.data;
  change.from = earlier ? earlier.from : { path: origin, entry: shown };
}

/** Records the drafts, whose contents are stored by now. Returns the changes that are new. */
export function record(trees: Trees, drafts: Iterable<Draft>): Change[] {
  const fresh: Change[] = [];
  for (const { report, ...change } of drafts) {
    const { path, before, after } = change;
    const old = trees.waiting.get(path);
    if (isDependencies(after) || (isDependencies(before) && isFolder(after))) {
      recordDependencies(trees, change);
      continue;
    }
    const keepsFile = sameContents(before, after) && !joinsTwin(trees, change);
    const isSame = keepsFile && before?.mode === after?.mode;
    const hasOldTime = !!old && sameTime(old.after, after);
    // Git touches objects that it already has, to keep them from being pruned.
    const hasNewTime = !!after && !gitFolderOf(path) && !sameTime(before, after);
    const isDated = report?.dated || (hasOldTime && !old.incidental);
    const isRewritten = after?.kind === "file" && (!report?.origin || hasOldTime);
    const isKnownFile = !!report?.origin && !!change.from;
    if (hasOldTime ? old.justWritten : report?.recent && !isKnownFile) change.justWritten = true;
    if (isSame && !isDated) change.incidental = true;
    if (isSame && !(hasNewTime && (isDated || isRewritten))) {
      trees.record(path, before);
    } else if (old && isRepeat(old, change, report)) {
      trees.record(path, old.after, old);
    } else {
      // If only its mode or time is new, the file itself can stay.
      if (before?.kind === "file" && keepsFile) change.from = { path, entry: before };
      trees.record(path, after, change);
      fresh.push(change);
    }
  }
  return fresh;
}

/** Two files of the host have become one, as when duplicates are linked. The later name is the one that changes. */
function joinsTwin({ host }: Trees, { path, twin, before }: Change): boolean {
  const other = twin && twin < path ? host.get(twin) : undefined;
  return other?.kind === "file" && other.ino !== before?.ino;
}

/** A dependency folder is no change in itself, but it may have taken the place of something of the user's. */
function recordDependencies(trees: Trees, change: Change): void {
  const { path, before, after } = change;
  const old = trees.waiting.get(path);
  if (isDependencies(old?.after)) return;
  if (isDependencies(before)) trees.record(path, isDependencies(after) ? before : after);
  else trees.record(path, after, before && (old && !old.after ? old : { ...change, after: undefined }));
}

/** The same change again. A folder's time moves with everything done in it. */
function isRepeat(old: Change, { after, twin }: Change, report?: Report): boolean {
  const sameTimes = !after || sameTime(old.after, after) || (isFolder(after) && !report?.dated);
  return sameContents(old.after, after) && old.after?.mode === after?.mode && old.twin === twin && sameTimes;
}
