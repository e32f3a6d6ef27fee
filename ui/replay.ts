// Shows a stored run on the terminal, as it looked.
import type { Result } from "../common/events.ts";
import { brief, oneLine, visible } from "../common/text.ts";
import type { Recorded } from "../conversation/recorder.ts";
import { summaryLine } from "./format.ts";
import { MarkdownStream } from "./markdown.ts";
import { wording } from "./questions.ts";
import { hostLine } from "./report.ts";
import { Screen } from "./screen.ts";
import { Transcript } from "./transcript.ts";

const NO_ENDING = "No ending was recorded for this task.";

export class Replay {
  readonly #screen: Screen;
  readonly #transcript: Transcript;
  readonly #markdown: MarkdownStream;

  /** Commands and results are folded on a terminal, and whole in a pipe or a file. */
  constructor(stream: NodeJS.WriteStream, { showReasoning }: { showReasoning: boolean }) {
    this.#screen = new Screen(stream);
    this.#markdown = new MarkdownStream(this.#screen);
    const options = { showReasoning, confirm: false, canPage: false, unfolded: !stream.isTTY, wholeReport: true };
    this.#transcript = new Transcript(this.#screen, options);
    // Outside a task the transcript leaves a command out, as the user has just typed it.
    this.#transcript.show({ type: "task", conversation: "", text: "" });
  }

  all(events: Recorded[]): void {
    for (const event of events) this.#show(event);
    this.#screen.rest();
  }

  /** The last task, and what the model last said of it. */
  lastExchange(events: Recorded[]): void {
    const [task, ...rest] = events.slice(events.findLastIndex(({ type }) => type === "task"));
    if (task?.type !== "task") return this.#screen.rest();
    const said = rest.findLast(({ type }) => type === "text");
    const result = rest.find(({ type }) => type === "result");
    const ending: Recorded | undefined =
      result ?? (rest.at(-1) === said ? undefined : { type: "notice", text: NO_ENDING });
    this.all([{ ...task, text: brief(task.text, 400) }, said, ending].filter((event) => !!event));
    this.#screen.write("\n");
  }

  #show(event: Recorded): void {
    const screen = this.#screen;
    const { style } = screen;
    switch (event.type) {
      case "task":
        screen.write("\n");
        return screen.lines(visible(event.text).split("\n"), style.bold(style.cyan("> ")));
      case "text":
        // The transcript holds back reasoning until the next event.
        this.#transcript.show({ type: "text", text: "" });
        this.#markdown.add(event.text);
        return this.#markdown.flush();
      case "said":
        return this.#transcript.said(event.text);
      case "question": {
        const { question, answer } = event;
        const reason = answer?.reason ? `: ${answer.reason}` : "";
        if (answer) screen.lines([oneLine(`${wording(question).title} ${answer.choice}${reason}`)]);
        return;
      }
      case "hosts":
        return screen.lines(event.hosts.map(hostLine).map(style.dim), style.dim("Hosts: "));
      case "result":
        return this.#result(event);
      default:
        return this.#transcript.show(event);
    }
  }

  /** The answer has been shown as text, so it does not go to stdout again. */
  #result(result: Result): void {
    const screen = this.#screen;
    const { style } = screen;
    if (result.status !== "done")
      screen.lines([style.red(result.status === "interrupted" ? "Interrupted." : visible(result.reason))]);
    screen.lines([style.dim(summaryLine(result))], style.dim("─ "));
  }
}
