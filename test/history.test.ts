// What a saved conversation survives, and what the model hears when it goes on.
import { expect, spyOn, test } from "bun:test";
import * as fs from "node:fs";
import { folderOf, History, own } from "../conversation/history.ts";
import { FULL, model, until, world } from "./world.ts";

test("a line that a full disk tore does not damage the lines after it", () => {
  const project = { state: world().state };
  fs.mkdirSync(folderOf(project, "abc"), { recursive: true });
  const history = new History(project, "abc");
  const say = (content) => history.add({ message: { role: "user", content } });
  say("béfore");
  using _full = spyOn(fs, "appendFileSync").mockImplementationOnce((file, line) => {
    fs.writeFileSync(file, line.slice(0, 20), { flag: "a" });
    throw new Error("ENOSPC");
  });
  expect(() => say("torn")).toThrow("ENOSPC");
  say("after");
  expect(new History(project, "abc").messages.map(({ content }) => content)).toEqual(["béfore", "after"]);
});

test("a conversation that is open elsewhere is refused before its state is read", async () => {
  const w = world();
  await w.run([]);
  const folder = w.sh(`echo ${w.state}/projects/*/conversations/*`).trim();
  using _other = own({ id: "", folder });
  fs.writeFileSync(`${folder}/waiting.json`, "{");
  expect((await w.run([], ["--continue"])).stderr).toContain("open in another glovebox");
});

test("a run that cannot start leaves no conversation behind", async () => {
  const w = world();
  expect((await w.run([], ["--share", "/etc"])).code).toBe(2);
  expect(w.sh(`find ${w.state} -path '*/conversations/*'`)).toBe("");
});

test("a conversation that goes on after a torn line is listed as running", async () => {
  const w = world();
  await w.run([]);
  fs.appendFileSync(w.sh(`find ${w.state} -name history.jsonl`).trim(), '{"message":{"role":"us');
  const endpoint = model([() => new Promise(() => {})]);
  w.start(endpoint, ["--continue", "more"]);
  await until(() => endpoint.seen.length);
  expect((await w.cli("list")).stdout).toContain("running");
});

test("a run of `exec` keeps its waiting changes when it is resumed and left without a task", async () => {
  const w = world();
  await w.cli("exec", "--", "touch a");
  const id = (await w.cli("list")).stdout.slice(0, 8);
  const screen = w.tty(model([]), ["--resume", id]);
  await screen.task("/exit");
  await screen.exit();
  await w.cli("apply", "--yes");
  expect(w.has("a")).toBe(true);
});

test.if(FULL)("a resumed model is told that its commands start in the user's folder again", async () => {
  const w = world({ "a/f": "", "b/f": "" }, { git: true });
  await w.run(["$ cd a"]);
  const { requests, results } = await w.run(["$ pwd"], ["--continue"], { cwd: w.at("b") });
  expect(results.at(-1)).toStartWith(`${w.at("b")}\n`);
  expect(requests[0].messages.at(-1).content).toContain(`You start in ${w.at("b")}.`);
});

test.each([
  [400, "Your credit balance is too low"],
  [400, "You have reached your specified API usage limits."],
  [403, "Key limit exceeded (monthly limit)."],
])("nothing is cut from a long conversation while its endpoint says %d %j", async (status, message) => {
  const w = world();
  const steps = Array.from({ length: 8 }, (_, n) => ({ run: `echo ${n}`, say: `Fact ${n}. ${"More. ".repeat(500)}` }));
  await w.run(steps);
  const spent = () => Response.json({ error: { message } }, { status });
  const refused = await w.run(spent, ["--continue", "--context-window", "4096"]);
  expect([refused.code, refused.requests[0].tools]).toEqual([1, undefined]);
  expect((await w.run([], ["--continue"])).seen[0].text.match(/Fact \d/g)).toHaveLength(8);
});
