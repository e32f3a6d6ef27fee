// Works on the layers under a view. That is done in a helper container, while no view has them mounted.
import * as fs from "node:fs";
import { ancestors, nameOf, raw, stat } from "../../common/paths.ts";
import { empty } from "./files.ts";
import { type Calls, type Layers, layerPath } from "./protocol.ts";

/**
 * A digest of a mirror: the size and the newest ctime under each name at its top. Nothing in it can change, come or go
 * without a ctime moving. The top's own is left out, as engines may set its owner on each mount.
 */
export function sealOf(mirror: string): string {
  const measure = ["du", "-0abl", "--max-depth=1", "--time=ctime", "--time-style=+%s.%N", "."];
  const { stdout, stderr, success } = Bun.spawnSync(measure, { cwd: mirror });
  if (!success) throw new Error(`the mirror cannot be read: ${stderr}`);
  const lines = stdout.toString("latin1").split("\0");
  return Bun.SHA256.hash(
    lines
      .filter((line) => !line.endsWith("\t."))
      .sort()
      .join("\0"),
    "base64",
  );
}

export function openMirror(seal: string | undefined): ReturnType<Calls["openMirror"]> {
  const mirror = layerPath("base", 0);
  const kept = seal !== undefined && sealOf(mirror) === seal;
  if (!kept) empty(mirror);
  const { bavail, bsize } = fs.statfsSync(mirror);
  return { kept, freeBytes: bavail * bsize, hasSource: !!stat(layerPath("source", 0)) };
}

/** Empties a view's upper layer but for `keep`, and masks `hide`. Paths are from the shared folder's top. */
export function resetLayers({ index, keep, hide, mountPoints, modes }: Layers): void {
  const [upper, mask] = [layerPath("upper", index), layerPath("mask", index)];
  const modeOf = new Map(modes);
  const makeParents = (layer: string, path: string) => {
    for (const folder of ancestors(path)) {
      fs.mkdirSync(raw(layer + folder), { recursive: true });
      fs.chmodSync(raw(layer + folder), modeOf.get(folder) ?? 0o755);
    }
  };
  // Kept folders get new parents: the old ones may be marked as moved or as hiding what is below.
  const aside = fs.mkdtempSync(`${upper}/.`);
  const isFolder = (path: string) => stat(upper + path)?.isDirectory();
  // A character device is a whiteout.
  const isWritten = (path: string) => stat(upper + path)?.isCharacterDevice() === false;
  const kept = keep.filter((path) => ancestors(path).every(isFolder) && isWritten(path));
  for (const [n, path] of kept.entries()) fs.renameSync(raw(upper + path), `${aside}/${n}`);
  empty(upper, nameOf(aside));
  for (const [n, path] of kept.entries()) {
    makeParents(upper, path);
    fs.renameSync(`${aside}/${n}`, raw(upper + path));
  }
  fs.rmdirSync(aside);
  // The engine cannot make these in a view that is read-only.
  for (const path of mountPoints) makeParents(upper, `${path}/.`);

  empty(mask);
  if (!hide.length) return;
  // To the overlay, a character device numbered 0:0 is a whiteout: it hides its name in every layer below.
  const whiteout = `${mask}/.${crypto.randomUUID()}`;
  const made = Bun.spawnSync(["mknod", whiteout, "c", "0", "0"]);
  if (!made.success) throw new Error(`secrets cannot be hidden: ${made.stderr}`);
  for (const path of hide) {
    makeParents(mask, path);
    fs.linkSync(whiteout, raw(mask + path));
  }
  fs.unlinkSync(whiteout);
}
