// All that differs between endpoints.
import type { AssistantMessage } from "../common/message.ts";

const OPENROUTER_MODEL = "~anthropic/claude-sonnet-latest";

export interface Provider {
  /** Where it is without --base-url. */
  baseUrl?: string;
  /** Its own address, by which it is recognised. */
  host?: RegExp;
  /** What it runs without --model. */
  model?: string;
  /** For a service that needs a key. */
  key?: {
    /** Read only for its own address, whatever --provider says. */
    variable: string;
    /** Tells its keys from those of the others. It may issue keys of other shapes too. */
    shape: RegExp;
    /** Services outside this table issue keys of that shape too. */
    isShapeShared?: boolean;
    /** Where to get one. */
    page: string;
  };
  /** Chat Completions, unless this says otherwise. */
  wire?: "responses";
  headers?(key?: string): Record<string, string | undefined>;
  /** Request fields, where they are not the usual ones of Chat Completions. */
  fields?(request: { effort?: string; showReasoning?: boolean; conversation: string }): Record<string, unknown>;
  /** Fills in the reasoning fields that it requires, in a reply that was stored without them. */
  mend?(message: AssistantMessage): AssistantMessage;
  /** Seconds of silence that count as a stall, for one that sends nothing while it works. */
  idleTimeout?: number;
}

const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };
const IDLE = { usual: 120, long: 600 };

const TABLE = {
  openrouter: {
    baseUrl: "https://openrouter.ai/api/v1",
    host: /^(\w+\.)?openrouter\.ai$/,
    model: OPENROUTER_MODEL,
    key: { variable: "OPENROUTER_API_KEY", shape: /^sk-or-/, page: "https://openrouter.ai/keys" },
    headers: () => ({ "X-OpenRouter-Title": "glovebox", "X-OpenRouter-Categories": "cli-agent" }),
    fields: ({ effort, conversation }) => ({ reasoning: effort && { effort }, session_id: conversation }),
  },
  openai: {
    baseUrl: "https://api.openai.com/v1",
    host: /^(\w+\.)?api\.openai\.com$/,
    model: "gpt-6.2-sol",
    key: {
      variable: "OPENAI_API_KEY",
      shape: /^sk-(proj|svcacct|admin)-|^sk-\w+T3BlbkFJ/,
      page: "https://platform.openai.com/api-keys",
    },
    wire: "responses",
    fields: ({ effort, showReasoning, conversation }) => ({
      include: ["reasoning.encrypted_content"],
      // Only verified organisations get summaries, so they are asked for only when they would be shown.
      reasoning: effort || showReasoning ? { effort, summary: showReasoning ? "auto" : undefined } : undefined,
      prompt_cache_key: conversation,
    }),
    idleTimeout: IDLE.long,
  },
  anthropic: {
    baseUrl: "https://api.anthropic.com/v1",
    host: /^api\.anthropic\.com$/,
    model: "claude-sonnet-5-5",
    key: { variable: "ANTHROPIC_API_KEY", shape: /^sk-ant-/, page: "https://platform.claude.com/settings/keys" },
    // Its list of models is outside the OpenAI-compatible layer, and needs these.
    headers: (key) => ({ "anthropic-version": "2023-06-01", "x-api-key": key }),
    idleTimeout: IDLE.long,
  },
  gemini: {
    baseUrl: "https://generativelanguage.googleapis.com/v1beta/openai",
    host: /^generativelanguage\.googleapis\.com$/,
    model: "gemini-flash-latest",
    key: { variable: "GEMINI_API_KEY", shape: /^(AIza|AQ\.)/, page: "https://aistudio.google.com/apikey" },
    mend: (message) => ({
      ...message,
      tool_calls: message.tool_calls?.map((call, n) => (n ? call : { extra_content: UNSIGNED, ...call })),
    }),
  },
  deepseek: {
    baseUrl: "https://api.deepseek.com",
    host: /^api\.deepseek\.com$/,
    model: "deepseek-flash",
    key: {
      variable: "DEEPSEEK_API_KEY",
      shape: /^sk-[\da-f]{32}$/,
      isShapeShared: true,
      page: "https://platform.deepseek.com/api_keys",
    },
    mend: (message) => ({ reasoning_content: "", ...message }),
  },
  ollama: {
    baseUrl: "http://localhost:11434/v1",
    host: /:11434$/,
    // It sends a call only once that is complete, which has no bound on a slow machine.
    idleTimeout: Number.POSITIVE_INFINITY,
  },
  /** vLLM, llama.cpp, proxies and the rest. */
  other: { model: OPENROUTER_MODEL },
} satisfies Record<string, Provider>;

export type ProviderName = keyof typeof TABLE;
export const PROVIDERS: Record<ProviderName, Provider> = TABLE;
export const PROVIDER_NAMES = Object.keys(TABLE) as ProviderName[];

export interface Endpoint {
  baseUrl: string;
  provider: ProviderName;
  model: string;
  summaryModel?: string;
  contextWindow?: number;
  key?: string;
  /** Where the key came from, unless `login` stored it. */
  keyVariable?: string;
  effort?: string;
  showReasoning?: boolean;
  idleTimeout?: number;
}

export function providerAt(baseUrl: string): ProviderName {
  const { host } = new URL(baseUrl);
  return PROVIDER_NAMES.find((name) => PROVIDERS[name].host?.test(host)) ?? "other";
}

export const isLoopback = (baseUrl: string): boolean =>
  /^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/.test(new URL(baseUrl).hostname);

/** Seconds without a byte, keep-alives included, that count as a stall. A local server may be slow to load a model. */
export const idleTimeoutOf = ({ idleTimeout, provider, baseUrl }: Endpoint): number =>
  idleTimeout ?? PROVIDERS[provider].idleTimeout ?? (isLoopback(baseUrl) ? IDLE.long : IDLE.usual);
