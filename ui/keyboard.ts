// The user's keys, read from the terminal itself, so that questions reach them while stdin is a pipe.
import { closeSync, openSync } from "node:fs";
import { ReadStream } from "node:tty";
import { readText } from "../common/state.ts";

/** Long enough for keys that were typed ahead to arrive, so that they can be dropped. */
const DRAIN_MS = 40;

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

export class Keyboard {
  #stream?: ReadStream;
  #reader?: (keys: string) => void;
  #ahead = "";

  /** Takes the terminal out of line mode, so that typing does not garble the screen. */
  grab(): void {
    this.#stream ??= (process.stdin.isTTY ? (process.stdin as ReadStream) : new ReadStream(openSync("/dev/tty", "r")))
      .setEncoding("utf8")
      .on("data", (keys: string) => this.#take(keys))
      .on("end", () => process.kill(process.pid, "SIGHUP"))
      .on("error", () => process.kill(process.pid, "SIGHUP"));
    this.#stream.setRawMode(true).resume();
  }

  release(): void {
    this.#stream?.setRawMode(false).pause();
  }

  async dropTypedAhead(): Promise<void> {
    this.grab();
    await Bun.sleep(DRAIN_MS);
    await new Promise(setImmediate);
    this.#ahead = "";
  }

  /** Hands keys to `listen`'s reader, those typed ahead first, until it calls `done` or the signal ends the wait. */
  read<T>(
    listen: (done: (value: T | undefined) => void) => (keys: string) => void,
    signal: AbortSignal,
  ): Promise<T | undefined> {
    this.grab();
    return new Promise((resolve) => {
      const done = (value?: T) => {
        signal.removeEventListener("abort", abort);
        this.#reader = undefined;
        resolve(value);
      };
      const abort = () => done();
      if (signal.aborted) return done();
      signal.addEventListener("abort", abort);
      this.#reader = listen(done);
      const ahead = this.#ahead;
      this.#ahead = "";
      if (ahead) this.#reader(ahead);
    });
  }

  #take(keys: string): void {
    // Outside line mode, the terminal no longer turns these two into signals.
    if (keys === "\x1a") {
      this.release();
      process.kill(0, "SIGTSTP");
      this.grab();
      // The line editor redraws on this.
      process.stdout.emit("resize");
    } else if (this.#reader) this.#reader(keys);
    else if (!keys.includes("\x03")) this.#ahead += keys;
    else {
      this.#ahead = "";
      for (const key of keys) if (key === "\x03") process.emit("SIGINT");
    }
  }
}
