// The folder that glovebox was started for, and where its state is kept.
import { isUtf8 } from "node:buffer";
import { existsSync, openSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { UsageError } from "../common/errors.ts";
import { fromText, parentOf, raw, toText, within } from "../common/paths.ts";
import { stateFolder } from "../common/state.ts";
import type { Source } from "../common/transfer.ts";
import type { Change } from "./change.ts";
import { Disk, readAll, realPath, sourceAt } from "./disk.ts";
import { gitFolderOf } from "./git.ts";
import { followRename } from "./renamed.ts";

export const homeFolder = (): string => realPath(homedir());

/** A path for showing. Bytes that are not UTF-8 are spelled out. */
export const readable = (path: string): string =>
  isUtf8(raw(path)) ? toText(path) : path.replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);

interface GitOptions {
  input?: string;
  /** The folder of another repository. */
  top?: string;
  /** The folder with the HEAD to go by. Its work tree is ignored: git refuses to start where that has gone. */
  gitFolder?: string;
  env?: Record<string, string>;
}

export class Project {
  /** As text. */
  readonly root: string;
  /** The root as a path of the core, with one character for each byte. */
  readonly path: string;
  /** The caller's folder, relative to the root. */
  readonly start: string;
  /** In the home folder or above it, nothing of the user's is shown. */
  readonly empty: boolean;
  readonly state: string;

  constructor(folder: string) {
    if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw new UsageError(`${folder} is not a folder.`);
    const here = realpathSync(folder);
    const holdsHome = (path: string) => path === "/" || within(homeFolder(), path);
    let top = here;
    while (!holdsHome(top) && !existsSync(join(top, ".git"))) top = dirname(top);
    this.root = holdsHome(top) ? here : top;
    this.path = fromText(this.root.replace(/\/$/, ""));
    this.start = relative(this.root, here);
    this.empty = holdsHome(here);
    const name = basename(this.root).replace(/[^\w-]/g, "");
    const digest = Bun.SHA256.hash(this.root, "hex");
    this.state = join(stateFolder(), "projects", `${name.slice(0, 40)}-${digest.slice(0, 12)}`);
    followRename(this);
  }

  /** A path of the project from its root, and any other in full. */
  relative(path: string): string {
    return within(path, this.path) ? path.slice(this.path.length + 1) || "." : path;
  }

  /** A path as user and model are told it. */
  name(path: string): string {
    return readable(this.relative(path));
  }

  /** Where undo has kept what this change brings back, if it is one of undo's. */
  keptVersion({ data }: Change): string | undefined {
    return data && data.offset === undefined ? fromText(join(this.state, data.file)) : undefined;
  }

  /** A change's new contents. */
  sourceOf({ after, data, from }: Change): Source {
    if (data)
      return { size: after?.size ?? 0, offset: data.offset, open: () => openSync(join(this.state, data.file), "r") };
    if (!from) return { size: 0, open: () => undefined };
    return sourceAt(from.path, new Disk().get(from.path) ?? from.entry);
  }

  /** All of them. They are empty if the change leaves no file, or one over `limit`. */
  contentsOf(change: Change, limit = Infinity): Buffer {
    const isReadable = change.after?.kind === "file" && change.after.size < limit;
    return isReadable ? readAll(this.sourceOf(change)) : Buffer.alloc(0);
  }

  /** Those of the paths that the project's repository ignores. A folder's path must end in a slash. */
  ignored(paths: string[]): Set<string> {
    if (this.empty || !existsSync(join(this.root, ".git"))) return new Set();
    const inside = paths.filter((path) => within(parentOf(path.replace(/\/$/, "")), this.path) && !gitFolderOf(path));
    // "./" keeps a leading colon from being read as pathspec magic. Without the index, git's time does not grow with it.
    const input = inside.map((path) => `.${path.slice(this.path.length)}\0`).join("");
    const names = input ? this.git(["check-ignore", "--no-index", "-z", "--stdin"], { input }).split("\0") : [];
    const matched = names.filter((name) => name).map((name) => this.path + name.slice(1));
    const tracked = new Set(
      matched.length ? this.git(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).split("\0") : [],
    );
    const untracked = matched.filter((path) => !tracked.has(this.relative(path)));
    return new Set(untracked.map((path) => path.replace(/\/$/, "")));
  }

  /** Git's output, or "" where there is no git or no repository. */
  git(args: string[], { input, top = this.path, gitFolder, env }: GitOptions = {}): string {
    if (!Bun.which("git")) return "";
    const cwd = toText(top) || "/";
    const settings = ["-c", "core.fsmonitor=false", "-c", `safe.directory=${cwd}`, "-C", cwd];
    if (gitFolder) settings.push(`--git-dir=${toText(gitFolder)}`, "--work-tree=.");
    const stdin = input === undefined ? "ignore" : raw(input);
    const options = { cwd: "/", stdin, stderr: "ignore", env: env && { ...process.env, ...env } } as const;
    return Bun.spawnSync(["git", ...settings, ...args], options).stdout.toString("latin1");
  }
}
