// A linked worktree or a submodule keeps its git folder outside the project. The sandbox gets it read-only.
import { readdirSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { byPath } from "../changes/change.ts";
import { withoutCredentials } from "../changes/git.ts";
import type { Project } from "../changes/project.ts";
import { fromText, within } from "../common/paths.ts";
import { readText } from "../common/state.ts";
import { VIEW } from "./guest/protocol.ts";
import { fileItem, folderItem, type Parcel, textItem } from "./parcels.ts";

export interface OutsideGit {
  folder: string;
  /** Where git will look for it in the container. */
  target: string;
}

export function findOutsideGit(project: Project): OutsideGit | undefined {
  const named = /^gitdir: (.*)/.exec(project.read(".git"))?.[1];
  if (!named) return;
  const own = resolve(project.root, named);
  const folder = resolve(own, readText(join(own, "commondir"))?.trim() ?? ".");
  // It must name this project in return, or a ".git" file could put any folder of the host in view.
  const worktree = /^\s*worktree = (.*)/m.exec(readText(join(folder, "config")) ?? "")?.[1];
  const back =
    readText(join(own, "gitdir"))
      ?.trim()
      .replace(/\/\.git$/, "") ?? worktree;

  if (!back || resolve(own, back) !== project.root || !within(own, folder) || within(own, project.root)) return;
  const target = resolve(VIEW, named, relative(own, folder));
  return within(target, VIEW) ? undefined : { folder, target };
}

export function gitItems({ folder }: OutsideGit, withObjects: boolean): Parcel[] {
  const walk = (inside: string): Parcel[] =>
    readdirSync(join(folder, inside), { withFileTypes: true }).flatMap((entry) => {
      const [name, file] = [join(inside, entry.name), join(folder, inside, entry.name)];
      const path = fromText(name);
      if (/^(hooks|lfs|modules|FETCH_HEAD)$/.test(name)) return [];
      if (entry.isDirectory()) return [folderItem(path), ...(name !== "objects" || withObjects ? walk(name) : [])];
      if (!/^config(\.worktree)?$/.test(entry.name)) return entry.isFile() ? fileItem(path, file) : [];
      return textItem(path, withoutCredentials(readText(file) ?? "").replace(/^\s*worktree = .*/m, ""));
    });
  return walk("").sort(byPath);
}
