// Changes as a patch that `git apply` takes.
import { deflateSync } from "node:zlib";
import { byPath, raw, within } from "../common/paths.ts";
import { type Change, type Entry, isDependencies, isLeaf, isMove, sourcesOf } from "./change.ts";
import { sides } from "./describe.ts";
import { gitFolderOf } from "./git.ts";
import type { Project } from "./project.ts";

/** Of one file. */
export const PATCH_LIMIT = 2 ** 28;
const BASE85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const NOTHING = Buffer.alloc(0);

const gitMode = (entry: Entry): string => (entry.kind === "link" ? "120000" : entry.mode & 0o100 ? "100755" : "100644");

function quote(path: string): string {
  const escaped = path.replace(/[^ !#-[\]-~]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return escaped === path && !path.includes(" ") ? path : `"${escaped}"`;
}

function* binary(bytes: Buffer): Generator<string> {
  const packed = deflateSync(bytes);
  let text = `GIT binary patch\nliteral ${bytes.length}\n`;
  for (let start = 0; start < packed.length; start += 52) {
    const length = Math.min(52, packed.length - start);
    const line = Buffer.concat([packed.subarray(start, start + length)], (length + 3) & ~3);
    text += BASE85[9 + length];
    for (let at = 0; at < line.length; at += 4) {
      const word = line.readUInt32BE(at);
      for (let unit = 85 ** 4; unit >= 1; unit /= 85) text += BASE85[Math.floor(word / unit) % 85];
    }
    text += "\n";
    if (text.length < 2 ** 16) continue;
    yield text;
    text = "";
  }
  yield `${text}\n`;
}

interface Side {
  path: string;
  entry: Entry;
  bytes: Buffer;
}

/** Git takes a binary patch only with ids of the kind that its repository has. */
type Algorithm = "sha1" | "sha256";

function blobId(side: Side | undefined, algorithm: Algorithm): string {
  const hasher = new Bun.CryptoHasher(algorithm);
  if (!side) return "00".repeat(hasher.byteLength);
  return hasher.update(`blob ${side.bytes.length}\0`).update(side.bytes).digest("hex");
}

function* filePatch(old: Side | undefined, fresh: Side | undefined, algorithm: Algorithm): Generator<string> {
  const [from, to] = [(old ?? fresh)?.path ?? "", (fresh ?? old)?.path ?? ""];
  const [oldMode, newMode] = [old && gitMode(old.entry), fresh && gitMode(fresh.entry)];
  const [before, after] = [old?.bytes ?? NOTHING, fresh?.bytes ?? NOTHING];
  if (from === to && oldMode === newMode && before.equals(after)) return;
  const [oldName, newName] = from.startsWith("/") ? [quote(from), quote(to)] : [quote(`a/${from}`), quote(`b/${to}`)];
  yield `diff --git ${oldName} ${newName}\n`;
  if (!old) yield `new file mode ${newMode}\n`;
  else if (!fresh) yield `deleted file mode ${oldMode}\n`;
  else if (oldMode !== newMode) yield `old mode ${oldMode}\nnew mode ${newMode}\n`;
  if (from !== to) yield `similarity index 100%\nrename from ${quote(from)}\nrename to ${quote(to)}\n`;
  if (old && fresh && before.equals(after)) return;
  const ids = [old, fresh].map((side) => blobId(side, algorithm));
  yield `index ${ids.join("..")}${oldMode === newMode ? ` ${oldMode}` : ""}\n`;
  if (before.includes(0) || after.includes(0)) yield* binary(after);
  else if (before.length || after.length) {
    yield `--- ${old ? oldName : "/dev/null"}\n+++ ${fresh ? newName : "/dev/null"}\n`;
    yield Bun.diff.createPatch(before.toString("latin1"), after.toString("latin1"));
  }
}

/**
 * What no patch can hold goes to `omit`: .git, dependency folders, huge files, and moves out of the project.
 * Other folders' changes are written as comments, which `git apply` passes over.
 */
export function* patch(project: Project, changes: Change[], omit: (change: Change) => void): Generator<Buffer> {
  const algorithm = project.git(["rev-parse", "--show-object-format"]) === "sha256\n" ? "sha256" : "sha1";
  const at = new Map(changes.map((change) => [change.path, change]));
  // Git renames only onto a free path, from one that ends up free.
  const isRename = (change: Change) =>
    isMove(change) &&
    within(change.path, project.path) &&
    within(change.from?.path ?? "", project.path) &&
    isLeaf(change.after) &&
    !change.before &&
    at.has(change.from?.path ?? "") &&
    !at.get(change.from?.path ?? "")?.after;
  const renamed = sourcesOf(changes.filter(isRename));
  // With only its old end, the patch would delete the file.
  const movesOut = changes.filter((change) => isMove(change) && !within(change.path, project.path));
  const movedOut = new Set(movesOut.flatMap(({ path, from }) => [path, from?.path]));
  for (const change of changes.toSorted(byPath)) {
    const { path, before, after, from } = change;
    const parts: Generator<string>[] = [];
    const name = project.relative(path);
    const isWholeFolder = isDependencies(before) || isDependencies(after);
    if (movedOut.has(path) || gitFolderOf(path) || isWholeFolder) omit(change);
    else if (from && after && isRename(change))
      parts.push(
        filePatch(
          { ...from, path: project.relative(from.path), bytes: NOTHING },
          { path: name, entry: after, bytes: NOTHING },
          algorithm,
        ),
      );
    else if (renamed.has(path)) continue;
    else if (Math.max(before?.size ?? 0, after?.size ?? 0) > PATCH_LIMIT) omit(change);
    else {
      const bytes = sides(project, change);
      const [old, fresh] = [before, after].map((entry, n) =>
        entry && isLeaf(entry) ? { path: name, entry, bytes: bytes[n] as Buffer } : undefined,
      );
      if (old?.entry.kind === fresh?.entry.kind) parts.push(filePatch(old, fresh, algorithm));
      else parts.push(filePatch(old, undefined, algorithm), filePatch(undefined, fresh, algorithm));
    }
    const written = (text: string) => (within(path, project.path) ? text : text.replace(/[^\n]*\n/g, "# $&"));
    for (const part of parts) for (const text of part) yield raw(written(text));
  }
}
