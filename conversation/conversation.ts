// The history and the model together: keeps each request inside the model's window, and counts what it costs.
import { messageOf } from "../common/errors.ts";
import type { Emit } from "../common/events.ts";
import { bytesOf, type Message, withoutReasoning } from "../common/message.ts";
import { isFirstTime } from "../common/once.ts";
import { count } from "../common/text.ts";
import type { Model, Request } from "../model.ts";
import { Fault, isAboutContents } from "../providers/faults.ts";
import type { Reply } from "../providers/reply.ts";
import { USUAL_WINDOW } from "../providers/window.ts";
import { BASH } from "../tools.ts";
import type { Secrets } from "../workspace/secrets.ts";
import { compact, WORTHWHILE } from "./compact.ts";
import { addUsage, type History, noUsage } from "./history.ts";
import { withoutSecrets } from "./marks.ts";

/** In tokens. The endpoint is not asked for its window until a conversation comes near this. */
const SMALLEST_WINDOW = 4096;
const FULL = 0.8;
/** How often the messages may be changed for one request that the endpoint refuses. */
const REPAIRS = 3;

export interface Options {
  contextWindow?: number;
  summariser?: Model;
  secrets: Secrets;
  onSent(): void;
}

export class Conversation {
  /** Of the current task. */
  usage = noUsage();
  #bytesPerToken = 3.5;
  #window?: number;
  #measured = { messages: [] as Message[], count: 0, bytes: 0 };
  #hasCheckedOllama = false;
  /** How many secrets were known when the messages were last searched. Unset for those of an earlier run. */
  #searchedFor?: number;

  constructor(
    readonly history: History,
    public model: Model,
    private readonly options: Options,
    private readonly emit: Emit,
  ) {
    if (!history.messages.length) this.#searchedFor = options.secrets.redactor.size;
  }

  add(message: Message): void {
    this.history.add({ message });
  }

  useModel(model: Model): void {
    this.model = model;
    this.#window = undefined;
  }

  /** The model's next reply, not yet added. */
  async next(signal: AbortSignal): Promise<Reply> {
    const { history } = this;
    history.useModel(this.model);
    this.#removeNewSecrets();
    const tokens = this.#tokens();
    if (tokens > SMALLEST_WINDOW * 0.6 && tokens > (await this.#knownWindow()) * FULL) await this.compact(signal);
    for (let tries = 0; ; tries++) {
      try {
        return await this.#step(signal);
      } catch (error) {
        if (tries === REPAIRS || !(error instanceof Fault) || !(await this.#repair(error, signal))) throw error;
      }
    }
  }

  /** Returns whether it got shorter. */
  async compact(signal: AbortSignal): Promise<boolean> {
    const { history, options } = this;
    this.#removeNewSecrets();
    const [bytes, tokens] = [this.#bytes(), this.#tokens()];
    const window = (await this.#knownWindow()) * this.#bytesPerToken;
    const summarise = async (messages: Message[]) => {
      this.emit({ type: "progress", text: "Summarising the conversation" });
      const reply = await this.#ask(options.summariser ?? this.model, { messages }, signal, () => {}).catch((error) => {
        // Any other fault would fail the next request too, and the steps would have been cut for nothing.
        if (!isAboutContents(error)) throw error;
        this.#notice(`No summary could be had, so older steps are cut instead. ${messageOf(error)}`);
      });
      return reply?.message.content ?? undefined;
    };
    const task = history.messages.findLast(({ role, content }) => role === "user" && history.tasks.has(content));
    const target = Math.min(bytes * 0.45, window * 0.4);
    const messages = await compact(history.messages, {
      target,
      room: Math.floor(Math.min(window / 2, 200_000)),
      task,
      summarise,
    });
    if (bytesOf(messages) > bytes * (1 - WORTHWHILE)) return false;
    history.add({ messages });
    this.#notice(
      `Shortened the conversation from about ${count(tokens, "token")} to ${this.#tokens().toLocaleString("en")}.`,
    );
    return true;
  }

  async #step(signal: AbortSignal): Promise<Reply> {
    const request = { messages: this.history.messages, tools: [BASH], onSent: this.options.onSent };
    const reply = await this.#ask(this.model, request, signal);
    // A count that is far too low comes from an endpoint that has dropped messages, or does not count.
    if (reply.usage?.input) this.#bytesPerToken = Math.min(Math.max(this.#bytes() / reply.usage.input, 1), 5);
    await this.#warnOfSilentCuts();
    if (!reply.refusal && this.usage.cost === null && isFirstTime(`no price at ${this.model.endpoint.baseUrl}`))
      this.#notice("This endpoint reports no price, so only the step limit applies.");
    return reply;
  }

  /** Changes the messages to suit an endpoint that has refused them. Returns whether they changed. */
  async #repair({ action, window }: Fault, signal: AbortSignal): Promise<boolean> {
    if (action === "shorten") {
      this.#window = Math.min(window ?? Number.POSITIVE_INFINITY, Math.max(this.#tokens(), SMALLEST_WINDOW));
      return this.compact(signal);
    }
    const messages = this.history.messages.map(withoutReasoning);
    if (action !== "dropReasoning" || Bun.deepEquals(messages, this.history.messages)) return false;
    this.history.add({ messages });
    return true;
  }

  /** A value may become known as a secret after it was stored. */
  #removeNewSecrets(): void {
    const { history } = this;
    const { secrets } = this.options;
    if (this.#searchedFor === undefined) secrets.lookAhead();
    secrets.requireAllKnown();
    const { redact, size } = secrets.redactor;
    if (size === this.#searchedFor) return;
    this.#searchedFor = size;
    const messages = withoutSecrets(history.messages, redact);
    if (!messages) return;
    history.add({ messages });
    for (const task of [...history.tasks]) history.tasks.add(redact(task));
    this.#notice("Earlier messages hold a secret. From now on the model sees a mark in its place.");
  }

  async #ask(model: Model, request: Omit<Request, "conversation">, signal: AbortSignal, emit?: Emit): Promise<Reply> {
    const reply = await model.reply({ ...request, conversation: this.history.id }, signal, emit);
    if (reply.usage) {
      addUsage(this.usage, reply.usage);
      this.history.add({ usage: reply.usage });
    }
    return reply;
  }

  async #knownWindow(): Promise<number> {
    return this.#window ?? this.options.contextWindow ?? (await this.model.window()) ?? USUAL_WINDOW;
  }

  async #warnOfSilentCuts(): Promise<void> {
    if (this.#hasCheckedOllama || this.model.endpoint.provider !== "ollama") return;
    this.#hasCheckedOllama = true;
    const window = await this.model.window();
    if (window && window >= 32_000) return;
    const text = `Ollama silently drops what does not fit its window (${window ? count(window, "token") : "size unknown"}), so the conversation is kept short. Start Ollama with OLLAMA_CONTEXT_LENGTH=64000.`;
    this.#window = window ?? this.options.contextWindow ?? SMALLEST_WINDOW;
    this.#notice(text);
  }

  #notice(text: string): void {
    this.emit({ type: "notice", text });
  }

  /** Measures only what was appended since last time. */
  #bytes(): number {
    const { messages } = this.history;
    const known = this.#measured.messages === messages ? this.#measured : { count: 0, bytes: 0 };
    const added = messages.slice(known.count);
    this.#measured = { messages, count: messages.length, bytes: known.bytes + (added.length && bytesOf(added)) };
    return this.#measured.bytes;
  }

  #tokens(): number {
    return Math.round(this.#bytes() / this.#bytesPerToken);
  }
}
