// Applying a move takes files from under a live view. What the view then lacks, no command has removed.
import { expect, test } from "bun:test";
import { FULL, firstOf, world } from "./world.ts";

test.each(
  firstOf([
    ["a job writes", "(while sleep .01; do echo >>log; done) &>/dev/null &"],
    ["a job writes in it", "(while sleep .01; do echo >>e/log; done) &>/dev/null &"],
    ["it holds a dependency folder", "mkdir e/node_modules; mv e/spare e/node_modules; sleep 99 &"],
  ]),
)("a folder that was moved on a live base keeps its files while %s", async (_, rest) => {
  const w = world({ "d/f": "f", "d/sub/g": "g", "d/spare": "" });
  const { results, stderr } = await w.run([`$ mv d e; ${rest}`, "$ cat e/f e/sub/g"], ["--yes", "--mount", "live"]);
  expect([w.has("e/f"), w.has("e/sub/g"), results[1]], stderr).toEqual([true, true, expect.stringMatching(/^fg/)]);
});

test.if(FULL)("what a job does between an apply and the new mount is kept", async () => {
  const w = world({ "d/f": "f", "x/g": "g", gone: "gone", "out/old": "old" });
  // The question holds back the scans, so the job's work is first seen after the apply.
  const job = "(sleep .5; echo 1 >e/new; mv x y; rm -r gone out; mkdir out; sleep 99) &>/dev/null &";
  const screen = w.tty([`$ mv d e; ${job}`, "$ true"], ["--mount", "live", "go"]);
  await screen.see("Apply?");
  await Bun.sleep(1000);
  screen.type("a");
  await screen.exit();
  const files = Object.entries(w.tree()).filter(([, what]) => !what.startsWith("folder"));
  expect(Object.fromEntries(files)).toEqual({ "e/f": "644 f", "e/new": "644 1\n", "y/g": "644 g" });
});
