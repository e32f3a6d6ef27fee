// Esc and Ctrl-C stop the step; Ctrl-C twice exits. Being told to go, by a signal or a closed pipe, also cleans up first.
import { constants } from "node:os";
import type { Terminal } from "../ui/terminal.ts";

/** After this, what is left on the engine is left for the next start to remove. */
const CLEAN_UP_MS = 15_000;

export class Interrupts {
  /** Set once glovebox is to exit. */
  exitCode?: number;
  #step = new AbortController();

  /** `forward` passes a signal on to the user's own command, if one is running. Ctrl-C is then that command's business. */
  constructor(
    private readonly terminal: Terminal,
    forward?: (name: NodeJS.Signals) => boolean,
  ) {
    process.on("SIGINT", () => {
      if (forward?.("SIGINT")) return;
      if (this.exitCode !== undefined) process.exit(130);
      if (this.#step.signal.aborted) this.#leave(130);
      this.#step.abort();
    });
    for (const name of ["SIGTERM", "SIGHUP"] as const)
      process.on(name, () => {
        forward?.(name);
        this.#leave(128 + constants.signals[name]);
      });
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
