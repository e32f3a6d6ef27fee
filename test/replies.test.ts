// What counts as an answer, and what endpoints do besides answering.
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { OPTIONS } from "../config/options.ts";
import { idleTimeoutOf } from "../config/providers.ts";
import { toFault } from "../providers/faults.ts";
import { whyUnfinished } from "../providers/finish.ts";
import { ReplyBuilder } from "../providers/reply.ts";
import { lookUpWindow } from "../providers/window.ts";
import { delta, sse } from "../scripts/endpoint.ts";
import { FULL, model, world } from "./world.ts";

function read(contents, finish = "stop") {
  const shown = { text: "", reasoning: "" };
  const builder = new ReplyBuilder(({ type, text }) => {
    shown[type] += text;
  });
  for (const content of contents) builder.add(delta({ content }));
  builder.add(delta({}, finish));
  return { ...builder.build(new Set()), shown };
}
const CALL = '{"name": "bash", "arguments": {"command": "ls"}}';

test.each([
  `Let me look.\n<tool_call>\n${CALL}\n</tool_call>`,
  "<tool_call>bash\n<arg_key>command</arg_key>",
  "<function=bash>\n<parameter=command>ls</parameter>",
  '<function_calls>\n<invoke name="bash">',
  '[TOOL_CALLS]bash{"command":"ls"}',
  "<｜tool▁calls▁begin｜>bash",
  "<|channel|>commentary to=functions.bash",
  CALL,
  `I will run:\n\`\`\`xml\n<tool_call>${CALL}</tool_call>\n\`\`\``,
  'I will look.\n```tool_code\nbash(command="ls")\n```',
  `I will run:\n\`\`\`json\n${CALL}\n\`\`\``,
  `\`\`\`xml\n<tool_call>${CALL}</tool_call>\n\`\`\``,
])("%j is a call written as text", (text) => expect(whyUnfinished(read([text]))).toBe("callAsText"));

test.each([
  "The parser looks for `<tool_call>{` and fails.",
  "It strips <tool_call> tags from the text.",
  `The format is:\n\`\`\`\n<tool_call>${CALL}</tool_call>\n\`\`\`\nThat is all.`,
  '{"name": "bash", "version": "5.2"}',
  "Use a <think> tag, closed by </think>.",
  "<th",
])("%j is an answer", (text) => {
  const reply = read([...text]);
  expect([whyUnfinished(reply), reply.message.content]).toEqual([undefined, text]);
});

test.each([
  ["STOP", undefined],
  ["end_turn", undefined],
  [null, undefined],
  ["model_length", "cutOff"],
  ["tool_calls", "stoppedEarly"],
  ["MALFORMED_FUNCTION_CALL", "stoppedEarly"],
])("the finish reason %s", (finish, why) => expect(whyUnfinished(read(["Text."], finish))).toBe(why));

test("neither an interrupted reply nor a call as text ends the task, or is part of its answer", async () => {
  const interrupted = sse(delta({ content: "Half" }, "insufficient_system_resource"));
  const ran = await world().run([interrupted, `<tool_call>${CALL}</tool_call>`, "Whole."]);
  expect([ran.code, ran.stdout]).toEqual([0, "Whole.\n"]);
  expect(ran.requests[2].messages.at(-1).content).toContain("Nothing was run");
});

test("think tags hold reasoning, wherever the deltas are split", () => {
  const text = "\n<think>Is 1 < 2? 🤔 </thin Yes.</think>\n\nIt is <think>.";
  const property = fc.property(fc.uniqueArray(fc.nat(text.length), { maxLength: 30 }), (cuts) => {
    const ends = [0, ...cuts.sort((a, b) => a - b)];
    const { message, shown } = read(ends.map((from, n) => text.slice(from, ends[n + 1])));
    expect(shown).toEqual({ reasoning: "Is 1 < 2? 🤔 </thin Yes.", text: "It is <think>." });
    expect(message.content).toBe(shown.text);
  });
  fc.assert(property, { seed: 1 });
});

test("reasoning with only one of its tags is no answer", () => {
  expect(whyUnfinished(read(["<think>Hm"]))).toBe("empty");
  expect(read(["Hm.\n</think>\n\nYes."]).message.content).toBe("Yes.");
});

test.each([
  ["<think>Hm.</think>\n\n    code", "    code"],
  ["Hm.\n</think>\n\n    code", "    code"],
  ["<think>Hm.</think> Yes.", "Yes."],
  ["<think>Hm.</think>\n\n", null],
])("the answer of %j is %j", (text, answer) => {
  expect(read([...text]).message.content).toBe(answer);
});

test("content may be a list of parts", () => {
  const thinking = { type: "thinking", thinking: [{ type: "text", text: "Hm." }] };
  const { message, shown } = read([[thinking], [{ type: "text", text: "One" }, { type: "image_url" }], ", two."]);
  expect([message.content, shown.reasoning]).toEqual(["One, two.", "Hm."]);
});

const faultOf = (status, error) => toFault({ status, error }, { baseUrl: "http://x", provider: "other", model: "m" });

test.each([
  [[{ error: { code: 429, message: "Quota", details: [{ retryDelay: "52s" }] } }], 52],
  [{ message: "Rate limit reached. Please try again in 1m30.5s." }, 90.5],
  [{ message: "Please try again in 250ms." }, 0.25],
  [{ message: "Please retry after 52 seconds." }, 52],
  [{ message: "Slow down" }, undefined],
])("the wait in %j is kept to", (error, wait) => expect(faultOf(429, error)).toMatchObject({ action: "retry", wait }));

test.each([413, 429])("a %d for a request above a minute's allowance shortens it", (status) => {
  const message = "Request too large for m on tokens per minute (TPM): Limit 6000, Requested 9000";
  expect(faultOf(status, { message, code: "rate_limit_exceeded" })).toMatchObject({ action: "shorten", window: 6000 });
});

test("a request that leaves no room for the reply is shortened", () => {
  const message = "input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000";
  expect(faultOf(400, { message }).action).toBe("shorten");
});

test("Ollama's silence is no stall, unless the user sets a limit", () => {
  const ollama = { provider: "ollama", baseUrl: "http://gpu:11434/v1" };
  expect([idleTimeoutOf(ollama), idleTimeoutOf({ ...ollama, idleTimeout: 5 })]).toEqual([Infinity, 5]);
});

test("a model that Ollama does not list has the usual window", async () => {
  const endpoint = { provider: "ollama", baseUrl: "http://x/v1", model: "big" };
  expect(await lookUpWindow(async () => ({ models: [] }), endpoint)).toBe(128_000);
  expect(await lookUpWindow(async () => ({ models: [] }), { ...endpoint, contextWindow: 256_000 })).toBe(256_000);
});

test("a model that Ollama does not list is not shortened or warned of", async () => {
  const listing = model(["$ seq 3000", "$ seq 3001"], () => Response.json({ models: [] }));
  const ran = await world().run(listing, ["--provider", "ollama", "--model", "big"]);
  expect([ran.code, /Shortened|OLLAMA_CONTEXT/.test(ran.stderr)]).toEqual([0, false]);
});

test("a query in the base URL goes after the path of every request", async () => {
  const asked = [];
  const endpoint = model(["$ seq 3000"], ({ url }) => Response.json(asked.push(url)));
  const ran = await world().run(endpoint, ["--base-url", `${endpoint.url}/chat/completions?api-version=1`]);
  expect([ran.seen[0].url, ...asked]).toEqual(
    ["chat/completions", "models"].map((path) => `${endpoint.url}/${path}?api-version=1`),
  );
});

test("a slash is taken from the end of a base URL's path, and not from its query", () => {
  expect(OPTIONS.baseUrl.kind.parse("http://x/v1/?a=b/")).toBe("http://x/v1?a=b/");
});

test.if(FULL)("a task can follow a stopped one where a user's message may not follow a result", async () => {
  const w = world();
  await w.run(["$ true"], ["--max-steps", "1"]);
  const strict = ({ messages }) =>
    messages.some(({ role }, n) => role === "user" && messages[n - 1].role === "tool")
      ? Response.json({ message: "Unexpected role 'user' after role 'tool'" }, { status: 400 })
      : "Fine.";
  expect((await w.run(strict, ["--continue"])).stdout).toBe("Fine.\n");
});

test.if(FULL)("that an endpoint reports no price is said once", async () => {
  const [w, endpoint] = [world(), model(() => sse(delta({ content: "Hi." }, "stop")))];
  const runs = [await w.run(endpoint), await w.run(endpoint)];
  expect(runs.map(({ stderr }) => stderr.includes("no price, so only the step limit applies"))).toEqual([true, false]);
});

test.if(FULL)("the model is told when a program reads its answer, and when that changes", async () => {
  const w = world();
  expect((await w.run([])).requests[0].messages[0].content).toContain("A program reads");
  const [fresh, resumed] = [model([]), model([])];
  await w.tty(resumed, ["--continue", "go"]).exit();
  await w.tty(fresh, ["go"]).exit();
  expect(resumed.requests[0].messages.at(-1).content).toContain("A person reads");
  expect(fresh.seen[0].text).not.toContain("reads your");
  expect((await w.run([], ["--continue"])).requests[0].messages.at(-1).content).toContain("A program reads");
});

test.if(FULL)("instructions, attachments and settings in UTF-16 read like clean ones", async () => {
  const utf16 = (text) => Buffer.from(`\ufeff${text}\r\n`, "utf16le");
  const w = world({ "AGENTS.md": utf16("A rüle"), notes: utf16(`${"long ".repeat(1e6)}note`) });
  w.config("AGENTS.md", utf16("My own"));
  w.config("config.toml", utf16('model = "mine"'));
  const [{ model, messages }] = (await w.run([], [], { task: "see @notes" })).requests;
  expect(messages[0].content).toContain("AGENTS.md:\nMy own\n\nInstructions from AGENTS.md:\nA rüle\n");
  expect([model, messages[1].content]).toEqual(["mine", expect.stringContaining("long note\n</file>")]);
});

test.if(FULL)("instructions that are not text get a notice, and are not sent", async () => {
  const binary = Buffer.from("A rule", "utf16le");
  const w = world({ "AGENTS.md": binary });
  w.config("AGENTS.md", binary);
  const { stderr, seen } = await w.run([]);
  expect(stderr).toMatch(/the user's AGENTS.md: it is not UTF-8.*given AGENTS.md: it is not UTF-8/s);
  expect(seen[0].text).not.toContain("Instructions from");
});

test("a connection that is reset is retried, and named in plain words", () => {
  const reset = Object.assign(new Error("For more information, pass `verbose: true`"), { code: "ECONNRESET" });
  for (const thrown of [reset, new Error("Connection error.", { cause: reset })]) {
    const { message, action } = toFault(thrown, { baseUrl: "http://127.0.0.1:1/v1", provider: "other" });
    expect([message, action]).toEqual(["The connection to 127.0.0.1:1 broke off", "retry"]);
  }
});
