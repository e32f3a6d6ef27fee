// What stops a task that would not stop by itself.
import type { Usage } from "../common/events.ts";
import { count } from "../common/text.ts";
import type { Unfinished } from "../providers/finish.ts";
import { type CommandResult, note } from "../tools.ts";

export class Budget {
  steps = 0;
  #from = { steps: 0, cost: 0 };

  constructor(
    private readonly limits: { maxSteps: number; maxCost: number },
    private readonly usage: Usage,
  ) {}

  exceeded(): string | undefined {
    const { maxSteps, maxCost } = this.limits;
    const cost = this.usage.cost ?? 0;
    if (this.steps - this.#from.steps >= maxSteps)
      return `The task has reached its step limit: ${count(this.steps, "step")} (--max-steps).`;
    if (cost - this.#from.cost >= maxCost)
      return `The task has reached its cost limit: $${cost.toFixed(2)} (--max-cost).`;
  }

  renew(): void {
    this.#from = { steps: this.steps, cost: this.usage.cost ?? 0 };
  }
}

const MISSES = 3;
const REPEATS = { nudge: 3, stop: 6 };

const UNFINISHED: Record<Unfinished, { forUser: string; forModel: string }> = {
  cutOff: {
    forUser: "was cut off at its length limit",
    forModel: "Your reply was cut off at the length limit. Go on from where it stopped.",
  },
  empty: { forUser: "sent an empty reply", forModel: "Your reply was empty. Call the tool, or answer." },
  callAsText: {
    forUser: "wrote a tool call as text, which its server did not parse,",
    forModel: "Nothing was run: you wrote a tool call as text. Make it as a real call of the bash tool, or answer.",
  },
  stoppedEarly: {
    forUser: "stopped without a call or a final answer",
    forModel: "Your reply ended without a call or a final answer. Call the tool, or give your whole answer.",
  },
};

/** Notices a model that is getting nowhere. What a method returns is for the model. */
export class LoopDetector {
  /** Why the task must stop. */
  stuck?: string;
  #misses = 0;
  #last = "";
  #repeats = 0;

  /** For a reply with calls, none of which can be run. */
  badCalls(): void {
    this.#miss("sent a tool call that could not be run");
  }

  unfinished(why: Unfinished): string {
    this.#miss(UNFINISHED[why].forUser);
    return note(UNFINISHED[why].forModel);
  }

  ran(command: string, result: CommandResult): CommandResult {
    // Each command's log has a number of its own.
    const step = [
      command,
      result.content.replace(/\d+\.log\b/g, ""),
      ...(result.images ?? []).map(({ url }) => url),
    ].join("\0");
    this.#repeats = step === this.#last ? this.#repeats + 1 : 1;
    [this.#last, this.#misses] = [step, 0];
    if (this.#repeats >= REPEATS.stop)
      this.stuck = `The model repeated one command ${this.#repeats} times with the same result: rephrase the task, or try another --model.`;
    if (this.#repeats < REPEATS.nudge) return result;
    const nudge = `You have repeated this command ${this.#repeats} times with the same result. Try something else, or say what blocks you.`;
    return { ...result, content: `${result.content}\n${note(nudge)}` };
  }

  #miss(what: string): void {
    if (++this.#misses >= MISSES) this.stuck = `The model ${what} ${MISSES} times in a row: try another --model.`;
  }
}
