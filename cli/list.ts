// `glovebox list`: one line for each run, of this folder or of all.
import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { countOf } from "../changes/describe.ts";
import type { Project } from "../changes/project.ts";
import { Waiting } from "../changes/waiting.ts";
import { messageOf } from "../common/errors.ts";
import { unlessAbsent } from "../common/paths.ts";
import { stateFolder } from "../common/state.ts";
import { brief, count, dollars, oneLine } from "../common/text.ts";
import { newestFirst, runs, type Saved } from "../conversation/history.ts";
import { rootOf, type Summary, summaryOf } from "../conversation/summary.ts";
import { printJson } from "../ui/json.ts";
import type { Context } from "./context.ts";

export interface Run extends Saved {
  /** The project's folder. Format 1 did not store it. */
  root?: string;
  /** The folder to show: the root, or else all that is known of it. */
  where: string;
}

export const runsHere = (project: Project): Run[] =>
  runs(project).map((saved) => ({ ...saved, root: project.root, where: project.root }));

/** The state folder of each project. */
export function projectStates(): string[] {
  const top = join(stateFolder(), "projects");
  return (unlessAbsent(() => readdirSync(top)) ?? []).map((name) => join(top, name));
}

export function runsEverywhere(project: Project): Run[] {
  const all = projectStates().flatMap((state) => {
    const root = state === project.state ? project.root : rootOf(state);
    const where = root ?? `…/${basename(state).replace(/-\w+$/, "")}`;
    return runs({ state }).map((saved) => ({ ...saved, root, where }));
  });
  return all.sort(newestFirst);
}

type Facts = Omit<Summary, "status"> & { status: Summary["status"] | "unreadable"; waiting: number };

/** One run that cannot be read must not hide the others. Any project serves to count what waits. */
export function factsOf(project: Project, { folder }: Saved): Facts {
  try {
    return { ...summaryOf(folder), waiting: countOf(new Waiting(project, folder).all()) };
  } catch (error) {
    return { task: messageOf(error), status: "unreadable", steps: 0, cost: null, waiting: 0 };
  }
}

export const localTime = (time: Date): string =>
  new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16).replace("T", " ");

/** A task gets a line of its own where the other columns leave it less than this. */
const LEAST_FOR_TASK = 16;
const MOST_FOR_TASK = 80;

/** Without the year if that is this one, and else without the time of day. */
function shortTime(time: Date): string {
  const whole = localTime(time);
  return time.getFullYear() === new Date().getFullYear() ? whole.slice(5) : whole.slice(0, 10);
}

/** One row for each run, in columns. `width` is that of the terminal which they must fit, if there is one. */
export function rows(project: Project, all: (Saved & { label?: string })[], width = Infinity): string[] {
  const table = all.map((run) => {
    const { status, steps, cost, checkPassed, waiting, task } = factsOf(project, run);
    const time = width === Infinity ? localTime(run.time) : shortTime(run.time);
    const cells = [run.id, time, status, count(steps, "step"), cost === null ? "-" : dollars(cost)];
    const check = checkPassed === undefined ? "" : `[check ${checkPassed ? "passed" : "not passed"}] `;
    const marks = `${check}${waiting ? `[${waiting} waiting] ` : ""}`;
    return { cells: run.label ? [...cells, oneLine(run.label)] : cells, marks, task };
  });
  const widths: number[] = [];
  for (const { cells } of table)
    for (const [n, cell] of cells.entries()) widths[n] = Math.max(widths[n] ?? 0, Bun.stringWidth(cell));
  return table.map(({ cells, marks, task }) => {
    const columns = cells.map((cell, n) => cell + " ".repeat((widths[n] ?? 0) - Bun.stringWidth(cell))).join("  ");
    const roomAfter = (text: string) => Math.min(MOST_FOR_TASK, width - Bun.stringWidth(text + marks));
    const ending = (start: string) => start + marks + brief(task, Math.max(1, roomAfter(start)));
    const fits = roomAfter(`${columns}  `) >= Math.min(LEAST_FOR_TASK, Bun.stringWidth(task));
    return fits ? ending(`${columns}  `) : `${columns.trimEnd()}\n${ending("  ")}`;
  });
}

/** A terminal has no room for a column of folders, so there each is a heading. */
function listing(project: Project, found: Run[], all?: boolean): string[] {
  const { isTTY, columns } = process.stdout;
  if (!isTTY) return rows(project, all ? found.map((run) => ({ ...run, label: run.where })) : found);
  return [...Map.groupBy(found, ({ where }) => where)].flatMap(([where, runs]) => [
    ...(all ? [`${oneLine(where)}:`] : []),
    ...rows(project, runs, columns || 80),
  ]);
}

export function list({ args: { all }, settings: { json }, project, terminal, notice }: Context): number {
  const found = all ? runsEverywhere(project) : runsHere(project);
  if (json)
    for (const run of found) {
      const { id, time, root = null } = run;
      printJson({ type: "conversation", id, time: localTime(time), folder: root, ...factsOf(project, run) });
    }
  else for (const line of listing(project, found, all)) terminal.print(line);
  const none = `There are no saved conversations${all ? "." : " here. `glovebox list --all` covers every folder."}`;
  if (!found.length) notice(none);
  return 0;
}
