// Build tools compare times, and what they built from a declined change may stay in the sandbox. So a version that
// replaces another in the view gets the present time there. The trees and the host keep the version's own time.
import { type Change, type Entry, sameContents, sameTime } from "../changes/change.ts";
import type { Project } from "../changes/project.ts";
import type { Push } from "../changes/reconcile.ts";
import type { Draft } from "../changes/record.ts";
import { presentTimes, STEP_MS } from "../changes/times.ts";
import type { Trees } from "../changes/trees.ts";
import { isTimeOfWriting, TICK_MS } from "../common/file-times.ts";
import type { Report } from "../common/transfer.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import { isUnknownVersion } from "./base.ts";

const keyOf = (time: number, size: number): string => `${Math.round(time / STEP_MS)} ${size}`;
const isSame = (a: Entry, b: Entry): boolean => sameContents(a, b) && sameTime(a, b);

export class ViewTimes {
  /** By path, the versions that have had a new time there. They never get their old ones back. */
  readonly #given = new Map<string, { entry: Entry; mtime: number }[]>();
  /** By a file's time in the view and its size, the version as the host has it. */
  readonly #own = new Map<string, Entry>();
  /** Versions that a command wrote over, if only to write the same again. */
  readonly #overwritten = new WeakSet<Entry>();
  /** Versions that a command removed, with when it began. It may have edited them first, which leaves no trace. */
  readonly #removed = new WeakMap<Entry, number>();
  #commandStart = 0;

  constructor(
    private readonly project: Project,
    private readonly trees: Trees,
  ) {}

  beginCommand(): void {
    this.#commandStart = Date.now() - TICK_MS;
  }

  /** Call it before the drafts are recorded. */
  noteChanges(drafts: Iterable<Draft>): void {
    for (const { path, before, after, report } of drafts) {
      for (const version of [before, this.trees.view.get(path)]) {
        if (version?.kind !== "file") continue;
        if (after?.kind !== "file") this.#removed.getOrInsert(version, this.#commandStart);
        else if (!report?.origin) this.#overwritten.add(version);
      }
    }
  }

  /** Gives new times to those of the pushed files that need one. */
  async notePushes(pushes: Push[], guest: Guest): Promise<void> {
    const movedAway = new Set(pushes.map(({ renameFrom }) => renameFrom));
    const files = pushes.flatMap(({ path, entry, renameFrom }): [string, Entry][] => {
      // Files that were only moved about keep their times.
      const isShuffled = renameFrom && (movedAway.has(path) || !this.trees.view.get(path));
      return entry?.kind === "file" && !isShuffled ? [[path, entry]] : [];
    });
    const mayHaveRemoved = files.some(([, entry]) => this.#removed.has(entry));
    const lastBuild = mayHaveRemoved ? await guest.call("lastUnscannedWrite", null) : 0;
    const outdone = files.filter(([path, entry]) => this.#mayBeOlderThanBuild(path, entry, lastBuild));
    const times = presentTimes(this.project, outdone);
    for (const [path, entry] of outdone) {
      const mtime = times.get(path);
      if (!mtime) continue;
      this.#give(path, entry, mtime);
      this.#own.set(keyOf(mtime, entry.size), entry);
    }
    for (const { entry } of pushes) {
      if (!entry) continue;
      this.#overwritten.delete(entry);
      this.#removed.delete(entry);
    }
  }

  /** Call it before the trees hear of them. The view keeps the time of writing, and the host has that of landing. */
  noteApplied(changes: Change[]): void {
    for (const { path, after } of changes) {
      const written = this.trees.waiting.get(path)?.after;
      if (written?.kind === "file" && after && !sameTime(written, after))
        this.#own.set(keyOf(written.mtime, written.size), after);
    }
  }

  #mayBeOlderThanBuild(path: string, entry: Entry, lastBuild: number): boolean {
    if (this.#overwritten.has(entry) || lastBuild >= (this.#removed.get(entry) ?? Infinity)) return true;
    const shown = this.trees.view.get(path);
    // No command has seen what an old mirror holds.
    if (shown?.kind !== "file" || isUnknownVersion(shown) || sameContents(shown, entry)) return false;
    const isTakenBack = shown.ctime === undefined;
    return isTakenBack || isTimeOfWriting(entry.mtime, entry.ctime ?? 0);
  }

  /** The time that a version has in the view. */
  of(path: string, entry: Entry): number {
    return this.#given.get(path)?.find((given) => isSame(given.entry, entry))?.mtime ?? entry.mtime;
  }

  #give(path: string, entry: Entry, mtime: number): void {
    const others = this.#given.get(path)?.filter((given) => !isSame(given.entry, entry)) ?? [];
    this.#given.set(path, [...others, { entry, mtime }]);
  }

  /** The host's files that the view shows with another time. */
  retimed(): [string, Entry][] {
    return [...this.#given.keys()].flatMap((path): [string, Entry][] => {
      const entry = this.trees.waiting.get(path) ? undefined : this.trees.host.get(path);
      return entry && this.of(path, entry) !== entry.mtime ? [[path, entry]] : [];
    });
  }

  /** A file that is moved, or given another mode, has its own time in the change. In the view, its new time goes along. */
  restoreIn(reports: Report[]): void {
    for (const report of this.#own.size ? reports : []) {
      const { shape } = report;
      const own = shape?.kind === "file" ? this.#own.get(keyOf(shape.mtime, shape.size)) : undefined;
      if (!shape || !own) continue;
      if (shape.mtime > own.mtime) this.#give(report.path, own, shape.mtime);
      Object.assign(report, { shape: { ...shape, mtime: own.mtime }, recent: false });
    }
  }
}
