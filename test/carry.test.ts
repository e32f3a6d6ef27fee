import { expect, test } from "bun:test";
import { loadSettings } from "../config/settings.ts";
import { findEngine } from "../sandbox/engine.ts";
import { ownerLabels } from "../sandbox/leftovers.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { docker, later } from "./world.ts";

test("what a sandbox installed is carried to its next container, and no image is left", async () => {
  const frontend = { emit() {}, ask: async () => undefined };
  const settings = { ...loadSettings({}), firstState: "" };
  const sandbox = new Sandbox(findEngine(), settings, { hosts: [] }, frontend, () => {});
  later(() => sandbox.close());
  const run = async (command) => (await sandbox.run(command, 60, new AbortController().signal, () => {})).output;
  await sandbox.connect();
  for (const name of ["one", "two", "three"]) {
    if (sandbox.guest) await sandbox.carryInstalls();
    await sandbox.replaceContainer();
    await sandbox.start([{ path: "/project", base: "own" }], [{ path: "/project" }]);
    await run(`echo ${name} >>/usr/local/installed`);
  }
  expect(await run("cat /usr/local/installed")).toBe("one\ntwo\nthree\n");
  await sandbox.close();
  const label = Object.entries(ownerLabels()).map((pair) => pair.join("="));
  expect(await (await docker()).listImages({ all: true, filters: { label } })).toEqual([]);
});
