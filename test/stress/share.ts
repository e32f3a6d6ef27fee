// SIGKILLs while the sandbox starts again to show another folder.
import { expect, test } from "bun:test";
import { killDuring, watchedWorld } from "./kills.ts";

test("a SIGKILL during `share` loses no waiting change, and the conversation goes on", async () => {
  const w = watchedWorld({ a: "" });
  let written = "";
  await w.run([]);
  await killDuring("share", w, async (round) => {
    // Each round goes on with the conversation that the last was killed in, until that has five shares.
    const flags = round % 5 ? ["--continue"] : [];
    if (!flags.length) expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([0, written]);
    const applied = w.read("a");
    const folder = `${w.home}/shared${round}`;
    w.write(`../shared${round}/f`, `shared ${round}\n`);
    const earlier = `cat a; echo ${round} >>a; touch /usr/local/tool`;
    const script = [`$ ${earlier}; share ${folder}`, `$ cat /usr/local/tool ${folder}/f`];
    const screen = w.tty(script, ["--review", ...flags, "task"]);
    await screen.see("[r]ead-only  [n]o", "y");
    const { child, endpoint } = screen;
    screen.see("Apply?", "l").catch(() => {});
    const before = written;
    written += `${round}\n`;
    async function check() {
      expect([w.read("a"), w.read(`../shared${round}/f`)]).toEqual([applied, `shared ${round}\n`]);
      if (endpoint.seen.length < 3) return;
      expect(endpoint.results.slice(-2)).toEqual([
        expect.stringContaining(`${before}[exit status 0]`),
        `shared ${round}\n[exit status 0]`,
      ]);
    }
    const hasBegun = () => screen.text.includes("Starting the sandbox again");
    return { child, hasBegun, hasEnded: () => endpoint.seen.length > 1, check, exitCode: 4 };
  });
  expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([0, written]);
});
