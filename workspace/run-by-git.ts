// The paths that git runs or takes its settings from. The user's settings may put them anywhere.
import { posix, resolve } from "node:path";
import type { Change } from "../changes/change.ts";
import { gitFolderOf, isGitHook } from "../changes/git.ts";
import { homeFolder, type Project } from "../changes/project.ts";
import {
  ancestors,
  attempt,
  foldCase,
  fromText,
  list,
  parentOf,
  stat,
  targetOf,
  toText,
  within,
} from "../common/paths.ts";

/** Their value is one path, and all within it counts. See git-config(1). */
const NAMES_FOLDER = /^(core\.hookspath|init\.templatedir)$/;
const INCLUDES = /^include(if\..*)?\.path$/s;
/** Any other setting that names a file may be naming a program. */
const NAMES_DATA =
  /^(user|branch|safe|color|init|blame)\.|^core\.(excludesfile|attributesfile|worktree)$|^commit\.template$/;

const SCRIPT = /\.(\w*sh|py|rb|pl|php|lua|awk|[cm]?[jt]s)$/i;
const INTERPRETER = /(^|\/)(source|(ba|da|fi|k|z)?sh|python[\d.]*|ruby|perl|php|lua|awk|node|bun|deno)$/;

/** As on Linux. */
const MOST_LINKS = 40;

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
        .map((word) => word[1] ?? word[2] ?? word[0])
        .toArray();
      // A command with no slash in its name is looked up in PATH. What it is given may be a script.
      // An alias runs only when the user calls it, and most words in one are branches, targets or documents.
      const mayRunAny = !key.startsWith("alias.") || words.some((word) => INTERPRETER.test(word));
      const mayRun = (word: string) => mayRunAny || SCRIPT.test(word);
      const paths = [value, ...words].filter((word, n) => (n > 1 && mayRun(word)) || word.includes("/"));
      // A path after a command that prints the repository's folder starts with a slash.
      for (const word of paths.filter((word) => word.length < 256 && !/\/\/|[^/]{200}/.test(word)))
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

/** Where a path leads, and all that it passes on the way. Unlike realpath(3), it follows a link to what is not there. */
function follow(path: string): { end: string; passed: string[] } {
  const names = fromText(path).split("/");
  const passed: string[] = [];
  let [end, links] = ["", 0];
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    const next = posix.resolve(end || "/", name);
    const target = links < MOST_LINKS ? attempt(() => targetOf(next)) : undefined;
    passed.push(next);
    if (target === undefined) end = next;
    else {
      links++;
      if (target.startsWith("/")) end = "";
      names.unshift(...target.split("/"));
    }
  }
  return { end, passed };
}

/** Asks every repository that holds one of the changes, or that they make. */
export function runByGit(project: Project, changes: Change[]): (change: Change) => boolean {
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
  const toFiles = [...new Set(named.flatMap(({ files }) => files))].map(follow);
  const toFolders = named.flatMap(({ folders }) => folders).map(follow);
  // Some disks ignore case.
  const files = new Set(toFiles.flatMap(({ end }) => (gitFolderOf(end) ? [] : foldCase(end))));
  const holders = toFolders.map(({ end }) => end).filter((folder) => !isGitHook(folder));
  const onTheWay = new Set([...toFiles, ...toFolders].flatMap(({ passed }) => passed.map(foldCase)));
  // Where the hooks' folder is a repository's own, only a name without a dot can be a hook.
  const holds = (folder: string, path: string) =>
    within(path, foldCase(folder)) && (!tops.has(folder) || /^\/[a-z-]+$/.test(path.slice(foldCase(folder).length)));
  return ({ path: name, before, after }) => {
    const path = foldCase(name);
    const isLink = before?.kind === "link" || after?.kind === "link";
    return files.has(path) || (isLink && onTheWay.has(path)) || holders.some((folder) => holds(folder, path));
  };
}
