// Brings what commands and jobs have changed out of the sandbox, and records it as waiting changes.
import { type Change, EDITED, type Entry, isDependencies, sameStamp, sameTime, sourcesOf } from "../changes/change.ts";
import { hasDependencyName, isCache } from "../changes/dependencies.ts";
import { Disk, entryAt, hashAt } from "../changes/disk.ts";
import { type Departures, departuresIn, findMoves, moveDependencyFolders } from "../changes/moves.ts";
import { findOriginals } from "../changes/originals.ts";
import { type Draft, draft, record } from "../changes/record.ts";
import { OWN_PACK } from "../changes/waiting.ts";
import { messageOf } from "../common/errors.ts";
import { ancestors, list, within } from "../common/paths.ts";
import { size } from "../common/text.ts";
import { type Calls, SCRATCH } from "../sandbox/guest/protocol.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import { recogniseLargeMoves } from "./large-moves.ts";
import { holdStrandedFiles } from "./stranded.ts";
import type { Workspace } from "./workspace.ts";

/** Above these sizes, a file that is only moved or removed is not hashed. Its inode, size and time identify it. */
const WORTH_HASHING = { moved: 2 ** 18, removed: 2 ** 23, original: 2 ** 28 };

/** In bytes. The guest has its own limit, and reports only the folder above a longer path. */
const LONGEST_PATH = process.platform === "darwin" ? 1022 : Infinity;
const TOO_LONG = "it holds a path that is too long";

type Scan = Parameters<Calls["scan"]>[0];

/** Tells the guest which folders not to scan. */
export async function exclude({ trees, unshared }: Workspace, guest: Guest): Promise<void> {
  const paths = [SCRATCH, ...trees.dependencyFolders().sort(), ...unshared.inViews];
  if (Bun.deepEquals(paths, guest.excluded)) return;
  guest.excluded = paths;
  await guest.call("exclude", { paths });
}

export async function collect(workspace: Workspace, guest: Guest, scan: Scan, limit: number) {
  const { trees, waiting, survey, folders, losses } = workspace;
  const { reports, writing, wasFull } = await guest.call("scan", scan);
  workspace.openFiles.clear();
  for (const path of writing) workspace.openFiles.add(path);

  for (const { path } of reports) losses.files.delete(path);
  for (const { path, holdsTooLong } of reports) if (holdsTooLong) losses.files.set(path, TOO_LONG);
  for (const { path, shape } of reports) if (shape && path.length > LONGEST_PATH) losses.files.set(path, TOO_LONG);
  const made = waiting.all().filter(({ path, after }) => after?.kind === "folder" && hasDependencyName(path));
  const shared = workspace.unshared.leaveOut(
    reports.filter(
      ({ path }) => path.length <= LONGEST_PATH && !within(path, SCRATCH) && !workspace.folderOf(path)?.readOnly,
    ),
  );
  for (const report of shared)
    if (report.names && isUnseen(workspace, report.path)) report.names = [...report.names, ...list(report.path)];
  await recogniseLargeMoves(workspace, guest, shared);
  workspace.times.restoreIn(shared);
  const whyHidden = (path: string) =>
    survey.whyHidden(path) ?? (workspace.shares.of(path)?.readOnly ? "shared read-only" : undefined);
  const drafts = draft(trees, shared, {
    roots: folders.map(({ path }) => path),
    lookalikes: [...survey.lookalikes, ...made.map(({ path }) => path)],
    openFiles: workspace.openFiles,
    whyHidden,
  });
  blockStaleRemovals(workspace, drafts.values());
  await hashBases(
    guest,
    [...drafts.values()].filter(({ path }) => !waiting.get(path)),
  );
  for (const path of await pull(workspace, guest, [...drafts.values()], limit)) drafts.delete(path);

  const wasExcluded = new Set(guest.excluded);
  workspace.times.noteChanges(drafts.values());
  const departures = departuresIn(trees, drafts.values());
  const fresh = record(trees, drafts.values());
  findMoves(trees, fresh);
  findOriginals(workspace.project, trees, fresh, drafts);
  moveDependencyFolders(trees, fresh, drafts, departures);
  noteInstalls(workspace, drafts.values(), departures, wasExcluded);
  await exclude(workspace, guest);
  // A dependency folder's removal is not fresh if it began as a move.
  const departed = [...departures.values()].flatMap(({ path }) => waiting.get(path) ?? []);
  const arrived = [...drafts.keys()].filter((path) => workspace.installed.has(path));
  const written = await workspace.unshared.look(guest);
  const refused = fresh.flatMap(({ path, after, from }) =>
    after?.kind === "file" && after.size > 0 && !from && whyHidden(path) ? path : [],
  );
  const lost = reports.map(({ path }) => path).filter((path) => losses.files.has(path));
  const dropped = { written, arrived, refused, lost };
  await holdStrandedFiles(workspace, guest, [...new Set([...fresh, ...departed])], new Set(drafts.keys()), dropped);
  flagUnseenRemovals(workspace, fresh);
  if (wasFull) for (const change of fresh) change.flag ??= "the engine's disk was full, so this may be incomplete";
  losses.wasDiskFull ||= wasFull;
  if (drafts.size) trees.save();
  // A dependency folder that has become an ordinary one has yet to be scanned.
  if (drafts.values().some(({ path, after }) => after?.kind === "folder" && wasExcluded.has(path)))
    await collect(workspace, guest, scan, limit);
}

/** Notes the dependency folders that were written in. One that has just arrived by a move is as it was before. */
function noteInstalls(workspace: Workspace, drafts: Iterable<Draft>, left: Departures, wasExcluded: Set<string>): void {
  const { waiting, installed, trees } = workspace;
  const wasWritten = new Map([...left].map(([path, from]) => [from.path, installed.has(path)]));
  for (const { path, after, report } of drafts) {
    const source = waiting.get(path)?.from?.path ?? path;
    // A move leaves a folder's time as it was, unless the same command went on to install there.
    const hasNewNames = report?.recent && !sameTime(after, trees.host.get(source));
    const isWritten = wasExcluded.has(path) || hasNewNames || (wasWritten.get(source) ?? !waiting.get(path));
    if (isDependencies(after) && isWritten) installed.add(path);
    else installed.delete(path);
  }
}

/** A live view goes on showing a folder that the user has replaced, and so lacks files that no command has removed. */
function blockStaleRemovals(workspace: Workspace, drafts: Iterable<Draft>): void {
  const { trees, survey } = workspace;
  const disk = new Disk();
  const wasReplaced = (folder: string) => {
    const shown = trees.base(folder)?.ino;
    return !!shown && shown !== (disk.get(folder)?.ino ?? shown);
  };
  for (const change of drafts) {
    const folder = change.after ? undefined : workspace.folderOf(change.path);
    const isLive = folder && !folder.empty && !survey.mirrored.has(folder);
    if (isLive && ancestors(change.path).some(wasReplaced)) change.blocked ??= EDITED;
  }
}

/** A dependency folder of the user's that is empty in the sandbox, where it lacks even the file that marks it as one. */
const isUnseen = ({ survey, trees }: Workspace, path: string): boolean =>
  !survey.withDependencies && isDependencies(trees.host.get(path));

/** A command that removes empty folders takes these too. */
function flagUnseenRemovals(workspace: Workspace, changes: Change[]): void {
  const removals = changes.filter(({ path, after }) => !after && !isCache(path) && isUnseen(workspace, path));
  const moved = sourcesOf(removals.length ? workspace.waiting.all() : []);
  for (const change of removals)
    if (!moved.has(change.path) && list(change.path).length)
      change.flag ??= "it looks empty in the sandbox, but is not";
}

/** Fills in hashes of versions that the host no longer has, from the mirror. */
export async function hashOriginals(guest: Guest, files: [string, Entry][]): Promise<void> {
  const unhashed = files.filter(([, { hash, size }]) => !hash && size <= WORTH_HASHING.original);
  if (!unhashed.length) return;
  const ids = unhashed.map(([path, { size, mtime }]) => ({ path, size, mtime }));
  const hashes = await guest.call("hashOriginals", { files: ids });
  for (const [n, [, entry]] of unhashed.entries()) entry.hash = hashes[n] ?? undefined;
}

/** A conflict is a difference of contents, so each change needs the hash of the version that it was made from. */
async function hashBases(guest: Guest, drafts: Draft[]): Promise<void> {
  const disk = new Disk();
  const sources = new Set(drafts.map(({ from }) => from?.path));
  const edited: [Draft, Entry][] = [];
  for (const change of drafts) {
    const { path, before, after, from } = change;
    if (before?.kind !== "file" || before.hash) continue;
    const isRewritten = after?.kind === "file" && !from;
    const isWorthIt = isRewritten || before.size <= WORTH_HASHING[sources.has(path) ? "moved" : "removed"];
    if (isWorthIt && sameStamp(before, disk.get(path))) hashAt(path, before);
    if (disk.get(path) && sameStamp(before, entryAt(path))) continue;
    before.hash = undefined;
    edited.push([change, before]);
  }
  await hashOriginals(
    guest,
    edited.map(([{ path }, before]) => [path, before]),
  );
  for (const [change, before] of edited) if (!before.hash) change.blocked ??= EDITED;
  for (const { after, from } of drafts) if (after && from) after.hash ??= from.entry.hash;
}

/** Stores the contents that are not known yet. Returns the paths that were still being written, or cannot be kept. */
async function pull({ waiting, losses }: Workspace, guest: Guest, drafts: Draft[], limit: number): Promise<string[]> {
  const sizeOf = ({ after }: Draft) => after?.size ?? 0;
  const unread = drafts.filter(({ after, from, data }) => after?.kind === "file" && !from && !data);
  // Small files share a pack and go first, and a large one has its own, so that it can cost no other.
  const small: Draft[] = [];
  const packs = [small];
  let total = 0;
  for (const change of unread.sort((a, b) => sizeOf(a) - sizeOf(b))) {
    total += sizeOf(change);
    if (total > limit) losses.files.set(change.path, `${size(sizeOf(change))}, over the limit that --disk sets`);
    else if (sizeOf(change) < OWN_PACK) small.push(change);
    else packs.push([change]);
  }
  const unsettled: string[] = [];
  for (const pack of packs.filter(({ length }) => length)) {
    const { line, answer } = guest.open("read", { paths: pack.map(({ path }) => path) });
    try {
      await guest.watch(line, waiting.store(pack, line));
      for (const path of await guest.watch(line, answer)) unsettled.push(path);
    } catch (error) {
      if (guest.closed) throw error;
      line.destroy();
      for (const { path } of pack) losses.files.set(path, `it could not be stored: ${messageOf(error).split(",")[0]}`);
    }
  }
  return [...unsettled, ...unread.map(({ path }) => path).filter((path) => losses.files.has(path))];
}
