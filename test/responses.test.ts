// OpenAI's Responses API, over real HTTP.
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { isJsonObject } from "../providers/json.ts";
import { ResponsesReader } from "../providers/responses.ts";
import { delta, events, frame, items, sse, stream } from "../scripts/endpoint.ts";
import { FULL, world } from "./world.ts";

const OPENAI = ["--provider", "openai"];
const thought = (id) => ({ type: "reasoning", id, summary: [], encrypted_content: `sealed ${id}` });
const said = (text, phase) => ({ type: "message", id: "msg_1", content: [{ type: "output_text", text }], phase });
const called = (command, call_id = "call_a") => ({
  type: "function_call",
  id: "fc_1",
  call_id,
  name: "bash",
  arguments: JSON.stringify({ command }),
});
const failed = (code, message) => events({ type: "response.failed", response: { error: { code, message } } });

test("the answer is the final message alone, and usage is summed over the steps", async () => {
  const usage = { input_tokens: 1000, input_tokens_details: { cached_tokens: 800 }, output_tokens: 10 };
  const script = [
    items([said("Looking.", "commentary"), called("echo hi")], { usage }),
    items([said("Nearly.", "commentary"), said("It says hi.", "final_answer")], { usage }),
  ];
  const { stdout } = await world().run(script, [...OPENAI, "--json"]);
  expect(Bun.JSONL.parse(stdout).at(-1)).toMatchObject({
    answer: "It says hi.",
    usage: { input: 2000, cached: 1600, output: 20, cost: null },
  });
});

test("a request asks that nothing be stored, and for the reasoning to come back", async () => {
  const first = await world().run([], [...OPENAI, "--effort", "high"]);
  expect(first.seen[0].url).toEndWith("/v1/responses");
  expect(first.requests[0]).toMatchObject({
    model: "gpt-6.2-sol",
    stream: true,
    store: false,
    include: ["reasoning.encrypted_content"],
    reasoning: { effort: "high" },
    tools: [{ type: "function", name: "bash", strict: false, parameters: { required: ["command"] } }],
  });
});

test("each item goes back in its place, also after --continue", async () => {
  const w = world();
  const reply = items([thought("rs_1"), said("Looking.", "commentary"), thought("rs_2"), called("echo hi")]);
  const first = await w.run([reply], OPENAI);
  const second = await w.run([], [...OPENAI, "--continue"]);
  for (const { input } of [first.requests[1], second.requests[0]]) {
    expect(input.slice(1, 7)).toEqual([
      { role: "user", content: "the task" },
      thought("rs_1"),
      { type: "message", role: "assistant", content: "Looking.", phase: "commentary" },
      thought("rs_2"),
      { ...called("echo hi"), id: undefined },
      { type: "function_call_output", call_id: "call_a", output: "hi\n[exit status 0]" },
    ]);
  }
});

test.if(FULL)(
  "a conversation changes provider both ways, under one model name, and no reasoning crosses over",
  async () => {
    const w = world();
    const run = (provider, script, ...more) => w.run(script, ["--provider", provider, "--model", "m", ...more]);
    const call = { id: "functions.bash:0", function: { name: "bash", arguments: '{"command":"echo 1"}' } };
    await run("deepseek", [sse(delta({ reasoning_content: "private", tool_calls: [call] }))]);
    const openai = await run("openai", [items([thought("rs_1"), called("echo 2")])], "--continue");
    const [asked, answered] = openai.requests[0].input.slice(2);
    expect(asked).toMatchObject({ type: "function_call", name: "bash", call_id: expect.stringMatching(/^\w+$/) });
    expect(answered).toEqual({ type: "function_call_output", call_id: asked.call_id, output: "1\n[exit status 0]" });
    const back = await run("anthropic", [], "--continue");
    expect(back.results).toEqual(["1\n[exit status 0]", "2\n[exit status 0]"]);
    expect(openai.seen[0].text + back.seen[0].text).not.toMatch(/private|sealed|"output":\[/);
  },
);

test("a stream that fails or breaks off is retried, and its call never runs", async () => {
  const w = world();
  const half = frame({ type: "response.output_item.done", item: called("touch ran") });
  const ran = await w.run(
    [
      stream(`${half}data: [DONE]\n\n`),
      failed("rate_limit_exceeded", "Please try again in 20ms."),
      events({ type: "error", code: "server_error", message: "Sorry; retry in 0.1s" }),
    ],
    [...OPENAI, "--yes"],
  );
  expect([ran.code, ran.requests.length, w.has("ran")]).toEqual([0, 4, false]);
});

test.each([
  ["a refusal", () => items([{ type: "message", content: [{ type: "refusal", refusal: "No" }] }]), "refused: No"],
  ["a filter", () => items([], { status: "incomplete", incomplete_details: { reason: "content_filter" } }), "filter"],
  ["a rejected prompt", () => failed("invalid_prompt", "Flagged"), "refused the request"],
  ["an overflow", () => failed("context_length_exceeded", "Your input exceeds the context window"), "too long"],
  ["a proxy without the API", () => new Response("Not Found", { status: 404 }), "--provider other"],
])("%s ends the task with its cause", async (_, reply, message) => {
  const ran = await world().run(reply, OPENAI);
  expect([ran.code, ran.requests.length, ran.stderr]).toEqual([1, 1, expect.stringContaining(message)]);
});

test("commentary is no answer", async () => {
  const ran = await world().run([items([said("I will look.", "commentary")]), "Here."], OPENAI);
  expect(ran.stdout).toBe("Here.\n");
});

test("a reply that is cut off goes on without its last reasoning", async () => {
  const cutOff = { status: "incomplete", incomplete_details: { reason: "max_output_tokens" } };
  const ran = await world().run([items([said("One, "), thought("rs_1")], cutOff), "two."], OPENAI);
  expect([ran.stdout, ran.seen[1].text.includes("rs_1")]).toEqual(["One, two.\n", false]);
});

test("an account that gets no summaries keeps its effort", async () => {
  const error = { message: "Your organization must be verified", param: "reasoning.summary" };
  const flags = [...OPENAI, "--effort", "low", "--show-reasoning"];
  const { requests } = await world().run([Response.json({ error }, { status: 400 })], flags);
  expect(requests.map(({ reasoning }) => reasoning)).toEqual([{ effort: "low", summary: "auto" }, { effort: "low" }]);
});

test("reasoning that can no longer be decrypted is dropped", async () => {
  const error = { message: "It could not be verified", code: "invalid_encrypted_content" };
  const script = [items([thought("rs_1"), called("true")]), Response.json({ error }, { status: 400 })];
  const { code, seen } = await world().run(script, OPENAI);
  expect([code, seen.map(({ text }) => text.includes("sealed"))]).toEqual([0, [false, true, false]]);
});

function read(all) {
  const shown = [];
  const reader = new ResponsesReader((event) => shown.push(event));
  for (const event of all) reader.add(event);
  return { ...reader.build(new Set(["used"])), shown };
}
const SEEDED = { seed: 1, numRuns: 500 };

test("calls and text come out as they went in, whichever events carry them", () => {
  const item = fc.oneof(
    fc.string({ minLength: 1 }).map((text) => said(text)),
    fc.tuple(fc.string(), fc.constantFrom("", "used", "a", "b")).map(([command, id]) => called(command, id)),
    fc.constant(thought("rs")),
  );
  const property = fc.property(fc.array(item), fc.constantFrom("done", "end", "both"), (output, where) => {
    const done = where === "end" ? [] : output.map((item) => ({ type: "response.output_item.done", item }));
    const end = { type: "response.completed", response: { output: where === "done" ? [] : output } };
    const { content, tool_calls = [] } = read([...done, end]).message;
    expect(tool_calls.map((call) => call.function.arguments)).toEqual(output.flatMap((item) => item.arguments ?? []));
    expect(new Set(["used", "", ...tool_calls.map(({ id }) => id)]).size).toBe(tool_calls.length + 2);
    expect(content ?? "").toBe(output.flatMap((item) => item.content?.[0].text ?? []).join("\n\n"));
  });
  fc.assert(property, SEEDED);
});

test("events of any shape give a reply that can be sent back", () => {
  const junk = fc.jsonValue({ maxDepth: 2 });
  const or = (value) => fc.oneof({ arbitrary: value, weight: 3 }, { arbitrary: junk, weight: 1 });
  const some = (fields) => or(fc.record(fields, { requiredKeys: [] }));
  const word = or(fc.string({ unit: "binary" }));
  const parts = or(fc.array(some({ text: word, refusal: word })));
  const item = some({
    type: fc.constantFrom("message", "function_call", "reasoning", "web_search_call"),
    ...Object.fromEntries(["id", "call_id", "name", "arguments", "encrypted_content", "phase"].map((f) => [f, word])),
    content: parts,
    summary: parts,
  });
  const names = ["output_item.added", "output_item.done", "output_text.delta", "reasoning_summary_text.delta"];
  const event = some({
    type: fc.constantFrom(...[...names, "completed", "incomplete"].map((name) => `response.${name}`)),
    delta: word,
    item,
    response: some({ output: or(fc.array(item)), usage: some({ input_tokens: junk }), incomplete_details: junk }),
  });
  const property = fc.property(fc.array(event), (all) => {
    const { message, usage, shown } = read(all);
    const { tool_calls = [], output } = message;
    for (const { id, function: call } of tool_calls)
      expect([!!id, /^[\w-]{1,64}$/.test(call.name), isJsonObject(call.arguments)]).toEqual([true, true, true]);
    expect(output.filter(({ type }) => type === "function_call")).toHaveLength(tool_calls.length);
    expect(output.at(-1)?.type).not.toBe("reasoning");
    expect(usage?.input ?? 0).toBeGreaterThanOrEqual(0);
    for (const { text } of shown) expect(text).toBeString();
  });
  fc.assert(property, { ...SEEDED, numRuns: 300 });
});
