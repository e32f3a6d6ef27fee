// The names in each folder of the image. Without them, a file that a command added could not be told from one that it
// changed, and a removal would not show at all. Run as a program, this writes them while the image is built.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, parentOf, raw, stat, unlessAbsent } from "../../common/paths.ts";
import { OWN_FOLDER } from "./protocol.ts";

export const LISTING = `${OWN_FOLDER}/listing`;

/** What the engine and glovebox put in every container. */
const NOT_THE_IMAGES =
  /^\/(proc|sys|dev|\.glovebox|\.dockerenv|run\/\.containerenv|etc\/(mtab|hosts|hostname|resolv\.conf)|tmp\/glovebox)$/;

/** Gives a test for the paths that are no part of the container's own files. */
export function foreignPaths(): (path: string) => boolean {
  const mounts = readFileSync("/proc/self/mounts", "latin1").matchAll(/^\S+ (\S+)/gm);
  const unescaped = (path = "") => path.replace(/\\(\d{3})/g, (_, code) => String.fromCharCode(Number(`0o${code}`)));
  const points = new Set(mounts.map(([, path]) => unescaped(path)));
  return (path) => points.has(path) || NOT_THE_IMAGES.test(path);
}

/** Gives the names in a folder, or nothing for a path that is no folder. */
type Listing = (folder: string) => string[] | undefined;

export const listingOfDisk =
  (isLeftOut: (path: string) => boolean): Listing =>
  (folder) =>
    stat(folder || "/")?.isDirectory()
      ? readdirSync(raw(`${folder}/`), "latin1").filter((name) => !isLeftOut(join(folder, name)))
      : undefined;

/** Each folder, then its names joined by slashes, with a zero byte after both. */
export function writeListing(listing: Listing): void {
  const fields: string[] = [];
  const walk = (folder: string) => {
    const names = listing(folder);
    if (!names) return;
    fields.push(folder, names.join("/"));
    for (const name of names) walk(join(folder, name));
  };
  walk("");
  mkdirSync(parentOf(LISTING), { recursive: true });
  writeFileSync(LISTING, fields.join("\0"), "latin1");
}

export function readListing(): Listing {
  const fields = unlessAbsent(() => readFileSync(LISTING, "latin1"))?.split("\0");
  if (!fields) throw new Error("a command removed the list of the image's files");
  const folders = new Map<string | undefined, string | undefined>();
  for (let n = 0; n < fields.length; n += 2) folders.set(fields[n], fields[n + 1]);
  return (folder) => folders.get(folder)?.split("/").filter(Boolean);
}

if (import.meta.main) writeListing(listingOfDisk(foreignPaths()));
