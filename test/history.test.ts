// What a saved conversation survives, and what the model hears when it goes on.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { History } from "../conversation/history.ts";
import { model, world } from "./world.ts";

test("a line that a full disk tore does not damage the lines after it", () => {
  const project = { state: world().state };
  const history = new History(project);
  history.add({ message: { role: "user", content: "béfore" } });
  fs.appendFileSync(`${history.folder}/history.jsonl`, '{"message":{"role":"assis');
  history.add({ message: { role: "user", content: "after" } });
  expect(new History(project, history.id).messages.map(({ content }) => content)).toEqual(["béfore", "after"]);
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

test("a resumed model is told that its commands start in the user's folder again", async () => {
  const w = world({ "a/f": "", "b/f": "" }, { git: true });
  await w.run(["$ cd a"]);
  const { requests, results } = await w.run(["$ pwd"], ["--continue"], { cwd: w.at("b") });
  expect(results.at(-1)).toStartWith(`${w.at("b")}\n`);
  expect(requests[0].messages.at(-1).content).toContain(`You start in ${w.at("b")}.`);
});

test("nothing is cut from a long conversation while its endpoint takes no request", async () => {
  const w = world();
  const steps = Array.from({ length: 8 }, (_, n) => ({ run: `echo ${n}`, say: `Fact ${n}. ${"More. ".repeat(500)}` }));
  await w.run(steps);
  const spent = () => Response.json({ error: { message: "Your credit balance is too low" } }, { status: 400 });
  const refused = await w.run(spent, ["--continue", "--context-window", "4096"]);
  expect([refused.code, refused.requests[0].tools]).toEqual([1, undefined]);
  expect((await w.run([], ["--continue"])).seen[0].text.match(/Fact \d/g)).toHaveLength(8);
});
