// Which of the user's files a repository's changes are about, as told by its index.
import { posix } from "node:path";
import { ancestors, fromText, parentOf, stat, within } from "../common/paths.ts";
import type { Change } from "./change.ts";
import { readFile, readSmall } from "./disk.ts";
import { gitFolderOf, isGitIndex, readGitIndex } from "./git.ts";
import type { Project } from "./project.ts";

const setting = (file: string, pattern: RegExp): string | undefined => pattern.exec(fromText(readSmall(file)))?.[1];

/** The folder with a work tree's own HEAD and index. That of a linked work tree or a submodule is elsewhere. */
export const ownGitFolder = ({ path }: { path: string }): string =>
  posix.resolve(path || "/", setting(`${path}/.git`, /^gitdir: (.*)/) ?? ".git");

/** Within a repository, the folder with the HEAD and the index that the project goes by. */
export function checkoutIn(project: Project, git: string): string {
  const own = ownGitFolder(project);
  return gitFolderOf(own) === git ? own : git;
}

/** What the names of the project's HEAD and index begin with, within a repository. */
export function ownPrefix(project: Project, repository: string): string {
  const own = ownGitFolder(project);
  return within(own, `${repository}/worktrees`) ? `${own.slice(repository.length + 1)}/` : "";
}

/** The work tree that belongs to the HEAD and the index in a folder. */
export function workTreeOf(folder: string): string {
  if (gitFolderOf(folder) === folder) return parentOf(folder);
  const named = setting(`${folder}/gitdir`, /^(.*)\/\.git$/m) ?? setting(`${folder}/config`, /^\s*worktree = (.*)/m);
  return posix.resolve(folder, named ?? ".");
}

/** The mode and the object of each path. */
type Entries = Map<string, string>;

/** A split index does not tell. */
function entriesOf(index: string, bytes: Buffer): Entries | undefined {
  const top = workTreeOf(parentOf(index));
  const { names = [], offsets = [], staged, idLength = 0, isSplit } = readGitIndex(bytes) ?? {};
  if (isSplit) return;
  const entryAt = (at = 0) =>
    `${staged?.readUInt32BE(at).toString(8)} ${staged?.toString("hex", at + 4, at + 4 + idLength)}`;
  return new Map(names.map((name, n) => [`${top}/${name}`, entryAt(offsets[n])]));
}

/** The same for the commit that is checked out beside an index on the host, if there is one. */
function inHead(project: Project, index: string): Entries {
  const top = workTreeOf(parentOf(index));
  const listing = project.git(["ls-tree", "-rz", "--full-tree", "HEAD"], { gitFolder: parentOf(index) });
  const entries = listing.matchAll(/(\d+) \w+ (\w+)\t([^\0]*)/g);
  return new Map(entries.map(([, mode, id, name]) => [`${top}/${name}`, `${mode} ${id}`]));
}

const differing = (a: Entries, b: Entries): string[] =>
  [...new Set([...a.keys(), ...b.keys()])].filter((path) => a.get(path) !== b.get(path));

const onHost = (index: string) => entriesOf(index, readFile(index));

const afterwards = (project: Project, change: Change): Entries | undefined =>
  change.blocked ? new Map() : entriesOf(change.path, project.contentsOf(change, 2 ** 28));

/** The paths that a change to an index stages, unstages or gives other contents, if it tells. */
export function restaged(project: Project, change: Change): string[] | undefined {
  if (!isGitIndex(change.path) || !change.after) return [];
  const [old, fresh] = [onHost(change.path), afterwards(project, change)];
  return old && fresh && differing(old, fresh);
}

/** The paths whose edits or removals an index holds after a change, and the host's last commit does not. */
export function takenIn(project: Project, index: Change): string[] {
  const staged = index.after ? afterwards(project, index) : onHost(index.path);
  if (!staged) return [];
  // A file that is still there was only untracked.
  return differing(staged, inHead(project, index.path)).filter((path) => staged.has(path) || !stat(path));
}

/** The indexes that say which files these changes to a ".git" folder may be about. */
export function indexesOf(project: Project, git: string, changes: Change[]): string[] {
  const changed = changes.map(({ path }) => path).filter((path) => isGitIndex(path) && gitFolderOf(path) === git);
  return [...new Set([`${checkoutIn(project, git)}/index`, ...changed])];
}

/** Tells whether a ".git" folder tracks a path, now or after any of these changes. A submodule counts whole. */
export function trackedBy(project: Project, git: string, changes: Change[]): (path: string) => boolean {
  const indexes = indexesOf(project, git, changes);
  // An index that does not tell may track all of its work tree.
  const pathsIn = (index: string, entries?: Entries) => (entries ? [...entries.keys()] : workTreeOf(parentOf(index)));
  const changed = changes.filter(({ path }) => indexes.includes(path));
  const tracked = new Set([
    ...indexes.flatMap((index) => pathsIn(index, onHost(index))),
    ...changed.flatMap((change) => pathsIn(change.path, afterwards(project, change))),
  ]);
  return (path) => !gitFolderOf(path) && [...ancestors(path), path].some((above) => tracked.has(above));
}
