// --check: the user's command that says whether a task is done.
import { UsageError } from "../common/errors.ts";
import { MARK } from "../common/redactor.ts";
import { newId } from "../common/text.ts";
import { OPTIONS } from "../config/options.ts";
import { note } from "../tools.ts";
import type { Policy } from "../workspace/review.ts";
import { quoted } from "../workspace/tool-setup.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { LONGEST_TIMEOUT, type Shell } from "./command.ts";
import type { History } from "./history.ts";
import { startFolder } from "./prompt.ts";

/** A conversation keeps its check until that passes, or going on with --yes would apply what the check held back. */
export function keptCheck({ check }: History, notice: (text: string) => void): string | undefined {
  if (!check) return;
  const unmet = `The check of this conversation has yet to pass: \`${check}\`.`;
  if (check.includes(MARK)) throw new UsageError(`${unmet} Its secret was not stored, so pass --check again.`);
  notice(`${unmet} It still applies, unless you pass another, such as --check true.`);
  return check;
}

export class Check {
  /** Of the files as they now are. Unset until a task begins. */
  passed?: boolean;

  constructor(
    readonly command: string,
    private readonly history: History,
    private readonly workspace: Workspace,
  ) {}

  /** For the model, at the start of a task. */
  get rule(): string {
    return `The task is done only when the user's check passes: \`${this.command}\`. It is run each time you answer. Do not weaken it.`;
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
    if (this.passed === false) return;
    this.passed = false;
    this.history.add({ check: this.workspace.secrets.redact(this.command) });
  }

  /** Returns what to tell the model, if it failed. */
  async run(shell: Shell, usualTimeout: number, signal: AbortSignal): Promise<string | undefined> {
    const { command } = this;
    // A test suite often needs longer than the usual timeout, and the model cannot ask for more on its behalf.
    const timeout = usualTimeout === OPTIONS.timeout.otherwise ? LONGEST_TIMEOUT : usualTimeout;
    // The subshell starts where the user did, and leaves the model's folder and variables as they are.
    const script = `(cd ${quoted(startFolder(this.workspace))} && eval ${quoted(command)})`;
    this.reset();
    const ran = await shell.run({ id: newId(), command: script, timeout }, signal, { check: command });
    signal.throwIfAborted();
    if (!ran.succeeded)
      return `${note(`The check \`${command}\` failed, so the task is not done. Fix the cause. Its output:`)}\n${ran.content}`;
    this.history.add({ check: null });
    this.passed = true;
  }
}
