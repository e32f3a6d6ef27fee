import { expect, test } from "bun:test";
import * as acp from "@agentclientprotocol/sdk";
import { BIN, FULL, later, model, until, world } from "./world.ts";

const CHECK = "grep -q right a || { echo 'a is wrong'; exit 7; }";
const eventsOf = ({ stdout }) => Bun.JSONL.parse(stdout);

test("a failed check goes to the model, and --yes applies nothing until it passes", async () => {
  const w = world({ a: "old" });
  const seen = [];
  const look = (reply) => () => {
    seen.push(w.read("a"));
    return reply;
  };
  const script = ["$ echo wrong >a", look("First."), look("$ echo right >a"), look("Second.")];
  const ran = await w.run(script, ["--yes", "--json", "--check", CHECK]);
  expect([ran.code, seen, w.read("a")]).toEqual([0, ["old", "old", "old"], "right\n"]);
  expect(ran.requests[0].messages.at(-1).content).toContain(CHECK);
  expect(ran.requests[2].messages.at(-1).content).toEndWith("a is wrong\n[exit status 7]");
  const events = eventsOf(ran);
  expect(events.filter(({ type, check }) => type === "command" && check)).toMatchObject([
    { command: CHECK },
    { command: CHECK },
  ]);
  expect(events.at(-1)).toMatchObject({ answer: "Second.", applied: 1, check: { command: CHECK, passed: true } });
});

test("if the check never passes, the changes wait and the task fails", async () => {
  const w = world({ a: "old" });
  const { code, stdout, stderr } = await w.run(["$ echo wrong >a"], ["--yes", "--check", CHECK]);
  expect([code, stdout, w.read("a")]).toEqual([1, "", "old"]);
  expect(stderr).toMatch(/check still fails.*check not passed.*1 change waiting/s);
  expect((await w.cli("list")).stdout).toMatch(/failed .*\[check not passed\] \[1 waiting\]/);
});

test("a conversation goes on under a check that has yet to pass, so --yes still applies nothing", async () => {
  const w = world({ a: "old" });
  await w.run(["$ echo wrong >a"], ["--yes", "--check", CHECK]);
  const { code, stderr } = await w.run(["$ touch b"], ["--continue", "--yes"]);
  expect([code, w.tree()]).toEqual([1, { a: "644 old" }]);
  expect(stderr).toContain("has yet to pass");
});

test.if(FULL)("the check of a killed run is kept too", async () => {
  const w = world({ a: "old" });
  const endpoint = model(["$ echo wrong >a", () => new Promise(() => {})]);
  const { child, done } = w.start(endpoint, ["--yes", "--check", CHECK, "go"]);
  await until(() => endpoint.seen.length === 2);
  child.kill("SIGKILL");
  await done;
  expect([(await w.run([], ["--continue", "--yes"])).code, w.read("a")]).toEqual([1, "old"]);
});

test.if(FULL)("a check that has passed is not kept", async () => {
  const w = world({ a: "old" });
  await w.run(["$ echo right >a"], ["--yes", "--check", CHECK]);
  const { code } = await w.run(["$ echo other >a"], ["--continue", "--yes"]);
  expect([code, w.read("a")]).toEqual([0, "other\n"]);
});

test.if(FULL)("--check replaces the check that a conversation has kept", async () => {
  const w = world({ a: "old" });
  await w.run(["$ echo wrong >a"], ["--yes", "--check", CHECK]);
  const { code } = await w.run([], ["--continue", "--yes", "--check", "true"]);
  expect([code, w.read("a")]).toEqual([0, "wrong\n"]);
});

test("a check with a secret is not stored, and has to be given again", async () => {
  const w = world({ ".env": "API_TOKEN=tok9a8b7c6d5e4f3a2b\n" });
  await w.run([], ["--check", "false tok9a8b7c6d5e4f3a2b"]);
  expect(w.sh(`grep -r tok9a8 ${w.state}/projects || true`)).toBe("");
  expect(await w.run([], ["--continue"])).toMatchObject({ code: 2, stderr: expect.stringContaining("--check again") });
});

test.if(FULL)("the model is not told that a check failed which the user interrupted", async () => {
  const w = world();
  const screen = w.tty([], ["--check", "echo begun; sleep 60", "go"]);
  await screen.see("│ begun", "\x03");
  await screen.exit();
  const { seen } = await w.run([], ["--continue", "--check", "true"]);
  expect(seen[0].text).not.toContain("failed");
});

test.if(FULL)("a limit that comes before the check leaves the changes waiting", async () => {
  const w = world({ a: "old" });
  const ran = await w.run(["$ echo right >a"], ["--yes", "--json", "--max-steps", "1", "--check", CHECK]);
  expect(eventsOf(ran).at(-1)).toMatchObject({ exitCode: 3, waiting: 1, check: { passed: false } });
  expect(w.read("a")).toBe("old");
});

test.if(FULL)("the check runs where the user started, and leaves the model's shell alone", async () => {
  const w = world({ "it's/a": "" }, { git: true });
  const script = ["$ cd /tmp", "First.", "$ pwd; echo x$MARK; touch ready"];
  const check = "export MARK=1; test -f a && test -f /tmp/ready # a comment";
  const { code, results } = await w.run(script, ["-C", "it's", "--check", check]);
  expect([code, results[1]]).toEqual([0, "/tmp\nx\n[exit status 0]"]);
});

test("a check that times out has not passed", async () => {
  const { code, requests } = await world().run([], ["--timeout", "0.2", "--check", "sleep 20"]);
  expect([code, requests[1].messages.at(-1).content]).toEqual([1, expect.stringContaining("timed out")]);
});

test.if(FULL)("at the prompt, a command of the user's does not apply what the check holds", async () => {
  const w = world({ a: "old" });
  const screen = w.tty(["$ echo wrong >a"], ["--yes", "--check", CHECK]);
  await screen.task("go");
  await screen.see("check $ grep");
  await screen.task("!true");
  await screen.task("/exit");
  expect([await screen.exit(), w.read("a")]).toEqual([4, "old"]);
});

test.if(FULL)("an editor sees the check, and whether it passed", async () => {
  const w = world({ a: "old" });
  const endpoint = model(["First.", "$ echo right >a"]);
  const child = Bun.spawn([BIN, "acp", "--base-url", endpoint.url, "--yes", "--check", CHECK], {
    env: w.env,
    stdin: "pipe",
  });
  later(() => child.kill("SIGKILL"));
  const titles = [];
  const { agent } = acp
    .client({ name: "test" })
    .onNotification("session/update", ({ params }) => void titles.push(params.update.title))
    .connect(acp.ndJsonStream(new WritableStream({ write: (bytes) => void child.stdin.write(bytes) }), child.stdout));
  await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
  const { sessionId } = await agent.request("session/new", { cwd: w.root, mcpServers: [] });
  const response = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "go" }] });
  expect(response).toEqual({ stopReason: "end_turn", _meta: { check: { command: CHECK, passed: true } } });
  expect([titles.filter((title) => title === `Check: ${CHECK}`).length, w.read("a")]).toEqual([2, "right\n"]);
  child.stdin.end();
  await child.exited;
});
