// SIGKILLs in an apply that spans two file systems.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { later, tree } from "../world.ts";
import { isStored, killDuring, watchedWorld } from "./kills.ts";

const FILES = 150;

/** Gives both folders a new version: files are rewritten, added and removed, and one moves from each to the other. */
const script = (folders, version) => `
  for folder in ${folders.join(" ")}; do
    for n in $(seq ${FILES}); do echo ${version} >$folder/f$n; done
    rm -rf $folder/only*; mkdir $folder/only${version}; echo ${version} >$folder/only${version}/f
  done
  mv ${folders[0]}/moves-* ${folders[1]}/next; mv ${folders[1]}/moves-* ${folders[0]}/moves-${version}
  mv ${folders[1]}/next ${folders[1]}/moves-${version}`;

test("a set that spans two file systems is wholly applied or wholly waiting after a SIGKILL", async () => {
  const w = watchedWorld();
  const other = fs.mkdtempSync("/dev/shm/glovebox-test-");
  later(() => fs.rmSync(other, { recursive: true }));
  expect(fs.statSync(other).dev).not.toBe(fs.statSync(w.root).dev);
  const folders = [w.root, other];
  for (const [n, folder] of folders.entries()) fs.writeFileSync(`${folder}/moves-`, `${n}`.repeat(1000));
  w.sh(`umask 022; ${script(folders, -1)}`);
  const expected = (version) =>
    folders.map((_, n) => ({
      ...Object.fromEntries(Array.from({ length: FILES }, (_, n) => [`f${n + 1}`, `644 ${version}\n`])),
      [`only${version}`]: "folder 755",
      [`only${version}/f`]: `644 ${version}\n`,
      [`moves-${version}`]: `644 ${`${(n + version + 2) % 2}`.repeat(1000)}`,
    }));
  const found = () => folders.map((folder) => tree(folder));
  const hasJournal = () => isStored(w, "projects/*/journal.json");
  const fates = { finished: 0, reversed: 0, mixedAtTheKill: 0 };

  await killDuring("apply", w, async (round) => {
    await w.cli("exec", "--share", other, "--", script(folders, round));
    const { child } = w.start(undefined, ["apply", "--yes"]);
    async function check() {
      const paths = folders.flatMap((folder) => Array.from({ length: FILES }, (_, n) => `${folder}/f${n + 1}`));
      const texts = new Set(paths.map((path) => fs.readFileSync(path, "utf8")));
      expect([...texts.difference(new Set([`${round - 1}\n`, `${round}\n`]))]).toEqual([]);
      if (texts.size > 1) fates.mixedAtTheKill++;

      const { stdout: patch, stderr } = await w.cli("diff");
      const [, fate] = /has now been (\w+)/.exec(stderr) ?? [];
      if (fate) fates[fate]++;
      if (fate === "reversed") {
        expect(found()).toEqual(expected(round - 1));
        expect(patch).toContain(`+${round}\n`);
      } else expect([found(), patch]).toEqual([expected(round), ""]);
      const again = await w.cli("apply", "--yes");
      expect([again.code, found()], again.stderr).toEqual([0, expected(round)]);
    }
    return { child, hasBegun: () => hasJournal() || child.exitCode !== null, hasEnded: () => !hasJournal(), check };
  });
  console.log(JSON.stringify(fates));
  const last = Number(w.read("f1"));
  expect([(await w.cli("undo", "--yes")).code, found()]).toEqual([0, expected(last - 1)]);
});
