// The sandbox sees no owners, ACLs or attributes, so a new file cannot take them along from the one that it was made of,
// as it does with `cp -a a b` or `mv a b; sed -i … b`. Its original is found by its contents instead.

import type { Source } from "../common/transfer.ts";
import { type Change, type Entry, sameStamp, sameTime, sourcesOf } from "./change.ts";
import { entryAt, hashAt, readAll, sourceAt, unlessDenied } from "./disk.ts";
import { gitFolderOf } from "./git.ts";
import { hasOwnMetadata } from "./metadata.ts";
import type { Project } from "./project.ts";
import type { Trees } from "./trees.ts";

/** Files are compared by this much of their beginnings. */
const SAMPLE = 4096;
/** As with git's renames, half must be the same. */
const LIKENESS = 0.5;
/** What more files than this have in common does not tell them apart. */
const COMMON = 8;
/** The samples of all removed files are in memory at once. */
const MOST_COMPARED = 2000;

type Arrival = Change & { after: Entry };

export function findOriginals(project: Project, trees: Trees, fresh: Change[]): void {
  const arrivals = fresh.filter(
    (change): change is Arrival =>
      change.after?.kind === "file" && !change.from && !change.metadataFrom && !gitFolderOf(change.path),
  );
  findCopied(
    trees,
    arrivals.filter(({ justWritten }) => !justWritten),
  );
  findEdited(
    project,
    trees,
    arrivals.filter(({ metadataFrom }) => !metadataFrom),
  );
}

/** A copy that kept the time of a file was meant to keep the rest too. */
function findCopied({ host }: Trees, arrivals: Arrival[]): void {
  const bySize = Map.groupBy(arrivals, ({ after }) => after.size);
  const wanted = Map.groupBy(arrivals, ({ after }) => `${after.hash} ${after.mode}`);
  const seconds = new Set(arrivals.map(({ after }) => Math.round(after.mtime / 1000)));
  for (const path of arrivals.length ? host.paths() : []) {
    const entry = host.get(path);
    const mayBeIt = entry?.kind === "file" && bySize.has(entry.size) && seconds.has(Math.round(entry.mtime / 1000));
    if (!mayBeIt || !sameStamp(entry, entryAt(path)) || !hasOwnMetadata(path)) continue;
    hashAt(path, entry);
    const copies = wanted.get(`${entry.hash} ${entry.mode}`) ?? [];
    for (const copy of copies) if (sameTime(copy.after, entry)) copy.metadataFrom ??= path;
  }
}

/** Pairs each new file with the removed one that it is most like. */
function findEdited(project: Project, { waiting }: Trees, arrivals: Arrival[]): void {
  const all = arrivals.length ? waiting.all() : [];
  const moved = sourcesOf(all);
  const candidates = all.flatMap(({ path, before, after }) =>
    before?.kind === "file" && !after && !moved.has(path) && hasOwnMetadata(path) ? { path, before } : [],
  );
  if (!candidates.length || candidates.length > MOST_COMPARED) return;
  const removed = candidates.map(({ path, before }) => ({ path, pairs: wordPairs(sourceAt(path, before)) }));
  const holders = new Map<string, typeof removed>();
  for (const file of removed) for (const pair of file.pairs) holders.getOrInsert(pair, []).push(file);

  for (const change of arrivals) {
    const pairs = wordPairs(project.sourceOf(change));
    const telling = [...pairs].map((pair) => holders.get(pair) ?? []).filter(({ length }) => length <= COMMON);
    const votes = Map.groupBy(telling.flat(), (file) => file);
    const [likeliest] = [...votes].sort(([, a], [, b]) => b.length - a.length)[0] ?? [];
    if (likeliest && likeness(pairs, likeliest.pairs) >= LIKENESS) change.metadataFrom = likeliest.path;
  }
}

const likeness = (a: Set<string>, b: Set<string>): number => a.intersection(b).size / Math.max(a.size, b.size);

/** Unlike lines, most of these outlast an edit that touches every line. */
function wordPairs(source: Source): Set<string> {
  const sample = unlessDenied(() => readAll({ ...source, size: Math.min(source.size, SAMPLE) }));
  const words: string[] = sample?.toString("latin1").match(/\w+|\S/g) ?? [];
  return new Set([...words, ""].map((word, n) => `${words[n - 1] ?? ""} ${word}`));
}
