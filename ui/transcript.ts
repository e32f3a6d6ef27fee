// Shows a task as it happens: the model's text, each command with its output folded, and what became of changes.
import type { Event, Result } from "../common/events.ts";
import { count, fit, oneLine, plain, visible } from "../common/text.ts";
import type { Recorded } from "../conversation/recorder.ts";
import { changeLines, exitText, isClipped, summaryLine } from "./format.ts";
import { MarkdownStream } from "./markdown.ts";
import { wording } from "./questions.ts";
import { hostLine, reportLines } from "./report.ts";
import type { Screen } from "./screen.ts";
import { MARK } from "./typeahead.ts";

const FOLD = { command: 6, live: 4, head: 5, tail: 4 };
const MODEL = "Waiting for the model";
/** These may come in the middle of the model's text, and do not end it. */
const WITHIN_TEXT: Recorded["type"][] = ["text", "reasoning", "progress", "retry"];

/** The first line keeps its indentation, as it may be code. Some models start every reply with a single space. */
const trimmed = (answer: string): string => answer.replace(/^\s*\n|^ (?=\S)/, "").trimEnd();

interface Options {
  showReasoning: boolean;
  confirm?: boolean;
  canPage?: boolean;
  /** The run is a stored one, so what the user typed is not on the screen already. */
  isReplay?: boolean;
  /** A redirected stdout, which gets the final answer. */
  answerTo?: NodeJS.WriteStream;
}

export class Transcript {
  readonly #markdown: MarkdownStream;
  #recent = "";
  #thought = "";
  /** The model's text, where it is not shown until it is known not to be the answer. */
  #pending = "";
  /** Outside a task, a command is the user's own. */
  #inTask = false;
  #lastProgress = 0;

  constructor(
    private readonly screen: Screen,
    private readonly options: Options,
  ) {
    this.#markdown = new MarkdownStream(screen);
  }

  show(event: Recorded): void {
    const { screen, options } = this;
    const { style } = screen;
    if (event.type !== "reasoning") this.#flushThought("all");
    if (!WITHIN_TEXT.includes(event.type)) this.#markdown.flush();
    switch (event.type) {
      case "task":
        this.#inTask = true;
        if (options.isReplay)
          screen.write(`\n${screen.indented(visible(event.text).split("\n"), style.bold(style.cyan("> ")))}`);
        return screen.wait(MODEL);
      case "said":
        this.#releasePending();
        screen.lines(visible(event.text).split("\n"), style.cyan(MARK));
        return screen.wait(MODEL);
      case "progress":
        return this.#progress(event.text);
      case "reasoning":
        if (options.showReasoning) this.#thought += event.text;
        this.#flushThought("whole lines");
        return screen.wait("The model is thinking", () =>
          this.#thought ? [style.dim(plain(this.#thought.slice(6 - screen.width)))] : [],
        );
      case "text":
        if (options.answerTo && !screen.stream.isTTY) this.#pending += event.text;
        else this.#markdown.add(event.text);
        // A stored reply is in one piece.
        if (options.isReplay) this.#markdown.flush();
        return screen.wait("The model is writing", () => this.#markdown.live());
      case "retry":
        this.#markdown.drop();
        this.#pending = "";
        screen.lines([style.yellow(`${visible(event.reason).replace(/\.$/, "")}. Retrying in ${event.seconds} s.`)]);
        return screen.wait(MODEL);
      case "command":
        return this.#command(event);
      case "output":
        this.#recent = (this.#recent + event.text).slice(-8192);
        return screen.wait("Running", () => this.#live());
      case "exit":
        if (this.#inTask || options.isReplay) screen.lines(this.#fold(event.output));
        else screen.lines(event.output ? event.output.trimEnd().split("\n") : []);
        screen.lines([(event.status === 0 && !event.stopped ? style.dim : style.red)(`└ ${exitText(event)}`)]);
        return this.#inTask ? screen.wait(MODEL) : screen.rest();
      case "changes":
        return screen.lines(changeLines(event.files, style));
      case "report":
        return screen.lines(reportLines(event, screen, options.isReplay ? "whole" : "short"), "");
      case "outcome": {
        const fate = event.outcome === "waiting" ? "still waiting" : event.outcome;
        return screen.lines([style.dim(`${count(event.count, "change")} ${fate}`)]);
      }
      case "notice":
        return screen.lines(visible(event.text).split("\n").map(style.dim));
      case "question": {
        const { question, answer } = event;
        const reason = answer?.reason ? `: ${answer.reason}` : "";
        return screen.lines(answer ? [oneLine(`${wording(question).title} ${answer.choice}${reason}`)] : []);
      }
      case "hosts":
        return screen.lines(event.hosts.map(hostLine).map(style.dim), style.dim("Hosts: "));
      case "result":
        return this.#result(event);
    }
  }

  #result(result: Result): void {
    const { screen, options } = this;
    const { style } = screen;
    this.#inTask = false;
    if (result.status === "done") this.#pending = "";
    this.#releasePending();
    screen.rest();
    if (result.status === "done")
      options.answerTo?.write(`${trimmed(visible(result.answer.replaceAll("\r\n", "\n")))}\n`);
    else screen.lines([style.red(result.status === "interrupted" ? "Interrupted." : visible(result.reason))]);
    if (result.usage.input || result.status !== "failed" || options.isReplay)
      screen.lines([style.dim(summaryLine(result))], style.dim("─ "));
  }

  /** A stored run is shown whole in a pipe or a file. */
  get #folds(): boolean {
    return !this.options.isReplay || this.screen.stream.isTTY;
  }

  #command({ command, check }: Extract<Event, { type: "command" }>): void {
    const { screen, options } = this;
    const { style } = screen;
    this.#releasePending();
    this.#recent = "";
    const lines = visible(command).trimEnd().split("\n");
    const hidden = lines.length - FOLD.command;
    // What the user is asked to approve is never folded.
    if (hidden > 1 && this.#folds && !options.confirm)
      lines.splice(FOLD.command, hidden, style.dim(`… ${count(hidden, "more line")}`));
    if (this.#inTask || options.isReplay) screen.lines(lines.map(style.bold), style.cyan(check ? "check $ " : "$ "));
    screen.wait("Running");
  }

  #rows(output: string): string[] {
    const lines = output.trim() ? output.trimEnd().split("\n") : [];
    return lines.map((line) => this.screen.style.dim(`│ ${line}`));
  }

  /** When tmux narrows, each row that it wraps pushes one off the top. That must never be a live one. */
  #live(): string[] {
    return this.#rows(plain(this.#recent)).slice(-Math.max(1, Math.min(FOLD.live, this.screen.printed)));
  }

  /** The first and last lines, each cut to one row. */
  #fold(output: string): string[] {
    const { style, width, stream } = this.screen;
    const rows = this.#rows(output);
    if (!this.#folds) return rows;
    const hidden = rows.length - FOLD.head - FOLD.tail;
    const amount = isClipped(output) ? "more" : count(hidden, "more line");
    const gap = style.dim(`┊ … ${amount}${this.options.canPage ? " (Ctrl-O shows all)" : ""}`);
    const shown = hidden > 1 ? [...rows.slice(0, FOLD.head), gap, ...rows.slice(-FOLD.tail)] : rows;
    return shown.map((row) => fit(row.replaceAll("\t", "    "), (stream.isTTY ? width : 200) - 2));
  }

  /** Without a live line, progress is printed now and then. */
  #progress(text: string): void {
    const { screen } = this;
    screen.wait(visible(text));
    if (screen.animated || Date.now() - this.#lastProgress < 5000) return;
    this.#lastProgress = Date.now();
    screen.lines([visible(text)]);
  }

  /** Text that was held back in case it was the answer turns out not to be, and is shown like any other. */
  #releasePending(): void {
    this.#markdown.add(this.#pending);
    this.#pending = "";
    this.#markdown.flush();
  }

  #flushThought(extent: "all" | "whole lines"): void {
    const cut = extent === "all" ? this.#thought.length : this.#thought.lastIndexOf("\n") + 1;
    if (cut) this.screen.lines(plain(this.#thought.slice(0, cut)).trimEnd().split("\n").map(this.screen.style.dim));
    this.#thought = this.#thought.slice(cut);
  }
}
