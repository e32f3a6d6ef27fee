// Changes that would make the host run a program unasked, reach outside the project, or break what is in use there.
// They need an explicit yes.
import { existsSync, realpathSync } from "node:fs";
import { posix, relative, resolve } from "node:path";
import { fromText, isOutside, join, list, nameOf, parentOf, toText, within } from "../common/paths.ts";
import { type Change, isFolder } from "./change.ts";
import { gitFolderOf, isGitConfig, isGitHook, isGitIndex, readGitIndex } from "./git.ts";
import { hasSecretName } from "./hiding.ts";
import { type Project, readAll } from "./project.ts";

const BY_NAME: [RegExp, string][] = [
  [/(^|\/)(\.(husky|githooks)(\/.*)?|\.pre-commit-config\.ya?ml|\.?lefthook(-local)?\.\w+)$/is, "git runs this hook"],
  [/(^|\/)\.git(\/(.*\/)?(commondir|gitdir|rebase-merge\/strategy))?$/is, "it tells git where to look or what to run"],
  [/(^|\/)(\.envrc|\.?mise(\.local)?\.toml)$/i, "your shell runs this on entering the folder"],
  [
    /(^|\/)(\.(vscode|zed)(\/(tasks|settings|launch|mcp|debug)\.json)?|[^/]*\.code-workspace)$/i,
    "your editor can run this",
  ],
  [
    /(^|\/)(\.idea(\/(workspace|watcherTasks)\.xml)?|\.exrc|\.nvim\.lua|\.dir-locals\.el)$/i,
    "your editor can run this",
  ],
  [/(^|\/)(\.devcontainer(\/(.*\/)?devcontainer\.json|\.json)?)$/is, "your editor can run this"],
  [
    /(^|\/)(\.mcp\.json|\.(claude|cursor|codex|gemini)(\/(settings|mcp|hooks|config)\b.*)?)$/is,
    "other agents can run this",
  ],
];

/** Git has too many settings that name a program to list them. These are the ones known not to. */
const HARMLESS =
  /^(user\.(name|email)|branch\..*\.(merge|rebase|description)|remote\..*\.fetch|submodule\..*\.active|(pull|push|init)\.(rebase|ff|default|defaultbranch|autosetupremote)|core\.(repositoryformatversion|filemode|logallrefupdates|ignorecase|autocrlf|eol|symlinks|precomposeunicode|sparsecheckout))\n|^core\.bare\nfalse$|^(branch\..*\.remote|(remote|submodule)\..*\.url)\n(?!-)(?!.*::)/s;

function gitSettings(project: Project, text: string): string[] | undefined {
  const listed = project
    .git(["config", "--no-includes", "--file", "-", "--null", "--list"], { input: fromText(`${text}\n[end]\nend`) })
    .split("\0");
  return listed.includes("end.end") ? listed : undefined;
}

function leavesProject(path: string, target: string): boolean {
  // ".." after a name may climb out of wherever that name, if it is a link, leads.
  return (
    target.startsWith("/") ||
    /(^|\/)(?!\.\.?\/)[^/]+\/(.*\/)?\.\.(\/|$)/s.test(target) ||
    isOutside(posix.join(parentOf(path), target))
  );
}

/** Where the repository's hooks and included settings really are, which may be anywhere in the project. */
function namedByGit(project: Project): string[] {
  const settings = project.read(".git/config").matchAll(/^\s*(hookspath|fsmonitor|path)\s*=\s*"?(.*?)"?\s*$/gim);
  const named = settings.map(([, key, value = ""]) => resolve(project.root, key === "path" ? ".git" : "", value));
  const hooks = list(project.at(".git/hooks")).filter((name) => !name.endsWith(".sample"));
  const paths = [...named, ...hooks.map((name) => resolve(project.root, ".git/hooks", name))];
  return paths.map((path) => fromText(relative(project.root, existsSync(path) ? realpathSync(path) : path)));
}

/** Says why a change needs an explicit yes, if it does. */
type Flagger = (change: Change) => string | undefined;

/** What is in use on the host looks abandoned from the sandbox. */
export function inUseFlagger(project: Project): Flagger {
  const look = project.looker();
  return ({ path, before, after }) => {
    if (before?.kind !== "file") return;
    const worktree = !after && /(^|\/)\.git\/worktrees\/[^/]+\/gitdir$/.test(path) && project.read(path).trim();
    if (worktree && existsSync(resolve(project.root, toText(parentOf(path)), worktree)))
      return `it cuts off your work tree at ${posix.dirname(worktree)}`;
    // SQLite keeps this file while a database is open, and its locks do not reach into the sandbox.
    if (nameOf(path).length < 250 && look(`${path.replace(/-(wal|shm)$/, "")}-shm`))
      return "a program of yours seems to have this database open, and would lose its later writes";
  };
}

export function flagger(project: Project, changes: Change[]): Flagger {
  const whyInUse = inUseFlagger(project);
  const paths = new Set(changes.map(({ path }) => path));
  const runByGit = namedByGit(project);
  const look = project.looker();
  const has = (path: string) => paths.has(path) || !!look(path);

  return (change) => {
    const { path, after } = change;
    const inUse = whyInUse(change);
    if (inUse) return inUse;
    if (!after || isFolder(after) || after.kind === "tree") return;
    if (project.empty && /^(\.|bin\/|Library\/)/i.test(path))
      return "programs read their settings from your home folder";
    if (after.kind === "link" && leavesProject(path, after.target ?? "")) return "this link leaves the project";
    if (after.kind === "link" && gitFolderOf(path)) return "it tells git where to look or what to run";
    if (runByGit.some((named) => named && within(path, named))) return "git runs this, or reads its settings from it";
    if (isGitHook(path) && !path.endsWith(".sample")) return "git runs this hook";
    const named = BY_NAME.find(([pattern]) => pattern.test(path));
    if (named) return named[1];

    // What is too large to read counts as the worst.
    const text = () => (after.size < 2 ** 28 ? readAll(project.sourceOf(change)) : Buffer.from("[\nexec "));
    const name = nameOf(path).toLowerCase();
    const sequenced = name === "git-rebase-todo" || /(^|\/)sequencer\/opts$/i.test(path);
    if (sequenced && /^\s*(exec|x|strategy)[\s=]/im.test(`${text()}`)) return "git runs what this names";
    // Git takes any folder with a HEAD for a repository.
    const beside = (other: string) => has(join(parentOf(path), other));
    if (name === "head" && !gitFolderOf(path) && beside("objects")) return "git takes this folder for a repository";
    if (isGitConfig(path) || (name === "config" && beside("HEAD"))) {
      const old = gitSettings(project, project.read(path)) ?? [];
      const added = gitSettings(project, text().toString())?.filter(
        (line) => !old.includes(line) && !HARMLESS.test(line),
      );
      if (added?.length !== 0)
        return `git can run what this names${added ? `: ${added.map((line) => line.split("\n")[0]).join(", ")}` : ""}`;
    }
    if (isGitIndex(path)) {
      const top = parentOf(gitFolderOf(path) ?? "");
      const secrets = readGitIndex(text())?.names.filter((name) => hasSecretName(name) && look(join(top, name))) ?? [];
      const tracked = secrets.length ? project.git(["ls-files", "-z"], { top }).split("\0") : [];
      const exposed = secrets.find((name) => !tracked.includes(name));
      if (exposed) return `it makes git track ${exposed}, which would then no longer be hidden`;
    }
  };
}
