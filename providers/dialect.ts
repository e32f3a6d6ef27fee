// The fields and messages that one endpoint accepts. They start from the table of providers, and change to fit its errors.
import { type Image, imagesOf, type Message, withoutImages } from "../common/message.ts";
import { type Endpoint, PROVIDERS } from "../config/providers.ts";
import { CHAT, withImagesAfterResults } from "./chat.ts";
import type { Fault } from "./faults.ts";
import { RESPONSES } from "./responses.ts";
import type { Wire } from "./wire.ts";

/** Errors that only one provider gives. They show which provider is behind a proxy. */
const OWN_ERRORS = [
  ["gemini", /thought_signature/],
  ["deepseek", /reasoning_content.*(passed back|missing)|missing.*reasoning_content/i],
] as const;

const ABOUT_IMAGES = /image|vision|multi.?modal|mmproj|content.{0,40}\bstring\b/i;
const ABOUT_ORDER = /\broles?\b|alternate|message.order|\btool\b.*\buser\b|\buser\b.*\btool\b/i;

/** Some models' templates want a reply before each message from the user but the first. */
const takingTurns = (messages: Message[]): Message[] =>
  messages.flatMap((message, n): Message | Message[] => {
    const lacksReply = message.role === "user" && ["user", "tool"].includes(messages[n - 1]?.role ?? "");
    return lacksReply ? [{ role: "assistant", content: "Noted." }, message] : message;
  });

export class Dialect {
  /** Fields that the endpoint turned out to need or, without a value, to reject. */
  readonly #learned: Record<string, unknown> = {};
  /** The endpoint may have refused only these particular images, so a later one is still sent. */
  readonly #refusedImages = new WeakSet<Image>();
  #needsTurns = false;

  /** `endpoint` is changed as its provider and abilities come to light. */
  constructor(
    readonly endpoint: Endpoint,
    private readonly notice: (text: string) => void,
  ) {}

  get wire(): Wire {
    return PROVIDERS[this.endpoint.provider].wire === "responses" ? RESPONSES : CHAT;
  }

  fields(conversation: string): Record<string, unknown> {
    const { provider, effort, showReasoning, model } = this.endpoint;
    const usual = { stream_options: { include_usage: true }, reasoning_effort: effort };
    const own = PROVIDERS[provider].fields?.({ effort, showReasoning, conversation }) ?? usual;
    // Claude caches only when asked. This goes by OpenRouter's name for the model, so it also works through a proxy.
    const cache = /^~?anthropic\//.test(model) && { cache_control: { type: "ephemeral" } };
    return { ...own, ...cache, ...this.#learned };
  }

  messages(stored: Message[]): Message[] {
    const { mend } = PROVIDERS[this.endpoint.provider];
    let messages = stored.map((message) =>
      imagesOf(message).some((image) => this.#refusedImages.has(image))
        ? withoutImages(message, "left out: you cannot see it. Go on without it, and say so")
        : message,
    );
    if (this.wire === CHAT) messages = withImagesAfterResults(messages);
    if (this.#needsTurns) messages = takingTurns(messages);
    return mend ? messages.map((message) => (message.role === "assistant" ? mend(message) : message)) : messages;
  }

  /** Returns whether the next request will differ. */
  adapt(fault: Fault, { conversation, messages }: { conversation: string; messages: Message[] }): boolean {
    return this.#adaptFields(fault, conversation) || this.#adaptMessages(fault, this.messages(messages));
  }

  #adaptMessages({ status, detail, said }: Fault, sent: Message[]): boolean {
    // OpenRouter says 404 for a model that takes no images, and llama.cpp 500.
    if (![400, 404, 415, 422, 500].includes(status ?? 0)) return false;
    const images = [...new Set(sent.flatMap(imagesOf))];
    if (images.length && ABOUT_IMAGES.test(detail)) {
      for (const image of images) this.#refusedImages.add(image);
      const [what, pronoun] = images.length > 1 ? ["the images", "them"] : ["the image", "it"];
      this.notice(`${this.endpoint.model} does not take ${what} (${said}), so the task goes on without ${pronoun}.`);
      return true;
    }
    if (!ABOUT_ORDER.test(detail) || takingTurns(sent).length === sent.length) return false;
    this.#needsTurns = true;
    return true;
  }

  #adaptFields({ status, detail }: Fault, conversation: string): boolean {
    const { endpoint } = this;
    const affordable = Number(/can only afford (\d+)/.exec(detail)?.[1]);
    if (affordable >= 1000)
      return this.#learn("max_tokens", affordable, `Credit is low: replies are capped at ${affordable} tokens.`);
    if (status !== 400 && status !== 422) return false;
    if (detail.includes("tools with reasoning_effort")) {
      return this.#learn("reasoning_effort", "none", `${endpoint.model} takes tools here only with reasoning off.`);
    }
    if (endpoint.showReasoning && /reasoning.summar/.test(detail)) {
      endpoint.showReasoning = false;
      this.notice(`${endpoint.model} does not show its reasoning to this account.`);
      return true;
    }
    const [revealed] = OWN_ERRORS.find(([name, error]) => name !== endpoint.provider && error.test(detail)) ?? [];
    if (revealed && this.wire === CHAT) {
      endpoint.provider = revealed;
      return true;
    }
    // A field that the error names is left out from now on.
    const isNamed = (field: string) => new RegExp(`\\b${field.replace("_", ".")}\\b`).test(detail);
    const [rejected] =
      Object.entries(this.fields(conversation)).find(([field, value]) => value && isNamed(field)) ?? [];
    const dropsEffort = rejected?.startsWith("reasoning")
      ? `${endpoint.model} does not take this --effort, so it is left out.`
      : "";
    return !!rejected && this.#learn(rejected, undefined, dropsEffort);
  }

  /** Returns false if that had been learned already. */
  #learn(field: string, value: unknown, text: string): boolean {
    if (field in this.#learned && this.#learned[field] === value) return false;
    this.#learned[field] = value;
    if (text) this.notice(text);
    return true;
  }
}
