// The overlay moves a file or folder without its data, which stays in the lower layer under the old name.
// Once the host has applied that name's removal, the data is gone. These functions copy it up in time.
import { closeSync, openSync, readdirSync, type Stats, statSync, utimesSync } from "node:fs";
import { list, raw, seconds, stat, toText, unlessAbsent } from "../../common/paths.ts";
import { UPPER, VIEW } from "./protocol.ts";

/** Without data a file has no blocks, or one for its xattrs, which makes a small one look whole. */
export const mayBeHollow = (upper: Stats): boolean => upper.isFile() && upper.size > 0 && upper.blocks <= 8;

/** Returns false if the file is running, or has just gone. */
export function copyUp(path: string, { atimeMs, mtimeMs }: Stats): boolean {
  const file = raw(`${VIEW}/${path}`);
  try {
    closeSync(openSync(file, "r+"));
    // The kernel stamps that copy with the present time.
    if (statSync(file).mtimeMs !== mtimeMs) utimesSync(file, seconds(atimeMs), seconds(mtimeMs));
    return true;
  } catch {
    return false;
  }
}

const REMAKE = 'cp -a "$0" "$0.copy" && rm -rf "$0" && mv "$0.copy" "$0"';
export const copyUpFolder = (path: string): unknown => Bun.spawnSync(["sh", "-c", REMAKE, toText(`${VIEW}/${path}`)]);

/** Copies up whatever has been moved into a folder of a tree, or below it, since a time. */
export function copyUpArrivals(folder: string, since: number, isMoved: (path: string, upper: Stats) => unknown): void {
  const at = `${UPPER}/${folder}`;
  if ((stat(at)?.ctimeMs ?? 0) < since) {
    const entries = unlessAbsent(() => readdirSync(raw(at), { encoding: "latin1", withFileTypes: true }));
    for (const entry of entries ?? [])
      if (entry.isDirectory()) copyUpArrivals(`${folder}/${entry.name}`, since, isMoved);
    return;
  }
  for (const path of list(at).map((name) => `${folder}/${name}`)) {
    const upper = stat(`${UPPER}/${path}`);
    if (upper && mayBeHollow(upper) && upper.ctimeMs >= since) copyUp(path, upper);
    if (!upper?.isDirectory()) continue;
    if (upper.ctimeMs >= since && isMoved(path, upper)) copyUpFolder(path);
    else copyUpArrivals(path, since, isMoved);
  }
}
