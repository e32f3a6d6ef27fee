// One streamed, retried request.
import { setTimeout as sleep } from "node:timers/promises";
import OpenAI from "openai";
import { Stream } from "openai/streaming";
import type { Emit } from "./common/events.ts";
import type { Message } from "./common/message.ts";
import type { Endpoint } from "./config/providers.ts";
import { Dialect } from "./providers/dialect.ts";
import { Fault, failureOf, toFault, transient } from "./providers/faults.ts";
import { type Reply, ReplyBuilder } from "./providers/reply.ts";
import { lookUpWindow } from "./providers/window.ts";

const RETRIES = 5;
const LONGEST_WAIT = 300;

export interface Request {
  messages: Message[];
  tools?: object[];
  conversation: string;
  /** Called once the request is on its way, and never after the reply has ended. */
  onSent?(): void;
}

export class Model {
  readonly #client: OpenAI;
  readonly #dialect: Dialect;
  /** The address and headers never change, and building them anew would be a twentieth of each step. */
  #post?: ReturnType<OpenAI["buildRequest"]>;
  #window?: number;
  #askedWindow = false;
  #answered = false;

  constructor(
    readonly endpoint: Endpoint,
    private readonly emit: Emit,
  ) {
    const { baseUrl, key, provider } = endpoint;
    this.#dialect = new Dialect(endpoint, (text) => emit({ type: "notice", text }));
    // The package would take these from the environment, and send them to any endpoint.
    delete process.env.OPENAI_CUSTOM_HEADERS;
    const defaultHeaders = {
      ...(!key && { Authorization: null }),
      ...(provider === "openrouter" && { "X-OpenRouter-Title": "glovebox", "X-OpenRouter-Categories": "cli-agent" }),
    };
    this.#client = new OpenAI({
      baseURL: baseUrl,
      apiKey: key ?? "none",
      adminAPIKey: null,
      organization: null,
      project: null,
      defaultHeaders,
      maxRetries: 0,
      logLevel: "off",
    });
  }

  /** In tokens, where the endpoint will say. */
  async window(): Promise<number | undefined> {
    const { provider, baseUrl, model } = this.endpoint;
    // Ollama knows only once the model is loaded.
    if (!this.#askedWindow)
      this.#window = await lookUpWindow((url) => this.#client.get(url, { timeout: 5000 }), provider, baseUrl, model);
    this.#askedWindow = provider !== "ollama" || this.#answered;
    return this.#window;
  }

  /** Proves that the endpoint answers and takes the key, at no cost. */
  async check(): Promise<void> {
    await this.#client
      .get(this.endpoint.provider === "openrouter" ? "/key" : "/models", { timeout: 15_000 })
      .catch((error) => {
        const fault = toFault(error, this.endpoint);
        if (fault.status !== 404) throw fault;
      });
  }

  async reply(request: Request, signal: AbortSignal, emit: Emit = this.emit): Promise<Reply> {
    for (let retries = 0, adapted = 0; ; ) {
      try {
        return await this.#attempt(request, signal, emit);
      } catch (error) {
        signal.throwIfAborted();
        const fault = toFault(error, this.endpoint);
        if (fault.action === "stop" && adapted++ < 4 && this.#dialect.adapt(fault, request.conversation)) continue;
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
    const { model, provider, idleTimeout, baseUrl } = this.endpoint;
    const messages = this.#dialect.messages(request.messages);
    const body = { model, stream: true, ...this.#dialect.fields(request.conversation), tools: request.tools, messages };
    const stall = new AbortController();
    const timer = setTimeout(() => stall.abort(), idleTimeout * 1000);
    let last = "";
    // The package swallows keep-alives and the closing [DONE], so the bytes are watched on their way to it.
    const watcher = new TransformStream<Uint8Array, Uint8Array>({
      transform(bytes, stream) {
        timer.refresh();
        last = (last + Buffer.from(bytes.subarray(-500)).toString()).slice(-500);
        stream.enqueue(bytes);
      },
    });
    const builder = new ReplyBuilder(emit);
    let sent: Timer | undefined;
    try {
      this.#post ??= this.#client.buildRequest({ method: "post", path: "/chat/completions", body: {} });
      const { url, req } = await this.#post;
      // Bun's own five-minute timeout would cut a long think short.
      const options = { body: JSON.stringify(body), signal: AbortSignal.any([signal, stall.signal]), timeout: false };
      const pending = fetch(url, { method: "POST", headers: req.headers, ...options });
      // The first call loads dockerode, which would hold up a request that is still connecting.
      if (request.onSent) sent = setTimeout(request.onSent, this.#answered ? 0 : 5);
      const response = await pending;
      if (!response.ok) throw await failureOf(response);
      const watched = new Response(response.body?.pipeThrough(watcher));
      for await (const chunk of Stream.fromSSEResponse(watched, new AbortController(), this.#client))
        builder.add(chunk);
      signal.throwIfAborted();
      if (!builder.finish && !last.includes("[DONE]") && /json|html/.test(response.headers.get("content-type") ?? "")) {
        throw /"error"/.test(last)
          ? new Error(last)
          : new Fault(`${baseUrl} did not answer with a stream of chat completions: check --base-url.`);
      }
    } catch (error) {
      if (!stall.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
      clearTimeout(sent);
    }
    if (stall.signal.aborted && !builder.finish) throw transient(`The model sent nothing for ${idleTimeout} s`);
    if (builder.finish === "error" || (!builder.finish && !last.includes("[DONE]")))
      throw transient("The model's reply broke off");
    this.#answered = true;
    if (builder.fingerprint === "fp_ollama" && provider === "other")
      [this.endpoint.provider, this.#askedWindow] = ["ollama", false];
    return builder.build(
      new Set(request.messages.flatMap((message) => (message.role === "tool" ? message.tool_call_id : []))),
    );
  }
}
