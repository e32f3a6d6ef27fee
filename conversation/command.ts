// One command from start to finish: confirm it, run it, review what it changed, and word the result.

import type { Answer, Frontend } from "../common/events.ts";
import type { Settings } from "../config/settings.ts";
import { type Outcome, unanswered } from "../sandbox/sandbox.ts";
import { type Command, type CommandResult, note, resultText } from "../tools.ts";
import type { Review } from "../workspace/review.ts";
import { askToShare } from "../workspace/share-requests.ts";
import type { View } from "../workspace/view.ts";

export const LONGEST_TIMEOUT = 1800;

export class Shell {
  constructor(
    private readonly view: View,
    private readonly review: Review,
    private readonly settings: Settings,
    private readonly frontend: Frontend,
  ) {}

  /** `check` is the user's --check command, which is shown in place of the script that runs it. */
  async run(
    { id, command, timeout = this.settings.timeout }: Command,
    signal: AbortSignal,
    { confirm, check }: { confirm?: boolean; check?: string } = {},
  ): Promise<CommandResult & { succeeded?: boolean }> {
    const { view, review, settings } = this;
    const { emit, ask } = this.frontend;
    const { redact } = view.workspace.secrets.redactor;
    await view.idle(signal);
    if (signal.aborted) return { content: note("Not run, as the task was stopped.") };
    const seconds = Math.min(timeout, Math.max(settings.timeout, LONGEST_TIMEOUT));
    emit({ type: "command", id, ...(check ? { command: redact(check), check: true } : { command }) });
    const answer: Answer | undefined = confirm ? await ask({ kind: "run", command }, signal) : { choice: "yes" };

    const outcome: Outcome =
      answer?.choice === "yes"
        ? await view.run(command, seconds, signal, (text) => emit({ type: "output", id, text }))
        : unanswered("declined");
    const { status, stopped, output, ms, whole, requests = [] } = outcome;
    emit({ type: "exit", id, status, stopped, output, ms, whole });
    if (stopped !== "declined" && (status !== null || !signal.aborted)) await review.afterCommand(signal);
    const toShare = requests.flatMap((request) => (request.type === "share" ? request.path : []));
    if (toShare.length && !signal.aborted) await askToShare(view, toShare, ask, settings, signal);
    await view.afterCommand(signal);
    const images = requests
      .filter((request) => request.type === "image")
      .map(({ name, url }) => ({ name: redact(name), url }));
    return {
      content: resultText(outcome, seconds, answer?.reason ? [`They said: ${answer.reason}`] : []),
      images: images.length ? images : undefined,
      succeeded: status === 0 && !stopped,
    };
  }
}
