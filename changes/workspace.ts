// What the view should show: the project as surveyed, plus the waiting changes.
import { ancestors } from "../common/paths.ts";
import type { Source } from "../common/transfer.ts";
import { type Change, type Entry, isFolder, sameInode, sameStamp } from "./change.ts";
import { gitFolderOf } from "./git.ts";
import { Hiding } from "./hiding.ts";
import type { Project } from "./project.ts";
import { Survey } from "./survey.ts";
import { type Earlier, Waiting } from "./waiting.ts";

export class Workspace {
  readonly hiding: Hiding;
  readonly survey: Survey;
  readonly waiting: Waiting;
  /** Paths where the view no longer shows what it should. `true` where even a folder must be made anew. */
  readonly stale = new Map<string, boolean>();
  /** Paths that have changed in the project since a snapshot of it was uploaded. */
  readonly drifted = new Set<string>();
  /** What the user edited during this task. The model may have read the old version, so it may not overwrite them. */
  readonly contested = new Set<string>();
  /** Caches and dependency folders that the sandbox wrote in. */
  readonly trees = new Set<string>();
  /** Only mounting the view again can make it right. "soft": not worth stopping background jobs for. */
  needsReset?: "soft" | "hard";
  /** The view leans on lower paths that an apply would take away. */
  borrows = false;

  constructor(
    readonly project: Project,
    folder: string,
    unhide: string[] = [],
  ) {
    this.hiding = new Hiding(project, unhide);
    this.survey = new Survey(project, this.hiding);
    this.waiting = new Waiting(folder);
  }

  shown(path: string): Entry | undefined {
    const change = this.waiting.get(path);
    if (!change) return this.survey.entries.get(path);
    const { after, from, data } = change;
    if (after?.kind !== "file" || !from || data) return after;
    // A move has no contents of its own, so it shows whatever the user has made of its source.
    const source = this.survey.entries.get(from.path);
    if (sameInode(from.entry, source)) return after;
    return source?.kind === "file" ? { ...source, mode: after.mode } : undefined;
  }

  /** Whether every folder above a path is in the view. */
  isReachable(path: string): boolean {
    return ancestors(path).every((folder) => isFolder(this.shown(folder)));
  }

  children(folder: string): string[] {
    return [...new Set([...this.survey.entries.children(folder), ...this.waiting.children(folder)])];
  }

  source(path: string): Source {
    const change = this.waiting.get(path);
    return change ? this.project.sourceOf(change) : this.project.source(path, this.survey.entries.get(path) as Entry);
  }

  /** Takes in the user's edits. */
  async catchUp(midTask: boolean): Promise<void> {
    const hidden = this.survey.hidden;
    for (const [path, old] of await this.survey.update()) {
      const now = this.survey.entries.get(path);
      this.drifted.add(path);
      if (this.borrows) this.needsReset = "hard";
      // Git reads its own files afresh each time.
      if (midTask && !gitFolderOf(path) && !(isFolder(old) && isFolder(now))) this.contested.add(path);
      if (now?.kind === "tree" || old?.kind === "tree") this.needsReset ??= "soft";
      // The overlay holds on to a folder that was replaced under it, and lists it as empty.
      else if (isFolder(old) && old?.ino !== now?.ino) this.stale.set(path, true);
      else if (!this.waiting.get(path)) this.stale.getOrInsert(path, false);
    }
    if (this.survey.hidden.keys().some((path) => !hidden.has(path))) this.needsReset = "hard";
    else if (this.survey.hidden.size < hidden.size) this.needsReset ??= "soft";
  }

  /** Whether a file that is about to be written into the view has been edited since it was surveyed. */
  staleHasChanged(): boolean {
    return this.stale.keys().some((path) => {
      const known = this.survey.entries.get(path);
      return known?.kind === "file" && !sameStamp(known, this.project.entry(path));
    });
  }

  /** A waiting change that a command took back may have been covering the user's edits, which must now show. */
  uncover({ path, before }: Change, reported: Map<string, unknown>): void {
    const now = this.survey.entries.get(path);
    if (!(isFolder(before) && isFolder(now)) && !sameStamp(before, now)) this.stale.set(path, true);
    for (const child of isFolder(now) ? this.survey.entries.children(path) : []) {
      if (!this.waiting.get(child) && !reported.has(child)) this.stale.set(child, true);
    }
  }

  /** Takes changes out of the view, back to what waited earlier. */
  restore(earlier: Earlier): void {
    for (const [path, change] of earlier) {
      const was = this.shown(path);
      this.waiting.set(path, change);
      // A folder that comes back may hold files that the user added while it was gone.
      this.stale.set(path, this.stale.get(path) || !isFolder(was));
      if (!was && this.shown(path)?.kind === "tree") this.needsReset = "hard";
    }
    if (this.borrows) this.needsReset ??= "soft";
    this.waiting.save();
  }

  /** Notes that changes have reached the project, where they now are as `after` says. */
  applied(changes: Change[]): void {
    const hidden = new Set(this.survey.hidden.keys());
    for (const { path, after } of changes) {
      this.survey.set(path, after);
      this.waiting.set(path, undefined);
      this.drifted.add(path);
    }
    // A tree that has moved may hold secrets, which must be hidden under their new names.
    if (this.borrows || !hidden.isSupersetOf(this.survey.hidden)) this.needsReset = "hard";
    // Each scan looks at the whole upper layer, so a large one is worth emptying.
    else if (this.drifted.size > 2000) this.needsReset ??= "soft";
    this.waiting.save();
  }
}
