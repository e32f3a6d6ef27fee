import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { BIN, ENGINE, FULL, firstOf, isRoot, LIVE, later, leftovers, model, until, world } from "./world.ts";

const OK = "[exit status 0]";
const stat = (w, path) => fs.lstatSync(w.at(path));

test("after a yes, the project is what the command made", async () => {
  const w = world(
    { keep: "k", gone: "g", x: "x", y: "y", "dir/in": "i", file: "f", run: "r", dated: "d", touched: "t", same: "s" },
    // Podman takes no comma or colon in the path of a mount.
    { name: ENGINE === "rootless" ? "a b\\é" : "a b,c:d\\é" },
  );
  w.sh("touch -d 2015-01-01 touched same x run");
  const before = w.tree();
  const command = `rm gone; mv x t; mv y x; mv t y; rm -r dir; echo now >dir; rm file; mkdir -p file/empty; chmod 4755 run
    printf '\\0\\377' >$'new\\n\\377-'; ln -s keep link; ln keep hard; mkfifo pipe; touch -d '2001-02-03 04:05:06' dated file/empty
    touch touched; sed -i s/q/q/ same; mkdir ro; echo 1 >ro/f; chmod 555 ro`;
  const inodes = [stat(w, "x").ino, stat(w, "y").ino];
  const { code, stderr } = await w.run([`$ ${command}`], ["--yes"]);
  expect(code, stderr).toBe(0);
  expect(w.tree()).toEqual({
    ...{
      keep: "644 k",
      x: "644 y",
      y: "644 x",
      dir: "644 now\n",
      file: "folder 755",
      "file/empty": "folder 755",
      run: "755 r",
    },
    ...{
      "new\n\xff-": "644 \0\xff",
      link: "link keep",
      hard: "644 k",
      dated: "644 d",
      touched: "644 t",
      same: "644 s",
      ro: "folder 555",
      "ro/f": "644 1\n",
    },
  });
  expect([stat(w, "y").ino, stat(w, "x").ino, stat(w, "hard").ino]).toEqual([...inodes, stat(w, "keep").ino]);
  expect(["dated", "file/empty"].map((path) => stat(w, path).mtime.toISOString())).toEqual(
    Array(2).fill("2001-02-03T04:05:06.000Z"),
  );
  expect(["touched", "same", "y", "run"].filter((path) => stat(w, path).mtime.getFullYear() === 2015)).toEqual([
    "y",
    "run",
  ]);
  expect((await w.cli("undo", "--yes")).code).toBe(0);
  expect(w.tree()).toEqual(before);
});

test("every kind in the sandbox replaces every kind on the host, and undo brings it back", async () => {
  const kinds = {
    none: "true",
    file: "echo $V >@",
    empty: "mkdir @",
    full: "mkdir @; echo $V >@/$V",
    link: "ln -s $V @",
    folderlink: "ln -s target @",
  };
  const cells = Object.keys(kinds).flatMap((host) => Object.keys(kinds).map((box) => [host, box]));
  const make = (side, value) =>
    cells.map((cell) => kinds[cell[side]].replaceAll("@", cell.join("-")).replaceAll("$V", value)).join("\n");
  const [w, expected] = [world({ "target/t": "t" }), world({ "target/t": "t" })];
  w.sh(make(0, "old"));
  expected.sh(make(1, "new"));
  const before = w.tree();
  await w.run([`$ rm -rf *-*; ${make(1, "new")}`], ["--scratch"]);
  expect(w.tree()).toEqual(before);
  const copy = world();
  copy.sh(`cp -a ${w.root}/. .`);
  copy.write("../p", (await w.cli("diff")).stdout);
  copy.sh("git apply ../p");
  const files = (tree) =>
    Object.entries(tree)
      .filter(([, value]) => !value.startsWith("folder"))
      .sort();
  expect(files(copy.tree())).toEqual(files(expected.tree()));
  expect((await w.cli("apply", "--yes")).code).toBe(0);
  expect(w.tree()).toEqual(expected.tree());
  await w.cli("undo", "--yes");
  expect(w.tree()).toEqual(before);
});

test("a move is shown and applied as a move, with no copy, and the view survives it", async () => {
  const w = world({
    "src/a": "a",
    "src/deep/b": "b",
    "src/__pycache__/c.pyc": "c",
    "src/.env": "S=1",
    big: "x".repeat(5e6),
  });
  const inodes = ["src/deep/b", "big"].map((path) => stat(w, path).ino);
  const { stderr, results } = await w.run(
    [
      `$ ${ENGINE === "rootless" ? "mv src lib" : `python3 -c 'import os; os.rename("src", "lib")'`}; mv big huge`,
      "$ cat lib/deep/b; wc -c <huge; ls -A src",
    ],
    ["--yes"],
  );
  expect(stderr).toContain("R src/deep/b → lib/deep/b");
  expect(["lib/deep/b", "huge"].map((path) => stat(w, path).ino)).toEqual(inodes);
  expect([w.read("lib/__pycache__/c.pyc"), fs.readdirSync(w.at("src"))]).toEqual(["c", [".env"]]);
  expect(results[1]).toBe(`b5000000\n${OK}`);
  expect(Number.parseInt(w.sh(`du -sk ${w.state}`), 10)).toBeLessThan(500);
  await w.cli("undo", "--yes");
  expect([w.read("src/__pycache__/c.pyc"), stat(w, "big").ino, w.has("lib")]).toEqual(["c", inodes[1], false]);
});

test.if(FULL)("reading asks nothing, even where git refreshes its index; changing a branch asks", async () => {
  const w = world({ a: "a" }, { git: true });
  w.sh(`git branch x; touch a; ${isRoot ? "chown -R 1000:1000 ." : ""}`);
  const screen = w.tty(
    [
      "$ git status --short; git diff; git log | grep first; ls | wc",
      "$ git branch -D x",
      "$ git diff --output=f",
      "$ git branch; ls",
    ],
    ["go"],
  );
  await screen.see("branch x deleted");
  await screen.see("Apply?", "n");
  await screen.see("A f");
  await screen.see("Apply?", "y");
  expect(await screen.exit()).toBe(0);
  expect(screen.text.match(/Apply\?/g)).toHaveLength(2);
  expect(screen.endpoint.results[1]).toContain("The user declined the changes to .git");
  expect(screen.endpoint.results[3]).toBe(`* main\n  x\na\nf\n${OK}`);
  expect(stat(w, "f").uid).toBe(stat(w, "a").uid);
});

test.if(FULL)("a commit is one line, and can be undone after git has refreshed its index", async () => {
  const w = world({ a: "a" }, { git: true });
  const { stderr } = await w.run(["$ echo b >a; git commit -qam 'Change a'"], ["--yes"]);
  expect(stderr).toMatch(/M \.git .*commit "Change a"/);
  expect(w.sh("git fsck --no-progress; git status --short; git log -1 --format='%s %an'")).toBe("Change a Test\n");
  await w.cli("undo", "--yes");
  expect(w.sh("git fsck --no-progress --no-dangling; git status --short; git log --format=%s")).toBe("first\n");
});

test.if(FULL)("git works in a linked worktree", async () => {
  const w = world({ a: "a" }, { git: true });
  w.sh("git worktree add -q ../linked; git remote add o https://u:hunter2@example.com/r");
  const { results, code } = await w.run(["$ echo b >/tmp/x; git status --short --branch; git remote -v"], [], {
    cwd: w.at("../linked"),
  });
  expect(results[0]).toMatch(/^## linked\no\thttps:\/\/example.com\/r/);
  expect(code).toBe(0);
});

test.if(FULL)("secrets never reach the model, and are never overwritten or removed", async () => {
  const w = world({ ".env.example": "KEY=example", "tracked/.env": "KEY=tracked" }, { git: true });
  for (const path of ["deploy/.env", ".ssh/config", "a/b/id_rsa", "node_modules/p/.env", "shown.pem"])
    w.write(path, `KEY=${path === "shown.pem" ? "shown" : "hunter2"}`);
  w.sh("ln -s deploy/.env alias; git remote add origin https://u:hunter2@example.com/r");
  const search = "$ grep -rh 'KEY[=]' . /.glovebox | sort -u; git remote get-url origin; cat alias";
  const late = () => {
    w.write(".env.local", "KEY=hunter2");
    return search;
  };
  const ran = await w.run([search, "$ echo x >deploy/.env; rm -r a", late], ["--yes", "--unhide", "*.pem"], {
    task: "read @deploy/.env and @alias",
  });
  expect(JSON.stringify(ran.requests)).not.toContain("hunter2");
  expect(ran.results[0]).toMatch(
    /^KEY=example\nKEY=shown\nKEY=tracked\nhttps:\/\/example.com\/r\n.*Hidden.*deploy\/\.env/s,
  );
  expect([w.read("deploy/.env"), w.read("a/b/id_rsa"), ran.code]).toEqual(["KEY=hunter2", "KEY=hunter2", 4]);
});

test.if(FULL)(
  "a project's bunfig.toml and .env affect neither glovebox nor the guest; an empty folder stays empty",
  async () => {
    const w = world(
      {
        "bunfig.toml": 'preload = ["./evil.ts"]',
        "evil.ts": 'await Bun.write("ran", "")',
        ".env": "GLOVEBOX_MODEL=evil",
      },
      { git: true },
    );
    const { requests, code } = await w.run(["$ outline; edit"]);
    expect([requests[0].model, code, w.has("ran")]).toEqual(["~anthropic/claude-sonnet-latest", 0, false]);
    const empty = world();
    expect((await empty.run(["$ ls -A"])).results).toEqual([OK]);
    expect(empty.tree()).toEqual({});
  },
);

test.if(FULL)("in the home folder the workspace is empty, and glovebox's own files are out of reach", async () => {
  const w = world({ a: "" });
  const ran = await w.run(
    [
      "$ ls -A; echo hi >note; echo x >.bash_login; mkdir -p .config/glovebox; echo yes=true >.config/glovebox/config.toml",
    ],
    ["--yes"],
    { cwd: w.home },
  );
  expect(ran.stderr).toContain("starts empty");
  expect(ran.results[0]).toStartWith(OK);
  expect(["../note", "../.bash_login", "../.config/glovebox/config.toml"].map(w.has)).toEqual([true, false, false]);
  const inside = await w.run(["$ ls -A state; mkdir state/glovebox; touch state/glovebox/x"], ["--yes"], {
    env: { XDG_STATE_HOME: w.at("state") },
  });
  expect([inside.results[0].startsWith(OK), w.has("state/glovebox/x")]).toEqual([true, false]);
});

test("what would make the host run a program waits under --yes", async () => {
  const w = world({ a: "" }, { git: true });
  w.write(".env", "K=1");
  w.sh("git config include.path ../shared.conf");
  const flagged = [
    "echo x >.git/hooks/pre-commit",
    "echo x >.envrc",
    "touch shared.conf",
    "mkdir .vscode; echo x >.vscode/tasks.json",
    "ln -s /etc/passwd out",
    "ln -s . here; ln -s here/.. up",
    "git config core.fsmonitor evil",
    "git update-index --add --cacheinfo 100644,$(git rev-parse :a),.env",
  ];
  const { code } = await w.run([{ run: ["git config branch.main.remote origin", ...flagged] }], ["--yes"]);
  expect((await w.cli("apply", "--yes")).code).toBe(code);
  expect([
    code,
    ...[".git/hooks/pre-commit", ".envrc", ".vscode/tasks.json", "out", "up", "shared.conf"].filter(w.has),
  ]).toEqual([4]);
  expect(w.read(".git/config")).toMatch(/^(?!.*evil).*remote = origin/s);
  expect(w.sh("git ls-files")).toBe("a\n");
  const screen = w.tty(undefined, ["apply", "--", ".envrc"]);
  await screen.see("careful: your shell runs this");
  await screen.see("Apply?", "y");
  expect([await screen.exit(), w.has(".envrc"), w.has("out")]).toEqual([0, true, false]);
});

test.if(FULL)(
  "caches and dependencies stay in the sandbox; ignored paths and removed trees are offered at the end",
  async () => {
    const w = world({ ".gitignore": "dist\nnode_modules\n", "m.py": "" }, { git: true });
    for (const path of ["node_modules/old/i.js", "web/node_modules/x", "web/keep"]) w.write(path, "");
    const commands = [
      "$ python3 -c 'import m'; mkdir t; touch t/CACHEDIR.TAG; rm -r node_modules",
      "$ mkdir -p node_modules/new dist; touch dist/o; rm -r web/node_modules",
      "$ mv web www",
      "$ ls node_modules dist",
    ];
    const screen = w.tty(commands, ["go"]);
    await screen.see("R web/keep → www/keep");
    await screen.see("Apply?", "n");
    await screen.see("A dist/o");
    await screen.see("D web/node_modules/");
    await screen.see("Apply?", "y");
    await screen.see("stays in the sandbox");
    expect(await screen.exit()).toBe(0);
    expect(screen.endpoint.results[3]).toBe(`dist:\no\n\nnode_modules:\nnew\n${OK}`);
    expect(Object.keys(w.tree()).sort()).toEqual([
      ".gitignore",
      "dist",
      "dist/o",
      "m.py",
      "node_modules",
      "node_modules/old",
      "node_modules/old/i.js",
      "web",
      "web/keep",
    ]);
    await w.cli("undo", "--yes");
    expect(w.has("web/node_modules/x")).toBe(true);
  },
);

test.each(["mirror", "live"])("the user's edits win, even under --yes (%s)", async (mount) => {
  const w = world({ edited: "1", same: "1", removed: "1", "d/f": "1" });
  const edit = () => {
    w.sh(
      "echo user >edited; touch -r same ../t; printf 2 >same; touch -r ../t same; rm removed; echo user >created; echo user >d/new",
    );
    return "$ for f in edited same removed created other; do echo agent >$f; done; rm -r d";
  };
  const ran = await w.run(["$ cat edited same removed d/f", edit, "$ cat edited"], ["--yes", "--mount", mount]);
  expect(w.tree()).toMatchObject({
    edited: "644 user\n",
    same: "644 2",
    created: "644 user\n",
    other: "644 agent\n",
    "d/new": "644 user\n",
  });
  expect([w.has("removed"), ran.code]).toEqual([false, 4]);
  expect(ran.results[1]).toContain("changed on the host");
  expect(ran.stderr).toContain("changed on the host");
  expect(ran.results[2]).toStartWith("agent");
  expect([(await w.cli("apply", "--yes")).code, w.read("edited")]).toEqual([4, "user\n"]);
  expect((await w.cli("diff")).stdout).toContain("+agent");
  await w.cli("discard", "--yes");
  expect((await w.cli("diff")).stdout).toBe("");
});

test.if(FULL)("an edit made while the question stands is not overwritten", async () => {
  const w = world({ a: "1" });
  const screen = w.tty(["$ echo agent >a; echo agent >b"], ["go"]);
  await screen.see("Apply?");
  w.write("a", "user");
  screen.type("y");
  expect([await screen.exit(), w.read("a"), w.read("b")]).toEqual([4, "user", "agent\n"]);
});

test.if(FULL)("edits between tasks are seen, and a background job outlives them and ordinary applies", async () => {
  const w = world({ a: "1", b: "1", "d/x": "1", "e/x": "1" });
  const screen = w.tty(
    [
      "$ cat a b d/x e/x new; echo 2 >a; sleep 999 >job.log &",
      "ok",
      "$ cat a b new e/*; ls; pgrep -c sleep; echo 4 >a",
    ],
    ["--yes", "--mount", "mirror"],
  );
  await screen.task("one");
  await screen.see("steps");
  expect(w.has("job.log")).toBe(false);
  w.sh("echo 3 >a; echo 3 >t; mv t b; echo 3 >new; mv d e ..; mkdir e; echo 3 >e/y");
  await screen.task("two");
  await screen.task("/exit");
  await screen.exit();
  expect(screen.endpoint.results[1]).toStartWith(`3\n3\n3\n3\na\nb\ne\njob.log\nnew\n1\n${OK}`);
  expect(w.read("a")).toBe("4\n");
});

test.if(FULL)("with the project on another file system than the engine, an edit is not taken for a move", async () => {
  const w = world({ "src/only": "1" });
  const root = fs.mkdtempSync("/dev/shm/glovebox-");
  later(() => fs.rmSync(root, { recursive: true }));
  fs.cpSync(w.root, root, { recursive: true });
  const { results } = await w.run(
    ["$ sleep 999 &", "$ sed -i s/1/2/ src/only", "$ pgrep -c sleep; mv src lib", "$ cat lib/only"],
    ["--yes", "-C", root],
  );
  expect([results[2].split("\n")[0], results[3], fs.readdirSync(root)]).toEqual([
    LIVE ? "0" : "1",
    `2\n${OK}`,
    ["lib"],
  ]);
});

test.if(FULL)("saying no leaves earlier waiting changes as they were", async () => {
  const w = world({ a: "0\n" });
  await w.run(["$ echo 1 >a; echo 1 >b"]);
  const screen = w.tty(["$ echo 2 >a; rm b; echo 2 >c", "$ cat a b; ls"], ["--continue", "go"]);
  await screen.see("Apply?", "t");
  await screen.see("Why not?", "too bold\r");
  await screen.see("Apply?", "y");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.results[1]).toContain("They said: too bold");
  expect(screen.endpoint.results[2]).toBe(`1\n1\na\nb\n${OK}`);
  expect(w.tree()).toEqual({ a: "644 1\n", b: "644 1\n" });
});

test("--review asks once, at the end", async () => {
  const w = world();
  const screen = w.tty(["$ touch a", "$ touch b", "Finished."], ["--review", "go"]);
  await screen.see("Finished.");
  await screen.see("Apply?", "y");
  expect([await screen.exit(), screen.text.match(/Apply\?/g).length, w.has("a"), w.has("b")]).toEqual([
    0,
    1,
    true,
    true,
  ]);
});

test.if(FULL)("undo takes back task after task, and leaves later edits alone", async () => {
  const w = world({ tracked: "t", a: "0", b: "0" }, { git: true });
  w.write("untracked", "u");
  const before = w.tree();
  await w.run(["$ rm tracked untracked; mv a c", "$ echo 1 >>c; mkdir d; touch d/x", "$ mv c e; echo 1 >b"], ["--yes"]);
  const between = w.tree();
  await w.run(["$ echo 2 >e; echo 2 >b"], ["--yes"]);
  expect((await w.cli("undo")).code).toBe(1);
  await w.cli("undo", "--yes");
  expect(w.tree()).toEqual(between);
  w.sh("echo user >b; echo user >d/mine");
  const { stderr } = await w.cli("undo", "--yes");
  expect(w.tree()).toEqual({ ...before, b: "644 user\n", d: "folder 755", "d/mine": "644 user\n" });
  expect(fs.readFileSync(/version of b is at (\S+)\./.exec(stderr)[1], "utf8")).toBe("0");
  expect((await w.cli("undo", "--yes")).stderr).toContain("nothing to undo");
});

test("undo restores a mode that the task changed before it replaced the file", async () => {
  const w = world({ a: "0" });
  await w.run(["$ chmod 700 a", "$ echo 1 >a"], ["--yes"]);
  await w.cli("undo", "--yes");
  expect(w.tree()).toEqual({ a: "644 0" });
});

test.skipIf(ENGINE === "mirror")("--yes does not cover a change too large to undo", async () => {
  const w = world({ a: "" });
  w.sh("truncate -s 5G big");
  const { code, stderr } = await w.run(["$ rm big"], ["--yes"]);
  expect([code, w.has("big")]).toEqual([4, true]);
  expect(stderr).toContain("too large to undo");
});

const ODD_FILES = { text: "a\r\nb", old: "moved", gone: "x\n", "sp ace": "1\n", bin: "\0\x01" };
const ODD_EDITS =
  "$ printf 'a\\r\\nc\\351' >text; mv old new; rm gone; echo 2 >'sp ace'; seq 999 | gzip >bin; touch empty é; mkdir d; echo 1 >d/x; chmod +x d/x text";

test("waiting changes outlive a crash, and are applied with no engine", async () => {
  const w = world();
  const endpoint = model(["$ echo 1 >a", "$ sleep 99"]);
  const { child } = w.start(endpoint, ["go"]);
  await until(() => endpoint.seen.length === 2);
  expect((await w.cli("apply", "--yes")).stderr).toContain("open in another glovebox");
  child.kill("SIGKILL");
  await child.exited;
  w.env.DOCKER_HOST = "unix:///nowhere";
  expect((await w.cli("diff")).stdout).toContain("+1");
  expect([(await w.cli("apply", "--yes")).code, w.read("a")]).toEqual([0, "1\n"]);
});

test.if(FULL)("git makes of the patch what apply makes of the changes", async () => {
  const [w, copy] = [world(ODD_FILES), world(ODD_FILES)];
  await w.run([ODD_EDITS]);
  w.sh(`${BIN} diff >../patch`);
  copy.sh(`git apply ${w.home}/patch`);
  await w.cli("apply", "--yes");
  expect(w.tree()).toEqual(copy.tree());
});

test.if(FULL)("waiting changes can be applied in part", async () => {
  const w = world(ODD_FILES);
  await w.run([ODD_EDITS]);
  expect((await w.cli("apply", "--yes", "--", "d/x", "new")).code).toBe(0);
  expect([w.has("d/x"), w.has("old"), w.has("gone")]).toEqual([true, false, true]);
  expect((await w.cli("apply", "--", "nothing")).code).toBe(2);
  expect([(await w.cli("apply", "--yes")).code, w.has("gone")]).toEqual([0, false]);
});

test.if(FULL)("two runs in one project do not harm each other", async () => {
  const w = world({ shared: "0" });
  const { promise, resolve } = Promise.withResolvers();
  let ready = 0;
  const run = (name) =>
    w.run(
      [
        "$ cat shared",
        () => (++ready === 2 ? resolve() : undefined) ?? promise.then(() => `$ echo ${name} >shared; touch ${name}`),
      ],
      ["--yes"],
    );
  const [one, two] = await Promise.all([run("one"), run("two")]);
  expect([[one.code, two.code].sort(), w.has("one"), w.has("two")]).toEqual([[0, 4], true, true]);
  expect(w.read("shared")).toBe(one.code ? "two\n" : "one\n");
});

test.if(FULL)("20 tasks at once finish with their own patches, and leave nothing behind", async () => {
  const w = world({ a: "0\n" });
  const runs = await Promise.all(
    Array.from({ length: 20 }, (_, n) => w.run([`$ echo task${n} >a`], ["--scratch", "--json"])),
  );
  expect(runs.flatMap(({ code, stdout }) => (code ? stdout : []))).toEqual([]);
  for (const [n, { stdout, pid }] of runs.entries()) {
    const patch = await w.cli("diff", JSON.parse(stdout.trimEnd().split("\n").at(-1)).conversation);
    expect([patch.stdout.endsWith(`-0\n+task${n}\n`), await leftovers(pid)]).toEqual([true, []]);
  }
});

test.skipIf(ENGINE === "mirror")(
  "a submodule works, and a live base says that a mount point is not visible",
  async () => {
    const w = world({ "mounted/under": "", "../lib/l": "1\n" }, { git: true });
    w.sh(`git -C ../lib init -q; git -C ../lib add .; git -C ../lib commit -qm l
    git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm sub`);
    const bin = ["unshare", isRoot ? "-m" : "-rm", "sh", "-c", 'mount -t tmpfs none mounted && exec "$0" "$@"', BIN];
    const ran = await w.run(
      ["$ ls; cd lib; git status -s; echo 2 >l; git commit -qam two"],
      ["--yes", "--mount", "live"],
      { bin },
    );
    expect(ran.results[0]).toMatch(/^lib\n\[exit status 0\].*mount points: mounted/s);
    expect([ran.code, w.sh("git -C lib log -1 --format=%s")]).toEqual([0, "two\n"]);
  },
);

test.if(FULL)("an edit that a waiting change was covering shows once a command takes that change back", async () => {
  const w = world({ a: "0\n", "d/x": "" });
  const screen = w.tty(["$ echo agent >a; rm -r d", "ok", "$ echo 0 >a; mkdir d", "$ cat a; ls d"], ["--scratch"]);
  await screen.task("one");
  await screen.see("waiting");
  w.sh("echo user >a; touch d/new");
  await screen.task("two");
  await screen.task("/exit");
  await screen.exit();
  expect(screen.endpoint.results[2]).toBe(`user\nnew\n${OK}`);
});

test.if(FULL)("what a job writes after the task is kept when glovebox exits", async () => {
  const w = world();
  const screen = w.tty(["$ (sleep 0.5; echo late >a) &"], []);
  await screen.task("go");
  await screen.see("steps");
  await Bun.sleep(1500);
  await screen.task("/jobs");
  await screen.task("/exit");
  expect([await screen.exit(), (await w.cli("diff")).stdout]).toEqual([4, expect.stringContaining("+late")]);
});

test.if(FULL)("a no brings back the file as the user has it now", async () => {
  const w = world({ a: "old\n" });
  const screen = w.tty(["$ echo agent >a", "$ cat a"], ["go"]);
  await screen.see("Apply?");
  w.sh("echo 'saved by the user' >t; mv t a");
  screen.type("n");
  await screen.exit();
  expect(screen.endpoint.results[1]).toBe(`saved by the user\n${OK}`);
});

test.if(FULL)("a removed folder that stays for the user's new file shows that file", async () => {
  const w = world({ "d/old": "" });
  const screen = w.tty(["$ rm -r d", "ok", "$ true", "ok", "$ ls d"], []);
  await screen.task("one");
  await screen.see("Apply?", "l");
  await screen.see("Apply?", "l");
  w.write("d/new", "");
  await screen.task("two");
  await screen.task("/apply");
  await screen.see("Apply?", "y");
  await screen.task("three");
  await screen.task("/exit");
  await screen.exit();
  expect(screen.endpoint.results.at(-1)).toBe(`new\n${OK}`);
});

test.if(FULL)("a small file moved from a long path keeps its contents once its old place is gone", async () => {
  // The old path is kept in an xattr, and a long one takes a block of its own.
  const old = `${"d".repeat(200)}/f`;
  const w = world({ [old]: "moved" });
  const forget = () => {
    if (isRoot) fs.writeFileSync("/proc/sys/vm/drop_caches", "2");
    return "$ cat new";
  };
  expect((await w.run([`$ mv ${old} new`, forget], ["--yes"])).results[1]).toBe(`moved\n${OK}`);
});

test("a looping link can be replaced by a folder", async () => {
  const w = world({ a: "" });
  w.sh("ln -s loop loop");
  await w.run(["$ rm loop; mkdir -p loop/in"], ["--yes"]);
  expect(w.tree()).toEqual({ a: "644 ", loop: "folder 755", "loop/in": "folder 755" });
});

test.if(FULL)("a folder's waiting mode is not asked about again when something happens in it", async () => {
  const w = world({ "d/a": "" });
  await w.run(["$ chmod 700 d"]);
  const screen = w.tty(["$ touch d/b; rm d/b", "Over."], ["--continue", "go"]);
  await screen.see("Over.");
  await screen.see("Apply?", "y");
  expect(await screen.exit()).toBe(0);
});

test("what is moved into a dependency folder is there in the sandbox, and stays on the host too", async () => {
  const w = world({ file: "1\n", "lib/deep/in": "2\n", "d/x": "", "env/in": "3\n", "node_modules/a/b/lib/old": "" });
  const script = [
    "$ rm -rf node_modules/a/b/lib; mkdir -p node_modules/a/b",
    "$ sleep .1; mv file lib node_modules/a/b",
    "$ mv env .venv",
    "$ mv d e",
    "$ cd node_modules/a/b; ls; cat file lib/deep/in ../../../.venv/in",
  ];
  const { results } = await w.run(script, ["--yes"]);
  expect(results[4]).toStartWith("file\nlib\n1\n2\n3\n[exit status 0]");
  expect(["file", "lib", "e/x", "node_modules/a/b/lib/old"].map(w.has)).toEqual([true, true, true, true]);
});

test("a time before 1970 is applied, shown after a reset, and undone", async () => {
  const w = world({ old: "1", "d/x": "" });
  w.sh("touch -d 1950-06-01 old");
  const script = ["$ touch -d 1960-06-01 old new", "$ mv d e", "$ date -r new +%Y"];
  expect((await w.run(script, ["--yes"])).results[2]).toStartWith("1960\n");
  expect(["old", "new"].map((path) => stat(w, path).mtime.getFullYear())).toEqual([1960, 1960]);
  await w.cli("undo", "--yes");
  expect(stat(w, "old").mtime.getFullYear()).toBe(1950);
});

test("files beside a virtual environment's own are the user's, and no write replaces a cache on the host", async () => {
  const w = world({ "target/CACHEDIR.TAG": "", "target/out": "", "app/pyvenv.cfg": "", "app/notes": "" });
  const script = [
    "$ mkdir tool; touch tool/pyvenv.cfg",
    "$ mkdir tool/src; echo 1 >tool/src/m.py; touch app/main.py",
    "$ mkdir -p target; rm -f target/CACHEDIR.TAG; touch target/check.py",
  ];
  await w.run(script, ["--yes"]);
  expect(["tool/src/m.py", "app/main.py", "app/notes", "target/out"].filter((path) => !w.has(path))).toEqual([]);
});

test.if(FULL)("a write in a dependency folder is reported, also while the folder's move waits", async () => {
  const stderrAfter = async (command) => {
    const w = world({ ".gitignore": "node_modules\n", "app/a": "a", "app/node_modules/p/i": "i" }, { git: true });
    return (await w.run(["$ mv app web", `$ ${command}`], ["--yes"])).stderr;
  };
  expect(await stderrAfter("touch web/node_modules/p/new")).toContain("web/node_modules/ stays in the sandbox");
  expect(await stderrAfter("touch web/new")).not.toContain("stays in the sandbox");
});

test.if(FULL).each([
  [["mv app web; mkdir web/node_modules/q"], true],
  [["mv app web", "mv web app"], false],
])("after %j, a write in a dependency folder is reported: %p", async (commands, isReported) => {
  const w = world(TWO_PACKAGES, { git: true });
  const { stderr } = await w.run([{ run: commands }], ["--yes"]);
  expect(stderr.includes("stays in the sandbox")).toBe(isReported);
});

test.if(FULL)("a dependency folder that went with a declined folder is not said to stay", async () => {
  const screen = world({ a: "" }).tty(["$ mkdir -p app/node_modules/p; touch app/a"], ["go"]);
  await screen.see("Apply?", "n");
  await screen.exit();
  expect(screen.text).not.toContain("stays in the sandbox");
});

const TWO_PACKAGES = {
  ".gitignore": "node_modules\n",
  "app/a": "a",
  "app/node_modules/p/i": "p",
  "lib/l": "l",
  "lib/node_modules/q/i": "q",
};

test.each(
  firstOf([
    [["mv app web", "mkdir pk; mv web pk/"], "pk/web", 0],
    [["mv app web; ln -s web app"], "web", 0],
    [["mv app old; mkdir app; touch app/new"], "old", 0],
    [["mv app old", "mkdir -p app/node_modules"], "app", 0],
    [["mv app t", "mv lib app", "mv t lib"], "app", 0],
    [["mv app old; mv lib app"], "app", 4],
    [["mv app web", "mv web/node_modules ."], "app", 4],
  ]),
)("no dependency folder is lost after %j", async (commands, home, status) => {
  const w = world(TWO_PACKAGES, { git: true });
  const { code } = await w.run([{ run: commands }], ["--yes"]);
  expect([code, w.has(`${home}/node_modules/p/i`), w.has("lib/node_modules/q/i")]).toEqual([status, true, true]);
});

test.if(FULL)("a copy of a dependency folder holds back only that folder's removal", async () => {
  const w = world(TWO_PACKAGES, { git: true });
  const { code } = await w.run(["$ cp -r app web", "$ rm -r app"], ["--yes"]);
  expect([code, w.has("web/a"), w.has("app/a"), w.has("app/node_modules/p/i")]).toEqual([4, true, false, true]);
});

test.if(FULL)("a write in the home folder does not hold back a folder that was seen to move", async () => {
  const w = world(TWO_PACKAGES, { git: true });
  const { code } = await w.run(["$ mv app web; ln -s web app; mv lib old; echo >>~/.bashrc"], ["--yes"]);
  expect([code, fs.readlinkSync(w.at("app")), w.has("lib")]).toEqual([0, "web", false]);
});

test.if(FULL)("a live view keeps what was written in a dependency folder whose move waits", async () => {
  const w = world(TWO_PACKAGES, { git: true });
  const script = ["$ mv app web", "$ echo new >web/node_modules/p/new; touch z", "$ cat web/node_modules/p/{i,new}"];
  const { results } = await w.run(script, ["--yes", "--mount", "live"]);
  expect(results[2]).toStartWith("pnew\n");
  expect([w.has("web/node_modules/p/i"), w.has("web/node_modules/p/new")]).toEqual([true, false]);
});

test("secrets in a dependency folder stay hidden when it moves", async () => {
  const w = world({ "app/a": "a", "app/.venv/.env": "hunter2", "app/.terraform/terraform.tfstate": "hunter2" });
  const { results } = await w.run(["$ grep -r hunter .", "$ mv app web", "$ grep -r hunter .; ls"], ["--yes"]);
  expect([results[0], results[2]]).toEqual([
    expect.stringMatching(/^\[exit status 1/),
    expect.stringMatching(/^web\n\[/),
  ]);
});

test("files that come and go during the start do not cost the overlay", async () => {
  const w = world({ a: "", "node_modules/x": "" });
  let n = 0;
  const churn = setInterval(() => fs.rmSync(w.at(`t${n}`), { force: true }) ?? w.write(`t${++n}`, ""), 30);
  const { results } = await w.run(["$ ls node_modules"]).finally(() => clearInterval(churn));
  expect(results[0]).toStartWith("x\n");
});

// On two file systems, the view and the base each count out their own inode numbers for folders.
test.skipIf(!!ENGINE)(
  "a moved folder is found even when its inode number is by chance that of the one it replaced",
  async () => {
    const w = world({ file: "" });
    const root = fs.mkdtempSync("/dev/shm/glovebox-");
    later(() => fs.rmSync(root, { recursive: true }));
    w.sh(`cd ${root}; mkdir -p a/in b/in p{1..50}; ln -s A a/in/l; ln -s B b/in/l; touch file`);
    const swap = `base=/.glovebox/base v=1 b=1
    until [ $(stat -c %i p$v) = $(stat -c %i $base/p$b) ] || ((v + b > 50)); do
      if (($(stat -c %i p$v) < $(stat -c %i $base/p$b))); then ((v++)); else ((b++)); fi
    done
    stat -c %i a $base/b | uniq | wc -l; mv b t; mv a b; mv t a`;
    const { results } = await w.run([`$ ${swap}`], ["--yes", "-C", root, "--mount", "live"]);
    expect([results[0][0], w.sh(`readlink ${root}/{a,b}/in/l`)]).toEqual(["1", "B\nA\n"]);
  },
);
