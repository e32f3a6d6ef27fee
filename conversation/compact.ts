// Shortens a conversation: old images go first, then old output, and then the middle is summarised.
// A call and its result always stay together.

import { bytesOf, imagesOf, type Message, withoutImages, withoutReasoning } from "../common/message.ts";
import { clip } from "../common/text.ts";

const DROPPED = "[old output dropped]";
const SUMMARY = "[Summary of the earlier steps]\n";
const INSTRUCTION =
  "Summarise this transcript of an agent's work, for the agent to go on from. Keep the user's requests and refusals, facts learned, files changed, what failed, and what is left to do. Be brief.";

/** The least share by which a conversation must shrink, since any change costs the provider's cache. */
export const WORTHWHILE = 0.1;

export interface Plan {
  /** Bytes of messages to come down to. */
  target: number;
  /** The most that the summariser can be sent. */
  room: number;
  /** The message with the current task, which stays. */
  task?: Message;
  summarise(messages: Message[]): Promise<string | undefined>;
}

/** Splits before each message that is not a result. */
function steps(messages: Message[]): Message[][] {
  const groups: Message[][] = [];
  for (const message of messages) {
    if (message.role === "tool") groups.at(-1)?.push(message);
    else groups.push([message]);
  }
  return groups;
}

/** Cuts a step's outputs and commands to `cap` bytes each. */
function shrink(step: Message[], cap: number): Message[] {
  return step.map((message) => {
    if (message.role === "tool") return { ...message, content: clip(message.content, cap) };
    if (message.role !== "assistant" || !message.tool_calls) return message;
    const calls = message.tool_calls.map((call) => {
      const { name, arguments: json } = call.function;
      const command = json.length > cap ? clip(String(JSON.parse(json).command), cap) : undefined;
      return command ? { ...call, function: { name, arguments: JSON.stringify({ command }) } } : call;
    });
    return { ...message, content: message.content && clip(message.content, cap), tool_calls: calls };
  });
}

function transcript(messages: Message[]): string {
  const line = (message: Message) => {
    const calls =
      message.role === "assistant" ? (message.tool_calls ?? []).map((call) => clip(call.function.arguments, 600)) : [];
    return `${message.role}: ${[message.role === "tool" ? clip(message.content, 400) : (message.content ?? []), calls].flat().join("\n")}`;
  };
  return messages.map(line).join("\n");
}

const dropImages = (message: Message): Message => withoutImages(message, "dropped to save room");

/** The task keeps its images, and so does the last step, which the model has yet to see. */
function withoutOldImages(messages: Message[], task?: Message): Message[] {
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  return messages.map((message, n) => (n > lastReply || message === task ? message : dropImages(message)));
}

/** The task is never shortened, so it does not count. */
const bytesBesides = (task: Message | undefined, messages: Message[]): number =>
  bytesOf(messages.filter((message) => message !== task));

/** The recent steps are those that fit in half of `free` bytes. The last is always one, cut to fit if need be. */
function oldAndRecent(all: Message[][], free: number, task?: Message): { old: Message[]; recent: Message[] } {
  let total = 0;
  const lastOld = all.findLastIndex((step) => {
    total += bytesBesides(task, step);
    return total > free / 2;
  });
  const split = Math.min(lastOld + 1, all.length - 1);
  const whole = all.slice(split).flat();
  let recent = whole;
  for (let cap = free / 2; bytesBesides(task, recent) > free * 0.7 && cap > 100; cap *= 0.7)
    recent = shrink(whole, Math.floor(cap));
  // However short their text, the last images may be too many.
  if (bytesBesides(task, recent) > free)
    recent = recent.map((message) => (message === task ? message : dropImages(message)));
  return { old: all.slice(0, split).flat(), recent };
}

export async function compact(messages: Message[], { target, room, task, summarise }: Plan): Promise<Message[]> {
  const lighter = withoutOldImages(messages, task).map(withoutReasoning);
  const hadOldImages = lighter.flatMap(imagesOf).length < messages.flatMap(imagesOf).length;
  if (hadOldImages && bytesOf(lighter) <= target) return lighter;
  const [system = [], ...all] = steps(lighter);
  /** The bytes that are left for all but the system prompt and the task. */
  const free = Math.max(target - bytesOf([...system, ...(task ? [task] : [])]), 1500);
  const { old, recent } = oldAndRecent(all, free, task);

  const bare = old.map((message) =>
    message.role === "tool" && message.content.length > 200 ? { ...message, content: DROPPED } : message,
  );
  const trimmed = [...system, ...bare, ...recent];
  // Where the prompt and the task alone fill the window, a summary would be paid for and gain nothing.
  const gain = bytesBesides(task, old) - free / 4;
  if (bytesOf(trimmed) <= target || gain < bytesOf(messages) * WORTHWHILE) return trimmed;

  const middle = transcript(old.filter((message) => message !== task));
  const request: Message[] = [
    { role: "system", content: INSTRUCTION },
    { role: "user", content: clip(`${task ? `The task: ${clip(task.content ?? "", 2000)}\n` : ""}${middle}`, room) },
  ];
  // Without a summary, the two ends of the transcript are better than nothing.
  const summary = middle && clip((await summarise(request)) || middle, Math.floor(free / 4));
  const kept: Message[] = [
    ...(task && old.includes(task) ? [task] : []),
    ...(summary ? [{ role: "user" as const, content: SUMMARY + summary }] : []),
  ];
  return [...system, ...kept, ...recent];
}
