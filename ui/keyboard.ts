// The user's keys, read from the terminal itself, so that questions reach them while stdin is a pipe.
import { closeSync, openSync } from "node:fs";
import type { Writable } from "node:stream";
import { ReadStream } from "node:tty";
import { unlessAborted } from "../common/async.ts";
import { readText } from "../common/state.ts";
import { type Key, KeyDecoder } from "./keys.ts";
import type { Screen } from "./screen.ts";

/** Long enough for keys that were typed ahead to arrive. */
const DRAIN_MS = 40;
const MARK_PASTES = { on: "\x1b[?2004h", off: "\x1b[?2004l" };

/** The kernel stops a background job that touches the terminal. In proc_pid_stat(5), these are pgrp and tpgid. */
function isInBackground(): boolean {
  const [, , own, , , foreground] = readText("/proc/self/stat")?.split(") ").at(-1)?.split(" ") ?? [];
  return Number(foreground) > 0 && own !== foreground;
}

export function hasKeyboard(): boolean {
  if (isInBackground()) return false;
  try {
    closeSync(openSync("/dev/tty", "r"));
    return true;
  } catch {
    return process.stdin.isTTY === true;
  }
}

/** Raw mode still puts a carriage return before each line feed, which moves a full-screen program's cursor. */
function leaveOutputAlone(): void {
  if (Bun.which("stty")) Bun.spawnSync(["sh", "-c", "stty -opost </dev/tty"]);
}

export class Keyboard {
  readonly #decoder = new KeyDecoder();
  #stream?: ReadStream;
  #grabbed = false;
  #reader?: (key: Key) => void;
  #borrower?: { to: Writable; unit: "keys" | "lines" };
  #timer?: Timer;

  /** `unasked` gets the keys that come while nothing is being read. */
  constructor(
    private readonly screen: Screen,
    private readonly unasked: (key: Key) => void,
  ) {}

  /** Takes the terminal out of line mode, so that typing does not garble the screen. */
  grab(): void {
    if (this.#grabbed) return;
    this.#grabbed = true;
    this.#open().setRawMode(true).resume();
    if (this.screen.animated) this.screen.stream.write(MARK_PASTES.on);
  }

  release(): void {
    if (!this.#grabbed) return;
    this.#grabbed = false;
    this.#stream?.setRawMode(false).pause();
    if (this.screen.animated) this.screen.stream.write(MARK_PASTES.off);
  }

  /** Lets another program read the terminal meanwhile. It is not run if a read of /dev/tty would take its keys. */
  async without<T>(work: () => Promise<T>): Promise<T | undefined> {
    if (this.#stream && this.#stream !== process.stdin) return;
    const wasGrabbed = this.#grabbed;
    this.release();
    return work().finally(() => wasGrabbed && this.grab());
  }

  /** Sends what the user types to a program until disposed of: each key as it is, or else whole lines and their end. */
  lend(to: Writable, unit: "keys" | "lines"): Disposable {
    this.release();
    this.#borrower = { to, unit };
    this.#open()
      .setRawMode(unit === "keys")
      .resume();
    if (unit === "keys") leaveOutputAlone();
    return {
      [Symbol.dispose]: () => {
        this.#borrower = undefined;
        // A terminal that has gone takes no settings.
        if (!this.#stream?.destroyed) this.#stream?.setRawMode(false).pause();
      },
    };
  }

  /** Lets the keys that were typed so far arrive, so that the next reader does not get them. */
  async drain(): Promise<void> {
    this.grab();
    await Bun.sleep(DRAIN_MS);
    await new Promise(setImmediate);
  }

  /** Hands keys to `listen`'s reader, until it calls `done` or the signal ends the wait. */
  async read<T>(
    listen: (done: (value: T | undefined) => void) => (key: Key) => void,
    signal: AbortSignal,
  ): Promise<T | undefined> {
    if (signal.aborted) return;
    this.grab();
    const { promise, resolve } = Promise.withResolvers<T | undefined>();
    const done = (value?: T) => {
      this.#reader = undefined;
      resolve(value);
    };
    this.#reader = listen(done);
    return unlessAborted(promise, signal).finally(done);
  }

  /** There is only ever one reader: a second would lose keys to the first, whose read cannot be called off. */
  #open(): ReadStream {
    if (this.#stream) return this.#stream;
    const { stdin } = process;
    const text = new TextDecoder();
    const hangUp = () => process.kill(process.pid, "SIGHUP");
    this.#stream = (
      stdin.isTTY && !stdin.readableEnded ? (stdin as ReadStream) : new ReadStream(openSync("/dev/tty", "r"))
    )
      .on("data", (chunk: Buffer) => {
        if (this.#borrower) this.#borrower.to.write(chunk);
        else this.#take(this.#decoder.decode(text.decode(chunk, { stream: true })));
      })
      .on("end", () => {
        if (this.#borrower?.unit !== "lines") return hangUp();
        // That was Ctrl-D, and questions may follow.
        this.#borrower.to.end();
        this.#stream = undefined;
      })
      .on("error", hangUp);
    return this.#stream;
  }

  #take(keys: Key[]): void {
    clearTimeout(this.#timer);
    const patience = this.#decoder.patience();
    if (patience) this.#timer = setTimeout(() => this.#take(this.#decoder.flush()), patience);
    for (const key of keys) {
      if (key.name === "suspend") this.#suspend(key);
      else (this.#reader ?? this.unasked)(key);
    }
    this.screen.draw();
  }

  /** Outside line mode, the terminal no longer turns Ctrl-Z into a signal. */
  #suspend(key: Key): void {
    this.screen.erase();
    this.release();
    process.kill(0, "SIGTSTP");
    this.grab();
    // The shell has written meanwhile, so a question or a prompt must be shown again.
    this.#reader?.(key);
  }
}
