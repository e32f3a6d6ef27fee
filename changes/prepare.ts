// Fills the staging folders with each new file, made to look as it would had the command run on the host.
// It changes nothing of the user's.
import * as fs from "node:fs";
import { ancestors, parentOf, raw, seconds, stat, toText } from "../common/paths.ts";
import {
  type Entry,
  isDependencies,
  isFolder,
  isLeaf,
  isMove,
  makesFolder,
  removesFolder,
  sameVersion,
} from "./change.ts";
import { copy, copyFolder, linkOrCopy, tryLink } from "./copy.ts";
import { Disk, entryAt, hasherFor, mayWrite, USER } from "./disk.ts";
import { gitFolderOf } from "./git.ts";
import {
  copyMetadata,
  type Defaults,
  defaultsOf,
  inherit,
  modeFrom,
  type Owner,
  SETGID,
  setOwner,
} from "./metadata.ts";
import type { Project } from "./project.ts";
import { displaces, onlyStamps, type Step, slot } from "./step.ts";
import { hasHoles, isHeldOpen, openFiles, writeNew } from "./write.ts";

const SELF: Owner = { uid: USER ?? 0, gid: process.getegid?.() ?? 0 };

const BEFORE_UMASK = new Map([
  [0o644, 0o666],
  [0o755, 0o777],
]);

export class Preparer {
  /** The path being worked on, for an error to name. */
  current = "";
  /** When root applies changes, new files go to whoever owns the project. */
  readonly #creator: Owner;
  readonly #numbers: Map<string, number>;
  readonly #sources: Set<string | undefined>;
  /** The files that leave their paths, and that no move has taken yet. */
  readonly #leaving: Set<string>;
  readonly #disk = new Disk();
  readonly #defaults = new Map<string, Defaults>();
  #open?: ReturnType<typeof openFiles>;

  constructor(
    private readonly project: Project,
    private readonly stages: string[],
    private readonly steps: Step[],
  ) {
    this.#creator = USER === 0 ? fs.statSync(project.root) : SELF;
    this.#numbers = new Map(steps.map(({ path }, n) => [path, n]));
    this.#sources = new Set(steps.filter(isMove).map(({ from }) => from?.path));
    this.#leaving = new Set(steps.filter((step) => !onlyStamps(step)).map(({ path }) => path));
  }

  /** Returns the steps with what was staged for each. */
  prepare(): Step[] {
    for (const folder of this.stages) fs.mkdirSync(raw(folder), 0o700);
    const models = this.#movedFolders();
    return this.steps.map((planned) => {
      const step = models.has(planned.path) ? planned : this.#underDefaultAcl(planned);
      const { path, after } = step;
      this.current = path;
      if (removesFolder(step)) this.#copyFolderItself(path, this.#slot(path, "old"));
      if (makesFolder(step)) this.#stageFolder(step, this.project.keptVersion(step) ?? models.get(path));
      return !after || isFolder(after) || onlyStamps(step) ? step : this.#stage(step, after);
    });
  }

  /** The sandbox sees no default ACL, so what it made with the usual mode gets the one that the ACL gives. */
  #underDefaultAcl(step: Step): Step {
    const { path, before, after, from, twin } = step;
    if (before || from || twin || !after || this.project.keptVersion(step)) return step;
    const asked = BEFORE_UMASK.get(after.mode);
    const { acl } = this.#defaultsFor(path);
    return acl && asked ? { ...step, after: { ...after, mode: asked & modeFrom(acl) } } : step;
  }

  #stepAt(path = ""): Step | undefined {
    return this.steps[this.#numbers.get(path) ?? -1];
  }

  #slot(path: string, suffix: "new" | "old"): string {
    return slot(this.stages, this.#stepAt(path), this.#numbers.get(path) ?? -1, suffix);
  }

  /** For each new folder that files move into, the removed folder that they come from. */
  #movedFolders(): Map<string, string> {
    const moved = new Map<string, string>();
    const pair = (path: string, source: string) => {
      const [made, removed] = [this.#stepAt(path), this.#stepAt(source)];
      if (!made || !removed || !makesFolder(made) || !removesFolder(removed) || moved.has(path)) return;
      moved.set(path, source);
      pair(parentOf(path), parentOf(source));
    };
    for (const { path, from } of this.steps) if (from) pair(parentOf(path), parentOf(from.path));
    return moved;
  }

  /** Makes an empty folder with the metadata of another. */
  #copyFolderItself(from: string, to: string): void {
    fs.mkdirSync(raw(to), 0o700);
    copyMetadata(from, to);
    fs.chmodSync(raw(to), 0o700 | (fs.lstatSync(raw(from)).mode & SETGID));
  }

  /** A folder is made in its place. One that moves or comes back then takes its metadata from a staged one. */
  #stageFolder({ path }: Step, model: string | undefined): void {
    if (model && stat(model)?.isDirectory()) this.#copyFolderItself(model, this.#slot(path, "new"));
  }

  /** Gives a folder that was just made its owner. The rest it has inherited. */
  ownFolder(path: string): void {
    setOwner(path, this.#defaultsFor(path));
  }

  #stage(step: Step, after: Entry): Step {
    const { path, from, twin } = step;
    const staged = this.#slot(path, "new");
    const kept = this.project.keptVersion(step);
    if (from && this.#leaving.delete(from.path)) return this.#stageMove(step, from.path);
    const original = twin && this.#twinOf(step, twin);
    if (original) linkOrCopy(original, staged);
    else if (kept && isDependencies(after)) copyFolder(toText(kept), toText(staged));
    else if (kept) linkOrCopy(kept, staged);
    else this.#write(step, after, staged);

    // A kept version has its own metadata. Where it was overwritten, it goes back the same way.
    const isIdentical = kept ? step.before?.ino !== after.ino : !!original || this.#dress(step, after, staged);
    const overwrites = (!twin && this.#mustKeepInode(step, { isIdentical })) || undefined;
    if (overwrites) copy(path, this.#slot(path, "old"));
    return { ...step, staged: entryAt(staged), overwrites };
  }

  #stageMove(step: Step, from: string): Step {
    const [source, staged] = [this.#stepAt(from), this.#slot(step.path, "new")];
    if (isDependencies(step.after)) return { ...step, renames: true };
    if (!tryLink(from, staged)) {
      if (source && displaces(source) && source.stage === step.stage) return { ...step, renames: true };
      copy(from, staged);
    }
    return { ...step, staged: entryAt(staged) };
  }

  /** A hard link is made only to a file that is the same in every way as the one that was approved. */
  #twinOf({ after }: Step, twin: string): string | undefined {
    const other = this.#stepAt(twin);
    if (other && !onlyStamps(other)) {
      const isSame = other.after?.hash === after?.hash && other.after?.mode === after?.mode;
      return isSame && stat(this.#slot(twin, "new"))?.isFile() ? this.#slot(twin, "new") : undefined;
    }
    return sameVersion(after, new Disk().readFor([{ path: twin, before: after }]).get(twin)) ? twin : undefined;
  }

  #write(step: Step, after: Entry, staged: string): void {
    if (after.kind === "link") {
      fs.symlinkSync(raw(after.target ?? ""), raw(staged));
      return;
    }
    const hasher = hasherFor(step.path, after.size);
    const sparse = after.sparse || (step.before && hasHoles(stat(step.path)));
    writeNew(staged, this.project.sourceOf(step), { sparse, each: hasher.update });
    if (step.data && hasher.digest() !== after.hash) throw new Error("its waiting version is damaged, so discard it");
  }

  /** Gives a written file the metadata of the one that it replaces, or of its folder. Returns whether it has it all. */
  #dress({ path, before, from }: Step, after: Entry, staged: string): boolean {
    const model = from?.path ?? (isLeaf(before) && before?.kind === after.kind ? path : undefined);
    const isWhole = !model || copyMetadata(model, staged);
    if (!model) inherit(staged, this.#defaultsOf(parentOf(staged), SELF), this.#defaultsFor(path));
    if (after.kind === "file") fs.chmodSync(raw(staged), after.mode);
    fs.lutimesSync(raw(staged), Date.now() / 1000, seconds(after.mtime));
    return isWhole;
  }

  #defaultsOf(folder: string, creator: Owner): Defaults {
    return this.#defaults.getOrInsertComputed(folder, () => defaultsOf(folder, creator));
  }

  /** Folders that the set makes pass on what they inherit. */
  #defaultsFor(path: string): Defaults {
    const existing = ancestors(path).findLast((folder) => isFolder(this.#disk.get(folder)));
    return this.#defaultsOf(existing ?? "", this.#creator);
  }

  /** A rename is atomic, so it is used wherever nobody could tell the new file from the old one written anew. */
  #mustKeepInode({ path, before, after }: Step, { isIdentical }: { isIdentical: boolean }): boolean {
    if (before?.kind !== "file" || after?.kind !== "file" || gitFolderOf(path)) return false;
    // Writing to a file that has another name, or is about to get one, would change a path that was not shown.
    if (this.#sources.has(path) || stat(path)?.nlink !== 1 || !mayWrite(path)) return false;
    if (!isIdentical || !mayWrite(parentOf(path))) return true;
    this.#open ??= openFiles();
    return isHeldOpen(path, before, this.#open);
  }
}
