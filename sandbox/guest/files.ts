// Writes what glovebox sends: into a view, into a mirror, or anywhere else in the container.
import * as fs from "node:fs";
import type { Readable } from "node:stream";
import { attempt, errorCode, list, parentOf, raw, seconds, stat, toText, unlessAbsent } from "../../common/paths.ts";
import { type Shape, splitter } from "../../common/transfer.ts";
import type { Item } from "./protocol.ts";
import { mayHoldOutOfReach } from "./reach.ts";

const { O_WRONLY, O_CREAT, O_TRUNC, O_NOFOLLOW, O_NONBLOCK, O_DIRECTORY } = fs.constants;

export const sparePathIn = (folder: string): string => `${folder}/.glovebox-${crypto.randomUUID()}`;

/** A job may make or remove a path just as it is written. Then the job wins, and the next scan reports what it did. */
function unlessRaced<T>(write: () => T): T | undefined {
  try {
    return unlessAbsent(write);
  } catch (error) {
    if (!["EEXIST", "ENOTEMPTY", "EISDIR"].includes(errorCode(error) ?? "")) throw error;
  }
}

export function remove(path: string): void {
  const stats = stat(path);
  if (!stats) return;
  if (stats.isDirectory()) empty(path);
  unlessRaced(() => (stats.isDirectory() ? fs.rmdirSync : fs.unlinkSync)(raw(path)));
}

export function empty(folder: string, but?: string): void {
  // Through a descriptor, a folder has a short path, however deep it lies.
  const fd = mayHoldOutOfReach(folder) && unlessAbsent(() => fs.openSync(raw(folder), O_DIRECTORY | O_NOFOLLOW));
  const short = fd ? `/proc/self/fd/${fd}` : folder;
  try {
    for (const name of list(short)) if (name !== but) remove(`${short}/${name}`);
  } finally {
    if (fd) fs.closeSync(fd);
  }
}

/** Where the link cannot be made, the file stays a copy. */
function link(path: string, twin: string): void {
  const spare = sparePathIn(parentOf(path));
  attempt(() => {
    fs.linkSync(raw(twin), raw(spare));
    fs.renameSync(raw(spare), raw(path));
  });
  // Renaming one name of a file to another leaves both.
  remove(spare);
}

function move(from: string, to: string): void {
  // A rootless engine cannot rename a folder of the base, and `mv` then copies it.
  if (stat(from)?.isDirectory()) Bun.spawnSync(["mv", "-T", toText(from), toText(to)]);
  else fs.renameSync(raw(from), raw(to));
}

/** Files may swap places, and their folders may go, so all that is to be renamed is first moved aside. */
function moveAside(items: Item[]): Map<string, string> {
  const aside = new Map<string, string>();
  for (const { renameFrom } of items) {
    if (!renameFrom || !stat(renameFrom)) continue;
    const place = sparePathIn(mountOf(renameFrom));
    move(renameFrom, place);
    aside.set(renameFrom, place);
  }
  return aside;
}

/** The top of the file system that a path is on. In an overlay, only folders are sure to show its device. */
function mountOf(path: string): string {
  const [folder, above] = [parentOf(path), parentOf(parentOf(path))];
  return folder && stat(folder)?.dev === stat(`${above}/`)?.dev ? mountOf(folder) : folder;
}

/** Succeeds only if the source is, from start to end, the very file that the host described. */
function copy({ path, ctime }: NonNullable<Item["copyFrom"]>, to: string, { size }: Shape): boolean {
  const isOriginal = (stats?: fs.Stats) => stats?.isFile() && stats.ctimeMs === ctime && stats.size === size;
  try {
    if (!isOriginal(stat(path))) return false;
    fs.copyFileSync(raw(path), raw(to));
    if (isOriginal(stat(path))) return true;
  } catch {
    // The container may not read it, or the user has just removed it.
  }
  remove(to);
  return false;
}

/** Items come with each folder before what it holds. Returns the paths whose contents were not to be had here. */
export async function put(items: Item[], bytes: Readable): Promise<string[]> {
  const take = splitter(bytes);
  const now = Date.now() / 1000;
  const aside = moveAside(items);
  const missed: string[] = [];
  const made = new Set<string>();
  const folders: [string, Shape][] = [];
  // In a dependency folder, a command may have removed the folder above, or made it a link.
  const real = new Map<string, boolean>();
  const isReal = (folder: string) =>
    unlessAbsent(() => fs.realpathSync(raw(`${folder}/`), "latin1")) === (folder || "/");

  for (const { path, shape, ifAbsent, renameFrom, copyFrom } of items) {
    if (ifAbsent && stat(path)) continue;
    const isStreamed = shape?.kind === "file" && !renameFrom && !copyFrom;
    const parent = parentOf(path);
    if (!made.has(parent) && !real.getOrInsertComputed(parent, isReal)) {
      if (isStreamed) await take(shape.size, () => {});
      continue;
    }
    const source = aside.get(renameFrom ?? "");
    const stays = shape?.kind === "folder" && !source && stat(path)?.isDirectory();
    if (!stays && !made.has(parent)) remove(path);
    if (!shape) continue;

    if (source && mountOf(source) === mountOf(path)) move(source, path);
    else if (shape.kind === "link") unlessRaced(() => fs.symlinkSync(raw(shape.target ?? ""), raw(path)));
    else if (shape.kind === "folder" && !stays) {
      unlessRaced(() => fs.mkdirSync(raw(path)));
      made.add(path);
    } else if (isStreamed) {
      const fd = unlessRaced(() => fs.openSync(raw(path), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK));
      await take(shape.size, (part) => fd && fs.writeFileSync(fd, part)).finally(() => fd && fs.closeSync(fd));
    } else if (shape.kind === "file" && !(copyFrom && copy(copyFrom, path, shape))) {
      missed.push(path);
      continue;
    }
    if (shape.kind === "folder") folders.push([path, shape]);
    else unlessRaced(() => stamp(path, shape, now));
  }
  for (const { path, twin } of items) if (twin && stat(twin)?.isFile() && stat(path)?.isFile()) link(path, twin);
  for (const place of aside.values()) remove(place);
  // Filling a folder moves its time, so folders come last.
  for (const [path, shape] of folders) unlessRaced(() => stamp(path, shape, now));
  return missed;
}

function stamp(path: string, { kind, mode, mtime }: Shape, now: number): void {
  if (kind !== "link") fs.chmodSync(raw(path), mode);
  fs.lutimesSync(raw(path), now, seconds(mtime));
}
