// The shared folders as the guest serves them: each a view, with its base and its upper layer mounted beside it.
import { accessSync, closeSync, constants, mkdtempSync, openSync, renameSync, rmdirSync, type Stats } from "node:fs";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { ancestors, attempt, list, parentOf, raw, stat, toText, unlessAbsent, within } from "../../common/paths.ts";
import { contents, type Shape } from "../../common/transfer.ts";
import { put, sparePathIn } from "./files.ts";
import { sealOf } from "./layers.ts";
import { openForWriting } from "./processes.ts";
import { type Calls, type FileId, type Item, layerPath, SCRATCH, type View } from "./protocol.ts";
import { Scanner } from "./scan.ts";
import { noteOwn } from "./system.ts";
import { walk } from "./unshared.ts";

type Answer<Name extends keyof Calls> = ReturnType<Calls[Name]>;

const TO_WRITE = constants.O_WRONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** The innermost folder comes first. */
let scanners: Scanner[] = [];
let liveRoots: string[] = [];
/** The way to each shared folder when it was mounted. */
let ways = new Map<string, string>();

/** The device of each folder down to a path. A link that was left in a moved folder's place is another way. */
function wayTo(path: string): string {
  const steps = [...ancestors(path), path].map(stat);
  return steps.map((stats) => stats?.isDirectory() && stats.dev).join();
}

/** A mount goes along when a folder above it is moved. No scan finds it there, so what it holds would seem removed. */
const movedRoot = (): string | undefined => ways.keys().find((path) => wayTo(path) !== ways.get(path));

const scannerOf = (path: string): Scanner | undefined => scanners.find(({ root }) => within(path, root));

/** A job may have put a folder, a socket or a pipe where the file was. */
const openFile = (path: string): number | undefined =>
  stat(path)?.isFile() ? unlessAbsent(() => openSync(raw(path), constants.O_NONBLOCK)) : undefined;

export function open(views: View[], excluded: string[]): Answer<"open"> {
  const facts = views.map(({ path, readOnly, witnesses }, n) => {
    const [view, base] = [readOnly ? layerPath("view", n) : path, layerPath("base", n)];
    // Renaming a new folder needs the same xattr as deleting an old one.
    const probe = mkdtempSync(raw(`${view}/.probe`) as never, "latin1");
    renameSync(raw(probe), raw(`${probe}d`));
    rmdirSync(raw(`${probe}d`));
    if (!witnesses) return { seal: sealOf(base), ctimes: [] };
    const found = witnesses.map((witness) => stat(base + witness.slice(path.length)));
    // With userns-remap, the user's files belong to nobody that the container knows, and this throws.
    // A view that is mounted afresh may lack the file, if a command removed it from a dependency folder.
    if (found[0]) unlessAbsent(() => accessSync(raw(view + witnesses[0]?.slice(path.length)), constants.W_OK));
    return { seal: "", ctimes: found.map((stats) => stats?.ctimeMs ?? -1) };
  });
  scanners = views.flatMap(({ path, readOnly }, n) => (readOnly ? [] : new Scanner(path, n, excluded)));
  ways = new Map(views.map(({ path }) => [path, wayTo(path)]));
  liveRoots = views.flatMap(({ path, witnesses }) => (witnesses ? path : []));
  scanners.sort((a, b) => b.root.length - a.root.length);
  return facts;
}

export function exclude(paths: string[]): null {
  for (const scanner of scanners) scanner.excluded = new Set(paths);
  return null;
}

export const mayHaveChanged = (): boolean => !!movedRoot() || scanners.some((scanner) => scanner.mayHaveChanged());

export async function scan(
  openFiles: "small" | "all",
  changedBases: string[],
): Promise<Omit<Answer<"scan">, "wasFull">> {
  const moved = movedRoot();
  if (moved) throw new Error(`the folders above ${toText(moved)} cannot be moved in the sandbox`);
  const writing = [...openForWriting()].filter(scannerOf);
  const reports = [];
  for (const scanner of scanners) {
    const base = changedBases.includes(scanner.root) ? "changed" : "intact";
    const found = await scanner.report(new Set(openFiles === "all" ? [] : writing), base);
    reports.push(found.filter(({ path }) => scannerOf(path) === scanner));
  }
  return { reports: reports.flat(), writing };
}

export async function read(paths: string[], stream: Duplex): Promise<Answer<"read">> {
  const sources = paths.map((path) => ({
    size: scannerOf(path)?.statsOf(path)?.size ?? 0,
    open: () => openFile(path),
  }));
  await pipeline(contents(sources), stream);
  return paths.filter((path) => scannerOf(path)?.hasMovedOn(path));
}

export async function write(items: Item[], stream: Duplex): Promise<Answer<"put">> {
  const missed = await put(items, stream);
  const written = items.map(({ path }) => path);
  noteOwn(written.filter((path) => scanners.length > 0 && !scannerOf(path)));
  const replaced = items.flatMap(({ path, shape, renameFrom }) => (shape?.kind !== "folder" || renameFrom ? path : []));
  const vacated = items.flatMap(({ renameFrom }) => renameFrom ?? []);
  const shapes = new Map<string, Shape | undefined>(vacated.map((path) => [path, undefined]));
  for (const { path, shape } of items) shapes.set(path, shape);
  for (const scanner of new Set(written.map(scannerOf)))
    await scanner?.forget(shapes, new Set([...replaced, ...vacated]));
  return missed;
}

function hashOf(path: string, size: number): string {
  const hasher = new Bun.SHA256();
  for (const bytes of contents([{ size, open: () => openFile(path) }])) hasher.update(bytes);
  return hasher.digest("base64");
}

export const hash = (paths: string[]): string[] => paths.map((path) => hashOf(path, stat(path)?.size ?? 0));

export function hashOriginals(files: FileId[]): Answer<"hashOriginals"> {
  return files.map(({ path, size, mtime }) => {
    const scanner = scannerOf(path);
    // A live base has only the host's present version.
    if (!scanner || liveRoots.includes(scanner.root)) return null;
    const original = scanner.inBase(path);
    const stats = stat(original);
    return stats?.isFile() && stats.size === size && Math.abs(stats.mtimeMs - mtime) < 1
      ? hashOf(original, size)
      : null;
  });
}

/** Every file that commands wrote where no scan looks: in a dependency folder, or under one of `places`. */
function* unscannedFiles(places: string[], unshared: string[]): Generator<[string, Stats]> {
  const isUnshared = new Set(unshared);
  for (const scanner of scanners) {
    for (const folder of scanner.excluded) {
      if (scannerOf(folder) !== scanner || isUnshared.has(folder) || !scanner.isWritten(folder)) continue;
      for (const [path, stats] of scanner.differences(folder)) if (stats?.isFile()) yield [path, stats];
    }
  }
  for (const [path, stats] of walk(places)) if (stats.isFile()) yield [path, stats];
}

export function lastUnscannedWrite(): number {
  // The system's own folders are large, and no build keeps its state there.
  const tops = list("").filter((name) => !/^(usr|var|etc|\.glovebox)$/.test(name));
  return unscannedFiles([...tops.map((name) => `/${name}`), "/var/tmp"], [])
    .filter(([path]) => !within(path, SCRATCH))
    .reduce((last, [, { ctimeMs }]) => Math.max(last, ctimeMs), 0);
}

export function findCopies(
  files: { size: number; hash?: string }[],
  places: string[],
  unshared: string[],
): Answer<"findCopies"> {
  const bySize = Map.groupBy(files.entries(), ([, { size }]) => size);
  const found: (string | null)[] = files.map(() => null);
  for (const [path, { size }] of unscannedFiles(places, unshared)) {
    let hash: string | undefined;
    for (const [n, wanted] of bySize.get(size) ?? []) {
      if (wanted.hash) hash ??= hashOf(path, size);
      if (!wanted.hash || wanted.hash === hash) found[n] = path;
    }
  }
  return found;
}

/** Gives folders data of their own where they still read the base's, so that they can be kept over another base. */
export function detach(folders: string[], hasJobs: boolean): null {
  for (const folder of folders) {
    const scanner = scannerOf(folder);
    const found = scanner?.isWritten(folder) ? [...scanner.differences(folder)] : [];
    const files = found.filter(([path, stats]) => stats?.isFile() && scanner?.mayReadFromBase(path, stats));
    // A job may be at work in the folder, which must then stay in place. The overlay copies a file that is opened to write.
    if (hasJobs) for (const [path] of files) attempt(() => closeSync(openSync(raw(path), TO_WRITE)));
    else if (files.length) replaceByCopy(folder);
  }
  return null;
}

function replaceByCopy(folder: string): void {
  const script = 'if cp -a "$0" "$1"; then rm -rf "$0" && mv -T "$1" "$0"; else rm -rf "$1"; fi';
  Bun.spawnSync(["sh", "-c", script, toText(folder), toText(sparePathIn(parentOf(folder)))]);
}
