// The conversation, in the chat-completions wire format.

export interface ToolCall {
  id: string;
  type: "function";
  function: { name: string; arguments: string };
  /** Gemini's thought signature. */
  extra_content?: unknown;
}

export interface AssistantMessage {
  role: "assistant";
  content: string | null;
  tool_calls?: ToolCall[];
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: Record<string, unknown>[];
}

export type Message =
  | { role: "system" | "user"; content: string }
  | { role: "tool"; tool_call_id: string; content: string }
  | AssistantMessage;

/** Reasoning is signed for one model and one exact history, so it goes when either changes. */
export function withoutReasoning(message: Message): Message {
  if (message.role !== "assistant") return message;
  const calls = message.tool_calls?.map(({ extra_content: _, ...call }) => call);
  return { role: "assistant", content: message.content, ...(calls && { tool_calls: calls }) };
}

export const bytesOf = (messages: Message[]): number => Buffer.byteLength(JSON.stringify(messages));
