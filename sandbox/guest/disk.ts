// Engines cannot put a quota on a volume, so the guest watches the disk itself.
import { lstatSync, statfsSync } from "node:fs";
import { list, raw } from "./paths.ts";
import { UPPER } from "./protocol.ts";

const RESERVE = 2 ** 29;
const SLACK = 2 ** 26;
const NOT_ON_DISK = /^\/(proc|sys|dev|workspace|\.glovebox)$/;

function free(): number {
  const { bavail, bsize } = statfsSync(UPPER);
  return bavail * bsize;
}

function writtenSince(time: number, path: string): number {
  const stats = lstatSync(raw(path || "/"), { throwIfNoEntry: false });
  if (!stats || NOT_ON_DISK.test(path)) return 0;
  if (!stats.isDirectory()) return stats.ctimeMs >= time ? stats.blocks * 512 : 0;
  return list(path || "/").reduce((sum, name) => sum + writtenSince(time, `${path}/${name}`), 0);
}

/** Calls `stop` when the sandbox has written more than `limit` bytes, or is about to fill the engine's disk. */
export function watchDisk(limit: number, stop: () => Promise<void>): void {
  const since = Date.now();
  let measureBelow = Math.min(free() - SLACK, Math.max(free() - limit, RESERVE));
  let measured = 0;
  setInterval(async () => {
    if (free() >= measureBelow) return;
    // Others share the disk: free space only says when to count.
    const written = writtenSince(since, UPPER) + writtenSince(since, "");
    if (written > measured + SLACK / 2 && (written > limit || free() < RESERVE)) await stop();
    measured = written;
    measureBelow = free() - Math.max(SLACK, Math.min(limit - written, free() - RESERVE));
  }, 100);
}
