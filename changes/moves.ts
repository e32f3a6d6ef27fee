// Finds the moves among a command's changes, so that they are shown as moves and applied without a copy.
import { ancestors, nameOf, parentOf } from "../common/paths.ts";
import {
  type Change,
  type Entry,
  isDependencies,
  isFolder,
  isMove,
  makesFolder,
  sameInode,
  sameTime,
} from "./change.ts";
import { Disk, hashAt } from "./disk.ts";
import { gitFolderOf } from "./git.ts";
import type { PathMap } from "./path-map.ts";
import { type Draft, knownOutlineOf, outlineOf } from "./record.ts";
import type { Trees } from "./trees.ts";

export type Departures = Map<string, NonNullable<Change["from"]>>;

/** Pairs new files with removed files of the same contents, best match first. */
export function findMoves({ waiting }: Trees, fresh: Change[]): void {
  const arrivals = fresh.filter(
    ({ path, after, from, twin, before }) => !from && !(twin && before) && after?.kind === "file" && !gitFolderOf(path),
  );
  if (!arrivals.length) return;
  const all = waiting.all();
  const taken = new Set(all.map(({ from }) => from?.path));
  const sizes = new Set(arrivals.map(({ after }) => after?.size));
  const left = all.filter(({ path, before, blocked }) => before && !blocked && !taken.has(path) && !gitFolderOf(path));
  // A file that has gone is a likelier source than one that was written anew.
  left.sort((a, b) => Number(!!a.after) - Number(!!b.after));
  const disk = new Disk();
  for (const { path, before } of left) {
    if (before?.kind === "file" && !before.hash && sizes.has(before.size) && sameInode(before, disk.get(path)))
      hashAt(path, before);
  }
  const keys = [
    ({ path }: Change, entry?: Entry) => `${entry?.hash} ${entry?.mtime.toFixed()} ${nameOf(path)}`,
    (_: Change, entry?: Entry) => `${entry?.hash} ${entry?.mtime.toFixed()}`,
    (_: Change, entry?: Entry) => entry?.size && entry.hash,
  ];
  for (const key of keys) {
    const candidates = left.filter(({ path }) => !taken.has(path)).reverse();
    const sources = Map.groupBy(candidates, (change) => key(change, change.before));
    for (const change of arrivals) {
      const wanted = !change.from && key(change, change.after);
      const source = wanted ? sources.get(wanted)?.pop() : undefined;
      if (!source?.before) continue;
      // After `cp a a.bak` and an edit of `a`, either can be applied or discarded without the other.
      const isCopy = source.after?.kind === "file" && !sameTime(source.before, change.after);
      if (isCopy) continue;
      change.from = { path: source.path, entry: source.before };
      if (sameTime(source.before, change.after)) change.justWritten = undefined;
      taken.add(source.path);
    }
  }
}

/** Where each folder went, judged by the first file in it that moved and kept its place within. */
function destinationsOf(moves: Change[]): Map<string, string> {
  const destinations = new Map<string, string>();
  for (const move of moves) {
    let [from, to] = [move.from?.path ?? "", move.path];
    while (from && nameOf(from) === nameOf(to)) {
      [from, to] = [parentOf(from), parentOf(to)];
      destinations.getOrInsert(from, to);
    }
  }
  return destinations;
}

/** Tells where a path would be if it had moved with the nearest folder above it that did. */
export function followerOf(changes: Change[]): (path: string) => string | undefined {
  const destinations = destinationsOf(changes.filter(isMove));
  return (path) => {
    const moved = ancestors(path).findLast((folder) => destinations.has(folder));
    return moved && destinations.get(moved) + path.slice(moved.length);
  };
}

/** Links and edited files are not recorded as moves. Gives both ends of those whose moved folder is among the `chosen`. */
export function movedAlong(all: PathMap<Change>, chosen: Change[]): Change[] {
  const follow = followerOf(all.all());
  const paths = new Set(chosen.map(({ path }) => path));
  return all.all().flatMap((removal) => {
    const arrival = removal.after ? undefined : all.get(follow(removal.path) ?? "");
    const ends = arrival && !arrival.before ? [removal, arrival] : [];
    return ends.some(({ path }) => paths.has(path) && paths.has(parentOf(path))) ? ends : [];
  });
}

/** The old names of the moved folders among the `chosen`, where nothing else is left in them. */
export function emptiedBy(all: PathMap<Change>, chosen: Change[]): Change[] {
  const paths = new Set(chosen.map(({ path }) => path));
  return [...destinationsOf(chosen.filter(isMove))].flatMap(([from, to]) => {
    const removal = all.get(from);
    const isEmptied = paths.has(to) && all.children(from).every((path) => paths.has(path));
    return removal && !removal.after && isEmptied ? removal : [];
  });
}

/** The host's dependency folders that leave the view, by where it had them. The drafts are not recorded yet. */
export function departuresIn({ waiting, view }: Trees, drafts: Iterable<Draft>): Departures {
  const departures: Departures = new Map();
  for (const { path, before, after } of drafts) {
    if (after || !isDependencies(view.get(path))) continue;
    // An earlier move of the folder may still wait.
    const from = waiting.get(path)?.from ?? (before && { path, entry: before });
    if (from && isDependencies(from.entry)) departures.set(path, from);
  }
  return departures;
}

/** No scan looks inside a dependency folder, and a mirror may lack it. One whose folder moved goes where that went. */
export function moveDependencyFolders(trees: Trees, fresh: Change[], drafts: Map<string, Draft>, left: Departures) {
  const { waiting, host, view } = trees;
  const destinations = destinationsOf(fresh.filter(isMove));
  const arrivals = Map.groupBy(
    drafts.values().filter(({ after }) => isDependencies(after)),
    ({ path, report }) => outlineOf(path, report?.names ?? []),
  );
  for (const [path, from] of left) {
    const folder = parentOf(path);
    const twin = arrivals.get(knownOutlineOf(trees, from.path))?.[0];
    // The files beside it come from its first folder, unless their earlier move has been applied.
    const destination = destinations.get(folder) ?? destinations.get(parentOf(from.path));
    const home = waiting.get(destination ?? parentOf(twin?.path ?? ""));
    const to = home && makesFolder(home) && `${home.path}/${nameOf(path)}`;
    if (!to || waiting.get(to) || host.get(to)) continue;
    // Its folder may have been made anew, or only some of the files may have left it.
    if (isFolder(view.get(folder)) && !isDependencies(drafts.get(to)?.after)) continue;
    const moved = { ...from.entry, ctime: undefined };
    trees.record(to, moved, { path: to, after: moved, from });
  }
  // Once the view has one at the old path again, the host's stays there, and the moved one is the sandbox's alone.
  for (const { path, after, from } of arrivals.size ? waiting.all() : [])
    if (after && isDependencies(after) && from && !waiting.get(from.path))
      trees.record(path, { ...after, ino: undefined });
}
