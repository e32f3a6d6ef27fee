// Writes a file's contents: into a new file, or over the old contents where a program of the user's has it open.
import * as fs from "node:fs";
import { attempt, raw, stat, toText } from "../common/paths.ts";
import { contents, type Source } from "../common/transfer.ts";
import type { Entry } from "./change.ts";
import { readAll, sourceAt } from "./disk.ts";

const BLOCK = 4096;

/** All of a file that is known to be a regular one. */
export const wholeFile = (path: string): Source => ({
  size: fs.lstatSync(raw(path)).size,
  open: () => fs.openSync(raw(path), fs.constants.O_NOFOLLOW),
});

export const hasHoles = (stats?: fs.Stats): boolean => !!stats && stats.blocks * 512 + BLOCK <= stats.size;

/** Past the end of the file, it gives zeros. */
function readAt(fd: number, position: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  fs.readSync(fd, bytes, 0, length, position);
  return bytes;
}

function writeAt(fd: number, position: number, bytes: Buffer): void {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(fd, bytes, done, bytes.length - done, position + done);
}

/** Skips each block that the file holds already, so that a hole stays one. */
function writeDifferences(fd: number, position: number, bytes: Buffer): void {
  const present = readAt(fd, position, bytes.length);
  if (present.equals(bytes)) return;
  for (let at = 0; at < bytes.length; at += BLOCK) {
    const block = bytes.subarray(at, at + BLOCK);
    if (!block.equals(present.subarray(at, at + BLOCK))) writeAt(fd, position + at, block);
  }
}

interface Writing {
  sparse?: boolean;
  /** Sees the contents as they pass. */
  each?(bytes: Buffer): unknown;
}

function write(path: string, flags: string | number, source: Source, { sparse, each }: Writing): void {
  const fd = fs.openSync(raw(path), flags, 0o600);
  using _closed = { [Symbol.dispose]: () => fs.closeSync(fd) };
  if (sparse) fs.ftruncateSync(fd, source.size);
  let position = 0;
  for (const bytes of contents([source])) {
    each?.(bytes);
    (sparse ? writeDifferences : writeAt)(fd, position, bytes);
    position += bytes.length;
  }
}

export const writeNew = (path: string, source: Source, how: Writing): void => write(path, "wx+", source, how);

/** Gives a file the contents of another, and keeps its inode and its holes. */
export const overwrite = (path: string, from: string): void =>
  write(path, fs.constants.O_RDWR | fs.constants.O_NOFOLLOW, wholeFile(from), { sparse: true });

/** Whether a file holds nothing but what an `overwrite` of one version by the other, stopped anywhere, would leave. */
export function isBetween(path: string, versions: string[]): boolean {
  const file = wholeFile(path);
  const sources = versions.map(wholeFile);
  if (!sources.some(({ size }) => size === file.size)) return false;
  const readers = sources.map((source) => contents([{ ...source, size: file.size }]));
  using _closed = { [Symbol.dispose]: () => readers.map((reader) => reader.return(undefined)) };
  return contents([file]).every((bytes) => {
    const others: Buffer[] = readers.map((reader) => reader.next().value);
    if (others.some((other) => other.equals(bytes))) return true;
    return bytes.every((byte, at) => !byte || others.some((other) => other[at] === byte));
  });
}

/** By path or, where the name that it was opened by has gone, as after a move that was applied, by inode. */
type OpenFiles = Map<string | number | undefined, string[]>;

/** For each open file that the user may know of, its entries in /proc, if there is one. See proc_pid_fd(5). */
export function openFiles(): OpenFiles {
  const namesIn = (folder: string) => attempt(() => fs.readdirSync(folder)) ?? [];
  const processes = namesIn("/proc").filter((name) => /^\d+$/.test(name));
  const descriptors = processes.flatMap((pid) => namesIn(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`));
  return Map.groupBy(descriptors, (link) => {
    const path = attempt(() => fs.readlinkSync(link, "latin1"));
    return path?.endsWith(" (deleted)") ? attempt(() => fs.statSync(link).ino) : path;
  });
}

/** Whether a program would go on with the old file, if a new one took its name. */
export function isHeldOpen(path: string, entry: Entry, open: OpenFiles): boolean {
  // Not every program can be seen, and SQLite refuses to write to a database that was replaced.
  const header = entry.size % 512 === 0 && attempt(() => readAll({ ...sourceAt(path, entry), size: 16 }).toString());
  if (header === "SQLite format 3\0") return true;
  return [path, entry.ino ?? -1]
    .flatMap((key) => open.get(key) ?? [])
    .some((link) => {
      // The sandbox has files of its own at the same paths.
      const held = attempt(() => fs.statSync(toText(link)));
      if (held?.ino !== entry.ino || held?.dev !== stat(path)?.dev) return false;
      // A shell reads a script as it runs it, and is better off with the old one.
      const isScript = entry.mode & 0o111 || path.endsWith(".sh");
      return !isScript || !!((attempt(() => fs.lstatSync(link).mode) ?? 0) & 0o200);
    });
}
