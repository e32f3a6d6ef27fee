// One command from start to finish: confirm it, run it, review what it changed, and word the result.

import type { Answer, Frontend } from "../common/events.ts";
import { type Outcome, unanswered } from "../sandbox/sandbox.ts";
import { type Command, type CommandResult, note, resultText } from "../tools.ts";
import type { Review } from "../workspace/review.ts";
import { askToShare } from "../workspace/share-requests.ts";
import type { View } from "../workspace/view.ts";

export const LONGEST_TIMEOUT = 1800;

export interface ShellParts {
  view: View;
  review: Review;
  frontend: Frontend;
  /** What the model has yet to be told. These are taken out, and added to the result. */
  notes: string[];
  redact(text: string): string;
}

export async function runCommand(
  { view, review, frontend: { emit, ask }, notes, redact }: ShellParts,
  settings: { timeout: number; confirm: boolean; yes?: boolean },
  { id, command, timeout = settings.timeout }: Command,
  signal: AbortSignal,
): Promise<CommandResult> {
  await view.idle(signal);
  if (signal.aborted) return { content: note("Not run, as the task was stopped.") };
  const seconds = Math.min(timeout, Math.max(settings.timeout, LONGEST_TIMEOUT));
  emit({ type: "command", id, command });
  const answer: Answer | undefined = settings.confirm ? await ask({ kind: "run", command }, signal) : { choice: "yes" };
  if (answer?.reason) notes.push(`They said: ${answer.reason}`);

  const outcome: Outcome =
    answer?.choice === "yes"
      ? await view.run(command, seconds, signal, (text) => emit({ type: "output", id, text }))
      : unanswered("declined");
  const { status, stopped, output, ms, whole } = outcome;
  emit({ type: "exit", id, status, stopped, output, ms, whole });
  if (outcome.stopped !== "declined" && (outcome.status !== null || !signal.aborted)) await review.afterCommand(signal);
  const toShare = (outcome.requests ?? []).flatMap((request) => (request.type === "share" ? request.path : []));
  if (toShare.length && !signal.aborted) await askToShare(view, toShare, ask, settings, signal);
  await view.afterCommand(signal);
  const images = (outcome.requests ?? [])
    .filter((request) => request.type === "image")
    .map(({ name, url }) => ({ name: redact(name), url }));
  return { content: resultText(outcome, seconds, notes.splice(0)), ...(images.length > 0 && { images }) };
}
