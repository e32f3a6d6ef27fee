// --check: the user's command that says whether a task is done.
import type { Emit, Result } from "../common/events.ts";
import { newId } from "../common/text.ts";
import { OPTIONS } from "../config/options.ts";
import { note } from "../tools.ts";
import type { Policy } from "../workspace/review.ts";
import { quoted } from "../workspace/tool-setup.ts";
import { LONGEST_TIMEOUT, runCommand, type ShellParts } from "./command.ts";

export class Check {
  /** Of the files as they now are. Unset until a task begins. */
  passed?: boolean;
  readonly #timeout: number;

  /** `folder` is where the user started, as the model may have gone elsewhere. */
  constructor(
    private readonly command: string,
    private readonly folder: string,
    timeout: number,
  ) {
    // A test suite often needs longer than the usual timeout, and the model cannot ask for more on its behalf.
    this.#timeout = timeout === OPTIONS.timeout.otherwise ? LONGEST_TIMEOUT : timeout;
  }

  /** For the model, at the start of a task. */
  get rule(): string {
    return `The task is done only when the user's check passes: \`${this.command}\`. It is run each time you answer. Do not weaken it.`;
  }

  get result(): Result["check"] {
    return { command: this.command, passed: !!this.passed };
  }

  /** Under --yes, changes are only shown until the check passes, as they are under --scratch. */
  holding(policy: Policy): Policy {
    const holds = () => policy.yes && !this.passed;
    return {
      ...policy,
      get scratch() {
        return policy.scratch || holds();
      },
    };
  }

  /** An earlier pass says nothing of what a new task or command will leave. */
  reset(): void {
    this.passed = false;
  }

  /** Returns what to tell the model, if it failed. */
  async run(parts: ShellParts, signal: AbortSignal): Promise<string | undefined> {
    const { command } = this;
    const { frontend, notes, redact } = parts;
    let passed = false;
    const emit: Emit = (event) => {
      if (event.type === "exit") passed = event.status === 0 && !event.stopped;
      frontend.emit(event.type === "command" ? { ...event, command: redact(command), check: true } : event);
    };
    // The subshell keeps the check from changing the model's folder and variables.
    const script = `(cd ${quoted(this.folder)} && eval ${quoted(command)})`;
    const { content } = await runCommand(
      { ...parts, frontend: { emit, ask: frontend.ask }, notes: [] },
      { timeout: this.#timeout, confirm: false },
      { id: newId(), command: script },
      signal,
    );
    this.passed = passed;
    if (passed) return;
    const failed = note(`The check \`${command}\` failed, so the task is not done. Fix the cause. Its output:`);
    return [failed, content, ...notes.splice(0).map(note)].join("\n");
  }
}
