// Run by scripts/engine-matrix, with CASELESS naming an empty folder on a disk that ignores case.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { world } from "./world.ts";

test("a rename that changes only the case is applied and undone, and names that collide wait", async () => {
  const [w, cwd] = [world(), fs.mkdtempSync(`${process.env.CASELESS}/p`)];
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

test("after a rename that changes only the case, by either side, the sandbox has only the new name", async () => {
  const [w, cwd] = [world(), fs.mkdtempSync(`${process.env.CASELESS}/p`)];
  w.sh(`cd ${cwd}; echo 1 >agent; echo 2 >user`);
  const rename = () => `${w.sh(`cd ${cwd}; mv user t; mv t User; sleep 2`)}$ ls`;
  const { results } = await w.run(["$ mv agent Agent; sleep 99 &", rename, "$ rm -f agent user"], ["--yes"], { cwd });
  expect([results[1], fs.readdirSync(cwd).sort()]).toEqual(["Agent\nUser\n[exit status 0]", ["Agent", "User"]]);
});

test.each(["auto", "live"])("no other spelling of a hidden name reads it (--mount %s)", async (mount) => {
  const [w, cwd] = [world(), fs.mkdtempSync(`${process.env.CASELESS}/p`)];
  w.sh(`cd ${cwd}; mkdir config; echo hunter2 | tee .env config/server.key; echo shown >a
    git init -q; git remote add origin https://u:hunter2@example.com/r`);
  const read = "$ cat a .ENV Config/server.key config/SERVER.KEY .git/CONFIG .GIT/config | base64 -w0";
  const { results } = await w.run([read], ["--mount", mount], { cwd });
  // The output is encoded, so that no redaction can stand in for the hiding.
  expect(Buffer.from(/^(\S+)\n\[exit status/m.exec(results[0])[1], "base64").toString()).toBe("shown\n");
});
