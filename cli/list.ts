// `glovebox list`: one line for each run, of this folder or of all.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { countOf } from "../changes/describe.ts";
import type { Project } from "../changes/project.ts";
import { Waiting } from "../changes/waiting.ts";
import { messageOf } from "../common/errors.ts";
import type { Frontend } from "../common/events.ts";
import { unlessAbsent } from "../common/paths.ts";
import { stateFolder } from "../common/state.ts";
import { brief, count, oneLine } from "../common/text.ts";
import { newestFirst, runs, type Saved } from "../conversation/history.ts";
import { rootOf, type Summary, summaryOf } from "../conversation/summary.ts";
import { dollars } from "../ui/format.ts";
import { printJson } from "../ui/json.ts";
import type { Terminal } from "../ui/terminal.ts";

export interface Run extends Saved {
  /** The project's folder. Format 1 did not store it. */
  root?: string;
  /** The folder to show: the root, or else all that is known of it. */
  where: string;
}

export const runsHere = (project: Project): Run[] =>
  runs(project).map((saved) => ({ ...saved, root: project.root, where: project.root }));

export function runsEverywhere(project: Project): Run[] {
  const top = join(stateFolder(), "projects");
  const all = (unlessAbsent(() => readdirSync(top)) ?? []).flatMap((name) => {
    const state = join(top, name);
    const root = state === project.state ? project.root : rootOf(state);
    const where = root ?? `…/${name.replace(/-\w+$/, "")}`;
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

/** With a `where`, the row names the run's folder. */
export function row(project: Project, saved: Saved, where?: string): string {
  const { status, steps, cost, checkPassed, waiting, task } = factsOf(project, saved);
  const check = checkPassed === undefined ? "" : `[check ${checkPassed ? "passed" : "not passed"}] `;
  const columns = [
    saved.id,
    localTime(saved.time),
    status.padEnd("interrupted".length),
    count(steps, "step").padStart("100 steps".length),
    (cost === null ? "-" : dollars(cost)).padStart("$0.0000".length),
    ...(where ? [oneLine(where)] : []),
    `${check}${waiting ? `[${waiting} waiting] ` : ""}${brief(task, 80)}`,
  ];
  return columns.join("  ");
}

export function list(
  project: Project,
  { all, json }: { all?: boolean; json: boolean },
  terminal: Terminal,
  frontend: Frontend,
): number {
  const found = all ? runsEverywhere(project) : runsHere(project);
  for (const run of found) {
    const { id, time, root = null, where } = run;
    if (json) printJson({ type: "conversation", id, time: localTime(time), folder: root, ...factsOf(project, run) });
    else terminal.print(row(project, run, all ? where : undefined));
  }
  const none = `There are no saved conversations${all ? "." : " here. `glovebox list --all` covers every folder."}`;
  if (!found.length) frontend.emit({ type: "notice", text: none });
  return 0;
}
