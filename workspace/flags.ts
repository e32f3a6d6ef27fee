// Changes that would make the host run a program unasked, reach outside the project, or break what is in use there.
// They need an explicit yes.
import { existsSync } from "node:fs";
import { posix, resolve } from "node:path";
import { type Change, isBranch, isDependencies } from "../changes/change.ts";
import { Disk, mayWrite, readAll, readSmall, USER } from "../changes/disk.ts";
import { gitFolderOf, isGitConfig, isGitHook, isGitIndex, readGitIndex } from "../changes/git.ts";
import { changesNames, lockedFolders } from "../changes/permissions.ts";
import { homeFolder, type Project } from "../changes/project.ts";
import { isSharedMemory } from "../changes/record.ts";
import { onlyStamps } from "../changes/step.ts";
import { inodeOf, keptLinks } from "../changes/undo-log.ts";
import { workTreeOf } from "../changes/work-tree.ts";
import { fromText, join, nameOf, parentOf, stat, toText, within } from "../common/paths.ts";
import { count, some } from "../common/text.ts";
import { addsMark } from "./marks.ts";
import { runByGit } from "./run-by-git.ts";
import { hasSecretPart } from "./secret-names.ts";
import { cameWithPackage, secretsUnder } from "./secret-search.ts";
import { unignoredSecrets } from "./unignored.ts";

const BY_EDITOR = "your editor can run this";
const BY_NAME: [RegExp, string][] = [
  [/(^|\/)(\.(husky|githooks)(\/.*)?|\.pre-commit-config\.ya?ml|\.?lefthook(-local)?\.\w+)$/is, "git runs this hook"],
  [/(^|\/)\.git(\/(.*\/)?(commondir|gitdir|rebase-merge\/strategy))?$/is, "it tells git where to look or what to run"],
  [/(^|\/)(\.envrc|\.?mise(\.local)?\.toml)$/i, "your shell runs this on entering the folder"],
  [/(^|\/)(\.(vscode|zed)(\/(tasks|settings|launch|mcp|debug)\.json)?|[^/]*\.code-workspace)$/i, BY_EDITOR],
  [/(^|\/)(\.idea(\/(workspace|watcherTasks)\.xml)?|\.exrc|\.nvim\.lua|\.dir-locals\.el)$/i, BY_EDITOR],
  [/(^|\/)(\.devcontainer(\/(.*\/)?devcontainer\.json|\.json)?)$/is, BY_EDITOR],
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

export type IsShared = (path: string) => boolean;

function leavesShares(isShared: IsShared, path: string, target: string): boolean {
  // ".." after a name may climb out of wherever that name, if it is a link, leads.
  const climbsAfterName = /(^|\/)(?!\.\.?\/)[^/]+\/(.*\/)?\.\.(\/|$)/s.test(target);
  return climbsAfterName || !isShared(posix.resolve(parentOf(path), target));
}

/** Says why a change needs an explicit yes, if it does. */
type Flagger = (change: Change) => string | undefined;

/** What is in use on the host looks abandoned from the sandbox. */
export function inUseFlagger(): Flagger {
  const disk = new Disk();
  return ({ path, before, after }) => {
    if (before?.kind !== "file") return;
    const worktree = !after && /(^|\/)\.git\/worktrees\/[^/]+\/gitdir$/.test(path) && readSmall(path).trim();
    if (worktree && existsSync(resolve(toText(parentOf(path)), worktree)))
      return `it cuts off your work tree at ${posix.dirname(worktree)}`;
    // SQLite keeps this file while a database is open, and its locks do not reach into the sandbox.
    if (nameOf(path).length < 250 && isSharedMemory(disk.get(`${path.replace(/-(wal|shm)$/, "")}-shm`)))
      return "a program of yours seems to have this database open, and would lose its later writes";
    if (nameOf(path).length < 245 && disk.get(`${path}-journal`)?.size)
      return "a program of yours seems to be in the middle of writing to this database";
  };
}

/** Replacing a file by another can do what writing to it could not. */
function overwriteFlagger(project: Project, changes: Change[]): Flagger {
  const leaving = Map.groupBy(
    changes.filter((change) => !onlyStamps(change)),
    ({ before }) => before?.ino,
  );
  const moved = new Set(changes.map(({ from }) => from?.path));
  const locked = lockedFolders(changes);
  let kept: Map<string, number> | undefined;
  return (change) => {
    const { path, before, after } = change;
    if (locked.has(parentOf(path)) && changesNames(change)) return "its folder is read-only";
    const isOverwritten = before?.kind === "file" && after && !moved.has(path) && !gitFolderOf(path);
    const stats = isOverwritten && stat(path);
    if (!stats) return;
    if (!mayWrite(path))
      return stats.uid === USER ? "it is read-only" : "it is another user's, and would be replaced by a file of yours";
    if (stats.nlink === 1) return;
    kept ??= keptLinks(project);
    const others = stats.nlink - (leaving.get(stats.ino)?.length ?? 1) - (kept.get(inodeOf(stats)) ?? 0);
    if (others > 0) return `it would part from ${count(others, "other hard link")}, where the old contents stay`;
  };
}

/** A dependency folder is removed whole, with what the sandbox never saw of it. */
function removalFlagger(project: Project, changes: Change[]): Flagger {
  const moved = new Set(changes.map(({ from }) => from?.path));
  return ({ path, before, after }) => {
    if (!isDependencies(before) || isBranch(after) || moved.has(path)) return;
    const secret = secretsUnder({ path, dependencies: path }).find((found) => !cameWithPackage(found.path));
    return secret && `it holds the secret ${project.name(secret.path)}`;
  };
}

export function flagger(project: Project, changes: Change[], isShared: IsShared): Flagger {
  const whyInUse = inUseFlagger();
  const paths = new Set(changes.map(({ path }) => path));
  const isRunByGit = runByGit(project, changes);
  const whyCostly = overwriteFlagger(project, changes);
  const whyNotRemoved = removalFlagger(project, changes);
  const unignored = unignoredSecrets(project, changes);
  const home = fromText(homeFolder());
  const disk = new Disk();
  const has = (path: string) => paths.has(path) || !!disk.get(path);

  return (change) => {
    const { path, after } = change;
    const loss = change.flag ?? whyInUse(change) ?? whyCostly(change) ?? whyNotRemoved(change);
    if (loss) return loss;
    const secrets = unignored(change);
    if (secrets.length) return `git would no longer ignore ${some(secrets.map((secret) => project.name(secret)))}`;
    if (!after || isBranch(after)) return;
    const isOfHome = within(path, home) && (project.empty || !within(path, project.path));
    if (isOfHome && /^\/(\.|bin\/|Library\/)/i.test(path.slice(home.length)))
      return "programs read their settings from your home folder";
    if (after.kind === "link" && leavesShares(isShared, path, after.target ?? ""))
      return "this link leaves the project";
    if (after.kind === "link" && gitFolderOf(path)) return "it tells git where to look or what to run";
    if (isRunByGit(change)) return "git runs this, or reads its settings from it";
    if (isGitHook(path) && !path.endsWith(".sample")) return "git runs this hook";
    if (addsMark(project, change)) return "it writes a redaction mark, where the model was not shown a secret";
    const named = BY_NAME.find(([pattern]) => pattern.test(project.relative(path)));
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
      const old = gitSettings(project, readSmall(path)) ?? [];
      const added = gitSettings(project, text().toString())?.filter(
        (line) => !old.includes(line) && !HARMLESS.test(line),
      );
      if (added?.length !== 0)
        return `git can run what this names${added ? `: ${added.map((line) => line.split("\n")[0]).join(", ")}` : ""}`;
    }
    if (isGitIndex(path.replace(/\/sharedindex\.\w+$/, "/index"))) {
      const top = workTreeOf(parentOf(path));
      const secrets =
        readGitIndex(text())?.names.filter((name) => hasSecretPart(name) && disk.get(join(top, name))) ?? [];
      const tracked = secrets.length ? project.git(["ls-files", "-z"], { top }).split("\0") : [];
      const exposed = secrets.find((name) => !tracked.includes(name));
      if (exposed) return `it makes git track ${exposed}, which would then no longer be hidden`;
    }
  };
}
