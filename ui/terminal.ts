// The terminal front end: shows events, asks questions and reads tasks.
import { fstatSync } from "node:fs";
import { PassThrough } from "node:stream";
import { Queue } from "../common/async.ts";
import type { Ask, Emit, FileChange } from "../common/events.ts";
import { errorCode } from "../common/paths.ts";
import { count, oneLine, visible } from "../common/text.ts";
import { escapeWord } from "../common/words.ts";
import { completer } from "./complete.ts";
import { Dialog } from "./dialog.ts";
import { hasKeyboard, Keyboard } from "./keyboard.ts";
import type { Key } from "./keys.ts";
import { Pager } from "./pager.ts";
import { wording } from "./questions.ts";
import { Screen } from "./screen.ts";
import { Transcript } from "./transcript.ts";
import { Typeahead } from "./typeahead.ts";

export interface TerminalSettings {
  noInput: boolean;
  json: boolean;
  confirm: boolean;
  showReasoning: boolean;
  /** Stdout belongs to the user's own command. */
  leavesStdout?: boolean;
  /** As -C named it. */
  folder: string;
}

export class Terminal {
  readonly canAsk: boolean;
  /** The prompt was left with Ctrl-C. */
  interrupted = false;
  /** Called when whoever reads the output has gone. */
  onClosed = (): void => process.exit(141);
  onEscape = (): void => process.exit(130);
  readonly #screen: Screen;
  readonly #transcript: Transcript;
  readonly #keyboard: Keyboard;
  readonly #dialog: Dialog;
  readonly #typeahead = new Typeahead();
  readonly #pager: Pager;
  readonly #asking = new AbortController();
  /** Where the output is piped, as into a pager, the keyboard is left alone between questions. */
  readonly #ownsKeyboard: boolean;
  /** Whether keys are read from a task's start. Runs that xargs starts share the terminal, and get /dev/null as input. */
  readonly #steerable: boolean;
  readonly #turns = new Queue();

  constructor(private readonly settings: TerminalSettings) {
    const own = process.stdout.isTTY && !settings.json && !settings.leavesStdout;
    const screen = new Screen(own ? process.stdout : process.stderr);
    this.#screen = screen;
    this.canAsk = !settings.noInput && !!screen.stream.isTTY && hasKeyboard();
    this.#ownsKeyboard = this.canAsk && own;
    this.#steerable = this.#ownsKeyboard && (process.stdin.isTTY || !fstatSync(0).isCharacterDevice());
    const answerTo = process.stdout.isTTY ? undefined : process.stdout;
    this.#transcript = new Transcript(screen, { ...settings, canPage: this.#steerable, answerTo });
    this.#keyboard = new Keyboard(screen, (key) => this.#press(key));
    this.#pager = new Pager(screen, this.canAsk ? this.#keyboard : undefined);
    this.#dialog = new Dialog(screen, this.#keyboard, this.#typeahead, this.#pager, (key) => this.#stop(key));
    screen.footer = () => this.#typeahead.rows(screen);
    for (const stream of [process.stdout, process.stderr]) stream.on("error", () => this.onClosed());
    process.on("exit", () => this.close());
  }

  readonly emit: Emit = (event) => {
    if (event.type === "task" && this.#steerable) this.#keyboard.grab();
    if (event.type === "exit" && this.canAsk) this.#pager.remember(event);
    if (event.type === "result" && event.status !== "done") this.#typeahead.withdraw();
    this.#transcript.show(event);
  };

  readonly ask: Ask = async (question, signal) => {
    if (!this.canAsk) return;
    const { context } = wording(question);
    const introduce = () => {
      // Under --json, the terminal has not been shown the command.
      if (question.kind === "run" && this.settings.json) this.#screen.lines(visible(question.command).split("\n"));
      if (context) this.#transcript.show({ type: "notice", text: context });
    };
    return this.#alone(signal, (signal) => this.#dialog.ask(question, signal), introduce);
  };

  readonly steering = (): string[] => {
    const lines = this.#typeahead.takeForModel();
    for (const line of lines) this.#transcript.show({ type: "said", text: line });
    return lines;
  };

  readonly lendKeyboard: Keyboard["lend"] = (to, unit) => this.#keyboard.lend(to, unit);

  /** Has Tab complete paths from this folder, and these slash commands. */
  completeIn(folder: string, commands?: string[]): void {
    this.#typeahead.complete = completer(folder, commands);
  }

  /** A line of a command's own output, for stdout. */
  print(line: string): void {
    this.#screen.rest();
    process.stdout.write(`${visible(line)}\n`);
  }

  greet(where: string): void {
    const { style } = this.#screen;
    this.#screen.lines([`${style.bold("glovebox")} ${style.dim(`${oneLine(where)} · /help`)}`], "");
  }

  sayWaiting(waiting: number, id: string): void {
    const { folder } = this.settings;
    const command = (name: string) => `\`glovebox ${folder === "." ? "" : `-C ${escapeWord(folder)} `}${name} ${id}\``;
    if (waiting)
      this.#screen.lines([`${count(waiting, "change")} waiting: ${command("diff")}, then ${command("apply")}`]);
  }

  /** The next task, or nothing when the user leaves. */
  readTask(): Promise<string | undefined> {
    const { style, stream } = this.#screen;
    this.#screen.rest();
    return this.#alone(undefined, async (signal) => {
      const { editLine, pastTasks } = await import("./line-editor.ts");
      const prompt = style.bold(style.cyan("> "));
      const entered = this.#typeahead.takeLine();
      stream.write(entered ? `\n${prompt}${visible(entered)}\n` : "\n");
      this.#screen.printed += 2;
      if (entered) return entered;
      const { complete } = this.#typeahead;
      let text = this.#typeahead.takeDraft();
      for (let warned = false; ; ) {
        const editing = { prompt, text, history: pastTasks(), complete, endsOn: "page" } as const;
        const edited = await editLine(this.#keyboard, stream, editing, signal);
        if (!edited) return;
        const { key, line } = edited;
        if (key === "enter" && line) return line;
        if (key === "page") await this.#pager.output();
        text = key === "page" ? line : "";
        const leaving = key === "interrupt" && !line;
        this.interrupted = leaving && warned;
        if (this.interrupted) return;
        if (leaving) stream.write(style.dim("  Press Ctrl-C again to exit.\n"));
        warned = leaving;
      }
    });
  }

  readSecret(prompt: string): Promise<string | undefined> {
    return this.#alone(undefined, async (signal) => {
      const { editLine } = await import("./line-editor.ts");
      await this.#keyboard.drain();
      // It may be the start of the secret, which must not be shown.
      this.#typeahead.withdraw();
      this.#typeahead.takeDraft();
      this.#screen.stream.write(prompt);
      const typed = await editLine(this.#keyboard, new PassThrough().resume(), { prompt: "" }, signal);
      this.#screen.stream.write("\n");
      if (typed?.key === "interrupt") this.#stop({ name: typed.key });
      return typed?.key === "enter" ? typed.line : undefined;
    });
  }

  /** The position of the row that the user picks, of at most nine. */
  async pick(title: string, rowsFor: (width: number) => string[]): Promise<number | undefined> {
    const rows = rowsFor(this.#screen.width - "  1  ".length);
    for (const [n, row] of rows.entries()) this.#screen.lines(row.split("\n"), `  ${n + 1}  `);
    const keys = rows.map((_, n) => `${n + 1}`);
    const key = await this.#alone(undefined, (signal) =>
      this.#dialog.word(`${title} [1-${rows.length}]`, keys, signal),
    );
    return Number(key) ? Number(key) - 1 : undefined;
  }

  page(files: FileChange[]): Promise<void> {
    return this.#alone(undefined, () => this.#pager.diff(files));
  }

  /** Shows all of a command's output: the last one's for 1. */
  pageOutput(back: number): Promise<void> {
    return this.#alone(undefined, () => this.#pager.output(back));
  }

  /** Ends any open question or prompt, and all to come. */
  stopAsking(): void {
    this.#asking.abort();
  }

  /** Resolves when the terminal is free. A task may end while the user reads in the pager. */
  finish(): Promise<unknown> {
    this.stopAsking();
    return this.#turns.idle;
  }

  close(): void {
    this.#screen.rest();
    this.#typeahead.withdraw();
    const unsent = this.#typeahead.hasWords && this.#typeahead.takeDraft();
    if (unsent) this.#screen.lines([`Not sent: ${visible(unsent)}`]);
    try {
      this.#keyboard.release();
    } catch (error) {
      // The terminal has gone.
      if (errorCode(error) !== "EIO") throw error;
    }
  }

  /** Gives `work` the terminal, after whoever has it now. */
  #alone<T>(
    signal: AbortSignal | undefined,
    work: (signal: AbortSignal) => Promise<T>,
    before?: () => void,
  ): Promise<T | undefined> {
    const ended = AbortSignal.any([this.#asking.signal, ...(signal ? [signal] : [])]);
    return this.#turns.run(async () => {
      if (ended.aborted) return;
      before?.();
      using _held = this.#screen.hold();
      return await work(ended).finally(() => this.#ownsKeyboard || this.#keyboard.release());
    });
  }

  /** For a key that comes while no prompt or question is open. */
  #press(key: Key): void {
    if (key.name === "interrupt" || key.name === "escape") this.#stop(key);
    else if (key.name === "page") void this.pageOutput(1);
    else this.#typeahead.press(key);
  }

  #stop(key: Key): void {
    this.#typeahead.withdraw();
    if (key.name === "escape") this.onEscape();
    // Outside a task nobody listens, and there is nothing to clean up.
    else if (!process.emit("SIGINT")) process.exit(130);
  }
}
