// A file keeps what the command did not change, and what is applied is on disk.
import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { ACCESS, ACL, asUser, attribute, setAttribute } from "./permissions.ts";
import { BIN, FULL, firstOf, isRoot, ROOT, world } from "./world.ts";

const stat = (w, path) => fs.lstatSync(w.at(path));

test("an ACL and extended attributes outlast an edit, a move, a removal and undo", async () => {
  const w = world({ a: "old", "d/f": "f", "gone/g": "g" });
  for (const path of ["a", "d", "d/f", "gone"]) setAttribute(w, path, "user.tag", "01");
  setAttribute(w, "a", ACCESS, ACL);
  const tags = (...paths) => paths.map((path) => attribute(w, path, "user.tag")).join();
  await w.run(["$ sed -i s/old/new/ a; mv d e; rm -r gone"], ["--yes"]);
  expect([w.read("a"), attribute(w, "a", ACCESS), tags("a", "e", "e/f")]).toEqual(["new", ACL, "01,01,01"]);
  await w.cli("undo", "--yes");
  expect([w.read("a"), attribute(w, "a", ACCESS), tags("a", "d", "d/f", "gone")]).toEqual(["old", ACL, "01,01,01,01"]);
});

test("a new file inherits the default ACL of its own folder, and of no other", async () => {
  const w = world({ "with/a": "", "without/a": "" });
  for (const path of [".", "with"]) setAttribute(w, path, "system.posix_acl_default", ACL);
  const script = ["$ touch with/new without/new; echo 1 >without/a", "$ stat -c %a with/new; echo 1 >with/new"];
  const { results } = await w.run(script, ["--yes"]);
  expect([results[1], attribute(w, "with/new", ACCESS)]).toEqual(["660\n[exit status 0]", ACL]);
  const named = (path) => attribute(w, path, ACCESS).includes("d2040000");
  expect(["with/new", "without/new", "without/a"].filter(named)).toEqual(["with/new"]);
});

test.each([
  ["002", 0o660],
  ["077", 0o600],
])("with umask %s, a default ACL keeps others out of a new file", async (umask, mode) => {
  const w = world({ a: "" });
  setAttribute(w, ".", "system.posix_acl_default", ACL);
  await w.run(["$ touch new"], ["--yes"], { bin: ["sh", "-c", `umask ${umask}; exec "$0" "$@"`, BIN] });
  expect(stat(w, "new").mode & 0o777).toBe(mode);
});

test.skipIf(!isRoot)("for a user who is not root, owners and groups are kept or inherited", async () => {
  const w = world({ mine: "old", theirs: "old", moved: "old", "team/a": "" });
  const options = asUser(w);
  w.sh("chgrp 4321 mine team; chmod 640 mine; chmod 2775 team; chown 0:4321 theirs moved; chmod 664 theirs");
  const owners = (paths) => w.sh(`stat -c %u:%g ${paths}`).split("\n").join(" ");
  const command = "$ echo new | tee mine theirs; mv moved here; mkdir team/d; touch team/new team/d/new";
  const { code, stderr } = await w.run([command], ["--yes"], options);
  expect(code, stderr).toBe(0);
  expect([w.read("theirs"), owners("theirs here mine team/new team/d/new")]).toEqual([
    "new\n",
    "0:4321 0:4321 65534:4321 65534:4321 65534:4321 ",
  ]);
  await w.start(undefined, ["undo", "--yes"], options).done;
  expect([w.read("theirs"), owners("theirs moved mine")]).toEqual(["old", "0:4321 0:4321 65534:4321 "]);
});

test.skipIf(!isRoot)("what is new in a moved folder inherits that folder's group", async () => {
  const w = world({ "team/a": "a" });
  w.sh("chgrp 4321 team; chmod 2775 team");
  await w.run(["$ mv team moved; mkdir moved/d; touch moved/new moved/d/new"], ["--yes"]);
  expect(w.sh("cd moved; stat -c %g . new d d/new")).toBe("4321\n".repeat(4));
});

test.skipIf(!isRoot)("what the user could not have written needs an explicit yes", async () => {
  const w = world({ locked: "old", roots: "old" });
  const options = asUser(w);
  w.sh("chmod 444 locked; chown 0 roots");
  const { code, stderr } = await w.run(["$ echo new | tee locked roots"], ["--yes"], options);
  expect([code, w.read("locked"), w.read("roots")]).toEqual([4, "old", "old"]);
  expect(stderr).toMatch(/read-only.*another user's/s);
});

test.if(FULL)(
  "parting a file from its hard link needs an explicit yes, but a link that undo keeps does not count",
  async () => {
    const w = world({ a: "old", b: "old" });
    w.sh("ln a ../a; ln b second");
    const { stderr } = await w.run(["$ rm second", "$ echo new | tee a b"], ["--yes"]);
    expect([w.read("a"), w.read("../a"), w.read("b")]).toEqual(["old", "old", "new\n"]);
    expect(stderr).toContain("1 other hard link");
  },
);

test.if(FULL)("duplicates that are linked become one file, until undo", async () => {
  const w = world({ a: "same", b: "same" });
  await w.run(["$ ln -f a b"], ["--yes"]);
  expect(stat(w, "a").nlink).toBe(2);
  await w.cli("undo", "--yes");
  expect([stat(w, "a").nlink, stat(w, "b").nlink]).toEqual([1, 1]);
});

test.if(FULL)("the project's own mode is applied and undone", async () => {
  const w = world({ a: "" });
  await w.run(["$ chmod 700 ."], ["--yes"]);
  expect(stat(w, ".").mode & 0o777).toBe(0o700);
  await w.cli("undo", "--yes");
  expect(stat(w, ".").mode & 0o777).toBe(0o755);
});

test.if(FULL)("a sparse file lands sparse, and a file of zeros does not", async () => {
  const w = world();
  w.sh("truncate -s 20M edited");
  await w.run(["$ truncate -s 20M made; echo x | tee -a made edited; head -c 2M /dev/zero >full"], ["--yes"]);
  const isSparse = (path) => stat(w, path).blocks * 512 < stat(w, path).size / 2;
  expect(["made", "edited", "full"].filter(isSparse)).toEqual(["made", "edited"]);
  expect(w.read("made")).toEndWith("\0x\n");
});

test.if(FULL)("programs that have a database or a log open go on using it, after an apply and after undo", async () => {
  const w = world({ log: "one\n" });
  using database = new Database(w.at("db"));
  database.run("create table t (x)");
  const log = fs.openSync(w.at("log"), "a");
  const insert = `python3 -c "import sqlite3; sqlite3.connect('db').executescript('insert into t values (1)')"`;
  expect((await w.run([`$ ${insert}; sed -i s/one/two/ log`], ["--yes"])).code).toBe(0);
  expect([database.query("select x from t").values(), fs.fstatSync(log).ino]).toEqual([[[1]], stat(w, "log").ino]);
  await w.cli("undo", "--yes");
  database.run("insert into t values (2)");
  fs.writeSync(log, "more\n");
  fs.closeSync(log);
  expect([database.query("select x from t").values(), w.read("log")]).toEqual([[[2]], "one\nmore\n"]);
});

test.if(FULL)(
  "a write in place that a crash cut short is reversed, unless the user has edited the file since",
  async () => {
    const w = world({ a: "old old" });
    const fd = fs.openSync(w.at("a"), "r");
    await w.run(["$ echo new >a"], ["--scratch"]);
    const bin = [process.execPath, "--preload", `${ROOT}/test/kill-at.ts`, `${ROOT}/index.ts`];
    let n = 8;
    const crash = () => w.start(undefined, ["apply", "--yes"], { bin, env: { KILL_AT: `${n}` } }).done;
    for (await crash(); w.read("a") === "old old"; await crash()) await w.cli("list").then(() => n++);
    w.write("a", "ned ");
    await w.cli("list");
    expect([w.read("a"), stat(w, "a").ino]).toEqual(["old old", fs.fstatSync(fd).ino]);
    await crash();
    w.write("a", "the user's");
    expect([(await w.cli("list")).stderr, w.read("a")]).toEqual([expect.stringContaining("left alone"), "the user's"]);
    fs.closeSync(fd);
  },
);

test.if(FULL)("a file that moves to another file system keeps its holes, and comes back", async () => {
  const w = world();
  w.sh("mkdir disk; truncate -s 9M a; echo x >>a");
  await w.run(["$ mv a disk/a"], ["--scratch"]);
  const script = `mount -t tmpfs -o size=1m,mode=755 none disk; ${BIN} apply --yes; ls -A . disk; tail -c 2 disk/a
    ${BIN} undo --yes; ls -A . disk; tail -c 2 a`;
  const { stdout, stderr } = await w.start(undefined, ["-rm", "bash", "-c", script], { bin: ["unshare"] }).done;
  expect(stdout, stderr).toBe(".:\ndisk\n\ndisk:\na\nx\n.:\na\ndisk\n\ndisk:\nx\n");
  expect(stat(w, "a").blocks).toBeLessThan(100);
});

test.skipIf(!Bun.which("strace"))("a set is synced before its old versions go, in a few calls", async () => {
  const w = world({ "data.csv": "1,2\n" });
  await w.run(["$ gzip data.csv; touch f{1..300}"], ["--scratch"]);
  const bin = ["strace", "-fyo", "../calls", "-e", "trace=fsync,syncfs,/^rename", BIN];
  await w.start(undefined, ["apply", "--yes"], { bin }).done;
  const calls = w.read("../calls");
  expect(calls).toMatch(
    /syncfs.*fsync.*journal.*rename[^\n]*data\.csv".*fsync[^\n]*project>.*fsync[^\n]*inverse\.json/s,
  );
  expect(calls.match(/sync(fs)?\(/g).length).toBeLessThan(20);
});

test.each(
  firstOf([
    ["in one command", ["$ mv d/f g; echo new >>g"], "g"],
    ["in two commands", ["$ mv d/f g", "$ sed -i s/old/new/ g", "$ mv g h"], "h"],
    ["by sed in one command", ["$ mv d/f g; sed -i s/old/new/ g; rm d/other; echo a b c >h"], "g"],
    ["with its folder", ["$ mv d e; sed -i s/old/new/ e/f"], "e/f"],
  ]),
)("a file that is moved and edited %s keeps its ACL and attributes", async (_, script, path) => {
  const w = world({ "d/f": "the old text of a file", "d/other": "other" });
  setAttribute(w, "d/f", "user.tag", "01");
  setAttribute(w, "d/f", ACCESS, ACL);
  await w.run(script, ["--scratch"]);
  await w.cli("apply", "--yes");
  expect([w.read(path), attribute(w, path, ACCESS), attribute(w, path, "user.tag")]).toEqual([
    expect.stringContaining("new"),
    ACL,
    "01",
  ]);
});

test("a copy gets the ACL and attributes of its original only if it keeps the time too", async () => {
  const w = world({ a: "old" });
  setAttribute(w, "a", ACCESS, ACL);
  w.sh("touch -d 2015-01-01 a");
  await w.run(["$ cp -a a kept; cp a plain"], ["--yes"]);
  expect([attribute(w, "kept", ACCESS), attribute(w, "plain", ACCESS)]).toEqual([ACL, ""]);
});

test("a new file that gets the inode number of a removed one takes nothing from it", async () => {
  const w = world();
  const tag = () => setAttribute(w, "a", "user.tag", "01") ?? "$ rm a; echo other >b";
  await w.run(["$ echo one >a", tag], ["--yes"]);
  expect([w.read("b"), attribute(w, "b", "user.tag")]).toEqual(["other\n", ""]);
});

test.if(FULL)("undo keeps the attributes that the user has set since", async () => {
  const w = world({ a: "old" });
  await w.run(["$ echo 1 >a", "$ echo 2 >a"], ["--yes"]);
  setAttribute(w, "a", "user.tag", "01");
  await w.cli("undo", "--yes");
  expect([w.read("a"), attribute(w, "a", "user.tag")]).toEqual(["old", "01"]);
});

test.if(FULL)("undo brings back the attributes of a file that a move replaced", async () => {
  const w = world({ x: "x", y: "y" });
  setAttribute(w, "y", "user.tag", "02");
  await w.run(["$ mv x y", "$ echo 2 >y"], ["--yes"]);
  await w.cli("undo", "--yes");
  expect(["x", "y"].map((path) => w.read(path) + attribute(w, path, "user.tag"))).toEqual(["x", "y02"]);
});

test.skipIf(!isRoot)("another user's file that the user may write can be touched, or written as it was", async () => {
  const w = world({ touched: "old", same: "old" });
  const options = asUser(w);
  w.sh("chown 0:4321 touched same; chmod 664 touched same; touch -d 2001-01-01 touched same");
  const { code, stderr } = await w.run(["$ touch touched; printf old >same; echo 1 >new"], ["--yes"], options);
  expect(code, stderr).toBe(0);
  expect(stat(w, "touched").mtimeMs).toBeGreaterThan(Date.now() - 600_000);
  expect([(await w.start(undefined, ["undo", "--yes"], options).done).code, w.has("new")]).toEqual([0, false]);
});

test.skipIf(!isRoot || !Bun.which("chattr")).each(["555", "755"])(
  "a set that fails at another user's %s folder is reversed",
  async (mode) => {
    const w = world({ "locked/a": "a", "team/b": "b" });
    const options = asUser(w);
    w.sh(`chown 0:4321 locked team; chmod ${mode} locked; chmod 775 team`);
    const before = w.tree();
    // Nothing can leave an append-only folder, though its permissions say otherwise.
    w.sh("chattr +a team");
    const { stderr } = await w.run(["$ mv team/b b; touch team; rm -rf locked"], ["--yes"], options);
    w.sh("chattr -a team");
    expect(stderr).toContain("Nothing was applied");
    expect([(await w.start(undefined, ["list"], options).done).code, w.tree()]).toEqual([0, before]);
  },
);

test.if(FULL)("a large file lands with one name and its folder's default ACL", async () => {
  const w = world({ "with/a": "" });
  setAttribute(w, "with", "system.posix_acl_default", ACL);
  const script = ["$ head -c 2M /dev/urandom >with/large", "$ echo more >>with/large"];
  expect((await w.run(script, ["--yes"])).code).toBe(0);
  expect([stat(w, "with/large").nlink, attribute(w, "with/large", ACCESS)]).toEqual([1, ACL]);
});

test("a large file whose waiting version is damaged does not land", async () => {
  const w = world();
  await w.run(["$ head -c 2M /dev/urandom >other"], ["--scratch"]);
  w.sh(`printf DAMAGE | dd of=$(find ${w.state} -name '*.pack') conv=notrunc status=none`);
  expect([(await w.cli("apply", "--yes")).stderr, w.has("other")]).toEqual([expect.stringContaining("damaged"), false]);
});

test.skipIf(!isRoot).each([
  ["a project whose top folder is another user's", "chown 0 .", "echo new >d/f"],
  ["a project that is made read-only", "true", "echo new >d/f; chmod -R a-w ."],
  ["a file that is made unreadable", "true", "echo new >d/f; chmod 0 d/f"],
])("a user who is not root can apply and undo with %s", async (_, setUp, command) => {
  const w = world({ "d/f": "old" });
  const options = asUser(w);
  w.sh(setUp);
  const before = w.tree();
  const { code, stderr } = await w.run([`$ ${command}`], ["--yes"], options);
  expect([code, w.read("d/f"), fs.readdirSync(w.root)], stderr).toEqual([0, "new\n", ["d"]]);
  const undone = await w.start(undefined, ["undo", "--yes"], options).done;
  expect([undone.code, w.tree()], undone.stderr).toEqual([0, before]);
});

test.skipIf(!isRoot)("a repository that is made read-only keeps no lock, and can be undone", async () => {
  const w = world({ a: "" }, { git: true });
  const options = asUser(w);
  const { code, stderr } = await w.run(["$ chmod -R a-w ."], ["--yes"], options);
  expect([code, w.has(".git/index.lock")], stderr).toEqual([0, false]);
  expect(stderr).toMatch(/M \.git +\d+ internal files/);
  expect((await w.start(undefined, ["undo", "--yes"], options).done).code).toBe(0);
});

test.skipIf(!isRoot)("names change in a read-only folder of the user's, on an explicit yes", async () => {
  const w = world({ "d/old": "old" });
  const options = asUser(w);
  w.sh("chmod 555 d");
  const before = w.tree();
  const { code, stderr } = await w.run(["$ chmod u+w d; mv d/old d/new; chmod u-w d"], ["--yes"], options);
  expect([code, stderr]).toEqual([4, expect.stringContaining("its folder is read-only")]);
  const screen = w.tty(undefined, ["apply"], options);
  await screen.see("Apply?", "y");
  expect([await screen.exit(), w.tree()]).toEqual([0, { d: "folder 555", "d/new": "644 old" }]);
  await w.start(undefined, ["undo", "--yes"], options).done;
  expect(w.tree()).toEqual(before);
});

test.skipIf(!isRoot)("a new name in another user's folder waits, and holds up no other change", async () => {
  const w = world({ "theirs/a": "" });
  const options = asUser(w);
  w.sh("chown 0 theirs");
  const { code, stderr } = await w.run(["$ touch theirs/new mine"], ["--yes"], options);
  expect([code, w.has("mine"), stderr]).toEqual([4, true, expect.stringContaining("its folder is another user's")]);
});
