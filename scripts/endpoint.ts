// A scripted model on loopback, in the chat-completions wire format. The demo, tests and benchmarks share it.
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

function respond(reply: Scripted, step: number, bytes: number): Response {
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
  const seen: { text: string; headers: Headers }[] = [];
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    idleTimeout: 0,
    async fetch(request) {
      if (request.method !== "POST") return get(request);
      const text = await request.text();
      if (seen.length < 2000) seen.push({ text, headers: request.headers });
      const now = step++;
      return respond(await script(JSON.parse(text), now), now, text.length);
    },
  });
  return { url: `${server.url}v1`, seen, stop: () => server.stop(true) };
}
