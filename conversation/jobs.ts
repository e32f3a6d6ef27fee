// What becomes of background jobs when a single task ends, and the sandbox with it.
import type { Frontend } from "../common/events.ts";
import { brief, some } from "../common/text.ts";
import type { View } from "../workspace/view.ts";

/** Returns when the jobs may be stopped. A server that the user can reach is left running until they are done with it. */
export async function seeOffJobs(view: View, { emit, ask }: Frontend, signal: AbortSignal): Promise<void> {
  const running = await view.jobs();
  if (!running.jobs.length) return;
  await view.sandbox.ports.offer(running.ports, signal);
  const addresses = running.ports.flatMap((port) => view.sandbox.ports.address(port) ?? []);
  if (signal.aborted || (addresses.length && (await ask({ kind: "stop", addresses }, signal)))) return;
  const commands = running.jobs.map(({ command }) => `\`${brief(command, 40)}\``);
  emit({
    type: "notice",
    text: `Stopping what still runs in the sandbox: ${some(commands, 3)}. Jobs live on only at the prompt, which \`glovebox --continue\` opens.`,
  });
}
