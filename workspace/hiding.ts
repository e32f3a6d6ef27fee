// What the sandbox may not see: secrets, glovebox's own files, and what it could not show faithfully.
import { accessSync, constants, existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { STAGING } from "../changes/apply.ts";
import { type Entry, isBranch, isDependencies } from "../changes/change.ts";
import { readSmall, realPath, USER } from "../changes/disk.ts";
import { gitFolderOf, isGitConfig, isGitLock, isGitRef, withoutCredentials } from "../changes/git.ts";
import { homeFolder, type Project } from "../changes/project.ts";
import {
  ancestors,
  attempt,
  errorCode,
  fromText,
  join,
  list,
  nameOf,
  parentOf,
  raw,
  stat,
  toText,
  within,
} from "../common/paths.ts";
import { configFolder, stateFolder } from "../common/state.ts";
import { LinkedFiles } from "./linked-files.ts";
import { hasSecretName } from "./secret-names.ts";

export type Hidden =
  "a secret" | "not shared" | "a mount point" | "unreadable" | "too large" | "git's lock" | "glovebox's own";

/** What a path inherits from the folders above it. */
export interface Surroundings {
  inDependencies?: boolean;
  /** A folder above has a secret's name. */
  inSecret?: boolean;
  /** A folder above is a secret that the user has unhidden. */
  sensitive?: boolean;
}

export class Hiding {
  readonly linked = new LinkedFiles();
  /** The settings within toolchains that hold credentials. Their names do not show it. */
  toolchainSettings = new Set<string>();
  readonly #unhide: { pattern: string; glob: Bun.Glob }[];
  /** The config and state folders. */
  readonly #own: string[];
  /** By the folder of each repository. */
  readonly #tracked = new Map<string, Set<string>>();

  constructor(
    readonly project: Project,
    unhide: string[],
  ) {
    this.#unhide = unhide
      .map((given) => patternFor(given, project))
      .map((pattern) => ({ pattern, glob: new Bun.Glob(pattern) }));
    this.#own = [configFolder(), stateFolder()].map((own) => fromText(realPath(own)).toLowerCase());
  }

  forgetTracked(): void {
    this.#tracked.clear();
  }

  isOwn(path: string): boolean {
    const folded = path.toLowerCase();
    return folded.includes(`/${STAGING}`) || this.#own.some((own) => within(folded, own));
  }

  /** The reasons that have nothing to do with names. */
  barrier(path: string, entry: Entry): Hidden | undefined {
    if (this.isOwn(path)) return "glovebox's own";
    if (isGitLock(path)) return "git's lock";
    if (entry.kind !== "link" && entry.guarded && !isReadable(path, entry)) return "unreadable";
  }

  looksSecret(path: string, around: Surroundings): boolean {
    return this.#isNamedSecret(path, around) && !this.#isUnhidden(path);
  }

  /** Says whether a path that was just found is hidden. It marks one that may be shown, but not stored or not whole. */
  judge(path: string, entry: Entry, around: Surroundings): Hidden | undefined {
    if (around.sensitive) entry.sensitive = true;
    if (isDependencies(entry)) return;
    const config = entry.kind === "file" ? configWithCredentials(path) : undefined;
    const isNamedSecret = this.#isNamedSecret(path, around, entry);
    // Git may track the link, and not what it leads to.
    if (isNamedSecret && entry.kind === "link" && !around.inDependencies && !this.#isUnhidden(path))
      this.linked.links.add(path);
    if (!config && (!isNamedSecret || (!around.inDependencies && this.isTracked(path)))) return;
    entry.sensitive = true;
    if (this.#leadsToUnhidden(path)) return;
    if (config) {
      // Git cannot work without its settings, so they are replaced rather than left out.
      entry.standIn = withoutCredentials(config);
      entry.size = Buffer.byteLength(entry.standIn);
      entry.hash = Bun.SHA256.hash(entry.standIn, "base64");
    }
    return "a secret";
  }

  /** For one file, where no survey has been taken. */
  withholds(path: string): boolean {
    if (this.isOwn(path)) return true;
    if (this.#isUnhidden(path)) return false;
    // The user chose the project, whatever the folders above it are called.
    const above = ancestors(path).filter((folder) => !within(this.project.path, folder));
    const inSecret = above.reduce((inSecret, folder) => this.looksSecret(folder, { inSecret }), false);
    return !!configWithCredentials(path) || (this.looksSecret(path, { inSecret }) && !this.isTracked(path));
  }

  /** A file that git tracks, or a folder with one. */
  isTracked(path: string): boolean {
    const { project } = this;
    // A repository that is the whole home folder tracks secrets as readily as anything else.
    const isOfProject = (folder: string) => !project.empty && within(folder, project.path);
    const tops = ancestors(path).filter((folder) => isOfProject(folder) && existsSync(raw(`${folder}/.git`)));
    return tops.some((top) => this.trackedBy(top).has(path));
  }

  trackedBy(top: string): Set<string> {
    return this.#tracked.getOrInsertComputed(top, () => {
      const paths = new Set<string>();
      for (const file of this.project.git(["ls-files", "-z", "--recurse-submodules"], { top }).split("\0")) {
        for (let part = join(top, file); file && part !== top && !paths.has(part); part = parentOf(part))
          paths.add(part);
      }
      return paths;
    });
  }

  /** By its own name, by that of a link to it, by that of a folder above, or by its place in a toolchain. */
  #isNamedSecret(path: string, around: Surroundings, entry?: Entry): boolean {
    if (this.toolchainSettings.has(path)) return true;
    return (around.inSecret || hasSecretName(path, around) || this.linked.has(path, entry)) && !isGitRef(path);
  }

  #isUnhidden(path: string): boolean {
    const name = toText(this.project.relative(path)).replace(/^\//, "");
    // A path such as app/[id]/.env does not match itself as a glob.
    return this.#unhide.some(({ pattern, glob }) => name === pattern || glob.match(name));
  }

  /** The folders on the way to an unhidden file are shown too. All else in them stays hidden. */
  #leadsToUnhidden(path: string): boolean {
    if (!this.#unhide.length) return false;
    if (this.#isUnhidden(path)) return true;
    const names = attempt(() => (stat(path)?.isDirectory() ? list(path) : [])) ?? [];
    return names.some((name) => this.#leadsToUnhidden(join(path, name)));
  }
}

/** It matches a path of the project from its root, and any other in full, without the first slash. */
function patternFor(pattern: string, project: Project): string {
  const path = pattern.replace(/^~(?=\/)/, homeFolder).replace(/\/$/, "");
  // As in .gitignore, a pattern without a slash matches a name at any depth.
  if (!path.includes("/")) return `**/${path}`;
  const full = resolve(project.root, path);
  // A share is known by its real path. The last name stays, since the secret itself may be a link.
  const real = within(full, project.root) ? full : resolve(realPath(dirname(full)), basename(full));
  return toText(project.relative(fromText(real))).replace(/^\//, "");
}

/** A repository's settings, if they hold a password or a token. */
function configWithCredentials(path: string): string | undefined {
  if (!nameOf(path).startsWith("config")) return;
  const isOfBareRepository = !gitFolderOf(path) && stat(join(parentOf(path), "HEAD"));
  const config = isGitConfig(path) || isOfBareRepository ? readSmall(path) : "";
  return config === withoutCredentials(config) ? undefined : config;
}

/** The engine reads as root, and must not show the sandbox what the user cannot read. */
function isReadable(path: string, entry: Entry): boolean {
  if (USER === 0) return true;
  try {
    accessSync(raw(path), constants.R_OK | (isBranch(entry) ? constants.X_OK : 0));
    return true;
  } catch (error) {
    return errorCode(error) === "ENOENT";
  }
}
