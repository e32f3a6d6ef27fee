// What the sandbox may not see: secrets, glovebox's own files, and what it could not show faithfully.
import { accessSync, constants, existsSync, readdirSync } from "node:fs";
import { relative } from "node:path";
import {
  ancestors,
  errorCode,
  fromText,
  join,
  list,
  nameOf,
  parentOf,
  raw,
  toText,
  unlessAbsent,
  within,
} from "../common/paths.ts";
import { configFolder, readText, stateFolder } from "../common/state.ts";
import { type Entry, isFolder } from "./change.ts";
import { isGitConfig, isGitRef, withoutCredentials } from "./git.ts";
import { type Project, realPath, USER } from "./project.ts";

export type Hidden = "a secret" | "a mount point" | "unreadable" | "glovebox's own";

/** An apply keeps its files in a folder of the project with this prefix, so that each lands by a rename. */
export const STAGING = ".glovebox-apply-";

const EXAMPLE = /[._-](example|sample|template|dist|defaults|schema)s?(\.\w+)?$/i;
const ALWAYS =
  /^(\.env.*|\.ssh|\.aws|\.gnupg|\.kube|[._]netrc|\.pypirc|\.pgpass|\.git-credentials|.*\.tfstate(\.backup)?|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*)$/i;
/** Packages ship certificates and fixtures under these names, so they count only outside dependency folders. */
const USUALLY =
  /\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars)$|^(\.npmrc|\.htpasswd|\.dev\.vars|\.?secrets?\.(json|ya?ml|toml)|(credentials|service[-_]account.*|client_secret.*)\.json)$/i;

export function hasSecretName(path: string, inTree = false): boolean {
  const name = nameOf(path);
  return (ALWAYS.test(name) || (!inTree && USUALLY.test(name))) && !EXAMPLE.test(name);
}

export class Hiding {
  readonly #unhide: Bun.Glob[];
  /** The config and state folders, relative to the project. */
  readonly #own: string[];
  #mounts = new Set<string>();
  /** By the folder of each repository. */
  readonly #tracked = new Map<string, Set<string>>();

  constructor(
    private readonly project: Project,
    unhide: string[],
  ) {
    // As in .gitignore, a pattern without a slash matches a name at any depth.
    const anchored = (glob: string) => (glob.includes("/") ? glob.replace(/^\.?\//, "") : `**/${glob}`);
    this.#unhide = unhide.map((glob) => new Bun.Glob(anchored(glob.replace(/\/$/, ""))));
    const inProject = (own: string) => (within(project.root, own) ? "" : fromText(relative(project.root, own)));
    this.#own = [configFolder(), stateFolder()].map((own) => inProject(realPath(own)));
  }

  /** Forgets what git tracks, and reads the mount points again. */
  refresh(): void {
    const root = this.project.at("");
    const unescaped = (point = "") =>
      fromText(point).replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(Number(`0o${octal}`)));
    const points = (readText("/proc/self/mountinfo") ?? "").split("\n").map((line) => unescaped(line.split(" ")[4]));
    this.#mounts = new Set(points.filter((point) => point.startsWith(root)).map((point) => point.slice(root.length)));
    this.#tracked.clear();
  }

  isOwn(path: string): boolean {
    return path.startsWith(STAGING) || this.#own.some((own) => within(path.toLowerCase(), own.toLowerCase()));
  }

  /** The reasons that have nothing to do with names. */
  barrier(path: string, entry: Entry): Hidden | undefined {
    if (this.#own.includes(path) || this.#own.includes("")) return "glovebox's own";
    // An overlay shows what lies under a mount point, not what is mounted there.
    if (this.#mounts.has(path)) return "a mount point";
    if (entry.kind !== "link" && entry.guarded && !this.#isReadable(path, isFolder(entry))) return "unreadable";
  }

  /** By its own name, or because it is `inside` a folder with a secret's name. */
  looksSecret(path: string, inside: boolean): boolean {
    return (inside || hasSecretName(path)) && !this.#isUnhidden(path) && !isGitRef(path);
  }

  /** Whether something that looks secret is hidden after all. */
  confirms(path: string, entry?: Entry): boolean {
    const holdsUnhidden =
      isFolder(entry) && list(this.project.at(path)).some((name) => this.#isUnhidden(join(path, name)));
    return !holdsUnhidden && !this.isTracked(path);
  }

  holdsCredentials(path: string): boolean {
    const config = isGitConfig(path) && !this.#isUnhidden(path) ? this.project.read(path) : "";
    return config !== withoutCredentials(config);
  }

  /** For one file, where no survey has been taken. */
  withholds(path: string): boolean {
    const inside = ancestors(path).some((folder) => this.looksSecret(folder, false));
    return this.isOwn(path) || this.holdsCredentials(path) || (this.looksSecret(path, inside) && this.confirms(path));
  }

  inTree(folder: string): string[] {
    if (!this.#isReadable(folder, true)) return [folder];
    const found = unlessAbsent(() =>
      readdirSync(raw(this.project.at(folder)), { encoding: "latin1", withFileTypes: true }),
    );
    return (found ?? []).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (hasSecretName(path, true) && !this.#isUnhidden(path)) return [path];
      return entry.isDirectory() ? this.inTree(path) : [];
    });
  }

  /** A file that git tracks, or a folder with one. */
  isTracked(path: string): boolean {
    const nested = ancestors(path).filter((folder) => existsSync(raw(this.project.at(`${folder}/.git`))));
    return ["", ...nested].some((top) => this.#trackedBy(top).has(path));
  }

  #trackedBy(top: string): Set<string> {
    return this.#tracked.getOrInsertComputed(top, () => {
      const paths = new Set<string>();
      for (const file of this.project.git(["ls-files", "-z", "--recurse-submodules"], { top }).split("\0")) {
        for (let part = file && join(top, file); part && !paths.has(part); part = parentOf(part)) paths.add(part);
      }
      return paths;
    });
  }

  #isUnhidden(path: string): boolean {
    return this.#unhide.some((glob) => glob.match(toText(path)));
  }

  /** The engine reads as root, and must not show the sandbox what the user cannot read. */
  #isReadable(path: string, folder: boolean): boolean {
    if (USER === 0) return true;
    try {
      accessSync(raw(this.project.at(path)), constants.R_OK | (folder ? constants.X_OK : 0));
      return true;
    } catch (error) {
      return errorCode(error) === "ENOENT";
    }
  }
}
