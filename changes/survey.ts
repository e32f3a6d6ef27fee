// What the project held when the sandbox last caught up with it. Changes and conflicts are measured from here.
import { ancestors, join, list } from "../common/paths.ts";
import { hasTreeMarker, hasTreeName } from "../common/trees.ts";
import { type Entry, isFolder, PathMap, sameInode, sameStamp } from "./change.ts";
import { isGitConfig, isGitIndex } from "./git.ts";
import { type Hidden, type Hiding, STAGING } from "./hiding.ts";
import type { Project } from "./project.ts";

interface Folder {
  path: string;
  secret: boolean;
  ctime?: number;
}

export class Survey {
  entries = new PathMap<Entry>();
  /** Kept out of the view, and never written. The first survey fills it as it goes, shallowest first. */
  hidden = new Map<string, Hidden>();
  /** Folders with a tree's name that hold tracked files, and so count as any other. */
  ordinary: string[] = [];
  #taken = false;
  #folders: Folder[] = [];
  readonly #treeSecrets = new Map<string, string[]>();

  constructor(
    private readonly project: Project,
    private readonly hiding: Hiding,
  ) {}

  whyHidden(path: string): Hidden | undefined {
    if (this.hiding.isOwn(path)) return "glovebox's own";
    if (this.hidden.size) return [...ancestors(path), path].map((part) => this.hidden.get(part)).find((why) => why);
  }

  /** Looks at the project afresh. Returns the paths that differ from last time, each with what it was. */
  async update(): Promise<Map<string, Entry | undefined>> {
    const { project, hiding, entries: known } = this;
    const edits = new Map<string, Entry | undefined>();
    const entries = new PathMap<Entry>();
    const hidden = this.#taken ? new Map<string, Hidden>() : this.hidden;
    hiding.refresh();
    this.ordinary = [];
    this.#folders = [{ path: "", secret: false, ctime: project.entry("")?.ctime }];

    const visit = (path: string, folder: Folder) => {
      const [old, entry] = [known.get(path), project.entry(path)];
      if (!entry || entry.size < 0 || path.startsWith(STAGING)) return;
      const barrier = hiding.barrier(path, entry);
      if (!barrier && isFolder(entry) && this.#isTree(path)) entry.kind = "tree";
      const same = this.#isUnchanged(path, old, entry);
      const secret = entry.kind !== "tree" && hiding.looksSecret(path, folder.secret);
      // A secret that the sandbox wrote stays in view until the user edits it.
      if (barrier || (!same && (secret ? hiding.confirms(path, entry) : hiding.holdsCredentials(path)))) {
        hidden.set(path, barrier ?? "a secret");
        return;
      }
      // On the first survey everything is new, and nothing is an edit.
      if (!same && this.#taken) edits.set(path, old);
      entries.set(path, entry);
      // Git may rewrite its index at any moment, so what it stages now must be noted now.
      if (isGitIndex(path) && entry.kind === "file") project.hash(path, entry);
      if (entry.kind === "folder") this.#folders.push({ path, secret, ctime: entry.ctime });
      if (entry.kind !== "tree") return;
      if (!same) this.#treeSecrets.set(path, hiding.inTree(path));
      for (const found of this.#treeSecrets.get(path) ?? []) hidden.set(found, "a secret");
    };

    let pause = performance.now() + 2;
    for (const folder of this.#folders) {
      for (const path of this.#children(folder.path)) visit(path, folder);
      if (performance.now() < pause) continue;
      // The model's reply is streaming in, and the container is being made.
      await new Promise(setImmediate);
      pause = performance.now() + 2;
    }
    for (const [path, old] of known.entries()) if (!entries.get(path)) edits.set(path, old);
    [this.entries, this.hidden, this.#taken] = [entries, hidden, true];
    return edits;
  }

  /** Whether a secret may have appeared since the last update. It looks only at folders, so it is much quicker. */
  mayMissSecrets(): boolean {
    return this.#folders.some((folder) => {
      const now = folder.path.startsWith(".git/objects/") ? undefined : this.project.entry(folder.path);
      if (!isFolder(now) || now?.ctime === folder.ctime) return false;
      folder.ctime = now?.ctime;
      return this.#children(folder.path).some((path) => {
        const known = this.entries.get(path);
        if (this.hidden.has(path)) return false;
        if (isGitConfig(path) || this.hiding.looksSecret(path, folder.secret))
          return !sameStamp(known, this.project.entry(path));
        return !known && isFolder(this.project.entry(path));
      });
    });
  }

  /** Notes what glovebox itself has put at a path. */
  set(path: string, entry: Entry | undefined): void {
    if (isFolder(entry) && !isFolder(this.entries.get(path)))
      this.#folders.push({ path, secret: this.hiding.looksSecret(path, false) });
    if (isFolder(entry) && hasTreeName(path)) this.ordinary.push(path);
    this.entries.set(path, entry);
    for (const secret of this.#treeSecrets.get(path) ?? []) this.hidden.delete(secret);
    this.#treeSecrets.delete(path);
    if (entry?.kind !== "tree") return;
    for (const secret of this.#treeSecrets.getOrInsert(path, this.hiding.inTree(path)))
      this.hidden.set(secret, "a secret");
  }

  /** An empty workspace holds only what glovebox has put there. */
  #children(folder: string): string[] {
    return this.project.empty
      ? this.entries.children(folder)
      : list(this.project.at(folder)).map((name) => join(folder, name));
  }

  #isUnchanged(path: string, old: Entry | undefined, entry: Entry): boolean {
    if (old?.kind !== entry.kind || old.mode !== entry.mode) return false;
    if (entry.kind === "folder") return old.ino === entry.ino;
    if (entry.kind === "tree") return sameInode(old, entry);
    if (old.hash && sameStamp(old, entry)) entry.hash = old.hash;
    // Linking to a file moves its ctime too.
    return sameStamp(old, entry) || (!!old.hash && sameInode(old, entry) && this.project.matches(path, old, entry));
  }

  #isTree(path: string): boolean {
    if (!hasTreeName(path) && !hasTreeMarker(this.project.at(path))) return false;
    if (!this.hiding.isTracked(path)) return true;
    this.ordinary.push(path);
    return false;
  }
}
