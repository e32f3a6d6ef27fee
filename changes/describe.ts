// Changes as people read them: a moved file is one line, and so is everything that happened inside .git.
import { isUtf8 } from "node:buffer";
import type { FileChange } from "../common/events.ts";
import { parentOf, raw, toText } from "../common/paths.ts";
import { count, size, some } from "../common/text.ts";
import { byPath, type Change, isFolder, isLeaf, isMove } from "./change.ts";
import { gitFolderOf } from "./git.ts";
import { gitFacts } from "./git-facts.ts";
import { type Project, readAll } from "./project.ts";

const TEXT_LIMIT = 2 ** 24;

/** A path for showing. Bytes that are not UTF-8 are spelled out. */
export const readable = (path: string): string =>
  isUtf8(raw(path)) ? toText(path) : path.replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);

const textOf = (bytes: Buffer): string =>
  isUtf8(bytes) ? bytes.toString() : bytes.toString("latin1").replace(/[^\n]+/g, readable);

/** What a path holds on each side of a change: a file's bytes, a link's target, or nothing. */
export function sides(project: Project, change: Change): [Buffer, Buffer] {
  const { path, after } = change;
  const now = change.before && project.looker()(path);
  const before = now?.kind === "file" && now.size > 0 ? readAll(project.source(path, now)) : raw(now?.target ?? "");
  return [before, after?.kind === "file" ? readAll(project.sourceOf(change)) : raw(after?.target ?? "")];
}

type Remarks = (change: Change) => Pick<FileChange, "flag" | "held">;

/** Drops what needs no line of its own: the old end of a move, and a folder that comes or goes with its contents. */
function notable(changes: Change[]): Change[] {
  const sources = new Set(changes.filter(isMove).map(({ from }) => from?.path));
  const parents = new Set(changes.map(({ path }) => parentOf(path)));
  const implied = ({ path, before, after }: Change) => {
    const [old, fresh] = [sources.has(path) ? undefined : before, after];
    return !(old && fresh) && (!(old ?? fresh) || (isFolder(old ?? fresh) && parents.has(path)));
  };
  return changes.filter((change) => !implied(change));
}

/** How many changes a person would count. */
export const countOf = (changes: Change[]): number =>
  new Set(notable(changes).map(({ path }) => gitFolderOf(path) ?? path)).size;

/** For the model: names alone. */
export const namesOf = (changes: Change[]): string =>
  some([...new Set(notable(changes).map(({ path }) => readable(gitFolderOf(path) ?? path)))].sort());

export function describe(project: Project, changes: Change[], remarks: Remarks): FileChange[] {
  const sources = new Set(changes.filter(isMove).map(({ from }) => from?.path));
  const groups = Map.groupBy(
    changes.toSorted(byPath),
    (change) => (!remarks(change).flag && gitFolderOf(change.path)) || "",
  );
  const files = notable(groups.get("") ?? []).map((change) => {
    const own = sources.has(change.path) ? { ...change, before: undefined } : change;
    return { ...describeOne(project, own), ...remarks(change) };
  });
  groups.delete("");
  for (const [git, all] of groups) {
    for (const [waits, inside] of Map.groupBy(all, (change) => !!remarks(change).held)) {
      const own = inside.find(({ path }) => path === git);
      const status = own && !own.after ? "deleted" : own && !own.before ? "added" : "modified";
      const detail =
        status === "deleted"
          ? "the whole repository"
          : some(gitFacts(project, git, inside).map(readable), 6) || count(inside.length, "internal file");
      const held = waits ? remarks(inside[0] as Change).held : undefined;
      files.push({ status, kind: "git", path: readable(git), detail, held });
    }
  }
  return files;
}

function describeOne(project: Project, change: Change): FileChange {
  const { path, before, after, from } = change;
  const entry = after ?? before;
  const was = from?.entry ?? before;
  const kind = isLeaf(entry) ? (entry?.kind as "file" | "link") : "folder";
  const status = isMove(change) ? "moved" : !after ? "deleted" : before ? "modified" : "added";
  const details = [
    isMove(change) && before && "replaces what was there",
    !isMove(change) &&
      before &&
      after &&
      before.kind !== after.kind &&
      `was a ${before.kind === "tree" ? "folder" : before.kind}`,
    after?.kind === "link" && `→ ${readable(after.target ?? "")}`,
    before?.kind === "tree" && (after ? "all in it goes" : "and all in it"),
    was &&
      after &&
      was.kind === after.kind &&
      was.mode !== after.mode &&
      `mode ${was.mode.toString(8)} → ${after.mode.toString(8)}`,
    status === "modified" &&
      (from || isFolder(after)) &&
      was?.kind === after?.kind &&
      was?.mode === after?.mode &&
      "time only",
    kind === "file" && !from && (entry?.size ?? 0) > 2 ** 20 && size(entry?.size ?? 0),
  ];
  const file: FileChange = {
    status,
    kind,
    path: readable(path),
    detail: details.filter((detail) => detail).join(", ") || undefined,
  };
  if (from && status === "moved") file.from = readable(from.path);
  if (kind !== "file" || from) return file;
  file.texts = () => {
    if (Math.max(before?.size ?? 0, after?.size ?? 0) > TEXT_LIMIT) return;
    const [old, fresh] = sides(project, change);
    if (!old.includes(0) && !fresh.includes(0)) return { before: textOf(old), after: textOf(fresh) };
  };
  return file;
}
