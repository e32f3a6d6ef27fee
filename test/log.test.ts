import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { FULL, model, serve, until, world } from "./world.ts";

const offline = (w, ...args) => w.start(undefined, args, { env: { DOCKER_HOST: "unix:///nowhere" } }).done;
const json = async (w, ...args) => Bun.JSONL.parse((await offline(w, ...args, "--json")).stdout);

function withFormat1() {
  const w = world({ a: "applied\n", b: "moved\n" });
  const state = `${w.state}/projects/project-${Bun.SHA256.hash(w.root, "hex").slice(0, 12)}`;
  fs.cpSync(`${import.meta.dir}/format-1`, state, { recursive: true });
  fs.mkdirSync(`${w.home}/other`);
  return { w, folder: `${state}/conversations/3326a61d` };
}

test("log replays the task, commands, results, changes, hosts and answer, with no engine", async () => {
  const w = world();
  const [allowed, refused] = [0, 1].map(() => `host.docker.internal:${serve(() => new Response("fetched")).port}`);
  const script = [`$ curl -s ${allowed}; curl -s ${refused}; touch made`, "$ seq 40; false", "The answer."];
  await w.run(script, ["--allow-host", allowed]);
  const { code, stdout } = await offline(w, "log");
  const parts = ["> the task", "\\$ curl", "│ fetched", "A made", "│ 20\n", "exit 1", "The answer\\."];
  parts.push(`${allowed}  reached`, `${refused}  refused`, "3 steps", "1 change waiting");
  expect([code, stdout]).toEqual([0, expect.stringMatching(new RegExp(parts.join(".*"), "s"))]);
});

test("log --json gives the events of the run", async () => {
  const w = world();
  const live = Bun.JSONL.parse((await w.run(["$ echo hi; touch a", "Made."], ["--json", "--yes"])).stdout);
  expect(await json(w, "log")).toEqual(live.filter(({ type }) => type !== "output" && type !== "progress"));
});

test("nothing stored for log or list holds the key, or contents that the model was not sent", async () => {
  const key = "sk-test-0123456789abcdef";
  const w = world({ settings: "password = hunter2\n", ".env": "API_TOKEN=tok9a8b7c6d5e4f3a2b\n" });
  const options = { task: `use ${key} and tok9a8b7c6d5e4f3a2b`, env: { GLOVEBOX_API_KEY: key } };
  await w.run(["$ echo more >>settings", `It is ${key}`], ["--yes"], options);
  const stored = w.sh(`cat ${w.state}/projects/*/conversations/*/{events.jsonl,summary.json}`);
  expect(stored).toContain('"path":"settings"');
  expect(stored).not.toMatch(/hunter2|sk-test|tok9a8/);
});

test.if(FULL)("list fits a terminal of 80 columns, with every fact of a run and the start of its task", async () => {
  const w = world();
  const task = `repair the parser ${"漢字".repeat(40)}`;
  await w.run(["$ touch a"], ["--check", "false", "--max-steps", "2"], { task });
  await w.run([], [], { task });
  const screen = w.tty(undefined, ["list", "--all"], { cols: 80 });
  await screen.exit();
  expect(screen.text.split("\n").filter((line) => Bun.stringWidth(line) > 80)).toEqual([]);
  expect(screen.text).toMatch(
    /project:\n.* done +1 step +\$0\.0010 +repair the parser.*\n.* limit +2 steps +\$0\.0020\s+\[check not passed\] \[1 waiting\] repair the parser/,
  );
});

test("list tells a running run from a killed one, and counts on when it is resumed", async () => {
  const w = world();
  const endpoint = model(["$ touch a", () => new Promise(() => {})]);
  const { child, done } = w.start(endpoint, ["slow"]);
  await until(() => endpoint.seen.length === 2);
  expect(await json(w, "list")).toMatchObject([{ status: "running", steps: 1, cost: 0.001, waiting: 1 }]);
  child.kill("SIGKILL");
  await done;
  expect((await w.cli("list")).stdout).toMatch(/killed +1 step +\$0\.0010 +\[1 waiting\] slow\n$/);
  expect((await w.cli("log")).stdout).toMatch(/touch a.*was killed/s);
  await w.run([], ["--continue", "--yes"]);
  expect(await json(w, "list")).toMatchObject([{ status: "done", steps: 2, cost: 0.002, waiting: 0, task: "slow" }]);
  expect((await w.cli("log")).stdout).toMatch(/touch a.*killed here.*> the task/s);
});

test.each([
  ["a single task", ["go"], "SIGTERM", 143],
  ["a chat", [], "SIGHUP", 129],
])("list and log have the exit status of %s that was told to go", async (_, args, signal, exitCode) => {
  const w = world();
  const screen = w.tty([() => new Promise(() => {})], args);
  if (!args.length) await screen.task("go");
  await until(() => screen.endpoint.seen.length);
  screen.child.kill(signal);
  expect(await screen.exit()).toBe(exitCode);
  expect([...(await json(w, "list")), (await json(w, "log")).at(-1)]).toMatchObject([{ exitCode }, { exitCode }]);
});

test("list counts what /compact cost, once", async () => {
  const w = world();
  const screen = w.tty([..."abcdef"].map((letter) => `$ : ${letter.repeat(3000)}`));
  const spent = () => ({ cost: expect.closeTo(screen.endpoint.seen.length * 0.001, 6) });
  for (const line of ["one", "/compact"]) await screen.task(line);
  await screen.see("Shortened");
  expect(screen.endpoint.seen.length).toBeGreaterThan(7);
  expect(await json(w, "list")).toMatchObject([{ steps: 7, ...spent() }]);
  for (const line of ["two", "/exit"]) await screen.task(line);
  await screen.exit();
  expect(await json(w, "list")).toMatchObject([{ steps: 8, ...spent() }]);
});

test.if(FULL)("list --all and log ID reach the runs of other folders", async () => {
  const w = world({ "one/a": "", "two/a": "" });
  await w.run(["$ touch b"], ["-C", "one", "--max-steps", "1"]);
  await w.run([], ["-C", "two"]);
  const all = await json(w, "list", "--all");
  expect(all).toMatchObject([
    { folder: w.at("two"), status: "done" },
    { folder: w.at("one"), status: "limit", waiting: 1 },
  ]);
  expect((await w.cli("list")).stdout).toBe("");
  expect((await w.cli("log", all[1].id)).stdout).toContain(`glovebox -C ${w.at("one")} diff ${all[1].id}`);
});

test("a conversation of format 1 is in list, list --all and log", async () => {
  const { w } = withFormat1();
  const facts = { id: "3326a61d", status: "done", steps: 4, cost: 0.004, waiting: 2, task: "first" };
  expect(await json(w, "list")).toMatchObject([facts]);
  expect(await json(w, "list", "--all", "-C", "../other")).toMatchObject([{ ...facts, folder: null }]);
  expect((await w.cli("log")).stdout).toMatch(
    /> first\n\$ echo applied >a\n {2}└ ok\n.*Applied\..*> second.*Waiting\./s,
  );
});

test("a conversation of format 1 that goes on has each task in its log once", async () => {
  const { w } = withFormat1();
  await w.run([], ["--continue"], { task: "third" });
  const tasks = (await json(w, "log")).filter(({ type }) => type === "task");
  expect(tasks.map(({ text }) => text)).toEqual(["first", "second", "third"]);
});

test("a damaged run is named in list, and its log is still shown", async () => {
  const { w, folder } = withFormat1();
  await w.run([], ["--continue"], { task: "third" });
  fs.writeFileSync(`${folder}/summary.json`, "{");
  expect((await w.cli("list")).stdout).toContain("unreadable");
  expect((await w.cli("log")).stdout).toContain("> third");
});

test.if(FULL)("a log goes on after a torn line", async () => {
  const { w, folder } = withFormat1();
  await w.run([], ["--continue"], { task: "third" });
  fs.appendFileSync(`${folder}/events.jsonl`, '{"type":"te');
  await w.run([], ["--continue"], { task: "fourth" });
  expect((await w.cli("log")).stdout).toMatch(/> third.*damaged.*> fourth/s);
});

test("--resume shows the last exchange", async () => {
  const { w } = withFormat1();
  const screen = w.tty([], ["--resume"]);
  await screen.see("> second");
  await screen.see("Waiting.");
  await screen.task("/exit");
  await screen.exit();
  expect(screen.text).not.toContain("Applied.");
});

test.each([[["log", "the", "errors"]], [["log", "errors"]], [["log", "added"]]])(
  "the task %j gets the hint to quote it",
  async (args) => {
    expect(await world().cli(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining("in quotes") });
  },
);

test("log holds what the user answered, and what they typed during the task", async () => {
  const w = world();
  const typed = Promise.withResolvers();
  const screen = w.tty(["$ touch a", () => typed.promise], ["go"]);
  await screen.see("Apply?", "n");
  await until(() => screen.endpoint.seen.length === 2);
  screen.type("be brief\r");
  await screen.see("be brief");
  typed.resolve("First.");
  await screen.exit();
  expect((await w.cli("log")).stdout).toMatch(/A a\n +Apply\? no\n.*discarded.*First\..*be brief/s);
});
