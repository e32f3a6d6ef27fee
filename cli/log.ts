// `glovebox log`: a run, replayed.
import type { Project } from "../changes/project.ts";
import { UsageError } from "../common/errors.ts";
import type { Frontend } from "../common/events.ts";
import { count } from "../common/text.ts";
import { escapeWord } from "../common/words.ts";
import type { Settings } from "../config/settings.ts";
import type { Recorded } from "../conversation/recorder.ts";
import { readEvents } from "../conversation/replay.ts";
import { printJson } from "../ui/json.ts";
import { Replay } from "../ui/replay.ts";
import { factsOf, localTime, type Run, runsEverywhere, runsHere } from "./list.ts";

const STATES: Record<string, string> = {
  running: "This run is still going.",
  killed: "This run was killed before it could end.",
  unfinished: "This run stopped without an answer.",
};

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

export function log(project: Project, id: string | undefined, settings: Settings, frontend: Frontend): number {
  const run = id ? find(project, id) : runsHere(project)[0];
  if (!run) {
    frontend.emit({ type: "notice", text: "There are no saved runs here. `glovebox list --all` covers every folder." });
    return 0;
  }
  const notice = (text: string): Recorded => ({ type: "notice", text });
  const events = readEvents(run);
  if (settings.json) {
    // As when the run was live, a script finds the result on the last line.
    const notes = events.at(-1)?.type === "result" ? [] : closingNotes(project, run);
    for (const event of [...events, ...notes.map(notice)]) printJson(event);
  } else {
    const heading = notice(`Run ${run.id} in ${run.where}, last active ${localTime(run.time)}`);
    new Replay(process.stdout, settings).all([heading, ...events, ...closingNotes(project, run).map(notice)]);
  }
  return 0;
}
