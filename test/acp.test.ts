import { expect, test } from "bun:test";
import * as acp from "@agentclientprotocol/sdk";
import { BIN, FULL, later, leftovers, model, ROOT, serve, until, world } from "./world.ts";

async function editor(w, endpoint, answers = [], flags = []) {
  const child = Bun.spawn([BIN, "acp", "--base-url", endpoint.url, ...flags], {
    cwd: w.home,
    env: w.env,
    stdin: "pipe",
  });
  later(() => child.kill("SIGKILL"));
  const [updates, questions] = [[], []];
  const input = new WritableStream({ write: (bytes) => void child.stdin.write(bytes) });
  const { agent } = acp
    .client({ name: "test" })
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("session/request_permission", async ({ params }) => {
      questions.push(params.toolCall);
      return { outcome: { outcome: "selected", optionId: await answers.shift() } };
    })
    .connect(acp.ndJsonStream(input, child.stdout));
  await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
  const said = (kind) =>
    updates.flatMap((update) => (update.sessionUpdate === kind ? update.content.text : [])).join("");
  return { child, agent, updates, questions, said, where: { cwd: w.root, mcpServers: [] } };
}
const text = (text) => ({ type: "text", text });

test("an editor gets text, commands, diffs and questions, and can load the conversation again", async () => {
  const w = world({ a: "old\n", b: "linked", ".env": "hunter2" });
  const host = `host.docker.internal:${serve(() => new Response("fetched")).port}`;
  const endpoint = model(["$ echo new >a; echo printed", `$ curl -s ${host}; touch c`, "All done."]);
  const first = await editor(w, endpoint, ["yes", "yes", "no", "yes", "yes"], ["--max-steps", "2"]);
  const { sessionId } = await first.agent.request("session/new", first.where);
  const resource = (name, text) => ({ type: "resource", resource: { uri: `file://${w.root}/${name}`, text } });
  const prompt = [
    text("change it"),
    resource("a#L1:1", `selected${"x".repeat(99_000)}`),
    resource(".env", "hunter2"),
    { type: "resource_link", name: "b", uri: `file://${w.root}/b` },
  ];
  expect(await first.agent.request("session/prompt", { sessionId, prompt })).toEqual({ stopReason: "end_turn" });
  expect(endpoint.requests[0].messages[1].content).toMatch(
    /^(?!.*hunter2).*linked.*path="\S+\/project\/a" lines="1:1">\nselected.*bytes omitted/s,
  );
  expect(first.said("agent_message_chunk")).toMatch(/only its start and end.*All done\./s);
  expect(first.questions.map(({ title }) => title)).toEqual(["Apply?", `Allow ${host}?`, "Apply?", "Continue?"]);
  expect(first.questions[0].content).toContainEqual({
    type: "diff",
    path: w.at("a"),
    oldText: "old\n",
    newText: "new\n",
  });
  expect(JSON.stringify(first.updates.find(({ status }) => status === "completed"))).toContain("printed");
  expect([w.read("a"), w.has("c")]).toEqual(["new\n", false]);
  await first.agent.request("session/prompt", { sessionId, prompt: [text("/undo")] });
  expect(w.read("a")).toBe("old\n");
  first.child.stdin.end();
  expect([await first.child.exited, await leftovers(first.child.pid)]).toEqual([0, []]);

  const second = await editor(w, endpoint);
  await second.agent.request("session/load", { ...second.where, sessionId });
  expect([second.said("user_message_chunk"), second.said("agent_message_chunk")]).toEqual([
    'change it @"b"',
    "All done.",
  ]);
  await second.agent.request("session/prompt", { sessionId, prompt: [text("more")] });
  expect(endpoint.results).toHaveLength(2);
  second.child.stdin.end();
  await second.child.exited;
});

test("a loaded conversation shows what was typed during its tasks", async () => {
  const w = world();
  const endpoint = model(["$ echo begun; sleep 1.5"]);
  const screen = w.tty(endpoint, ["go"]);
  await screen.see("│ begun", "and this\r");
  await screen.exit();
  const { agent, where, said, child } = await editor(w, endpoint);
  const [sessionId] = /\b[\da-f]{8}\b/.exec((await w.cli("list")).stdout);
  await agent.request("session/load", { ...where, sessionId });
  expect(said("user_message_chunk")).toBe("goand this");
  child.stdin.end();
  await child.exited;
});

test("a loaded conversation shows how each command ended", async () => {
  const w = world();
  await w.run(["$ true", "$ false"]);
  const { agent, where, updates } = await editor(w, model([]));
  const [sessionId] = (await w.cli("list")).stdout.split(" ");
  await agent.request("session/load", { ...where, sessionId });
  const ends = updates.filter(({ sessionUpdate }) => sessionUpdate === "tool_call_update");
  expect(ends.map(({ status }) => status)).toEqual(["completed", "failed"]);
});

test("cancel stops the command, and the conversation can go on", async () => {
  const w = world();
  const { agent, where, updates, child } = await editor(w, model(["$ echo begun; sleep 60", "Fine."]));
  const { sessionId } = await agent.request("session/new", where);
  const turn = agent.request("session/prompt", { sessionId, prompt: [text("wait")] });
  await until(() => updates.some((update) => update.sessionUpdate === "tool_call_update"));
  await agent.notify("session/cancel", { sessionId });
  expect(await turn).toEqual({ stopReason: "cancelled" });
  expect(await agent.request("session/prompt", { sessionId, prompt: [text("again")] })).toEqual({
    stopReason: "end_turn",
  });
  child.stdin.end();
  await child.exited;
});

test("a failure carries its reason", async () => {
  const { agent, where, child } = await editor(world(), model([new Response("{}", { status: 401 })]));
  const { sessionId } = await agent.request("session/new", where);
  await expect(agent.request("session/prompt", { sessionId, prompt: [text("go")] })).rejects.toThrow(
    "needs an API key",
  );
  child.stdin.end();
  await child.exited;
});

test.if(FULL)("acpx, a client that others wrote, does a task", async () => {
  const w = world({ a: "old\n" });
  const agent = `${BIN} acp --base-url ${model(["$ echo new >a", "Changed it."]).url}`;
  const ran = await w.start(undefined, ["--agent", agent, "--approve-all", "exec", "change it"], {
    bin: [process.execPath, `${ROOT}/node_modules/.bin/acpx`],
  }).done;
  expect([ran.code, ran.stdout.includes("Changed it."), w.read("a")]).toEqual([0, true, "new\n"]);
});

test.if(FULL)(
  "files that the user names keep their places, in a task and in a command, through a linked folder too",
  async () => {
    const w = world({ "a b": "old", c: "old" });
    w.sh("ln -s project ../link");
    const endpoint = model(["$ echo new | tee 'a b' c"]);
    const { agent, where, child } = await editor(w, endpoint, ["yes"], ["--scratch"]);
    const { sessionId } = await agent.request("session/new", { ...where, cwd: `${w.home}/link` });
    const file = (name) => ({
      type: "resource",
      resource: { uri: `file://${w.home}/link/${encodeURI(name)}`, text: "old" },
    });
    await agent.request("session/prompt", {
      sessionId,
      prompt: [text("Copy "), file("a b"), text(" over "), file("c")],
    });
    expect(endpoint.requests[0].messages[1].content).toStartWith(`Copy "a b" over "c"\n\n<file path="${w.root}/a b">`);
    await agent.request("session/prompt", { sessionId, prompt: [text("/apply "), file("a b")] });
    expect([w.read("a b"), w.read("c")]).toEqual(["new\n", "old"]);
    await agent.request("session/close", { sessionId });
    expect([await leftovers(child.pid), (await w.cli("discard", "--yes")).code]).toEqual([[], 0]);
  },
);

test("a summary can be cancelled, and a shortened conversation loads whole", async () => {
  let summaries = 0;
  const endpoint = model(({ tools }) =>
    tools ? "word ".repeat(900) : summaries++ ? "summary" : new Promise(() => {}),
  );
  const { agent, where, updates, said, child } = await editor(world(), endpoint);
  const { sessionId } = await agent.request("session/new", where);
  const say = (words) => agent.request("session/prompt", { sessionId, prompt: [text(words)] });
  for (const task of "abcd") await say(task);
  const turn = say("/compact");
  await until(() => summaries);
  await agent.notify("session/cancel", { sessionId });
  expect(await turn).toEqual({ stopReason: "cancelled" });
  await say("/compact");
  expect(said("agent_message_chunk")).toContain("Shortened");
  updates.length = 0;
  await agent.request("session/load", { ...where, sessionId });
  expect(said("user_message_chunk")).toBe("abcd");
  child.stdin.end();
  await child.exited;
});

test("an editor can pick file by file, and say yes to all", async () => {
  const w = world();
  const endpoint = model(["$ touch a b", "$ touch c", "$ touch d"]);
  const { agent, where, questions, child } = await editor(w, endpoint, ["pick", "no", "yes", "all"]);
  const { sessionId } = await agent.request("session/new", where);
  await agent.request("session/prompt", { sessionId, prompt: [text("go")] });
  expect([Object.keys(w.tree()).sort(), questions.length]).toEqual([["b", "c", "d"], 4]);
  child.stdin.end();
  await child.exited;
});

test.if(FULL)("an editor is asked about a share, and gets another folder's changes by their full paths", async () => {
  const w = world({ "../docs/d": "old\n", "../ref/r": "new\n" });
  const endpoint = model(["$ share ~/docs", "$ share ~/ref", "$ cp ~/ref/r ~/docs/d; touch ~/ref/x"]);
  const { agent, where, questions } = await editor(w, endpoint, ["yes", "read-only", "yes"]);
  const { sessionId } = await agent.request("session/new", where);
  await agent.request("session/prompt", { sessionId, prompt: [text("copy it")] });
  expect(questions.map(({ title }) => title)).toEqual([`Share ${w.home}/docs?`, `Share ${w.home}/ref?`, "Apply?"]);
  expect(questions[2].content).toContainEqual({
    type: "diff",
    path: w.at("../docs/d"),
    oldText: "old\n",
    newText: "new\n",
  });
  expect([w.read("../docs/d"), w.has("../ref/x")]).toEqual(["new\n", false]);
});

test("the question of /undo is settled by a no, and does not hold up closing", async () => {
  const w = world();
  const answers = ["yes", "no", new Promise(() => {})];
  const { agent, where, updates, questions } = await editor(w, model(["$ touch a"]), answers);
  const { sessionId } = await agent.request("session/new", where);
  const say = (words) => agent.request("session/prompt", { sessionId, prompt: [text(words)] });
  await say("go");
  await say("/undo");
  await until(() => updates.at(-1).title === "Changes left as they were");
  const turn = say("/undo");
  await until(() => questions.length === 3);
  await agent.request("session/close", { sessionId });
  expect([await turn, w.has("a")]).toEqual([{ stopReason: "cancelled" }, true]);
});

test("a link to the project's own folder names it", async () => {
  const [w, endpoint] = [world(), model([])];
  const { agent, where } = await editor(w, endpoint);
  const { sessionId } = await agent.request("session/new", where);
  const prompt = [text("explain"), { type: "resource_link", name: "project", uri: `file://${w.root}` }];
  await agent.request("session/prompt", { sessionId, prompt });
  expect(endpoint.requests[0].messages[1].content).toStartWith('explain @"."');
});

test("a name in a notice reads as it is once the editor has rendered it", async () => {
  const { agent, where, said } = await editor(world(), model([]));
  const { sessionId } = await agent.request("session/new", where);
  const name = "pkg/__init__.py,`a[0]`,*b*";
  await agent.request("session/prompt", { sessionId, prompt: [text(`/model ${name}`)] });
  expect(Bun.markdown.html(said("agent_message_chunk"))).toContain(`The model is ${name}.`);
});

test("an editor hears of a new session before any update for it", async () => {
  const w = world();
  const { agent, updates, said } = await editor(w, model([]));
  await agent.request("session/new", { cwd: w.home, mcpServers: [] });
  expect(updates).toEqual([]);
  await until(() => said("agent_message_chunk").includes("starts empty"));
});
