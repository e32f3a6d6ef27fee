// The fields that one endpoint takes: the table's at first, then corrected by its complaints.
import type { Message } from "../common/message.ts";
import type { Endpoint } from "../config/providers.ts";
import { cacheFields, PROVIDERS, type Provider } from "../config/providers.ts";
import type { Fault } from "./faults.ts";

/** A provider behind a proxy gives itself away by what it misses. */
const TELLTALES = [
  ["gemini", /thought_signature/],
  ["deepseek", /reasoning_content.*(passed back|missing)|missing.*reasoning_content/i],
] as const;

export class Dialect {
  /** Fields that the endpoint turned out to need or, without a value, to reject. */
  readonly #learned: Record<string, unknown> = {};

  constructor(
    private readonly endpoint: Endpoint,
    private readonly notice: (text: string) => void,
  ) {}

  fields(conversation: string): Record<string, unknown> {
    const { provider, effort, model } = this.endpoint;
    return { ...PROVIDERS[provider].fields({ effort, conversation }), ...cacheFields(model), ...this.#learned };
  }

  messages(messages: Message[]): Message[] {
    const { mend }: Provider = PROVIDERS[this.endpoint.provider];
    return mend ? messages.map((message) => (message.role === "assistant" ? mend(message) : message)) : messages;
  }

  /** Returns whether the next request will differ. */
  adapt({ status, detail }: Fault, conversation: string): boolean {
    const { endpoint } = this;
    const affordable = Number(/can only afford (\d+)/.exec(detail)?.[1]);
    if (affordable >= 1000)
      return this.#learn("max_tokens", affordable, `Credit is low: replies are capped at ${affordable} tokens.`);
    if (status !== 400 && status !== 422) return false;
    if (detail.includes("tools with reasoning_effort")) {
      return this.#learn("reasoning_effort", "none", `${endpoint.model} takes tools here only with reasoning off.`);
    }
    const [revealed] = TELLTALES.find(([name, telltale]) => name !== endpoint.provider && telltale.test(detail)) ?? [];
    if (revealed) {
      endpoint.provider = revealed;
      return true;
    }
    const isNamed = (field: string) => new RegExp(`\\b${field.replace("_", ".")}\\b`).test(detail);
    const [rejected] =
      Object.entries(this.fields(conversation)).find(([field, value]) => value && isNamed(field)) ?? [];
    const dropsEffort = rejected?.startsWith("reasoning")
      ? `${endpoint.model} does not take this --effort, so it is left out.`
      : "";
    return !!rejected && this.#learn(rejected, undefined, dropsEffort);
  }

  #learn(field: string, value: unknown, text: string): boolean {
    if (field in this.#learned && this.#learned[field] === value) return false;
    this.#learned[field] = value;
    if (text) this.notice(text);
    return true;
  }
}
