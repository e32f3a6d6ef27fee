// What a set of changes inside a git folder means: commits, branches that moved, objects that went.
import { mkdirSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parentOf, toText, within } from "../common/paths.ts";
import { count, some } from "../common/text.ts";
import { type Change, isLeaf } from "./change.ts";
import { Disk, readFile } from "./disk.ts";
import { gitFolderOf, isGitIndex, isReftable, STASH_LOG, stashesIn } from "./git.ts";
import type { Project } from "./project.ts";
import { asApplied } from "./undo-log.ts";
import { checkoutIn, ownPrefix, restaged, takenIn, workTreeOf } from "./work-tree.ts";

const READ_LIMIT = 2 ** 24;
const STORES_OBJECTS = /^\/([\da-f]{2}\/[\da-f]+|pack\/pack-[\da-f]+\.(pack|idx))$/;
const COMMIT = /^[\da-f]+ [\da-f]+ .*?\tcommit[^:]*: /;

/** The files that a change to an index takes in, and that glovebox has never shown. */
function neverShown(project: Project, index: Change, shown: Set<string>): string[] {
  const taken = takenIn(project, index).filter((path) => !shown.has(path));
  const applied = asApplied(project, taken);
  return taken.filter((path) => !applied.has(path));
}

/** Lets the host's git read the objects that these changes add. */
function copyNewObjects(project: Project, objects: string, changes: Change[], to: string): void {
  for (const change of changes.filter(({ path, after }) => within(path, objects) && after?.kind === "file")) {
    const name = change.path.slice(objects.length);
    if (!STORES_OBJECTS.test(name)) continue;
    mkdirSync(to + parentOf(name), { recursive: true });
    writeFileSync(to + name, project.contentsOf(change, READ_LIMIT));
  }
}

export type Stashed = Record<"made" | "deleted", string[]>;

/** The paths whose work is in the stashes that a change to their `log` makes or deletes. */
export function stashedBy(project: Project, log: Change, changes: Change[]): Stashed {
  const repository = log.path.slice(0, -STASH_LOG.length - 1);
  const idsIn = (bytes: Buffer) => stashesIn(bytes.toString("latin1").split("\n"));
  const [old, fresh] = [idsIn(readFile(log.path, READ_LIMIT)), idsIn(project.contentsOf(log, READ_LIMIT))];
  using trial = mkdtempDisposableSync(join(tmpdir(), "glovebox-"));
  copyNewObjects(project, `${repository}/objects`, changes, trial.path);
  const env = { GIT_ALTERNATE_OBJECT_DIRECTORIES: trial.path };
  const names = (command: string, ...args: string[]) =>
    project.git([`--git-dir=${toText(repository)}`, command, "-r", "-z", "--name-only", ...args], { env }).split("\0");
  const top = workTreeOf(checkoutIn(project, repository));
  // A stash's first parent is the commit that it was made on, and its third has the untracked files.
  const pathsIn = (ids: Set<string>) =>
    [...ids]
      .filter((id) => /^[\da-f]+$/.test(id))
      .flatMap((id) => [...names("diff-tree", `${id}^1`, id), ...names("ls-tree", "--full-tree", `${id}^3`)])
      .flatMap((name) => (name ? `${top}/${name}` : []));
  return { made: pathsIn(fresh.difference(old)), deleted: pathsIn(old.difference(fresh)) };
}

/**
 * Those of the `paths` that some new commits change, or all of them if git cannot tell.
 * Each commit is a line of HEAD's log, which begins with the ids before and after.
 */
function committedOf(project: Project, paths: string[], index: string, commits: string[], changes: Change[]): string[] {
  if (!paths.length || !commits.length) return [];
  using trial = mkdtempDisposableSync(join(tmpdir(), "glovebox-"));
  copyNewObjects(project, `${gitFolderOf(index)}/objects`, changes, trial.path);
  const ids = commits.map((line) => line.split(" "));
  const input = ids.map(([old = "", fresh]) => (/^0+$/.test(old) ? `${fresh}\n` : `${fresh} ${old}\n`)).join("");
  const args = [`--git-dir=${toText(parentOf(index))}`, "diff-tree", "--stdin", "--root", "--always", "--name-only"];
  const listing = project.git([...args, "-r", "-z"], { input, env: { GIT_ALTERNATE_OBJECT_DIRECTORIES: trial.path } });
  const listed = new Set(listing.split("\0"));
  const isComplete = ids.every(([, fresh = ""]) => listed.has(fresh));
  const top = workTreeOf(parentOf(index));
  return isComplete ? paths.filter((path) => listed.has(path.slice(top.length + 1))) : paths;
}

/** The lines for commits that a change adds to HEAD's log. */
function commitsAddedBy(project: Project, log: Change): string[] {
  const linesIn = (bytes: Buffer) => new Set(bytes.toString("latin1").split("\n"));
  const added = linesIn(project.contentsOf(log, READ_LIMIT)).difference(linesIn(readFile(log.path, READ_LIMIT)));
  return [...added].filter((line) => COMMIT.test(line));
}

/** The changes to files that a repository's new commits change too. Its index may have been put back since. */
export function committedFiles(project: Project, git: string, changes: Change[]): Change[] {
  const checkout = checkoutIn(project, git);
  const log = changes.find(({ path }) => path === `${checkout}/logs/HEAD`);
  if (!log?.after || log.blocked || project.keptVersion(log)) return [];
  const commits = commitsAddedBy(project, log);
  const top = workTreeOf(checkout);
  const paths = changes.map(({ path }) => path).filter((path) => within(path, top) && !gitFolderOf(path));
  const committed = new Set(committedOf(project, paths, `${checkout}/index`, commits, changes));
  return changes.filter(({ path }) => committed.has(path));
}

/**
 * Losses and surprises come first. `shown` has the paths that are shown along with these changes. Changes that must
 * wait have none: the host's repository may have moved on, so it cannot tell what they take in.
 */
export function gitFacts(project: Project, git: string, changes: Change[], shown?: Set<string>): string[] {
  const files = changes.filter(({ before, after }) => isLeaf(after ?? before));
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
  const log = changed.get(`${prefix}logs/HEAD`);
  const isUndo = changes.some((change) => project.keptVersion(change));
  const commits = log && !isUndo ? commitsAddedBy(project, log) : [];
  const head = changed.has(`${prefix}HEAD`) && linesOf(`${prefix}HEAD`, "after")[0]?.replace("ref: refs/heads/", "");
  const lost = [...changed].filter(([name, { after }]) => !after && name.startsWith("objects/")).length;
  // A commit of what is staged already leaves the index as it is. An undo, a reset and a checkout take in nothing.
  const index: Change = changed.get(`${prefix}index`) ?? { path: `${git}/${prefix}index` };
  const takesIn = (commits.length || (index.after && !head && !refs.length)) && !isUndo;
  const unseen = takesIn && shown ? neverShown(project, index, shown) : [];
  // What is staged may stay out of a commit, as with `git commit FILE`.
  const committed = committedOf(project, unseen, index.path, commits, changes);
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
