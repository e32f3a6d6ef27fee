// The only code that writes to the user's files. Step n has its new file in a staging folder as "n.new", and leaves
// what it displaces there as "n.old". Every file lands by one rename, so each is always whole.
import * as fs from "node:fs";
import { join } from "node:path";
import { list, parentOf, raw, seconds, stat, toText } from "../common/paths.ts";
import { contents } from "../common/transfer.ts";
import {
  type Change,
  type Entry,
  isDependencies,
  isFolder,
  isLeaf,
  isMove,
  makesFolder,
  removesFolder,
  sameInode,
  sameTime,
  sameVersion,
} from "./change.ts";
import { copyFolder, linkOrCopy } from "./copy.ts";
import { Disk, entryAt, hasherFor, USER } from "./disk.ts";
import type { Project } from "./project.ts";

export interface Step extends Change {
  /** Which of the set's staging folders it uses. A rename cannot cross file systems, so each of those has one. */
  stage?: number;
  /** The file that will land, by which a reversal knows it from anything that the user put there since. */
  staged?: Entry;
}

/** Only a mode or a time changes. */
const inPlace = (step: Step): boolean =>
  (!!step.from && !isMove(step)) || (isFolder(step.before) && isFolder(step.after));
/** A file replaces a file in one rename. Anything else is taken away first. */
const displaces = (step: Step): boolean =>
  !!step.before && !inPlace(step) && !(isLeaf(step.before) && isLeaf(step.after));
const movedDependencies = (step: Step): string | undefined =>
  isDependencies(step.after) ? step.from?.path : undefined;

export class Stage {
  /** The path being worked on, for an error to name. */
  current = "";
  /** When root applies changes, new files go to whoever owns the project. */
  readonly #owner?: fs.Stats;

  constructor(
    private readonly project: Project,
    private readonly folders: string[],
    private readonly steps: Step[],
  ) {
    if (USER === 0) this.#owner = fs.statSync(project.root);
  }

  /** Returns the steps with what was staged for each. */
  prepare(): Step[] {
    const changes = this.steps;
    for (const folder of this.folders) fs.mkdirSync(raw(folder), 0o700);
    const leaving = new Set(changes.filter((change) => !inPlace(change)).map(({ path }) => path));
    const replaced = new Set(leaving);
    const written = new Map<string, [Change, string]>();
    // A hard link is made only to a file that is the same in every way as the one that was approved.
    const twinOf = ({ twin, after }: Change): string | undefined => {
      if (!twin || !after) return;
      const [other, staged] = written.get(twin) ?? [];
      if (other) return other.after?.hash === after.hash && other.after?.mode === after.mode ? staged : undefined;
      const onHost = new Disk().readFor([{ path: twin, before: after }]).get(twin);
      return !replaced.has(twin) && sameVersion(after, onHost) ? twin : undefined;
    };
    return changes.map((change, n) => {
      const { path, before, after, data, from } = change;
      if (!after || isFolder(after) || inPlace(change) || movedDependencies(change)) return change;
      const staged = this.#slot(n, "new");
      const original = from && leaving.delete(from.path) ? from.path : twinOf(change);
      const kept = data && data.offset === undefined && join(this.project.state, data.file);
      this.current = path;
      if (original) linkOrCopy(raw(original), raw(staged));
      else if (kept && isDependencies(after)) copyFolder(kept, toText(staged));
      else if (kept) linkOrCopy(Buffer.from(kept), raw(staged));
      else this.#write(change, after, raw(staged), before && path);
      if (change.twin) written.set(path, [change, staged]);
      return { ...change, staged: entryAt(staged) };
    });
  }

  /** Returns the changes with `after` as it landed. */
  commit(steps: Step[]): Step[] {
    this.#unlockFolders(steps);
    for (const [n, step] of [...steps.entries()].reverse()) {
      if (!displaces(step)) continue;
      this.#expect(step.path, step.before);
      if (removesFolder(step)) fs.rmdirSync(raw(step.path));
      else this.#rename(step.path, this.#slot(n, "old"));
    }
    for (const [n, step] of steps.entries()) {
      const { path, before, after, staged } = step;
      if (!after) continue;
      this.#expect(path, displaces(step) ? undefined : before);
      if (makesFolder(step)) {
        fs.mkdirSync(raw(path), 0o700);
        this.#own(raw(path));
      }
      if (movedDependencies(step)) this.#rename(this.#sourceSlot(steps, step), path);
      if (staged && before && !displaces(step)) linkOrCopy(raw(path), raw(this.#slot(n, "old")));
      if (staged) this.#rename(this.#slot(n, "new"), path);
    }
    // A file that was just written has its mode and time. One that was moved or kept for undo may have others.
    for (const { path, after, from, data } of steps.toReversed()) {
      const written = !from && data?.offset !== undefined;
      if (after && (isFolder(after) || (after.kind === "file" && !written))) this.#stamp(path, after);
    }
    return steps.map(({ path, before, after, from, stage }) => {
      return { path, before, from, stage, after: after && { ...after, ...entryAt(path), kind: after.kind } };
    });
  }

  /** Works on a set stopped anywhere, and can be run again. Returns false if a later edit stood in the way. */
  reverse(steps: Step[]): boolean {
    const look = (path: string) => new Disk().get(path);
    this.#unlockFolders(steps);
    for (const [n, step] of [...steps.entries()].reverse()) {
      const { path, after, staged, from } = step;
      const now = look(path);
      if (!now) continue;
      const old = this.#slot(n, "old");
      if (makesFolder(step) && isFolder(now) && !list(path).length) fs.rmdirSync(raw(path));
      else if (movedDependencies(step) && now.ino === from?.entry.ino)
        this.#rename(path, this.#sourceSlot(steps, step));
      else if (!staged || !(sameInode(staged, now) || (now.ino === staged.ino && sameTime(now, after)))) continue;
      else if (!displaces(step) && look(old)) this.#rename(old, path);
      else this.#rename(path, this.#slot(n, "new"));
    }
    let whole = true;
    for (const [n, step] of steps.entries()) {
      const { path, before } = step;
      const [old, now] = [this.#slot(n, "old"), look(path)];
      const room = !now && (!parentOf(path) || isFolder(look(parentOf(path))));
      if (room && removesFolder(step)) fs.mkdirSync(raw(path));
      else if (room && look(old)) this.#rename(old, path);
      else if (look(old) && now?.ino !== before?.ino) whole = false;
    }
    for (const { path, before, after, from } of steps.toReversed()) {
      const [now, source] = [look(path), from && look(from.path)];
      if (before && isFolder(before) && isFolder(now)) this.#stamp(path, before);
      if (
        from?.entry.kind === "file" &&
        source?.ino === from.entry.ino &&
        (sameTime(source, after) || sameTime(source, from.entry))
      )
        this.#stamp(from.path, from.entry);
    }
    return whole;
  }

  #slot(n: number, suffix: "new" | "old"): string {
    return `${this.folders[this.steps[n]?.stage ?? 0]}/${n}.${suffix}`;
  }

  #sourceSlot(steps: Step[], step: Step): string {
    return this.#slot(
      steps.findIndex(({ path }) => path === step.from?.path),
      "old",
    );
  }

  #rename(from: string, to: string): void {
    fs.renameSync(raw(from), raw(to));
  }

  /** Staging can take long, so each path is looked at once more just before it is touched. */
  #expect(path: string, expected: Entry | undefined): void {
    this.current = path;
    const now = entryAt(path);
    const same = expected && !isLeaf(expected) ? now?.ino === expected.ino : sameInode(expected, now);
    if (!same) throw new Error("it changed on the host meanwhile");
  }

  #write(change: Change, after: Entry, to: Buffer, replaces?: string): void {
    if (after.kind === "link") fs.symlinkSync(raw(after.target ?? ""), to);
    else {
      const fd = fs.openSync(to, "wx", 0o600);
      try {
        const hasher = hasherFor(change.path, after.size);
        for (const chunk of contents([this.project.sourceOf(change)])) {
          hasher.update(chunk);
          fs.writeFileSync(fd, chunk);
        }
        if (change.data && hasher.digest() !== after.hash)
          throw new Error("its waiting version is damaged, so discard it");
        fs.fchmodSync(fd, after.mode);
      } finally {
        fs.closeSync(fd);
      }
    }
    this.#own(to, replaces);
    fs.lutimesSync(to, Date.now() / 1000, seconds(after.mtime));
  }

  #own(path: Buffer, replaces?: string): void {
    const owner = this.#owner && (replaces ? stat(replaces) : this.#owner);
    if (owner && (owner.uid || owner.gid)) fs.lchownSync(path, owner.uid, owner.gid);
  }

  #stamp(path: string, wanted: Entry): void {
    this.current = path;
    const now = entryAt(path);
    if (!now || now.kind === "link") return;
    // A shared folder keeps the setgid bit that it has or inherits.
    const shared = isFolder(now) ? fs.lstatSync(raw(path)).mode & 0o2000 : 0;
    if (now.mode !== wanted.mode) fs.chmodSync(raw(path), wanted.mode | shared);
    if (!sameTime(now, wanted)) fs.utimesSync(raw(path), Date.now() / 1000, seconds(wanted.mtime));
  }

  /** Read-only folders of the set get their modes last. */
  #unlockFolders(steps: Step[]): void {
    const disk = new Disk();
    for (const { path, before, after } of steps) {
      const now = isFolder(before) || isFolder(after) ? disk.get(path) : undefined;
      if (now && isFolder(now)) this.#stamp(path, { ...now, mode: now.mode | 0o700 });
    }
  }
}
