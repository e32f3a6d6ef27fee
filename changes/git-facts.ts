// What a set of changes inside a git folder means: commits, branches that moved, objects that went.
import { count } from "../common/text.ts";
import { type Change, isLeaf } from "./change.ts";
import { Disk, readAll, sourceAt } from "./disk.ts";
import { isGitIndex } from "./git.ts";
import type { Project } from "./project.ts";

const READ_LIMIT = 2 ** 24;

/** Losses come first. */
export function gitFacts(project: Project, git: string, changes: Change[]): string[] {
  const files = changes.filter(({ before, after }) => isLeaf(after ?? before));
  const changed = new Map(files.map((change) => [change.path.slice(git.length + 1), change]));
  const disk = new Disk();
  const linesOf = (name: string, side: "before" | "after"): string[] => {
    const [path, change] = [`${git}/${name}`, side === "after" ? changed.get(name) : undefined];
    const entry = change ? change.after : disk.get(path);
    if (entry?.kind !== "file" || entry.size <= 0 || entry.size > READ_LIMIT) return [];
    return readAll(change ? project.sourceOf(change) : sourceAt(path, entry))
      .toString("latin1")
      .split("\n");
  };

  // A ref is a file of its own or, failing that, a line of packed-refs.
  const packed = (side: "before" | "after") =>
    new Map(linesOf("packed-refs", side).map((line) => line.split(" ").reverse() as [string, string]));
  const was = packed("before");
  const now = changed.has("packed-refs") ? packed("after") : was;
  const repacked = [...was.keys(), ...now.keys()].filter((name) => was.get(name) !== now.get(name));
  const refs = [...new Set([...changed.keys(), ...repacked])].flatMap((name) => {
    const [, kind, rest] = /^refs\/(heads|tags|stash)\/?(.*)/s.exec(name) ?? [];
    if (!kind) return [];
    const [old, fresh] = [linesOf(name, "before")[0] ?? was.get(name), linesOf(name, "after")[0] ?? now.get(name)];
    const what = { heads: "branch ", tags: "tag " }[kind] ?? "stash";
    return old === fresh ? [] : `${what}${rest} ${!fresh ? "deleted" : old ? "moved" : "created"}`;
  });

  const logged = changed.has("logs/HEAD")
    ? new Set(linesOf("logs/HEAD", "after")).difference(new Set(linesOf("logs/HEAD", "before")))
    : [];
  const commits = [...logged].flatMap((line) => /\tcommit[^:]*: (.*)/.exec(line)?.[1] ?? []);
  const head = changed.has("HEAD") && linesOf("HEAD", "after")[0]?.replace("ref: refs/heads/", "");
  const lost = [...changed].filter(([name, { after }]) => !after && name.startsWith("objects/")).length;
  return [
    ...refs.filter((fact) => fact.endsWith(" deleted")),
    lost && `${count(lost, "object file")} deleted`,
    head && `now on ${head}`,
    changed.has("config") && "settings",
    files.some(({ path }) => isGitIndex(path)) && "staging area",
    ...commits.map((subject) => `commit "${subject}"`),
    ...refs.filter((fact) => !fact.endsWith(" deleted")),
  ].filter((fact) => typeof fact === "string");
}
