// The only code that writes to the user's files. It lands what was staged, or takes it back. A file lands by one
// rename, so it is always whole, unless it must keep its inode: then its old contents are on disk first.
import * as fs from "node:fs";
import { foldCase, list, nameOf, parentOf, raw, seconds, stat } from "../common/paths.ts";
import {
  type Entry,
  isDependencies,
  isFolder,
  isLeaf,
  makesFolder,
  removesFolder,
  sameInode,
  sameStamp,
  sameTime,
} from "./change.ts";
import { linkOrCopy } from "./copy.ts";
import { Disk, entryAt, isOwn, USER } from "./disk.ts";
import { repositoryOfObject } from "./git.ts";
import { touch } from "./libc.ts";
import { copyMetadata, SETGID } from "./metadata.ts";
import { displaces, type Step, type Suffix, slot } from "./step.ts";
import { isBetween, overwrite } from "./write.ts";

/** The journals of format 1 did not mark the move of a dependency folder. */
const renames = (step: Step): boolean => !!step.renames || (isDependencies(step.after) && !!step.from);

export class Stage {
  /** The path being worked on, for an error to name. */
  current = "";
  readonly #numbers: Map<string | undefined, number>;

  constructor(
    private readonly folders: string[],
    private readonly steps: Step[],
  ) {
    this.#numbers = new Map(steps.map(({ path }, n) => [path, n]));
  }

  /** Lands all but the modes and times of folders. */
  commit(ownFolder: (path: string) => void): void {
    const { steps } = this;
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
      if (makesFolder(step)) this.#makeFolder(path, this.#slot(n, "new"), ownFolder);
      else if (step.overwrites) this.#overwrite(path, this.#slot(n, "new"), after);
      else if (staged || renames(step)) {
        if (before && !displaces(step)) linkOrCopy(path, this.#slot(n, "old"));
        this.#rename(staged ? this.#slot(n, "new") : this.#sourceSlot(step), path);
      }
    }
    for (const [n, { path, after, staged, carries }] of steps.entries()) {
      if (!carries || !after) continue;
      this.#expect(path, staged);
      this.#overwrite(path, this.#slot(n, "next"), after);
    }
    // A file that was just written has its mode and time. One that was moved or kept for undo may have others.
    for (const { path, after, from, data, overwrites } of steps.toReversed()) {
      const written = overwrites || (!from && data?.offset !== undefined);
      if (after?.kind === "file" && !written) this.#stamp(path, after);
      const isTouched = from?.path === path && !sameTime(from.entry, after);
      if (isTouched && !isOwn(path) && !touch(path)) throw new Error("it is another user's, so its time cannot be set");
    }
  }

  /** Gives the folders their modes and times. Returns the changes with `after` as it landed. */
  finish(): Step[] {
    // Innermost first, since a folder's new mode may put what it holds out of reach.
    const applied = this.steps.toReversed().map(({ path, before, after, from, stage, metadataFrom, carries }) => {
      if (after && isFolder(after)) this.#stamp(path, after);
      const landed = after && { ...after, ...entryAt(path), kind: after.kind };
      return { path, before, after: landed, from, stage, metadataFrom, carries };
    });
    return applied.reverse();
  }

  /** Works on a set stopped anywhere, and can be run again. Returns false if a later edit stood in the way. */
  reverse(): boolean {
    const { steps } = this;
    let whole = true;
    const look = (path: string) => new Disk().get(path);
    this.#unlockFolders(steps);
    for (const [n, step] of [...steps.entries()].reverse()) {
      const { path, after, staged, from } = step;
      const now = look(path);
      if (!now || this.#addsObject(step)) continue;
      const old = this.#slot(n, "old");
      const isCarried = step.carries && now.ino === staged?.ino;
      if (isCarried && !this.#writeBack(path, staged, [this.#slot(n, "last"), this.#slot(n, "next")])) whole = false;
      else if (makesFolder(step) && isFolder(now) && !list(path).length) fs.rmdirSync(raw(path));
      else if (renames(step) && now.ino === from?.entry.ino) this.#rename(path, this.#sourceSlot(step));
      else if (step.overwrites) whole = this.#writeBack(path, step.before, [old, this.#slot(n, "new")]) && whole;
      else if (!staged || !(isCarried || sameInode(staged, now) || (now.ino === staged.ino && sameTime(now, after))))
        continue;
      else if (!displaces(step) && look(old)) this.#rename(old, path);
      else this.#rename(path, this.#slot(n, "new"));
    }
    for (const [n, step] of steps.entries()) {
      const { path, before } = step;
      const [old, now] = [this.#slot(n, "old"), look(path)];
      const room = !now && (!parentOf(path) || isFolder(look(parentOf(path))));
      if (room && removesFolder(step)) this.#makeFolder(path, old);
      else if (removesFolder(step)) continue;
      else if (room && look(old)) this.#rename(old, path);
      else if (look(old) && now?.ino !== before?.ino) whole = false;
    }
    for (const { path, before, after, from } of steps.toReversed()) {
      const [now, source] = [look(path), from && look(from.path)];
      if (before && isFolder(before) && isFolder(now) && isOwn(path)) this.#stamp(path, before);
      if (
        from?.entry.kind === "file" &&
        source?.ino === from.entry.ino &&
        (sameTime(source, after) || sameTime(source, from.entry))
      )
        this.#stamp(from.path, from.entry);
    }
    return whole;
  }

  /** The user may have committed on top of it since a crash, and an object that nothing needs does no harm. */
  #addsObject({ path, before }: Step): boolean {
    const repository = !before && repositoryOfObject(path);
    return !!repository && !this.#numbers.has(`${repository}/objects`);
  }

  #slot(n: number, suffix: Suffix): string {
    return slot(this.folders, this.steps[n], n, suffix);
  }

  #sourceSlot({ from }: Step): string {
    return this.#slot(this.#numbers.get(from?.path) ?? -1, "old");
  }

  #rename(from: string, to: string): void {
    fs.renameSync(raw(from), raw(to));
  }

  /** Staging can take long, so each path is looked at once more just before it is touched. */
  #expect(path: string, expected: Entry | undefined): void {
    this.current = path;
    const now = entryAt(path);
    const same = expected && !isLeaf(expected) ? now?.ino === expected.ino : sameInode(expected, now);
    // On a disk that ignores case, the kernel may remember a file that has just left under another spelling.
    const isGone = () => !list(parentOf(path)).some((name) => foldCase(name) === foldCase(nameOf(path)));
    if (!same && (expected || !isGone())) throw new Error("it changed on the host meanwhile");
  }

  /** With the metadata of `model`, if there is one. */
  #makeFolder(path: string, model: string, own?: (path: string) => void): void {
    fs.mkdirSync(raw(path), 0o700);
    const stats = stat(model);
    if (!stats) return own?.(path);
    copyMetadata(model, path);
    fs.chmodSync(raw(path), 0o700 | (stats.mode & SETGID));
  }

  #overwrite(path: string, from: string, wanted: Entry): void {
    const { mode } = fs.lstatSync(raw(path));
    // The kernel lets root write to a setuid file without taking the bit away.
    if (USER === 0 && mode & 0o6000) fs.chmodSync(raw(path), mode & 0o777);
    overwrite(path, from);
    this.#stamp(path, wanted);
  }

  /** Returns false if the file holds something that is of neither version. */
  #writeBack(path: string, before: Entry | undefined, [old, fresh]: [string, string]): boolean {
    const now = entryAt(path);
    if (!before || !now || sameStamp(before, now) || !stat(old)) return true;
    if (now.ino !== before.ino || now.kind !== "file" || !isBetween(path, [old, fresh])) return false;
    this.#stamp(path, { ...now, mode: before.mode });
    this.#overwrite(path, old, before);
    return true;
  }

  #stamp(path: string, wanted: Entry): void {
    this.current = path;
    const now = entryAt(path);
    if (!now || now.kind === "link") return;
    // A shared folder keeps the setgid bit that it has or inherits.
    const shared = isFolder(now) ? fs.lstatSync(raw(path)).mode & SETGID : 0;
    if (now.mode !== wanted.mode) fs.chmodSync(raw(path), wanted.mode | shared);
    if (!sameTime(now, wanted) && isOwn(path)) fs.utimesSync(raw(path), Date.now() / 1000, seconds(wanted.mtime));
  }

  /** Read-only folders of the set get their modes last. */
  #unlockFolders(steps: Step[]): void {
    const disk = new Disk();
    for (const { path, before, after } of steps) {
      const now = isFolder(before) || isFolder(after) ? disk.get(path) : undefined;
      if (now && isFolder(now) && isOwn(path)) this.#stamp(path, { ...now, mode: now.mode | 0o700 });
    }
  }
}
