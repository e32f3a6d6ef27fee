// How a reply ended, and whether one without a call is the task's answer.
import type { Reply } from "./reply.ts";

/** Providers have many names for the few ways to end. */
const FINISHES = Object.entries({
  stop: /^(stop|stop_sequence|end|end_turn|eos|eos_token|complete|completed)$/i,
  length: /^(length|max_tokens|model_length|model_context_window_exceeded)$/i,
  content_filter: /^(content_filter|refusal|safety|sensitive|recitation|blocklist|prohibited_content)\b/i,
  error: /^(error|network_error|abort|insufficient_system_resource)$/i,
});

export const finishOf = (reason: string): string => FINISHES.find(([, names]) => names.test(reason))?.[0] ?? reason;

/** The marks that models put around a call, which reach the text when the server fails to parse them. */
const CALL_MARKS = [
  /<(\w+:)?(tool_calls?|tool_use|tool_code|function_calls?)>\s*([{[<]|\w+\s*[\n({<]|$)/,
  /<(function=|(\w+:)?invoke name=)/,
  /<[|｜](tool.calls?|DSML|python_tag)/,
  /\[TOOL_(CALLS|REQUEST)\]\s*(\w*[[{]|$)/,
  /\bto=functions\.\w/,
];
const JSON_CALL = /\{\s*"(name|tool)"\s*:\s*"bash"\s*,\s*"(arguments|parameters|input)"\s*:/;

/** Marks inside code spans or blocks do not count, as an answer may quote them, unless the reply holds nothing else. */
function isCallAsText(content: string): boolean {
  const prose = content.replace(/```.*?```|`[^`\n]+`/gs, "").trim() || content;
  const endsWithJsonCall = JSON_CALL.test(content) && /[}\]]\s*(<\/\w+>\s*)?(```)?$/.test(content.trimEnd());
  return endsWithJsonCall || /^```tool_(code|call)$/m.test(content) || CALL_MARKS.some((mark) => mark.test(prose));
}

export type Unfinished = "cutOff" | "callAsText" | "empty" | "stoppedEarly";

/** For a reply without calls. Nothing, if it is the answer. */
export function whyUnfinished({ message, finish = "stop" }: Reply): Unfinished | undefined {
  if (finish === "length") return "cutOff";
  if (!message.content?.trim()) return "empty";
  if (isCallAsText(message.content)) return "callAsText";
  if (finish !== "stop") return "stoppedEarly";
}
