// The paths that git runs or takes its settings from. The user's settings may put them anywhere.
import { posix, resolve } from "node:path";
import type { Change } from "../changes/change.ts";
import { realPath } from "../changes/disk.ts";
import { gitFolderOf, isGitHook } from "../changes/git.ts";
import { homeFolder, type Project } from "../changes/project.ts";
import { ancestors, fromText, list, parentOf, stat, toText, within } from "../common/paths.ts";

/** Their value is one path, and all within it counts. See git-config(1). */
const NAMES_FOLDER = /^(core\.hookspath|init\.templatedir)$/;
const INCLUDES = /^include(if\..*)?\.path$/s;
/** Any other setting that names a file may be naming a program. */
const NAMES_DATA =
  /^(user|branch|safe|color|init|blame)\.|^core\.(excludesfile|attributesfile|worktree)$|^commit\.template$/;

interface Named {
  /** With all that they hold. */
  folders: string[];
  files: string[];
}

function namedIn(project: Project, top: string): Named {
  const ask = (...args: string[]) => toText(project.git(args, { top: stat(top) ? top : project.path }));
  const from = (folder: string, path: string) =>
    resolve(toText(top), folder, path.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, homeFolder()));
  const named: Named = { folders: [], files: [] };
  const settings = ask("config", "--null", "--show-origin", "--list").matchAll(
    /file:([^\0]*)\0([^\n\0]*)\n?([^\0]*)\0/g,
  );
  for (const [, file = "", key = "", value = ""] of settings) {
    // The user's own settings may be a link into a project of dotfiles.
    named.files.push(from("", file));
    if (NAMES_FOLDER.test(key)) named.folders.push(from("", value));
    else if (INCLUDES.test(key)) named.files.push(from(posix.dirname(file), value));
    else if (!NAMES_DATA.test(key)) {
      const words = value
        .matchAll(/"([^"]+)"|'([^']+)'|[^\s!;&|()<>="']+/g)
        .map((word) => word[1] ?? word[2] ?? word[0]);
      // A path after a command that prints the repository's folder starts with a slash.
      for (const word of [value, ...words].filter((word) => word.length < 256 && !/\/\/|[^/]{200}/.test(word)))
        named.files.push(from("", word), from("", word.replace(/^(\$\(.*\)|\$\w+|\$\{\w+\})?\//, "")));
    }
  }
  const hooks = from("", ask("rev-parse", "--git-path", "hooks").replace(/\n$/, "") || ".git/hooks");
  named.folders.push(hooks);
  // A hook may be a link to a script elsewhere.
  for (const folder of named.folders) {
    const active = list(fromText(folder)).filter((name) => !name.endsWith(".sample"));
    named.files.push(...active.map((name) => `${folder}/${toText(name)}`));
  }
  return named;
}

/** Asks every repository that holds one of the changes, or that they make. */
export function runByGit(project: Project, changes: Change[]): (path: string) => boolean {
  const folders = new Set(
    [...new Set(changes.map(({ path }) => parentOf(path)))].flatMap((folder) => [...ancestors(folder), folder]),
  );
  const made = changes
    .filter(({ path, after }) => after && gitFolderOf(path) === path)
    .map(({ path }) => parentOf(path));
  const tops = new Set([
    ...made,
    ...folders.values().filter((folder) => !gitFolderOf(folder) && stat(`${folder}/.git`)),
  ]);
  const named = [...tops].map((top) => namedIn(project, top));
  const real = (path: string) => fromText(realPath(path));
  const files = new Set(
    [...new Set(named.flatMap(({ files }) => files))].map(real).filter((file) => !gitFolderOf(file)),
  );
  const holders = named.flatMap(({ folders }) => folders.map(real)).filter((folder) => !isGitHook(folder));
  // Where the hooks' folder is a repository's own, only a name without a dot can be a hook.
  const holds = (folder: string, path: string) =>
    tops.has(folder) ? /^\/[a-z-]+$/.test(path.slice(folder.length)) && within(path, folder) : within(path, folder);
  return (path) => files.has(path) || holders.some((folder) => holds(folder, path));
}
