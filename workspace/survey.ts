// Keeps the host's tree up to date: all that the sandbox may see of the shared folders.
import { STAGING } from "../changes/apply.ts";
import {
  type Change,
  type Entry,
  isBranch,
  isDependencies,
  isFolder,
  sameInode,
  sameStamp,
} from "../changes/change.ts";
import { looksLikeDependencies, MARKERS } from "../changes/dependencies.ts";
import { entryAt, hashAt, mountPoints } from "../changes/disk.ts";
import { isGitIndex } from "../changes/git.ts";
import { readable } from "../changes/project.ts";
import type { Edits, Trees } from "../changes/trees.ts";
import { TICK_MS } from "../common/file-times.ts";
import { optimiseFor } from "../common/jit.ts";
import { ancestors, errorCode, join, list, nameOf, parentOf, stat } from "../common/paths.ts";
import type { Hidden, Hiding, Surroundings } from "./hiding.ts";
import type { Secrets } from "./secrets.ts";
import type { SharedFolder } from "./shared-folders.ts";

/**
 * How closely to look. "names" finds only what came, went or was replaced, and reads no more than the folders for it.
 * "sources" also finds files that were written in place, except in dependency folders. "everything" finds those too.
 */
export type Depth = "names" | "sources" | "everything";

/** A file that comes or changes during a run reaches a mirrored view through the engine's pipe, which is slow. */
const PUSH_LIMIT = 2 ** 30;

/** The model's reply may be streaming in, and the container being made. They get a turn this often. */
const SLICE_MS = 1;

interface Folder extends Surroundings {
  share: SharedFolder;
  /** Its ctime when it was last listed. */
  listedAt?: number;
  /** Any change since that listing has moved its ctime. */
  isSettled?: boolean;
  /** Those of its paths that are hidden. */
  hiding?: Set<string>;
}

export class Survey {
  /** Kept out of the view, and never written. */
  readonly hidden = new Map<string, Hidden>();
  /** Folders that look like dependency folders but hold tracked files, and so count as any other. */
  readonly lookalikes = new Set<string>();
  /** The shared folders whose mount points are entered. Only a mirror can show those. */
  readonly withMounts = new Set<SharedFolder>();
  /** The shared folders that are mounted on a mirror now. */
  mirrored = new Set<SharedFolder>();
  /** Whether to look inside dependency folders. That is of no use where their programs cannot run in the sandbox. */
  withDependencies = true;
  readonly #folders = new Map<string, Folder>();
  readonly #versions = new Map<SharedFolder, number>();
  #mounts = new Set<string>();
  #edits?: Edits;

  constructor(
    private readonly shares: SharedFolder[],
    private readonly trees: Trees,
    private readonly hiding: Hiding,
    private readonly secrets: Secrets,
    /** Asked of each name in a folder that is shown. */
    private readonly isShared: (path: string) => boolean,
  ) {}

  /** A number that grows whenever anything is found to have changed in the folder. */
  versionOf(share: SharedFolder): number {
    return this.#versions.get(share) ?? 0;
  }

  whyHidden(path: string): Hidden | undefined {
    if (this.hiding.isOwn(path)) return "glovebox's own";
    if (!this.hidden.size) return;
    // A folder that the user shares by name is shown, even if one above it is hidden.
    const isRoot = this.shares.some((share) => share.path === path);
    return this.hidden.get(path) ?? (path && !isRoot ? this.whyHidden(parentOf(path)) : undefined);
  }

  async update(depth: Depth): Promise<Edits> {
    // In the first survey everything is new, and nothing is an edit.
    this.#edits = this.#folders.size ? new Map() : undefined;
    if (depth === "everything") {
      this.hiding.forgetTracked();
      this.#mounts = mountPoints();
    }
    for (const share of this.shares) this.#visitRoot(share);
    let pause = performance.now() + SLICE_MS;
    for (const [path, folder] of this.#folders) {
      const needsNoLook = depth === "names" || (depth === "sources" && folder.inDependencies);
      this.#unlessUnreadable(path, () => {
        if (!needsNoLook || !folder.isSettled || folder.listedAt !== entryAt(path)?.ctime) this.#list(path, folder);
      });
      if (performance.now() < pause) continue;
      optimiseFor(this.trees.host.size);
      await new Promise(setImmediate);
      pause = performance.now() + SLICE_MS;
    }
    this.#followSecrets();
    return this.#edits ?? new Map();
  }

  /** A file may have been seen before the hidden link that leads to it, and is then judged again. */
  #followSecrets(): void {
    for (const path of this.secrets.afterSurvey(this.hidden)) {
      const parent = this.#folders.get(parentOf(path));
      if (!parent || this.#isRoot(path)) continue;
      this.#remove(path, parent);
      this.#visit(path, parent);
      this.#listAll(path);
    }
  }

  /** Looks at just these paths again, and at all within any that is a new folder. */
  refresh(paths: string[]): Edits {
    const edits: Edits = new Map();
    this.#edits = edits;
    const pending = new Set([...new Set(paths.map(parentOf))].flatMap((folder) => [...ancestors(folder), folder]));
    for (const [folder, children] of Map.groupBy([...new Set([...pending, ...paths])].sort(), parentOf)) {
      const parent = this.#folders.get(folder);
      if (parent) this.#unlessUnreadable(folder, () => this.#visitEach(children, pathsIn(folder), parent));
    }
    for (const path of edits.keys()) if (this.#folders.get(path)?.listedAt === undefined) this.#listAll(path);
    return edits;
  }

  /** Notes what glovebox itself has just written. A secret that the sandbox made stays in view until the user edits it. */
  adopt(changes: Change[]): void {
    if (!this.#folders.size) return;
    for (const { path, after } of changes) {
      const parent = this.#folders.get(parentOf(path)) ?? this.#folders.get(path);
      if (!parent) continue;
      if (isGitIndex(path)) this.hiding.forgetTracked();
      if (!isBranch(after)) this.#forget(path, parent);
      const entry = after && { ...after, sensitive: parent.sensitive || this.hiding.withholds(path) || undefined };
      this.#set(path, entry, parent);
      if (entry && isBranch(entry) && !this.#isRoot(path)) this.#enter(path, entry, parent);
    }
    // A dependency folder that has moved brings along what it holds, secrets too.
    this.refresh(changes.map(({ path }) => path));
    for (const { path, after } of changes) if (isDependencies(after)) this.#listAll(path);
  }

  /** The folder is no longer one of the shared folders. */
  drop({ path }: SharedFolder): void {
    const folder = this.#folders.get(path);
    if (folder) this.#remove(path, folder);
  }

  #listAll(path: string): void {
    const folder = this.#folders.get(path);
    if (folder) this.#unlessUnreadable(path, () => this.#list(path, folder));
    for (const child of folder ? this.trees.host.children(path) : []) this.#listAll(child);
  }

  #isRoot(path: string): boolean {
    return this.shares.some((share) => share.path === path);
  }

  #visitRoot(share: SharedFolder): void {
    const folder = Object.assign(this.#folders.getOrInsert(share.path, { share }), { share });
    const [old, entry] = [this.trees.host.get(share.path), entryAt(share.path)];
    if (!isFolder(entry))
      throw new Error(`${readable(share.path)} is no longer a folder: put it back, or quit and go on with --continue.`);
    if (old && old.mode === entry?.mode && old.ino === entry.ino) Object.assign(old, entry);
    else this.#set(share.path, entry, folder);
  }

  #list(path: string, folder: Folder): void {
    const entry = entryAt(path);
    const ctime = entry?.ctime ?? 0;
    // A link may have taken the folder's place since it was found.
    const present = isFolder(entry) ? pathsIn(path) : new Set<string>();
    // Even a file that came and went may linger in the caches of a live view.
    if (folder.listedAt !== ctime) this.#touch(folder.share);
    folder.listedAt = ctime;
    folder.isSettled = Date.now() - ctime > TICK_MS;
    this.trees.host.updateFolder(path, () => {
      const known = [...this.trees.host.children(path), ...(folder.hiding ?? [])];
      this.#visitEach([...known.filter((child) => !present.has(child)), ...present], present, folder);
    });
  }

  /** Only a listing tells which names there are: on a disk that ignores case, an old spelling still finds its file. */
  #visitEach(paths: string[], present: Set<string>, parent: Folder): void {
    for (const path of paths) {
      if (this.#isRoot(path)) this.#hide(path, undefined, parent);
      else if (present.has(path)) this.#visit(path, parent);
      else this.#remove(path, parent);
    }
  }

  /** What the system refuses to read, such as a dead network mount or too long a path, costs no other path. */
  #unlessUnreadable(path: string, read: () => void): void {
    try {
      read();
    } catch (error) {
      const parent = this.#folders.get(parentOf(path));
      if (!errorCode(error) || !parent || this.#isRoot(path)) throw error;
      this.#remove(path, parent, "unreadable");
    }
  }

  #visit(path: string, parent: Folder): void {
    this.#unlessUnreadable(path, () => this.#read(path, parent));
  }

  #read(path: string, parent: Folder): void {
    const old = this.trees.host.get(path);
    const entry = entryAt(path);
    if (entry && !this.isShared(path)) return this.#remove(path, parent, "not shared");
    if (!entry || entry.size < 0 || nameOf(path).startsWith(STAGING)) return this.#remove(path, parent);
    if (old && entry.kind !== "folder" && isUnchanged(path, old, entry)) return;
    if (isGitIndex(path)) this.hiding.forgetTracked();

    const isMount = this.#mounts.has(path) && !this.withMounts.has(parent.share);
    const isTooLarge = entry.size > PUSH_LIMIT && this.mirrored.has(parent.share);
    const barrier = isMount ? "a mount point" : isTooLarge ? "too large" : this.hiding.barrier(path, entry);
    if (!barrier && entry.kind === "folder" && this.#isDependencies(path, entry, parent)) entry.kind = "dependencies";
    const isSameFolder = isBranch(old) && old?.kind === entry.kind && old.ino === entry.ino;
    const hidden = barrier ?? (isSameFolder ? undefined : this.hiding.judge(path, entry, parent));
    if (hidden || !isBranch(entry)) this.#forget(path, parent, hidden);
    else this.#hide(path, undefined, parent);

    if (hidden && entry.standIn === undefined) return this.#set(path, undefined, parent);
    // Git may rewrite its index at any moment, so what it stages now must be noted now.
    if (isGitIndex(path) && entry.kind === "file") hashAt(path, entry);
    if (old && isSameFolder) entry.sensitive = old.sensitive;
    if (old && isSameFolder && old.mode === entry.mode) Object.assign(old, entry);
    else this.#set(path, entry, parent);
    if (isBranch(entry)) this.#enter(path, entry, parent);
  }

  #isDependencies(path: string, entry: Entry, parent: Folder): boolean {
    if (parent.inDependencies) return false;
    const old = this.trees.host.get(path);
    const lookedSo = isDependencies(old) || this.lookalikes.has(path);
    const looksSo = sameStamp(old, entry) ? lookedSo : looksLikeDependencies(path, hasMarker(path) ? list(path) : []);
    const isTracked = looksSo && this.hiding.isTracked(path);
    if (isTracked) this.lookalikes.add(path);
    else this.lookalikes.delete(path);
    return looksSo && !isTracked;
  }

  #enter(path: string, entry: Entry, parent: Folder): void {
    if (isDependencies(entry) && !this.withDependencies) return;
    const surroundings: Surroundings = {
      inDependencies: parent.inDependencies || isDependencies(entry),
      inSecret: !isDependencies(entry) && this.hiding.looksSecret(path, parent),
      sensitive: entry.sensitive,
    };
    Object.assign(this.#folders.getOrInsert(path, { share: parent.share }), surroundings, { share: parent.share });
  }

  #remove(path: string, parent: Folder, hidden?: Hidden): void {
    this.#forget(path, parent, hidden);
    this.#set(path, undefined, parent);
  }

  /** Drops all that was known to be within a path. */
  #forget(path: string, parent: Folder, hidden?: Hidden): void {
    this.#hide(path, hidden, parent);
    const folder = this.#folders.get(path);
    if (!folder || this.#isRoot(path)) return;
    for (const child of [...this.trees.host.children(path), ...(folder.hiding ?? [])]) {
      this.#forget(child, folder);
      if (!this.#isRoot(child)) this.#set(child, undefined, folder);
    }
    this.#folders.delete(path);
    this.lookalikes.delete(path);
  }

  #hide(path: string, why: Hidden | undefined, parent: Folder): void {
    if (this.hidden.get(path) === why) return;
    parent.hiding ??= new Set();
    if (why) {
      this.hidden.set(path, why);
      parent.hiding.add(path);
    } else {
      this.hidden.delete(path);
      parent.hiding.delete(path);
    }
    this.#touch(parent.share);
  }

  #set(path: string, entry: Entry | undefined, { share }: Folder): void {
    const old = this.trees.host.get(path);
    if (!old && !entry) return;
    this.#edits?.getOrInsert(path, old);
    this.trees.setHost(path, entry);
    this.#touch(share);
  }

  #touch(share: SharedFolder): void {
    this.#versions.set(share, this.versionOf(share) + 1);
  }
}

const hasMarker = (folder: string): boolean => MARKERS.some((name) => stat(join(folder, name)));
const pathsIn = (folder: string): Set<string> => new Set(list(folder).map((name) => join(folder, name)));

function isUnchanged(path: string, old: Entry, entry: Entry): boolean {
  if (old.kind !== entry.kind || old.mode !== entry.mode) return false;
  if (old.standIn !== undefined) return old.ino === entry.ino && old.ctime === entry.ctime;
  if (sameStamp(old, entry)) return true;
  if (!old.hash || !sameInode(old, entry)) return false;
  // Linking to a file moves its ctime too.
  hashAt(path, entry);
  if (old.hash === entry.hash) old.ctime = entry.ctime;
  return old.hash === entry.hash;
}
