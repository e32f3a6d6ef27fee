// Writes what glovebox sends: into the view, or into the layers while no view is mounted.
import * as fs from "node:fs";
import type { Readable } from "node:stream";
import { ancestors, list, parentOf, raw, seconds, stat } from "../../common/paths.ts";
import { splitter } from "../../common/transfer.ts";
import { type Item, MASK, UPPER } from "./protocol.ts";

function remove(path: string): void {
  const stats = stat(path);
  if (!stats) return;
  if (!stats.isDirectory()) return fs.unlinkSync(raw(path));
  empty(path);
  fs.rmdirSync(raw(path));
}

function empty(folder: string, but?: string): void {
  for (const name of list(folder)) if (name !== but) remove(`${folder}/${name}`);
}

/** Items come with each folder before what it holds. */
export async function put(root: string, items: Item[], bytes: Readable): Promise<void> {
  const take = splitter(bytes);
  const now = Date.now() / 1000;
  const made = new Set<string>();
  for (const { path, shape, fresh } of items) {
    const full = `${root}/${path}`;
    const stays = shape?.kind === "folder" && !fresh && stat(full)?.isDirectory();
    if (!stays && !made.has(parentOf(path))) remove(full);
    if (shape?.kind === "link") fs.symlinkSync(raw(shape.target ?? ""), raw(full));
    if (shape?.kind === "folder" && !stays) {
      fs.mkdirSync(raw(full), { recursive: true });
      made.add(path);
    }
    if (shape?.kind !== "file") continue;
    const fd = fs.openSync(raw(full), "wx");
    try {
      await take(shape.size, (part) => fs.writeFileSync(fd, part));
      fs.fchmodSync(fd, shape.mode);
      fs.futimesSync(fd, now, seconds(shape.mtime));
    } finally {
      fs.closeSync(fd);
    }
  }
  // Filling a folder moves its time, so folders come last.
  for (const { path, shape } of items) {
    if (!shape || shape.kind === "file") continue;
    if (shape.kind !== "link") fs.chmodSync(raw(`${root}/${path}`), shape.mode);
    fs.lutimesSync(raw(`${root}/${path}`), now, seconds(shape.mtime));
  }
}

export function prepareLayers(keep: string[], hide: string[], modes: Map<string, number>): void {
  const makeParents = (layer: string, path: string) => {
    for (const folder of ancestors(path)) {
      fs.mkdirSync(raw(`${layer}/${folder}`), { recursive: true });
      fs.chmodSync(raw(`${layer}/${folder}`), modes.get(folder) ?? 0o755);
    }
  };
  // Kept folders get new parents: the old ones may be marked as moved or as hiding what is below.
  const aside = fs.mkdtempSync(`${UPPER}/.`);
  const isFolder = (path: string) => stat(`${UPPER}/${path}`)?.isDirectory();
  const kept = keep.filter((path) => [...ancestors(path), path].every(isFolder));
  for (const [n, path] of kept.entries()) fs.renameSync(raw(`${UPPER}/${path}`), `${aside}/${n}`);
  empty(UPPER, aside.slice(parentOf(aside).length + 1));
  for (const [n, path] of kept.entries()) {
    makeParents(UPPER, path);
    fs.renameSync(`${aside}/${n}`, raw(`${UPPER}/${path}`));
  }
  fs.rmdirSync(aside);

  empty(MASK);
  if (!hide.length) return;
  // To the overlay, a character device numbered 0:0 is a whiteout: it hides its name in every layer below.
  const whiteout = `${MASK}/.${crypto.randomUUID()}`;
  const made = Bun.spawnSync(["mknod", whiteout, "c", "0", "0"]);
  if (!made.success) throw new Error(`secrets cannot be hidden: ${made.stderr}`);
  for (const path of hide) {
    makeParents(MASK, path);
    fs.linkSync(whiteout, raw(`${MASK}/${path}`));
  }
  fs.unlinkSync(whiteout);
}
