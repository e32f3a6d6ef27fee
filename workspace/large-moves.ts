// From one view to another, `mv` copies. A large copy is compared with the user's file, so that it need not be fetched.
import { sameStamp } from "../changes/change.ts";
import { Disk, hashAt } from "../changes/disk.ts";
import { gitFolderOf } from "../changes/git.ts";
import type { Report } from "../common/transfer.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import type { Workspace } from "./workspace.ts";

const LARGE = 2 ** 20;

/** Gives an `origin` to each large new file that has the contents of a removed one. */
export async function recogniseLargeMoves({ trees }: Workspace, guest: Guest, reports: Report[]): Promise<void> {
  const large = reports.filter(
    ({ path, shape, origin }) => shape?.kind === "file" && shape.size >= LARGE && !origin && !gitFolderOf(path),
  );
  if (!large.length) return;
  const disk = new Disk();
  const taken = new Set(reports.map(({ origin }) => origin));
  const sizes = new Set(large.map(({ shape }) => shape?.size));
  const removed = reports.flatMap(({ path, shape }) => {
    const entry = shape || taken.has(path) || trees.waiting.get(path) ? undefined : trees.view.get(path);
    return entry?.kind === "file" && sizes.has(entry.size) && sameStamp(entry, disk.get(path)) ? { path, entry } : [];
  });
  const removedSizes = new Set(removed.map(({ entry }) => entry.size));
  const arrivals = large.filter(({ shape }) => removedSizes.has(shape?.size ?? 0));
  if (!arrivals.length) return;

  const hashing = guest.call("hash", { paths: arrivals.map(({ path }) => path) });
  for (const { path, entry } of removed) hashAt(path, entry);
  const sources = Map.groupBy(removed, ({ entry }) => entry.hash);
  const hashes = await hashing;
  for (const [n, report] of arrivals.entries()) report.origin = sources.get(hashes[n] ?? "")?.shift()?.path;
}
