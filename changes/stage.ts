// The only code that writes to the user's files. It lands what was staged, or takes it back. A file lands by one
// rename, so it is always whole, unless it must keep its inode: then its old contents are on disk first.
import * as fs from "node:fs";
import { foldCase, list, nameOf, parentOf, raw, seconds, stat } from "../common/paths.ts";
import { type Entry, isFolder, isLeaf, makesFolder, removesFolder, sameInode, sameStamp, sameTime } from "./change.ts";
import { linkOrCopy, makeFolderLike } from "./copy.ts";
import { Disk, entryAt, isOwn, USER } from "./disk.ts";
import { repositoryOfObject } from "./git.ts";
import { touch } from "./libc.ts";
import { SETGID } from "./metadata.ts";
import { displaces, renames, type Slot, type Step, slotsOf } from "./step.ts";
import { isBetween, overwrite } from "./write.ts";

const rename = (from: string, to: string): void => fs.renameSync(raw(from), raw(to));

/** A reversal changes the disk as it goes, so nothing that was read earlier is used again. */
const look = (path: string): Entry | undefined => new Disk().get(path);

export class Stage {
  /** The path being worked on, for an error to name. */
  current = "";
  readonly #slot: Slot;

  constructor(
    folders: string[],
    private readonly steps: Step[],
  ) {
    this.#slot = slotsOf(folders, steps);
  }

  /** Lands all but the modes and times of folders. */
  commit(ownFolder: (path: string) => void): void {
    const { steps } = this;
    this.#unlockFolders();
    for (const step of steps.filter(displaces).reverse()) {
      this.#expect(step.path, step.before);
      if (removesFolder(step)) fs.rmdirSync(raw(step.path));
      else rename(step.path, this.#slot(step.path, "old"));
    }
    for (const step of steps) {
      const { path, before, after, staged } = step;
      if (!after) continue;
      const fresh = this.#landsFrom(step);
      this.#expect(path, displaces(step) ? undefined : before);
      if (makesFolder(step)) this.#makeFolder(path, fresh, ownFolder);
      else if (step.overwrites) this.#overwrite(path, fresh, after);
      else if (staged || renames(step)) {
        if (before && !displaces(step)) linkOrCopy(path, this.#slot(path, "old"));
        rename(fresh, path);
      }
    }
    for (const { path, after, staged, carries } of steps) {
      if (!carries || !after) continue;
      this.#expect(path, staged);
      this.#overwrite(path, this.#slot(path, "next"), after);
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
    const applied = this.steps.toReversed().map((step) => {
      const { path, before, after, from, stage, metadataFrom, carries, incidental } = step;
      if (after && isFolder(after)) this.#stamp(path, after);
      const landed = after && { ...after, ...entryAt(path), kind: after.kind };
      return { path, before, after: landed, from, stage, metadataFrom, carries, incidental };
    });
    return applied.reverse();
  }

  /** Works on a set stopped anywhere, and can be run again. Returns false if a later edit stood in the way. */
  reverse(): boolean {
    this.#unlockFolders();
    const paths = new Set(this.steps.map(({ path }) => path));
    // The user may have committed on top of a new object since a crash, and one that nothing needs does no harm.
    const addsObject = ({ path, before }: Step) => {
      const repository = !before && repositoryOfObject(path);
      return repository && !paths.has(`${repository}/objects`);
    };
    const innermostFirst = this.steps.toReversed();
    const takenOut = innermostFirst.map((step) => addsObject(step) || this.#takeOut(step));
    const putBack = this.steps.map((step) => this.#putBack(step));
    for (const step of innermostFirst) this.#restamp(step);
    return takenOut.every(Boolean) && putBack.every(Boolean);
  }

  /** Takes away what a step landed, if that is still there. Returns false if a file written in place has been edited. */
  #takeOut(step: Step): boolean {
    const { path, before, after, staged, from } = step;
    const now = look(path);
    if (!now) return true;
    const [old, fresh] = [this.#slot(path, "old"), this.#landsFrom(step)];
    if (step.overwrites) return this.#writeBack(path, before, [old, fresh]);

    const isStagedInode = !!staged && now.ino === staged.ino;
    const isCarried = step.carries && isStagedInode;
    if (isCarried && !this.#writeBack(path, staged, [this.#slot(path, "last"), this.#slot(path, "next")])) return false;
    const isAsLanded = isCarried || (isStagedInode && (sameInode(staged, now) || sameTime(now, after)));
    if (makesFolder(step) && isFolder(now) && !list(path).length) fs.rmdirSync(raw(path));
    else if (renames(step) && now.ino === from?.entry.ino) rename(path, fresh);
    else if (isAsLanded && !displaces(step) && look(old)) rename(old, path);
    else if (isAsLanded) rename(path, fresh);
    return true;
  }

  /** Brings back what a step displaced. Returns false if something else has taken its place. */
  #putBack(step: Step): boolean {
    const { path, before } = step;
    const [old, now] = [this.#slot(path, "old"), look(path)];
    const hasRoom = !now && (!parentOf(path) || isFolder(look(parentOf(path))));
    if (removesFolder(step)) {
      if (hasRoom) this.#makeFolder(path, old);
    } else if (look(old)) {
      if (!hasRoom) return now?.ino === before?.ino;
      rename(old, path);
    }
    return true;
  }

  /** Gives a folder, or the source of a move, its earlier mode and time. */
  #restamp({ path, before, after, from }: Step): void {
    if (before && isFolder(before) && isFolder(look(path)) && isOwn(path)) this.#stamp(path, before);
    if (from?.entry.kind !== "file") return;
    const source = look(from.path);
    const isUnedited = sameTime(source, after) || sameTime(source, from.entry);
    if (source?.ino === from.entry.ino && isUnedited) this.#stamp(from.path, from.entry);
  }

  #landsFrom(step: Step): string {
    return step.from && renames(step) ? this.#slot(step.from.path, "old") : this.#slot(step.path, "new");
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
    if (stat(model)) makeFolderLike(model, path);
    else {
      fs.mkdirSync(raw(path), 0o700);
      own?.(path);
    }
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
  #unlockFolders(): void {
    const disk = new Disk();
    for (const { path, before, after } of this.steps) {
      const now = isFolder(before) || isFolder(after) ? disk.get(path) : undefined;
      if (now && isFolder(now) && isOwn(path)) this.#stamp(path, { ...now, mode: now.mode | 0o700 });
    }
  }
}
