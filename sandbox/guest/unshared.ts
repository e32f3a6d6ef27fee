// What commands write in places of the user's that are not shared. It stays in the container.
import { mkdirSync, readFileSync, type Stats, writeFileSync } from "node:fs";
import { join, parentOf, raw, stat, toText, unlessAbsent } from "../../common/paths.ts";
import { remove } from "./files.ts";
import { type Calls, isToolStore, OWN_FOLDER } from "./protocol.ts";
import { namesIn } from "./reach.ts";

/** Each command ends with a look at this many paths at most, the shallowest first. */
const MOST_WATCHED = 400;
const ASIDE = `${OWN_FOLDER}/aside`;
/** Each path that was set aside, as it was then. It is in a file because the guest restarts before the report. */
const ORIGINALS = `${OWN_FOLDER}/originals`;

let places: string[] = [];
let seen = new Map<string, string>();

/** Breadth first. It enters nothing that is mounted there, such as a shared folder. */
export function* walk(tops: string[]): Generator<[string, Stats]> {
  const paths = new Set(tops);
  for (const path of paths) {
    const stats = stat(path);
    if (!stats || isToolStore(path)) continue;
    if (stats.isDirectory() && stats.dev !== stat(`${parentOf(path)}/`)?.dev) continue;
    yield [path, stats];
    if (stats.isDirectory()) for (const name of namesIn(path)) paths.add(join(path, name));
  }
}

const FOLDER = "folder";
const stampOf = (stats: Stats): string => (stats.isDirectory() ? FOLDER : `${stats.ctimeMs} ${stats.size}`);

const look = (): [string, string][] =>
  walk(places)
    .take(MOST_WATCHED)
    .map(([path, stats]): [string, string] => [path, stampOf(stats)])
    .toArray();

const isNews = ([path, stamp]: [string, string]): boolean => seen.get(path) !== stamp;

export const mayHaveChanged = (): boolean => look().some(isNews);

export function strays(watched: string[]): ReturnType<Calls["strays"]> {
  places = watched;
  const now = look();
  const news = now.filter(isNews).map(([path, stamp]) => ({ path, isFolder: stamp === FOLDER }));
  seen = new Map(now);
  return news;
}

function copy(from: string, to: string): void {
  Bun.spawnSync(["cp", "--archive", "--one-file-system", "--no-target-directory", toText(from), toText(to)]);
}

type Original = Pick<Stats, "ctimeMs" | "mtimeMs" | "size">;

export const originals = (): Map<string, Original> =>
  new Map(JSON.parse(unlessAbsent(() => readFileSync(ORIGINALS, "utf8")) ?? "[]"));

export function setAside(folder: string, ways: string[]): string[] {
  mkdirSync(raw(ASIDE + parentOf(folder)), { recursive: true });
  copy(folder, ASIDE + folder);
  // A copy has a new ctime, so what the image brought would seem to be this run's work.
  const [noted, paths] = [originals(), [folder]];
  for (const path of paths) {
    const stats = stat(path);
    if (!stats) continue;
    noted.set(path, { ctimeMs: stats.ctimeMs, mtimeMs: stats.mtimeMs, size: stats.size });
    if (stats.isDirectory()) for (const name of namesIn(path, ASIDE + path)) paths.push(join(path, name));
  }
  writeFileSync(ORIGINALS, JSON.stringify([...noted]));
  return paths.slice(1).filter((path) => [folder, ...ways].includes(parentOf(path)));
}

export function bringBack(paths: { path: string; to: string }[]): null {
  for (const { path, to } of paths) {
    // A folder that an old mirror lacks is pushed only later.
    mkdirSync(raw(parentOf(to)), { recursive: true });
    copy(ASIDE + path, to);
  }
  remove(ASIDE);
  return null;
}
