// What glovebox may ask of the guest. The guest can ask one thing in return: "proxy", to carry a connection.

import { within } from "../../common/paths.ts";
import type { Report, Shape } from "../../common/transfer.ts";

/**
 * Where the parts of the nth shared folder's view are mounted. The sandbox has its base and upper layer, read-only.
 * The mask and the user's folder as a source are mounted only in the short-lived helper that prepares the layers.
 */
export const layerPath = (layer: "view" | "base" | "upper" | "mask" | "source", n: number): string =>
  `${OWN_FOLDER}/${layer}${n || ""}`;

/** glovebox's own files in the container. Not in /tmp, which commands feel free to empty. */
export const OWN_FOLDER = "/.glovebox";
export const SCRATCH = "/tmp/glovebox";
export const PROXY_PORT = 61_280;
export const CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt";
export const PROCESS_LIMIT = 2048;
export const LOG_LIMIT = 64 * 2 ** 20;
export const MOST_SYSTEM_FILES = 200_000;

/** What is temporary is never kept. The home folder may itself be in /tmp. */
export const isTemporary = (path: string, home: string): boolean =>
  /^\/(var\/)?tmp\//.test(path) && !within(path, home) && !within(home, path);

/** Tools keep their caches, downloads and histories here, and nobody means those for the user's machine. */
const TOOL_STORES = [
  /\/\.(cache|npm|bun|node-gyp|pnpm-store|yarn|rustup|nvm|pyenv|gem|nuget|dotnet|ivy2|wget-hsts|\w+_history)$/,
  /\/\.(m2\/(repository|wrapper)|gradle\/[^/.]+|cargo\/(registry|git|\.[^/]+)|config\/go)$/,
  /\/(go\/pkg|\.local\/(lib|state|share\/(pnpm|uv|pipx|virtualenv|gem)))$/,
];

export const isToolStore = (path: string): boolean => TOOL_STORES.some((store) => store.test(path));

export interface View {
  path: string;
  readOnly?: boolean;
  /** For a live base: files by which to know that it is the user's folder. The first is also tried for a write. */
  witnesses?: string[];
}

/** What to put at a path. Without a shape, nothing. A file's contents follow on the stream, unless they are here. */
export interface Item {
  path: string;
  shape?: Shape;
  /** Leave what is there already. */
  ifAbsent?: boolean;
  renameFrom?: string;
  /** A file with the same contents, of which this becomes a hard link. */
  twin?: string;
  copyFrom?: { path: string; ctime: number };
}

export interface FileId {
  path: string;
  size: number;
  mtime: number;
}

export interface Layers {
  index: number;
  keep: string[];
  hide: string[];
  /** Where other views are mounted in this one. */
  mountPoints: string[];
  /** Of the folders above both. */
  modes: [string, number][];
}

export interface Job {
  command: string;
  pids: number[];
  log: string;
}

export interface Ran {
  status: number;
  stopped?: "memory" | "disk";
  /** The command removed what the next one needs, such as bash. */
  broken: boolean;
  /** Earlier jobs had used up this limit, and were stopped. */
  jobsHit?: "process" | "disk";
  head: string;
  tail: string;
  /** Bytes between head and tail. */
  skipped: number;
  log: string;
  /** What this command left running. */
  pids: number[];
  /** Whether anything runs in the background, from any command. */
  busy: boolean;
  /** Shell code that restores the working directory and exported variables. */
  state: string;
  /** What the command asks of glovebox, unchecked: see requests.ts. */
  requests: string[];
  changed: boolean;
}

export interface Size {
  rows: number;
  columns: number;
}

/** A change outside the shared folders. A path that ends in a slash is an empty folder. */
export interface SystemFile {
  path: string;
  status: "added" | "modified" | "deleted";
  /** A package that this manager has just installed lists the file. */
  manager?: "apt" | "pip" | "npm";
}

export interface SystemChanges {
  files: SystemFile[];
  /** How many more there are, past the limit. */
  unlisted: number;
  /** The Debian packages that were installed only for the sake of others. */
  automatic: string[];
}

export interface Calls {
  /** Proves that each view takes writes. Gives a mirror's seal, or the ctimes of a live base's witnesses. */
  open(args: {
    views: View[];
    excluded: string[];
    diskLimit: number;
    home: string;
  }): { seal: string; ctimes: number[] }[];
  /**
   * Samples of the output go down the stream, for showing live. Ending the stream stops the command.
   * `id` counts the commands from 1, and names the log. The host counts, as logs outlive a guest.
   */
  run(args: { id: number; command: string; state: string; cap: number }): Ran;
  /** Carries one standard stream of the command that `attach` will start, through a pipe. */
  pipe(args: { fd: number }): null;
  /** Carries its other streams and its keys, through a terminal. */
  terminal(args: Size): null;
  /** Runs the user's own command. What it leaves running keeps its streams open. */
  attach(args: { command: string[]; state: string }): Pick<Ran, "status" | "stopped" | "broken" | "busy">;
  resize(args: Size): null;
  signal(args: { name: string }): null;
  /** `since` is a time by the engine's clock. `inViews`: the tops of what was written in a view, but is not shared. */
  system(args: { since: number; inViews: string[] }): SystemChanges;
  /**
   * Chooses what to keep of the container's own files. Those that hold a secret are `withheld`. What was kept before in
   * the `covered` folders lies under a mount, and cannot be packed.
   */
  choose(args: {
    since: number;
    home: string;
    secrets: string[];
  }): Record<"kept" | "removed" | "covered" | "withheld", string[]>;
  /** Sends what was chosen down the line, as a tar archive. */
  pack(args: null): null;
  /** Names the folders that scans do not enter. */
  exclude(args: { paths: string[] }): null;
  /**
   * `openFiles`: which to report of the files that jobs are `writing`. `wasFull` is about the engine's disk.
   * `changedBases`: the live folders in which changes were applied since they were mounted.
   */
  scan(args: { openFiles: "small" | "all"; changedBases: string[] }): {
    reports: Report[];
    writing: string[];
    wasFull: boolean;
  };
  /** Sends exactly the sizes reported. Returns the files that have changed since. */
  read(args: { paths: string[] }): string[];
  /** Sends a command's log down the line. */
  log(args: { path: string }): null;
  /** Returns the files that could not be renamed or copied, and so are missing. */
  put(args: { items: Item[] }): string[];
  /** The hash of each file as the base has it, if that is the version described. */
  hashOriginals(args: { files: FileId[] }): (string | null)[];
  /** For each file, where a copy of it lies out of the scans' sight: under `places`, or in an excluded folder that is not `unshared`. */
  findCopies(args: {
    files: { size: number; hash?: string }[];
    places: string[];
    unshared: string[];
  }): (string | null)[];
  /** When a command last wrote a file that a no would leave, such as the output of a build in /tmp. */
  lastUnscannedWrite(args: null): number;
  /** The hash of each file as the view has it. */
  hash(args: { paths: string[] }): string[];
  /** What was made or changed under these places since the last call. Commands are watched for such writes too. */
  strays(args: { places: string[] }): { path: string; isFolder: boolean }[];
  /** Copies what the container has in a folder that a view is about to cover. Returns the paths in it, and in its `ways`. */
  setAside(args: { folder: string; ways: string[] }): string[];
  /** Copies some of that into the view, and drops the rest. */
  bringBack(args: { paths: { path: string; to: string }[] }): null;
  /** Makes these folders independent of the base, before it is mounted afresh. */
  detach(args: { folders: string[]; hasJobs: boolean }): null;
  /** What commands have left running. */
  jobs(args: { stop: boolean }): { jobs: Job[]; processes: string[]; ports: number[] };
  connect(args: { port: number }): null;
  /** Starts the name server, and has the user's `loopback` ports answer on localhost. */
  network(args: { grants: string[]; loopback: { host: string; port: number }[]; certificates: string[] }): number[];
  layers(args: Layers): null;
  /** Empties the mirror that a helper has mounted, unless it has this seal. `hasSource`: the user's folder is there too. */
  openMirror(args: { seal?: string }): { kept: boolean; freeBytes: number; hasSource: boolean };
  seal(args: null): string;
}
