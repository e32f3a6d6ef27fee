// OpenAI's Responses wire format. Nothing is stored there, so each request carries the whole conversation.
import type OpenAI from "openai";
import type { Emit, Usage } from "../common/events.ts";
import { type AssistantMessage, imagesOf, type Message, type OutputItem } from "../common/message.ts";
import { CallBuilder } from "./calls.ts";
import { type Json, object, objects, text } from "./json.ts";
import { type Reply, usageOf } from "./reply.ts";
import type { Reader, Wire } from "./wire.ts";

type InputItem = OpenAI.Responses.ResponseInputItem;

function replyItems({ content, tool_calls = [], output }: AssistantMessage): InputItem[] {
  const calls = tool_calls.map(
    ({ id, function: call }): InputItem => ({ type: "function_call", call_id: id, ...call }),
  );
  if (!output) return content ? [{ role: "assistant", content }, ...calls] : calls;
  return [...output.flatMap((item) => (item.type === "function_call" ? (calls.shift() ?? []) : item)), ...calls];
}

function toItems(message: Message): InputItem[] {
  if (message.role === "assistant") return replyItems(message);
  const images = imagesOf(message).map(({ url }) => ({ type: "input_image", image_url: url, detail: "auto" }) as const);
  const content = images.length ? [{ type: "input_text" as const, text: message.content }, ...images] : message.content;
  if (message.role === "tool")
    return [{ type: "function_call_output", call_id: message.tool_call_id, output: content }];
  return [{ role: message.role, content }];
}

const joined = (parts: unknown, field: string): string =>
  objects(parts)
    .map((part) => text(part[field]))
    .join("")
    .toWellFormed();

/** Only reasoning keeps its id: the others would refer to items that were never stored. */
function toStored(item: Json): OutputItem[] {
  if (item.type === "function_call") return [{ type: "function_call" }];
  if (item.type === "reasoning" && text(item.encrypted_content)) {
    const summary = objects(item.summary).map((part) => ({ type: "summary_text" as const, text: text(part.text) }));
    return [{ type: "reasoning", id: text(item.id), summary, encrypted_content: text(item.encrypted_content) }];
  }
  const content = item.type === "message" ? joined(item.content, "text") : "";
  const phase = item.phase === "commentary" || item.phase === "final_answer" ? item.phase : undefined;
  return content ? [{ type: "message", role: "assistant", content, phase }] : [];
}

const INCOMPLETE = new Map([
  ["max_output_tokens", "length"],
  ["content_filter", "content_filter"],
]);

/** Deltas are only shown. The reply is built from the finished items, which alone are sure to be whole. */
export class ResponsesReader implements Reader {
  finish?: string;
  #items: Json[] = [];
  #usage?: Usage;
  #hasShownText = false;

  constructor(private readonly emit: Emit) {}

  add(data: unknown): void {
    const event = object(data);
    const response = object(event.response);
    switch (event.type) {
      case "response.output_text.delta":
        return this.#show(text(event.delta));
      case "response.output_item.added":
        if (object(event.item).type === "message" && this.#hasShownText) this.emit({ type: "text", text: "\n\n" });
        return;
      case "response.reasoning_summary_text.delta":
      case "response.reasoning_text.delta":
        return this.emit({ type: "reasoning", text: text(event.delta) });
      case "response.reasoning_summary_text.done":
        return this.emit({ type: "reasoning", text: "\n\n" });
      case "response.output_item.done":
        this.#items.push(object(event.item));
        return;
      case "response.completed":
        return this.#end(response, "stop");
      case "response.incomplete":
        return this.#end(response, INCOMPLETE.get(text(object(response.incomplete_details).reason)) ?? "incomplete");
      case "response.failed":
      case "error":
        throw Object.assign(new Error("The reply failed"), { error: response.error ?? event });
    }
  }

  build(used: Set<string>): Reply {
    const items = this.#items.filter((item) => item.type !== "function_call" || text(item.name));
    const output = items.flatMap(toStored);
    // Reasoning that led to nothing, as in a reply that was cut off, is rejected when it is sent back.
    while (output.at(-1)?.type === "reasoning") output.pop();
    const messages = output.filter((item) => item.type === "message");
    const answers = messages.filter(({ phase }) => phase !== "commentary");
    const content = (answers.length ? answers : messages).map((message) => message.content).join("\n\n");
    // A proxy may send no deltas.
    if (!this.#hasShownText) this.#show(content);

    const builder = new CallBuilder();
    for (const [index, item] of items.entries())
      if (item.type === "function_call") builder.add({ index, id: item.call_id, function: item });
    const calls = builder.build(used);
    const onlyComments = this.finish === "stop" && messages.length > 0 && !answers.length;
    return {
      message: { role: "assistant", content: content || null, ...(calls.length > 0 && { tool_calls: calls }), output },
      finish: onlyComments ? "commentary" : this.finish,
      refusal: items.map((item) => joined(item.content, "refusal")).join(""),
      usage: this.#usage,
    };
  }

  #show(delta: string): void {
    this.#hasShownText ||= delta !== "";
    if (delta) this.emit({ type: "text", text: delta });
  }

  #end({ output, usage }: Json, finish: string): void {
    this.finish = finish;
    // An item that was cut off may be listed only here.
    this.#items.push(...objects(output).slice(this.#items.length));
    if (!usage) return;
    const { input_tokens, input_tokens_details, output_tokens, ...rest } = object(usage);
    const counts = { prompt_tokens: input_tokens, completion_tokens: output_tokens };
    this.#usage = usageOf({ ...rest, ...counts, prompt_tokens_details: input_tokens_details });
  }
}

export const RESPONSES: Wire = {
  send: (client, { model, fields, tools, messages }, signal) =>
    client.responses.create(
      {
        model,
        stream: true,
        store: false,
        ...fields,
        // A strict schema, which is the default here, could have no optional argument.
        tools: tools?.map((tool) => ({ type: "function", parameters: null, ...tool.function, strict: false })),
        input: messages.flatMap(toItems),
      },
      { signal },
    ),
  reader: (emit) => new ResponsesReader(emit),
  endsWithDone: false,
};
