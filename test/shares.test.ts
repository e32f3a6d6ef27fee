// More folders and single files, shared by flag or by the `share` command.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { join } from "node:path";
import { Project } from "../changes/project.ts";
import { save } from "../common/state.ts";
import { Shares } from "../workspace/shares.ts";
import { ENGINE, FULL, firstOf, later, tree, until, world } from "./world.ts";

/** A project beside other things in the home folder. */
function home(files, options) {
  const w = world({ a: "one\n" }, options);
  for (const [path, text] of Object.entries(files)) w.write(`../${path}`, text);
  return w;
}
const stored = (w) =>
  Number(w.sh(`find ${w.state} -name '*.pack' -printf '%s\\n' | awk '{ n += $1 } END { print n + 0 }'`));

test("--share offers writes", async () => {
  const w = home({ "docs/d": "d\n" });
  const ran = await w.run(["$ echo r >>~/docs/d"], ["--yes", "--json", "--share", "../docs"]);
  expect(ran.stdout).toContain(`"path":"${w.home}/docs/d"`);
  expect([ran.code, w.read("../docs/d")]).toEqual([0, "d\nr\n"]);
});

test("--read allows reads and refuses writes", async () => {
  const { results } = await home({ "ref/r": "r\n" }).run(["$ cat ~/ref/r; touch ~/ref/x"], ["--read", "~/ref"]);
  expect(results[0]).toMatch(/^r\n.*Read-only file system/);
});

test("the model is told what is shared, and sees just that, less its secrets", async () => {
  const w = home({ "docs/d": "d\n", "docs/.env": "K=1", "ref/r": "r\n", "other/o": "o" });
  const ran = await w.run(["$ ls -A ~ ~/docs"], ["--share", "../docs", "--read", "~/ref"]);
  expect(ran.requests[0].messages[0].content).toContain(`Shared: ${w.home}/docs, ${w.home}/ref (read-only)`);
  expect(ran.results[0]).toContain(`${w.home}:\ndocs\nproject\nref\n\n${w.home}/docs:\nd\n`);
});

test.if(FULL)("a link to a shared path needs no explicit yes", async () => {
  const w = home({ "ref/r": "r\n" });
  const { code } = await w.run(["$ ln -s ~/ref/r link"], ["--yes", "--read", "~/ref"]);
  expect([code, w.has("link")]).toEqual([0, true]);
});

test("a shared file can be replaced by a rename, and shows nothing beside it", async () => {
  const w = home({ "notes/todo": "old\n", "notes/diary": "private", "ref/r": "r\n" });
  const ran = await w.run(
    ["$ ls ~/notes; sed -i s/old/new/ ~/notes/todo; echo x >~/notes/diary; echo x >>~/ref/r"],
    ["--yes", "--share", "~/notes/todo", "--read", "~/ref/r"],
  );
  expect(ran.results[0]).toStartWith("todo\n");
  expect(ran.results[0]).toContain("Read-only file system");
  expect(ran.results[0]).toContain(`unchanged on the user's machine: ${w.home}/notes/diary.`);
  expect(["../notes/todo", "../notes/diary", "../ref/r"].map(w.read)).toEqual(["new\n", "private", "r\n"]);
});

test.if(FULL)("moving a folder above the project fails the task, and costs no file", async () => {
  const w = home({ "code/group/app/main": "m\n", "code/group/other": "o\n" });
  const before = tree(w.at("../code"));
  const ran = await w.run(
    ["$ mv ~/code/group ~/code/team", "$ cd ~/code; mv group team; ln -s team group", "$ cat ~/code/group/app/main"],
    ["--yes", "--share", "~/code"],
    {
      cwd: w.at("../code/group/app"),
    },
  );
  expect([ran.code, tree(w.at("../code"))]).toEqual([1, before]);
  for (const result of ran.results.slice(0, 2))
    expect(result).toContain(`above ${w.home}/code/group/app cannot be moved`);
  expect(ran.results[2]).toStartWith("m\n");
});

test.each(
  firstOf([
    ["nl notes >>list && rm notes", "list", ["--read", "list"]],
    ["sed s/^/B=/ notes >>.env && rm notes", ".env", []],
    ["tar czf ~/notes.tgz --remove-files notes", "notes.tgz", ["--read", "~"]],
  ]),
)("a file that went into one that cannot be applied is not removed: %s", async (command, target, flags) => {
  const w = world({ notes: "mine\n", list: "", ".env": "A=1\n" });
  const ran = await w.run([`$ ${command}`], ["--yes", ...flags]);
  expect([ran.code, w.read("notes")]).toEqual([4, "mine\n"]);
  expect(ran.stderr).toContain(`${target}, which cannot be applied`);
});

test.if(FULL)("a read-only file in a writable folder is never changed", async () => {
  const w = home({});
  const ran = await w.run(["$ echo x >a; echo x >b"], ["--yes", "--read", "a"]);
  expect([ran.code, w.read("a"), w.read("b")]).toEqual([4, "one\n", "x\n"]);
  expect(ran.results[0]).toContain("shared read-only");
});

test.each([
  ["mirror", "--share"],
  ["live", "--share"],
  ["live", "--read"],
])("a shared home folder hides its dot-names and the project's secrets (%s, %s)", async (mount, flag) => {
  const w = home({ doc: "seen", ".token": "HIDDEN", "Library/x": "HIDDEN", ".config/b/x": "HIDDEN" });
  w.write("../.config/a/x", "seen");
  w.write(".env", "HIDDEN");
  const ran = await w.run(
    ["$ cat ~/doc ~/.config/a/x; grep -r HIDDEN ~ /.glovebox/{base,view}*; echo 2 >>a; echo 2 >>~/.config/a/x"],
    ["--review", "--mount", mount, flag, "~", "--share", "~/.config/a"],
  );
  expect(ran.results[0]).toStartWith("seenseen");
  expect(ran.results[0]).not.toContain("HIDDEN");
  expect(ran.stderr).toContain("2 changes waiting");
});

test.each([
  ["--share", "nowhere", "no such file or folder"],
  ["--share", "/etc/passwd/x", "no such file or folder"],
  ["--read", "~/.aws", "hidden as a secret"],
  ["--read", "~/.aws/credentials", "hidden as a secret"],
  ["--read", "/", "needs its own"],
])("%s %s is refused with the cause", async (flag, path, cause) => {
  const { code, stderr } = await home({ ".aws/credentials": "" }).run([], [flag, path]);
  expect([code, stderr]).toEqual([2, expect.stringContaining(cause)]);
});

test("the config cannot share a relative path, since the project would decide where it leads", async () => {
  const w = home({});
  w.config("config.toml", 'share = ["data"]');
  const { code, stderr } = await w.run([]);
  expect([code, stderr]).toEqual([2, expect.stringContaining("starts with / or ~/")]);
});

test.if(FULL)("`share` is refused without a terminal, and the flag is named", async () => {
  const w = home({ "docs/d": "private" });
  const ran = await w.run(["$ share ~/docs", "$ cat ~/docs/d"]);
  expect(ran.stderr).toContain(`--share ${w.home}/docs`);
  expect(ran.results[1]).toContain("No such file");
});

test("a refused `share` says that the flag needs a path that exists", async () => {
  const w = home({});
  const { stderr } = await w.run(["$ share ~/out/x"]);
  expect(stderr).toContain(`make ${w.home}/out and then allow it with --share ${w.home}/out,`);
});

test("`share` is refused under --yes", async () => {
  const screen = home({ "docs/d": "private" }).tty(["$ share ~/docs", "$ cat ~/docs/d"], ["--yes", "task"]);
  await screen.see(`--yes does not share more`);
  await screen.exit();
  expect(screen.endpoint.results[1]).toContain("No such file");
});

test.if(FULL)("`share` asks about where a link leads, and a no shows nothing", async () => {
  const w = home({ "docs/d": "private" });
  fs.symlinkSync("../docs", w.at("data"));
  const screen = w.tty(["$ share data", "$ cat data/d"], ["task"]);
  await screen.see(`Share ${w.home}/docs?`);
  await screen.see("[y]es  [r]ead-only  [n]o", "n");
  await screen.exit();
  expect(screen.endpoint.results).toEqual([
    expect.stringContaining("declined"),
    expect.stringContaining("No such file"),
  ]);
});

test.if(FULL)("installs, dependency folders, waiting changes and the working folder outlast a share", async () => {
  const w = home({ ".bashrc": "old\n", "sub/x": "" });
  const screen = w.tty(
    [
      "$ echo 1 >/usr/local/tool; mkdir -p ~/.local/lib app/node_modules; echo 2 >~/.local/lib/x; cd app; echo 3 >node_modules/m; echo 4 >new; share ~/.bashrc",
      "$ share ~/sub",
      "$ cat /usr/local/tool ~/.local/lib/x node_modules/m new; sed -i s/old/new/ ~/.bashrc; touch ~/sub/y",
    ],
    ["--review", "task"],
  );
  await screen.see("[n]o", "y");
  await screen.see(`Share ${w.home}/sub?`, "r");
  await screen.see("Apply?", "y");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.results[2]).toStartWith("1\n2\n3\n4\n");
  expect(screen.endpoint.results[2]).toContain("Read-only file system");
  expect(screen.text).not.toContain("Not shared");
  expect([w.read("../.bashrc"), w.read("app/new"), w.has("../.local/lib")]).toEqual(["new\n", "4\n", false]);
});

test.if(FULL)("a dependency folder outlasts a share on a live base that masks a secret", async () => {
  const script = ["$ mkdir node_modules; echo 1 >node_modules/m; share ~/sub", "$ cat node_modules/m .env"];
  const screen = home({ "project/.env": "A=1\n", "sub/x": "" }).tty(script, ["--mount=live", "task"]);
  await screen.see("[n]o", "y");
  await screen.exit();
  expect(screen.endpoint.results[1]).toStartWith("1\ncat: .env: No such file");
});

test.if(FULL)("what was installed in the sandbox's home folder outlasts a read-only share of the user's", async () => {
  const w = home({});
  const screen = w.tty(
    ["$ mkdir -p ~/.local/lib ~/go; echo 1 >~/.local/lib/x; share ~", "$ cat ~/.local/lib/x"],
    ["task"],
  );
  await screen.see("[n]o", "r");
  await screen.exit();
  expect(screen.endpoint.results[0]).toContain(`to show what is shared: ${w.home}/go.]`);
  expect(screen.endpoint.results[1]).toStartWith("1\n");
});

test.if(FULL)("a link that a command made in a live home folder outlasts a new mount", async () => {
  const w = home({});
  const script = ["$ ln -s /opt ~/.tool; echo 1 >new", "$ readlink ~/.tool"];
  expect((await w.run(script, ["--yes", "--mount=live", "--share", "~"])).results[1]).toStartWith("/opt\n");
});

test.if(FULL)("a share within what looks like a cache is not taken for one", async () => {
  const w = home({ ".gradle/init.gradle": "old\n", ".tox/x": "old\n" });
  const flags = ["--share", "~", "--share", "~/.gradle/init.gradle", "--share", "~/.tox"];
  const ran = await w.run(["$ sed -i s/old/new/ ~/.gradle/* ~/.tox/x"], flags);
  expect(ran.stderr).toContain("2 changes waiting");
});

test.if(FULL)("a move to a folder that is not shared costs no file, and works once it is", async () => {
  const w = home({ "Documents/old": "" });
  const move = "$ mkdir -p ~/Documents && mv a ~/Documents/";
  const ran = await w.run([move], ["--yes"]);
  expect([ran.code, w.read("a")]).toEqual([4, "one\n"]);
  expect(ran.results[0]).toContain("run `share PATH`");

  const screen = w.tty([move, "$ share ~/Documents", move], ["task"]);
  await screen.see("[r]ead-only", "y");
  await screen.see(`a → ${w.home}/Documents/a`);
  await screen.see("Apply?", "y");
  expect([await screen.exit(), w.has("a"), w.read("../Documents/a")]).toEqual([0, false, "one\n"]);
  expect(screen.text.split("Apply?")).toHaveLength(2);
});

test.if(FULL)("a file that was packed into a place that is not shared is not removed unasked", async () => {
  const w = home({});
  const ran = await w.run(["$ tar czf ~/backup.tgz a && rm a"], ["--yes"]);
  expect([ran.code, w.read("a")]).toEqual([4, "one\n"]);
});

test.each(firstOf(["mv sub ~/", "cd sub; mv .git ~/old.git; git init -q", "tar czf ~/sub.tgz --remove-files sub"]))(
  "a repository outlasts `%s` to a place that is not shared",
  async (command) => {
    const w = world({ "sub/a": "a" });
    w.sh("cd sub; git init -q; git add a; git commit -qm mine");
    const ran = await w.run([`$ ${command}`], ["--yes"]);
    expect([ran.code, w.sh("cd sub; git log --format=%s; git status -s")]).toEqual([4, "mine\n"]);
  },
);

test.if(FULL)("a repository that was moved out comes back whole once the place is shared", async () => {
  const w = home({ "Documents/old": "" });
  w.write("sub/a", "a");
  w.sh("cd sub; git init -q; git add a; git commit -qm mine");
  const move = "$ mkdir -p ~/Documents && mv sub ~/Documents/";
  const screen = w.tty([move, "$ share ~/Documents", move], ["task"]);
  await screen.see("[r]ead-only", "y");
  await screen.see("Apply?", "y");
  expect([await screen.exit(), w.has("sub")]).toEqual([0, false]);
  expect(w.sh("cd ~/Documents/sub; git log --format=%s; git status -s")).toBe("mine\n");
});

test
  .if(FULL)
  .each([
    "touch .env; rm a",
    "cp a .env; rm -r __pycache__",
    "cp a .env; git -C sub reset -q; git -C sub pack-refs --all",
    "cp a .env; cd sub; git checkout -qb next; git config user.name Me; git gc -q",
  ])("a hidden file holds back no removal that it cannot have taken anything from: %s", async (command) => {
  const w = world({ a: "a", ".env": "A=1\n", "__pycache__/x": "x", "sub/b": "b" });
  w.sh("cd sub; git init -q; git add b; git commit -qm mine");
  expect((await w.run([`$ ${command}`], ["--yes"])).stderr).not.toContain("may have gone into");
});

test.each(["touch x", "ln -s a x"])(
  "what `%s` made is not lost in a move to a place that is not shared",
  async (make) => {
    const w = home({});
    w.sh(make);
    const ran = await w.run(["$ mv x ~/"], ["--yes"]);
    expect([ran.code, w.has("x")]).toEqual([4, true]);
  },
);

test.each(["project", "."])("from %s, each write to ~/.bashrc is reported, and caches are not", async (folder) => {
  const w = home({ ".bashrc": "old\n" });
  const script = [
    "$ echo x >>~/.bashrc",
    "$ mkdir -p ~/.cache/pip ~/.config/empty; touch ~/.cache/pip/x",
    "$ echo y >>~/.bashrc",
  ];
  const ran = await w.run(script, ["--yes"], { cwd: join(w.home, folder) });
  expect(ran.results.map((result) => result.includes("unchanged on the user's machine"))).toEqual([true, false, true]);
  expect(ran.stderr).toContain(`unchanged on your machine: ${w.home}/.bashrc.`);
  expect([ran.code, w.read("../.bashrc"), w.has("../.cache")]).toEqual([0, "old\n", false]);
});

test.if(FULL)("from the home folder, one question shares three folders, and sorting them copies nothing", async () => {
  const w = home({ "Downloads/t.pdf": "tax", "Documents/d": "", "Pictures/p": "", "Private/x": "" });
  w.sh("truncate -s 3G ../Downloads/film.mp4");
  const { ino } = fs.statSync(w.at("../Downloads/film.mp4"));
  const screen = w.tty(
    ["$ share Downloads Documents Pictures", "$ ls; mv Downloads/*.pdf Documents; mv Downloads/*.mp4 Pictures"],
    ["--disk", "64m", "task"],
    { cwd: w.home },
  );
  await screen.see("[r]ead-only", "y");
  await screen.see("Apply?", "y");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.results[1]).toStartWith("Documents\nDownloads\nPictures\n[");
  expect([fs.statSync(w.at("../Pictures/film.mp4")).ino, w.read("../Documents/t.pdf")]).toEqual([ino, "tax"]);
  if (ENGINE !== "mirror") expect(w.sh(`find ${w.state} -name manifest`)).toBe("");
});

test.if(FULL)("a large move to another file system is one change, is not fetched, and can be undone", async () => {
  const w = home({});
  const other = fs.mkdtempSync("/dev/shm/glovebox-test-");
  later(() => fs.rmSync(other, { recursive: true }));
  w.sh("head -c 3M /dev/urandom >big");
  const bytes = fs.readFileSync(w.at("big"));
  const ran = await w.run([`$ mv big ${other}/`], ["--share", other]);
  expect(ran.stderr).toContain(`big → ${other}/big`);
  expect(stored(w)).toBe(0);
  expect((await w.cli("apply", "--yes", "--", `${other}/big`)).code).toBe(0);
  expect([w.has("big"), fs.readFileSync(`${other}/big`).equals(bytes)]).toEqual([false, true]);
  await w.cli("undo", "--yes");
  expect([fs.readFileSync(w.at("big")).equals(bytes), fs.readdirSync(other)]).toEqual([true, []]);
});

test.if(FULL)("a diff names a change outside the project in a comment, and still applies", async () => {
  const w = home({ "docs/d": "d\n" });
  await w.run(["$ echo more >>~/docs/d; echo two >>a"], ["--share", "~/docs"]);
  const { stdout } = await w.cli("diff");
  expect(stdout).toContain(`# +++ ${w.home}/docs/d\n`);
  w.write("../p.diff", stdout);
  w.sh("git apply --check ../p.diff");
});

test.if(FULL)("shares and their waiting changes come back with --continue, but not through a new link", async () => {
  const w = home({ "docs/d": "d\n", "ref/r": "", "private/r": "HIDDEN" });
  await w.run(["$ echo more >>~/docs/d"], ["--share", "~/docs", "--read", "~/ref"]);
  w.sh("rm -r ../ref; ln -s private ../ref");
  const ran = await w.run(["$ cat ~/docs/d ~/ref/r ~/private/r"], ["--continue"]);
  expect(ran.results.at(-1)).toStartWith("d\nmore\n");
  expect(ran.results.at(-1)).not.toContain("HIDDEN");
});

test.if(FULL)("the model is told that a shared folder has gone", async () => {
  const w = home({ "docs/d": "" });
  await w.run([], ["--share", "~/docs"]);
  w.sh("rm -r ../docs");
  const { requests } = await w.run([], ["--continue"]);
  expect(requests[0].messages.at(-1).content).toContain(`Shared: ${w.home}/docs (not on the user's machine).`);
});

test("a shared folder that has gone from a system folder ends, so that the conversation can go on", () => {
  const w = world();
  const gone = ["/gone-from-here", "/opt/gone-from-here", `${w.home}/gone`];
  save(join(w.home, "shares.json"), { shares: gone.map((path) => ({ path, isFolder: true })) });
  expect(new Shares(new Project(w.root), w.home).added.map(({ path }) => path)).toEqual([`${w.home}/gone`]);
});

test.if(FULL)("a share that cannot be mounted leaves the sandbox as it was", async () => {
  const w = home({ "huge/x": "" });
  w.sh("truncate -s 9G ../huge/x");
  const script = ["$ echo 1 >/usr/local/tool; share ~/huge", "$ cat /usr/local/tool a; ls ~; echo 2 >b"];
  const screen = w.tty(script, ["--mount", "mirror", "task"]);
  await screen.see("[r]ead-only", "y");
  await screen.see("could not be shared");
  await screen.see("Apply?", "y");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.results[1]).toStartWith("1\none\nproject\n");
});

test.if(FULL)(
  "of two projects that change one shared file, the second is held, and the rest of both lands",
  async () => {
    const w = home({ "docs/d": "d\n", "second/a": "" });
    let ready = 0;
    const run = (name) => {
      const together = async () => {
        ready++;
        await until(() => ready === 2);
        return `$ echo ${name} >>~/docs/d; for n in $(seq 200); do echo $n >~/docs/${name}$n; done`;
      };
      return w.run(["$ cat ~/docs/d", together], ["--yes", "--share", "~/docs"], { cwd: join(w.home, name) });
    };
    const codes = (await Promise.all(["project", "second"].map(run))).map(({ code }) => code);
    expect(codes.toSorted()).toEqual([0, 4]);
    expect(w.read("../docs/d")).toBe(codes[0] ? "d\nsecond\n" : "d\nproject\n");
    expect(fs.readdirSync(w.at("../docs"))).toHaveLength(401);
  },
);

test.if(FULL)("a tool can write beside its read-only settings, and none of it reaches the user", async () => {
  const w = home({ ".cargo/config.toml": "old\n" });
  const { results } = await w.run(
    ["$ cd ~/.cargo; cat config.toml && mkdir registry && touch registry/a", "$ echo new >config.toml"],
    ["--read", "~/.cargo/config.toml", "--yes"],
  );
  expect(results[0]).toMatch(/^old\n.*exit status 0/s);
  expect(results[1]).toContain("shared read-only");
  expect([w.read("../.cargo/config.toml"), w.has("../.cargo/registry")]).toEqual(["old\n", false]);
});
