// Turns the guest's reports into waiting changes. Nothing that it says is trusted: a path counts only inside a
// folder that glovebox knows, and contents are hashed here, as they are stored.
import { closeSync, openSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { parentOf } from "../common/paths.ts";
import { privateFolder } from "../common/state.ts";
import { size } from "../common/text.ts";
import { splitter } from "../common/transfer.ts";
import type { Report } from "../sandbox/guest/protocol.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import { byPath, type Change, EDITED, type Entry, isFolder, sameInode, sameTime } from "./change.ts";
import { gitFolderOf } from "./git.ts";
import { type Draft, findMovesByContents, findMovesByInode, moveTrees } from "./moves.ts";
import { hasherFor, modeOf } from "./project.ts";
import type { Earlier } from "./waiting.ts";
import type { Workspace } from "./workspace.ts";

/** A file that is only removed or moved is hashed up to this size. Above it, its inode, size and time identify it. */
const WORTH_HASHING = 2 ** 23;

export async function record(workspace: Workspace, reports: Report[], guest: Guest, limit: number): Promise<Earlier> {
  const { waiting } = workspace;
  const drafts = draft(workspace, reports);
  findMovesByInode(waiting, drafts);
  const unread = [...drafts.values()].filter(({ after, from }) => after?.kind === "file" && !from);
  for (const path of await pull(workspace, unread, guest, limit)) drafts.delete(path);

  const earlier: Earlier = new Map();
  const fresh: Change[] = [];
  for (const { report, ...change } of drafts.values()) {
    const old = waiting.get(change.path);
    const changed = differs(change, !!report?.dated || (!!old && old.after?.mtime === change.after?.mtime));
    if (changed ? old && isRepeat(old, change, !!report?.dated) : !old) continue;
    earlier.set(change.path, old);
    waiting.set(change.path, changed ? change : undefined);
    if (changed) fresh.push(change);
  }
  for (const [path, old] of earlier) if (old && !waiting.get(path)) workspace.uncover(old, drafts);
  findMovesByContents(workspace, fresh);
  moveTrees(workspace, fresh, earlier);
  if (earlier.size) waiting.save();
  return earlier;
}

/** New paths that are true only of the sandbox: git's locks and work trees, and SQLite's shared memory. */
function isSandboxOnly(path: string, shown: (path: string) => Entry | undefined): boolean {
  if (gitFolderOf(path)) return /\.lock$|(^|\/)\.git\/worktrees(\/[^/]+)?$/.test(path);
  return path.endsWith("-shm") && shown(path.slice(0, -4))?.kind === "file";
}

/** One draft for each reported path and for all that went with it. */
function draft(workspace: Workspace, reports: Report[]): Map<string, Draft> {
  const { project, survey, waiting, trees } = workspace;
  const drafts = new Map<string, Draft>();
  const shown = (path: string) => (drafts.has(path) ? drafts.get(path)?.after : workspace.shown(path));
  const look = project.looker();
  const add = (path: string, after: Entry | undefined, report?: Report) => {
    const old = waiting.get(path);
    // The user put it in a folder whose removal waits, so the sandbox has never seen it.
    const unseen = !old && !!survey.entries.get(path) && !workspace.isReachable(path);
    if (unseen && !after) return;
    if (!isFolder(after)) for (const child of workspace.children(path)) add(child, undefined);
    const change: Draft = {
      path,
      before: old ? old.before : survey.entries.get(path),
      after,
      report,
      blocked: old?.blocked,
    };
    const { before } = change;
    if (!old && before?.kind === "file" && (before.size <= WORTH_HASHING || after?.kind === "file")) {
      const now = look(path);
      if (now && now.ctime === before.ctime && sameInode(before, now)) project.hash(path, before);
      else if (!before.hash) change.blocked = EDITED;
    }
    const hidden = survey.whyHidden(path);
    if (hidden) change.blocked = `it is ${hidden} on the host`;
    else if (unseen || workspace.contested.has(path)) change.blocked = EDITED;
    if (report?.open) change.open = true;
    if (report?.twin && after?.kind === "file") change.twin = report.twin;
    drafts.set(path, change);
  };

  for (const report of reports.sort(byPath)) {
    const { path, shape } = report;
    if (parentOf(path) && !isFolder(shown(parentOf(path)))) continue;
    const known = survey.entries.get(path);
    if (shape && !known && isSandboxOnly(path, shown)) continue;
    trees.delete(path);
    // The guest may take the user's tree for a folder, as when a snapshot lacks it. That must not replace it.
    const tree = shape?.kind === "tree" || (isFolder(shape) && known?.kind === "tree" && !report.lower);
    if (!tree) {
      add(path, shape && { ...shape, mode: modeOf(shape.mode, isFolder(shape)) }, report);
      continue;
    }
    if (!report.lower) trees.add(path);
    if (!isFolder(known) && waiting.get(path)?.after?.kind !== "tree")
      add(path, known?.kind === "tree" ? known : undefined);
  }
  return drafts;
}

/** Stores the drafts' contents in one pack. Returns the paths that were still being written. */
async function pull({ project, waiting }: Workspace, drafts: Draft[], guest: Guest, limit: number): Promise<string[]> {
  if (!drafts.length) return [];
  const total = drafts.reduce((sum, { after }) => sum + (after?.size ?? 0), 0);
  if (total > limit) throw new Error(`they are ${size(total)}, over the limit of ${size(limit)}`);
  const pack = join(privateFolder(waiting.folder), `${crypto.randomUUID()}.pack`);
  const file = relative(project.state, pack);
  const fd = openSync(pack, "wx", 0o600);
  const { line, answer } = guest.open("read", { paths: drafts.map(({ path }) => path) });
  const store = async () => {
    const take = splitter(line);
    let offset = 0;
    for (const change of drafts) {
      const after = change.after as Entry;
      const hasher = hasherFor(change.path, after.size);
      await take(after.size, (bytes) => {
        hasher.update(bytes);
        writeFileSync(fd, bytes);
      });
      change.data = { file, offset };
      after.hash = hasher.digest();
      offset += after.size;
    }
    return answer;
  };
  return guest.watch(line, store()).finally(() => closeSync(fd));
}

/** Whether a draft differs from the project. If only its mode or time does, the file itself can stay. */
function differs(change: Change, dated: boolean): boolean {
  const { path, before, after } = change;
  if (!before || !after || before.kind !== after.kind) return before !== after;
  if (after.kind === "tree") return false;
  // Git touches objects that it already has, to keep them from being pruned.
  const timed = dated && !gitFolderOf(path) && !sameTime(before, after);
  if (after.kind === "link") return before.target !== after.target || timed;
  if (after.kind === "file") {
    if (change.from?.path !== path && (!after.hash || before.hash !== after.hash)) return true;
    change.from = { path, entry: before };
  }
  return before.mode !== after.mode || timed;
}

/** The same change again. A folder's time moves with everything done in it. */
function isRepeat(old: Change, change: Change, dated: boolean): boolean {
  const gist = ({ after, open, twin }: Change) => ({
    ...after,
    open,
    twin,
    ...(isFolder(after) && !dated && { size: 0, mtime: 0 }),
  });
  if (!Bun.deepEquals(gist(old), gist(change))) return false;
  old.after = change.after;
  return true;
}
