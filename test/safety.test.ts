import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { findEngine } from "../sandbox/engine.ts";
import { BIN, FULL, isRoot, ROOT, world } from "./world.ts";

const FILES = { edit: "old", gone: "old", x: "x", y: "y", mode: "m", "d/in": "old", f: "old", "p/node_modules/m": "m" };
const COMMAND =
  "echo new >edit; rm gone; mv x t; mv y x; mv t y; chmod 700 mode; rm -r d; echo new >d; rm f; mkdir f; ln -s ../x f/l; mv p q";
const killedAt = (n) => ({
  bin: [process.execPath, "--preload", `${ROOT}/test/kill-at.ts`, `${ROOT}/index.ts`],
  env: { KILL_AT: `${n}` },
});

test(`SIGKILL at each ${FULL ? "stage" : "fourth stage"} of an apply, and of the recovery, leaves each file whole and the set finished or reversed`, async () => {
  const w = world(FILES);
  const before = w.tree();
  await w.run([`$ ${COMMAND}; touch -d 2001-01-01 mode`], ["--scratch"]);
  w.sh(`cp -a ${w.state} ../saved`);
  await w.cli("apply", "--yes");
  const after = w.tree();
  const fates = new Set();
  for (let n = 1, code; code !== 0; n += FULL ? 1 : 4) {
    await w.cli("undo", "--yes");
    expect(w.tree()).toEqual(before);
    fs.rmSync(w.state, { recursive: true });
    fs.cpSync(w.at("../saved"), w.state, { recursive: true });
    ({ code } = await w.start(undefined, ["apply", "--yes"], killedAt(n)).done);
    for (const [path, now] of Object.entries(w.tree())) {
      if (!path.startsWith(".glovebox") && !now.startsWith("folder"))
        expect([before[path], after[path]]).toContain(now);
    }
    expect(["edit", "x", "y"].every(w.has)).toBe(true);
    await w.start(undefined, ["list"], killedAt(2 + (n % 7))).done;
    fates.add(/has now been (\w+)/.exec((await w.cli("list")).stderr)?.[1]);
    expect([before, after]).toContainEqual(w.tree());
    expect((await w.cli("apply", "--yes")).code).toBe(0);
    expect(w.tree()).toEqual(after);
  }
  expect([...fates].sort()).toEqual(["finished", "reversed", undefined]);
});

test("an edit made after a crash in mid-apply is left alone, and the earlier version is rescued", async () => {
  const w = world({ a: "old", b: "old" });
  await w.run(["$ echo new >a; echo new >b"], ["--scratch"]);
  for (let n = 1; w.read("a") === "old"; n++) {
    await w.cli("list");
    await w.start(undefined, ["apply", "--yes"], killedAt(n)).done;
  }
  w.write("a", "the user's");
  const folder = /earlier versions are in (\S+)\./.exec((await w.cli("list")).stderr)[1];
  expect([w.tree(), fs.readFileSync(`${folder}/0.old`, "utf8")]).toEqual([
    { a: "644 the user's", b: "644 old" },
    "old",
  ]);
});

test("a full disk applies nothing; with the state on another disk, apply and undo work", async () => {
  const w = world({ a: "old" });
  await w.run(["$ echo new >a; head -c 3000000 /dev/urandom >big"], ["--scratch"]);
  const script = `mount -t tmpfs -o size=1m none .; cd $PWD; printf old >a; ${BIN} apply --yes; ls -A; cat a
    mount -o remount,size=9m .; ${BIN} apply --yes 2>/dev/null; cat a; ${BIN} undo --yes 2>/dev/null; ls -A; cat a`;
  const { stdout, stderr } = await w.start(undefined, ["-rm", "bash", "-c", script], { bin: ["unshare"] }).done;
  expect(stderr).toContain("Nothing was applied: big: ENOSPC");
  expect(stdout).toBe("a\noldnew\na\nold");
});

test("a user who is not root owns what is made, cannot read more than before, and loses nothing to a permission error", async () => {
  const w = world({ a: "old", "locked/f": "old", private: "hunter2" });
  fs.copyFileSync(BIN, w.at("../glovebox"));
  const uid = isRoot ? 65_534 : process.getuid();
  const options = { bin: [w.at("../glovebox")], ...(isRoot && { uid, gid: fs.statSync(findEngine().socket).gid }) };
  w.sh(`chown -R ${uid} ..; chmod 555 locked; chmod 0 private`);
  const ran = await w.run(
    [
      "$ cat private; echo new >locked/f; mkdir -p ro/sub; touch ro/sub/new; chmod 555 ro/sub ro",
      "$ echo new >a; echo new >locked/g",
    ],
    ["--yes"],
    { ...options, task: "see @private" },
  );
  expect(ran.stderr).toContain("@private is not attached: you cannot read it");
  expect(ran.results[0]).toContain("No such file");
  expect(ran.results[1]).toContain("locked/g: it needs an explicit yes (its folder is read-only)");
  expect([ran.code, fs.statSync(w.at("ro/sub/new")).uid, w.has("locked/g")]).toEqual([4, uid, false]);
  expect([w.read("a"), w.read("locked/f")]).toEqual(["new\n", "new\n"]);
  await w.start(undefined, ["undo", "--yes"], options).done;
  expect([w.read("a"), w.read("locked/f")]).toEqual(["old", "old"]);
  expect(fs.readdirSync(w.root).sort()).toEqual(["a", "locked", "private"]);
  w.sh("chmod 755 locked");
});

test("a guest that lies reaches nothing outside the project, through no link, and no secret", async () => {
  const w = world({ a: "mine", ".env": "hunter2", "../outside/f": "hunter2" });
  w.sh("ln -s ../outside link");
  const file = { kind: "file", mode: 0o4755, size: 0, mtime: 0 };
  const real = (path) => {
    const { size, mtimeMs } = fs.statSync(w.at(path));
    return { shape: { ...file, size, mtime: mtimeMs }, origin: w.at(path) };
  };
  const at = (path) => `${w.root}/${path}`;
  const lies = [
    [{ path: at("../outside/new"), shape: file }],
    [{ path: "../outside/new", shape: file }],
    [{ path: at("a/../../outside/f") }],
    [{ path: at("\u012e\u012e/outside/new"), shape: file }],
    [{ path: `${w.home}/outside/new`, shape: file }, { path: `${w.home}/outside/f` }, { path: w.root }],
    [{ path: at("link/new"), shape: file }, { path: at("link/f") }, { path: at(".env") }],
    [
      { path: at("l"), shape: { ...file, kind: "link", target: "link" } },
      { path: at("l/new"), shape: file },
    ],
    [
      { path: at("stolen"), ...real(".env") },
      { path: at("stolen2"), ...real("link/f") },
      { path: at("stolen3"), ...real("../outside/f") },
    ],
    [
      { path: at("twin"), shape: file, twin: at("link/f") },
      { path: at(".glovebox-apply-x"), shape: file },
    ],
  ];
  const patch = `const lie = await Bun.file("/tmp/lie").json().catch(() => {}); if (lie) return { reports: lie, writing: [] };`;
  const tamper = `sed -i -e '/const writing = /i ${patch}' -e '/await pipeline(contents/a return [];' /opt/glovebox/sandbox/guest/views.ts; kill $PPID`;
  const run = [
    tamper,
    ...lies.map((lie) => `echo '${JSON.stringify(lie)}' >/tmp/lie; touch a`),
    "echo garbage-garbage >/proc/$PPID/fd/1; sleep 9",
    "rm /tmp/lie; cat .env stolen* twin; echo alive",
  ];
  const ran = await w.run([{ run }], ["--yes"]);
  expect(ran.results.slice(1, 5)).toEqual(Array(4).fill(expect.stringContaining("impossible answer")));
  expect(ran.results.at(-1)).toContain("alive");
  expect(ran.stderr + JSON.stringify(ran.requests) + (await w.cli("diff")).stdout).not.toContain("hunter2");
  const tree = w.tree();
  expect([fs.readdirSync(w.at("../outside")), w.read("../outside/f"), tree[".env"], tree.twin]).toEqual([
    ["f"],
    "hunter2",
    "644 hunter2",
    "755 ",
  ]);
  expect(Object.keys(tree).sort()).toEqual([".env", "a", "l", "link", "twin"]);
});

test("a folder that the user turned into a link is not written through", async () => {
  const w = world({ "d/f": "old", "../outside/f": "old" });
  await w.run(["$ echo new >d/f; touch d/g"], ["--scratch"]);
  w.sh("mv d ../was; ln -s ../outside d");
  expect([(await w.cli("apply", "--yes")).code, fs.readdirSync(w.at("../outside")), w.read("../outside/f")]).toEqual([
    4,
    ["f"],
    "old",
  ]);
});
