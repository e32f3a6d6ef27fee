// Packs what is to be kept of the container's own files: all that differs from the image that glovebox built, whether
// this run wrote it or an earlier one.
import { closeSync, openSync, readFileSync, readSync, writeFileSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { ancestors, nameOf, parentOf, raw, stat, toText, unlessAbsent } from "../../common/paths.ts";
import type { Stream } from "./channel.ts";
import { foreignPaths, LISTING, listingOfDisk, readListing, writeListing } from "./listing.ts";
import { type Calls, isTemporary, OWN_FOLDER } from "./protocol.ts";
import { differences } from "./system.ts";

/** What the environment that this container started from had written and removed. */
const KEPT = `${OWN_FOLDER}/kept`;

/** Downloads that a package manager has unpacked, what was typed, and the guest itself. */
const NEVER_KEPT = [
  /^\/opt\/glovebox(\/|$)|^\/run\/.*\.(pid|sock)$/s,
  /^\/var\/cache\/apt\/archives\/.*\.deb$|\/\.cache\/pip(\/|$)|\/\.npm\/_(cacache|logs)(\/|$)/s,
  // It holds the authorities that the user trusts today, and each run adds those afresh.
  /^\/etc\/ssl\/certs\/ca-certificates\.crt$/,
  /\/\.(\w+_history|viminfo|lesshst)$/,
];

function holdsAny(path: string, secrets: Buffer[]): boolean {
  if (!secrets.length || !stat(path)?.isFile()) return false;
  const overlap = Math.max(...secrets.map(({ length }) => length));
  const [fd, buffer] = [openSync(raw(path), "r"), Buffer.allocUnsafe(2 ** 20 + overlap)];
  try {
    for (let at = 0; ; at += 2 ** 20) {
      const bytes = buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, at));
      if (secrets.some((secret) => bytes.includes(secret))) return true;
      if (bytes.length < buffer.length) return false;
    }
  } finally {
    closeSync(fd);
  }
}

let packed: string[] = [];

export function choose({ since, home, secrets }: Parameters<Calls["choose"]>[0]): ReturnType<Calls["choose"]> {
  const earlier = JSON.parse(unlessAbsent(() => readFileSync(KEPT, "utf8")) ?? "{}");
  const [written, removed] = [new Set<string>(earlier.written), new Set<string>(earlier.removed)];
  for (const { path, status } of differences(since)) {
    (status === "deleted" ? removed : written).add(path);
    // It would still seem to be there if a link has taken the place of a folder above it.
    if (status === "deleted") written.delete(path);
  }

  const isForeign = foreignPaths();
  // Where a mount covers what was kept before, the path leads to the user's own file, or to nothing.
  const mountOver = (path: string) => [...ancestors(path), path].find(isForeign);
  const covered = new Set(written.values().filter(mountOver));
  const mounts = new Set([...covered].flatMap((path) => mountOver(path) ?? []));
  const isLeftOut = (path: string) =>
    isForeign(path) || isTemporary(path, home) || NEVER_KEPT.some((pattern) => pattern.test(path));
  const needles = secrets.map((secret) => Buffer.from(secret));
  const present = [...written.difference(covered)].filter(
    (path) => !isLeftOut(path) && stat(path) && !stat(path)?.isSocket(),
  );
  const withheld = new Set(present.filter((path) => holdsAny(path, needles)));
  const kept = new Set(present).difference(withheld);
  const gone = [...removed].filter((path) => !isLeftOut(path) && !removed.has(parentOf(path)));

  writeFileSync(KEPT, JSON.stringify({ written: [...kept, ...covered], removed: gone }));
  // Where a change to one of the image's files is not kept, the file itself still is.
  const namesBefore = readListing();
  const isAdded = (path: string) => isNewSince(path, since) && !namesBefore(parentOf(path))?.includes(nameOf(path));
  const namesNow = listingOfDisk(
    (path) => !mounts.has(path) && (isForeign(path) || (!kept.has(path) && isAdded(path))),
  );
  writeListing((folder) => (mountOver(folder) ? namesBefore(folder) : namesNow(folder)));
  packed = [...[...kept].sort(), KEPT, LISTING];
  return {
    kept: [...kept, ...covered],
    removed: gone.map(toText),
    covered: [...mounts].map(toText),
    withheld: [...withheld],
  };
}

const isNewSince = (path: string, since: number): boolean => (stat(path)?.ctimeMs ?? 0) >= since;

/** Sends what was chosen, as a tar archive. */
export async function pack(line: Stream): Promise<null> {
  const options = ["--numeric-owner", "--no-recursion", "--null", "--files-from=-"];
  const names = raw(packed.map((path) => `.${path}\0`).join(""));
  const tar = Bun.spawn(["tar", "--create", "--file=-", ...options], { cwd: "/", stdin: names, stderr: "pipe" });
  const [, said] = await Promise.all([pipeline(tar.stdout, line, { end: false }), tar.stderr.text()]);
  if (await tar.exited) throw new Error(said.trim().split("\n")[0]);
  return null;
}
