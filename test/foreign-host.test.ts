// On a host such as macOS, the user's dependency folders are empty in the sandbox.
import { expect, test } from "bun:test";
import { MARK } from "../common/redactor.ts";
import { FULL, ROOT, world } from "./world.ts";

const FOREIGN = { bin: [process.execPath, "--preload", `${ROOT}/test/foreign-host.ts`, `${ROOT}/index.ts`] };
const FLAGS = ["--yes", "--mount", "mirror"];

test("a build into a folder whose marker the sandbox lacks stays in the sandbox", async () => {
  const w = world({ "target/CACHEDIR.TAG": "", "target/debug/app": "for macOS" });
  const before = w.tree();
  const build = "$ ls target; mkdir target/debug; echo for Linux | tee target/debug/{app,lib.o}";
  const { code, results } = await w.run([build, "$ cat target/debug/app"], FLAGS, FOREIGN);
  expect([code, results[1], w.tree()]).toEqual([0, "for Linux\n[exit status 0]", before]);
});

test("a folder that is empty only in the sandbox is not removed without an explicit yes, but can be moved", async () => {
  const w = world({ "app/node_modules/m": "m", "app/a": "", "old/.venv/bin/python": "p" });
  const { code, stderr } = await w.run(["$ mv app lib", "$ find old -type d -empty -delete"], FLAGS, FOREIGN);
  expect([code, w.read("lib/node_modules/m"), w.has("old/.venv/bin/python")]).toEqual([4, "m", true]);
  expect(stderr).toContain("it looks empty in the sandbox, but is not");
});

test("the model is not told that what it installed itself is empty", async () => {
  const w = world({ ".venv/bin/python": "p" });
  const { requests } = await w.run(["$ mkdir node_modules; touch node_modules/m", "$ true", "$ true"], FLAGS, FOREIGN);
  const told = JSON.stringify(requests.at(-1)).match(/(?<=cannot run there: )[\w.]+/g);
  expect(told).toEqual([".venv."]);
});

test.if(FULL)("a secret that comes in a dependency folder during a task is learned", async () => {
  const w = world({ "node_modules/a/index.js": "", log: "mountainhorse" });
  const late = async () => {
    w.write("node_modules/a/.env", "PASSWORD=mountainhorse\n");
    // The searches take a small share of the time, so one that was slowed by load delays the next.
    await Bun.sleep(1000);
    return "$ cat log";
  };
  expect((await w.run(["$ true", late], FLAGS, FOREIGN)).results[1]).toStartWith(`${MARK} PASSWORD]`);
});
