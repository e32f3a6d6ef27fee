// The terminal front end: shows events, asks questions and reads tasks.
import { Queue } from "../common/async.ts";
import type { Answer, Ask, Emit, FileChange, Question } from "../common/events.ts";
import { errorCode } from "../common/paths.ts";
import { brief, count, oneLine, visible } from "../common/text.ts";
import { wholeDiff } from "./format.ts";
import { hasKeyboard, Keyboard } from "./keyboard.ts";
import { CHOICES, wording } from "./questions.ts";
import { Screen } from "./screen.ts";
import { Transcript } from "./transcript.ts";

export interface TerminalSettings {
  noInput: boolean;
  json: boolean;
  confirm: boolean;
  showReasoning: boolean;
}

export class Terminal {
  readonly canAsk: boolean;
  /** The prompt was left with Ctrl-C. */
  interrupted = false;
  /** Called when whoever reads the output has gone. */
  onClosed = (): void => process.exit(141);
  readonly #screen: Screen;
  readonly #transcript: Transcript;
  readonly #keyboard = new Keyboard();
  readonly #asking = new AbortController();
  /** Where the output is piped, as into a pager, the keyboard is left alone between questions. */
  readonly #ownsKeyboard: boolean;
  readonly #turns = new Queue();
  #chatting = false;

  constructor(settings: TerminalSettings) {
    const own = process.stdout.isTTY && !settings.json;
    this.#screen = new Screen(own ? process.stdout : process.stderr);
    this.#transcript = new Transcript(this.#screen, settings);
    this.canAsk = !settings.noInput && !!this.#screen.stream.isTTY && hasKeyboard();
    this.#ownsKeyboard = this.canAsk && own;
    for (const stream of [process.stdout, process.stderr]) stream.on("error", () => this.onClosed());
    process.on("exit", () => this.close());
  }

  readonly emit: Emit = (event) => {
    if (event.type === "task" && this.#ownsKeyboard && process.stdin.isTTY) this.#keyboard.grab();
    this.#transcript.show(event);
    if (event.type === "result" && event.waiting && !this.#chatting)
      this.sayWaiting(event.waiting, event.conversation ?? "");
  };

  readonly ask: Ask = async (question, signal) => {
    if (!this.canAsk) return;
    const { context } = wording(question);
    return this.#alone(
      signal,
      (signal) => this.#question(question, signal),
      () => {
        if (question.kind === "run" && !this.#ownsKeyboard) this.#screen.lines(visible(question.command).split("\n"));
        if (context) this.#transcript.show({ type: "notice", text: context });
      },
    );
  };

  /** A line of a command's own output, for stdout. */
  print(line: string): void {
    this.#screen.rest();
    process.stdout.write(`${visible(line)}\n`);
  }

  greet(where: string, lastTask?: string): void {
    const { style } = this.#screen;
    this.#chatting = true;
    this.#screen.lines([`${style.bold("glovebox")} ${style.dim(`${oneLine(where)} · /help`)}`], "");
    if (lastTask) this.#screen.lines([style.dim(`Going on after: ${brief(lastTask, 200)}`)]);
  }

  sayWaiting(waiting: number, id: string): void {
    this.#screen.lines([`${count(waiting, "change")} waiting: \`glovebox diff ${id}\`, then \`glovebox apply ${id}\``]);
  }

  /** The next task, or nothing when the user leaves. */
  readTask(): Promise<string | undefined> {
    const { style, stream } = this.#screen;
    this.#screen.rest();
    return this.#alone(undefined, async (signal) => {
      const { editLine, pastTasks } = await import("./line-editor.ts");
      stream.write("\n");
      for (let warned = false; ; ) {
        const line = await editLine(this.#keyboard, stream, style.bold(style.cyan("> ")), pastTasks(), signal);
        if (line === undefined) return;
        if (typeof line === "string" && line) return line;
        const empty: boolean = typeof line === "object" && !line.cancelled;
        this.interrupted = empty && warned;
        if (this.interrupted) return;
        if (empty) stream.write(style.dim("  Press Ctrl-C again to exit.\n"));
        warned = empty;
      }
    });
  }

  readSecret(prompt: string): Promise<string | undefined> {
    return this.#alone(undefined, async (signal) => {
      const { stream } = this.#screen;
      await this.#keyboard.dropTypedAhead();
      stream.write(prompt);
      let typed = "";
      const secret = await this.#keyboard.read<string>(
        (done) => (keys) => {
          for (const key of Bun.stripANSI(keys)) {
            if (key === "\x03" || key === "\x04") return done(undefined);
            if (key === "\r" || key === "\n") return done(typed);
            typed = key === "\x7f" ? typed.slice(0, -1) : typed + key;
          }
        },
        signal,
      );
      stream.write("\n");
      return secret;
    });
  }

  /** The position of the row that the user picks, of at most nine. */
  async pick(title: string, rows: string[]): Promise<number | undefined> {
    this.#screen.lines(rows.map((row, n) => `${n + 1}  ${row}`));
    const keys = rows.map((_, n) => `${n + 1}`);
    const key = await this.#alone(undefined, (signal) => this.#key(`${title} [1-${rows.length}]`, keys, signal));
    return Number(key) ? Number(key) - 1 : undefined;
  }

  page(files: FileChange[]): Promise<void> {
    return this.#alone(undefined, () => this.#page(files));
  }

  /** Ends any open question or prompt, and all to come. */
  stopAsking(): void {
    this.#asking.abort();
  }

  close(): void {
    this.#screen.rest();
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

  async #question(question: Question, signal: AbortSignal): Promise<Answer | undefined> {
    const { style, stream } = this.#screen;
    const { title, choices } = wording(question);
    const prompt = `${style.bold(style.yellow(title))} ${choices.map((choice) => `[${style.bold(choice[0] ?? "")}]${choice.slice(1)}`).join("  ")}`;
    for (;;) {
      const key = await this.#key(
        prompt,
        choices.map((choice) => choice[0] ?? ""),
        signal,
      );
      if (key === "d" && "files" in question) await this.#page(question.files);
      else if (key !== "t") return key ? { choice: CHOICES[key] ?? "no" } : undefined;
      else {
        const reason = await (await import("./line-editor.ts")).editLine(
          this.#keyboard,
          stream,
          "Why not? ",
          [],
          signal,
        );
        if (typeof reason === "string") return { choice: "no", reason };
      }
    }
  }

  /** One of `keys`, or "n" for Enter. Ctrl-C gives nothing, and interrupts the task. */
  async #key(prompt: string, keys: string[], signal: AbortSignal): Promise<string | undefined> {
    await this.#keyboard.dropTypedAhead();
    if (signal.aborted) return;
    this.#screen.stream.write(`${prompt} `);
    const key = await this.#keyboard.read<string>(
      (done) => (typed) => {
        // More than one key at once is a paste or an escape sequence, not an answer.
        const key = typed.replace(/(?<=.)[\r\n]+$/s, "").toLowerCase();
        if (key === "\r" || key === "\n") done("n");
        else if (keys.includes(key)) done(key);
        else if (key.startsWith("\x03")) {
          done(undefined);
          // Outside a task nobody listens, and there is nothing to clean up.
          if (!process.emit("SIGINT")) process.exit(130);
        }
      },
      signal,
    );
    this.#screen.stream.write(`${key ?? ""}\n`);
    return key;
  }

  async #page(files: FileChange[]): Promise<void> {
    const { style, stream } = this.#screen;
    const lines = wholeDiff(files, style);
    const text = this.#screen.indented(lines);
    const pager = process.env.PAGER || (Bun.which("less") && "less");
    if (!pager || !this.#screen.animated || !this.canAsk || lines.length < (stream.rows || 24) - 2) {
      stream.write(text);
      return;
    }
    this.#keyboard.release();
    // Ctrl-C in the pager reaches this process too.
    const handlers = process.listeners("SIGINT");
    process.removeAllListeners("SIGINT").on("SIGINT", () => {});
    await Bun.spawn(["sh", "-c", pager], {
      stdin: Buffer.from(text),
      stdout: stream === process.stdout ? 1 : 2,
      env: { ...process.env, LESS: `${process.env.LESS ?? ""} -R` },
    }).exited;
    process.removeAllListeners("SIGINT");
    for (const handler of handlers) process.on("SIGINT", handler);
    if (this.#ownsKeyboard) this.#keyboard.grab();
  }
}
