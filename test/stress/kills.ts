// Aims SIGKILLs at one operation, and looks for what they leave behind.
import { expect } from "bun:test";
import * as fs from "node:fs";
import * as fc from "fast-check";
import { docker, until, world } from "../world.ts";

export const KILLS = Number(process.env.KILLS ?? 200);
/** Some kills come just after the operation, while the run clears up. */
const OVERSHOOT = 1.1;

/** With a temporary folder of its own, so that whatever is left there is its runs'. */
export function watchedWorld(files) {
  const w = world(files);
  w.env.TMPDIR = fs.mkdtempSync(`${w.home}-tmp`);
  return w;
}

/**
 * Kills runs until KILLS of them were inside the operation. `start(round)` gives a run's `child`, `hasBegun` and
 * `hasEnded`, which tell where the operation is, and `check`, which is called once the run is dead. A run that is
 * not killed must end with its `exitCode`.
 */
export async function killDuring(name, w, start) {
  const shares = await fc.sample(fc.nat(1000), { seed: 1, numRuns: 5 * KILLS + 20, unbiased: true });
  const pids = [];
  const counts = { kills: 0, inside: 0 };
  let length = 0;
  for (const [round, share] of shares.entries()) {
    if (counts.inside === KILLS) break;
    const { child, hasBegun, hasEnded, check, exitCode = 0 } = await start(round);
    pids.push(child.pid);
    await until(hasBegun);
    const began = performance.now();
    // The load on the machine changes, so a run is timed now and then instead of being killed.
    if (round % 20 === 0) {
      await until(hasEnded);
      length = performance.now() - began;
    } else {
      await Bun.sleep((length * OVERSHOOT * share) / 1000);
      child.kill("SIGKILL");
    }
    await child.exited;
    const wasKilled = child.signalCode === "SIGKILL";
    if (wasKilled) counts.kills++;
    else expect(child.exitCode).toBe(exitCode);
    if (wasKilled && !hasEnded()) counts.inside++;
    await check();
    if (round % 50 === 49) console.log(JSON.stringify({ name, ...counts }));
  }
  console.log(JSON.stringify({ name, ...counts, ms: Math.round(length) }));
  expect(counts.inside).toBe(KILLS);
  await expectNoLeaks(w, pids);
}

/** The engine finishes what a killed run had asked of it, so the first run after that is the one that clears up. */
async function expectNoLeaks(w, pids) {
  await Bun.sleep(5000);
  expect((await w.cli("exec", "--", "true")).code).toBe(0);
  const engine = await docker();
  const all = [
    ...(await engine.listContainers({ all: true })),
    ...((await engine.listVolumes()).Volumes ?? []),
    ...(await engine.listImages({ all: true })),
  ];
  const left = all.filter(({ Labels }) => pids.includes(Number(Labels?.["glovebox.owner"]?.split(" ").at(-1))));
  expect(left.map(({ Id, Name }) => Name ?? Id)).toEqual([]);
  const halfMade = /\.glovebox-apply-|\.(part|next)$|\.draft-\d+$/;
  expect(fs.readdirSync(w.home, { recursive: true }).filter((path) => halfMade.test(path))).toEqual([]);
  expect(fs.readdirSync(w.env.TMPDIR)).toEqual([]);
}

/** Whether the state folder has a file that matches. */
export const isStored = (w, pattern) =>
  fs.existsSync(w.state) && [...new Bun.Glob(pattern).scanSync(w.state)].length > 0;
