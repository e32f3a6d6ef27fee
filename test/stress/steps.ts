// Long tasks, and SIGKILLs among their steps.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import * as fc from "fast-check";
import { guestOf, megabytes } from "../../bench/measure.ts";
import { leftovers, model, serve, until, world } from "../world.ts";
import { KILLS } from "./kills.ts";

test("10,000 steps keep memory flat and leak no descriptor, process, container or volume", async () => {
  const w = world({ a: "" });
  const host = `host.docker.internal:${serve(() => new Response("ok")).port}`;
  const kinds = [
    "seq 3000",
    "date +%N >a",
    `curl -s ${host}`,
    "sleep .01 &",
    "cat a",
    "exit 1",
    "true",
    "ls",
    "pwd",
    "id",
  ];
  const samples = [];
  let steps = 0;
  const endpoint = model(async ({ tools }) => {
    if (!tools) return "summary";
    if (++steps % 2000 === 0) {
      const inside = await guestOf(child.pid);
      const [own, guest] = [child.pid, inside[1]].map((pid) => ({
        mb: Math.round(megabytes(pid, "VmRSS")),
        fds: fs.readdirSync(`/proc/${pid}/fd`).length,
      }));
      samples.push({ steps, own, guest, processes: inside.length });
    }
    return steps > 10_000 ? "done" : { run: `: ${steps}; ${kinds[steps % kinds.length]}`, cost: 0 };
  });
  const { child, done } = w.start(endpoint, [
    "--yes",
    "--allow-host",
    host,
    "--max-steps",
    "20000",
    "--context-window",
    "32000",
    "go",
  ]);
  expect((await done).code).toBe(0);
  console.log(samples.map((sample) => JSON.stringify(sample)).join("\n"));
  // Until about step 4,000, the compiler and the collector are still settling.
  const [first, final] = [samples[1], samples.at(-1)];
  for (const side of ["own", "guest"]) {
    expect(final[side].mb).toBeLessThan(first[side].mb * 1.25);
    expect(final[side].fds).toBeLessThan(first[side].fds + 5);
  }
  expect([final.processes <= first.processes + 1, await leftovers(child.pid)]).toEqual([true, []]);
});

test("SIGKILLs at random moments lose nothing", async () => {
  const names = Array.from({ length: 150 }, (_, n) => `f${n}`);
  const w = world({ mine: "mine", ...Object.fromEntries(names.map((name) => [name, "0\n"])) });
  const pids = [];
  let [sent, confirmed, recoveries] = [0, 0, 0];
  await w.run([]);
  const moments = await fc.sample(fc.nat(700), { seed: 1, numRuns: KILLS, unbiased: true });
  for (const [round, ms] of moments.entries()) {
    // Each step writes its number to every file. One whose result reached the model must never be lost.
    const endpoint = model(({ messages }, step) => {
      if (step && messages.at(-1).role === "tool") confirmed = sent;
      return { run: `for f in f*; do echo ${++sent} >$f; done; echo ${sent}`, cost: 0 };
    });
    const { child, done } = w.start(endpoint, [
      "--continue",
      round % 3 ? "--yes" : "--scratch",
      "--max-steps",
      "999",
      "--context-window",
      "9999999",
      "go",
    ]);
    // A quarter of the kills fall in the start-up, and the rest among the steps.
    if (round % 4) await until(() => endpoint.seen.length > 1);
    await Bun.sleep(round % 4 ? ms / 4 : ms);
    child.kill("SIGKILL");
    expect((await done).code).toBe(137);
    pids.push(child.pid);
    for (const name of names) expect(w.read(name)).toMatch(/^\d+\n$/);
    const { code, stderr } = await w.cli("apply", "--yes");
    recoveries += Number(stderr.includes("cut short"));
    const values = [...new Set(names.map(w.read))];
    expect([code, values.length, Number(values[0]) >= confirmed, fs.readdirSync(w.root).length]).toEqual([
      0,
      1,
      true,
      names.length + 1,
    ]);
  }
  expect((await w.run(["$ true"], ["--continue", "--context-window", "9999999"])).code).toBe(0);
  console.log(JSON.stringify({ commands: sent, recoveries }));
  expect((await Promise.all(pids.map(leftovers))).flat()).toEqual([]);
});
