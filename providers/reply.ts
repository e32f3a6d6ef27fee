// Builds one reply from the deltas of Chat Completions. The openai package's own helper drops the reasoning fields.

import type { Emit, Usage } from "../common/events.ts";
import type { AssistantMessage } from "../common/message.ts";
import { CallBuilder } from "./calls.ts";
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

export function usageOf(usage: Json): Usage {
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

/** Anthropic and Gemini reject reasoning that lost its signature, as when a reply was cut off. */
const lacksSignature = ({ type, format, signature }: Json): boolean =>
  type === "reasoning.text" && /^(anthropic|google)/.test(text(format)) && !signature;

export class ReplyBuilder {
  finish?: string;
  #usage?: Usage;
  #fingerprint = "";
  #refusal = "";
  readonly #message: AssistantMessage = { role: "assistant", content: "" };
  readonly #calls = new CallBuilder();
  readonly #content = new ThinkSplitter((type, text) => {
    if (type === "text") this.#message.content += text;
    this.emit({ type, text });
  });

  constructor(private readonly emit: Emit) {}

  add(chunk: unknown): void {
    const { usage, choices, system_fingerprint } = object(chunk);
    if (usage) this.#usage = usageOf(object(usage));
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
    for (const call of objects(delta.tool_calls)) this.#calls.add(call);
    const thought = text(delta.reasoning) || text(delta.reasoning_content);
    if (thought) this.emit({ type: "reasoning", text: thought });
    for (const part of partsOf(delta.content)) this.#addPart(part);
  }

  build(used: Set<string>): Reply {
    this.#content.end();
    const calls = this.#calls.build(used);
    const message = {
      ...this.#message,
      content: afterUnopenedThink(this.#message.content ?? "").toWellFormed() || null,
      ...(calls.length > 0 && { tool_calls: calls }),
    };
    if (message.reasoning_details) {
      message.reasoning_details = message.reasoning_details.filter((detail) => !lacksSignature(detail));
      // The details hold the same text.
      message.reasoning = undefined;
    }
    return { message, finish: this.finish, refusal: this.#refusal, usage: this.#usage, fingerprint: this.#fingerprint };
  }

  #addPart(part: Json): void {
    if (part.type === "refusal") this.#refusal += text(part.refusal);
    else if (part.type !== "thinking" && part.type !== "reasoning") this.#content.add(text(part.text));
    else
      for (const thought of partsOf(part.thinking ?? part.text))
        this.emit({ type: "reasoning", text: text(thought.text) });
  }

  /** OpenRouter streams a block of reasoning in pieces, with its signature last, and wants it back in one. */
  #addDetail(detail: Json): void {
    const details = this.#message.reasoning_details ?? [];
    const last = details.at(-1);
    const field = { "reasoning.text": "text", "reasoning.summary": "summary" }[text(detail.type)];
    const isSameBlock = last && last.type === detail.type && last.index === detail.index;
    if (field && isSameBlock && !(last.signature && detail[field])) {
      const given = Object.entries(detail).filter(([, value]) => value);
      Object.assign(last, Object.fromEntries(given), { [field]: text(last[field]) + text(detail[field]) });
    } else details.push({ ...detail });
  }
}
