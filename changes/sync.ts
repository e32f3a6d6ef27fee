// Gets what was written onto the disk, so that it outlasts a power failure.
import { closeSync, constants, fsyncSync, openSync, renameSync } from "node:fs";
import { errorCode, fromText, parentOf, raw } from "../common/paths.ts";
import { save } from "../common/state.ts";
import { isLinux, linux, macOS } from "./libc.ts";

/** Beyond this many paths, one call for the whole file system is quicker than one for each. */
const FEW = 48;

function withOpen(path: string, use: (fd: number) => void): void {
  const fd = openSync(raw(path || "/"), constants.O_NOFOLLOW | constants.O_NONBLOCK);
  using _closed = { [Symbol.dispose]: () => closeSync(fd) };
  use(fd);
}

/** Returns false if the user may not open it. */
function syncOne(path: string): boolean {
  try {
    withOpen(path, fsyncSync);
  } catch (error) {
    if (errorCode(error) === "EACCES") return false;
    // A link, or a path that has gone, is synced with its folder. Some disks cannot sync a folder.
    if (!["ELOOP", "ENOENT", "ENOTDIR", "EINVAL", "ENOTSUP"].includes(errorCode(error) ?? "")) throw error;
  }
  return true;
}

export function syncFileSystem(folder: string): void {
  if (!isLinux) macOS().sync();
  else
    withOpen(folder, (fd) => {
      if (linux().syncfs(fd) < 0) throw new Error("the disk did not take what was written");
    });
}

/** Syncs files and folders. `fileSystems` has a folder on each file system that they are on. */
export function sync(paths: string[], fileSystems: string[]): void {
  const distinct = [...new Set(paths)];
  if (distinct.length > FEW || !distinct.every(syncOne)) for (const folder of fileSystems) syncFileSystem(folder);
}

/** After a power failure, the file is whole: the old version or, once this has returned, the new one. */
export function saveDurably(file: string, value: object): void {
  save(`${file}.next`, value);
  syncOne(fromText(`${file}.next`));
  renameSync(`${file}.next`, file);
  syncOne(parentOf(fromText(file)));
}
