// Things to put in a container, with their contents.
import { openSync, statSync } from "node:fs";
import type { Shape, Source } from "../common/transfer.ts";
import type { Item } from "./guest/protocol.ts";

/** `source` is read only if the guest cannot rename or copy the file. */
export type Upload = Item & { source?: Source };

/** To the guest, a dependency folder is a folder like any other. */
export function shapeOf({ kind, mode, size, mtime, target }: Omit<Shape, "kind"> & { kind: string }): Shape {
  return { kind: kind === "file" || kind === "link" ? kind : "folder", mode, size, mtime, target };
}

export const folderUpload = (path: string): Upload => ({
  path,
  shape: { kind: "folder", mode: 0o755, size: 0, mtime: Date.now() },
});

export function textUpload(path: string, text: string): Upload {
  const bytes = Buffer.from(text);
  return {
    path,
    shape: { kind: "file", mode: 0o644, size: bytes.length, mtime: Date.now() },
    source: { size: bytes.length, open: () => bytes },
  };
}

export function fileUpload(path: string, file: string): Upload {
  const { size, mtimeMs } = statSync(file);
  return {
    path,
    shape: { kind: "file", mode: 0o644, size, mtime: mtimeMs },
    source: { size, open: () => openSync(file, "r") },
  };
}
