// Everything that a front end sees or is asked. docs/scripting.md describes the events as --json prints them.

export interface FileChange {
  status: "added" | "modified" | "deleted" | "moved";
  kind: "file" | "link" | "folder" | "git";
  path: string;
  from?: string;
  /** A new mode, a link's target, or what happened in a repository. */
  detail?: string;
  /** Why it needs an explicit yes. */
  flag?: string;
  /** Why it cannot be applied now. */
  held?: string;
  /** Both versions, unless one is binary or huge. Valid until the change is applied. */
  texts?(): { before: string; after: string } | undefined;
}

export interface Usage {
  input: number;
  cached: number;
  output: number;
  /** Dollars, or null where the endpoint reports no price. */
  cost: number | null;
}

export type Ending =
  | { status: "done"; answer: string }
  /** `answer` is the model's account of what is done and what remains, if it gave one. */
  | { status: "failed" | "limit"; reason: string; answer?: string }
  | { status: "interrupted" };

export type Stop = "timeout" | "memory" | "disk" | "interrupted" | "lost" | "declined";

export type Result = Ending & {
  type: "result";
  conversation: string | null;
  steps: number;
  applied: number;
  waiting: number;
  usage: Usage;
  check?: { command: string; passed: boolean };
  exitCode: number;
};

/** Changes outside the shared folders. A path that ends in a slash is an empty folder. */
export type SystemGroup = { files: { path: string; status: "added" | "modified" | "deleted" }[] } & (
  | { kind: "notable"; what: string }
  | { kind: "packages"; manager: string; installed: string[]; updated: string[]; removed: string[] }
  | { kind: "folder"; folder: string }
);

export interface HostTraffic {
  host: string;
  port: number;
  /** Connections, by how they fared. */
  reached: number;
  refused: number;
  failed: number;
  /** Bytes, as the sandbox sees them. */
  sent: number;
  received: number;
}

/** All that happened in a sandbox. */
export interface Report {
  type: "report";
  conversation: string;
  shared: FileChange[];
  system: SystemGroup[];
  /** Why `system` is not whole, if it is not. */
  incomplete?: string;
  hosts: HostTraffic[];
  ports: number[];
  processes: string[];
}

export type Whole = () => Promise<string | undefined>;

export type Event =
  | { type: "task"; conversation: string; text: string }
  | { type: "progress"; text: string }
  | { type: "text" | "reasoning"; text: string }
  | { type: "retry"; reason: string; seconds: number }
  | { type: "command"; id: string; command: string; check?: true }
  | { type: "output"; id: string; text: string; stream?: "stdout" | "stderr" }
  /** `whole` fetches the output where it was cut, for as long as the sandbox has it. Old logs lack `ms`. */
  | { type: "exit"; id: string; status: number | null; stopped?: Stop; output: string; ms?: number; whole?: Whole }
  | { type: "changes"; files: FileChange[] }
  | { type: "outcome"; outcome: "applied" | "waiting" | "discarded" | "undone"; count: number }
  | { type: "notice"; text: string }
  | Report
  | Result;

export type Question =
  | { kind: "apply" | "undo" | "discard"; files: FileChange[]; midTask?: boolean }
  /** `grant` is what a yes allows: a host, or a host and port. */
  | { kind: "host"; grant: string; private: boolean; command?: string }
  /** `missing`: those of the paths that do not exist yet. */
  | { kind: "share"; paths: string[]; missing: string[] }
  | { kind: "publish"; port: number }
  /** A single task has left a server running. Any answer stops it. */
  | { kind: "stop"; addresses: string[] }
  /** To run a package manager outside the sandbox, in the folder `where`. */
  | { kind: "install"; command: string; where: string }
  /** `replaces`: earlier installs are kept, which this run started without. */
  | { kind: "keep"; names: string[]; replaces: boolean }
  /** `cost` says what the user loses by it. */
  | { kind: "remove"; what: string; cost?: string; several: boolean }
  | { kind: "run"; command: string }
  | { kind: "continue"; reason: string };

export type Answer =
  /** `all`: yes, and to the rest of this task's changes too. */
  | { choice: "yes" | "no" | "each" | "always" | "read-only" | "later" | "all"; reason?: string }
  /** `picked` are some of the question's own `files`. */
  | { choice: "pick"; picked: FileChange[]; reason?: undefined };

export type Emit = (event: Event) => void;
/** Resolves to nothing when nobody can be asked, or the signal ends the wait. */
export type Ask = (question: Question, signal?: AbortSignal) => Promise<Answer | undefined>;

export interface Frontend {
  emit: Emit;
  ask: Ask;
  /** Hands over the lines that the user has entered during the task, each once. */
  steering?(): string[];
}
