// Applying ends as running the command in place would.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { ACCESS, ACL, asUser, attribute, setAttribute } from "./permissions.ts";
import { FULL, firstOf, isRoot, ROOT, world } from "./world.ts";

test.skipIf(!isRoot)("a new mode for what is another user's waits, and holds up no other change", async () => {
  const w = world({ a: "a", b: "b", c: "c", "team/f": "f", "node_modules/m": "m" });
  const options = asUser(w);
  w.sh("chown 0:4321 a b c team node_modules; chmod 664 a b c; chmod 775 team");
  const command = "$ echo 1 | tee b team/f; mv c moved; chmod 770 a b moved team; rm -r node_modules";
  const { code, stderr } = await w.run([command], ["--yes"], options);
  expect([code, stderr]).toEqual([4, expect.stringContaining("only its owner")]);
  expect(w.tree()).toEqual({
    node_modules: "folder 755",
    "node_modules/m": "644 m",
    a: "664 a",
    b: "664 b",
    c: "664 c",
    team: "folder 775",
    "team/f": "644 1\n",
  });
});

test
  .skipIf(!isRoot)
  .each([
    "echo new >d/e/f; mv g d; head -c 2M /dev/urandom >d/large; chmod 0 d",
    "mkdir n; echo new | tee n/f d/e/f; chmod -R 600 d n",
  ])("a folder that cannot be entered is applied and undone: %s", async (command) => {
  const w = world({ "d/e/f": "old", g: "g" });
  const options = asUser(w);
  w.sh("chmod 700 d");
  const before = w.tree();
  const { code, stderr } = await w.run([`$ ${command}`, "$ true"], ["--yes"], options);
  const applied = w.tree();
  expect([code, w.read("d/e/f"), fs.statSync(w.at("d")).mode & 0o100], stderr).toEqual([0, "new\n", 0]);
  const screen = w.tty(undefined, ["undo"], options);
  await screen.see("Undo?");
  expect(w.tree()).toEqual(applied);
  screen.type("y");
  expect([await screen.exit(), w.tree()]).toEqual([0, before]);
});

test.skipIf(!isRoot)("a commit lands, and is undone, in a folder that is closed with it", async () => {
  const w = world({ "d/f": "old" });
  const commit = "git -C d -c user.name=a -c user.email=a@b.c commit -qam";
  w.sh(`git init -q d; git -C d add f; ${commit} one`);
  const options = asUser(w);
  const log = () => w.sh("git -c safe.directory='*' -C d log --format=%s; find d -name '*.lock'; cat d/f");
  const { code, stderr } = await w.run([`$ echo new >d/f; ${commit} two; chmod 0 d`], ["--yes"], options);
  expect([code, log()], stderr).toEqual([0, "two\none\nnew\n"]);
  const undone = await w.start(undefined, ["undo", "--yes"], options).done;
  expect([undone.code, log(), w.tree().d], undone.stderr).toEqual([0, "one\nold", "folder 755"]);
});

test.each([
  ["in one command", ["$ mv a b; echo two >>b"], "b"],
  ["in two commands", ["$ mv a b", "$ echo two >>b"], "b"],
  ["over another file", ["$ mv a c; echo two >>c"], "c"],
  ["as a new file takes its name", ["$ mv a b; echo two >>b; echo new >a"], "b"],
  ["as it trades places with another", ["$ mv a t; mv c a; mv t c; echo two | tee -a a c"], "c"],
])("a program goes on with a file that is moved and edited %s", async (_, script, to) => {
  const w = world({ a: "one\n", c: "other" });
  const before = w.tree();
  const fd = fs.openSync(w.at("a"), "r");
  const isHeld = (path) => fs.fstatSync(fd).ino === fs.statSync(w.at(path)).ino && fs.fstatSync(fd).nlink === 1;
  await w.run(script, ["--yes"]);
  expect([w.read(to), isHeld(to)]).toEqual(["one\ntwo\n", true]);
  await w.cli("undo", "--yes");
  expect([w.tree(), isHeld("a")]).toEqual([before, true]);
  fs.closeSync(fd);
});

test("a program stays with a file that is copied with its metadata, when both are then edited", async () => {
  const w = world({ a: "one\n" });
  setAttribute(w, "a", ACCESS, ACL);
  const fd = fs.openSync(w.at("a"), "r");
  await w.run(["$ cp -a a b", "$ echo two >>b; echo new >a"], ["--scratch"]);
  await w.cli("apply", "--yes");
  expect([fs.readFileSync(fd, "utf8"), w.read("b")]).toEqual(["new\n", "one\ntwo\n"]);
  fs.closeSync(fd);
});

test.each(
  firstOf([
    ["mv a b; echo two >>b", {}],
    ["mv a b; echo two >>b; echo new >a", { a: "644 new\n" }],
  ]),
)("with a open, `%s` is whole after a crash at any point", async (command, others) => {
  const w = world({ a: "one\n", b: "other" });
  const before = w.tree();
  const fd = fs.openSync(w.at("a"), "r");
  await w.run([`$ ${command}`], ["--scratch"]);
  const bin = [process.execPath, "--preload", `${ROOT}/test/kill-at.ts`, `${ROOT}/index.ts`];
  for (let n = 8; w.read("b") === "other"; n++) {
    expect([w.tree(), fs.statSync(w.at("a")).ino]).toEqual([before, fs.fstatSync(fd).ino]);
    await w.start(undefined, ["apply", "--yes"], { bin, env: { KILL_AT: `${n}` } }).done;
    await w.cli("list");
  }
  expect([w.tree(), fs.statSync(w.at("b")).ino]).toEqual([{ ...others, b: "644 one\ntwo\n" }, fs.fstatSync(fd).ino]);
  await w.cli("undo", "--yes");
  expect(w.tree()).toEqual(before);
  fs.closeSync(fd);
});

test.each([
  ["mv a b; sed -i s/old/new/ b", "a", ACL],
  ["mv a b; sed -i s/old/new/ b", "b", ""],
  ["sed s/old/new/ a >b; rm a", "b", ACL],
])("after `%s`, with an ACL on %s, b has the ACL that it would have in place", async (command, path, acl) => {
  const w = world({ a: "the old text of a file", b: "something else" });
  setAttribute(w, path, ACCESS, ACL);
  await w.run([`$ ${command}`], ["--yes"]);
  expect([w.read("b"), attribute(w, "b", ACCESS)]).toEqual(["the new text of a file", acl]);
  await w.cli("undo", "--yes");
  expect(["a", "b"].filter((name) => attribute(w, name, ACCESS))).toEqual([path]);
});

test("a new empty file takes nothing from an empty one that was removed", async () => {
  const w = world({ a: "" });
  setAttribute(w, "a", ACCESS, ACL);
  w.sh("touch -d 2001-01-01 a");
  await w.run(["$ rm a; touch b"], ["--yes"]);
  expect([w.has("b"), attribute(w, "b", ACCESS)]).toEqual([true, ""]);
});

test.skipIf(!isRoot)(
  "a read-only file is replaced in the user's read-only folder, and waits in another's",
  async () => {
    const w = world({ "mine/f": "old", "theirs/f": "old" });
    const options = asUser(w);
    w.sh("chmod 444 */f; chmod 555 mine; chown -R 0 theirs");
    await w.run(["$ echo new | tee */f"], ["--scratch"], options);
    const screen = w.tty(undefined, ["apply"], options);
    await screen.see("Apply?", "y");
    await screen.exit();
    expect(w.tree()).toMatchObject({ mine: "folder 555", "mine/f": "444 new\n", "theirs/f": "444 old" });
  },
);

test.if(FULL)("a moved and edited file is known among thousands that are removed", async () => {
  const text = Array.from({ length: 500 }, (_, n) => `word${n}`).join(" ");
  const others = Array.from({ length: 2001 }, (_, n) => [`d/${n}`, `${n}`]);
  const w = world({ a: text, ...Object.fromEntries(others) });
  for (const [path] of [["a"], ...others]) setAttribute(w, path, "user.tag", "01");
  await w.run(["$ rm -r d; mv a b; sed -i s/word7/new/ b"], ["--yes"]);
  expect(attribute(w, "b", "user.tag")).toBe("01");
});
