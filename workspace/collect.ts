// Brings what commands and jobs have changed out of the sandbox, and records it as waiting changes.
import {
  type Change,
  EDITED,
  type Entry,
  isDependencies,
  isMove,
  removesFolder,
  sameStamp,
} from "../changes/change.ts";
import { hasDependencyName } from "../changes/dependencies.ts";
import { Disk, entryAt, hashAt } from "../changes/disk.ts";
import { gitFolderOf } from "../changes/git.ts";
import { findMoves, moveDependencyFolders } from "../changes/moves.ts";
import { homeFolder } from "../changes/project.ts";
import { type Draft, draft, record } from "../changes/record.ts";
import { messageOf } from "../common/errors.ts";
import { ancestors, fromText, parentOf, within } from "../common/paths.ts";
import { size } from "../common/text.ts";
import { SCRATCH } from "../sandbox/guest/protocol.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import type { Workspace } from "./workspace.ts";

/** Above these sizes, a file that is only moved or removed is not hashed. Its inode, size and time identify it. */
const WORTH_HASHING = { moved: 2 ** 18, removed: 2 ** 23, original: 2 ** 28 };
const OWN_PACK = 2 ** 20;
/** Where people keep files, besides their home folder. Elsewhere, such as in /tmp, a copy is plainly the sandbox's. */
const USERS_PLACES = ["/home", "/Users", "/mnt", "/media", "/Volumes", "/srv"];

/** Tells the guest which folders not to scan. Returns whether that is news to it. */
export async function exclude({ trees }: Workspace, guest: Guest): Promise<boolean> {
  const paths = [SCRATCH, ...trees.dependencyFolders().sort()];
  if (Bun.deepEquals(paths, guest.excluded)) return false;
  guest.excluded = paths;
  await guest.call("exclude", { paths });
  return true;
}

export async function collect(workspace: Workspace, guest: Guest, openFiles: "small" | "all", limit: number) {
  const { trees, waiting, survey, folders, losses } = workspace;
  const { reports, writing } = await guest.call("scan", { openFiles });
  workspace.openFiles.clear();
  for (const path of writing) workspace.openFiles.add(path);

  for (const { path } of reports) losses.files.delete(path);
  const made = waiting.all().filter(({ path, after }) => after?.kind === "folder" && hasDependencyName(path));
  const drafts = draft(
    trees,
    reports.filter(({ path }) => !within(path, SCRATCH) && !workspace.folderOf(path)?.readOnly),
    {
      roots: folders.map(({ path }) => path),
      lookalikes: [...survey.lookalikes, ...made.map(({ path }) => path)],
      whyHidden: (path) => survey.whyHidden(path),
    },
  );
  await hashBases(
    guest,
    [...drafts.values()].filter(({ path }) => !waiting.get(path)),
  );
  for (const path of await pull(workspace, guest, [...drafts.values()], limit)) drafts.delete(path);

  const wasExcluded = new Set(guest.excluded);
  const fresh = record(trees, drafts.values());
  findMoves(trees, fresh);
  moveDependencyFolders(trees, fresh, drafts);
  for (const { path, after } of drafts.values()) {
    if (isDependencies(after) && !waiting.get(path)) workspace.installed.add(path);
    else workspace.installed.delete(path);
  }
  await exclude(workspace, guest);
  await flagStrandedFiles(workspace, guest, fresh);
  if (reports.some(({ path }) => losses.files.has(path))) flagRemovals(fresh);
  if (drafts.size) trees.save();
  // A dependency folder that has become an ordinary one has yet to be scanned.
  if (drafts.values().some(({ path, after }) => after?.kind === "folder" && wasExcluded.has(path)))
    await collect(workspace, guest, openFiles, limit);
}

/** The file that could not be kept may be what became of the removed ones, as with `gzip` or `tar --remove-files`. */
function flagRemovals(changes: Change[]): void {
  for (const change of changes)
    if (!change.after) change.flag ??= "the same command made a file that could not be kept";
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

/** A file that was moved to where glovebox does not look would be lost with the sandbox, if its removal were applied. */
async function flagStrandedFiles({ trees, waiting, project }: Workspace, guest: Guest, fresh: Change[]): Promise<void> {
  const removals = fresh.filter(({ path, before, after }) => before && !after && !gitFolderOf(path));
  if (!removals.length) return;
  const moved = new Set(
    waiting
      .all()
      .filter(isMove)
      .map(({ from }) => from?.path),
  );
  const witnessesOf = (path: string, entry?: Entry): Entry[] => {
    if (entry?.kind === "file") return entry.size > 0 ? [entry] : [];
    return isDependencies(entry) ? someFilesIn(path) : [];
  };
  const someFilesIn = (folder: string): Entry[] => {
    const files = trees.host.children(folder).map((path) => [path, trees.host.get(path)] as const);
    const [path, entry] = files.find(([, entry]) => entry?.kind === "file" && entry.size > 0) ?? [];
    if (!path || !entry)
      return files
        .values()
        .flatMap(([path]) => someFilesIn(path))
        .take(1)
        .toArray();
    hashAt(path, entry);
    return [entry];
  };
  const gone = removals.filter(({ path }) => !moved.has(path));
  const files = gone.flatMap((change) => witnessesOf(change.path, change.before).map((entry) => ({ change, entry })));
  if (!files.length) return;
  const copies = await guest.call("findCopies", {
    files: files.map(({ entry: { size, hash } }) => ({ size, hash })),
    places: [...new Set([fromText(homeFolder()), ...USERS_PLACES])],
  });

  // A removed folder is one thing to the user, so one stranded file flags all of it.
  const isRemovedFolder = (path: string) => [waiting.get(path)].some((change) => change && removesFolder(change));
  const topOf = (path: string) => ancestors(path).find(isRemovedFolder) ?? path;
  const stranded = new Map<string, string>();
  for (const [n, { change }] of files.entries()) {
    const copy = copies[n];
    if (copy) stranded.getOrInsert(topOf(change.path), project.name(parentOf(copy)));
  }
  for (const change of stranded.size ? gone : []) {
    const place = stranded.get(topOf(change.path));
    if (place) change.flag = `it was moved to ${place}/, which stays in the sandbox, so you would lose it`;
  }
}
