// What a wire format must do. Retries, stalls and the history are the same for all.
import type OpenAI from "openai";
import type { Emit } from "../common/events.ts";
import type { Message } from "../common/message.ts";
import type { Reply } from "./reply.ts";

interface WireRequest {
  model: string;
  /** The provider's own request fields. */
  fields: Record<string, unknown>;
  tools?: OpenAI.ChatCompletionFunctionTool[];
  messages: Message[];
}

/** Builds one reply from the events of its stream. */
export interface Reader {
  add(event: unknown): void;
  /** Why the reply ended, in the words of Chat Completions. Unset until the endpoint has said. */
  readonly finish?: string;
  /** `used`: the call ids in the conversation so far. */
  build(used: Set<string>): Reply;
}

export interface Wire {
  send(client: OpenAI, request: WireRequest, signal: AbortSignal): Promise<AsyncIterable<unknown>>;
  reader(emit: Emit): Reader;
  /** Whether a closing [DONE] shows that a reply is whole, even without a finish reason. */
  endsWithDone: boolean;
}
