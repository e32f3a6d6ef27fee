// Git may be running on the host. While glovebox changes a repository, it holds the locks that git itself would take.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { errorCode, parentOf, raw } from "../common/paths.ts";
import { load } from "../common/state.ts";
import { type Change, isFolder, isLeaf, removesFolder } from "./change.ts";
import { Disk, mayWrite, readSmall } from "./disk.ts";
import { gitFolderOf } from "./git.ts";
import type { Project } from "./project.ts";
import { saveDurably, sync } from "./sync.ts";
import { indexesOf } from "./work-tree.ts";

/** An editor's `git status` is over long before this. A commit whose message is being written is not. */
const PATIENCE_MS = 5000;

const LOCKED_BY_GIT = /\/(index|HEAD|config|packed-refs|shallow|reftable\/tables\.list|refs\/.+)$/s;

export class GitIsBusy extends Error {}

const listFile = (project: Project): string => join(project.state, "git-locks.json");
/** What a lock holds, by which it is told from git's own after a crash. */
const markOf = (project: Project): string => `Held by glovebox: ${project.state}\n`;

function locksFor(project: Project, changes: Change[]): string[] {
  const byRepository = Map.groupBy(changes, ({ path }) => gitFolderOf(path));
  const files = [...byRepository].flatMap(([git, inside]) => {
    if (!git) return [];
    const leaves = inside.filter(({ before, after }) => isLeaf(before) || isLeaf(after)).map(({ path }) => path);
    const locked = leaves.filter((path) => LOCKED_BY_GIT.test(path.slice(git.length)) && !path.includes("/logs/refs/"));
    return [...indexesOf(project, git, inside), ...locked];
  });
  const disk = new Disk();
  // A lock in a folder that is being removed would keep it there.
  const going = new Set(changes.filter(removesFolder).map(({ path }) => path));
  const hasRoom = (folder: string) => isFolder(disk.get(folder)) && !going.has(folder) && mayWrite(folder);
  return [...new Set(files)].filter((path) => hasRoom(parentOf(path))).map((path) => `${path}.lock`);
}

function tryToTake(project: Project, lock: string): boolean {
  try {
    writeFileSync(raw(lock), markOf(project), { flag: "wx" });
    return true;
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
    return false;
  }
}

export const holdsGitLocks = (project: Project): boolean => existsSync(listFile(project));

/** Also those that a crash left. */
export function releaseGitLocks(project: Project): void {
  const locks = load<{ locks: string[] }>(listFile(project))?.locks;
  if (!locks) return;
  for (const lock of locks) if (readSmall(lock) === markOf(project)) rmSync(raw(lock));
  rmSync(listFile(project));
}

export async function takeGitLocks(project: Project, changes: Change[]): Promise<void> {
  const locks = locksFor(project, changes);
  if (locks.length) saveDurably(listFile(project), { locks });
  const deadline = Date.now() + PATIENCE_MS;
  for (const lock of locks) {
    while (!tryToTake(project, lock)) {
      if (Date.now() > deadline)
        throw new GitIsBusy(`Nothing was changed: git is at work on the host, and holds ${project.name(lock)}.`);
      await Bun.sleep(2);
    }
  }
  // A lock that a power failure left empty could not be told from git's own.
  sync(locks, [...new Set(locks.flatMap((lock) => gitFolderOf(lock) ?? []))]);
}
