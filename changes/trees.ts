// The state of a workspace. Nothing else changes the three trees, and nothing else notes how the view is out of date.
import { ancestors } from "../common/paths.ts";
import { type Change, type Entry, isDependencies, mayDiffer, sameContents } from "./change.ts";
import { gitFolderOf } from "./git.ts";
import { HostTree } from "./host-tree.ts";
import { Layer, type PathMap } from "./path-map.ts";
import { type Decision, reconcile } from "./reconcile.ts";

/** What waited at some paths earlier. Restoring it takes back everything since. */
export type Earlier = Map<string, Change | undefined>;

/** Paths that changed on the host, each with what it was. */
export type Edits = Map<string, Entry | undefined>;

export class Trees {
  readonly host = new HostTree();
  #view?: Layer;
  #roots: string[] = [];
  readonly #dependencyFolders = new Set<string>();
  /** The model may have read an older version of these, so it may not overwrite them. */
  readonly #editedInTask = new Set<string>();
  #touched: Earlier = new Map();

  constructor(readonly waiting: PathMap<Change> & { save?(): void }) {}

  /** Until a sandbox has started, it is taken to be the host. */
  get view(): Layer {
    return this.#view ?? new Layer(this.host);
  }

  /** A view was mounted afresh. It holds what the host does, but for the `differences`. */
  mounted(roots: string[], differences: Iterable<readonly [string, Entry | undefined]>): void {
    this.#roots = roots;
    this.#view = new Layer(this.host);
    for (const [path, entry] of differences) this.#view.set(path, entry);
  }

  /** The host has changed, and the view has not. */
  setHost(path: string, entry: Entry | undefined): void {
    const shown = this.#view?.get(path);
    this.host.set(path, entry);
    this.#view?.set(path, shown);
    if (isDependencies(entry)) this.#dependencyFolders.add(path);
    else this.#dependencyFolders.delete(path);
  }

  beginTask(): void {
    this.#editedInTask.clear();
  }

  noteEdits(edits: Edits): void {
    for (const [path, old] of edits) {
      // Git reads its own files afresh each time.
      if (!gitFolderOf(path) && mayDiffer(old, this.host.get(path))) this.#editedInTask.add(path);
    }
  }

  wasEditedInTask(path: string): boolean {
    return this.#editedInTask.has(path);
  }

  /** The host's version that a command's change at this path is made from. */
  base(path: string): Entry | undefined {
    const change = this.waiting.get(path);
    if (change) return change.before;
    const shown = this.view.get(path);
    const madeInSandbox = shown && shown.ctime === undefined;
    return madeInSandbox ? this.host.get(path) : shown;
  }

  /** The view now holds `shown`. Without a change, that is the same as its base. */
  record(path: string, shown: Entry | undefined, change?: Change): void {
    if (change !== this.waiting.get(path)) this.#touched.getOrInsert(path, this.waiting.get(path));
    this.waiting.set(path, change);
    this.view.set(path, shown);
  }

  /** What waited before, at each path that commands and jobs have changed since the last call. */
  takeTouched(): Earlier {
    const touched = this.#touched;
    this.#touched = new Map();
    return touched;
  }

  /** Takes changes back. The next push takes them out of the view. */
  restore(earlier: Earlier): void {
    for (const [path, change] of earlier) this.waiting.set(path, change);
    this.save();
  }

  /** The host has these changes now, so at their paths it agrees with the view. */
  applied(changes: Change[]): void {
    const moved = new Set(changes.filter(({ after }) => isDependencies(after)).map(({ path }) => path));
    for (const path of moved.size ? this.view.differences.paths() : []) {
      if ([...ancestors(path), path].some((folder) => moved.has(folder))) this.view.set(path, this.host.get(path));
    }
    for (const { path, after } of changes) {
      const onHost = this.host.get(path);
      const shown = this.view.get(path);
      // A default ACL may have given it another mode, which is then pushed.
      const wasShown = sameContents(shown, this.waiting.get(path)?.after) && shown?.mode === after?.mode;
      if (wasShown) this.view.set(path, sameContents(after, onHost) ? onHost : after);
      this.waiting.set(path, undefined);
    }
    this.save();
  }

  /** With no other change, nothing can have been built from a file that was rewritten, so the host's stays as it is. */
  save(): void {
    const all = this.waiting.all();
    for (const { path, before, after } of all.every(({ incidental }) => incidental) ? all : []) {
      this.waiting.set(path, undefined);
      if (this.view.get(path) === after) this.view.set(path, before);
    }
    this.waiting.save?.();
  }

  decide(): Decision {
    return reconcile({ host: this.host, waiting: this.waiting, view: this.#view, roots: this.#roots });
  }

  /** A decision's push has reached the view. */
  pushed({ view }: Decision): void {
    for (const [path, entry] of view) this.view.set(path, entry);
  }

  /** The view's dependency folders. No scan looks inside them. */
  dependencyFolders(): string[] {
    const { view } = this;
    const candidates = new Set([...this.#dependencyFolders, ...view.differences.paths()]);
    return [...candidates].filter((path) => isDependencies(view.get(path)));
  }

  isInDependencies(path: string): boolean {
    return ancestors(path).some((folder) => this.#dependencyFolders.has(folder));
  }
}
