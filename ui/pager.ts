// Shows diffs and commands' output, in the user's pager if they are long. The caller has the terminal to itself.
import type { Event, FileChange } from "../common/events.ts";
import { isClipped, wholeDiff } from "./format.ts";
import type { Keyboard } from "./keyboard.ts";
import type { Screen } from "./screen.ts";

/** How many results can be paged. The sandbox keeps as many logs. */
const KEPT_RESULTS = 20;
/** The shell's status for a program that it cannot find. */
const NOT_FOUND = 127;

export class Pager {
  /** Newest first. */
  #results: Extract<Event, { type: "exit" }>[] = [];

  /** Without a keyboard, everything is just printed. */
  constructor(
    private readonly screen: Screen,
    private readonly keyboard?: Keyboard,
  ) {}

  remember(result: Extract<Event, { type: "exit" }>): void {
    this.#results = [result, ...this.#results].slice(0, KEPT_RESULTS);
  }

  diff(files: FileChange[]): Promise<void> {
    return this.#show(wholeDiff(files, this.screen.style));
  }

  /** All of a command's output: the last one's for 1. */
  async output(back = 1): Promise<void> {
    const result = this.#results[back - 1];
    if (!result) return this.#show([this.screen.style.dim("There is no such result.")]);
    const output = (isClipped(result.output) && (await result.whole?.())) || result.output;
    const lines = output.trimEnd().split("\n");
    await this.#show(lines.map((line) => `│ ${line}`));
  }

  async #show(lines: string[]): Promise<void> {
    const { stream, animated } = this.screen;
    const text = this.screen.indented(lines);
    const rows = stream.rows || 24;
    const isLong = text.split("\n", rows).length >= rows - 1;
    const pager = process.env.PAGER || (Bun.which("less") && "less");
    const status = isLong && animated && pager ? await this.keyboard?.without(() => this.#run(pager, text)) : undefined;
    if (status === undefined || status === NOT_FOUND) stream.write(text);
  }

  async #run(pager: string, text: string): Promise<number> {
    // Ctrl-C in the pager reaches this process too.
    const handlers = process.listeners("SIGINT");
    process.removeAllListeners("SIGINT").on("SIGINT", () => {});
    const status = await Bun.spawn(["sh", "-c", pager], {
      stdin: Buffer.from(text),
      stdout: this.screen.stream === process.stdout ? 1 : 2,
      env: { ...process.env, LESS: `${process.env.LESS ?? ""} -R` },
    }).exited;
    process.removeAllListeners("SIGINT");
    for (const handler of handlers) process.on("SIGINT", handler);
    return status;
  }
}
