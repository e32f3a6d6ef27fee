// Esc and Ctrl-C stop the step; Ctrl-C twice exits. Being told to go, by a signal or a closed pipe, also cleans up first.
import type { Terminal } from "../ui/terminal.ts";

/** After this, what is left on the engine is left for the next start to remove. */
const CLEAN_UP_MS = 15_000;

export class Interrupts {
  /** Set once glovebox is to exit. */
  exitCode?: number;
  #step = new AbortController();

  constructor(private readonly terminal: Terminal) {
    process.on("SIGINT", () => {
      if (this.exitCode !== undefined) process.exit(130);
      if (this.#step.signal.aborted) this.#leave(130);
      this.#step.abort();
    });
    process.on("SIGTERM", () => this.#leave(143)).on("SIGHUP", () => this.#leave(129));
    terminal.onEscape = () => this.#step.abort();
    terminal.onClosed = () => this.#leave(141);
  }

  during<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.exitCode === undefined) this.#step = new AbortController();
    return work(this.#step.signal);
  }

  #leave(exitCode: number): void {
    this.exitCode ??= exitCode;
    this.#step.abort();
    this.terminal.stopAsking();
    setTimeout(() => process.exit(exitCode), CLEAN_UP_MS);
  }
}
