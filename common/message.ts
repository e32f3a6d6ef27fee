// The conversation as it is stored. It follows Chat Completions, but for `images` and `output`.

export interface ToolCall {
  id: string;
  type: "function";
  function: { name: string; arguments: string };
  /** Gemini's thought signature. */
  extra_content?: unknown;
}

/** One item of a reply from the Responses API. A `function_call` only marks the place of the next of `tool_calls`. */
export type OutputItem =
  | { type: "reasoning"; id: string; summary: { type: "summary_text"; text: string }[]; encrypted_content: string }
  | { type: "message"; role: "assistant"; content: string; phase?: "commentary" | "final_answer" }
  | { type: "function_call" };

export interface AssistantMessage {
  role: "assistant";
  content: string | null;
  tool_calls?: ToolCall[];
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: Record<string, unknown>[];
  /** The Responses API wants its items back in their order. */
  output?: OutputItem[];
}

export interface Image {
  /** What the model and the user call it: usually its path. */
  name: string;
  /** A `data:` URL. */
  url: string;
}

export type Message =
  | { role: "system"; content: string }
  | { role: "user"; content: string; images?: Image[] }
  | { role: "tool"; tool_call_id: string; content: string; images?: Image[] }
  | AssistantMessage;

/** Reasoning is signed for one model and one exact history, so it goes when either changes. */
export function withoutReasoning(message: Message): Message {
  if (message.role !== "assistant") return message;
  const calls = message.tool_calls?.map(({ extra_content: _, ...call }) => call);
  return { role: "assistant", content: message.content, ...(calls && { tool_calls: calls }) };
}

/** Anthropic allows few characters in the id of a call, and OpenAI at most 40. */
const portableId = (id: string): string => (/^[\w-]{1,40}$/.test(id) ? id : `call_${Bun.hash(id).toString(36)}`);

/** What any other model or provider will accept of a message. */
export function portable(original: Message): Message {
  const message = withoutReasoning(original);
  if (message.role === "tool") return { ...message, tool_call_id: portableId(message.tool_call_id) };
  if (message.role !== "assistant" || !message.tool_calls) return message;
  return { ...message, tool_calls: message.tool_calls.map((call) => ({ ...call, id: portableId(call.id) })) };
}

export const imagesOf = (message: Message): Image[] => ("images" in message && message.images) || [];

/** Puts a line of text in the place of each image, so that the model knows what it is missing. */
export function withoutImages(message: Message, why: string): Message {
  if (!("images" in message)) return message;
  const { images = [], ...rest } = message;
  return { ...rest, content: [rest.content, ...images.map(({ name }) => `[image ${name} ${why}]`)].join("\n") };
}

/** An image costs about 2,000 tokens whatever the size of its file, which is as much as this many bytes of text. */
const IMAGE_WEIGHT = 7000;

/** How much of the model's window the messages take, in bytes of text. */
export function bytesOf(messages: Message[]): number {
  const images = messages.flatMap(imagesOf);
  const texts = images.length ? messages.map((message) => ({ ...message, images: undefined })) : messages;
  return Buffer.byteLength(JSON.stringify(texts)) + images.length * IMAGE_WEIGHT;
}
