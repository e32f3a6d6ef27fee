// Each provider's documented wire format, over real HTTP.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { delta, frame, sse, stream } from "../scripts/endpoint.ts";
import { FULL, model, world } from "./world.ts";

const call = (command, more = {}) => ({
  type: "function",
  function: { name: "bash", arguments: JSON.stringify({ command }) },
  ...more,
});
const calls = (...tool_calls) => delta({ tool_calls });
const failure = (status, message, more = {}, headers = {}) =>
  Response.json({ error: { message, ...more } }, { status, headers });
const NOW = { "retry-after": "0" };
const assistant = (request, n = 0) => request.messages.filter(({ role }) => role === "assistant")[n];

test("calls without an index, with an empty id or with a shared one each run once, whatever the finish reason", async () => {
  const piece = (text, more) => calls({ function: { arguments: text }, ...more });
  const { results, requests } = await world().run([
    sse(calls(call("echo 1", { id: "a" })), calls(call("echo 2", { id: "b" })), delta({}, "stop")),
    sse(
      calls({ index: 0, id: "c", function: { name: "bash", arguments: "" } }),
      piece('{"command":', { index: 0, id: "" }),
      piece('"echo 3"}', { index: 0, id: "" }),
    ),
    sse(calls(call("echo 4", { index: 0, id: "a" }), call("echo 5", { index: 1, id: "a" })), delta({}, "tool_calls")),
    sse(calls(call("echo 6", { index: 0 })), calls(call("echo 7", { index: 0 }))),
  ]);
  expect(results.map((result) => result.split("\n")[0])).toEqual([..."1234567"]);
  const { messages } = requests.at(-1);
  const ids = messages.flatMap(({ tool_calls = [] }) => tool_calls.map(({ id }) => id));
  expect(messages.flatMap(({ tool_call_id }) => tool_call_id ?? [])).toEqual([...new Set(ids)]);
});

test("a bad call is not run, the history stays valid, and three in a row stop the task", async () => {
  const bad = (name, text, finish) =>
    sse(delta({ tool_calls: [{ index: 0, id: "x", function: { name, arguments: text } }] }, finish));
  const ran = await world().run([
    bad("bash", '{"command":"ec', "length"),
    bad("python", '{"command":"ls"}'),
    "$ true",
    bad("bash", ""),
    bad("bash", "[1]"),
    bad("bash", '{"command":"ec'),
  ]);
  expect(ran.results.slice(0, 2)).toEqual([
    expect.stringContaining("length limit"),
    expect.stringContaining('no tool "python"'),
  ]);
  for (const { tool_calls = [] } of ran.requests.at(-1).messages)
    for (const { function: f } of tool_calls) expect(JSON.parse(f.arguments)).toBeObject();
  expect([ran.code, ran.requests.length]).toEqual([1, 6]);
  expect(ran.stderr).toContain("3 times in a row");
});

const OPENROUTER = ["--provider", "openrouter", "--effort", "high"];
const THOUGHT = { type: "reasoning.text", format: "anthropic-claude-v1", index: 0 };
const ENCRYPTED = { type: "reasoning.encrypted", data: "abc", index: 1 };

/** Claude's reasoning as OpenRouter streams it, and then a call. */
function reasoned() {
  const part = (more) => delta({ reasoning: more.text, reasoning_details: [{ ...THOUGHT, ...more }] });
  return sse(
    part({ text: "Let me " }),
    part({ text: "look." }),
    part({ signature: "sig" }),
    delta({ reasoning_details: [ENCRYPTED] }),
    calls(call("true", { index: 0, id: "a" })),
  );
}

test("OpenRouter is asked for Claude's cache, an effort and one provider for the conversation", async () => {
  expect((await world().run([], OPENROUTER)).requests[0]).toMatchObject({
    cache_control: { type: "ephemeral" },
    reasoning: { effort: "high" },
    session_id: expect.any(String),
  });
});

test("OpenRouter's cost and cached share are shown", async () => {
  const cached = { prompt_tokens_details: { cached_tokens: 800 } };
  const usage = { prompt_tokens: 1000, completion_tokens: 10, cost: 0.25, ...cached };
  const { stderr } = await world().run([sse(calls(call("true")), { choices: [], usage })], OPENROUTER);
  expect(stderr).toMatch(/% cached\).*\$0\.25/);
});

test("--show-reasoning prints OpenRouter's reasoning", async () => {
  expect((await world().run([reasoned()], [...OPENROUTER, "--show-reasoning"])).stderr).toContain("Let me look.");
});

test.if(FULL)("each request extends the last, with its reasoning whole, also after --continue", async () => {
  const w = world();
  const first = await w.run([reasoned(), "$ echo"], OPENROUTER);
  const second = await w.run([], [...OPENROUTER, "--continue"]);
  const texts = [...first.seen, ...second.seen].map(({ text }) => text.slice(0, -2));
  for (const [n, text] of texts.slice(1).entries()) expect(text).toStartWith(texts[n]);
  expect(assistant(second.requests[0]).reasoning_details).toEqual([
    { ...THOUGHT, text: "Let me look.", signature: "sig" },
    ENCRYPTED,
  ]);
  expect(second.requests[0].messages.at(-1).content).toContain("The container is new");
});

test.if(FULL)("another model is not sent the reasoning of the first", async () => {
  const w = world();
  await w.run([reasoned()], OPENROUTER);
  const other = await w.run([], [...OPENROUTER, "--continue", "--model", "other"]);
  expect(assistant(other.requests[0]).reasoning_details).toBeUndefined();
});

test.each([
  ["deepseek", { reasoning_content: "hm" }, {}, { reasoning_content: "hm" }, { reasoning_content: "" }],
  ["other", { reasoning_content: "hm" }, {}, { reasoning_content: "hm" }, {}],
  ["ollama", { reasoning: "hm" }, {}, { reasoning: "hm" }, {}],
  ["anthropic", {}, {}, {}, {}],
  [
    "gemini",
    {},
    { google: { thought_signature: "s" } },
    { tool_calls: [{ extra_content: { google: { thought_signature: "s" } } }] },
    { tool_calls: [{ extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } }] },
  ],
])(
  "%s gets its reasoning back, and only fields that it takes",
  async (provider, thought, extra_content, echoed, mended) => {
    const signature = provider === "gemini" ? [calls({ extra_content })] : [];
    const { requests } = await world().run(
      [sse(delta(thought), calls(call("true", { id: "a" })), ...signature, delta({}, "stop")), "$ echo"],
      ["--provider", provider, "--model", "m", "--effort", "low"],
    );
    expect(Object.keys(requests[2])).toEqual([
      "model",
      "stream",
      "stream_options",
      "reasoning_effort",
      "tools",
      "messages",
    ]);
    expect([assistant(requests[2]), assistant(requests[2], 1)]).toMatchObject([echoed, mended]);
  },
);

test("a request is changed where the endpoint says how", async () => {
  const { requests, code } = await world().run([
    Response.json([{ error: { code: 400, message: 'Invalid JSON payload received. Unknown name "cache_control"' } }], {
      status: 400,
    }),
    failure(400, "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions"),
    failure(402, "You requested up to 64000 tokens, but can only afford 4000"),
  ]);
  expect([code, requests[3].cache_control, requests[3].reasoning_effort, requests[3].max_tokens]).toEqual([
    0,
    undefined,
    "none",
    4000,
  ]);
});

test.if(FULL)("faults are retried, visibly, and no half-received call runs", async () => {
  const half = frame(calls(call("touch ran", { index: 0, id: "a" })));
  const w = world();
  const ran = await w.run(
    [
      failure(429, "slow down", {}, { "retry-after": "0.2" }),
      stream(half + frame({ error: { code: 502, message: "upstream" }, choices: [{ finish_reason: "error" }] })),
      "$ echo 1",
      stream(half),
      "$ echo 2",
      stream(new ReadableStream({ start: (body) => body.enqueue(half) })),
      "$ echo 3",
      failure(402, "in flight", { metadata: { limit_source: "openrouter_in_flight_budget" } }, NOW),
      failure(503, "busy", {}, NOW),
    ],
    ["--yes", "--idle-timeout", "0.7"],
  );
  expect([ran.code, ran.results.length, w.has("ran")]).toEqual([0, 3, false]);
  expect(ran.stderr).toMatch(
    /429 slow down. Retrying in 0.2 s.*upstream.*broke off.*sent nothing for 0.7 s.*503 busy/s,
  );
});

test("a reset connection is retried", async () => {
  const real = model([]);
  let connections = 0;
  const reset = (socket) =>
    connections++
      ? socket.end(`HTTP/1.1 307 Go\r\nLocation: ${real.url}/chat/completions\r\nContent-Length: 0\r\n\r\n`)
      : socket.terminate();
  using server = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data: reset } });
  const ran = await world().cli("--base-url", `http://127.0.0.1:${server.port}`, "go");
  expect([ran.code, ran.stdout, ran.stderr.includes("Retrying")]).toEqual([0, "done\n", true]);
});

test("retries are bounded", async () => {
  const down = await world().run(() => failure(500, "down", {}, NOW));
  expect([down.code, down.requests.length]).toEqual([1, 6]);
});

test("keep-alives are not a stall", async () => {
  async function* think() {
    for (let n = 0; n < 15; n++) yield await Bun.sleep(100).then(() => ": OPENROUTER PROCESSING\n\n");
    yield frame(delta({ content: "Thought." }, "stop"));
  }
  const slow = await world().run([() => stream(ReadableStream.from(think()))], ["--idle-timeout", "0.7"]);
  expect([slow.stdout, slow.requests.length]).toEqual(["Thought.\n", 1]);
});

test.each([
  ["a wrong key", () => failure(401, "Incorrect API key provided: sk-secret-123456"), "did not accept the API key"],
  [
    "Gemini's wrong key",
    () => Response.json([{ error: { code: 400, message: "Please pass a valid API key" } }], { status: 400 }),
    "did not accept the API key",
  ],
  ["an unknown model", () => failure(400, "x is not a valid model ID"), "does not know the model"],
  ["spent credit", () => failure(402, "Insufficient credits"), "credit is spent"],
  [
    "OpenAI's spent quota",
    () => failure(429, "You exceeded your quota", { code: "insufficient_quota" }),
    "credit is spent",
  ],
  [
    "OpenRouter's model without tools",
    () => failure(404, "No endpoints found that support tool use"),
    "cannot call tools",
  ],
  ["Ollama's model without tools", () => failure(400, "gemma does not support tools"), "cannot call tools"],
  ["llama.cpp without Jinja", () => failure(500, "tools param requires --jinja flag"), "cannot call tools"],
  ["a refused request", () => failure(403, "Not here"), "refused the request (403 Not here)."],
  ["a proxy's refusal", () => new Response("Forbidden", { status: 403 }), "refused the request (403 Forbidden)."],
  ["an error without a status", () => sse({ error: { message: "Unexpected role" } }), "request (Unexpected role)."],
  ["a refusal", () => sse(delta({ refusal: "I cannot" }, "stop")), "The model refused: I cannot"],
  ["a wait of an hour", () => failure(429, "limit", {}, { "retry-after": "3600" }), "60 minutes"],
  ["a web page", () => new Response("<html>", { headers: { "content-type": "text/html" } }), "check --base-url"],
])("%s gets one plain message and no retry", async (_, reply, message) => {
  const w = world();
  const ran = await w.run(reply, [], { env: { GLOVEBOX_API_KEY: "sk-secret-123456" } });
  expect([ran.code, ran.requests.length, ran.stdout]).toEqual([1, 1, ""]);
  expect(ran.stderr.trim().split("\n")).toEqual([expect.stringContaining(message)]);
  expect(ran.stderr + w.sh(`grep -r sk-secret ${w.state} || true`)).not.toContain("sk-secret");
});

test("a reply that is cut off goes on", async () => {
  const ran = await world().run([sse(delta({ content: "First half, " }, "length")), "second half."]);
  expect([ran.code, ran.stdout]).toEqual([0, "First half, second half.\n"]);
});

test("an empty reply is asked for again", async () => {
  const ran = await world().run([sse(delta({}, "stop")), "Here."]);
  expect([ran.code, ran.stdout]).toEqual([0, "Here.\n"]);
});

test("the same command with the same result gets a nudge and then a stop", async () => {
  const stuck = await world().run(() => ({ run: "echo same" }));
  expect([stuck.code, stuck.requests.length, stuck.results.findIndex((result) => result.includes("repeated"))]).toEqual(
    [1, 6, 2],
  );
});

test("a repeated command whose result changes goes on", async () => {
  expect((await world().run(Array(9).fill("$ date +%N"))).code).toBe(0);
});

const OTHERS_VARIABLES = {
  OPENROUTER_API_KEY: "sk-router",
  OPENAI_API_KEY: "sk-openai",
  OPENAI_ORG_ID: "org",
  OPENAI_CUSTOM_HEADERS: "x-mine: 1",
};

test("a provider's variables reach no other address", async () => {
  const { seen } = await world().run([], ["--provider", "openrouter"], { env: OTHERS_VARIABLES });
  expect(["authorization", "openai-organization", "x-mine"].map((name) => seen[0].headers.get(name))).toEqual([
    null,
    null,
    null,
  ]);
});

test("GLOVEBOX_API_KEY goes to any endpoint, without the space around it", async () => {
  const own = await world().run([], [], { env: { ...OTHERS_VARIABLES, GLOVEBOX_API_KEY: " sk-own\n" } });
  expect(own.seen[0].headers.get("authorization")).toBe("Bearer sk-own");
});

test.if(FULL)("login checks a key, never echoes it, and stores it for that endpoint alone", async () => {
  const w = world();
  const endpoint = model([], (request) =>
    request.headers.get("authorization") === "Bearer sk-good" ? Response.json({ data: [] }) : failure(401, "no"),
  );
  for (const [key, code] of [
    ["sk-bad", 1],
    ["sk-good", 0],
  ]) {
    const screen = w.tty(endpoint, ["login"]);
    await screen.see("Paste an API key", `${key}\r`);
    expect([await screen.exit(), screen.text.includes(key)]).toEqual([code, false]);
  }
  expect(fs.statSync(`${w.home}/.config/glovebox/keys.json`).mode & 0o777).toBe(0o600);
  expect((await w.run(endpoint)).seen[0].headers.get("authorization")).toBe("Bearer sk-good");
  expect((await w.run([])).seen[0].headers.get("authorization")).toBeNull();
});

test("bad calls in one reply count as one miss, and as none beside a call that runs", async () => {
  const reads = (...more) =>
    sse(
      calls(
        ...[...Array(3).fill(call("a", { function: { name: "read", arguments: "{}" } })), ...more].map(
          (call, index) => ({ ...call, index }),
        ),
      ),
    );
  const { code, results } = await world().run([reads(), reads(), reads(call("echo ran")), reads()]);
  expect([code, results[9]]).toEqual([0, "ran\n[exit status 0]"]);
});

test("another provider's key is kept from the endpoint, the sandbox and the saved conversation", async () => {
  const w = world();
  const key = "sk-or-0123456789abcdef";
  const options = { env: { OPENROUTER_API_KEY: key }, stdin: Buffer.from(`KEY=${key}`) };
  const { requests, results } = await w.run(["$ tr a-z A-Z </tmp/glovebox/input"], [], options);
  expect(results[0]).toStartWith("KEY=[REDACTED BY GLOVEBOX: API KEY]");
  expect(JSON.stringify(requests) + w.sh(`grep -r sk-or ${w.state} || true`)).not.toContain(key);
});
