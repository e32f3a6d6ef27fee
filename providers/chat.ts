// The Chat Completions wire format.
import type OpenAI from "openai";
import { type Image, imagesOf, type Message } from "../common/message.ts";
import { ReplyBuilder } from "./reply.ts";
import type { Wire } from "./wire.ts";

type ChatMessage = OpenAI.ChatCompletionMessageParam;

const withImages = (text: string, images: Image[]): ChatMessage => ({
  role: "user",
  content: [{ type: "text", text }, ...images.map(({ url }) => ({ type: "image_url" as const, image_url: { url } }))],
});

function toChat(message: Message): ChatMessage {
  if (message.role === "user" && message.images) return withImages(message.content, message.images);
  if (message.role === "tool") return { role: "tool", tool_call_id: message.tool_call_id, content: message.content };
  if (message.role !== "assistant" || !message.output) return message;
  const { output: _, ...rest } = message;
  return rest;
}

/** A result can hold only text here, so its images follow the last result of the step, in a message from the user. */
export function withImagesAfterResults(messages: Message[]): Message[] {
  const held: Image[] = [];
  return messages.flatMap((message, n) => {
    if (message.role !== "tool") return message;
    held.push(...imagesOf(message));
    if (!held.length || messages[n + 1]?.role === "tool") return message;
    const images = held.splice(0);
    const content = `[glovebox: From show-image: ${images.map(({ name }) => name).join(", ")}]`;
    return [message, { role: "user", content, images }];
  });
}

export const CHAT: Wire = {
  send: (client, { model, fields, tools, messages }, signal) =>
    client.chat.completions.create(
      { model, stream: true, ...fields, tools, messages: messages.map(toChat) },
      { signal },
    ),
  reader: (emit) => new ReplyBuilder(emit),
  endsWithDone: true,
};
