// Engines cannot put a quota on a volume, so the guest watches the disk itself.
import { lstatSync, statfsSync } from "node:fs";
import { list, raw } from "../../common/paths.ts";
import { layerPath, type View } from "./protocol.ts";

const RESERVE = 2 ** 29;
const SLACK = 2 ** 26;
/** A file system refuses writes a little before its last block is used. */
const FULL = 2 ** 24;
const ELSEWHERE = /^(proc|sys|dev|\.glovebox|root|tmp)$/;

function free(): number {
  const { bavail, bsize } = statfsSync(layerPath("upper", 0));
  return bavail * bsize;
}

function isFull(): boolean {
  const { bavail, bsize, files, ffree } = statfsSync(layerPath("upper", 0));
  // A file system that has no fixed number of inodes gives 0 for both of their counts.
  return bavail * bsize < FULL || (files > 0 && ffree === 0);
}

let wasSeenFull = false;

/** Whether writes may have failed for want of room, since `takeWasFull` last answered. */
export const wasFull = (): boolean => wasSeenFull || isFull();

export function takeWasFull(): boolean {
  const answer = wasFull();
  wasSeenFull = false;
  return answer;
}

/** Stops counting at `enough`, since the disk goes on filling meanwhile. */
function writtenSince(time: number, enough: number, views: View[]): number {
  const likeliestLast = [
    ...list("/")
      .filter((name) => !ELSEWHERE.test(name))
      .map((name) => `/${name}`),
    "/root",
    "/tmp",
    ...views.map((_, n) => layerPath("upper", n)),
  ];
  let written = 0;
  for (let path = likeliestLast.pop(); path && written <= enough; path = likeliestLast.pop()) {
    if (views.some((view) => view.path === path)) continue;
    try {
      const stats = lstatSync(raw(path));
      if (stats.isDirectory()) for (const name of list(path)) likeliestLast.push(`${path}/${name}`);
      else if (stats.ctimeMs >= time) written += stats.blocks * 512;
    } catch {
      // It has just gone, or belongs to a user that a rootless engine does not have.
    }
  }
  return written;
}

/** Calls `stop` when the sandbox has written more than `limit` bytes, or is about to fill the engine's disk. */
export function watchDisk(limit: number, views: View[], stop: () => Promise<void>): void {
  const since = Date.now();
  let measureBelow = Math.min(free() - SLACK, Math.max(free() - limit, RESERVE));
  let measured = 0;
  setInterval(async () => {
    wasSeenFull = wasFull();
    if (free() >= measureBelow) return;
    // Others share the disk: free space only says when to count.
    const written = writtenSince(since, Math.max(free() < RESERVE ? 0 : limit, measured + SLACK), views);
    if (written > measured + SLACK / 2 && (written > limit || free() < RESERVE)) await stop();
    measured = written;
    measureBelow = free() - Math.max(SLACK, Math.min(limit - written, free() - RESERVE));
  }, 100);
}
