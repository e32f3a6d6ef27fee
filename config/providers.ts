// All that differs between endpoints.
import type { AssistantMessage } from "../common/message.ts";

export const OPENROUTER = "https://openrouter.ai/api/v1";
export const DEFAULT_MODEL = "~anthropic/claude-sonnet-latest";

export interface Provider {
  /** Its own address, by which it is recognised. */
  host?: RegExp;
  /** Read only for that address, whatever --provider says. */
  keyVariable?: string;
  /** Request fields beyond the common ones. */
  fields(request: { effort?: string; conversation: string }): Record<string, unknown>;
  /** Makes up for reasoning that an earlier reply lacks. */
  mend?(message: AssistantMessage): AssistantMessage;
}

const common: Provider["fields"] = ({ effort }) => ({
  stream_options: { include_usage: true },
  reasoning_effort: effort,
});
const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };

export const PROVIDERS = {
  openrouter: {
    host: /^(\w+\.)?openrouter\.ai$/,
    keyVariable: "OPENROUTER_API_KEY",
    fields: ({ effort, conversation }) => ({ reasoning: effort && { effort }, session_id: conversation }),
  },
  openai: { host: /^(\w+\.)?api\.openai\.com$/, keyVariable: "OPENAI_API_KEY", fields: common },
  gemini: {
    host: /^generativelanguage\.googleapis\.com$/,
    fields: common,
    mend: (message) => ({
      ...message,
      tool_calls: message.tool_calls?.map((call, n) => (n ? call : { extra_content: UNSIGNED, ...call })),
    }),
  },
  deepseek: {
    host: /^api\.deepseek\.com$/,
    fields: common,
    mend: (message) => ({ reasoning_content: "", ...message }),
  },
  ollama: { host: /:11434$/, fields: common },
  /** vLLM, llama.cpp and the rest. */
  other: { fields: common },
} satisfies Record<string, Provider>;

export type ProviderName = keyof typeof PROVIDERS;

export interface Endpoint {
  baseUrl: string;
  provider: ProviderName;
  model: string;
  key?: string;
  effort?: string;
  /** Seconds without a byte, keep-alives included, that count as a stall. */
  idleTimeout: number;
}

export function providerAt(baseUrl: string): ProviderName {
  const { host } = new URL(baseUrl);
  return (
    (Object.entries<Provider>(PROVIDERS).find(([, provider]) => provider.host?.test(host))?.[0] as ProviderName) ??
    "other"
  );
}

/** Claude caches only when asked. The name is OpenRouter's, so this also holds behind a proxy for it. */
export const cacheFields = (model: string): Record<string, unknown> =>
  /^~?anthropic\//.test(model) ? { cache_control: { type: "ephemeral" } } : {};
