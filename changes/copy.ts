// The cheapest faithful copy or move that the disks involved allow.
import * as fs from "node:fs";
import { errorCode, seconds } from "../common/paths.ts";

export function copyFolder(from: string, to: string): void {
  const copy = Bun.spawnSync(["cp", "-a", from, to]);
  if (!copy.success) throw new Error(copy.stderr.toString().trim());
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
    fs.renameSync(`${to}.part`, to);
  }
}

export function linkOrCopy(from: Buffer, to: Buffer): void {
  const stats = fs.lstatSync(from);
  // On macOS, link() follows a symbolic link.
  if (stats.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(from, "buffer"), to);
  else
    try {
      fs.linkSync(from, to);
      return;
    } catch {
      // Not every disk has hard links, and Linux refuses one to another user's file.
      fs.copyFileSync(from, to, fs.constants.COPYFILE_EXCL | fs.constants.COPYFILE_FICLONE);
    }
  fs.lutimesSync(to, seconds(stats.atimeMs), seconds(stats.mtimeMs));
}
