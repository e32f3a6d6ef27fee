// The sandbox sees no owners, ACLs or attributes, so a new file cannot take them along from the one that it was made of,
// as it does with `cp -a a b` or `mv a b; sed -i … b`. Its original is found by its contents instead.

import type { Source } from "../common/transfer.ts";
import { type Change, type Entry, isLeaf, sameStamp, sameTime, sourcesOf } from "./change.ts";
import { entryAt, hashAt, readAll, sourceAt, unlessDenied } from "./disk.ts";
import { gitFolderOf } from "./git.ts";
import { hasOwnMetadata } from "./metadata.ts";
import { followerOf } from "./moves.ts";
import type { Project } from "./project.ts";
import type { Draft } from "./record.ts";
import type { Trees } from "./trees.ts";

/** Files are compared by this much of their beginnings. */
const SAMPLE = 4096;
/** As with git's renames, half must be the same. */
const LIKENESS = 0.5;
/** What more files than this have in common does not tell them apart. */
const COMMON = 8;
/** A removed file is looked up by this many of its word pairs, so that any number of files fit in memory. */
const INDEXED = 64;

type Arrival = Change & { after: Entry };

const isArrival = (change: Change): change is Arrival =>
  change.after?.kind === "file" && !change.from && !gitFolderOf(change.path);
const removesFile = ({ before, after }: Change): boolean => before?.kind === "file" && !after;

export function findOriginals(project: Project, trees: Trees, fresh: Change[], drafts: Map<string, Draft>): void {
  const arrivals = fresh.filter(isArrival);
  findCopied(
    trees,
    arrivals.filter(({ justWritten, metadataFrom }) => !justWritten && !metadataFrom),
  );
  // A file that took the place of another may be its next version, or may have come from elsewhere.
  const isUnknown = ({ path, metadataFrom }: Change) =>
    !metadataFrom || (metadataFrom === path && !drafts.get(path)?.report?.formerly);
  findEdited(project, trees, fresh, arrivals.filter(isUnknown));
}

/** A copy that kept the time of a file was meant to keep the rest too. */
function findCopied({ host }: Trees, arrivals: Arrival[]): void {
  const sizes = new Set(arrivals.map(({ after }) => after.size));
  const wanted = Map.groupBy(arrivals, ({ after }) => `${after.hash} ${after.mode}`);
  const seconds = new Set(arrivals.map(({ after }) => Math.round(after.mtime / 1000)));
  const mayBeIt = ({ kind, size, mtime }: Entry) =>
    kind === "file" && sizes.has(size) && seconds.has(Math.round(mtime / 1000));
  for (const path of arrivals.length ? host.pathsWhere(mayBeIt) : []) {
    const entry = host.get(path) as Entry;
    if (!sameStamp(entry, entryAt(path)) || !hasOwnMetadata(path)) continue;
    hashAt(path, entry);
    const copies = wanted.get(`${entry.hash} ${entry.mode}`) ?? [];
    for (const copy of copies)
      if (sameTime(copy.after, entry) && !copy.metadataFrom) Object.assign(copy, { metadataFrom: path, isCopy: true });
  }
}

/** Pairs each new file with the one that it is most like, of those that the same command removed. */
function findEdited(project: Project, { waiting }: Trees, fresh: Change[], arrivals: Arrival[]): void {
  const removals = arrivals.length ? fresh.filter(removesFile) : [];
  if (!removals.length) return;
  const moved = sourcesOf(waiting.all());
  const mayLoseMetadata = arrivals.some(({ metadataFrom }) => metadataFrom && hasOwnMetadata(metadataFrom));
  const candidates = removals.filter(({ path }) => !moved.has(path) && (mayLoseMetadata || hasOwnMetadata(path)));
  for (const [change, removal] of mostAlike(project, arrivals, candidates)) change.metadataFrom = removal.path;
}

/** Some moves are a removal and a new path. Gives each of the `written` ones with its old name, if `others` has that. */
export function oldNamesOf(project: Project, written: Change[], others: Change[]): [Change, Change][] {
  const arrivals = written.filter(
    (change) => (isArrival(change) || change.after?.kind === "link") && !change.isCopy && !project.keptVersion(change),
  );
  if (!arrivals.length) return [];
  // One whose old name is among the `written` too must not be given another's.
  const all = [...written, ...others];
  const moved = sourcesOf(all);
  const left = all.filter(({ path, before }) => isLeaf(before) && !moved.has(path));
  const removals = left.filter(({ after }) => !after);
  const follow = followerOf(all);
  // Another file may have taken the old name, so that counts here too.
  const byPath = new Map(left.map((change) => [change.path, change]));
  const byNewPath = new Map(removals.map((removal) => [follow(removal.path), removal]));
  const byTarget = Map.groupBy(removals, ({ before }) => before?.target);
  const alike = new Map([
    ...movedAndReplaced(project, arrivals.filter(isArrival), left),
    ...mostAlike(project, arrivals.filter(isArrival), removals.filter(removesFile)),
  ]);
  const isOther = new Set(others);
  return arrivals.flatMap((change) => {
    const { path, before, after, metadataFrom = path } = change;
    const known = metadataFrom === path ? undefined : byPath.get(metadataFrom);
    const own = known ?? (before ? undefined : byNewPath.get(path)) ?? alike.get(change);
    const candidates = own ? [own] : (after?.target && byTarget.get(after.target)) || [];
    return candidates.filter((old) => isOther.has(old)).map((old): [Change, Change] => [change, old]);
  });
}

/** Pairs new files with those of the `others` that they are like, and whose names have gone to unlike files. */
function movedAndReplaced(project: Project, arrivals: Arrival[], others: Change[]): Iterable<[Change, Change]> {
  const added = arrivals.filter(({ before }) => !before);
  if (!added.length) return [];
  // An exact copy is a backup, which can go without the edit of its original.
  const copied = new Set(added.map(({ after }) => after.hash));
  const rewritten = others.filter((change) => isArrival(change) && !copied.has(change.before?.hash));
  const isReplaced = (change: Change) => likeness(wordPairs(project.sourceOf(change)), oldPairs(change)) < LIKENESS;
  return mostAlike(project, added, rewritten.filter(isReplaced));
}

function* mostAlike(project: Project, arrivals: Change[], removals: Change[]): Generator<[Change, Change]> {
  const holders = new Map<number, Change[]>();
  for (const removal of removals) {
    const lowest = Uint32Array.from(oldPairs(removal)).sort().subarray(0, INDEXED);
    for (const pair of lowest) holders.getOrInsert(pair, []).push(removal);
  }

  for (const change of holders.size ? arrivals : []) {
    const pairs = wordPairs(project.sourceOf(change));
    const telling = [...pairs].map((pair) => holders.get(pair) ?? []).filter(({ length }) => length <= COMMON);
    const votes = Map.groupBy(telling.flat(), (removal) => removal);
    const [likeliest] = [...votes].sort(([, a], [, b]) => b.length - a.length)[0] ?? [];
    if (!likeliest) continue;
    const score = likeness(pairs, oldPairs(likeliest));
    // What is still half the same as the file at its own path is an edit of that one.
    if (score >= LIKENESS && likeness(pairs, oldPairs(change)) < LIKENESS) yield [change, likeliest];
  }
}

const likeness = (a: Set<number>, b: Set<number>): number => a.intersection(b).size / Math.max(a.size, b.size);

const oldPairs = ({ path, before }: Change): Set<number> =>
  before?.kind === "file" ? wordPairs(sourceAt(path, before)) : new Set();

/** Unlike lines, most of these outlast an edit that touches every line. Each is given as a hash. */
function wordPairs(source: Source): Set<number> {
  const sample = unlessDenied(() => readAll({ ...source, size: Math.min(source.size, SAMPLE) }));
  const words: string[] = sample?.toString("latin1").match(/\w+|\S/g) ?? [];
  const pairs = words.length ? [...words, ""].map((word, n) => `${words[n - 1] ?? ""} ${word}`) : [];
  return new Set(pairs.map((pair) => Bun.hash.xxHash32(pair)));
}
