// The one tool: its schema, its arguments and its result text.
import type { Image, ToolCall } from "./common/message.ts";
import type { Outcome } from "./sandbox/sandbox.ts";

export const BASH = {
  type: "function" as const,
  function: {
    name: "bash",
    description: "Run a bash command in the sandbox.",
    parameters: {
      type: "object",
      properties: {
        command: { type: "string" },
        timeout: { type: "number", description: "Seconds, for a slow command" },
      },
      required: ["command"],
    },
  },
};

export interface Command {
  id: string;
  command: string;
  timeout?: number;
}

export interface CommandResult {
  content: string;
  images?: Image[];
}

export function parseCall(
  { id, function: call }: ToolCall,
  finishReason?: string | null,
): Command | { id: string; error: string } {
  const { command, timeout } = JSON.parse(call.arguments);
  const error = (why: string) => ({ id, error: note(`Not run: ${why}`) });
  if (call.name !== "bash") return error(`there is no tool "${call.name}". The only tool is bash.`);
  if (command === undefined && finishReason === "length")
    return error("your reply hit the length limit in mid-call. Send a shorter command; write a long file in parts.");
  if (typeof command !== "string" || !command.trim())
    return error('the arguments must be valid JSON, like {"command": "ls"}.');
  return { id, command, timeout: Number(timeout) > 0 ? Number(timeout) : undefined };
}

/** How glovebox's own words reach the model. */
export const note = (text: string): string => `[glovebox: ${text}]`;

/** What clients say of a bare IP address, or of a port on which the guest was not listening for a name. */
const NOT_ROUTED =
  /Temporary failure (in name resolution|resolving)|EAI_AGAIN|ENETUNREACH|Network is unreachable|\b127\.77\.\d.*refused|REFUSED 127\.77\./i;
/** What clients say when nothing listens on the sandbox's localhost. Some name no address. */
const NOT_LISTENING = /ECONNREFUSED|Connection refused|Failed to connect to (localhost|127\.0\.0\.1) port/i;
const LOCALHOST_HINT =
  "localhost is the sandbox's own. If that server runs on the user's machine, `curl -m5 host.docker.internal:PORT` asks them, and then localhost:PORT leads to it.";
const NETWORK_HINT =
  "Without $https_proxy, only host names connect, on the usual ports. For another port, `curl HOST:PORT` asks the user, and then any client can use it. The user's own localhost is host.docker.internal.";

export function resultText({ status, stopped, output, job }: Outcome, seconds: number, notes: string[]): string {
  const ending = {
    timeout: `timed out after ${seconds} s, and was killed with all that it started. Pass a longer timeout, or start it with &`,
    memory: `exit status ${status}; a process was killed for running out of memory`,
    disk: "stopped: it wrote more than the sandbox's disk limit",
    interrupted: "interrupted by the user",
    lost: "the sandbox was lost while this ran, so it may not have finished",
    declined: "not run: the user declined",
  };
  const hints = [
    ...(job ? [`Still running: pid ${job.pids.slice(0, 8).join(" ")}. Further output goes to ${job.log}.`] : []),
    ...(NOT_ROUTED.test(output) ? [NETWORK_HINT] : NOT_LISTENING.test(output) ? [LOCALHOST_HINT] : []),
  ];
  return [
    output.replace(/\n$/, ""),
    `[${stopped ? ending[stopped] : `exit status ${status}`}]`,
    ...[...hints, ...notes].map(note),
  ]
    .filter((part) => part)
    .join("\n");
}
