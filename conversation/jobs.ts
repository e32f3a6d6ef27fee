// What becomes of background jobs when a single task ends, and the sandbox with it.
import type { Frontend } from "../common/events.ts";
import { brief, some } from "../common/text.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

/** Returns when the jobs may be stopped. A server that the user can reach is left running until they are done with it. */
export async function seeOffJobs(sandbox: Sandbox, { emit, ask }: Frontend, signal: AbortSignal): Promise<void> {
  const running = await sandbox.jobs();
  if (!running.jobs.length) return;
  await sandbox.ports.offer(running.ports, signal);
  const addresses = running.ports.flatMap((port) => sandbox.ports.address(port) ?? []);
  if (signal.aborted || (addresses.length && (await ask({ kind: "stop", addresses }, signal)))) return;
  const commands = running.jobs.map(({ command }) => `\`${brief(command, 40)}\``);
  emit({
    type: "notice",
    text: `Stopping what still runs in the sandbox: ${some(commands, 3)}. Jobs live on only at the prompt, which \`glovebox --continue\` opens.`,
  });
}
