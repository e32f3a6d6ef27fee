// What the project held when the sandbox last caught up with it. Changes and conflicts are measured from here.
import { accessSync, constants, existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, dirname, join as joinText, relative } from "node:path";
import {
  ancestors,
  errorCode,
  fromText,
  hasTreeName,
  join,
  list,
  raw,
  stat,
  TREE_MARKERS,
  unlessAbsent,
  within,
} from "../sandbox/guest/paths.ts";
import { configFolder, readText, stateFolder } from "../state.ts";
import { type Entry, isFolder, PathMap, sameInode, sameStamp } from "./change.ts";
import { isGitConfig, isGitIndex, withoutCredentials } from "./git.ts";
import type { Project } from "./project.ts";
import { hasSecretName, unhidden } from "./secrets.ts";

export type Hidden = "a secret" | "a mount point" | "unreadable" | "glovebox's own";

const real = (path: string): string =>
  existsSync(path) ? realpathSync(path) : joinText(real(dirname(path)), basename(path));

export class Survey {
  entries = new PathMap<Entry>();
  /** Kept out of the view, and never written. */
  hidden = new Map<string, Hidden>();
  /** Folders with a tree's name that hold tracked files, and so count as any other. */
  ordinary: string[] = [];
  readonly #unhidden: (path: string) => boolean;
  readonly #own: string[];
  readonly #treeSecrets = new Map<string, string[]>();
  #tracked?: Set<string>;

  constructor(
    private readonly project: Project,
    unhide: string[],
  ) {
    this.#unhidden = unhidden(unhide);
    this.#own = [configFolder(), stateFolder()]
      .map(real)
      .map((own) => fromText(`${project.root}/`.startsWith(`${own}/`) ? "" : relative(project.root, own)));
  }

  whyHidden(path: string): Hidden | undefined {
    if (path.startsWith(STAGING) || this.#own.some((own) => within(path.toLowerCase(), own.toLowerCase())))
      return "glovebox's own";
    if (this.hidden.size) return [...ancestors(path), path].map((part) => this.hidden.get(part)).find((why) => why);
  }

  /** Whether a path would be hidden as a secret, for use before any survey is taken. */
  isSecret(path: string): boolean {
    const named = [...ancestors(path), path].some((part) => hasSecretName(part) && !this.#unhidden(part));
    return isGitConfig(path) || (named && !this.#unhidden(path) && !this.#isTracked(path));
  }

  /** Looks at the project afresh. Returns the paths that differ from last time, each with what it was. */
  async update(): Promise<Map<string, Entry | undefined>> {
    const [entries, hidden, edits] = [
      new PathMap<Entry>(),
      new Map<string, Hidden>(),
      new Map<string, Entry | undefined>(),
    ];
    const mounts = this.#mountPoints();
    this.#tracked = undefined;
    this.ordinary = [];
    const folders = [{ path: "", secret: false }];
    let pause = performance.now() + 5;
    for (const folder of folders) {
      const paths = this.project.empty
        ? this.entries.children(folder.path)
        : list(this.project.at(folder.path)).map((name) => join(folder.path, name));
      for (const path of paths) {
        const [old, entry] = [this.entries.get(path), this.project.entry(path)];
        if (!entry || entry.size < 0 || path.startsWith(STAGING)) continue;
        const why =
          this.#own.includes(path) || this.#own.includes("")
            ? "glovebox's own"
            : mounts.has(path)
              ? "a mount point"
              : this.#isReadable(path, entry)
                ? undefined
                : "unreadable";
        if (!why && isFolder(entry) && this.#isTree(path)) entry.kind = "tree";
        const same = this.#isUnchanged(path, old, entry);
        const secret = entry.kind !== "tree" && (folder.secret || hasSecretName(path)) && !this.#unhidden(path);
        if (why || (!same && this.#hides(path, entry, secret))) {
          hidden.set(path, why ?? "a secret");
          continue;
        }
        if (!same) edits.set(path, old);
        if (isGitIndex(path) && entry.kind === "file") this.project.hash(path, entry);
        entries.set(path, entry);
        if (entry.kind === "folder") folders.push({ path, secret });
        if (entry.kind !== "tree") continue;
        if (!same) this.#treeSecrets.set(path, this.#findSecrets(path));
        for (const found of this.#treeSecrets.get(path) ?? []) hidden.set(found, "a secret");
      }
      if (performance.now() < pause) continue;
      // The model's reply is streaming in meanwhile.
      await new Promise(setImmediate);
      pause = performance.now() + 5;
    }
    for (const [path, old] of this.entries.entries()) if (!entries.get(path)) edits.set(path, old);
    [this.entries, this.hidden] = [entries, hidden];
    return edits;
  }

  #isUnchanged(path: string, old: Entry | undefined, entry: Entry): boolean {
    if (old?.kind !== entry.kind || old.mode !== entry.mode) return false;
    if (entry.kind === "folder") return old.ino === entry.ino;
    if (entry.kind === "tree") return sameInode(old, entry);
    if (sameStamp(old, entry)) entry.hash = old.hash;
    // Linking to a file moves its ctime too.
    return sameStamp(old, entry) || (!!old.hash && sameInode(old, entry) && this.project.matches(path, old, entry));
  }

  /** A secret that the sandbox wrote stays in view until the user edits it, so this is asked only of what is new. */
  #hides(path: string, entry: Entry, secret: boolean): boolean {
    if (secret) return !this.#isTracked(path) && !(isFolder(entry) && this.#holdsUnhidden(path));
    const config = isGitConfig(path) && !this.#unhidden(path) ? this.project.read(path) : "";
    return config !== withoutCredentials(config);
  }

  #holdsUnhidden(folder: string): boolean {
    return list(this.project.at(folder)).some((name) => this.#unhidden(join(folder, name)));
  }

  #isTracked(path: string): boolean {
    if (!this.#tracked) {
      const tracked = new Set<string>();
      for (const file of this.project.git(["ls-files", "-z", "--recurse-submodules"]).split("\0")) {
        for (let end = file.length; end > 0 && !tracked.has(file.slice(0, end)); end = file.lastIndexOf("/", end - 1))
          tracked.add(file.slice(0, end));
      }
      this.#tracked = tracked;
    }
    return this.#tracked.has(path);
  }

  #isTree(path: string): boolean {
    if (!hasTreeName(path) && !TREE_MARKERS.some((name) => stat(this.project.at(`${path}/${name}`)))) return false;
    if (!this.#isTracked(path)) return true;
    this.ordinary.push(path);
    return false;
  }

  /** The engine reads as root, and must not show the sandbox what the user cannot read. */
  #isReadable(path: string, { kind }: Entry): boolean {
    if (kind === "link" || process.getuid?.() === 0) return true;
    try {
      accessSync(raw(this.project.at(path)), constants.R_OK | (kind === "file" ? 0 : constants.X_OK));
      return true;
    } catch (error) {
      return errorCode(error) === "ENOENT";
    }
  }

  #findSecrets(folder: string): string[] {
    if (!this.#isReadable(folder, { kind: "folder" } as Entry)) return [folder];
    const found = unlessAbsent(() =>
      readdirSync(raw(this.project.at(folder)), { encoding: "latin1", withFileTypes: true }),
    );
    return (found ?? []).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (hasSecretName(path, true) && !this.#unhidden(path)) return [path];
      return entry.isDirectory() ? this.#findSecrets(path) : [];
    });
  }

  /** An overlay shows what lies under a mount point, not what is mounted there. */
  #mountPoints(): Set<string> {
    const root = this.project.at("");
    const points = (readText("/proc/self/mountinfo") ?? "")
      .split("\n")
      .map((line) =>
        fromText(line.split(" ")[4] ?? "").replace(/\\(\d{3})/g, (_, octal) =>
          String.fromCharCode(Number(`0o${octal}`)),
        ),
      );
    return new Set(points.filter((point) => point.startsWith(root)).map((point) => point.slice(root.length)));
  }
}

/** An apply keeps its files in a folder of the project with this prefix, so that each lands by a rename. */
export const STAGING = ".glovebox-apply-";
