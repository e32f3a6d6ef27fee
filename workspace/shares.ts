// What the user has shared with the sandbox, and which of their paths that covers.
import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { readSmall, realPath } from "../changes/disk.ts";
import { gitFolderOf } from "../changes/git.ts";
import { homeFolder, type Project } from "../changes/project.ts";
import { UsageError } from "../common/errors.ts";
import { ancestors, fromText, parentOf, stat, toText, unlessAbsent, within } from "../common/paths.ts";
import { load, readText, save } from "../common/state.ts";

export interface Share {
  /** With no link in it. */
  path: string;
  readOnly?: boolean;
  /** Otherwise it is a single file, or a name that does not exist yet. */
  isFolder?: boolean;
}

/** The sandbox needs its own of these. */
export const SYSTEM =
  /^(|\/(s?bin|dev|etc|lib\w*|opt|usr(\/(s?bin|lib\w*|share))?|var|(proc|sys|\.glovebox|opt\/glovebox)(\/.*)?))$/s;

/** A file is shown in a view of its folder. Mounted by itself, it could not be replaced by a rename. */
export const folderFor = ({ path, isFolder }: Share): string => (isFolder ? path : parentOf(path));

export const innermost = <T extends { path: string }>(all: T[], path: string): T | undefined =>
  all.filter((one) => within(path, one.path)).sort((a, b) => b.path.length - a.path.length)[0];

/** What must be shared for a path, given as text, to be used. Of one that is missing, that is its first missing part. */
export function shareFor(given: string): Share {
  const path = realPath(resolve(given.replace(/^~(?=\/|$)/, homedir)));
  if (!existsSync(dirname(path))) return shareFor(dirname(path));
  const stats = unlessAbsent(() => statSync(path));
  if (stats && !stats.isFile() && !stats.isDirectory())
    throw new UsageError(`${given} cannot be shared: it is neither a file nor a folder.`);
  return { path: fromText(path.replace(/\/$/, "")), isFolder: stats?.isDirectory() };
}

/** From --share and --read. Where both name a path, it is read-only. */
export function sharesIn(settings: { share?: string[]; read?: string[] }): Share[] {
  const existing = (given: string) => {
    const share = shareFor(given);
    if (!stat(`${share.path}${share.isFolder ? "/" : ""}`))
      throw new UsageError(`${given} cannot be shared: there is no such file or folder.`);
    return share;
  };
  const readOnly = (settings.read ?? []).map((given) => ({ ...existing(given), readOnly: true }));
  return [...(settings.share ?? []).map(existing), ...readOnly];
}

export class Shares {
  readonly #home = fromText(homeFolder());
  /** The project, and the git folder of a linked work tree. */
  readonly #ofProject: Share[];
  readonly #file: string;
  #added: Share[] = [];
  /** The folders that may hold both shared and unshared names. */
  #mixed = new Set<string>();

  /** The shares of a conversation are kept in its `folder`. */
  constructor(
    readonly project: Project,
    folder: string,
  ) {
    this.#ofProject = project.empty ? [] : [{ path: project.path, isFolder: true }, ...outsideGitFolder(project)];
    this.#file = join(folder, "shares.json");
    this.added = (load<{ shares: Share[] }>(this.#file)?.shares ?? []).flatMap(asItIsNow);
  }

  get all(): Share[] {
    return [...this.#ofProject.filter(({ path }) => !this.#added.some((share) => share.path === path)), ...this.#added];
  }

  /** Those that the user has named. */
  get added(): Share[] {
    return this.#added;
  }

  /** Of two for the same path, the later counts. */
  set added(shares: Share[]) {
    this.#added = [...new Map(shares.map((share) => [share.path, share])).values()];
    this.#mixed = new Set([this.#home, ...this.all.flatMap(({ path }) => ancestors(path))]);
    if (this.project.empty) this.#mixed.add(this.project.path);
  }

  save(): void {
    if (this.#added.length) save(this.#file, { shares: this.#added });
  }

  /** The dot-name or `Library` of the home folder that holds a path. Programs keep settings and credentials there. */
  privateFolderOf(path: string): string | undefined {
    const name = within(path, this.#home) && /^\/(\.[^/]*|Library(?=\/|$))/.exec(path.slice(this.#home.length))?.[0];
    return name ? this.#home + name : undefined;
  }

  /** The share that decides what commands may do at a path. */
  of(path: string): Share | undefined {
    const share = innermost(this.all, path);
    return share && within(share.path, this.privateFolderOf(path) ?? "") ? share : undefined;
  }

  /** A path is shown if it is shared, or on the way to one that is. */
  shows(path: string): boolean {
    return this.#mixed.has(path) || !!this.of(path);
  }

  /** The same for a name in a folder that is shown, which is much quicker to tell. */
  showsChild(path: string): boolean {
    return !this.#mixed.has(parentOf(path)) || this.shows(path);
  }
}

/** A stored share does not follow a link that has taken its place, and ends with the folder that held it. */
function asItIsNow(stored: Share): Share[] {
  try {
    const now = shareFor(toText(stored.path));
    // A folder that has gone is only a name, and a name directly in /opt or the like cannot be shown.
    return now.path === stored.path && !SYSTEM.test(folderFor(now)) ? [{ ...now, readOnly: stored.readOnly }] : [];
  } catch {
    return [];
  }
}

/** A linked worktree or a submodule keeps its git folder outside the project. */
function outsideGitFolder(project: Project): Share[] {
  const named = /^gitdir: (.*)/.exec(readSmall(`${project.path}/.git`))?.[1];
  if (!named) return [];
  const own = realPath(resolve(project.root, named));
  const folder = realPath(resolve(own, readText(join(own, "commondir"))?.trim() ?? "."));
  // It must name this project in return, or a ".git" file could put any folder of the host in view.
  const worktree = /^\s*worktree = (.*)/m.exec(readText(join(folder, "config")) ?? "")?.[1];
  const gitFile = readText(join(own, "gitdir"))?.trim();
  const back = gitFile?.replace(/\/\.git$/, "") ?? worktree;
  if (!back || realPath(resolve(own, back)) !== project.root) return [];
  if (!within(own, folder) || within(own, project.root)) return [];
  // Git's hooks and settings are known by their place under ".git". Under another name they would go unflagged.
  return [{ path: fromText(folder), isFolder: true, readOnly: !gitFolderOf(folder) }];
}
