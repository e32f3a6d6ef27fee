// The history and the model together: keeps each request inside the model's window, and counts what it costs.
import { messageOf } from "../common/errors.ts";
import type { Emit } from "../common/events.ts";
import { bytesOf, type Message, withoutReasoning } from "../common/message.ts";
import { isFirstTime } from "../common/once.ts";
import { count } from "../common/text.ts";
import { Model, type Request } from "../model.ts";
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

interface Options {
  secrets: Secrets;
  onSent(): void;
}

export class Conversation {
  /** Of the current task. */
  usage = noUsage();
  #bytesPerToken = 3.5;
  /** The model's window in tokens, once it is known. */
  #window?: number;
  /** Ollama's own window, beyond which it drops text without an error. */
  #dropsBeyond?: number;
  /** Of the last request, so that a row of such requests gets one notice. */
  #wasTooLong = false;
  #hasReplied = false;
  /** How many secrets were known when the messages were last searched. Unset for those of an earlier run. */
  #searchedFor?: number;

  constructor(
    private readonly history: History,
    public model: Model,
    private readonly options: Options,
    private readonly emit: Emit,
  ) {
    this.useModel(model);
    if (!history.messages.length) this.#searchedFor = options.secrets.redactor.size;
  }

  add(message: Message): void {
    this.history.add({ message });
  }

  useModel(model: Model): void {
    this.model = model;
    this.#window = model.endpoint.contextWindow;
    this.#dropsBeyond = undefined;
    this.#wasTooLong = false;
    this.#hasReplied = false;
  }

  /** The model's next reply, not yet added. */
  async next(signal: AbortSignal): Promise<Reply> {
    this.history.useModel(this.model.endpoint);
    this.#removeNewSecrets();
    const window = this.#tokens > SMALLEST_WINDOW * 0.6 ? await this.#knownWindow() : this.#window;
    if (window && this.#tokens > window * FULL) await this.compact(signal);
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
    const { history } = this;
    this.#removeNewSecrets();
    const [bytes, tokens] = [history.bytes, this.#tokens];
    const window = (await this.#knownWindow()) * this.#bytesPerToken;
    const task = history.messages.findLast(({ role, content }) => role === "user" && content === history.task);
    // The system prompt and the task stay whole, so only the rest is halved. Long ones would leave it no room.
    const fixed = bytesOf(history.messages.filter((message) => message.role === "system" || message === task));
    const messages = await compact(history.messages, {
      target: fixed + Math.min((bytes - fixed) * 0.45, (window * FULL - fixed) / 2),
      room: Math.floor(Math.min(window / 2, 200_000)),
      task,
      summarise: (messages) => this.#summarise(messages, signal),
    });
    if (bytesOf(messages) > bytes * (1 - WORTHWHILE)) return false;
    history.add({ messages });
    this.#notice(
      `Shortened the conversation from about ${count(tokens, "token")} to ${this.#tokens.toLocaleString("en")}.`,
    );
    return true;
  }

  async #summarise(messages: Message[], signal: AbortSignal): Promise<string | undefined> {
    const model = this.model.endpoint.summaryModel;
    const summariser = model ? new Model({ ...this.model.endpoint, model, effort: undefined }, this.emit) : this.model;
    this.emit({ type: "progress", text: "Summarising the conversation" });
    try {
      return (await this.#ask(summariser, { messages }, signal, () => {})).message.content ?? undefined;
    } catch (error) {
      if (model && error instanceof Fault) error.message = error.message.replace("--model", "--summary-model");
      // Any other fault would fail the next request too, and the steps would have been cut for nothing.
      if (!isAboutContents(error)) throw error;
      this.#notice(`No summary could be had, so older steps are cut instead. ${messageOf(error)}`);
    }
  }

  async #step(signal: AbortSignal): Promise<Reply> {
    const request = { messages: this.history.messages, tools: [BASH], onSent: this.options.onSent };
    const tokens = this.#tokens;
    const reply = await this.#ask(this.model, request, signal);
    // A count that is far too low comes from an endpoint that has dropped messages, or does not count.
    if (reply.usage?.input) this.#bytesPerToken = Math.min(Math.max(this.history.bytes / reply.usage.input, 1), 5);
    if (!this.#hasReplied && !reply.refusal) await this.#afterFirstReply();
    this.#sayIfDropped(tokens);
    return reply;
  }

  /** A request can outgrow the window before that is known, or by a task that is too long by itself. */
  #sayIfDropped(tokens: number): void {
    const window = this.#dropsBeyond;
    const isTooLong = !!window && tokens > window;
    if (isTooLong && !this.#wasTooLong)
      this.#notice(
        `That request had about ${count(tokens, "token")} and Ollama's window is ${window.toLocaleString("en")}, so the model probably did not see all of it.`,
      );
    this.#wasTooLong = isTooLong;
  }

  async #afterFirstReply(): Promise<void> {
    this.#hasReplied = true;
    if (this.model.isOllama) await this.#keepToOllama();
    if (this.usage.cost === null && isFirstTime(`no price at ${this.model.endpoint.baseUrl}`))
      this.#notice("This endpoint reports no price, so only the step limit applies.");
  }

  /** Ollama knows its window only once it has loaded the model. */
  async #keepToOllama(): Promise<void> {
    const { contextWindow } = this.model.endpoint;
    const window = await this.model.lookUpWindow();
    this.#dropsBeyond = window;
    // No request can widen Ollama's window, so the user's setting can only narrow it.
    this.#window = window ? Math.min(window, contextWindow ?? window) : (contextWindow ?? SMALLEST_WINDOW);
    if (window && window >= 32_000) return;
    this.#notice(
      `Ollama silently drops what does not fit its window (${window ? count(window, "token") : "size unknown"}), so the conversation is kept short. Start Ollama with OLLAMA_CONTEXT_LENGTH=64000.`,
    );
  }

  /** Changes the messages to suit an endpoint that has refused them. Returns whether they changed. */
  async #repair({ action, window }: Fault, signal: AbortSignal): Promise<boolean> {
    if (action === "shorten") {
      // Each of these is an upper bound, and a request may be far longer than the window.
      const bounds = [window, this.#window, Math.max(this.#tokens, SMALLEST_WINDOW)];
      this.#window = Math.min(...bounds.filter((bound) => bound !== undefined));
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
    history.task &&= redact(history.task);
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
    this.#window ??= (await this.model.lookUpWindow()) ?? USUAL_WINDOW;
    return this.#window;
  }

  get #tokens(): number {
    return Math.round(this.history.bytes / this.#bytesPerToken);
  }

  #notice(text: string): void {
    this.emit({ type: "notice", text });
  }
}
