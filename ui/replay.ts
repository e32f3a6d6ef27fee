// Shows a stored run on the terminal, as it looked.
import { brief } from "../common/text.ts";
import type { Recorded } from "../conversation/recorder.ts";
import { readEvents } from "../conversation/replay.ts";
import { Screen } from "./screen.ts";
import { Transcript } from "./transcript.ts";

const NO_ENDING: Recorded = { type: "notice", text: "No ending was recorded for this task." };

export function replay(events: Recorded[], stream: NodeJS.WriteStream, showReasoning = false): void {
  const screen = new Screen(stream);
  const transcript = new Transcript(screen, { showReasoning, isReplay: true });
  for (const event of events) transcript.show(event);
  screen.rest();
}

/** The last task, and what the model last said of it. */
export function replayLastExchange(run: { id: string; folder: string }): void {
  const events = readEvents(run);
  const stream = process.stdout.isTTY ? process.stdout : process.stderr;
  const [task, ...rest] = events.slice(events.findLastIndex(({ type }) => type === "task"));
  if (task?.type !== "task") return;
  const said = rest.findLast(({ type }) => type === "text");
  const ending = rest.find(({ type }) => type === "result") ?? (rest.at(-1) === said ? undefined : NO_ENDING);
  const exchange = [{ ...task, text: brief(task.text, 400) }, said, ending].filter((event) => !!event);
  replay(exchange, stream);
  stream.write("\n");
}
