// What the benchmarks share.

import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { readText } from "../common/state.ts";
import { findEngine } from "../sandbox/engine.ts";
import { docker, leftovers, world } from "../test/world.ts";

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export const megabytes = (pid, field = "VmHWM") =>
  Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readText(`/proc/${pid}/status`) ?? "")?.[1] ?? 0) / 1024;

export function family(pid) {
  const children = readdirSync("/proc").filter((other) => {
    try {
      return /^\d+$/.test(other) && readFileSync(`/proc/${other}/status`, "utf8").includes(`\nPPid:\t${pid}\n`);
    } catch {
      return false;
    }
  });
  return [pid, ...children.flatMap(family)];
}

/** The processes in the container of the glovebox with this process id. The engine must be on this machine. */
export async function guestOf(pid) {
  const running = (await leftovers(pid)).find(
    ({ State, Names }) => State === "running" && !Names[0].endsWith("layers"),
  );
  const init = running && (await (await docker()).getContainer(running.Id).inspect()).State.Pid;
  return init ? family(init) : [];
}

export const peak = (pids) => pids.reduce((sum, pid) => sum + megabytes(pid), 0);

/** Source files in folders of twenty, fifty folders to a package. */
export const sources = (count) =>
  Object.fromEntries(
    Array.from({ length: count }, (_, n) => [
      `src/p${Math.floor(n / 1000)}/m${Math.floor(n / 20)}/f${n}.ts`,
      `export function handler${n}(input: string) {\n  return input.length + ${n};\n}\n`,
    ]),
  );

/** Packed, as after a clone. */
export function repository(files) {
  const w = world(sources(files));
  w.sh("git init -q; git -c core.bigFileThreshold=1 add -A; git -c gc.auto=0 commit -qm first; git gc -q; sync");
  return w;
}

export async function time(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** An address on loopback that leads to the engine's socket. */
export async function overTcp() {
  const engine = () => connect({ path: findEngine().socket, allowHalfOpen: true }).on("error", () => {});
  const pass = (client) =>
    client
      .on("error", () => {})
      .pipe(engine())
      .pipe(client);
  const relay = createServer({ allowHalfOpen: true, noDelay: true }, pass).listen(0, "127.0.0.1");
  await once(relay, "listening");
  return `tcp://127.0.0.1:${relay.address().port}`;
}

export function table(rows) {
  const cell = (value) =>
    typeof value === "number"
      ? value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 2 : value < 100 ? 1 : 0 })
      : (value ?? "");
  for (const row of rows) console.log(`| ${row.map(cell).join(" | ")} |`);
}
