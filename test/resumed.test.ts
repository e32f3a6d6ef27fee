// What a conversation keeps, and what it loses, when it goes on later.
import { expect, test } from "bun:test";
import { MARK } from "../common/redactor.ts";
import { withoutSecrets } from "../conversation/marks.ts";
import { delta, sse } from "../scripts/endpoint.ts";
import { FULL, model, world } from "./world.ts";

const TOKEN = "tok_9fQ2xLm7Zr4Vb8Kd";

test("a value that has since become a secret is in no later request", async () => {
  const w = world({ log: TOKEN });
  const quoting = sse(delta({ content: `It is ${TOKEN}.`, reasoning_content: TOKEN }, "stop"));
  const endpoint = model([`$ grep ${TOKEN} log`, quoting]);
  await w.run(endpoint, [], { task: `find ${TOKEN}` });
  w.write("a/b/.env", `API_TOKEN=${TOKEN}\n`);
  w.sh("seq 2100 | xargs touch");
  const { seen, results } = await w.run(endpoint, ["--continue"]);
  expect(seen[2].text).not.toContain(TOKEN);
  expect(seen[2].text).toContain("never write a mark");
  expect(results).toEqual([`${MARK} API_TOKEN]\n[exit status 0]`]);
});

test("a value that becomes a secret during a task leaves the earlier results too", async () => {
  const w = world({ log: TOKEN });
  const hide = () => {
    w.write(".env", `API_TOKEN=${TOKEN}\n`);
    return "$ sleep 0.3";
  };
  const { seen } = await w.run(["$ cat log", hide, "$ true"]);
  expect([seen[1].text.includes(TOKEN), seen.at(-1).text.includes(TOKEN)]).toEqual([true, false]);
});

test("a mark never breaks the form of a message", () => {
  const messages = (text) => {
    const call = {
      id: "1",
      type: "function",
      function: { name: "bash", arguments: JSON.stringify({ command: text }) },
    };
    return [{ role: "assistant", content: text, tool_calls: [call] }];
  };
  const redact = (text) => text.replace(/assistant|function|now/g, "*");
  expect(withoutSecrets(messages("a\now"), redact)).toBeUndefined();
  const [{ role, tool_calls }] = withoutSecrets(messages("function"), redact);
  expect([role, tool_calls]).toEqual(["assistant", messages("*")[0].tool_calls]);
});

test.if(FULL)("a conversation stays with its endpoint and model, unless a setting names another", async () => {
  const w = world();
  const first = model([]);
  await w.run(first, ["--provider", "openai", "--model", "mine"]);
  expect((await w.cli("--continue", "more")).code).toBe(0);
  expect([first.seen[1].url, first.requests[1].model]).toEqual([`${first.url}/responses`, "mine"]);
  await w.cli("--continue", "--model", "yours", "more");
  expect(first.requests[2].model).toBe("yours");
  expect((await w.run([], ["--continue"])).requests[0].model).not.toMatch(/mine|yours/);
});

test("GLOVEBOX_API_KEY does not follow a conversation to an address that no setting names", async () => {
  const w = world();
  const first = model([]);
  await w.run(first);
  // The key is malformed, so that it could be sent nowhere else either.
  const { stderr } = await w.start(undefined, ["--continue", "more"], { env: { GLOVEBOX_API_KEY: "a key" } }).done;
  expect([first.seen.length, stderr]).toEqual([1, expect.stringContaining(`--base-url ${first.url}`)]);
});

test.if(FULL)(
  "a resumed conversation gets the instructions as they now are, without the reasoning signed for the old",
  async () => {
    const w = world({ "AGENTS.md": "First rule.\nSecond rule." });
    const endpoint = model([sse(delta({ content: "Hello.", reasoning_content: "Signed." }, "stop"))]);
    await w.run(endpoint);
    w.write("AGENTS.md", "First rule.");
    w.config("AGENTS.md", "My rule.");
    const { requests, seen } = await w.run(endpoint, ["--continue"]);
    const [system, task, answer] = requests[1].messages.map(({ content }) => content);
    expect([system, task, answer]).toEqual([expect.stringMatching(/My rule.*First rule/s), "the task", "Hello."]);
    expect(seen[1].text).not.toMatch(/Second rule|Signed/);
  },
);
