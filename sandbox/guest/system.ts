// Finds what commands did to the container's own files: all but the shared folders. The engine can say that too, but
// takes seconds over it.
import { readFileSync, readlinkSync, type Stats, statfsSync } from "node:fs";
import { resolve } from "node:path";
import { join, list, raw, stat } from "../../common/paths.ts";
import { foreignPaths, readListing } from "./listing.ts";
import { MOST_SYSTEM_FILES, type SystemChanges, type SystemFile } from "./protocol.ts";
import { namesIn } from "./reach.ts";
import { originals } from "./unshared.ts";

const OVERLAYFS_SUPER_MAGIC = 0x794c7630;
export const HOSTS = "/etc/hosts";

/** What glovebox itself wrote, each with its ctime then. */
const own = new Map<string, number | undefined>();

export function noteOwn(paths: string[]): void {
  for (const path of paths) own.set(path, stat(path)?.ctimeMs);
}

const isOwn = (path: string, stats?: Stats): boolean => own.has(path) && own.get(path) === stats?.ctimeMs;

interface Difference extends SystemFile {
  isFolder: boolean;
}

/**
 * Everything written or removed since a time by the engine's clock, each folder before what it holds. No program can
 * set a ctime back. An overlay copies up every folder above a write, so an older folder need not be entered.
 */
export function* differences(since: number): Generator<Difference> {
  const [isForeign, namesBefore] = [foreignPaths(), readListing()];
  const isOverlay = statfsSync("/").type === OVERLAYFS_SUPER_MAGIC;

  function* removed(path: string): Generator<Difference> {
    const names = namesBefore(path);
    yield { path, status: "deleted", isFolder: !!names };
    for (const name of names ?? []) yield* removed(join(path, name));
  }

  function* within(folder: string): Generator<Difference> {
    const [before, now] = [new Set(namesBefore(folder)), new Set(namesIn(folder))];
    for (const name of before.difference(now)) yield* removed(join(folder, name));
    for (const name of now) {
      const path = join(folder, name);
      const stats = isForeign(path) ? undefined : stat(path);
      if (!stats) continue;
      const isFolder = stats.isDirectory();
      const isWritten = stats.ctimeMs >= since;
      if (isWritten && (isFolder || !isOwn(path, stats)))
        yield { path, status: before.has(name) ? "modified" : "added", isFolder };
      if (isFolder && (isWritten || !isOverlay)) yield* within(path);
      else if (!isFolder) for (const name of namesBefore(path) ?? []) yield* removed(join(path, name));
    }
  }

  yield* within("");
}

/** A view shows nothing that is not shared, so all that is at such a path was added, or else copied from the image. */
function* writtenAt(tops: string[], since: number): Generator<Difference> {
  const [isForeign, paths] = [foreignPaths(), new Set(tops)];
  const fromImage = new Map(
    originals()
      .entries()
      .filter(([, { ctimeMs }]) => ctimeMs < since),
  );
  for (const path of paths) {
    const stats = isForeign(path) ? undefined : stat(path);
    if (!stats) continue;
    const old = fromImage.get(path);
    if (old?.mtimeMs !== stats.mtimeMs || old.size !== stats.size)
      yield { path, status: old ? "modified" : "added", isFolder: stats.isDirectory() };
    if (stats.isDirectory()) for (const name of namesIn(path)) paths.add(join(path, name));
  }
}

const textOf = (path: string): string => (stat(path)?.isFile() ? readFileSync(raw(path), "latin1") : "");

/** The paths that newly written records of packages list. */
function listedBy(files: SystemFile[]): Record<"apt" | "pip", Set<string>> {
  const records = (pattern: RegExp) => files.map(({ path }) => path).filter((path) => pattern.test(path));
  // Debian's records may still name /bin and /lib, which are links into /usr.
  const apt = records(/^\/var\/lib\/dpkg\/info\/.*\.list$/).flatMap((record) =>
    textOf(record)
      .replace(/^(?=\/(s?bin|lib\w*)\/)/gm, "/usr")
      .split("\n"),
  );
  const pip = records(/\.dist-info\/RECORD$/).flatMap((record) =>
    textOf(record)
      .split("\n")
      .map((line) => resolve(record, "../..", line.split(",")[0] ?? "")),
  );
  return { apt: new Set(apt), pip: new Set(pip) };
}

const isNpmLink = (path: string): boolean =>
  path.includes("/bin/") &&
  !!stat(path)?.isSymbolicLink() &&
  readlinkSync(raw(path)).startsWith("../lib/node_modules/");

export function systemChanges(since: number, inViews: string[]): SystemChanges {
  const files: SystemFile[] = [];
  let unlisted = 0;
  const isEmpty = (path: string) => !list(path).length && !own.has(path);
  for (const { path, status, isFolder } of Iterator.concat(differences(since), writtenAt(inViews, since))) {
    if (isFolder && !(status === "added" && isEmpty(path))) continue;
    if (files.length < MOST_SYSTEM_FILES) files.push({ path: isFolder ? `${path}/` : path, status });
    else unlisted++;
  }
  // It is the engine's, so the walk passes it by.
  if (!isOwn(HOSTS, stat(HOSTS))) files.push({ path: HOSTS, status: "modified" });
  const listed = listedBy(files);
  for (const file of files)
    file.manager = (["apt", "pip"] as const).find((manager) => listed[manager].has(file.path.replace(/\/$/, "")));
  for (const file of files) if (isNpmLink(file.path)) file.manager ??= "npm";
  const automatic = textOf("/var/lib/apt/extended_states").match(/(?<=^Package: ).*(?=\n.*\nAuto-Installed: 1)/gm);
  return { files, unlisted, automatic: automatic ?? [] };
}
