// The one rule of the core. From three trees it decides what is pushed into the view, what is offered to the user
// and what conflicts. It is pure: it reads no disk and no clock.
//
//   host   the user's files
//   view   what the sandbox holds
//   base   the host's version that each path of the view started from. It differs from the view only where a change
//          waits, so it is kept as the `before` of those changes.
import { byPath, foldCase, join, nameOf, parentOf, toText } from "../common/paths.ts";
import {
  type Change,
  EDITED,
  type Entry,
  isBranch,
  isDependencies,
  isFolder,
  mayDiffer,
  sameContents,
  sameInode,
  sameTime,
  sameVersion,
} from "./change.ts";
import { gitFolderOf } from "./git.ts";
import type { Layer, PathMap, Tree } from "./path-map.ts";

export interface Sides {
  host: Tree & { ignoresCase?(folder: string): boolean };
  waiting: PathMap<Change>;
  /** Absent where no sandbox runs. */
  view?: Layer;
  /** The shared folders, above which the trees say nothing. */
  roots?: string[];
}

export interface Push {
  path: string;
  /** Without one, the path is removed. */
  entry?: Entry;
  /** The view has these very contents at this path, which they are about to leave. */
  renameFrom?: string;
}

export interface Decision {
  /** With each folder before what it holds. */
  push: Push[];
  /** The view once that is pushed, at every path where it may differ from the host. */
  view: Map<string, Entry | undefined>;
  offer: Change[];
  /** With the reason. */
  conflicts: Map<Change, string>;
  /** The host already has these. */
  done: Change[];
}

export function reconcile(sides: Sides): Decision {
  const decision: Decision = { push: [], view: new Map(), offer: [], conflicts: new Map(), done: [] };
  const collides = collisionFinder(sides);
  for (const change of sides.waiting.all()) {
    if (isDone(change, sides.host)) {
      decision.done.push(change);
      continue;
    }
    const conflict = collides(change) ? "another name differs only in case" : conflictOf(change, sides);
    if (conflict) decision.conflicts.set(change, conflict);
    else decision.offer.push(change);
  }
  if (sides.view) Object.assign(decision, updateView(sides, sides.view));
  return decision;
}

/** The user made the same change. One that is blocked for any reason but their edit stays blocked. */
function isDone({ path, before, after, blocked, incidental }: Change, host: Tree): boolean {
  const now = host.get(path);
  if (incidental) return !!blocked || !sameVersion(before, now);
  const hostMoved = blocked ? blocked === EDITED : !sameVersion(before, now);
  return hostMoved && sameVersion(after, now);
}

function conflictOf({ path, before, after, from, blocked }: Change, { host, waiting }: Sides): string | undefined {
  if (blocked) return blocked;
  if (!sameVersion(before, host.get(path))) return EDITED;
  const parent = parentOf(path);
  const hasFolder = !parent || isFolder(waiting.get(parent)?.after) || isBranch(host.get(parent));
  if (after && !hasFolder) return "its folder has gone from the host";
  if (from && !sameVersion(from.entry, host.get(from.path))) return `${toText(nameOf(from.path))} ${EDITED}`;
}

/** Tells whether a new name would be another name of its folder too, on a disk that ignores case. */
function collisionFinder({ host, waiting }: Sides): (change: Change) => boolean {
  const folders = new Map<string, Map<string, string[]>>();
  const namesAfterwards = (folder: string) => {
    const paths = new Set([...host.children(folder), ...waiting.children(folder)]);
    const staying = [...paths].filter((path) => !waiting.get(path) || waiting.get(path)?.after);
    return Map.groupBy(staying, foldCase);
  };
  return ({ path, before, after }) => {
    if (before || !after || !host.ignoresCase?.(parentOf(path))) return false;
    const alike = folders.getOrInsertComputed(parentOf(path), namesAfterwards).get(foldCase(path));
    return alike?.length !== 1;
  };
}

/** What the view should hold at a path, given that it holds the folder above. */
function wantedAt(path: string, { host, waiting }: Sides, view: Tree): Entry | undefined {
  const change = waiting.get(path);
  if (change?.incidental && isDone(change, host)) return host.get(path);
  if (!change) return isSandboxDecision(view.get(path), host.get(path)) ? view.get(path) : host.get(path);
  const { after, from, data } = change;
  if (!after && isSandboxDecision(view.get(path), undefined)) return view.get(path);
  if (after?.kind !== "file" || !from || data) return after;
  // A move has no contents of its own, so it shows whatever the user has made of its source.
  const source = host.get(from.path);
  if (sameContents(from.entry, source)) return after;
  return source?.kind === "file" ? { ...source, mode: after.mode, ctime: undefined } : undefined;
}

/** A command made a dependency folder, or turned one of the host's into an ordinary folder. */
function isSandboxDecision(shown: Entry | undefined, onHost: Entry | undefined): boolean {
  if (!shown || shown.ino !== undefined) return false;
  return onHost ? isFolder(shown) && isDependencies(onHost) : isDependencies(shown);
}

function needsNoPush(path: string, shown: Entry | undefined, wanted: Entry | undefined): boolean {
  if (shown === wanted) return true;
  if (!shown || !wanted || mayDiffer(shown, wanted)) return false;
  if (isBranch(shown)) return shown.mode === wanted.mode;
  // Git touches files that it has not changed.
  return shown.mode === wanted.mode && (sameTime(shown, wanted) || !!gitFolderOf(path));
}

/** Whether the view has within `from` just what the host has within `to`. */
function holdsTheSame(view: Tree, from: string, host: Tree, to: string): boolean {
  const children = host.children(to);
  if (children.length !== view.children(from).length) return false;
  return children.every((path) => {
    const source = join(from, nameOf(path));
    return needsNoPush(path, view.get(source), host.get(path)) && holdsTheSame(view, source, host, path);
  });
}

function updateView(sides: Sides, view: Layer): Pick<Decision, "push" | "view"> {
  const { host, waiting, roots = [] } = sides;
  /** A path counts only if every folder above it does. */
  const reachable = (lookUp: (path: string) => Entry | undefined) => {
    const known = new Map<string, Entry | undefined>();
    const get = (path: string): Entry | undefined =>
      known.getOrInsertComputed(path, () =>
        roots.includes(path) || (path && isBranch(get(parentOf(path)))) ? lookUp(path) : undefined,
      );
    return get;
  };
  const shown = reachable((path) => view.get(path));
  const wanted = reachable((path) => wantedAt(path, sides, view));

  const paths = new Set([...view.differences.paths(), ...waiting.paths()]);
  const leaving = new Map<number, string>();
  const push: Push[] = [];
  for (const path of paths) {
    const [old, entry] = [shown(path), wanted(path)];
    if (needsNoPush(path, old, entry)) continue;
    push.push({ path, entry });
    if (old?.ino !== undefined && (old.kind === "file" || (isDependencies(old) && !entry))) leaving.set(old.ino, path);
    // A folder comes and goes with all that it holds.
    if (isBranch(old) === isBranch(entry) || isDependencies(old)) continue;
    for (const child of [...host.children(path), ...waiting.children(path)]) paths.add(child);
  }

  const renamedFolders = new Set<string>();
  const isInRenamed = (path: string): boolean => !!path && (renamedFolders.has(path) || isInRenamed(parentOf(path)));
  for (const item of push) {
    const source = leaving.get(item.entry?.ino ?? -1);
    const moving = source === undefined ? undefined : shown(source);
    if (!source || !moving || source === item.path || moving.kind !== item.entry?.kind) continue;
    if (moving.kind === "file" && !(sameInode(moving, item.entry) && sameContents(moving, item.entry))) continue;
    // The user may have installed more in a folder that they moved, and a new one may get a removed one's inode.
    const isMovedByUser = isDependencies(moving) && moving.ctime !== undefined && item.entry.ctime !== undefined;
    if (isMovedByUser && !holdsTheSame(view, source, host, item.path)) continue;
    item.renameFrom = source;
    leaving.delete(moving.ino ?? -1);
    if (isDependencies(moving)) renamedFolders.add(item.path);
  }
  const isImplied = ({ path }: Push) =>
    !roots.includes(path) && (!isBranch(wanted(parentOf(path))) || isInRenamed(parentOf(path)));
  return {
    push: push.filter((item) => !isImplied(item)).sort(byPath),
    view: new Map([...paths].map((path) => [path, wanted(path)])),
  };
}
