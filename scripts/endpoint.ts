// A scripted model on loopback, in both wire formats. The demo, tests and benchmarks share it.
import type { Message } from "../common/message.ts";

export interface Body {
  messages: Message[];
  [field: string]: unknown;
}

/** Text ends the task, commands are run, and a Response is sent as it is. */
export type Scripted = string | { run: string | string[]; timeout?: number; say?: string; cost?: number } | Response;
export type Script = (body: Body, step: number) => Scripted | Promise<Scripted>;

export const delta = (delta: object, finish_reason: string | null = null): object => ({
  choices: [{ index: 0, delta, finish_reason }],
});
export const frame = (chunk: unknown): string => `data: ${JSON.stringify(chunk)}\n\n`;
export const stream = (body: string | ReadableStream): Response =>
  new Response(body, { headers: { "content-type": "text/event-stream" } });
export const sse = (...chunks: unknown[]): Response => stream(`${chunks.map(frame).join("")}data: [DONE]\n\n`);

/** A stream of the Responses API. */
export const events = (...all: { type: string; [field: string]: unknown }[]): Response =>
  stream(all.map((event) => `event: ${event.type}\n${frame(event)}`).join(""));

/** A whole reply of the Responses API, with these items. */
export function items(output: { type: string; content?: { text?: string }[] }[], ending: object = {}): Response {
  const streamed = output.flatMap((item, output_index) => [
    { type: "response.output_item.added", output_index, item: { type: item.type } },
    ...(item.content ?? []).map(({ text }) => ({ type: "response.output_text.delta", output_index, delta: text })),
    { type: "response.output_item.done", output_index, item },
  ]);
  const response = { status: "completed", output, ...ending };
  return events(...streamed, { type: `response.${response.status}`, response });
}

function respond(reply: Scripted, step: number, bytes: number, path: string): Response {
  if (reply instanceof Response) return reply;
  const {
    run = [],
    timeout,
    say,
    cost = 0.001,
  } = typeof reply === "string" ? { say: reply, run: undefined, timeout: undefined, cost: undefined } : reply;
  const calls = [run].flat().map((command, index) => {
    return {
      index,
      id: `call_${step}_${index}`,
      type: "function",
      function: { name: "bash", arguments: JSON.stringify({ command, timeout }) },
    };
  });
  const usage = { prompt_tokens: Math.round(bytes / 4), completion_tokens: 20, cost };
  if (path.endsWith("/responses")) {
    const said = say ? [{ type: "message", role: "assistant", content: [{ type: "output_text", text: say }] }] : [];
    const called = calls.map(({ id, function: call }) => ({ type: "function_call", call_id: id, ...call }));
    return items([...said, ...called], { usage: { input_tokens: usage.prompt_tokens, output_tokens: 20 } });
  }
  return sse(
    delta({ role: "assistant", content: say ?? null, tool_calls: calls.length ? calls : undefined }),
    delta({}, calls.length ? "tool_calls" : "stop"),
    { choices: [], usage },
  );
}

/** `get` answers everything but completions. */
export function serveScript(
  script: Script,
  get: (request: Request) => Response = () => new Response("", { status: 404 }),
) {
  let step = 0;
  const seen: { text: string; headers: Headers; url: string }[] = [];
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    idleTimeout: 0,
    async fetch(request) {
      if (request.method !== "POST") return get(request);
      const text = await request.text();
      if (seen.length < 2000) seen.push({ text, headers: request.headers, url: request.url });
      const now = step++;
      return respond(await script(JSON.parse(text), now), now, text.length, new URL(request.url).pathname);
    },
  });
  return { url: `${server.url}v1`, seen, stop: () => server.stop(true) };
}
