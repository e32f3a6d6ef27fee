// `glovebox log`: a run, replayed.
import type { Project } from "../changes/project.ts";
import { UsageError } from "../common/errors.ts";
import { count } from "../common/text.ts";
import { escapeWord } from "../common/words.ts";
import type { Recorded } from "../conversation/recorder.ts";
import { readEvents } from "../conversation/replay.ts";
import { printJson } from "../ui/json.ts";
import { replay } from "../ui/replay.ts";
import type { Context } from "./context.ts";
import { factsOf, localTime, type Run, runsEverywhere, runsHere } from "./list.ts";

const STATES: Record<string, string> = {
  running: "This run is still going.",
  killed: "This run was killed before it could end.",
  unfinished: "This run stopped without an answer.",
};

const asNotice = (text: string): Recorded => ({ type: "notice", text });

/** An id that `list --all` gave works in any folder. */
function find(project: Project, id: string): Run {
  const matching = (all: Run[]) => all.filter((run) => run.id.startsWith(id));
  const here = matching(runsHere(project));
  const [found, ...others] = here.length ? here : matching(runsEverywhere(project));
  if (found && !others.length) return found;
  if (found) throw new UsageError(`Several runs start with ${id}: see \`glovebox list --all\`.`);
  throw new UsageError(`There is no run with the id ${id}: see \`glovebox list --all\`, or put a task in quotes.`);
}

/** How things stand now, which the events cannot say. */
function closingNotes(project: Project, run: Run): string[] {
  const { status, waiting } = factsOf(project, run);
  const elsewhere = run.root !== project.root;
  const command = `glovebox ${elsewhere && run.root ? `-C ${escapeWord(run.root)} ` : ""}diff ${run.id}`;
  const waits = `${count(waiting, "change")} waiting: \`${command}\`${run.root ? "" : ` in ${run.where}`}`;
  return [STATES[status], waiting > 0 && waits].filter((text) => typeof text === "string");
}

export function log({ args: { id }, project, settings, notice }: Context): number {
  const run = id ? find(project, id) : runsHere(project)[0];
  if (!run) {
    notice("There are no saved runs here. `glovebox list --all` covers every folder.");
    return 0;
  }
  const events = readEvents(run);
  const notes = closingNotes(project, run).map(asNotice);
  const heading = asNotice(`Run ${run.id} in ${run.where}, last active ${localTime(run.time)}`);
  if (!settings.json) replay([heading, ...events, ...notes], process.stdout, settings.showReasoning);
  // As when the run was live, a script finds the result on the last line.
  else for (const event of events.at(-1)?.type === "result" ? events : [...events, ...notes]) printJson(event);
  return 0;
}
