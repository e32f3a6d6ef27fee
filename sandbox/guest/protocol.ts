// What glovebox may ask of the guest. The guest can ask one thing in return: "proxy", to carry a connection.

export const VIEW = "/workspace";
/** The overlay's upper layer, read-only: it says where to look. */
export const UPPER = "/.glovebox/upper";
/** The view without its upper layer, read-only. */
export const BASE = "/.glovebox/base";
/** The lower layers, mounted only in the short-lived container that prepares them. */
export const MASK = "/.glovebox/mask";
export const SNAPSHOT = "/.glovebox/snapshot";
export const GIT = "/.glovebox/git";
export const SCRATCH = "/tmp/glovebox";
export const PROXY_PORT = 61_280;
export const CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt";
export const PROCESS_LIMIT = 2048;
export const LOG_LIMIT = 64 * 2 ** 20;

export interface Shape {
  /** A tree is a cache or dependency folder: it comes and goes whole, and writes in it stay in the sandbox. */
  kind: "file" | "link" | "folder" | "tree";
  mode: number;
  size: number;
  /** Milliseconds. */
  mtime: number;
  target?: string;
}

/** A path of the view that may have changed. Without a shape, it is gone. */
export interface Report {
  path: string;
  shape?: Shape;
  ino?: number;
  /** Its contents are still those of a lower file or folder, perhaps under another name. */
  lower?: boolean;
  /** The command set its time on purpose. */
  dated?: boolean;
  /** A background job has it open for writing. */
  open?: boolean;
  /** Another name of the same file. */
  twin?: string;
}

/** What to put at a path. Without a shape, nothing. Contents follow on the line, in order. */
export interface Item {
  path: string;
  shape?: Shape;
  /** Empty a folder that is already there. */
  fresh?: boolean;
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

export interface Calls {
  /** Proves that the view takes writes, and says what it shows. */
  open(args: { witnesses: string[]; ordinary: string[]; diskLimit: number }): { names: string[]; ctimes: number[] };
  /** Samples of the output go down the line, for showing live. Ending the line stops the command. */
  run(args: { command: string; state: string; cap: number }): Ran;
  /** `borrows`: the view leans on lower paths that applying its changes would take away. */
  scan(args: { all: boolean }): { reports: Report[]; borrows: boolean };
  /** Sends exactly the sizes reported. Returns the files that have changed since. */
  read(args: { paths: string[] }): string[];
  put(args: { root: string; items: Item[] }): null;
  /** Sends a command's log down the line. */
  log(args: { path: string }): null;
  jobs(args: { stop: boolean }): { jobs: Job[]; ports: number[] };
  connect(args: { port: number }): null;
  /** Starts the name server, and has the user's `loopback` ports answer on localhost. */
  network(args: { grants: string[]; loopback: { host: string; port: number }[]; certificates: string[] }): null;
  /** Empties the upper layer but for `keep`, and masks `hide`. `modes` has the folders above both. */
  layers(args: { keep: string[]; hide: string[]; modes: [string, number][] }): null;
}
