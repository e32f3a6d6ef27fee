// Things to put in a container, with their contents.
import { openSync, statSync } from "node:fs";
import { withoutCredentials } from "../changes/git.ts";
import type { Project } from "../changes/project.ts";
import type { Source } from "../common/transfer.ts";
import type { Item } from "./guest/protocol.ts";

export type Parcel = Item & { source?: Source };

export const folderItem = (path: string): Parcel => ({
  path,
  shape: { kind: "folder", mode: 0o755, size: 0, mtime: Date.now() },
});

export function textItem(path: string, text: string): Parcel {
  const bytes = Buffer.from(text);
  return {
    path,
    shape: { kind: "file", mode: 0o644, size: bytes.length, mtime: Date.now() },
    source: { size: bytes.length, open: () => bytes },
  };
}

export function fileItem(path: string, file: string): Parcel {
  const { size, mtimeMs } = statSync(file);
  return {
    path,
    shape: { kind: "file", mode: 0o644, size, mtime: mtimeMs },
    source: { size, open: () => openSync(file, "r") },
  };
}

/** Git cannot work without its settings, so ones that hold credentials are replaced rather than hidden. */
export const cleanedConfig = (project: Project, path: string): Parcel =>
  textItem(path, withoutCredentials(project.read(path)));
