// Changes as people read them: a moved file is one line, and so is everything that happened inside .git.
import { isUtf8 } from "node:buffer";
import type { FileChange } from "../common/events.ts";
import { byPath, nameOf, parentOf, raw } from "../common/paths.ts";
import { count, size, some } from "../common/text.ts";
import { type Change, isDependencies, isFolder, isLeaf, isMove, sourcesOf } from "./change.ts";
import { Disk, readAll, sourceAt, unlessDenied } from "./disk.ts";
import { gitFolderOf, isGitFile } from "./git.ts";
import { gitFacts } from "./git-facts.ts";
import { repositoryFinder } from "./git-state.ts";
import { type Project, readable } from "./project.ts";

const TEXT_LIMIT = 2 ** 24;

const textOf = (bytes: Buffer): string =>
  isUtf8(bytes) ? bytes.toString() : bytes.toString("latin1").replace(/[^\n]+/g, readable);

/** What a path holds on each side of a change: a file's bytes, a link's target, or nothing. */
export function sides(project: Project, change: Change): [Buffer, Buffer] {
  const { path, after } = change;
  const now = change.before && new Disk().get(path);
  const before = now?.kind === "file" && now.size > 0 ? readAll(sourceAt(path, now)) : raw(now?.target ?? "");
  return [before, after?.kind === "file" ? readAll(project.sourceOf(change)) : raw(after?.target ?? "")];
}

type Remarks = (change: Change) => Pick<FileChange, "flag" | "held">;

/** The paths whose files have moved away. One that a command wrote anew counts as modified instead. */
function vacated(changes: Change[]): Set<string | undefined> {
  const sources = sourcesOf(changes);
  for (const change of changes) if (change.after?.kind === "file" && !isMove(change)) sources.delete(change.path);
  return sources;
}

/** Drops what needs no line of its own: the old end of a move, and a folder that comes or goes with its contents. */
function notable(changes: Change[]): Change[] {
  const sources = vacated(changes);
  const parents = new Set(changes.map(({ path }) => parentOf(path)));
  const implied = ({ path, before, after }: Change) => {
    const [old, fresh] = [sources.has(path) ? undefined : before, after];
    return !(old && fresh) && (!(old ?? fresh) || (isFolder(old ?? fresh) && parents.has(path)));
  };
  return changes.filter((change) => !implied(change) && !change.incidental);
}

/** How many changes a person would count. */
export const countOf = (changes: Change[]): number =>
  new Set(notable(changes).map(({ path }) => gitFolderOf(path) ?? path)).size;

/** Names alone. What needs no line of its own is named only if there is nothing else. */
export function namesOf(project: Project, changes: Change[]): string {
  const named = notable(changes);
  const names = (named.length ? named : changes).map(({ path }) => project.name(gitFolderOf(path) ?? path));
  return some([...new Set(names)].sort());
}

/** What happens in a ".git" folder, with the facts of each submodule under its name. */
function factsOf(project: Project, git: string, changes: Change[], shown?: Set<string>): string[] {
  const repositoryOf = repositoryFinder();
  return [...Map.groupBy(changes, ({ path }) => repositoryOf(path) ?? git)].flatMap(([folder, own]) =>
    gitFacts(project, folder, own, shown).map((fact) => (folder === git ? fact : `${fact} in ${nameOf(folder)}`)),
  );
}

export function describe(project: Project, changes: Change[], remarks: Remarks): FileChange[] {
  const sources = vacated(changes);
  // What a flagged file would hold must be seen. A removal has nothing to show, and git removes objects by the hundred.
  const hasOwnLine = (change: Change) => (change.after && remarks(change).flag) || isGitFile(change);
  const groups = Map.groupBy(
    changes.toSorted(byPath),
    (change) => (!hasOwnLine(change) && gitFolderOf(change.path)) || "",
  );
  const files = notable(groups.get("") ?? []).map((change) => {
    const own = sources.has(change.path) ? { ...change, before: undefined } : change;
    return { ...describeOne(project, own, sources), ...remarks(change) };
  });
  const rewritten = changes.filter(({ incidental }) => incidental);
  for (const alike of Map.groupBy(rewritten, (change) => remarks(change).held ?? remarks(change).flag).values()) {
    const [first, ...others] = alike as [Change, ...Change[]];
    const detail = `${others.length ? `and ${count(others.length, "more file")}: ` : ""}same contents, new time`;
    files.push({ status: "modified", kind: "file", path: project.name(first.path), detail, ...remarks(first) });
  }
  groups.delete("");
  for (const [git, all] of groups) {
    for (const [waits, inside] of Map.groupBy(all, (change) => !!remarks(change).held)) {
      const own = inside.find(({ path }) => path === git);
      const status = own && !own.after ? "deleted" : own && !own.before ? "added" : "modified";
      const shown = waits ? undefined : new Set(changes.map(({ path }) => path));
      const detail =
        status === "deleted"
          ? "the whole repository"
          : some(factsOf(project, git, inside, shown).map(readable), 6) || count(inside.length, "internal file");
      const held = waits ? remarks(inside[0] as Change).held : undefined;
      const flag = [...new Set(inside.flatMap((change) => remarks(change).flag ?? []))].join("; ") || undefined;
      files.push({ status, kind: "git", path: project.name(git), detail, flag, held });
    }
  }
  return files;
}

function describeOne(project: Project, change: Change, vacated: Set<string | undefined>): FileChange {
  const { path, before, after } = change;
  const moved = isMove(change) && vacated.has(change.from?.path);
  const from = moved || !isMove(change) ? change.from : undefined;
  const entry = after ?? before;
  const was = from?.entry ?? before;
  const kind = isLeaf(entry) ? (entry?.kind as "file" | "link") : "folder";
  const status = moved ? "moved" : !after ? "deleted" : before ? "modified" : "added";
  const isSameKind = was?.kind === after?.kind;
  const hasNewKind = !moved && before && after && before.kind !== after.kind;
  const hasNewMode = was && after && isSameKind && was.mode !== after.mode;
  const keepsContents = status === "modified" && isSameKind && (from || isFolder(after));
  const details = [
    moved && before && "replaces what was there",
    hasNewKind && `was a ${isDependencies(before) ? "folder" : before.kind}`,
    after?.kind === "link" && `→ ${readable(after.target ?? "")}`,
    change.twin && `a hard link to ${project.name(change.twin)}`,
    isDependencies(before) && (after ? "all in it goes" : "and all in it"),
    hasNewMode && `mode ${was.mode.toString(8)} → ${after.mode.toString(8)}`,
    keepsContents && !hasNewMode && "time only",
    kind === "file" && !from && (entry?.size ?? 0) > 2 ** 20 && size(entry?.size ?? 0),
  ];
  const file: FileChange = {
    status,
    kind,
    path: project.name(path),
    detail: details.filter((detail) => detail).join(", ") || undefined,
  };
  if (from && status === "moved") file.from = project.name(from.path);
  if (kind !== "file" || from) return file;
  file.texts = () => {
    if (Math.max(before?.size ?? 0, after?.size ?? 0) > TEXT_LIMIT) return;
    const [old, fresh] = unlessDenied(() => sides(project, change)) ?? [];
    if (old && fresh && !old.includes(0) && !fresh.includes(0)) return { before: textOf(old), after: textOf(fresh) };
  };
  return file;
}
