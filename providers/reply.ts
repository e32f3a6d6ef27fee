// Builds one reply from the deltas of Chat Completions. The openai package's own helper drops the reasoning fields.

import type { Emit, Usage } from "../common/events.ts";
import type { AssistantMessage, ToolCall } from "../common/message.ts";
import { newId } from "../common/text.ts";
import { finishOf } from "./finish.ts";
import { type Json, number, object, objects, text } from "./json.ts";
import { afterUnopenedThink, ThinkSplitter } from "./think.ts";

export interface Reply {
  message: AssistantMessage;
  finish?: string;
  refusal?: string;
  usage?: Usage;
  /** Names the server's software, for some. */
  fingerprint?: string;
}

function usageOf(usage: Json): Usage {
  // With the user's own key behind OpenRouter, "cost" is only OpenRouter's fee.
  const upstream = usage.is_byok ? number(object(usage.cost_details).upstream_inference_cost) : 0;
  return {
    input: number(usage.prompt_tokens),
    cached: number(object(usage.prompt_tokens_details).cached_tokens) || number(usage.prompt_cache_hit_tokens),
    output: number(usage.completion_tokens),
    cost: typeof usage.cost === "number" ? number(usage.cost) + upstream : null,
  };
}

/** Content is a text, or a list of parts. */
const partsOf = (content: unknown): Json[] =>
  [content].flat().map((part) => (typeof part === "string" ? { type: "text", text: part } : object(part)));

export class ReplyBuilder {
  finish?: string;
  usage?: Usage;
  #fingerprint = "";
  #refusal = "";
  readonly #message: AssistantMessage = { role: "assistant", content: "" };
  /** `echo`: unless arguments follow, it was only the last call's name, said again. */
  readonly #calls: { index: unknown; call: ToolCall; echo: boolean }[] = [];
  readonly #content = new ThinkSplitter((type, text) => {
    if (type === "text") this.#message.content += text;
    this.emit({ type, text });
  });

  constructor(private readonly emit: Emit) {}

  add(chunk: unknown): void {
    const { usage, choices, system_fingerprint } = object(chunk);
    if (usage) this.usage = usageOf(object(usage));
    this.#fingerprint ||= text(system_fingerprint);
    const choice = objects(choices)[0] ?? {};
    const delta = object(choice.delta);
    const message = this.#message;
    this.finish = finishOf(text(choice.finish_reason)) || this.finish;
    this.#refusal += text(delta.refusal);
    for (const field of ["reasoning", "reasoning_content"] as const) {
      if (typeof delta[field] === "string") message[field] = (message[field] ?? "") + delta[field];
    }
    if (Array.isArray(delta.reasoning_details)) message.reasoning_details ??= [];
    for (const detail of objects(delta.reasoning_details)) this.#addDetail(detail);
    for (const call of objects(delta.tool_calls)) this.#addCall(call);
    const thought = text(delta.reasoning) || text(delta.reasoning_content);
    if (thought) this.emit({ type: "reasoning", text: thought });
    for (const part of partsOf(delta.content)) this.#addPart(part);
  }

  /** `used`: the call ids in the conversation so far. */
  build(used: Set<string>): Reply {
    this.#content.end();
    const calls = this.#calls
      .filter(({ call, echo }) => call.function.arguments || (call.function.name && !echo))
      .map(({ call }) => call);
    for (const call of calls) {
      if (!call.id || used.has(call.id)) call.id = `call_${newId()}`;
      used.add(call.id);
      // Providers reject a history with any other name or arguments.
      if (!isJsonObject(call.function.arguments)) call.function.arguments = "{}";
      call.function.name = call.function.name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";
    }
    const message = {
      ...this.#message,
      content: afterUnopenedThink(this.#message.content ?? "").toWellFormed() || null,
      ...(calls.length > 0 && { tool_calls: calls }),
    };
    // Anthropic and Gemini reject reasoning that lost its signature, as when a reply was cut off.
    const unsigned = ({ type, format, signature }: Json) =>
      type === "reasoning.text" && /^(anthropic|google)/.test(text(format)) && !signature;
    message.reasoning_details &&= message.reasoning_details.filter((detail) => !unsigned(detail));
    if (message.reasoning_details) message.reasoning = undefined;
    return { message, finish: this.finish, refusal: this.#refusal, usage: this.usage, fingerprint: this.#fingerprint };
  }

  #addPart(part: Json): void {
    if (part.type === "refusal") this.#refusal += text(part.refusal);
    else if (part.type !== "thinking" && part.type !== "reasoning") this.#content.add(text(part.text));
    else
      for (const thought of partsOf(part.thinking ?? part.text))
        this.emit({ type: "reasoning", text: text(thought.text) });
  }

  #addDetail(detail: Json): void {
    const details = this.#message.reasoning_details ?? [];
    const last = details.at(-1);
    const field = { "reasoning.text": "text", "reasoning.summary": "summary" }[text(detail.type)];
    if (
      !field ||
      !last ||
      last.type !== detail.type ||
      last.index !== detail.index ||
      (last.signature && detail[field])
    ) {
      details.push({ ...detail });
      return;
    }
    const given = Object.entries(detail).filter(([, value]) => value);
    Object.assign(last, Object.fromEntries(given), { [field]: text(last[field]) + text(detail[field]) });
  }

  /** An index may be missing or the same for all, and an id may be empty or shared. */
  #addCall({ index, id, function: part, extra_content }: Json): void {
    const { name, arguments: given } = object(part);
    const args = given && typeof given === "object" ? JSON.stringify(given) : text(given);
    const numbered = typeof index === "number";
    const candidates = this.#calls.filter((entry) => !numbered || entry.index === index);
    let call = (text(id) ? candidates.findLast((entry) => !entry.call.id || entry.call.id === id) : candidates.at(-1))
      ?.call;
    const complete = (json: string) => json.trimEnd().endsWith("}") && isJsonObject(json);
    const startsAnother =
      call && text(name) && call.function.name && (args || !extra_content) && complete(call.function.arguments);
    if (!call || startsAnother) {
      call = { id: "", type: "function", function: { name: "", arguments: "" } };
      this.#calls.push({ index, call, echo: !!startsAnother });
    }
    call.id ||= text(id);
    call.function.name ||= text(name);
    call.function.arguments += args;
    if (extra_content) call.extra_content = extra_content;
  }
}

export function isJsonObject(json: string): boolean {
  try {
    return object(JSON.parse(json)).constructor === Object && json.trimStart().startsWith("{");
  } catch {
    return false;
  }
}
