// One streamed, retried request.
import { setTimeout as sleep } from "node:timers/promises";
import OpenAI, { type ClientOptions } from "openai";
import type { Emit } from "./common/events.ts";
import type { Message } from "./common/message.ts";
import { type Endpoint, idleTimeoutOf, isLoopback, PROVIDERS } from "./config/providers.ts";
import { Dialect } from "./providers/dialect.ts";
import { Fault, isNotServed, toFault, transient } from "./providers/faults.ts";
import type { Reply } from "./providers/reply.ts";
import { Watch } from "./providers/watch.ts";
import { lookUpWindow } from "./providers/window.ts";

const RETRIES = 5;
const ADAPTATIONS = 6;
const LONGEST_WAIT = 300;
/** The longest that a timer can be, in milliseconds. Only silence ends a request, however long it takes. */
const NO_TIMEOUT = 2 ** 31 - 1;

export interface Request {
  messages: Message[];
  tools?: OpenAI.ChatCompletionFunctionTool[];
  conversation: string;
  /** Called once the request is on its way, and never after the reply has ended. */
  onSent?(): void;
}

export class Model {
  readonly #client: OpenAI;
  /** Of the reply that is under way. */
  #watch?: Watch;
  readonly #dialect: Dialect;
  #answered = false;

  constructor(
    readonly endpoint: Endpoint,
    private readonly emit: Emit,
  ) {
    const { baseUrl, key, provider } = endpoint;
    this.#dialect = new Dialect({ ...endpoint }, (text) => emit({ type: "notice", text }));
    // The package would take these from the environment, and send them to any endpoint.
    delete process.env.OPENAI_CUSTOM_HEADERS;
    this.#client = new OpenAI({
      baseURL: baseUrl,
      apiKey: key ?? "none",
      adminAPIKey: null,
      organization: null,
      project: null,
      defaultHeaders: { ...(!key && { Authorization: null }), ...PROVIDERS[provider].headers?.(key) },
      // To a proxy from the environment, a loopback address would mean its own machine.
      fetchOptions: isLoopback(baseUrl)
        ? ({ proxy: false } as RequestInit as ClientOptions["fetchOptions"])
        : undefined,
      fetch: (url, init) => (this.#watch?.fetch ?? fetch)(url, init),
      maxRetries: 0,
      timeout: NO_TIMEOUT,
      logLevel: "off",
    });
  }

  /** Known by the settings, or else once it has answered. */
  get isOllama(): boolean {
    return this.#dialect.endpoint.provider === "ollama";
  }

  /** In tokens, where the endpoint will say. */
  lookUpWindow(): Promise<number | undefined> {
    return lookUpWindow((url) => this.#client.get(url, { timeout: 5000 }), this.#dialect.endpoint);
  }

  /** Tries the key, at no cost. Throws if it is refused, and returns false if the endpoint has nothing to try it on. */
  async check(): Promise<boolean> {
    const body = await this.#client
      .get(this.endpoint.provider === "openrouter" ? "/key" : "/models", { timeout: 15_000 })
      .catch((error) => {
        const fault = toFault(error, this.endpoint);
        if (!isNotServed(fault.status)) throw fault;
      });
    // A mistyped address may well answer with a web page.
    return typeof body === "object";
  }

  async reply(request: Request, signal: AbortSignal, emit: Emit = this.emit): Promise<Reply> {
    for (let retries = 0, adapted = 0; ; ) {
      try {
        return await this.#attempt(request, signal, emit);
      } catch (error) {
        signal.throwIfAborted();
        const fault = toFault(error, this.endpoint);
        if (fault.action === "stop" && adapted++ < ADAPTATIONS && this.#dialect.adapt(fault, request)) continue;
        if (fault.action !== "retry") throw fault;
        // An endpoint that has never answered is more likely mistyped than restarting.
        if (fault.status === 0 && !this.#answered && retries > 0) throw fault;
        const seconds = fault.wait ?? 2 ** retries * (0.75 + Math.random() / 4);
        const giveUp = (why: string) =>
          new Fault(`${fault.message.replace(/\.$/, "")}. ${why}: go on later with --continue.`);
        if (seconds > LONGEST_WAIT) throw giveUp(`It asks for a wait of ${Math.ceil(seconds / 60)} minutes`);
        if (retries++ === RETRIES) throw giveUp(`Gave up after ${RETRIES + 1} tries`);
        this.emit({ type: "retry", reason: fault.message, seconds: Math.round(seconds * 10) / 10 });
        await sleep(seconds * 1000, undefined, { signal });
      }
    }
  }

  async #attempt(request: Request, signal: AbortSignal, emit: Emit): Promise<Reply> {
    const { endpoint, wire } = this.#dialect;
    const { model, baseUrl } = endpoint;
    const messages = this.#dialect.messages(request.messages);
    const fields = this.#dialect.fields(request.conversation);
    const idleTimeout = idleTimeoutOf(endpoint);
    using watch = new Watch(idleTimeout);
    this.#watch = watch;
    const reader = wire.reader(emit);
    // The first `onSent` loads dockerode, so it waits a moment, or it would hold up a request that is still connecting.
    const sent = request.onSent && setTimeout(request.onSent, this.#answered ? 0 : 5);
    try {
      const stop = AbortSignal.any([signal, watch.stalled]);
      for await (const event of await wire.send(this.#client, { model, fields, tools: request.tools, messages }, stop))
        reader.add(event);
    } catch (error) {
      if (!watch.stalled.aborted) throw error;
    } finally {
      clearTimeout(sent);
      this.#watch = undefined;
    }
    // The client ends an aborted stream without an error.
    signal.throwIfAborted();
    if (!reader.finish && !(wire.endsWithDone && watch.sawDone)) {
      if (watch.stalled.aborted) throw transient(`The model sent nothing for ${idleTimeout} s`);
      if (!/json|html/.test(watch.contentType)) throw transient("The model's reply broke off");
      if (watch.tail.includes('"error"')) throw new Error(watch.tail);
      throw new Fault(`${baseUrl} did not answer with a stream of events: check --base-url.`);
    }
    if (reader.finish === "error") throw transient("The model's reply broke off");
    this.#answered = true;
    const used = request.messages.flatMap((message) => (message.role === "tool" ? message.tool_call_id : []));
    const reply = reader.build(new Set(used));
    if (reply.fingerprint === "fp_ollama" && endpoint.provider === "other") endpoint.provider = "ollama";
    return reply;
  }
}
