// What stops a task that would not stop by itself.
import type { Usage } from "../common/events.ts";
import { count, dollars } from "../common/text.ts";
import type { Unfinished } from "../providers/finish.ts";
import { type CommandResult, note } from "../tools.ts";

/** The model is first warned when this share of a limit is left, or this many steps. */
const NEAR = { share: 0.15, steps: 3 };
/** A step may cost this many times as much as the one before it. */
const COST_GROWTH = 1.5;
const LAST_STEP =
  "Your next reply is the last before this task's limit. Call no tool: say what is done and what remains. Only if nothing remains, end with a line that says just DONE.";
const DONE = /(?:^|\n)[*` ]*done[.*` ]*$/i;

export class Budget {
  steps = 0;
  #from = { steps: 0, cost: 0 };
  #costBeforeStep = 0;
  #told?: "near" | "last";
  /** The model has stopped work because it was told to, though a little money may be left. */
  #wrappedUp = false;

  constructor(
    private readonly limits: { maxSteps: number; maxCost: number },
    private readonly usage: Usage,
  ) {}

  beginStep(): void {
    this.steps++;
    this.#costBeforeStep = this.#cost;
  }

  exceeded(): string | undefined {
    const { steps, cost } = this.#left;
    if (steps <= 0) return `The task has reached its step limit: ${count(this.steps, "step")} (--max-steps).`;
    const spent = dollars(this.#cost);
    if (cost <= 0) return `The task has reached its cost limit: ${spent} (--max-cost).`;
    if (this.#wrappedUp) return `The task has cost ${spent}, and more steps might pass its cost limit (--max-cost).`;
  }

  /** What to tell the model before its next step, if anything. */
  warning(): string | undefined {
    if (this.exceeded()) return;
    const { maxSteps, maxCost } = this.limits;
    const { steps, cost } = this.#left;
    const isCostSpent = cost <= (this.#cost - this.#costBeforeStep) * COST_GROWTH;
    if (steps === 1 || isCostSpent) {
      this.#told = "last";
      return note(`${steps === 1 ? "1 step is" : `${dollars(cost)} is`} left. ${LAST_STEP}`);
    }
    const left = [
      ...(steps <= Math.max(NEAR.steps, maxSteps * NEAR.share) ? [count(steps, "step")] : []),
      ...(cost <= maxCost * NEAR.share || this.#told ? [dollars(cost)] : []),
    ];
    if (this.#told === "near" || !left.length) return;
    this.#told = "near";
    return note(
      `Left before this task's limit: ${left.join(" and ")}. Do what matters most, and leave things working.`,
    );
  }

  /** An answer that the limit forced counts as finished only if it says so. It comes back without that mark. */
  judge(answer: string): { answer: string; finished: boolean } {
    if (this.#told !== "last") return { answer, finished: true };
    const text = answer.trimEnd();
    this.#wrappedUp = !DONE.test(text);
    return { answer: text.replace(DONE, "").trimEnd() || text, finished: !this.#wrappedUp };
  }

  /** Grants as much again. Returns what to tell the model, if it expects to be stopped. */
  renew(): string | undefined {
    const wasTold = this.#told;
    this.#from = { steps: this.steps, cost: this.#cost };
    this.#told = undefined;
    this.#wrappedUp = false;
    return wasTold && note("The user has raised the limit. Go on with the task.");
  }

  get #cost(): number {
    return this.usage.cost ?? 0;
  }

  get #left(): { steps: number; cost: number } {
    const { maxSteps, maxCost } = this.limits;
    return { steps: maxSteps - (this.steps - this.#from.steps), cost: maxCost - (this.#cost - this.#from.cost) };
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

  /** For an answer that the user's check has refuted. */
  failedCheck(): void {
    if (++this.#misses >= MISSES)
      this.stuck = `The check still fails, and the model has answered ${MISSES} times in a row without trying anything.`;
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
