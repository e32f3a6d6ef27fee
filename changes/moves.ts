// Finds the moves among a command's changes, so that they are shown as moves and applied without a copy.
import { nameOf, parentOf, within } from "../common/paths.ts";
import type { Report } from "../sandbox/guest/protocol.ts";
import { type Change, type Entry, isMove, makesFolder, sameInode } from "./change.ts";
import { gitFolderOf } from "./git.ts";
import type { Earlier, Waiting } from "./waiting.ts";
import type { Workspace } from "./workspace.ts";

/** A change that is not yet waiting, with what the guest said of it. */
export type Draft = Change & { report?: Report };

/** A file whose data is still in the lower layer keeps its inode number, so its contents need not be fetched. */
export function findMovesByInode(waiting: Waiting, drafts: Map<string, Draft>): void {
  const arrivals = [...drafts.values()].filter(({ after, report }) => report?.lower && after?.kind === "file");
  if (!arrivals.length) return;
  // Everything that leaves a path, in this command or an earlier one, may have been moved.
  const sources = [...drafts.values(), ...waiting.all().filter(({ path }) => !drafts.has(path))];
  const byInode = new Map(sources.filter(({ blocked }) => !blocked).map((source) => [source.before?.ino, source]));
  for (const change of arrivals) {
    const { path = "", before } = byInode.get(change.report?.ino) ?? {};
    const after = { ...(change.after as Entry), ino: change.report?.ino, hash: before?.hash };
    if (before?.kind === "file" && sameInode(before, after))
      Object.assign(change, { after, from: { path, entry: before } });
  }
}

/** Pairs new files with files of the same contents that left their paths, best match first. */
export function findMovesByContents({ project, waiting }: Workspace, fresh: Change[]): void {
  const arrivals = fresh.filter(({ after, from }) => !from && after?.kind === "file");
  if (!arrivals.length) return;
  const all = waiting.all();
  const taken = new Set(all.map(({ from }) => from?.path));
  const sizes = new Set(arrivals.map(({ after }) => after?.size));
  const left = all.filter(({ path, before, blocked }) => before && !blocked && !taken.has(path) && !gitFolderOf(path));
  for (const { path, before } of left) {
    if (before?.kind === "file" && !before.hash && sizes.has(before.size) && sameInode(before, project.looker()(path)))
      project.hash(path, before);
  }
  const keys = [
    (path: string, entry?: Entry) => `${entry?.hash} ${entry?.mtime.toFixed()} ${nameOf(path)}`,
    (_: string, entry?: Entry) => `${entry?.hash} ${entry?.mtime.toFixed()}`,
    (_: string, entry?: Entry) => entry?.size && entry.hash,
  ];
  for (const key of keys) {
    const sources = Map.groupBy(left.filter(({ path }) => !taken.has(path)).reverse(), ({ path, before }) =>
      key(path, before),
    );
    for (const change of arrivals) {
      const wanted = !change.from && !gitFolderOf(change.path) && key(change.path, change.after);
      const source = wanted ? sources.get(wanted)?.pop() : undefined;
      if (!source?.before) continue;
      change.from = { path: source.path, entry: source.before };
      taken.add(source.path);
    }
  }
}

/** The guest does not look inside trees, and a snapshot has none. One whose folder was moved goes where that went. */
export function moveTrees({ waiting, survey }: Workspace, fresh: Change[], earlier: Earlier): void {
  const moves = fresh.filter(isMove);
  for (const { path, before, after } of fresh) {
    const folder = parentOf(path);
    if (before?.kind !== "tree" || after || !waiting.get(folder) || waiting.get(folder)?.after) continue;
    const rest = (move: Change) => move.from?.path.slice(folder.length) ?? "";
    const sibling = moves.find((move) => within(move.from?.path ?? "", folder) && move.path.endsWith(rest(move)));
    const home = sibling && waiting.get(sibling.path.slice(0, -rest(sibling).length));
    const to = home && makesFolder(home) && `${home.path}/${nameOf(path)}`;
    if (!to || waiting.get(to) || survey.entries.get(to)) continue;
    earlier.set(to, undefined);
    waiting.set(to, { path: to, after: before, from: { path, entry: before } });
  }
}
