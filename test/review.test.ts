// What a no, a discard and an undo take back, and what user and model are told of it.

import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { entryAt } from "../changes/disk.ts";
import { inUseFlagger } from "../workspace/flags.ts";
import { ENGINE, FULL, firstOf, world } from "./world.ts";

const lastTask = ({ requests }) => requests[0].messages.at(-1).content;

test("a no at the end keeps a conflict that it did not show", async () => {
  const w = world({ ".gitignore": "*.log\n", a: "0\n" }, { git: true });
  const edit = () => w.write("a", "user\n") ?? "$ echo agent >a";
  const screen = w.tty(["$ cat a", edit, "$ touch out.log"], ["go"]);
  await screen.see("Apply?", "n");
  expect([await screen.exit(), w.has("out.log")]).toEqual([4, false]);
  expect((await w.cli("diff")).stdout).toMatch(/^diff --git a\/a b\/a\n.*\+agent\n$/s);
});

test("/discard also drops a file that a job has open", async () => {
  const w = world({ a: "" });
  const screen = w.tty(["$ sleep 999 >job.log &"], []);
  await screen.task("go");
  await screen.task("/discard");
  await screen.see("Discard?", "y");
  await screen.task("/discard");
  await screen.see("No changes are waiting in this conversation.");
  await screen.task("/exit");
  expect(await screen.exit()).toBe(0);
});

test.skipIf(ENGINE === "mirror")("a job's file is applied once a restart has stopped the job", async () => {
  const w = world({ "d/a": "" });
  const { code } = await w.run(
    ["$ echo 1 >log; sleep 999 >>log &", "$ mv d e", "$ true"],
    ["--yes", "--mount", "live"],
  );
  expect([code, w.read("log")]).toEqual([0, "1\n"]);
});

test.if(FULL)("the model hears, once, of what was declined, discarded or undone since it last ran", async () => {
  const w = world();
  const screen = w.tty(["$ touch a"], ["--review", "go"]);
  await screen.see("Apply?", "n");
  await screen.exit();
  expect(lastTask(await w.run(["$ touch b"], ["--continue"]))).toContain("declined the changes to a");
  await w.cli("discard", "--yes");
  expect(lastTask(await w.run(["$ touch c"], ["--continue", "--yes"]))).toContain("discarded the changes to b");
  await w.cli("undo", "--yes");
  expect(lastTask(await w.run([], ["--continue"]))).toMatch(/^\[glovebox: The user undid a task's changes to c\.\]/);
  expect(lastTask(await w.run([], ["--continue"]))).not.toContain("The user");
});

test.if(FULL)("changes that are not the last conversation's are said to be older", async () => {
  const w = world();
  await w.run(["$ touch a"], ["--scratch"], { task: "an experiment" });
  expect((await w.cli("diff")).stderr).toBe("");
  await w.run([]);
  expect((await w.cli("diff")).stderr).toMatch(/from an older one: .* an experiment/s);
});

test("an edit in a file that is not UTF-8 is shown", async () => {
  const w = world({ a: Buffer.from("caf\xe9\n", "latin1") });
  const { stderr } = await w.run(["$ printf 'caf\\350\\n' >a"], ["--yes"]);
  expect(stderr).toMatch(/-caf\\xe9\n *\+caf\\xe8/);
});

test("a commit is not said to wait when only git's settings do", async () => {
  const w = world({ a: "" }, { git: true });
  w.sh("git remote add origin https://me:hunter2@example.com/r");
  const { stdout } = await w.run(["$ git config user.name Z; git commit -qm two --allow-empty"], ["--yes", "--json"]);
  const { files } = JSON.parse(stdout.split("\n").find((line) => line.includes('"changes"')));
  expect(files.map(({ detail, held }) => [detail.includes("two"), !!held]).sort()).toEqual([
    [false, true],
    [true, false],
  ]);
});

test.if(FULL)("a waiting version that was damaged on disk is not applied", async () => {
  const w = world({ a: "good\n" });
  await w.run(["$ echo better >a"], ["--scratch"]);
  w.sh(`find ${w.state} -name '*.pack' | xargs truncate -s 2`);
  const { code, stderr } = await w.cli("apply", "--yes");
  expect([code, w.tree()]).toEqual([1, { a: "644 good\n" }]);
  expect(stderr).toContain("a: its waiting version is damaged");
});

test("when the undo record cannot be kept, the changes count as applied and the old files are named", async () => {
  const w = world({ a: "old" });
  await w.run(["$ echo new >a"], ["--scratch"]);
  w.sh(`cd ${w.state}/projects/*; ln -s nowhere undo`);
  const { code, stderr } = await w.cli("apply", "--yes");
  expect([code, w.read("a"), (await w.cli("list")).code]).toEqual([0, "new\n", 0]);
  expect(fs.readFileSync(`${/it is in (\S+)\./.exec(stderr)[1]}/0.old`, "utf8")).toBe("old");
});

test.skipIf(!FULL || ENGINE === "mirror")("undo's limit counts a whole task, and drops whole tasks", async () => {
  const w = world({ a: "" });
  w.sh("truncate -s 3G b; truncate -s 2G c d; truncate -s 1M e");
  const { code, stderr } = await w.run(["$ rm b", "$ rm e", "$ rm c"], ["--yes"]);
  expect([code, ["b", "c", "e"].filter(w.has), stderr.includes("too large to undo")]).toEqual([4, ["c"], true]);
  await w.run(["$ rm d"], ["--yes"]);
  await w.cli("undo", "--yes");
  expect([w.has("d"), (await w.cli("undo", "--yes")).stderr]).toEqual([
    true,
    expect.stringContaining("nothing to undo"),
  ]);
});

test.skipIf(!FULL || ENGINE === "mirror")("undo stops at a task that was too large to keep", async () => {
  const w = world({ a: "0\n" });
  w.sh("truncate -s 5G big");
  await w.run(["$ echo 1 >a"], ["--yes"]);
  const screen = w.tty(["$ rm big"], ["go"]);
  await screen.see("Apply?", "y");
  await screen.exit();
  const { code, stderr } = await w.cli("undo", "--yes");
  expect([code, w.read("a"), stderr]).toEqual([1, "1\n", expect.stringContaining("too much to keep")]);
  await w.cli("undo", "--yes");
  expect(w.read("a")).toBe("0\n");
});

test.if(FULL)("a waiting move shows what the user has since made of its source", async () => {
  const w = world({ "src/a": "one\n", "src/b": "two\n" });
  await w.run(["$ mv src lib"]);
  w.sh("echo more >>src/a; rm src/b");
  const { results } = await w.run(["$ cat lib/*"], ["--continue", "--yes"]);
  // Where the move was a copy, it has contents of its own.
  const shown = ENGINE === "rootless" ? "one\ntwo\n" : "one\nmore\n";
  expect([results.at(-1), w.read("src/a")]).toEqual([`${shown}[exit status 0]`, "one\nmore\n"]);
});

test.each(["echo six >>lib/b", "sed -i s/five/six/ lib/b"])(
  "a file that was moved and edited by `%s` stays for as long as its new name must wait",
  async (edit) => {
    const w = world({ "src/a": "one two three four five\n", "lib/c": "", other: "something else\n" });
    await w.run([`$ mv src/a lib/b; ${edit}; rm -r src other`]);
    w.write("lib/b", "mine\n");
    const { code, stderr } = await w.cli("apply", "--yes");
    expect([code, w.has("src/a"), w.has("other")]).toEqual([4, true, false]);
    expect(stderr).toContain("it goes with lib/b");
    expect([(await w.cli("apply", "--yes", "--", "src")).code, w.has("src")]).toEqual([0, false]);
  },
);

test("a path in the place of an id is answered with where paths go", async () => {
  const { code, stderr } = await world().cli("apply", "a.txt");
  expect([code, stderr]).toEqual([2, expect.stringContaining("`glovebox apply -- PATH`")]);
});

test.if(FULL)("discarding a file that was moved and edited keeps its old name", async () => {
  const w = world({ "src/a": "one two three four five\n", "src/b": "b\n", other: "something else\n" });
  await w.run(["$ mv src lib; echo six >>lib/a; rm other"]);
  await w.cli("discard", "--yes", "--", "lib");
  await w.cli("apply", "--yes");
  expect(Object.keys(w.tree()).sort()).toEqual(["src", "src/a", "src/b"]);
});

test.if(FULL)("a moved link keeps its old name while the new one waits, and when that is discarded", async () => {
  const w = world({ "src/a": "a" });
  w.sh("ln -s /opt/data src/data");
  await w.run(["$ mv src lib"], ["--yes"]);
  expect([w.has("lib/a"), w.has("lib/data"), w.has("src/data")]).toEqual([true, false, true]);
  await w.cli("discard", "--yes", "--", "lib");
  expect([(await w.cli("apply", "--yes")).code, w.has("src/data")]).toEqual([0, true]);
});

test.if(FULL).each(["x2", "x x2"])("discarding %s leaves another folder's move with a like link", async (paths) => {
  const w = world({ "x/a": "x", "y/a": "y" });
  w.sh("ln -s a x/link; ln -s a y/link");
  await w.run(["$ mv x x2; mv y y2"]);
  await w.cli("discard", "--yes", "--", ...paths.split(" "));
  await w.cli("apply", "--yes");
  expect(Object.keys(w.tree()).sort()).toEqual(["x", "x/a", "x/link", "y2", "y2/a", "y2/link"]);
});

test.each(firstOf(["lib", "src"]))("discarding %s after a folder's move drops all that moved in it", async (path) => {
  const w = world({ "src/a": "a", "src/b": "b" });
  w.sh("mkdir -p src/empty src/deep/er; ln -s a src/link");
  await w.run(["$ mv src lib; echo more >>lib/b"]);
  await w.cli("discard", "--yes", "--", path);
  expect((await w.cli("diff")).stderr).toContain("No changes are waiting.");
});

test.if(FULL).each([
  ["mv d/log d/log.1", "d/log.1", 1],
  ["mv d/log d/log.1", "d/log.1", 2 ** 20],
  ["mv d e", "e/log", 2 ** 20],
])("after `%s`, an open file keeps its old name until %s lands (%d lines)", async (move, to, lines) => {
  const old = "old\n".repeat(lines);
  const w = world({ "d/log": old });
  let meanwhile;
  const look = () => {
    meanwhile = Object.keys(w.tree()).sort();
    return "done";
  };
  const job = "$ exec 3>>d/log; echo new >&3; sleep 999 &";
  // A live base is mounted afresh after an apply, which ends the job.
  const { code } = await w.run([job, `$ ${move}; touch other`, "$ true", look], ["--yes", "--mount", "mirror"]);
  expect([code, meanwhile, w.has("d/log"), w.read(to)]).toEqual([0, ["d", "d/log", "other"], false, `${old}new\n`]);
});

test.if(FULL).each([
  ["echo two >>b", "one\n"],
  ["sed -i s/5/five/ b", "1 2 3 4 5\n"],
])("a file that was moved and edited with `%s` is not overwritten while it waits, or after", async (edit, a) => {
  const w = world({ a });
  await w.run([`$ mv a b; ${edit}; echo new >a`]);
  w.write("b", "mine\n");
  expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([4, a]);
  await w.cli("discard", "--yes", "--", "b");
  expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([0, a]);
});

test.if(FULL).each([
  ["cp a b; echo new >a", "new\n"],
  ["sed s/5/five/ a >b; echo 6 >>a", "1 2 3 4 5\n6\n"],
])("after `%s`, discarding the copy leaves the edit", async (command, a) => {
  const w = world({ a: "1 2 3 4 5\n" });
  await w.run([`$ ${command}`]);
  await w.cli("discard", "--yes", "--", "b");
  expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([0, a]);
});

test.if(FULL)("applying a moved folder's new name takes away the old one, once it is empty", async () => {
  const w = world({ "src/a": "a", "src/in/b": "b", "two/c": "c", "two/d": "d" });
  await w.run(["$ mv src lib; mv two new; mv new/d ."]);
  await w.cli("apply", "--yes", "--", "lib", "new");
  expect(["src", "lib/in/b", "new/c", "two/d", "d"].filter(w.has)).toEqual(["lib/in/b", "new/c", "two/d"]);
});

test.if(FULL)("discarding a folder's move keeps the old name of a file that was rewritten in it", async () => {
  const w = world({ "src/a": "one\n", "src/b": "b" });
  await w.run(["$ mv src lib; sed -i s/one/two/ lib/a"]);
  await w.cli("discard", "--yes", "--", "lib");
  expect([(await w.cli("apply", "--yes")).code, w.read("src/a")]).toEqual([0, "one\n"]);
});

test.each([
  [16_040, false],
  [32_768, true],
])("a file beside a -shm of %d bytes is taken for an open database: %p", (size, isOpen) => {
  const path = world({ a: "", "a-shm": "x".repeat(size) }).at("a");
  expect(!!inUseFlagger()({ path, before: entryAt(path) })).toBe(isOpen);
});

test.if(FULL)("--yes does not replace a database that the user's program has open", async () => {
  const w = world();
  using database = new Database(w.at("dev.db"));
  database.run("pragma journal_mode = wal; create table t (x)");
  const query = `$ python3 -c "import sqlite3; c = sqlite3.connect('dev.db'); c.execute('select * from t'); c.close()"`;
  const { code } = await w.run([query], ["--yes"]);
  database.run("insert into t values (1)");
  using reopened = new Database(w.at("dev.db"));
  expect([code, reopened.query("select x from t").all()]).toEqual([4, [{ x: 1 }]]);
});

test.if(FULL)(
  "undo --yes leaves a database that is open, and the sandbox's own use of one does not count",
  async () => {
    const w = world({ a: "" });
    const sql = (text, then = "") =>
      `python3 -c "import sqlite3, os; c = sqlite3.connect('db'); c.executescript('${text}'); ${then}"`;
    await w.run([`$ ${sql("pragma journal_mode = wal; create table t (x)", "os._exit(0)")}`], ["--yes"]);
    expect((await w.run([`$ ${sql("insert into t values (1)", "c.close()")}`], ["--yes"])).code).toBe(0);
    using database = new Database(w.at("db"));
    database.run("insert into t values (2)");
    await w.cli("undo", "--yes");
    using reopened = new Database(w.at("db"));
    expect(reopened.query("select x from t").values()).toEqual([[1], [2]]);
  },
);

test.each([
  ["a file in a new folder", "mkdir new; echo 1 | tee new/a new/b", "new/a", ["new", "new/b", "old", "old/a", "old/b"]],
  ["the only file in a new folder", "mkdir new; touch new/a c", "new/a", ["c", "old", "old/a", "old/b"]],
  ["one move into a new folder", "mv old new", "new/a", ["new", "new/b", "old", "old/a"]],
  ["one removal in a removed folder", "rm -r old", "old/a", ["old", "old/a"]],
])("after a discard of %s, the rest can be applied", async (_, command, path, expected) => {
  const w = world({ "old/a": "a", "old/b": "b" });
  await w.run([`$ ${command}`]);
  expect((await w.cli("discard", "--yes", "--", path)).code).toBe(0);
  const { code, stderr } = await w.cli("apply", "--yes");
  expect([code, Object.keys(w.tree()).sort(), stderr]).toEqual([0, expected, expect.not.stringContaining("Kept")]);
});

test("apply says so if the user has made the same changes", async () => {
  const w = world();
  await w.run(["$ echo 1 >a"]);
  w.write("a", "1\n");
  expect((await w.cli("apply", "--yes")).stderr).toContain("have these changes already");
});
