// The loop: ask the model, run each call, repeat. It knows no terminal, Docker or HTTP.

import type { Ask, Ending } from "./common/events.ts";
import type { Message } from "./common/message.ts";
import type { Budget, LoopDetector } from "./conversation/limits.ts";
import { whyUnfinished } from "./providers/finish.ts";
import type { Reply } from "./providers/reply.ts";
import { type Command, type CommandResult, parseCall } from "./tools.ts";

export interface Parts {
  conversation: { next(signal: AbortSignal): Promise<Reply>; add(message: Message): void };
  bash(command: Command): Promise<CommandResult>;
  /** Adds what the user has said meanwhile, in place of any calls that have yet to run. Returns whether they spoke. */
  steering(): Promise<boolean>;
  /** Runs the user's check, if there is one. Returns what to tell the model if it failed. */
  check(): Promise<string | undefined>;
  ask: Ask;
  budget: Budget;
  loops: LoopDetector;
}

export async function runTask(parts: Parts, signal: AbortSignal): Promise<Ending> {
  const { conversation, bash, steering, check, ask, budget, loops } = parts;
  /** Adds any warning of a limit to a step's last message. A message of its own would end the model's reasoning. */
  const warned = (content: string) => [content, budget.warning()].filter((part) => part).join("\n");
  let answer = "";
  /** The last step's answer, if it did not end the task. */
  let account: string | undefined;
  while (!signal.aborted && !loops.stuck) {
    const reason = budget.exceeded();
    if (reason && (await ask({ kind: "continue", reason }, signal))?.choice !== "yes")
      return { status: "limit", reason, answer: account };
    const renewed = reason && budget.renew();
    if (renewed) conversation.add({ role: "user", content: renewed });

    await steering();
    budget.beginStep();
    account = undefined;
    const reply = await conversation.next(signal);
    const { message, finish, refusal } = reply;
    if (refusal || finish === "content_filter")
      return { status: "failed", reason: `The model refused: ${refusal || "its content filter stopped the reply"}` };
    const commands = (message.tool_calls ?? []).map((call) => parseCall(call, finish));
    const spoke = !!message.content?.trim();
    if (spoke || commands.length) conversation.add(message);

    answer += message.content ?? "";
    const unfinished = commands.length ? undefined : whyUnfinished(reply);
    if (!commands.length && !unfinished) {
      const judged = budget.judge(answer);
      const failure = await check();
      if (failure) {
        conversation.add({ role: "user", content: warned(failure) });
        loops.failedCheck();
      }
      // The user may have spoken while the answer was being written.
      const late = await steering();
      if (judged.finished && !failure && !late) return { status: "done", answer: judged.answer };
      account = judged.answer;
      answer = "";
      continue;
    }
    // The text so far is part of the answer only if it was cut off. An empty reply leaves it as it is.
    if (unfinished !== "cutOff" && unfinished !== "empty") answer = "";
    if (unfinished) conversation.add({ role: "user", content: warned(loops.unfinished(unfinished)) });
    else if (commands.every((command) => "error" in command)) loops.badCalls();

    for (const command of commands) {
      const result = "error" in command ? { content: command.error } : loops.ran(command.command, await bash(command));
      const isLast = command === commands.at(-1);
      const content = isLast ? warned(result.content) : result.content;
      conversation.add({ role: "tool", tool_call_id: command.id, ...result, content });
      if (!isLast && (await steering())) break;
    }
  }
  return loops.stuck ? { status: "failed", reason: loops.stuck, answer: account } : { status: "interrupted" };
}
