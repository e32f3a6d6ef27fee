// Undo takes back only what glovebox did, and git may be running on the host meanwhile.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { FULL, LIVE, later, ROOT, world } from "./world.ts";

const repository = (files = {}) => world({ a: "0\n", b: "0\n", ...files }, { git: true });
const state = (w) => w.sh("git fsck --no-dangling; git log --format=%s; git status -s");
const COMMIT = "$ echo 1 >a; git commit -qam two";
const onHost = (w, command, next) => () => w.sh(command) + next;

test("a stash that the user made between two of the agent's outlives undo", async () => {
  const w = repository();
  w.write("a", "edited\n");
  const mine = "echo mine >b; git stash push -qm mine";
  await w.run(["$ git stash push -qm one", onHost(w, mine, "$ echo 2 >a; git stash push -qm two")], ["--yes"]);
  expect(w.sh("git stash list --format=%s")).toBe("On main: two\nOn main: mine\nOn main: one\n");
  const { stderr } = await w.cli("undo", "--yes");
  expect(w.sh("git stash list --format=%s; git status -s")).toBe("On main: mine\nOn main: one\n");
  expect(stderr).toContain("Not undone: .git, a: you have changed the stash since");
});

test.each([
  ["a commit of the user's", "echo 2 >b; git commit -qam mine", "mine\ntwo\nfirst\n"],
  ["a branch that the user is now on", "git checkout -qb mine", "two\nfirst\n"],
  ["an edit to a committed file", "echo mine >a", "two\nfirst\n M a\n"],
])("after %s, neither the commit nor its files are undone", async (_, since, expected) => {
  const w = repository({ c: "" });
  await w.run(["$ echo 1 >a; echo 1 >c", "$ git commit -qam two"], ["--yes"]);
  w.sh(since);
  await w.cli("undo", "--yes");
  expect(state(w)).toBe(expected);
});

test.each([
  ["SHA-256 ids", "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm first", "first\n"],
  ["a split index", "git config core.splitIndex true; git update-index --split-index", "two\nfirst\n"],
])("with %s, a commit and its files stay together in an undo after `git status`", async (_, setUp, expected) => {
  const w = repository();
  w.sh(setUp);
  await w.run([COMMIT], ["--yes"]);
  w.sh("touch -d yesterday b; git status");
  await w.cli("undo", "--yes");
  expect(state(w)).toBe(expected);
});

test.if(FULL)("a task that cannot be undone from another branch can be once the user is back", async () => {
  const w = repository();
  await w.run(["$ git checkout -qb work; echo 1 >a; git commit -qam two"], ["--yes"]);
  w.sh("git checkout -q main");
  expect((await w.cli("undo")).code).toBe(4);
  w.sh("git checkout -q work");
  await w.cli("undo", "--yes");
  expect([state(w), w.sh("git branch")]).toEqual(["first\n", "* main\n"]);
});

test.if(FULL)("a task that cannot be undone gives way to the one before, if the user says so", async () => {
  const w = world({ a: "0", b: "0" });
  await w.run(["$ echo 1 >a"], ["--yes"]);
  await w.run(["$ echo 1 >b"], ["--yes"]);
  w.write("b", "mine");
  const screen = w.tty(undefined, ["undo"]);
  await screen.see("Remove its undo record?", "y");
  await screen.exit();
  await w.cli("undo", "--yes");
  expect([w.read("a"), w.read("b")]).toEqual(["0", "mine"]);
});

test.if(FULL)("undo says when it goes back to an older conversation", async () => {
  const w = world({ a: "0" });
  await w.run(["$ echo 1 >a"], ["--yes"]);
  expect((await w.cli("undo")).stderr).not.toContain("older conversation");
  await w.run(["Hello."]);
  expect((await w.cli("undo", "--yes")).stderr).toMatch(/older conversation: .*the task/);
});

test.if(FULL)("a commit, a branch and a tag are undone after the user's git has packed them", async () => {
  const w = repository();
  w.sh("git branch old/x");
  await w.run([COMMIT, "$ git branch new; git tag -am v1 v1; git branch -qD old/x"], ["--yes"]);
  w.sh("git gc -q; git status -s");
  await w.cli("undo", "--yes");
  expect([state(w), w.sh("git for-each-ref --format='%(refname:short)'")]).toEqual(["first\n", "main\nold/x\n"]);
});

test.if(FULL)("a merge is not undone once it alone holds the user's commits", async () => {
  const w = repository();
  w.sh("git checkout -qb work; echo mine >b; git commit -qam mine; git checkout -q main");
  await w.run(["$ git merge -q work"], ["--yes"]);
  w.sh("git branch -qd work");
  expect((await w.cli("undo", "--yes")).stderr).toContain("commits of yours would be left on no branch");
  expect(state(w)).toBe("mine\nfirst\n");
});

test.if(FULL)("in a linked work tree, a commit is named, and undone with its files or not at all", async () => {
  const w = repository();
  w.sh("git worktree add -q ../other");
  const options = { cwd: w.at("../other") };
  const other = () => w.sh("cd ../other; git log --format=%s; git status -s");
  expect((await w.run([COMMIT], ["--yes"], options)).stderr).toContain('commit "two"');
  w.sh("echo main >b; git commit -qam 'on main'");
  await w.start(undefined, ["undo", "--yes"], options).done;
  expect([other(), state(w)]).toEqual(["first\n", "on main\nfirst\n"]);
  await w.run([COMMIT], ["--yes"], options);
  w.sh("cd ../other; git checkout -qb mine");
  await w.start(undefined, ["undo", "--yes"], options).done;
  expect(other()).toBe("two\nfirst\n");
});

test.if(FULL)("the lock of the user's git stays, and a commit waits for it with its files", async () => {
  const w = repository();
  w.write(".git/index.lock", "");
  let meanwhile = "";
  const finishCommit = () => {
    meanwhile = state(w);
    fs.rmSync(w.at(".git/index.lock"));
    return "done";
  };
  const command = "$ rm -f .git/index.lock; echo 1 >a; git commit -qam two";
  const { code, stderr } = await w.run([command, finishCommit], ["--yes"]);
  expect([code, meanwhile, stderr]).toEqual([0, "first\n", expect.stringContaining("holds .git/index.lock")]);
  expect([state(w), w.sh("find .git -name '*.lock'")]).toEqual(["two\nfirst\n", ""]);
});

test.if(FULL)("the locks that a crash leaves are released at the next start", async () => {
  const w = repository();
  await w.run([COMMIT], ["--scratch"]);
  const bin = [process.execPath, "--preload", `${ROOT}/test/kill-at.ts`, `${ROOT}/index.ts`];
  await w.start(undefined, ["apply", "--yes"], { bin, env: { KILL_AT: "16" } }).done;
  expect(w.has(".git/index.lock")).toBe(true);
  await w.cli("list");
  expect([state(w), w.sh("find .git -name '*.lock'")]).toEqual(["first\n", ""]);
});

// A live base shows the host's locks while they last, which is why repositories are mirrored.
test.skipIf(LIVE)("commits land with their files while an editor polls git", async () => {
  const w = repository();
  const poll = "while :; do touch b; git status -s; sleep 0.01; done";
  const editor = Bun.spawn(["bash", "-c", poll], { cwd: w.root, env: w.env, stdout: "ignore", stderr: "ignore" });
  later(() => editor.kill());
  const steps = Number(process.env.STEPS ?? 12);
  const script = Array.from({ length: steps }, (_, n) => `$ echo ${n + 1} >a; git commit -qam ${n}`);
  const { code, stderr } = await w.run(script, ["--yes"]);
  editor.kill();
  expect([code, w.sh("git rev-list --count HEAD; git status -s")], stderr).toEqual([0, `${steps + 1}\n`]);
});

test.each([
  ["a commit that cannot land keeps its files back", "git commit -qm mine --allow-empty"],
  ["a file that cannot land keeps its commit back", "echo mine >a"],
])("%s", async (_, since) => {
  const w = repository();
  await w.run(["$ echo 1 >a; echo 1 >b; git commit -qam two"]);
  w.sh(since);
  expect([(await w.cli("apply", "--yes")).code, w.read("b")]).toEqual([4, "0\n"]);
  expect(state(w)).not.toContain("two");
});

test.if(FULL)("the question names what a commit takes in that was never shown", async () => {
  const w = repository();
  w.sh("mkdir data; touch data/{1..1000}");
  const { stderr } = await w.run(["$ echo 1 >a", "$ echo 1 >b; git add -A; git commit -qm two"], ["--yes"]);
  expect(stderr).toContain("commits 1,000 files never shown here (data/1, data/10, data/100 and 997 more)");
});

test.each([
  ["echo 1 >a; git add a", "git reset -q", undefined],
  ["echo 1 >a; git add a", "git reset -q; echo 1 >b; git commit -qm two b", undefined],
  ["true", "git rm -q --cached a; git commit -qm two", undefined],
  ["echo 1 >a", "git add a", "stages 1 file never shown here (a)"],
  ["echo 1 >a; git add a", "echo 1 >b; git commit -qm two b", undefined],
  ["touch new; git add -N new", "echo 1 >b; git add b; git commit -qm two", undefined],
  ["echo 1 >a", "echo 1 >b; git commit -qm two b; git add a", "stages 1 file never shown here (a)"],
  ["echo 1 >a", "git commit -qa --amend -m two; git gc -q", "commits 1 file never shown here (a)"],
  ["rm a", "git commit -qam two", "commits 1 file never shown here (a)"],
  ["rm -rf .git; git init -q; git add a", "git commit -qm one", "commits 1 file never shown here (a)"],
])("after `%s`, only what `%s` takes in is called never shown", async (mine, command, fact) => {
  const w = repository();
  w.sh(mine);
  const { stderr } = await w.cli("exec", "--yes", "--", command);
  expect(stderr).toContain("applied");
  expect(/\w+ \d+ files? never shown here \(.*?\)/.exec(stderr)?.[0]).toBe(fact);
});

test("the user's own commit is not laid to a waiting one, and `diff` warns only of files that they changed", async () => {
  const w = repository();
  await w.run(["$ echo 1 >a; echo 1 >b; git commit -qam two"]);
  w.sh("echo mine >b; echo mine >new; git add -A; git commit -qm mine");
  expect((await w.cli("diff")).stderr).toContain("overwrite your version: b.");
  expect((await w.cli("apply", "--yes")).stderr).not.toContain("never shown");
});

test("a file's new time is not applied alone while the change that it came with waits", async () => {
  const w = repository();
  await w.run(["$ git checkout -qb side; echo 1 >a; git commit -qam two; git checkout -q main"]);
  const time = w.sh("git commit -qm mine --allow-empty; stat -c %y a");
  const { code, stderr } = await w.cli("apply", "--yes");
  expect([code, stderr.includes("applied"), w.sh("stat -c %y a")]).toEqual([4, false, time]);
});

test("a file that was rewritten unchanged is not counted, and an edit to it holds up no undo", async () => {
  const w = repository({ c: "0\n" });
  await w.run(["$ echo 1 >a; echo 0 | tee b c; git commit -qam two"], ["--yes"]);
  w.write("b", "mine");
  const { code, stderr } = await w.cli("undo", "--yes");
  expect([code, state(w), stderr]).toEqual([0, "first\n M b\n", expect.stringContaining("2 changes undone")]);
});

test("a damaged kept version is refused", async () => {
  const w = world({ a: "old a", b: "old b" });
  w.sh("head -c 9000000 /dev/urandom >large");
  await w.run(["$ echo new >a; echo new >b; rm large"], ["--yes"]);
  w.sh(`cd ${w.state}/projects/*/undo/*; for kept in 0.old 2.old; do
    touch -r $kept ../time; printf DAMAG | dd of=$kept conv=notrunc status=none; touch -r ../time $kept; done`);
  expect((await w.cli("undo", "--yes")).stderr).toContain("its kept version is damaged");
  expect(w.tree()).toEqual({ a: "644 new\n", b: "644 old b" });
});

test("stray files in the state harm nothing", async () => {
  const w = world({ a: "old" });
  await w.run(["$ echo new >a"], ["--yes"]);
  w.sh(`find ${w.state} -type d -exec touch {}/desktop.ini {}/.DS_Store ';'`);
  await w.run(["$ echo c >c"], ["--yes"]);
  await w.cli("undo", "--yes");
  await w.cli("undo", "--yes");
  expect([w.tree(), (await w.cli("list")).code]).toEqual([{ a: "644 old" }, 0]);
});

test("removing a large file says that undo holds the space", async () => {
  const w = world();
  w.sh("truncate -s 110M big");
  expect((await w.run(["$ rm big"], ["--yes"])).stderr).toMatch(/is not free yet: undo keeps it.*glovebox prune undo/);
});

test("waiting changes and undo follow a project that is renamed", async () => {
  const w = repository();
  await w.run([COMMIT], ["--yes"]);
  await w.run(["$ echo waiting >c"]);
  fs.renameSync(w.root, `${w.root}2`);
  const there = (...args) => w.start(undefined, [...args, "--yes"], { cwd: `${w.root}2` }).done;
  await there("undo");
  await there("apply");
  fs.renameSync(`${w.root}2`, w.root);
  expect(state(w)).toBe("first\n?? c\n");
});

test("a conversation that changed nothing follows a project that is renamed", async () => {
  const w = world();
  await w.run([]);
  fs.renameSync(w.root, `${w.root}2`);
  expect((await w.start(undefined, ["list"], { cwd: `${w.root}2` }).done).stdout).toContain("the task");
});

test.if(FULL)("what was shared read-only in a project stays so when the project is renamed", async () => {
  const w = world({ "data/d": "old\n" });
  await w.run(["$ echo waiting >c"], ["--read", "data"]);
  fs.renameSync(w.root, `${w.root}2`);
  await w.run(["$ echo new >data/d"], ["--continue", "--yes"], { cwd: `${w.root}2` });
  fs.renameSync(`${w.root}2`, w.root);
  expect([w.read("c"), w.read("data/d")]).toEqual(["waiting\n", "old\n"]);
});

test.if(FULL)("a commit in a submodule is undone with its files, unless the user has added to it", async () => {
  const w = repository();
  w.sh(
    `git clone -q . ../origin; git -c protocol.file.allow=always submodule add -q ../origin sub; git commit -qm sub`,
  );
  const inner = () => w.sh("cd sub; git log --format=%s; git status -s");
  const command = "$ cd sub; echo 1 >a; git commit -qam two";
  for (const then of ["true", "rm -r ../sub"]) {
    expect((await w.run([`${command}; ${then}`], ["--yes"])).stderr).toContain('commit "two" in sub');
    expect([(await w.cli("undo", "--yes")).code, inner()]).toEqual([0, "first\n"]);
  }
  const { stderr } = await w.run([`${command}; cd ..; git commit -qam bump`], ["--yes"]);
  expect(stderr).not.toContain("never shown");
  await w.cli("undo", "--yes");
  await w.run([command], ["--yes"]);
  w.sh("git -C sub checkout -qb mine");
  await w.cli("undo", "--yes");
  expect(inner()).toBe("two\nfirst\n");
});

test("undo ends with status 4 if it leaves a change alone", async () => {
  const w = world({ a: "old", b: "old" });
  await w.run(["$ echo new | tee a b"], ["--yes"]);
  w.write("a", "mine");
  const { code, stderr } = await w.cli("undo", "--yes");
  expect([code, w.read("a"), w.read("b")]).toEqual([4, "mine", "old"]);
  expect(stderr).toContain("! held back: changed on the host meanwhile");
});

test("reversing a set after a crash keeps the objects that the user has built on since", async () => {
  const w = repository();
  await w.run([COMMIT], ["--scratch"]);
  const bin = [process.execPath, "--preload", `${ROOT}/test/kill-at.ts`, `${ROOT}/index.ts`];
  const env = { KILL_AT: "1", KILL_ON: w.at("a") };
  await w.start(undefined, ["apply", "--yes"], { bin, env }).done;
  w.sh("find .git -name '*.lock' -delete; echo mine >b; git commit -qm mine b");
  expect((await w.cli("list")).stderr).toContain("reversed");
  expect(w.sh("git fsck --no-dangling; git log --format=%s")).toBe("mine\ntwo\nfirst\n");
});

const PURGE = "git reflog expire --expire=now --all; git gc -q --prune=now";

test.each([
  ["a repository that was made anew", ["$ rm -rf .git; git init -q; git add -A; git commit -qm anew"]],
  ["a commit that was purged", [`$ git commit -q --amend -m other; ${PURGE}`]],
  ["a commit that a later command purged", ["$ git commit -q --amend -m other", `$ ${PURGE}`]],
])("undo brings back %s", async (_, script) => {
  const w = repository();
  await w.run(script, ["--yes"]);
  expect([(await w.cli("undo", "--yes")).code, state(w)]).toEqual([0, "first\n"]);
});

test("undo brings back a purged commit whose folder the user's git has since removed", async () => {
  const w = repository();
  const folder = `.git/objects/${w.sh("git rev-parse HEAD").slice(0, 2)}`;
  await w.run([`$ git commit -q --amend -m other; ${PURGE}; mkdir -p ${folder}`], ["--yes"]);
  w.sh("git gc -q");
  expect(w.has(folder)).toBe(false);
  expect([(await w.cli("undo", "--yes")).code, state(w)]).toEqual([0, "first\n"]);
});

test("a commit is not brought back once the user's git has purged it", async () => {
  const w = repository();
  await w.run(["$ git commit -q --amend -m other"], ["--yes"]);
  w.sh(PURGE);
  expect((await w.cli("undo", "--yes")).stderr).toContain("git has since removed commits");
  expect(state(w)).toBe("other\n");
});

test.each([
  ["staged version", "echo staged >a; git add a; echo 1 >a", "$ git commit -qam two", "two\nfirst\n"],
  ["stash", "for n in 1 2; do echo $n >a; git stash -q; done", "$ git stash drop stash@{1}", "first\n"],
])("a %s is not brought back once the user's git has pruned it", async (_, before, command, expected) => {
  const w = repository();
  w.sh(before);
  await w.run([command], ["--yes"]);
  w.sh("git gc -q --prune=now");
  const { code, stderr } = await w.cli("undo", "--yes");
  expect([code, state(w)]).toEqual([4, expected]);
  expect(stderr).toContain("git has since removed");
});

test.each([
  ["the user's git has pruned a version that only the task staged", "git gc -q --prune=now"],
  ["the user has done nothing", "true"],
])("what was staged comes back if %s", async (_, since) => {
  const w = repository();
  w.sh("echo staged >b; git add b");
  await w.run(["$ echo 1 >a; git add a", "$ echo 2 >a; git commit -qam two"], ["--yes"]);
  w.sh(since);
  expect([(await w.cli("undo", "--yes")).code, state(w)]).toEqual([0, "first\nM  b\n"]);
});

test("undo says so if the user has taken the task back already", async () => {
  const w = repository();
  await w.run(["$ echo 1 >a; echo 0 >b"], ["--yes"]);
  w.sh("git checkout -q a");
  expect((await w.cli("undo", "--yes")).stderr).toContain("Nothing of that task is left to undo");
});

test("the undo of a branch does not say that it kept .git for the user's branch beside it", async () => {
  const w = repository();
  await w.run(["$ git branch fix/a"], ["--yes"]);
  w.sh("git branch fix/mine");
  expect((await w.cli("undo", "--yes")).stderr).not.toContain("Kept");
});
