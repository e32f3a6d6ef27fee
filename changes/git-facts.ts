// What a set of changes inside a git folder means: commits, branches that moved, objects that went.
import { mkdirSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { attempt, parentOf, stat, within } from "../common/paths.ts";
import { count, some } from "../common/text.ts";
import { type Change, isLeaf } from "./change.ts";
import { Disk, readFile } from "./disk.ts";
import { gitFolderOf, HEAD_LOG, isGitIndex, isReftable, STASH_LOG, stashesIn } from "./git.ts";
import type { Project } from "./project.ts";
import { onlyStamps } from "./step.ts";
import { asApplied } from "./undo-log.ts";
import { checkoutIn, ownGitFolder, ownPrefix, restaged, takenIn, workTreeOf } from "./work-tree.ts";

const READ_LIMIT = 2 ** 24;
const STORES_OBJECTS = /^\/([\da-f]{2}\/[\da-f]+|pack\/pack-[\da-f]+\.(pack|idx))$/;
const COMMIT = /^[\da-f]+ [\da-f]+ .*?\tcommit[^:]*: /;

/** The files that a change to an index takes in, and that glovebox has never shown. */
function neverShown(project: Project, index: Change, shown: Set<string>): string[] {
  // A submodule's new commit is shown as a change to its repository.
  const shownAs = (path: string) =>
    attempt(() => stat(`${path}/.git`)) ? `${ownGitFolder({ path })}/${HEAD_LOG}` : path;
  const taken = takenIn(project, index)
    .filter((path) => !shown.has(path))
    .map((path) => ({ path, line: shownAs(path) }))
    .filter(({ line }) => !shown.has(line));
  const lines = taken.map(({ line }) => line);
  const applied = asApplied(project, lines);
  return taken.filter(({ line }) => !applied.has(line)).map(({ path }) => path);
}

type Ask = (args: string[], input?: string) => string;

/** Lets `work` ask the host's git about a HEAD's folder, as if it had the objects that these changes add. */
function withNewObjects<T>(project: Project, gitFolder: string, changes: Change[], work: (ask: Ask) => T): T {
  using trial = mkdtempDisposableSync(join(tmpdir(), "glovebox-"));
  const objects = `${gitFolder.replace(/\/worktrees\/[^/]+$/, "")}/objects`;
  for (const change of changes.filter(({ path, after }) => within(path, objects) && after?.kind === "file")) {
    const name = change.path.slice(objects.length);
    if (!STORES_OBJECTS.test(name)) continue;
    mkdirSync(trial.path + parentOf(name), { recursive: true });
    writeFileSync(trial.path + name, project.contentsOf(change, READ_LIMIT));
  }
  const env = { GIT_ALTERNATE_OBJECT_DIRECTORIES: trial.path };
  return work((args, input) => project.git(args, { gitFolder, env, input }));
}

export type Stashed = Record<"made" | "deleted", string[]>;

/** The paths whose work is in the stashes that a change to their `log` makes or deletes. */
export function stashedBy(project: Project, log: Change, changes: Change[]): Stashed {
  const repository = log.path.slice(0, -STASH_LOG.length - 1);
  const idsIn = (bytes: Buffer) => stashesIn(bytes.toString("latin1").split("\n"));
  const [old, fresh] = [idsIn(readFile(log.path, READ_LIMIT)), idsIn(project.contentsOf(log, READ_LIMIT))];
  const top = workTreeOf(checkoutIn(project, repository));
  return withNewObjects(project, repository, changes, (ask) => {
    const names = (command: string, ...args: string[]) =>
      ask([command, "-r", "-z", "--name-only", ...args]).split("\0");
    // A stash's first parent is the commit that it was made on, and its third has the untracked files.
    const pathsIn = (ids: Set<string>) =>
      [...ids]
        .filter((id) => /^[\da-f]+$/.test(id))
        .flatMap((id) => [...names("diff-tree", `${id}^1`, id), ...names("ls-tree", "--full-tree", `${id}^3`)])
        .flatMap((name) => (name ? `${top}/${name}` : []));
    return { made: pathsIn(fresh.difference(old)), deleted: pathsIn(old.difference(fresh)) };
  });
}

/** The lines that a change adds to HEAD's log. Each begins with the ids before and after. */
function linesAddedBy(project: Project, log: Change): string[] {
  if (!log.after || log.blocked || project.keptVersion(log)) return [];
  const linesIn = (bytes: Buffer) => new Set(bytes.toString("latin1").split("\n").filter(Boolean));
  return [...linesIn(project.contentsOf(log, READ_LIMIT)).difference(linesIn(readFile(log.path, READ_LIMIT)))];
}

const isCommit = (line: string): boolean => COMMIT.test(line);
const idAfter = (line = ""): string => line.split(" ")[1] ?? "";
const checkoutOf = (log: Change): string => log.path.slice(0, -HEAD_LOG.length - 1);

/** The paths that these commits of a log change, if git can tell. */
function changedBy(ask: Ask, log: Change, commits: string[]): string[] | undefined {
  const ids = commits.map((line) => line.split(" "));
  const input = ids.map(([old = "", fresh]) => (/^0+$/.test(old) ? `${fresh}\n` : `${fresh} ${old}\n`)).join("");
  const listed = new Set(
    ask(["diff-tree", "--stdin", "--root", "--always", "--name-only", "-r", "-z"], input).split("\0"),
  );
  if (!commits.every((line) => listed.has(idAfter(line)))) return;
  const top = workTreeOf(checkoutOf(log));
  return [...listed].flatMap((name) => (name ? `${top}/${name}` : []));
}

/** Those of the `paths` that the new commits in HEAD's `log` change, or all of them if git cannot tell. */
function committedOf(project: Project, log: Change, paths: string[], changes: Change[]): string[] {
  const commits = paths.length ? linesAddedBy(project, log).filter(isCommit) : [];
  if (!commits.length) return [];
  const changed = new Set(
    withNewObjects(project, checkoutOf(log), changes, (ask) => changedBy(ask, log, commits)) ?? paths,
  );
  return paths.filter((path) => changed.has(path));
}

/** The changes to files that a repository's new commits change too. Its index may have been put back since. */
export function committedFiles(project: Project, git: string, changes: Change[]): Change[] {
  const checkout = checkoutIn(project, git);
  const log = changes.find(({ path }) => path === `${checkout}/${HEAD_LOG}`);
  if (!log) return [];
  const top = workTreeOf(checkout);
  const paths = changes.map(({ path }) => path).filter((path) => within(path, top) && !gitFolderOf(path));
  const committed = new Set(committedOf(project, log, paths, changes));
  return changes.filter(({ path }) => committed.has(path));
}

/** The paths whose work is in new commits that a later checkout in HEAD's `log` has left on another branch. */
export function committedElsewhere(project: Project, log: Change, changes: Change[]): string[] {
  const lines = linesAddedBy(project, log);
  const lastCheckout = lines.findLastIndex((line) => line.includes("\tcheckout: "));
  const commits = lines.filter((line, n) => n < lastCheckout && isCommit(line));
  if (!commits.length) return [];
  return withNewObjects(project, checkoutOf(log), changes, (ask) => {
    const input = `${commits.map(idAfter).join("\n")}\n^${idAfter(lines.at(-1))}\n`;
    const unmerged = ask(["rev-list", "--ignore-missing", "--stdin"], input);
    const left = commits.filter((line) => unmerged.includes(idAfter(line)));
    return changedBy(ask, log, left) ?? [];
  });
}

/**
 * Losses and surprises come first. `shown` has the paths that are shown along with these changes. Changes that must
 * wait have none: the host's repository may have moved on, so it cannot tell what they take in.
 */
export function gitFacts(project: Project, git: string, changes: Change[], shown?: Set<string>): string[] {
  const files = changes.filter((change) => (isLeaf(change.before) || isLeaf(change.after)) && !onlyStamps(change));
  const changed = new Map(files.map((change) => [change.path.slice(git.length + 1), change]));
  const disk = new Disk();
  const linesOf = (name: string, side: "before" | "after"): string[] => {
    const change = side === "after" ? changed.get(name) : undefined;
    const bytes = change ? project.contentsOf(change, READ_LIMIT) : readFile(`${git}/${name}`, READ_LIMIT, disk);
    return bytes.length ? bytes.toString("latin1").split("\n") : [];
  };

  // A ref is a file of its own or, failing that, a line of packed-refs.
  const packed = (side: "before" | "after") =>
    new Map(linesOf("packed-refs", side).map((line) => line.split(" ").reverse() as [string, string]));
  const was = packed("before");
  const now = changed.has("packed-refs") ? packed("after") : was;
  const repacked = [...was.keys(), ...now.keys()].filter((name) => was.get(name) !== now.get(name));
  const refs = [...new Set([...changed.keys(), ...repacked])].flatMap((name) => {
    const [, kind, rest] = /^refs\/(heads|tags)\/(.*)/s.exec(name) ?? [];
    if (!kind) return [];
    const [old, fresh] = [linesOf(name, "before")[0] ?? was.get(name), linesOf(name, "after")[0] ?? now.get(name)];
    const what = kind === "heads" ? "branch" : "tag";
    return old === fresh ? [] : `${what} ${rest} ${!fresh ? "deleted" : old ? "moved" : "created"}`;
  });
  if (changed.has(STASH_LOG)) {
    const [old, fresh] = [stashesIn(linesOf(STASH_LOG, "before")), stashesIn(linesOf(STASH_LOG, "after"))];
    if (!old.isSubsetOf(fresh)) refs.push("stash deleted");
    if (!fresh.isSubsetOf(old)) refs.push("stash created");
  }

  const prefix = ownPrefix(project, git);
  const log = changed.get(prefix + HEAD_LOG);
  const isUndo = changes.some((change) => project.keptVersion(change));
  const commits = log && !isUndo ? linesAddedBy(project, log).filter(isCommit) : [];
  const head = changed.has(`${prefix}HEAD`) && linesOf(`${prefix}HEAD`, "after")[0]?.replace("ref: refs/heads/", "");
  const lost = [...changed].filter(([name, { after }]) => !after && name.startsWith("objects/")).length;
  // A commit of what is staged already leaves the index as it is. An undo, a reset and a checkout take in nothing.
  const index: Change = changed.get(`${prefix}index`) ?? { path: `${git}/${prefix}index` };
  const takesIn = (commits.length || (index.after && !head && !refs.length)) && !isUndo;
  const unseen = takesIn && shown ? neverShown(project, index, shown) : [];
  // What is staged may stay out of a commit, as with `git commit FILE`.
  const committed = log ? committedOf(project, log, unseen, changes) : [];
  const touched = new Set(unseen.length ? restaged(project, index) : []).difference(new Set(committed));
  const staged = unseen.filter((path) => touched.has(path));
  const warning = (verb: string, paths: string[]) => {
    const names = paths.map((path) => project.relative(path));
    return names.length && `${verb} ${count(names.length, "file")} never shown here (${some(names, 3)})`;
  };
  return [
    warning("commits", committed),
    warning("stages", staged),
    ...refs.filter((fact) => fact.endsWith(" deleted")),
    lost && `${count(lost, "object file")} deleted`,
    head && `now on ${head}`,
    changed.has("config") && "settings",
    files.some(({ path }) => isGitIndex(path)) && "staging area",
    files.some(({ path }) => isReftable(path)) && "branches or other refs",
    ...commits.map((line) => `commit "${line.replace(COMMIT, "")}"`),
    ...refs.filter((fact) => !fact.endsWith(" deleted")),
  ].filter((fact) => typeof fact === "string");
}
