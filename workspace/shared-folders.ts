// The user's folders that the sandbox is shown, each at its own path. The project comes first.
import { join, resolve } from "node:path";
import { readSmall, realPath } from "../changes/disk.ts";
import { gitFolderOf } from "../changes/git.ts";
import { homeFolder, type Project } from "../changes/project.ts";
import { UsageError } from "../common/errors.ts";
import { fromText, within } from "../common/paths.ts";
import { readText } from "../common/state.ts";

export interface SharedFolder {
  path: string;
  readOnly?: boolean;
  /** Commands may write there, but are shown nothing that glovebox did not put there itself. */
  empty?: boolean;
}

/** The sandbox needs its own of these. */
const SYSTEM = /^\/(s?bin|dev|etc|lib\w*|opt|usr(\/(s?bin|lib\w*|share))?|var|(proc|sys|opt\/glovebox)(\/.*)?)$/s;

export function sharedFolders(project: Project): SharedFolder[] {
  // Nothing can be mounted over the file system's root.
  if (project.empty) return [{ path: project.path || fromText(homeFolder()), empty: true }];
  return [{ path: project.path }, ...outsideGitFolder(project)];
}

export function checkShowable({ path }: SharedFolder): void {
  if (SYSTEM.test(path))
    throw new UsageError(`${path} cannot be shown in the sandbox, which needs its own: name a folder inside it.`);
}

/** A linked worktree or a submodule keeps its git folder outside the project. */
function outsideGitFolder(project: Project): SharedFolder[] {
  const named = /^gitdir: (.*)/.exec(readSmall(`${project.path}/.git`))?.[1];
  if (!named) return [];
  const own = realPath(resolve(project.root, named));
  const folder = realPath(resolve(own, readText(join(own, "commondir"))?.trim() ?? "."));
  // It must name this project in return, or a ".git" file could put any folder of the host in view.
  const worktree = /^\s*worktree = (.*)/m.exec(readText(join(folder, "config")) ?? "")?.[1];
  const gitFile = readText(join(own, "gitdir"))?.trim();
  const back = gitFile?.replace(/\/\.git$/, "") ?? worktree;
  if (!back || realPath(resolve(own, back)) !== project.root) return [];
  if (!within(own, folder) || within(own, project.root)) return [];
  // Git's hooks and settings are known by their place under ".git". Under another name they would go unflagged.
  return [{ path: fromText(folder), readOnly: !gitFolderOf(folder) }];
}
