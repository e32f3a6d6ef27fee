// Fills the staging folders with each new file, made to look as it would had the command run on the host.
// It changes nothing of the user's.
import * as fs from "node:fs";
import { ancestors, fromText, join, nameOf, parentOf, raw, seconds, stat, toText } from "../common/paths.ts";
import {
  type Entry,
  isDependencies,
  isFolder,
  makesFolder,
  removesFolder,
  sameStamp,
  sameVersion,
  sourcesOf,
} from "./change.ts";
import { copy, copyFolder, linkOrCopy, makeFolderLike, tryLink } from "./copy.ts";
import { Disk, entryAt, hasherFor, hashOf, isOwn, mayWrite, plainHashOf, USER, unlessDenied } from "./disk.ts";
import { gitFolderOf } from "./git.ts";
import { copyMetadata, type Defaults, defaultsOf, inherit, modeFrom, type Owner, setOwner } from "./metadata.ts";
import { mayOverwrite } from "./permissions.ts";
import type { Project } from "./project.ts";
import { displaces, onlyStamps, type Slot, type Step, slotsOf } from "./step.ts";
import { justStored } from "./waiting.ts";
import { hasHoles, isHeldOpen, openFiles, wholeFile, writeNew } from "./write.ts";

const SELF: Owner = { uid: USER ?? 0, gid: process.getegid?.() ?? 0 };

/** The mode that a program asked for, if it may be a usual one. A private file may have been meant to be so. */
const beforeUmask = (mode: number): number | undefined =>
  mode & 0o077 ? [0o666, 0o777].find((asked) => (asked & ~process.umask()) === mode) : undefined;

export class Preparer {
  /** The path being worked on, for an error to name. */
  current = "";
  /** When root applies changes, new files go to whoever owns the project. */
  readonly #creator: Owner;
  readonly #byPath: Map<string, Step>;
  readonly #slot: Slot;
  readonly #sources: Set<string | undefined>;
  /** The files that leave their paths, and that no move has taken yet. */
  readonly #leaving: Set<string>;
  /** For each new folder that files move into, the removed folder that they come from. */
  readonly #movedFolders = new Map<string, string>();
  /** For each folder that moves or comes back, a staged one with its metadata. */
  readonly #stagedFolders = new Map<string, string>();
  /** For each written file that continues an open one from another path, that path. */
  readonly #carried = new Map<string, string>();
  /** By path, the packs that land as they are. */
  readonly #packs = new Map<string, string>();
  readonly #disk = new Disk();
  readonly #defaults = new Map<string, Defaults>();
  #open?: ReturnType<typeof openFiles>;

  constructor(
    private readonly project: Project,
    private readonly stages: string[],
    private readonly steps: Step[],
  ) {
    this.#creator = USER === 0 ? fs.statSync(project.root) : SELF;
    this.#byPath = new Map(steps.map((step) => [step.path, step]));
    this.#slot = slotsOf(stages, steps);
    this.#sources = sourcesOf(steps);
    this.#leaving = new Set(steps.filter((step) => !onlyStamps(step)).map(({ path }) => path));
    for (const { path, from, metadataFrom } of steps) this.#pairFolders(path, from?.path ?? metadataFrom ?? "");
  }

  /** Returns the steps with what was staged for each. */
  prepare(): Step[] {
    for (const folder of this.stages) fs.mkdirSync(raw(folder), 0o700);
    this.#findCarried();
    return this.steps.map((planned) => {
      const step = this.#movedFolders.has(planned.path) ? planned : this.#underDefaultAcl(planned);
      const { path, after } = step;
      this.current = path;
      if (removesFolder(step)) makeFolderLike(path, this.#slot(path, "old"));
      if (makesFolder(step)) this.#stageFolder(step);
      return !after || isFolder(after) || onlyStamps(step) ? step : this.#stage(step, after);
    });
  }

  /** A program goes on with a file that is both moved and edited only if the file itself makes the move. */
  #findCarried(): void {
    const replaced = this.steps.filter((step) => step.before?.kind === "file" && !onlyStamps(step));
    const byInode = new Map(replaced.map((step) => [step.before?.ino, step]));
    for (const step of replaced.length ? this.steps : []) {
      const { path, after, from, twin, isCopy } = step;
      if (after?.kind !== "file" || from || twin || isCopy || gitFolderOf(path)) continue;
      const isKept = this.project.keptVersion(step);
      const source = isKept ? byInode.get(after.ino) : this.#stepAt(this.#modelFor(step));
      if (!source?.before || source === step || this.#sources.has(source.path)) continue;
      const mayGetMode = after.mode === source.before.mode || isOwn(source.path);
      if (!this.#isHeldOpen(source.path, source.before) || !mayOverwrite(source.path) || !mayGetMode) continue;
      this.#carried.set(path, source.path);
      this.#sources.add(source.path);
    }
  }

  #isHeldOpen(path: string, entry: Entry): boolean {
    this.#open ??= openFiles();
    return isHeldOpen(path, entry, this.#open);
  }

  /** The sandbox sees no default ACL, so what it made with the usual mode gets the one that the ACL gives. */
  #underDefaultAcl(step: Step): Step {
    const { path, before, after, twin } = step;
    if (before || twin || !after || this.#modelFor(step) || this.project.keptVersion(step)) return step;
    const asked = beforeUmask(after.mode);
    const { acl } = this.#defaultsFor(path);
    return acl && asked ? { ...step, after: { ...after, mode: asked & modeFrom(acl) } } : step;
  }

  #stepAt(path = ""): Step | undefined {
    return this.#byPath.get(path);
  }

  /** Notes the folders that have moved along with a path. */
  #pairFolders(path: string, source: string): void {
    const [made, removed] = [this.#stepAt(parentOf(path)), this.#stepAt(parentOf(source))];
    if (!made || !removed || !makesFolder(made) || !removesFolder(removed) || this.#movedFolders.has(made.path)) return;
    this.#movedFolders.set(made.path, removed.path);
    this.#pairFolders(made.path, removed.path);
  }

  /** The file of the host that a written one is a new version of, or a faithful copy of. */
  #modelFor({ path, after, from, metadataFrom }: Step): string | undefined {
    const folder = this.#movedFolders.get(parentOf(path));
    if (from) return from.path;
    if (metadataFrom && this.#disk.get(metadataFrom)?.kind === after?.kind) return metadataFrom;
    const replaced = [path, folder && join(folder, nameOf(path))];
    return replaced.find((other) => this.#stepAt(other)?.before?.kind === after?.kind);
  }

  /** A folder is made in its place. One that moves or comes back then takes its metadata from a staged one. */
  #stageFolder(step: Step): void {
    const model = this.project.keptVersion(step) ?? this.#movedFolders.get(step.path);
    if (!model || !stat(model)?.isDirectory()) return;
    const staged = this.#slot(step.path, "new");
    makeFolderLike(model, staged);
    this.#stagedFolders.set(step.path, staged);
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

    const model = kept || original ? undefined : this.#modelFor(step);
    const isDressed = kept ? this.#redress(step, staged) : !!original || this.#dress(path, after, staged, model);
    const carries = this.#carried.get(path);
    if (carries && tryLink(carries, `${staged}.link`)) {
      copy(carries, this.#slot(path, "last"));
      fs.renameSync(raw(staged), raw(this.#slot(path, "next")));
      fs.renameSync(raw(`${staged}.link`), raw(staged));
      return { ...step, staged: entryAt(staged), carries, metadataFrom: undefined };
    }
    // A kept version that was overwritten goes back the same way.
    const isIdentical = isDressed && !(kept && step.before?.ino === after.ino);
    const overwrites = (!twin && this.#mustKeepInode(step, { isIdentical })) || undefined;
    if (overwrites) copy(path, this.#slot(path, "old"));
    const metadataFrom = isIdentical || overwrites ? model : undefined;
    return { ...step, staged: entryAt(staged), overwrites, metadataFrom };
  }

  /** A source that cannot be linked to is left unstaged, to be renamed, if it leaves its path on the same disk. */
  #stageMove(planned: Step, from: string): Step {
    const step = { ...planned, metadataFrom: undefined };
    const [source, staged] = [this.#stepAt(from), this.#slot(step.path, "new")];
    if (isDependencies(step.after)) return step;
    if (!tryLink(from, staged)) {
      if (source && displaces(source) && source.stage === step.stage) return step;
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
    const { path, data } = step;
    const model = this.#modelFor(step);
    const source = this.project.sourceOf(step);
    const sparse = after.sparse || (!!model && hasHoles(stat(model)));
    const isLinked = !sparse && this.#linkPack(step, staged);
    if (isLinked && data && justStored.has(data)) return;
    const hasher = hasherFor(path, after.size);
    if (!isLinked) writeNew(staged, source, { sparse, each: hasher.update });
    const hash = isLinked ? hashOf(path, source) : hasher.digest();
    if (data && hash !== after.hash && plainHashOf(wholeFile(staged)) !== after.hash)
      throw new Error("its waiting version is damaged, so discard it");
  }

  /** A large file's pack can be the file itself. It must stay readable, in case the set is reversed. */
  #linkPack({ path, after, data }: Step, staged: string): boolean {
    if (data?.onlyFor !== path || !((after?.mode ?? 0) & 0o400)) return false;
    const pack = fromText(`${this.project.state}/${data.file}`);
    const stats = stat(pack);
    if (stats?.nlink !== 1 || stats.size !== after?.size || !tryLink(pack, staged)) return false;
    // It gets what a file that is made here would have, such as a security label.
    fs.writeFileSync(raw(`${staged}.model`), "");
    copyMetadata(`${staged}.model`, staged);
    fs.rmSync(raw(`${staged}.model`));
    this.#packs.set(path, pack);
    return true;
  }

  /** Once the set has landed, takes its second name from each file that was a pack. That moves its ctime. */
  releasePacks(landed: Step[]): void {
    for (const { path, after } of landed) {
      const pack = this.#packs.get(path);
      if (!pack || !after) continue;
      const now = unlessDenied(() => entryAt(path));
      fs.rmSync(raw(pack));
      if (sameStamp(after, now)) after.ctime = entryAt(path)?.ctime;
    }
  }

  /** A kept version gets the metadata that the user has given the file since. Returns whether it has it all. */
  #redress({ path, metadataFrom }: Step, staged: string): boolean {
    // Beyond its names in the state and the staging folder, it would be another file of the user's.
    return metadataFrom !== path || (stat(staged)?.nlink ?? 0) > 2 || copyMetadata(path, staged);
  }

  /** Gives a written file the metadata of the one that it replaces, or of its folder. Returns whether it has it all. */
  #dress(path: string, after: Entry, staged: string, model: string | undefined): boolean {
    const isWhole = !model || copyMetadata(model, staged);
    if (!model) inherit(staged, this.#defaultsOf(parentOf(staged), SELF), this.#defaultsFor(path));
    if (after.kind === "file") fs.chmodSync(raw(staged), after.mode);
    fs.lutimesSync(raw(staged), Date.now() / 1000, seconds(after.mtime));
    return isWhole;
  }

  #defaultsOf(folder: string, creator: Owner): Defaults {
    return this.#defaults.getOrInsertComputed(folder, () => defaultsOf(folder, creator));
  }

  /** A folder that the set makes passes on what it inherits, unless it brings metadata of its own. */
  #defaultsFor(path: string): Defaults {
    const isKnown = (folder: string) => this.#stagedFolders.has(folder) || isFolder(this.#disk.get(folder));
    const folder = ancestors(path).findLast(isKnown) ?? "";
    return this.#defaultsOf(this.#stagedFolders.get(folder) ?? folder, this.#creator);
  }

  /** A rename is atomic, so it is used wherever nobody could tell the new file from the old one written anew. */
  #mustKeepInode({ path, before, after }: Step, { isIdentical }: { isIdentical: boolean }): boolean {
    if (before?.kind !== "file" || after?.kind !== "file" || gitFolderOf(path)) return false;
    if (isIdentical && mayWrite(parentOf(path)) && !this.#isHeldOpen(path, before)) return false;
    // A file that is moving away must arrive as it is.
    return !this.#sources.has(path) && mayOverwrite(path);
  }
}
