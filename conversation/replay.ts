// Reads a stored run back as events.
import { join } from "node:path";
import type { Message } from "../common/message.ts";
import { checkFormat, readText } from "../common/state.ts";
import { parseCall } from "../tools.ts";
import { type Entry, EVENTS_FILE, readEntries, type Saved } from "./history.ts";
import type { Header, Recorded } from "./recorder.ts";

/** How `resultText` ends a command's output. glovebox's notes may follow. */
const RESULT = /^(?:(.*)\n)?\[exit status (\d+)\](?:\n\[glovebox: .*\])?$/s;

function exitOf({ tool_call_id: id, content }: Extract<Message, { role: "tool" }>): Recorded {
  const [, output = "", status] = RESULT.exec(content) ?? [];
  return { type: "exit", id, ...(status ? { status: Number(status), output } : { status: null, output: content }) };
}

/** Format 1 stored only the messages, which tell nothing of changes, times or totals. */
function* fromHistory(conversation: string, entries: Entry[]): Generator<Recorded> {
  /** The calls of the last reply, each of which is shown just before its result. */
  let calls: Recorded[] = [];
  for (const entry of entries) {
    if ("host" in entry) yield { type: "notice", text: `Allowed ${entry.host}.` };
    if (!("message" in entry)) continue;
    const { message, task } = entry;
    if (task !== undefined) yield { type: "task", conversation, text: task };
    if (message.role === "tool") yield exitOf(message);
    if (message.role === "assistant") {
      if (message.content) yield { type: "text", text: message.content };
      calls = (message.tool_calls ?? []).map((call) => {
        const parsed = parseCall(call);
        return {
          type: "command",
          id: call.id,
          command: "command" in parsed ? parsed.command : call.function.arguments,
        };
      });
    }
    yield* calls.splice(0, 1);
  }
}

function parse(line: string): Recorded | Header {
  try {
    return JSON.parse(line);
  } catch {
    return { type: "notice", text: "A line of this log is damaged, and is left out." };
  }
}

/** Each process starts with a header, so one that comes in mid-task shows that the process before it died. */
function* withKills(stored: (Recorded | Header)[]): Generator<Recorded> {
  let inTask = false;
  for (const line of stored) {
    if ("type" in line) yield line;
    else if (inTask) yield { type: "notice", text: "The run was killed here, and resumed later." };
    if (!("type" in line) || line.type === "result") inTask = false;
    else if (line.type === "task") inTask = true;
  }
}

export function readEvents({ id, folder }: Pick<Saved, "id" | "folder">): Recorded[] {
  const file = join(folder, EVENTS_FILE);
  // What follows the last newline is still being written, or was torn.
  const lines = (readText(file) ?? "").split("\n").slice(0, -1);
  const stored = lines.filter((line) => line).map(parse);
  const headers = stored.filter((line) => "format" in line);
  for (const { format } of headers) checkFormat(file, format);
  const earlier = readEntries(folder, { to: headers[0]?.historySize });
  return [...fromHistory(id, earlier), ...withKills(stored)];
}
