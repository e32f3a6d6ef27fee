// The user's folder: finding it, and reading it without ever following a link.
import { constants, existsSync, openSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { UsageError } from "../common/errors.ts";
import { errorCode, fromText, parentOf, raw, stat, toText } from "../common/paths.ts";
import { stateFolder } from "../common/state.ts";
import { contents, type Source } from "../common/transfer.ts";
import { type Change, type Entry, isFolder, sameInode, sameStamp } from "./change.ts";
import { isGitIndex, readGitIndex } from "./git.ts";

export const USER = process.getuid?.();

/** setuid and setgid never come out. */
export const modeOf = (mode: number, folder: boolean): number => mode & (folder ? 0o1777 : 0o777);

/** Resolves links as far as the path exists. */
export const realPath = (path: string): string =>
  existsSync(path) ? realpathSync(path) : join(realPath(dirname(path)), basename(path));

export class Project {
  readonly root: string;
  /** The caller's folder, relative to the root. */
  readonly start: string;
  /** In the home folder or above it, nothing of the user's is shown. */
  readonly empty: boolean;
  readonly state: string;
  readonly #root: string;

  constructor(folder: string) {
    if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw new UsageError(`${folder} is not a folder.`);
    const here = realpathSync(folder);
    const home = realPath(homedir());
    const holdsHome = (path: string) => path === "/" || `${home}/`.startsWith(`${path}/`);
    let top = here;
    while (!holdsHome(top) && !existsSync(join(top, ".git"))) top = dirname(top);
    this.root = holdsHome(top) ? here : top;
    this.start = relative(this.root, here);
    this.empty = holdsHome(here);
    this.#root = fromText(this.root);
    const digest = Bun.SHA256.hash(this.root, "hex").slice(0, 12);
    this.state = join(
      stateFolder(),
      "projects",
      `${basename(this.root)
        .replace(/[^\w-]/g, "")
        .slice(0, 40)}-${digest}`,
    );
  }

  at(path: string): string {
    return `${this.#root}/${path}`;
  }

  /** The caller must know that no folder above the path is a link. */
  entry(path: string): Entry | undefined {
    const stats = stat(this.at(path));
    if (!stats) return;
    const kind = stats.isDirectory() ? "folder" : stats.isSymbolicLink() ? "link" : "file";
    // A socket, pipe or device gets a size that no file has, so that nothing matches or reads it.
    const size = kind !== "file" || stats.isFile() ? stats.size : -1;
    const mode = modeOf(stats.mode, kind === "folder");
    const entry: Entry = { kind, mode, size, mtime: stats.mtimeMs, ino: stats.ino, ctime: stats.ctimeMs };
    if (stats.uid !== USER || !(mode & 0o400) || (kind === "folder" && !(mode & 0o100))) entry.guarded = true;
    if (kind === "link") entry.target = readlinkSync(raw(this.at(path)), "latin1");
    return entry;
  }

  /** A look at the project for one operation. What lies behind a link is absent. */
  looker(): (path: string) => Entry | undefined {
    const real = new Map([["", true]]);
    const look = (path: string): Entry | undefined => {
      const parent = parentOf(path);
      if (!real.has(parent)) real.set(parent, isFolder(look(parent)));
      return real.get(parent) ? this.entry(path) : undefined;
    };
    return look;
  }

  /** A project file, as long as it is still the inode that `entry` describes. */
  source(path: string, entry: Entry): Source {
    const open = () => {
      if (this.entry(path)?.ino !== entry.ino) return;
      return openSync(raw(this.at(path)), constants.O_NOFOLLOW | constants.O_NONBLOCK);
    };
    return { size: entry.size, open };
  }

  /** A change's new contents. */
  sourceOf({ after, data, from }: Change): Source {
    if (data)
      return { size: after?.size ?? 0, offset: data.offset, open: () => openSync(join(this.state, data.file), "r") };
    if (!from) return { size: 0, open: () => undefined };
    return this.source(from.path, this.looker()(from.path) ?? from.entry);
  }

  /** Fills in the hash of a file that was just found. An unreadable file has none. */
  hash(path: string, entry: Entry): string | undefined {
    try {
      entry.hash ??= entry.size < 0 ? undefined : hashOf(path, this.source(path, entry));
    } catch (error) {
      if (errorCode(error) !== "EACCES") throw error;
    }
    return entry.hash;
  }

  /** Whether what is at a path `now` is what was `expected`, times aside. */
  matches(path: string, expected: Entry | undefined, now: Entry | undefined): boolean {
    if (!expected || !now) return expected === now;
    if (expected.kind === "folder" || expected.kind === "tree") return isFolder(now);
    if (expected.kind !== now.kind) return false;
    if (expected.kind === "link") return expected.target === now.target;
    if (expected.mode !== now.mode) return false;
    if (!expected.hash) return sameInode(expected, now);
    if (sameStamp(expected, now)) return true;
    return (expected.size === now.size || isGitIndex(path)) && expected.hash === this.hash(path, now);
  }

  /** Git's output, or "" where there is no git or no repository. `top` is the folder of a nested one. */
  git(args: string[], { input, top = "" }: { input?: string; top?: string } = {}): string {
    if (this.empty || !Bun.which("git")) return "";
    const cwd = join(this.root, toText(top));
    const settings = ["-c", "core.fsmonitor=false", "-c", `safe.directory=${cwd}`, "-C", cwd];
    const stdin = input === undefined ? "ignore" : raw(input);
    return Bun.spawnSync(["git", ...settings, ...args], { cwd: this.root, stdin, stderr: "ignore" }).stdout.toString(
      "latin1",
    );
  }

  /** For the few small files that glovebox reads itself, such as git's settings. */
  read(path: string): string {
    const entry = this.looker()(path);
    return entry?.kind === "file" && entry.size >= 0 && entry.size < 2 ** 20
      ? readAll(this.source(path, entry)).toString()
      : "";
  }
}

export const readAll = (source: Source): Buffer => Buffer.concat([...contents([source])]);

/** Hashes contents as they pass. Git's index is known by what it stages, so a refresh of its cached times is no change. */
export function hasherFor(path: string, size: number): { update(bytes: Buffer): unknown; digest(): string } {
  const hasher = new Bun.SHA256();
  const index: Buffer[] | undefined = isGitIndex(path) && size < 2 ** 28 ? [] : undefined;
  return {
    update: (bytes) => (index ? index.push(bytes) : hasher.update(bytes)),
    digest() {
      for (const part of index ? (readGitIndex(Buffer.concat(index))?.parts ?? index) : []) hasher.update(part);
      return hasher.digest("base64");
    },
  };
}

function hashOf(path: string, source: Source): string {
  const hasher = hasherFor(path, source.size);
  for (const bytes of contents([source])) hasher.update(bytes);
  return hasher.digest();
}
