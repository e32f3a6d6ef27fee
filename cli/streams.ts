// Connects glovebox's own standard streams, and its terminal, to a command in the sandbox.
import { fstatSync } from "node:fs";
import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { messageOf } from "../common/errors.ts";
import { errorCode } from "../common/paths.ts";
import type { Redactor } from "../common/redactor.ts";
import { clip, plain } from "../common/text.ts";
import { Attachment, type StreamName } from "../sandbox/attached.ts";
import type { Stream } from "../sandbox/guest/channel.ts";
import type { Size } from "../sandbox/guest/protocol.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import { hasKeyboard } from "../ui/keyboard.ts";
import { Modes } from "../ui/modes.ts";
import type { Terminal } from "../ui/terminal.ts";

/** Long enough for a program to see one size before the next. */
const REDRAW_MS = 100;

const screenSize = (): Size => ({ rows: process.stdout.rows || 24, columns: process.stdout.columns || 80 });

/** Takes the output instead of stdout and stderr. */
export type Divert = (stream: "stdout" | "stderr", text: string) => void;

export class Streams {
  readonly attachment: Attachment;
  readonly #modes = new Modes();
  readonly #outputs = new Map<Stream, Writable | undefined>();
  /** Where what the user types goes, if anywhere. */
  readonly #typed?: { to: Stream; unit: "keys" | "lines" };
  #typing?: Disposable;
  #isOver = false;
  /** Why output was lost, as to a file on a full disk. The command cannot tell, so its status does not say. */
  #failure?: unknown;
  /** The two ends of the output, for the log. */
  readonly #sample = { head: Buffer.alloc(0), tail: Buffer.alloc(0), total: 0 };

  constructor(
    guest: Guest,
    private readonly user: Terminal,
    private readonly cap: number,
    divert?: Divert,
  ) {
    const { stdin, stdout } = process;
    const hasTerminal = stdout.isTTY && !divert;
    const canType = (stdin.isTTY || hasTerminal) && hasKeyboard();
    const isOnTerminal = (name: StreamName) => hasTerminal && process[name].isTTY && (name !== "stdin" || canType);
    const piped = (["stdin", "stdout", "stderr"] as const).filter((name) => !isOnTerminal(name));
    this.attachment = new Attachment(guest, piped, hasTerminal ? screenSize() : undefined);
    const { pipes, terminal } = this.attachment;

    // Runs that xargs starts share the terminal, and get /dev/null as input.
    const isAttended = canType && (stdin.isTTY || !fstatSync(0).isCharacterDevice());
    if (isAttended)
      this.#typed = terminal ? { to: terminal, unit: "keys" } : { to: pipes.stdin as Stream, unit: "lines" };
    if (pipes.stdin && !stdin.isTTY) stdin.on("error", () => pipes.stdin?.end()).pipe(pipes.stdin);
    else if (!isAttended) pipes.stdin?.end();

    for (const name of ["stdout", "stderr"] as const) {
      const line = pipes[name];
      if (line && divert) this.#carry(line.setEncoding("utf8").on("data", (text) => divert(name, text)));
      else if (line) this.#carry(line, process[name]);
    }
    if (terminal) {
      this.#carry(terminal, stdout);
      stdout.on("resize", () => this.attachment.resize(screenSize()));
    }
    this.#forwardTyping();
  }

  /** What the log keeps of the output. */
  sample(redactor: Redactor): string {
    const { head, tail, total } = this.#sample;
    const skipped = total - head.length - tail.length;
    const ends = skipped ? [head, tail] : [Buffer.concat([head, tail])];
    const [first = "", last = ""] = ends.map((bytes) => plain(bytes.toString()));
    return clip(redactor.redactEnds({ head: first, tail: last, skipped }), this.cap);
  }

  /** Holds the command's output and input back while `work` has the terminal. */
  async aside<T>(work: () => Promise<T>): Promise<T> {
    const onScreen = [...this.#outputs].filter(([, to]) => (to as NodeJS.WriteStream | undefined)?.isTTY);
    for (const [line, to] of onScreen) line.unpipe(to).pause();
    this.#takeTerminalBack();
    try {
      return await work();
    } finally {
      if (this.attachment.terminal) process.stdout.write(this.#modes.redo);
      this.#forwardTyping();
      for (const [line, to] of onScreen) if (to) line.pipe(to, { end: false });
      if (this.#modes.isFullScreen) this.#askForRedraw();
    }
  }

  /** Resolves when all output has been passed on, for which nothing in the sandbox may still be running. */
  async close(): Promise<void> {
    this.#isOver = true;
    await Promise.allSettled(this.#outputs.keys().map((line) => finished(line, { writable: false })));
    this.#takeTerminalBack();
    if (!process.stdin.isTTY) process.stdin.unpipe().destroy();
    if (this.#failure) throw new Error(`The command's output could not be written: ${messageOf(this.#failure)}`);
  }

  #carry(line: Stream, to?: NodeJS.WriteStream): void {
    this.#outputs.set(line, to);
    line.on("data", (chunk: Buffer | string) => {
      this.#keepSample(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
      if (to?.isTTY) this.#modes.watch(chunk as Buffer);
    });
    to?.on("error", (error) => {
      if (!to.isTTY && errorCode(error) !== "EPIPE") this.#failure = error;
      // The command then gets SIGPIPE, as it would outside.
      line.destroy();
    });
    if (to) line.pipe(to, { end: false });
  }

  #keepSample(chunk: Buffer): void {
    const sample = this.#sample;
    const room = this.cap - sample.head.length;
    sample.total += chunk.length;
    if (room) sample.head = Buffer.concat([sample.head, chunk.subarray(0, room)]);
    sample.tail = Buffer.concat([sample.tail, chunk.subarray(room).subarray(-this.cap)]).subarray(-this.cap);
  }

  #forwardTyping(): void {
    const typed = this.#typed;
    if (typed?.to.writable && !this.#isOver) this.#typing = this.user.lendKeyboard(typed.to, typed.unit);
  }

  #takeTerminalBack(): void {
    this.#typing?.[Symbol.dispose]();
    this.#typing = undefined;
    const modes = this.#modes;
    if (this.attachment.terminal) process.stdout.write(modes.undo);
    if (modes.isMidLine && process.stderr.isTTY) process.stderr.write("\n");
    modes.isMidLine = false;
  }

  /** The other screen comes back empty. A new size is the one thing on which every program draws all of it again. */
  #askForRedraw(): void {
    const { rows, columns } = screenSize();
    this.attachment.resize({ rows, columns: columns - 1 });
    setTimeout(() => this.attachment.resize(screenSize()), REDRAW_MS);
  }
}
