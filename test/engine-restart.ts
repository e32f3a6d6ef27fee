// Run by scripts/engine-matrix, which owns the engine and starts it again.
import { expect, test } from "bun:test";
import { leftovers, world } from "./world.ts";

test("an engine restart in mid-task loses no waiting change", async () => {
  const w = world({ a: "old\n" });
  const stop = () => setTimeout(() => process.kill(Number(process.env.ENGINE_PID)), 500) && "$ sleep 60";
  const ran = await w.run(["$ echo new >a; touch /usr/installed", stop, "$ cat a /usr/installed"]);
  expect(ran.results.slice(1)).toEqual([expect.stringContaining("has been restarted"), "new\n[exit status 0]"]);
  expect(await leftovers(ran.pid)).toEqual([]);
  await w.cli("apply", "--yes");
  expect(w.read("a")).toBe("new\n");
});
