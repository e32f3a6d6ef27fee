// Run by scripts/engine-matrix, with CASELESS naming an empty folder on a disk that ignores case.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { world } from "./world.ts";

test("a rename that changes only the case is applied and undone, and names that collide wait", async () => {
  const [w, cwd] = [world(), process.env.CASELESS];
  const names = () => fs.readdirSync(cwd, { recursive: true }).sort();
  w.sh(`cd ${cwd}; echo 1 >readme; mkdir dir; echo 2 >dir/f`);
  const script = ["$ mv readme README; mv dir Dir", "$ echo 1 >x; echo 2 >X", "$ echo 3 >Readme"];
  const { code, results } = await w.run(script, ["--yes"], { cwd });
  expect([code, names(), w.sh(`cat ${cwd}/README`)]).toEqual([4, ["Dir", "Dir/f", "README"], "1\n"]);
  expect(results[1]).toContain("X, x: another name differs only in case");
  expect(results[2]).toContain("Readme: another name differs only in case");
  expect((await w.cli("undo", "--yes", "-C", cwd)).code).toBe(0);
  expect(names()).toEqual(["dir", "dir/f", "readme"]);
});
