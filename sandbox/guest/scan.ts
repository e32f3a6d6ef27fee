// Finds what changed in the view. The upper layer says where to look, so the cost follows the change.
import { readlinkSync, type Stats, statSync, utimesSync } from "node:fs";
import { errorCode, join, list, nameOf, parentOf, raw, stat } from "../../common/paths.ts";
import { hasTreeMarker, hasTreeName } from "../../common/trees.ts";
import { copyUp, copyUpArrivals, copyUpFolder, mayBeHollow } from "./copy-up.ts";
import { openForWriting, processes } from "./processes.ts";
import { BASE, type Report, type Shape, UPPER, VIEW } from "./protocol.ts";

/** Files up to this size are cheap enough to copy up, and to hand over while a job still writes them. */
const SMALL = 2 ** 20;
/** File times may lag the clock by this much. */
const TICK_MS = 20;

/** How a path differs from the lower layer. Paths without a mark are as they are there. */
interface Mark {
  stamp: string;
  kind: "gone" | "leaf" | "folder" | "tree";
  ino?: number;
  mtime?: number;
  /** It shows lower contents that live under another path, or whose data was never copied up. */
  borrows?: boolean;
  /** For a folder: its names in the upper layer, and the marks that follow from its listing alone. */
  uppers?: string[];
  implied?: Map<string, Mark>;
}

const view = (path: string) => stat(`${VIEW}/${path}`);
const base = (path: string) => readBase(stat, path);
const stampOf = (stats: Stats): string => `${stats.ino} ${stats.ctimeMs} ${stats.mtimeMs} ${stats.size} ${stats.mode}`;

/** Over FUSE, what an apply has removed from under the base is "stale" rather than absent. */
function readBase<T>(read: (path: string) => T, path: string): T | undefined {
  try {
    return read(`${BASE}/${path}`);
  } catch (error) {
    if (errorCode(error) !== "ESTALE") throw error;
  }
}

export class Scanner {
  #marks = new Map<string, Mark>();
  /** Paths to report, each with the mark that it had when last reported. */
  readonly #dirty = new Map<string, Mark | undefined>();
  #open = new Set<string>();
  #reported = new Map<string, Stats>();
  #newest = 0;
  #reportedAt = Date.now();

  /** `ordinary`: folders that look like trees, but hold files that git tracks. */
  constructor(
    private readonly ordinary: Set<string>,
    private readonly oneFileSystem: boolean,
  ) {}

  /** Whether there is anything to report. */
  look(): boolean {
    const marks = new Map<string, Mark>();
    this.#folder("", stat(UPPER) as Stats, { inBase: true, renamed: false }, marks);
    const before = this.#marks;
    this.#marks = marks;
    for (const [path, mark] of marks) {
      const old = before.get(path);
      if (path && old?.stamp !== mark.stamp) this.#soil(path, old, !!old && old.kind !== "folder");
    }
    // Removing what was applied earlier leaves no whiteout, and neither does moving a folder back.
    for (const [path, old] of before) {
      if (!marks.has(path) && marks.get(parentOf(path))?.kind === "folder") this.#soil(path, old, true);
    }
    if (this.#dirty.size || this.#open.size) {
      const open = openForWriting();
      for (const path of this.#open) if (!open.has(path)) this.#soil(path, marks.get(path), false);
      this.#open = open;
    }
    return this.#dirty.size > 0;
  }

  async report(all: boolean): Promise<{ reports: Report[]; borrows: boolean }> {
    this.look();
    this.#secureTrees();
    await this.#passTick();
    const reports: Report[] = [];
    this.#reported = new Map();
    for (const [path, old] of this.#dirty) {
      const stats = view(path);
      const open = this.#open.has(path);
      if (open && !all && stats && stats.size > SMALL) continue;
      this.#dirty.delete(path);
      if (stats) this.#reported.set(path, stats);
      reports.push(stats ? { ...this.#describe(path, stats, old), open } : { path });
    }
    const linked = reports.filter(({ path, shape }) => shape?.kind === "file" && this.#reported.get(path)?.nlink !== 1);
    linked.sort((a, b) => (a.path < b.path ? -1 : 1));
    for (const [first, ...others] of Map.groupBy(linked, ({ path }) => this.#marks.get(path)?.stamp ?? path).values()) {
      for (const other of others) other.twin = first?.path;
      if (first) first.twin = (others.find(({ path }) => base(path)) ?? others[0])?.path;
    }
    return { reports, borrows: this.#marks.values().some((mark) => mark.borrows) };
  }

  sizeOf(path: string): number {
    return this.#reported.get(path)?.size ?? 0;
  }

  /** Whether a file has changed since it was reported. If so, it is reported again. */
  hasMovedOn(path: string): boolean {
    const [then, now] = [this.#reported.get(path), view(path)];
    // Over FUSE, a copied-up file gets another inode number whenever the kernel has forgotten it.
    if (then && now && then.ctimeMs === now.ctimeMs && then.size === now.size) return false;
    this.#soil(path, undefined, false);
    return true;
  }

  /** What glovebox itself has written is not news to it. */
  async forget(paths: Set<string>): Promise<void> {
    this.look();
    for (const path of this.#dirty.keys()) if (paths.has(path)) this.#dirty.delete(path);
    await this.#passTick();
  }

  #soil(path: string, old: Mark | undefined, deep: boolean): void {
    if (!this.#dirty.has(path)) this.#dirty.set(path, old);
    if (!deep || !view(path)?.isDirectory() || this.#isTree(path)) return;
    for (const name of list(`${VIEW}/${path}`)) this.#soil(join(path, name), undefined, true);
  }

  /** Trees are not scanned, so a path that has left the project may be in one now. */
  #secureTrees(): void {
    const since = this.#reportedAt - TICK_MS;
    this.#reportedAt = Date.now();
    const trees = [...this.#marks].filter(([, { kind }]) => kind === "tree");
    const hasLeft = (path: string) => base(path) && base(path)?.ino !== view(path)?.ino;
    if (!trees.length || !this.#dirty.keys().some(hasLeft)) return;
    const isMoved = (path: string, upper: Stats) => this.#isMoved(path, upper, !!base(path)?.isDirectory());
    for (const [path, { borrows }] of trees) {
      if (!borrows) copyUpArrivals(path, since, isMoved);
      // A tree that came along with its folder is moved on the host too. One that was renamed is not.
      else if (hasTreeName(path) && !this.#marks.get(parentOf(path))?.borrows) {
        copyUpFolder(path);
        this.look();
      }
    }
  }

  /** File times tick coarsely. Until the clock has passed the newest, a second write could leave the same stamp. */
  async #passTick(): Promise<void> {
    for (let tries = 0; tries < 20 && Date.now() - this.#newest < TICK_MS; tries++) {
      utimesSync(import.meta.dir, 0, 0);
      if (statSync(import.meta.dir).ctimeMs > this.#newest) return;
      await Bun.sleep(1);
    }
  }

  #isTree(path: string): boolean {
    if (this.ordinary.has(path)) return false;
    // A marker dropped into one of the user's folders does not hide that folder.
    const marked = () => hasTreeMarker(`${VIEW}/${path}`) && (!base(path) || !!readBase(hasTreeMarker, path));
    if (!hasTreeName(path) && !marked()) return false;
    if (this.#isOrdinaryMoved(path)) this.ordinary.add(path);
    return !this.ordinary.has(path);
  }

  /** Tracked fixtures in a folder named like a tree are the user's wherever they are moved or copied to. */
  #isOrdinaryMoved(path: string): boolean {
    const names = (listing: string[] = []) => listing.sort().join("/");
    const isSource = (source: string) =>
      nameOf(source) === nameOf(path) &&
      !base(path) &&
      names(readBase(list, source)) === names(list(`${VIEW}/${path}`));
    return this.ordinary.values().some(isSource);
  }

  #folder(path: string, upper: Stats, above: { inBase: boolean; renamed: boolean }, marks: Map<string, Mark>): void {
    const old = this.#marks.get(path);
    const stamp = stampOf(upper);
    const lower = above.inBase ? base(path) : undefined;
    const inBase = !!lower?.isDirectory();
    let mark = old?.stamp === stamp ? old : undefined;
    if (!mark) {
      const uppers = list(`${UPPER}/${path}`);
      const same = old?.ino === upper.ino && !above.renamed;
      const borrows = same ? old.borrows : !!path && (this.#isMoved(path, upper, inBase) ?? above.renamed);
      mark = { stamp, kind: "folder", ino: upper.ino, mtime: upper.mtimeMs, borrows };
      if (path && this.#isTree(path)) mark.kind = "tree";
      else Object.assign(mark, { uppers, implied: this.#imply(path, inBase, borrows, new Set(uppers), new Map()) });
    }
    marks.set(path, mark);
    for (const [child, implied] of mark.implied ?? []) marks.set(child, implied);
    // A rename changes the time of the folder above, and a copy-up does not.
    const renamed = mark !== old && (!!mark.borrows || upper.mtimeMs !== (old?.mtime ?? lower?.mtimeMs));
    for (const name of mark.uppers ?? []) {
      const child = join(path, name);
      const stats = stat(`${UPPER}/${child}`);
      if (stats?.isDirectory()) this.#folder(child, stats, { inBase, renamed }, marks);
      else if (stats && !stats.isCharacterDevice()) marks.set(child, this.#leaf(child, stats));
    }
  }

  #leaf(path: string, found: Stats): Mark {
    const old = this.#marks.get(path);
    if (old?.stamp === stampOf(found)) return old;
    const hollow = mayBeHollow(found);
    // A large one is left so, at the price of a restart once it is applied, unless that would stop a job.
    const copied = hollow && (found.size <= SMALL || processes().size > 0) && copyUp(path, found);
    const upper = (copied && stat(`${UPPER}/${path}`)) || found;
    this.#newest = Math.max(this.#newest, upper.ctimeMs);
    return {
      stamp: stampOf(upper),
      kind: "leaf",
      ino: view(path)?.ino,
      mtime: upper.mtimeMs,
      borrows: hollow && !copied,
    };
  }

  /**
   * A moved folder is an empty folder in the upper layer, and the xattr that says so cannot be read from here.
   * Gives nothing where the folder holds no lower file to tell by.
   */
  #isMoved(path: string, upper: Stats, inBase: boolean): boolean | undefined {
    const stats = view(path);
    // The kernel gives a link count of 1 to every folder that has a lower part.
    if (!stats || stats.nlink > 1) return false;
    // Files keep their inode numbers. Folders do only on one file system, and otherwise can match by chance.
    if (this.oneFileSystem && (stats.ino === upper.ino || (inBase && stats.ino === base(path)?.ino))) return false;
    if (!inBase) return true;
    const witness = this.#firstFile(path, new Set(list(`${UPPER}/${path}`)));
    return witness ? view(witness)?.ino !== base(witness)?.ino : undefined;
  }

  #firstFile(folder: string, skip?: Set<string>): string | undefined {
    for (const name of list(`${VIEW}/${folder}`)) {
      const path = join(folder, name);
      const stats = skip?.has(name) ? undefined : view(path);
      const found = stats?.isDirectory() ? this.#firstFile(path) : stats?.nlink === 1 && path;
      if (found) return found;
    }
  }

  /** Marks what is missing from a folder's listing and, in a moved folder, everything that came along. */
  #imply(folder: string, inBase: boolean, moved: boolean | undefined, uppers: Set<string>, marks: Map<string, Mark>) {
    const names = new Set(list(`${VIEW}/${folder}`));
    for (const name of (inBase && readBase(list, folder)) || []) {
      if (!names.has(name)) marks.set(join(folder, name), { stamp: "", kind: "gone" });
    }
    for (const name of moved ? names.difference(uppers) : []) {
      const path = join(folder, name);
      const stats = view(path);
      if (!stats) continue;
      const kind = !stats.isDirectory() ? "leaf" : this.#isTree(path) ? "tree" : "folder";
      marks.set(path, { stamp: `lower ${stampOf(stats)}`, kind, ino: stats.ino, mtime: stats.mtimeMs, borrows: true });
      if (kind === "folder") this.#imply(path, inBase && !!base(path)?.isDirectory(), true, new Set(), marks);
    }
    return marks;
  }

  #describe(path: string, stats: Stats, old: Mark | undefined): Report {
    const mark = this.#marks.get(path);
    const shape: Shape = { kind: "file", mode: stats.mode & 0o7777, size: stats.size, mtime: stats.mtimeMs };
    if (stats.isDirectory()) shape.kind = (mark ? mark.kind === "tree" : this.#isTree(path)) ? "tree" : "folder";
    else if (stats.isSymbolicLink())
      Object.assign(shape, { kind: "link", target: readlinkSync(raw(`${VIEW}/${path}`), "latin1") });
    // Sockets, pipes and devices never come out.
    else if (!stats.isFile()) return { path };

    // Rewriting a file also moves its time. Only `touch` sets both times of the same inode, or one far from now.
    const lower = old ? undefined : base(path);
    const touched = stats.isFile() && stats.atimeMs === stats.mtimeMs && stats.ino === (old?.ino ?? lower?.ino);
    const dated =
      stats.mtimeMs !== (old?.mtime ?? lower?.mtimeMs) && (touched || Math.abs(stats.mtimeMs - stats.ctimeMs) > 2000);
    return { path, shape, ino: stats.ino, lower: !mark || mark.borrows, dated };
  }
}
