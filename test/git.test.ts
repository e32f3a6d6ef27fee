// A repository on the host stays whole, whatever part of the sandbox's work reaches it.
import { expect, test } from "bun:test";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { readGitIndex } from "../changes/git.ts";
import { BIN, ENGINE, FULL, firstOf, world } from "./world.ts";

const repository = (files = {}) => world({ a: "0\n", b: "0\n", ...files }, { git: true });
const log = (w) => w.sh("git fsck --no-dangling; git log --all --format=%s");

test("undo keeps the objects that the user's later work needs", async () => {
  const w = repository();
  await w.run(["$ echo 1 >a; git commit -qam two"], ["--yes"]);
  w.sh("git branch keep");
  await w.cli("undo", "--yes");
  expect([log(w), w.sh("git log --format=%s; git status -s")]).toEqual(["two\nfirst\n", "first\n"]);
});

test("a commit is applied with the waiting one that it builds on, and with the files of both", async () => {
  const w = repository();
  await w.run(["$ echo 1 >a; git commit -qam two"]);
  const screen = w.tty(["$ echo 1 >b; git commit -qam three"], ["--continue", "go"]);
  await screen.see("Apply?", "y");
  await screen.exit();
  expect([log(w), w.sh("git status -s")]).toEqual(["three\ntwo\nfirst\n", ""]);
});

test("a tag waits with the commit that it names", async () => {
  const w = repository();
  await w.run(["$ echo 1 >a; git commit -qam two"]);
  w.sh("echo user >b; git add b");
  const { code, results } = await w.run(["$ git tag v1"], ["--continue", "--yes"]);
  expect([code, log(w)]).toEqual([4, "first\n"]);
  expect(results.at(-1)).toContain(".git: changed on the host");
});

test.each([
  ["", 0, ""],
  ["--exec true", 4, "x\n"],
  ["--strategy resolve", 4, "x\n"],
])("a rebase %s that stops half-way reaches the host whole or not at all", async (flag, status, branch) => {
  const w = repository();
  w.sh("git branch x; echo m >a; git commit -qam m; git checkout -q x; echo x >a; git commit -qam x; echo mine >b");
  const { code } = await w.run([`$ git rebase --autostash ${flag} main`], ["--yes"]);
  expect([code, w.sh("git branch --show-current")]).toEqual([status, branch]);
  if (!status) w.sh("git rebase --abort");
  expect([w.read("a"), w.read("b")]).toEqual(["x\n", "mine\n"]);
});

test.if(FULL)("a commit on another branch that must wait does not take the user's work out of the files", async () => {
  const w = world({ a: "first\n" }, { git: true });
  w.sh("echo mine | tee a >new");
  await w.run(["$ git switch -qc wip; git add -A; git commit -qm wip; git switch -q main; echo 1 >other"]);
  w.sh("git commit -qm mine --allow-empty");
  expect((await w.cli("apply", "--yes")).code).toBe(4);
  expect(w.sh("git status -s")).toBe(" M a\n?? new\n?? other\n");
});

test.each(
  firstOf(
    [
      ["git switch -q main", " M a\n?? new\n?? other\n"],
      ["git switch -q main; git merge -q wip; echo more >>b", " M a\n M b\n?? new\n?? other\n"],
      ["echo 1 >b; git commit -qam b; git switch -q main; echo 2 >b", " M a\n?? new\n?? other\n"],
    ],
    2,
  ),
)("after a commit on a branch and `%s`, discarding .git leaves the user's work in the files", async (then, status) => {
  const w = repository();
  w.sh("echo mine | tee a >new");
  await w.run([`$ git switch -qc wip; git add -A; git commit -qm wip; ${then}; echo 1 >other`]);
  await w.cli("discard", "--yes", "--", ".git");
  await w.cli("apply", "--yes");
  expect(w.sh("git status -s")).toBe(status);
});

test.if(FULL)("a file can be applied without a commit of other files on another branch", async () => {
  const w = repository();
  await w.run(["$ git switch -qc side; echo 1 >a; git commit -qam two; git switch -q main; echo 1 >b"]);
  await w.cli("apply", "--yes", "--", "b");
  expect([log(w), w.sh("git status -s")]).toEqual(["first\n", " M b\n"]);
});

test("a stash that cannot be applied does not take the user's work out of the files", async () => {
  const w = repository();
  w.write("a", "mine");
  await w.run(["$ git stash -q"]);
  w.sh("echo 1 >b; git commit -qm mine b");
  expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([4, "mine"]);
});

test.each([
  [[["apply", "--", "new"]], "", 1],
  [[["discard", "--", ".git"], ["apply"]], " M a\n M b\n?? new\n", 0],
])("a stash is not parted from its files by %j", async (commands, status, stashes) => {
  const w = repository();
  w.sh("echo mine | tee a >new");
  await w.run(["$ git stash -uq; echo 1 >b"]);
  for (const [command, ...paths] of commands) await w.cli(command, "--yes", ...paths);
  expect([w.sh("git status -s"), Number(w.sh("git stash list | wc -l"))]).toEqual([status, stashes]);
});

test.each([
  [".git", "mine\nmore\n"],
  ["a", "0\n"],
])("after a pop, discarding %s keeps the stash, and drops no other file", async (path, contents) => {
  const w = repository();
  w.sh("echo mine >a; git stash -q");
  await w.run(["$ git stash pop -q; echo more >>a"]);
  await w.cli("discard", "--yes", "--", path);
  await w.cli("apply", "--yes");
  expect([w.read("a"), w.sh("git show stash:a")]).toEqual([contents, "mine\n"]);
});

test.if(FULL)("a pop that must wait makes no folder, and holds up no other file", async () => {
  const w = repository();
  w.sh("mkdir new; echo mine | tee a >new/file; git stash -uq");
  await w.run(["$ git stash pop -q; echo 1 >b"]);
  w.write("a", "since");
  expect([(await w.cli("apply", "--yes")).code, w.has("new"), w.read("b")]).toEqual([4, false, "1\n"]);
});

test("a popped stash stays for as long as its file must wait", async () => {
  const w = repository();
  w.sh("echo mine >a; git stash -q");
  await w.run(["$ git stash pop -q"]);
  w.write("a", "since");
  expect([(await w.cli("apply", "--yes")).code, w.sh("git show stash:a")]).toEqual([4, "mine\n"]);
});

test.if(FULL)("undo removes a repository that a task made, unless the user has added to it", async () => {
  for (const since of ["true", "git tag v1"]) {
    const w = world({ a: "" });
    await w.run(["$ git init -q; git add a; git commit -qm one"], ["--yes"]);
    await w.run(["$ echo 1 >a; git commit -qam two"], ["--yes"]);
    await w.cli("undo", "--yes");
    w.sh(since);
    await w.cli("undo", "--yes");
    expect(w.has(".git") && w.sh("git log --format=%s v1; git config core.bare")).toBe(
      since !== "true" && "one\nfalse\n",
    );
  }
});

test.if(FULL)("branches that move or go are named, packed or not", async () => {
  const w = repository();
  w.sh("git branch x; git branch y; git commit -qm two --allow-empty");
  const { stderr } = await w.run(["$ git branch -f x; git branch -D y; git tag v9; git pack-refs --all"]);
  expect(stderr).toMatch(/M \.git +branch y deleted, branch x moved, tag v9 created\n/);
  expect((await w.run(["$ git branch -m x x/y"])).stderr).toContain("branch x deleted, branch x/y created");
});

test.if(FULL)("a work tree made in the sandbox stays there, and holds up no commit", async () => {
  const w = repository();
  const { code } = await w.run(
    ["$ git worktree add -q --detach /tmp/old", "$ echo 1 >a; git commit -qam two"],
    ["--yes"],
  );
  expect([code, w.has(".git/worktrees"), log(w)]).toEqual([0, false, "two\nfirst\n"]);
});

test.if(FULL)("tracked fixtures named like a dependency folder move with their folder", async () => {
  const w = repository({ "test/node_modules/p/i.js": "fixture\n" });
  await w.run(["$ mv test tests; git add -A", "$ echo more >>tests/node_modules/p/i.js"], ["--yes"]);
  expect([w.has("test"), w.read("tests/node_modules/p/i.js")]).toEqual([false, "fixture\nmore\n"]);
});

test.if(FULL)("a branch, a setting or a tracked file that only looks secret is not hidden", async () => {
  const w = repository({ "pkg/.npmrc": "" });
  w.sh("git checkout -qb ignore-.env; git config core.askPass /bin/ask; git init -q pkg");
  expect((await w.run(["$ git status -s; git config core.askPass"])).results).toEqual(["/bin/ask\n[exit status 0]"]);
});

test.each(["stash@{0}", "stash@{1}"])("the question says that %s of two is deleted", async (stash) => {
  const w = repository();
  w.sh("for n in 1 2; do echo $n >a; git stash -q; done");
  expect((await w.run([`$ git stash drop -q ${stash}`])).stderr).toContain("M .git  stash deleted\n");
});

test.if(FULL)("where refs are in a reftable, files wait with a commit or a stash that must wait", async () => {
  // Older versions of git cannot make one, so a file stands in for it.
  const w = repository();
  w.write(".git/reftable/tables.list", "first\n");
  await w.run(["$ echo 1 >a; echo theirs >>.git/reftable/tables.list"]);
  w.sh("echo mine >>.git/reftable/tables.list");
  expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([4, "0\n"]);
});

test.if(FULL)("the user's other work trees outlive gc, and pruning them needs an explicit yes", async () => {
  const w = repository();
  w.sh("git worktree add -q ../other; touch -d '4 months ago' .git/worktrees/other/{index,gitdir}");
  const collected = await w.run(["$ git gc -q"], ["--yes"]);
  expect([collected.code, collected.stderr.includes("branch")]).toEqual([0, false]);
  const { code, stderr } = await w.run(["$ git worktree prune"], ["--yes"]);
  expect([code, w.sh("git -C ../other log --format=%s")]).toEqual([4, "first\n"]);
  expect(stderr).toContain("cuts off your work tree");
});

test.if(FULL)("the user's filters, such as Git LFS, line endings and default branch apply in the sandbox", async () => {
  const w = repository({ ".gitattributes": "*.bin filter=lfs\n" });
  w.sh("git config --global filter.lfs.process 'git-lfs filter-process'; git config --global core.autocrlf true");
  const script =
    "$ echo real >m.bin; git add m.bin; rm m.bin a; git checkout -q .; git show :m.bin | head -c 7; cat m.bin; wc -c <a";
  const { results } = await w.run([script, "$ git init -q /tmp/new; cat /tmp/new/.git/HEAD"], ["--scratch"]);
  expect(results[0]).toContain("versionreal\n3\n");
  expect(results[1]).toStartWith("ref: refs/heads/main\n");
});

test("what a nested repository tracks is not hidden from it", async () => {
  const w = world({ "api/a": "", "api/.npmrc": "save-exact=true" });
  w.sh("cd api; git init -q; git add -A; git commit -qm one; echo hunter2 >.env");
  const { results } = await w.run(["$ cd api; git status -s; ls -A"]);
  expect(results[0]).toStartWith(".git\n.npmrc\na\n");
});

test.if(FULL)("the lock of a git that was killed stays in the sandbox", async () => {
  const w = repository();
  w.sh("printf '#!/bin/sh\\nsleep 30\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
  await w.run(["$ echo 1 >a; git commit -am two"], ["--yes", "--timeout", "2"]);
  expect([w.read("a"), w.has(".git/index.lock")]).toEqual(["1\n", false]);
});

test.if(FULL)("git's settings lose every kind of credential, and come back after a no", async () => {
  const w = repository();
  w.sh(`git remote add origin https://example.com/r; git config credential.helper '!f() { echo password=hunter2; }; f'
    git config sendemail.smtpPass hunter2; git config github.oauth-token hunter2`);
  const screen = w.tty(["$ cat .git/config; git config user.name Z; touch c", "$ git remote"], ["go"]);
  await screen.see("Apply?", "n");
  await screen.exit();
  expect(screen.endpoint.results).toEqual([expect.not.stringContaining("hunter2"), "origin\n[exit status 0]"]);
});

test("what git would run is flagged, wherever the user's settings put it", async () => {
  const w = repository({ "inner/a": "", "dot/gitconfig": "" });
  w.sh(`git init -q inner; git -C inner config core.hooksPath tools; git config --global core.hooksPath .hooks
    git config --global filter.x.clean 'sh ./clean.sh %f'; git config --global include.path "$PWD/dot/gitconfig"`);
  const paths = [".hooks/pre-commit", "inner/tools/pre-push", "clean.sh", "dot/gitconfig", "plain"];
  await w.run([`$ mkdir .hooks inner/tools; echo '#' | tee ${paths.join(" ")}`], ["--yes"]);
  expect(paths.filter((path) => w.has(path) && w.read(path))).toEqual(["plain"]);
});

test.if(FULL)("a hidden secret that a move leaves behind stays ignored", async () => {
  const w = repository({ "svc/.gitignore": ".env\n", "svc/main.py": "", "svc/.env": "KEY=hunter2" });
  const move = ENGINE === "rootless" ? "mv svc api; git add -A" : "git mv svc api";
  const { code } = await w.run([`$ ${move}`], ["--yes"]);
  expect([code, w.sh("git check-ignore svc/.env; ls -A api")]).toEqual([0, "svc/.env\n.gitignore\nmain.py\n"]);
  await w.cli("undo", "--yes");
  expect(w.sh("git status -s; ls -A svc")).toBe(".env\n.gitignore\nmain.py\n");
});

test.if(FULL)("a change of rules that would leave a secret unignored needs an explicit yes", async () => {
  const w = repository({ ".gitignore": "svc/.env\n", "svc/main.py": "", "svc/.env": "KEY=hunter2" });
  const { stderr } = await w.run(["$ echo out >>.gitignore", "$ sed -i s/svc/api/ .gitignore"], ["--yes"]);
  expect(w.read(".gitignore")).toBe("svc/.env\nout\n");
  expect(stderr).toContain("git would no longer ignore svc/.env");
});

test.if(FULL)("a rule may move from .gitignore to info/exclude, but not go from both", async () => {
  const w = repository({ ".gitignore": ".env\n", ".env": "KEY=hunter2" });
  const script = ["$ cat .gitignore >>.git/info/exclude; rm .gitignore", "$ echo out >.git/info/exclude"];
  const { stderr } = await w.run(script, ["--yes"]);
  expect([w.has(".gitignore"), w.sh("git check-ignore .env")]).toEqual([false, ".env\n"]);
  expect(stderr).toContain("git would no longer ignore .env");
});

test.if(FULL)("a secret counts as unignored also where its folder was what git ignored", async () => {
  const w = repository({
    ".gitignore": "local/\nnode_modules/\n",
    "local/.env": "K=hunter2",
    "node_modules/p/.env": "",
  });
  const { stderr } = await w.run(["$ sed -i /node_modules/d .gitignore", "$ rm .gitignore"], ["--yes"]);
  expect([w.read(".gitignore"), stderr]).toEqual(["local/\n", expect.stringContaining("no longer ignore local/.env")]);
});

test.if(FULL)("a repository's flagged removals share its line, and their flag", async () => {
  const w = repository();
  w.sh("git clone -q . inner");
  const screen = w.tty(["$ tar cf ~/inner.tar inner; rm -rf inner"], ["go"]);
  await screen.see("Apply?", "n");
  await screen.exit();
  expect(screen.text).toMatch(/D inner\/\.git +the whole repository\n +! careful: it may have gone into/);
  expect(screen.text).not.toContain("inner/.git/objects");
});

test.if(FULL)("a repository keeps its settings and hooks while the one that replaces it waits", async () => {
  const w = repository();
  w.sh("git remote add origin ../origin; echo true >.git/hooks/pre-commit");
  const { code } = await w.run(["$ tar czf ~/old.tgz .git; rm -rf .git; git init -q"], ["--yes"]);
  expect([code, w.sh("git remote"), w.has(".git/hooks/pre-commit")]).toEqual([4, "origin\n", true]);
});

test.if(FULL)("the removal of a submodule's .git file is not called that of a repository", async () => {
  const w = repository();
  w.sh("git clone -q . ../origin; git -c protocol.file.allow=always submodule add -q ../origin sub");
  const { stderr } = await w.run(["$ git submodule deinit -f sub"]);
  expect(stderr).toMatch(/D sub\/\.git +−1\n/);
});

test.if(FULL)("a submodule moves whole or not at all", async () => {
  const w = repository();
  w.sh(
    "git clone -q . ../origin; git -c protocol.file.allow=always submodule add -q ../origin sub; git commit -qm sub",
  );
  const status = (folder) => w.sh(`git status -s; git -C ${folder} status -s; git -C ${folder} log --format=%s`);
  for (const move of ["mv", "git mv"])
    expect([(await w.run([`$ ${move} sub moved`], ["--yes"])).code, status("sub")]).toEqual([4, "first\n"]);
  const screen = w.tty(undefined, ["apply"]);
  await screen.see("Apply?", "y");
  await screen.exit();
  expect(status("moved")).toBe("M  .gitmodules\nR  sub -> moved\nfirst\n");
  expect([(await w.cli("undo", "--yes")).code, status("sub")]).toEqual([0, "first\n"]);
  // A copy of the .git file is not known for a move.
  await w.run(["$ cp -r sub copy; rm -r sub"], ["--yes"]);
  expect([status("sub"), w.has("copy")]).toEqual(["first\n", false]);
});

test.if(FULL)("a split index that would track a secret needs an explicit yes", async () => {
  const w = repository();
  w.sh("echo TOKEN=abcd1234efgh >.env; git config core.splitIndex true; git update-index --split-index");
  const { stderr } = await w.run(["$ touch .env; git add .env"], ["--yes"]);
  expect([w.sh("git ls-files"), stderr]).toEqual(["a\nb\n", expect.stringContaining("it makes git track .env")]);
});

test.if(FULL)("a submodule is checked out whole or not at all", async () => {
  const w = repository();
  const git = "git -c protocol.file.allow=always";
  w.sh(`git clone -q . origin; ${git} submodule add -q ./origin sub; git commit -qm sub`);
  w.sh("git submodule -q deinit -f sub; rm -rf .git/modules");
  const { code } = await w.run([`$ ${git} submodule update --init`], ["--yes"]);
  expect([code, w.has("sub/a"), w.has(".git/modules")]).toEqual([4, false, false]);
});

test.if(FULL)("under --yes, a file that waited only with a commit lands once the commit is taken back", async () => {
  const w = repository();
  const script = ["$ echo 1 >a; touch .envrc; git add -A; git commit -qm two", "$ git reset -q HEAD~; rm .envrc"];
  expect([(await w.run(script, ["--yes"])).code, w.read("a")]).toEqual([0, "1\n"]);
});

test.if(FULL)("no folder is made for a hook that must wait, nor for a bare repository", async () => {
  const w = repository();
  const script = ["$ mkdir -p web/.husky; touch web/.husky/pre-commit", "$ git init -q --bare o.git"];
  const { stderr } = await w.run(script, ["--yes"]);
  expect([w.has("web"), w.has("o.git"), /changes? applied/.test(stderr)]).toEqual([false, false, false]);
});

test.if(FULL)(
  "a SHA-256 repository's undo record and waiting change open with the index hashed as a plain file",
  async () => {
    const w = world({ a: "0\n" });
    w.sh("git init -q --object-format=sha256; git add a; git commit -qm first");
    const indexes = [readFileSync(w.at(".git/index"))];
    await w.run(["$ echo 1 >a; git commit -qam two"], ["--yes"]);
    indexes.push(readFileSync(w.at(".git/index")));
    const { results } = await w.run(["$ echo 2 >a; git commit -qam three; base64 -w0 .git/index; echo"]);
    indexes.push(Buffer.from(results[0].split("\n")[0], "base64"));

    const hash = (bytes) => Bun.SHA256.hash(bytes, "base64");
    const plain = new Map(indexes.map((index) => [hash(readGitIndex(index).staged), hash(index)]));
    const replaced = new Set();
    const asStored = (_, value) => (plain.has(value) && replaced.add(value) ? plain.get(value) : value);
    for (const name of readdirSync(w.state, { recursive: true }).filter((name) =>
      /(waiting|inverse)\.json$/.test(name),
    )) {
      const file = `${w.state}/${name}`;
      writeFileSync(file, JSON.stringify(JSON.parse(readFileSync(file, "utf8"), asStored)));
    }
    expect(replaced.size).toBe(3);

    const after = async (command) => [
      (await w.cli(command, "--yes")).code,
      log(w) + w.sh("git diff-index --cached HEAD; cat a"),
    ];
    expect(await after("apply")).toEqual([0, "three\ntwo\nfirst\n2\n"]);
    expect(await after("undo")).toEqual([0, "two\nfirst\n1\n"]);
    expect(await after("undo")).toEqual([0, "first\n0\n"]);
  },
);

test.if(FULL)("a SHA-256 repository takes a patch of binary files", async () => {
  const w = world({ a: "\0old" });
  w.sh("git init -q --object-format=sha256");
  await w.run(["$ printf '\\0new' | tee a >b"]);
  w.sh(`${BIN} diff | git apply`);
  expect([w.read("a"), w.read("b")]).toEqual(["\0new", "\0new"]);
});
