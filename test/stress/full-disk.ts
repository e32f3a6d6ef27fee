// Run by scripts/engine-matrix, which gives the engine a small disk of its own.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { keptImages, later, leftovers, until, world } from "../world.ts";

const DISK = process.env.ENGINE_DISK;
const FILLER = `${DISK}/filler`;
const { blocks, bsize } = fs.statfsSync(DISK ?? "/");
if (!DISK || blocks * bsize > 2 ** 33)
  throw new Error("ENGINE_DISK must be a small disk: use scripts/engine-matrix full");

const makeRoom = () => fs.rmSync(FILLER, { force: true });
function fill(left = 0) {
  later(makeRoom);
  // It keeps as much as it could get.
  Bun.spawnSync(["fallocate", "--length", `${fs.statfsSync(DISK).bfree * bsize - left}`, FILLER]);
  expect(fs.statfsSync(DISK).bavail * bsize).toBeLessThanOrEqual(left + 2 ** 20);
}

/** How many of the engine's layers have this path. */
const copiesOf = (path) =>
  fs.readdirSync(`${DISK}/data/overlay2`).filter((layer) => fs.existsSync(`${DISK}/data/overlay2/${layer}/diff${path}`))
    .length;

function expectToldOfDisk({ code, stderr }) {
  expect(stderr).toMatch(/engine's disk is (nearly )?full/);
  expect(code).not.toBe(0);
}

/** With room again, a run works and clears up after the one that failed. */
async function expectRecovery(w, failed, line, output) {
  makeRoom();
  const { code, stdout, stderr } = await w.cli("exec", "--", line);
  expect([code, stdout], stderr).toEqual([0, output]);
  expect(await leftovers(failed.pid)).toEqual([]);
}

/** Runs `first`, fills the disk, and runs `then`. */
async function execAround(w, flags, first, then, left = 0) {
  const line = `${first}; touch /tmp/ready; read; ${then}`;
  const { child, done } = w.start(undefined, ["exec", ...flags, "--", line], { stdin: "pipe" });
  await until(() => copiesOf("/tmp/ready"));
  fill(left);
  child.stdin.end("\n");
  return done;
}

test.each([0, 2 ** 23, 2 ** 28])("before a mirror copy, with %d bytes left", async (left) => {
  const w = world({ a: "one\n" });
  fill(left);
  const ran = await w.cli("exec", "--", "cat a");
  expectToldOfDisk(ran);
  await expectRecovery(w, ran, "cat a", "one\n");
});

test("during a mirror copy", async () => {
  const w = world();
  w.sh("for n in $(seq 300); do head -c 1M /dev/urandom >f$n; done");
  const { done } = w.start(undefined, ["exec", "--mount=mirror", "--", "true"]);
  const copies = new Bun.Glob("glovebox-mirror-*/_data/f1*");
  await until(() => !copies.scanSync(`${DISK}/data/volumes`).next().done);
  fill();
  const ran = await done;
  expectToldOfDisk(ran);
  await expectRecovery(w, ran, "cat f* | cksum", w.sh("cat f* | cksum"));
});

test("before a start on a mirror that is there", async () => {
  const w = world({ a: "one\n" });
  await w.cli("exec", "--", "echo two >a");
  fill();
  const ran = await w.run(["$ cat a"]);
  expectToldOfDisk(ran);
  await expectRecovery(w, ran, "cat a", "one\n");
  expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([0, "two\n"]);
});

test("during the user's command, a file that it cut short is not applied", async () => {
  const w = world({ a: "mine\n" });
  const ran = await execAround(w, ["--yes"], "echo whole >b", "seq 3000000 >a; true");
  expectToldOfDisk(ran);
  expect(w.read("a")).toBe("mine\n");
  await expectRecovery(w, ran, "cat a", "mine\n");
  expect((await w.cli("diff")).stdout).toContain("+whole\n");
});

test.each([
  ["before", () => fill() ?? "$ seq 3000000 >a; true"],
  ["during", () => setTimeout(fill, 500) && "$ sleep 2; seq 3000000 >a; true"],
])("%s a model's command, a file that it cut short is not applied", async (_, command) => {
  const w = world({ a: "mine\n" });
  const ran = await w.run(["$ echo whole >b", command], ["--yes"]);
  expectToldOfDisk(ran);
  expect(w.read("a")).toBe("mine\n");
  await expectRecovery(w, ran, "cat a", "mine\n");
  expect(w.read("b")).toBe("whole\n");
});

test("before the user's edit is pushed, no part of it comes back as a change", async () => {
  const w = world({ a: "old\n" });
  const edited = "new\n".repeat(2 ** 20);
  const edit = () => {
    fill();
    w.write("a", edited);
    return "$ wc -c a";
  };
  const ran = await w.run(["$ true", edit], ["--yes"]);
  expectToldOfDisk(ran);
  expect([w.read("a") === edited, (await w.cli("diff")).stdout]).toEqual([true, ""]);
  await expectRecovery(w, ran, "wc -c <a", `${edited.length}\n`);
});

// An install of 100 MB needs that much again in a container, and once more in the image.
test.each([0, 50, 150])("a keep with %d MB left leaves the earlier installs as they were", async (megabytes) => {
  const w = world({ a: "" });
  const images = keptImages(w);
  await w.cli("exec", "--keep", "--", "echo old >/usr/local/bin/tool");
  const install = "echo new >/usr/local/bin/tool; head -c 100M /dev/urandom >/usr/local/lib/big; echo made >a";
  const ran = await execAround(w, ["--keep"], install, "true", megabytes * 2 ** 20);
  expectToldOfDisk(ran);
  await expectRecovery(w, ran, "cat /usr/local/bin/tool", "old\n");
  expect((await w.cli("diff")).stdout).toContain("+made\n");
  expect(await images()).toHaveLength(1);
});

test("during a keep", async () => {
  const w = world({ a: "" });
  const images = keptImages(w);
  await w.cli("exec", "--keep", "--", "echo old >/usr/local/bin/tool");
  const install = "echo new >/usr/local/bin/tool; head -c 200M /dev/urandom >/usr/local/lib/big";
  const { done } = w.start(undefined, ["exec", "--keep", "--", install]);
  await until(() => copiesOf("/usr/local/lib/big") > 1);
  fill();
  const ran = await done;
  expectToldOfDisk(ran);
  await expectRecovery(w, ran, "cat /usr/local/bin/tool", "old\n");
  expect(await images()).toHaveLength(1);
});

test("prune makes room on a full disk, also by removing what a killed run left", async () => {
  const w = world({ a: "one\n" });
  const images = keptImages(w);
  await w.cli("exec", "--keep", "--", "head -c 20M /dev/urandom >/usr/local/bin/tool");
  const { child, done } = w.start(undefined, [
    "exec",
    "--",
    "head -c 50M /dev/urandom >/tmp/big; touch /tmp/ready; sleep 60",
  ]);
  await until(() => copiesOf("/tmp/ready"));
  child.kill("SIGKILL");
  await done;
  fill();
  const { code, stderr } = await w.cli("prune", "mirrors", "environments", "--yes");
  expect([code, await leftovers(child.pid), await images()], stderr).toEqual([0, [], []]);
  expect(fs.statfsSync(DISK).bavail * bsize).toBeGreaterThan(60 * 2 ** 20);
});
