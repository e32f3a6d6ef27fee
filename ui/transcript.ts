// Shows a task as it happens: the model's text, each command with its output folded, and what became of changes.
import type { Event } from "../common/events.ts";
import { count, fit, plain, visible } from "../common/text.ts";
import { changeLines, exitText, isClipped, summaryLine } from "./format.ts";
import { MarkdownStream } from "./markdown.ts";
import { reportLines } from "./report.ts";
import type { Screen } from "./screen.ts";
import { MARK } from "./typeahead.ts";

const FOLD = { command: 6, live: 4, head: 5, tail: 4 };
const MODEL = "Waiting for the model";

export class Transcript {
  readonly #markdown: MarkdownStream;
  #recent = "";
  #thought = "";
  /** The model's text, where it is not shown until it is known not to be the answer. */
  #pending = "";
  #inTask = false;
  #lastProgress = 0;

  constructor(
    private readonly screen: Screen,
    private readonly options: {
      showReasoning: boolean;
      confirm: boolean;
      canPage: boolean;
      unfolded?: boolean;
      wholeReport?: boolean;
    },
  ) {
    this.#markdown = new MarkdownStream(screen);
  }

  show(event: Event): void {
    const { screen } = this;
    const { style } = screen;
    if (event.type !== "reasoning") this.#flushThought("all");
    switch (event.type) {
      case "task":
        this.#inTask = true;
        return screen.wait(MODEL);
      case "progress":
        return this.#progress(event.text);
      case "reasoning":
        if (this.options.showReasoning) this.#thought += event.text;
        this.#flushThought("whole lines");
        return screen.wait("The model is thinking", () =>
          this.#thought ? [style.dim(plain(this.#thought.slice(6 - screen.width)))] : [],
        );
      case "text":
        if (screen.stream.isTTY) this.#markdown.add(event.text);
        else this.#pending += event.text;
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
        if (!this.#inTask) screen.lines(event.output ? event.output.trimEnd().split("\n") : []);
        else screen.lines(this.#fold(event.output));
        screen.lines([(event.status === 0 && !event.stopped ? style.dim : style.red)(`└ ${exitText(event)}`)]);
        return this.#inTask ? screen.wait(MODEL) : screen.rest();
      case "changes":
        this.#markdown.flush();
        return screen.lines(changeLines(event.files, style));
      case "report":
        this.#markdown.flush();
        return screen.lines(reportLines(event, screen, this.options.wholeReport ? "whole" : "short"), "");
      case "outcome":
        return screen.lines([
          style.dim(
            event.outcome === "waiting"
              ? `${count(event.count, "change")} still waiting`
              : `${count(event.count, "change")} ${event.outcome}`,
          ),
        ]);
      case "notice":
        this.#markdown.flush();
        return screen.lines(visible(event.text).split("\n").map(style.dim));
      case "result":
        this.#inTask = false;
        if (event.status === "done") this.#markdown.flush();
        else this.#releasePending();
        this.#pending = "";
        screen.rest();
        if (event.status === "done" && !process.stdout.isTTY) process.stdout.write(`${visible(event.answer).trim()}\n`);
        if (event.status !== "done")
          screen.lines([style.red(event.status === "interrupted" ? "Interrupted." : visible(event.reason))]);
        if (event.usage.input || event.status !== "failed")
          screen.lines([style.dim(summaryLine(event))], style.dim("─ "));
    }
  }

  /** What the user typed during the task, at the point where the model gets it. */
  said(line: string): void {
    const { screen } = this;
    this.#releasePending();
    screen.lines(visible(line).split("\n"), screen.style.cyan(MARK));
    screen.wait(MODEL);
  }

  #command({ command, check }: Extract<Event, { type: "command" }>): void {
    const { screen } = this;
    this.#releasePending();
    this.#recent = "";
    const lines = visible(command).trimEnd().split("\n");
    // What the user is asked to approve is never folded.
    const folded = lines.length > FOLD.command + 1 && !this.options.confirm && !this.options.unfolded;
    const shown = folded
      ? [...lines.slice(0, FOLD.command), screen.style.dim(`… ${count(lines.length - FOLD.command, "more line")}`)]
      : lines;
    if (this.#inTask) screen.lines(shown.map(screen.style.bold), screen.style.cyan(check ? "check $ " : "$ "));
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
    if (this.options.unfolded) return rows;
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
