// The cheapest faithful copy or move that the disks involved allow.
import * as fs from "node:fs";
import { dirname } from "node:path";
import { errorCode, fromText, raw, seconds } from "../common/paths.ts";
import { copyMetadata, SETGID } from "./metadata.ts";
import { syncFileSystem } from "./sync.ts";
import { hasHoles, wholeFile, writeNew } from "./write.ts";

export function copyFolder(from: string, to: string): void {
  const cp = Bun.spawnSync(["cp", "-a", from, to]);
  if (!cp.success) throw new Error(cp.stderr.toString().trim());
}

/** Makes an empty folder with the metadata of another. Its owner may write to it, whatever the other's mode. */
export function makeFolderLike(model: string, path: string): void {
  fs.mkdirSync(raw(path), 0o700);
  copyMetadata(model, path);
  fs.chmodSync(raw(path), 0o700 | (fs.lstatSync(raw(model)).mode & SETGID));
}

/** Can be run again after a crash. `from` may be left behind. */
export function moveFolder(from: string, to: string): void {
  if (fs.existsSync(to)) return;
  try {
    fs.renameSync(from, to);
  } catch (error) {
    if (errorCode(error) !== "EXDEV") throw error;
    const clear = () => fs.rmSync(`${to}.part`, { recursive: true, force: true });
    using _cleared = { [Symbol.dispose]: clear };
    clear();
    copyFolder(from, `${to}.part`);
    syncFileSystem(fromText(dirname(to)));
    fs.renameSync(`${to}.part`, to);
  }
}

/** Not every disk has hard links, Linux refuses one to another user's file, and macOS follows a symbolic link. */
export function tryLink(from: string, to: string): boolean {
  if (fs.lstatSync(raw(from)).isSymbolicLink()) return false;
  try {
    fs.linkSync(raw(from), raw(to));
    return true;
  } catch {
    return false;
  }
}

/** Copies a file or a link, with as much of its metadata as the user may set. */
export function copy(from: string, to: string): void {
  const stats = fs.lstatSync(raw(from));
  if (stats.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(raw(from), "buffer"), raw(to));
  else if (hasHoles(stats)) writeNew(to, wholeFile(from), { sparse: true });
  else fs.copyFileSync(raw(from), raw(to), fs.constants.COPYFILE_EXCL | fs.constants.COPYFILE_FICLONE);
  if (stats.isFile()) fs.chmodSync(raw(to), 0o600);
  copyMetadata(from, to);
  if (stats.isFile()) fs.chmodSync(raw(to), stats.mode & 0o777);
  fs.lutimesSync(raw(to), seconds(stats.atimeMs), seconds(stats.mtimeMs));
}

export function linkOrCopy(from: string, to: string): void {
  if (!tryLink(from, to)) copy(from, to);
}
