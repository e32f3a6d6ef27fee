// Finds what has changed in one shared folder. The upper layer says where to look, so the cost follows the change.
// The base never changes, so each scan compares it with the view afresh, and reports what differs from the last scan.
import { type Stats, statSync, utimesSync } from "node:fs";
import { isTimeOfWriting, TICK_MS } from "../../common/file-times.ts";
import { ancestors, byPath, join, list, parentOf, stat, targetOf, within } from "../../common/paths.ts";
import type { Report, Shape } from "../../common/transfer.ts";
import { layerPath, OWN_FOLDER } from "./protocol.ts";
import { holdsOutOfReach, namesIn } from "./reach.ts";

/** A larger file is not reported while a job still writes it. */
const SMALL = 2 ** 20;

/** Where the view may differ from the base. `null` where it lacks a path that the base has. */
type Differences = Map<string, Stats | null>;

type Upper = Map<string, { ino: number; ctime: number }>;

const stampOf = (stats: Stats | null | undefined): string =>
  stats
    ? `${stats.ctimeMs} ${stats.mtimeMs} ${stats.size} ${stats.mode} ${stats.isDirectory() || stats.ino}`
    : `${stats}`;

export class Scanner {
  /** Folders that are reported, but not entered. */
  excluded: Set<string>;
  #reported: Differences;
  /** Files that changed while they were being read. */
  readonly #unsettled = new Set<string>();
  /** Of the upper layer, when all in it had been reported. */
  #fingerprint?: string;
  /** The upper layer at the last scan. */
  #upper: Upper = new Map();
  #newest = 0;
  /** When the last scan that found something began. */
  #scannedAt = Date.now();
  readonly #device?: number;

  constructor(
    readonly root: string,
    private readonly index: number,
    excluded: string[],
  ) {
    this.excluded = new Set(excluded);
    this.#device = stat(root)?.dev;
    this.#fingerprint = this.#fingerprintOf(root, this.#upper);
    this.#reported = this.differences();
  }

  inBase(path: string): string {
    return layerPath("base", this.index) + path.slice(this.root.length);
  }

  /** Where the view has a folder, the base may have a link. What lies behind that is not at this path. */
  statInBase(path: string): Stats | undefined {
    const stats = stat(this.inBase(path));
    return stats && (path === this.root || this.statInBase(parentOf(path))?.isDirectory()) ? stats : undefined;
  }

  #inUpper(path: string): string {
    return layerPath("upper", this.index) + path.slice(this.root.length);
  }

  /** Much quicker than a scan, and never wrong when it says no. */
  mayHaveChanged(): boolean {
    return this.#fingerprintOf(this.root) !== this.#fingerprint;
  }

  /** `writing`: files that jobs have open. The large ones among them are left for a later scan. */
  async report(writing: Set<string>, base: "intact" | "changed"): Promise<Report[]> {
    const upper: Upper = new Map();
    const fingerprint = this.#fingerprintOf(this.root, upper);
    // This also keeps the user's own edits to a live base from being taken for a job's.
    if (fingerprint === this.#fingerprint) return [];
    this.#fingerprint = fingerprint;
    const since = this.#scannedAt - TICK_MS;
    this.#scannedAt = Date.now();
    await this.#passTick();
    const [last, now] = [this.#reported, base === "intact" ? this.differences() : this.#differencesBy(upper)];
    this.#upper = upper;
    const changed = new Map<string, { was?: Stats; is?: Stats }>();
    for (const path of new Set([...last.keys(), ...now.keys()])) {
      if (stampOf(last.get(path)) === stampOf(now.get(path)) && !this.#unsettled.has(path)) continue;
      if (this.#isExcluded(path)) continue;
      changed.set(path, { was: this.#lookUp(last, path), is: this.#lookUp(now, path) });
    }
    const origins = new Map<number, string>();
    for (const [path, { was }] of changed) if (was?.isFile()) origins.set(was.ino, path);
    let reports = [...changed].map(([path, { was, is }]) => {
      const report = this.#describe(path, was, is, since);
      const origin = is?.isFile() ? origins.get(is.ino) : undefined;
      const original = origin === undefined ? undefined : changed.get(origin)?.was;
      if (is && original?.mtimeMs === is.mtimeMs && this.hasNoDataOfItsOwn(path)) report.origin = origin;
      // The upper layer may give a new file the inode number of one that was removed from it.
      const isSameFile =
        original && (original.birthtimeMs === is?.birthtimeMs || stat(this.#inUpper(path))?.ino !== is?.ino);
      if (isSameFile) report.formerly = origin;
      return report;
    });

    const later = leftForLater(reports, writing);
    reports = reports.filter(({ path }) => !later.has(path));
    for (const { path } of reports) this.#unsettled.delete(path);
    for (const path of later) {
      copyEntry(last, now, path);
      this.#unsettled.add(path);
      this.#fingerprint = undefined;
    }
    this.#reported = now;
    this.#findTwins(reports);
    return reports;
  }

  /** As it was reported. */
  statsOf(path: string): Stats | undefined {
    return this.#lookUp(this.#reported, path);
  }

  /** Whether a file has changed since it was reported. If so, it is reported again. */
  hasMovedOn(path: string): boolean {
    const [then, now] = [this.statsOf(path), stat(path)];
    // A file that is as in the base has another device there, and perhaps another inode number.
    if (then && now && then.ctimeMs === now.ctimeMs && then.size === now.size) return false;
    this.#unsettled.add(path);
    this.#fingerprint = undefined;
    return true;
  }

  /**
   * What glovebox itself has written is not news to it, unless a job has changed it since.
   * `replaced` paths went with all that they held.
   */
  async forget(written: Map<string, Shape | undefined>, replaced: Set<string>): Promise<void> {
    this.#fingerprintOf(this.root);
    await this.#passTick();
    const now = this.differences();
    for (const path of new Set([...this.#reported.keys(), ...now.keys()])) {
      if (!written.has(path) && !ancestors(path).some((folder) => replaced.has(folder))) continue;
      copyEntry(now, this.#reported, path);
      if (hasShape(now.get(path), written.get(path))) this.#unsettled.delete(path);
      else this.#unsettled.add(path);
    }
  }

  /** Within a folder, which is entered even if it is excluded. */
  differences(top: string = this.root): Differences {
    const found: Differences = new Map();
    const markGone = (folder: string, names: string[]) => {
      for (const path of names.map((name) => join(folder, name))) {
        found.set(path, null);
        if (!this.excluded.has(path) && stat(this.inBase(path))?.isDirectory())
          markGone(path, namesIn(path, this.inBase(path)));
      }
    };
    const visit = (path: string, isParentInBase: boolean) => {
      const stats = stat(path);
      if (!stats || this.#isMountPoint(stats)) return;
      found.set(path, stats);
      const isInBase = isParentInBase && !!stat(this.inBase(path))?.isDirectory();
      if (path !== top && this.excluded.has(path)) return;
      const names = new Set(stats.isDirectory() ? namesIn(path) : []);
      if (isInBase) markGone(path, [...new Set(namesIn(path, this.inBase(path))).difference(names)]);
      if (!names.size) return;
      const written = new Set(namesIn(path, this.#inUpper(path)));
      const inPlace = path === this.root || (isInBase && this.#isInPlace(path, names.difference(written)));
      for (const name of inPlace ? names.intersection(written) : names) visit(join(path, name), isInBase);
    };
    visit(top, true);
    return found;
  }

  /**
   * Once changes were applied to a live base, the view may lack files or show old ones, until it is mounted afresh.
   * Only what has left a trace in the upper layer is then a job's doing.
   */
  #differencesBy(upper: Upper): Differences {
    const found = new Map(this.#reported);
    const isNew = (path: string) => upper.get(path)?.ino !== this.#upper.get(path)?.ino;
    const isWritten = (path: string) => isNew(path) || upper.get(path)?.ctime !== this.#upper.get(path)?.ctime;
    const written = [...new Set([...this.#upper.keys(), ...upper.keys()])].filter(isWritten);
    for (const path of [...written, ...this.#unsettled]) found.set(path, stat(path) ?? null);
    // A folder that a job has moved brings along files of the base, and one that it has made anew hides them.
    for (const [path, stats] of this.differences()) {
      const mayBeLostByApply = !stats && this.#reported.has(path);
      if (!mayBeLostByApply && ancestors(path).some(isNew)) found.set(path, stats);
    }
    return found;
  }

  /** The overlay moves a file, or changes its mode, without copying its data. Such a file has no blocks, or one. */
  hasNoDataOfItsOwn(path: string): boolean {
    const upper = stat(this.#inUpper(path));
    return !upper || (upper.isFile() && upper.blocks <= 8 && upper.blocks * 512 < upper.size);
  }

  /** A small file's one block may hold its xattrs rather than its data. One that came from the base has that inode. */
  mayReadFromBase(path: string, shown: Stats): boolean {
    const upper = stat(this.#inUpper(path));
    return !upper || (upper.blocks <= 8 && upper.ino !== shown.ino);
  }

  isWritten(path: string): boolean {
    return !!stat(this.#inUpper(path));
  }

  /**
   * Whether the `inherited` names, which the upper layer lacks, come from the base's folder of the same path. A moved
   * folder says where it came from in an xattr that cannot be read here, so the first file in it is compared instead.
   */
  #isInPlace(folder: string, inherited: Iterable<string>): boolean | undefined {
    for (const name of inherited) {
      const path = join(folder, name);
      const [shown, original] = [stat(path), stat(this.inBase(path))];
      if (shown && this.#isMountPoint(shown)) continue;
      if (!shown || !original || shown.ctimeMs !== original.ctimeMs) return false;
      if (!shown.isDirectory() && shown.nlink === 1) return shown.ino === original.ino;
      const verdict = shown.isDirectory() ? this.#isInPlace(path, namesIn(path)) : undefined;
      if (verdict !== undefined) return verdict;
    }
  }

  /** Such as another shared folder within this one. In an overlay, only folders are sure to show its device. */
  #isMountPoint(stats: Stats): boolean {
    return stats.isDirectory() && stats.dev !== this.#device;
  }

  #isExcluded(path: string): boolean {
    return (
      this.excluded.size > 0 && ancestors(path).some((folder) => this.excluded.has(folder) && within(folder, this.root))
    );
  }

  #lookUp(differences: Differences, path: string): Stats | undefined {
    if (differences.has(path)) return differences.get(path) ?? undefined;
    const isParentThere = path === this.root || this.#lookUp(differences, parentOf(path))?.isDirectory();
    return isParentThere ? this.statInBase(path) : undefined;
  }

  /** Fills `upper` on the way. */
  #fingerprintOf(path: string, upper?: Upper): string {
    const stats = stat(this.#inUpper(path));
    if (stats) upper?.set(path, { ino: stats.ino, ctime: stats.ctimeMs });
    this.#newest = Math.max(this.#newest, stats?.ctimeMs ?? 0);
    const names = stats?.isDirectory() && !this.excluded.has(path) ? namesIn(path, this.#inUpper(path)) : [];
    return `${stats?.ino} ${stats?.ctimeMs}/${names.map((name) => this.#fingerprintOf(join(path, name), upper)).join()}`;
  }

  /** File times tick coarsely. Until the clock has passed the newest, a second write could leave the same stamp. */
  async #passTick(): Promise<void> {
    for (let tries = 0; tries < 20 && Date.now() - this.#newest < TICK_MS; tries++) {
      utimesSync(OWN_FOLDER, 0, 0);
      if (statSync(OWN_FOLDER).ctimeMs > this.#newest) return;
      await Bun.sleep(1);
    }
  }

  #describe(path: string, was: Stats | undefined, is: Stats | undefined, since: number): Report {
    // Sockets, pipes and devices never come out.
    if (!is || !(is.isFile() || is.isDirectory() || is.isSymbolicLink())) return { path };
    const kind = is.isFile() ? "file" : is.isDirectory() ? "folder" : "link";
    const shape: Shape = { kind, mode: is.mode & 0o7777, size: is.size, mtime: is.mtimeMs };
    if (kind === "link") shape.target = targetOf(path);
    // A job has just removed the link.
    if (kind === "link" && shape.target === undefined) return { path };
    if (kind === "file" && is.blocks * 512 + 4096 <= is.size) shape.sparse = true;
    // Rewriting a file also moves its time. Only `touch` sets both times of the same inode, or one far from now.
    const touched = is.isFile() && is.atimeMs === is.mtimeMs && is.ino === was?.ino;
    // Copying a file up moves its folder's ctime alone, perhaps long after a name came or went there.
    const wasFilled = kind === "folder" && since <= is.mtimeMs && is.mtimeMs <= is.ctimeMs;
    const recent = wasFilled || isTimeOfWriting(is.mtimeMs, is.ctimeMs);
    const dated = is.mtimeMs !== was?.mtimeMs && (touched || !recent);
    const mayBeDependencies = kind === "folder" && (!was?.isDirectory() || this.excluded.has(path));
    const holdsTooLong = kind === "folder" && !this.excluded.has(path) && holdsOutOfReach(path);
    return {
      path,
      shape,
      dated,
      recent,
      holdsTooLong: holdsTooLong || undefined,
      names: mayBeDependencies ? list(path) : undefined,
    };
  }

  /** Points each name of a hard-linked file at another: at one that the base has, if there is one. */
  #findTwins(reports: Report[]): void {
    // In a rootless view, a name that the base has too shows the base's inode number.
    const inodeOf = ({ path }: Report) => stat(this.#inUpper(path))?.ino ?? `base ${this.statsOf(path)?.ino}`;
    const linked = reports.filter(({ path, shape }) => shape?.kind === "file" && this.statsOf(path)?.nlink !== 1);
    for (const [first, ...others] of Map.groupBy(linked.sort(byPath), inodeOf).values()) {
      for (const other of others) other.twin = first?.path;
      if (first) first.twin = (others.find(({ path }) => this.statInBase(path)) ?? others[0])?.path;
    }
  }
}

/** The large files that are being written, with their old names and the removed folders that held those. */
function leftForLater(reports: Report[], writing: Set<string>): Set<string> {
  const large = reports.filter(({ path, shape }) => writing.has(path) && (shape?.size ?? 0) > SMALL);
  const oldNames = large.flatMap(({ formerly }) => formerly ?? []);
  const above = new Set(oldNames.flatMap(ancestors));
  const folders = reports.filter(({ path, shape }) => above.has(path) && shape?.kind !== "folder");
  return new Set([...oldNames, ...[...large, ...folders].map(({ path }) => path)]);
}

function hasShape(stats: Stats | null | undefined, shape: Shape | undefined): boolean {
  if (!stats || !shape) return !stats && !shape;
  if (shape.kind === "folder") return stats.isDirectory();
  const hasMode = shape.kind === "link" || (stats.mode & 0o7777) === shape.mode;
  return hasMode && stats.size === shape.size && Math.abs(stats.mtimeMs - shape.mtime) < 0.002;
}

function copyEntry(from: Differences, to: Differences, path: string): void {
  const stats = from.get(path);
  if (stats === undefined) to.delete(path);
  else to.set(path, stats);
}
