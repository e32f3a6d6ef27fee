// The sandbox shows the user's files as they are, at their own paths.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { BIN, ENGINE, FULL, isRoot, LIVE, model, serve, until, world } from "./world.ts";

const OK = "[exit status 0]";
const BASES = ENGINE === "mirror" ? ["mirror"] : ["mirror", "live"];
const then = (work, reply) => async () => {
  await work();
  return reply;
};

test("the project and the home folder have the user's paths, and a link within the project is not flagged", async () => {
  const w = world({ "src/a": "hi\n", "../private": "" });
  w.sh('ln -s "$PWD/src/a" abs');
  const { results, code } = await w.run(
    [`$ cat ${w.root}/src/a abs; ln -s "$PWD/src" x; echo ~; ls ~ /workspace`],
    ["--yes"],
  );
  expect(results[0]).toMatch(new RegExp(`^hi\nhi\n${w.home}\n.*/workspace.*No such file.*\nproject\n`, "s"));
  expect([code, fs.readlinkSync(w.at("x"))]).toEqual([0, w.at("src")]);
});

test("a folder that the sandbox needs for itself is refused by name", async () => {
  const { code, stderr } = await world().run([], ["-C", "/usr"]);
  expect([code, stderr]).toEqual([2, expect.stringContaining("/usr cannot be shown")]);
});

test.each(BASES)(
  "a secret made just before a command is hidden, in many folders or deep in dependencies (%s)",
  async (mount) => {
    const w = world({ a: "", "node_modules/p/deep/i.js": "" });
    w.sh("mkdir -p d{1..30}/e{1..100}");
    const secrets = ["d7/e70/.env", "node_modules/p/deep/.env"];
    const make = () => secrets.map((path) => w.write(path, "hunter2"));
    const { results } = await w.run(["$ true", then(make, "$ grep -rs hunter . /.glovebox/base")], ["--mount", mount]);
    expect(results[1]).toStartWith("[exit status 1]");
  },
);

test.each(BASES)("what a job wrote is offered, though the user then made a secret (%s)", async (mount) => {
  const w = world({ a: "" });
  const later = () => Bun.sleep(900).then(() => w.write(".env.local", "K=1"));
  await w.run(["$ (sleep .3; echo x >result) &", then(later, "$ true")], ["--yes", "--mount", mount]);
  expect(w.read("result")).toBe("x\n");
});

test.each(BASES)("git's lock on the host never stands in the sandbox's way (%s)", async (mount) => {
  const w = world({ a: "" }, { git: true });
  const lock = () => {
    setTimeout(() => w.write(".git/index.lock", ""), 100);
    setTimeout(() => fs.rmSync(w.at(".git/index.lock")), 700);
  };
  const script = [
    "$ true",
    then(lock, "$ sleep .4; ls .git >/dev/null; cat .git/index.lock; sleep .6"),
    "$ echo 1 >a; git commit -qam two",
  ];
  const { results } = await w.run(script, ["--yes", "--mount", mount]);
  expect(results[1]).toContain("No such file");
  expect([results[2], w.sh("git log -1 --format=%s")]).toEqual([OK, "two\n"]);
});

test.each(BASES)("a package that the user replaces between tasks is seen (%s)", async (mount) => {
  const w = world({ "node_modules/@s/p/old.js": "", "node_modules/@s/p/i.js": "1\n" });
  const look = "$ cat node_modules/@s/p/i.js; ls node_modules/@s/p";
  const screen = w.tty([look, "ok", look], ["--mount", mount]);
  await screen.task("one");
  await screen.see("steps");
  w.sh("cd node_modules/@s; rm -r p; mkdir p; echo 2 >p/i.js");
  await screen.task("two");
  await screen.task("/exit");
  await screen.exit();
  expect(screen.endpoint.results[1]).toBe(`2\ni.js\n${OK}`);
});

test.each(BASES)("what the user installs is seen in a dependency folder that a command made (%s)", async (mount) => {
  const w = world({ a: "" });
  const make = "$ mkdir node_modules; echo sandbox | tee node_modules/{own,both}";
  const install = () => w.sh("mkdir -p node_modules/p; echo user | tee node_modules/{p/i,both}");
  const look = "$ cat node_modules/{own,both,p/i}";
  const { results } = await w.run([make, then(install, look)], ["--mount", mount]);
  expect(results[1]).toStartWith("sandbox\nuser\nuser\n");
});

test.each(BASES)("what the user installs again is seen, though a command had removed it (%s)", async (mount) => {
  const w = world({ "node_modules/@s/p/lib/i": "old\n", "node_modules/q/i": "old\n", "node_modules/r/i": "old\n" });
  const failedInstall = "$ rm -r node_modules/*; mkdir /tmp/q; ln -s /tmp/q node_modules/q";
  const install = () => w.sh("echo user | tee node_modules/{@s/p/lib,q}/i.new; rm node_modules/r/i");
  const look = "$ cat node_modules/@s/p/lib/i.new; ls node_modules; ls /tmp/q";
  const { results } = await w.run([failedInstall, then(install, look)], ["--mount", mount]);
  expect(results[1]).toStartWith("user\n@s\nq\n[exit status 0]");
});

test.if(FULL)("a published server serves a file that the user saves while the prompt is idle", async () => {
  const spare = serve(() => new Response(""));
  const { port } = spare;
  await spare.stop();
  const w = world({ page: "old" });
  const start = `$ python3 -m http.server ${port} 2>/dev/null & until curl -s localhost:${port}/page; do sleep .1; done`;
  const screen = w.tty([start], ["--publish", `${port}`, "--mount", "mirror"]);
  await screen.task("serve");
  await screen.see("steps");
  w.write("page", "new");
  const page = async () => (await fetch(`http://127.0.0.1:${port}/page`)).text();
  await until(async () => (await page()) === "new");
  await screen.task("/exit");
  expect([await screen.exit(), w.read("page")]).toEqual([0, "new"]);
});

test.each([
  ["before glovebox looks", ["$ true", "SAVE; echo agent | tee a b"]],
  ["and glovebox has looked", ["$ true", "SAVE; sleep .5", "$ true", "$ echo agent | tee a b"]],
])("a file that the user saves or touches unchanged, %s, is no conflict", async (_, steps) => {
  const w = world({ a: "one\n", b: "two\n" });
  const save = () => w.sh("touch a; cp b t; mv t b");
  const script = steps.map((step) => (step.startsWith("SAVE") ? then(save, `$ ${step.slice(6)}`) : step));
  const { code } = await w.run(script, ["--yes", "--mount", "mirror"]);
  expect([code, w.read("a"), w.read("b")]).toEqual([0, "agent\n", "agent\n"]);
});

test.if(FULL)("a job outlives an applied `git mv` of a folder", async () => {
  const w = world({ "dir/a": "1\n" }, { git: true });
  const move = ENGINE === "rootless" ? "mv dir other; git add -A" : "git mv dir other";
  const { results } = await w.run(
    ["$ sleep 999 &", `$ ${move}`, "$ pgrep -c sleep; cat other/a"],
    ["--yes", "--mount", "mirror"],
  );
  expect([results[2], w.sh("git status -s")]).toEqual([`1\n1\n${OK}`, "R  dir/a -> other/a\n"]);
});

test("discarding a copy leaves the edit of its original waiting", async () => {
  const w = world({ a: "old\n" });
  w.sh("touch -d 2020-01-01 a");
  await w.run(["$ cp a a.bak; echo new >a"]);
  await w.cli("discard", "--yes", "--", "a.bak");
  await w.cli("apply", "--yes");
  expect(w.tree()).toEqual({ a: "644 new\n" });
});

test("`sed -i.bak` is shown as the line that it changed, and a new file", async () => {
  const w = world({ a: Array.from({ length: 200 }, (_, n) => `line ${n}\n`).join("") });
  const { stderr } = await w.run(["$ sed -i.bak 's/^line 7$/seven/' a"], ["--yes"]);
  expect(stderr).toMatch(/M a +\+1 −1\n.*A a\.bak +\+200\n/s);
  expect([w.read("a").includes("seven"), w.read("a.bak").includes("line 7\n")]).toEqual([true, true]);
});

test.if(FULL)("files under a mount point are shown, stay in a commit, and can be changed and undone", async () => {
  const w = world({ a: "", "data/f": "1\n" }, { git: true });
  const script = `mount -t tmpfs none data && echo 1 >data/f && "$0" "$@" && cat data/f && "$0" undo --yes && cat data/f; ls -A data`;
  const bin = ["unshare", isRoot ? "-m" : "-rm", "sh", "-c", script, BIN];
  const commands = ["$ echo 2 >a; git commit -qam two; git ls-files", "$ echo 2 >data/f"];
  const { results, stdout } = await w.run(commands, ["--yes", "--mount", "auto"], { bin });
  expect([results[0], stdout]).toEqual([`a\ndata/f\n${OK}`, "done\n2\n1\nf\n"]);
});

test.if(FULL)("an edit to the user's own file beside pyvenv.cfg is offered", async () => {
  const w = world({ "myenv/pyvenv.cfg": "", "myenv/main.py": "1", "pure/pyvenv.cfg": "", "pure/bin/x": "" });
  await w.run(["$ printf 2 | tee myenv/main.py pure/main.py"], ["--yes"]);
  expect([w.read("myenv/main.py"), w.read("pure/main.py")]).toEqual(["2", "2"]);
});

test.each([
  ["git stash -uq", "git stash pop -q"],
  ["mv mylib app/node_modules/", "true"],
  ["cp -r mylib app/node_modules/", "rm -r mylib"],
  ["mv app/node_modules .venv", "true"],
  ["mv app/node_modules .; ln -s ../node_modules app/node_modules", "true"],
])("no file of the user's is gone after `%s`, then `%s`", async (...commands) => {
  const w = world({ a: "" }, { git: true });
  for (const path of ["app/i.js", "app/node_modules/p/i.js", "mylib/lib.js"]) w.write(path, path);
  w.write("mylib/__init__", "");
  const before = w.tree();
  await w.run([{ run: commands }], ["--yes"]);
  expect(w.tree()).toEqual(before);
});

test("a new folder waits with the file that a job holds open in it", async () => {
  const w = world({ ".gitignore": "var\n" }, { git: true });
  const job = "mkdir -p var/db tmp/big; head -c 2M /dev/zero >tmp/big/x; sleep 999 >var/db/x.db 3>>tmp/big/x &";
  const screen = w.tty([`$ ${job} sleep .2`], []);
  await screen.task("go");
  await screen.see("steps");
  expect(screen.text).not.toContain("Apply?");
  await screen.task("/exit");
  expect(await screen.exit()).toBe(4);
  await w.cli("apply", "--yes");
  expect([w.has("var/db/x.db"), w.has("tmp/big/x")]).toEqual([true, true]);
});

test("a commit in a linked worktree reaches its repository", async () => {
  const w = world({ a: "" }, { git: true });
  w.sh("git worktree add -q ../linked");
  const { code } = await w.run(["$ echo 1 >a; git commit -qam two"], ["--yes"], { cwd: w.at("../linked") });
  expect([code, w.sh("git -C ../linked status -s; git log -1 --format=%s linked")]).toEqual([0, "two\n"]);
});

test.skipIf(ENGINE === "mirror" || ENGINE === "rootless" || LIVE)(
  "large data is renamed without a copy, and shown so again",
  async () => {
    const w = world({ "videos/note": "n" });
    w.sh("truncate -s 20G videos/a.mp4");
    const { ino } = fs.statSync(w.at("videos/a.mp4"));
    await w.run(["$ mv videos/a.mp4 videos/b.mp4; mv videos films"]);
    const { results, code } = await w.run(["$ stat -c %s films/b.mp4"], ["--continue", "--yes"]);
    expect([results.at(-1), code, fs.statSync(w.at("films/b.mp4")).ino]).toEqual([`${20 * 2 ** 30}\n${OK}`, 0, ino]);
  },
);

test("a run that has begun sees none of another's changes until they are applied", async () => {
  const w = world({ a: "0\n" });
  const other = () => w.run(["$ echo 1 >a"], ["--scratch"]);
  const endpoint = model(["$ true", then(other, "$ cat a")]);
  await w.start(endpoint, ["go"]).done;
  expect(endpoint.results[1]).toBe(`0\n${OK}`);
});

test.each(BASES)("a no takes back the mode of a folder that holds a secret (%s)", async (mount) => {
  const screen = world({ "d/.env": "", "d/a": "" }).tty(["$ chmod 700 d", "$ stat -c %a d"], ["--mount", mount, "go"]);
  await screen.see("Apply?", "n");
  expect([await screen.exit(), screen.endpoint.results[1]]).toEqual([0, `755\n${OK}`]);
});

test.skipIf(ENGINE === "mirror")(
  "a small file that was moved into a dependency folder outlives a new live mount",
  async () => {
    // The old path is kept in an xattr, and a long one takes a block of its own.
    const old = `${"d".repeat(200)}/f`;
    const w = world({ [old]: "moved\n", other: "" });
    const replace = () => w.sh(`rm ${old}`);
    const script = [`$ mkdir node_modules; mv ${old} node_modules`, then(replace, "$ cat node_modules/f")];
    expect((await w.run(script, ["--mount", "live"])).results[1]).toStartWith("moved\n");
  },
);

test("a waiting change can be named by a path that leads through a link", async () => {
  const w = world({ "a.md": "", "b.md": "", c: "" });
  await w.cli("exec", "--", "echo new | tee *");
  w.sh("ln -s project ../link");
  expect((await w.cli("apply", "--yes", "--", `${w.home}/link/a.md`)).code).toBe(0);
  expect(["a.md", "b.md", "c"].map(w.read)).toEqual(["new\n", "", ""]);
  expect((await w.cli("apply", "--yes", "--", `${w.home}/link/*.md`)).code).toBe(0);
  expect(["b.md", "c"].map(w.read)).toEqual(["new\n", ""]);
});
