// The few facts that `list` shows of a run. They have a small file of their own, so that no history need be read.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Project } from "../changes/project.ts";
import type { Result } from "../common/events.ts";
import { tryLock } from "../common/locks.ts";
import { load, save } from "../common/state.ts";
import { type Entry, historySize, readEntries } from "./history.ts";

const TASK_LENGTH = 10_000;

/** For a run of several tasks: the first task, the last ending, and the steps and cost of them all. */
export interface Summary {
  task: string;
  /** "unfinished" is all that a history alone can tell of a task without an answer. */
  status: Result["status"] | "running" | "killed" | "unfinished";
  exitCode?: number;
  checkPassed?: boolean;
  steps: number;
  cost: number | null;
}

/** What the history has after `historySize` bytes is not counted yet: a running task, or a /compact after the last. */
type Stored = Summary & { format: number; historySize?: number };

const fileIn = (folder: string): string => join(folder, "summary.json");
const sum = (a: number | null, b: number | null): number | null => (b === null ? a : (a ?? 0) + b);

function withEntries(summary: Summary, entries: Entry[]): Summary {
  const messages = entries.flatMap((entry) => ("message" in entry ? entry.message : []));
  return {
    ...summary,
    steps: summary.steps + messages.filter(({ role }) => role === "assistant").length,
    cost: entries.map((entry) => ("usage" in entry ? entry.usage.cost : null)).reduce(sum, summary.cost),
  };
}

/** For a conversation of format 1, which has only a history. */
function fromHistory(entries: Entry[]): Summary {
  const said = entries.filter((entry) => "message" in entry);
  const last = said.at(-1)?.message;
  const status = last?.role === "assistant" && !last.tool_calls?.length ? "done" : "unfinished";
  const task = said.find(({ task }) => task !== undefined)?.task ?? "";
  return withEntries({ task, status, steps: 0, cost: null }, entries);
}

function readSummary(folder: string): Summary {
  const stored = load<Stored>(fileIn(folder));
  if (!stored) return fromHistory(readEntries(folder));
  const { format: _, historySize: from, ...summary } = stored;
  const hasGrown = from !== undefined && historySize(folder) > from;
  return hasGrown ? withEntries(summary, readEntries(folder, { from })) : summary;
}

export function summaryOf(folder: string): Summary {
  const summary = readSummary(folder);
  if (summary.status !== "running") return summary;
  // The kernel frees a run's lock however it dies.
  using unowned = tryLock(folder, "shared");
  // A free lock may also mean that the run ended well since its summary was read.
  const hasEnded = unowned && load<Stored>(fileIn(folder))?.status !== "running";
  return hasEnded ? readSummary(folder) : { ...summary, status: unowned ? "killed" : "running" };
}

/** The folder of the project that has this state folder, if a run has noted it and the note can be read. */
export function rootOf(state: string): string | undefined {
  try {
    return load<{ root: string }>(join(state, "project.json"))?.root;
  } catch {
    return undefined;
  }
}

export function noteStart({ root, state }: Project, folder: string, text: string): void {
  const { task, steps, cost } = readSummary(folder);
  const first = task || text.slice(0, TASK_LENGTH);
  save(fileIn(folder), { task: first, status: "running", steps, cost, historySize: historySize(folder) });
  if (!existsSync(join(state, "project.json"))) save(join(state, "project.json"), { root });
}

export function noteEnd(folder: string, { status, exitCode, steps, usage, check }: Result): void {
  const { task = "", steps: earlier = 0, cost = null } = load<Stored>(fileIn(folder)) ?? {};
  const totals = { steps: earlier + steps, cost: sum(cost, usage.cost), historySize: historySize(folder) };
  save(fileIn(folder), { task, status, exitCode, checkPassed: check?.passed, ...totals });
}
