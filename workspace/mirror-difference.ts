// Where a mirror differs from the host. A mirror may hold millions of paths, so this works a folder at a time.
import type { Entry } from "../changes/change.ts";
import { join, nameOf } from "../common/paths.ts";
import type { Listings } from "../sandbox/mirror.ts";
import type { Listed } from "./base.ts";

export interface Difference {
  path: string;
  /** The host's version. */
  entry?: Entry;
  /** The mirror's version. */
  stamp?: string;
}

const stampOf = ({ kind, mode, size, mtime, ctime, ino }: Entry): string =>
  kind === "file" || kind === "link" ? `f${ino} ${size} ${ctime} ${mtime === ctime || mtime}` : `d${mode} ${mtime}`;

/** The stamp of a file that matches no version of the host's. */
export const UNKNOWN_FILE = "f";

export const kindOf = (stamp: string): Entry["kind"] => (stamp.startsWith("d") ? "folder" : "file");

/** A listing has each name and then its stamp, with slashes between, since neither can hold one. */
function listingOf(entries: Listed["entries"], oldStamps?: Map<string, string | undefined>): string {
  const fields: string[] = [];
  for (const [path, entry] of entries) {
    const stamp = oldStamps?.has(path) ? oldStamps.get(path) : stampOf(entry);
    if (stamp && !entry.sensitive) fields.push(nameOf(path), stamp);
  }
  return fields.join("/");
}

/** By name. */
function stampsIn(listing = ""): Map<string, string> {
  const [fields, stamps] = [listing.split("/"), new Map<string, string>()];
  for (let n = 1; n < fields.length; n += 2) stamps.set(fields[n - 1] as string, fields[n] as string);
  return stamps;
}

/** Each folder comes before what it holds. A sensitive path always differs, as no mirror may store it. */
export function* differences(host: Iterable<Listed>, mirror: Listings = new Map()): Generator<Difference> {
  const unseen = new Map(mirror);
  for (const { folder, entries } of host) {
    const listing = unseen.get(folder);
    unseen.delete(folder);
    // Nearly every folder is as it was, and one comparison of texts shows that.
    if (listing === listingOf(entries) && !entries.some(([, entry]) => entry.sensitive)) continue;
    const stamps = stampsIn(listing);
    for (const [path, entry] of entries) {
      const name = nameOf(path);
      const stamp = stamps.get(name);
      stamps.delete(name);
      if (entry.sensitive || !stamp || stamp !== stampOf(entry)) yield { path, entry, stamp };
    }
    for (const [name, stamp] of stamps) yield { path: join(folder, name), stamp };
  }
  for (const [folder, listing] of unseen)
    for (const [name, stamp] of stampsIn(listing)) yield { path: join(folder, name), stamp };
}

/** What a mirror holds once it has been filled from the host, but for the paths that were `notCopied`. */
export function listingsOf(host: Iterable<Listed>, notCopied: Difference[]): Listings {
  const oldStamps = new Map(notCopied.map(({ path, stamp }) => [path, stamp]));
  const listings: Listings = new Map();
  for (const { folder, entries } of host) {
    const listing = listingOf(entries, oldStamps);
    if (listing) listings.set(folder, listing);
  }
  return listings;
}
