// No build tool takes a changed file for an unchanged one, on the host or in the sandbox.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { FULL, firstOf, world } from "./world.ts";

// What `make` does for one rule. A tag makes `target` a folder that stays in the sandbox.
const build = (out = "out") => `if [ ! -e ${out} -o src -nt ${out} ]; then cp src ${out}; fi; cat ${out}`;
const IN_SANDBOX = `mkdir -p target; touch target/CACHEDIR.TAG; ${build("target/out")}`;

function project(options) {
  const w = world({ src: "old\n", ".gitignore": "out\n" }, options);
  w.sh("touch -d 2015-01-01 src");
  return w;
}

test("the host builds again after an edit that waited is applied, and after it is undone", async () => {
  const w = project();
  await w.run(["$ echo new >src"]);
  expect(w.sh(build())).toBe("old\n");
  await w.cli("apply", "--yes");
  expect(w.sh(build())).toBe("new\n");
  await w.cli("undo", "--yes");
  expect(w.sh(build())).toBe("old\n");
});

test.each([true, false])("output of a source that was then changed back is out of date (git: %p)", async (git) => {
  const w = project({ git });
  const { stderr } = await w.run([`$ echo new >src; ${build()}; sleep .02; echo old >src`], ["--yes"]);
  expect([w.read("out"), w.sh(build())]).toEqual(["new\n", "old\n"]);
  expect(stderr).toMatch(/M src +same contents, new time/);
});

test.if(FULL)("a new time that is held back has a line of its own, with the reason", async () => {
  const w = world({ a: "old\n", ".vscode/tasks.json": "old\n" });
  w.sh("touch -d 2015-01-01 a .vscode/tasks.json");
  const { stderr, results } = await w.run(["$ echo old | tee a .vscode/tasks.json new"], ["--yes"]);
  expect(results[0]).toContain("waiting for the user: .vscode/tasks.json: ");
  expect(stderr).toContain("1 file changed");
  expect(stderr).toMatch(
    /M a +same contents, new time\n +M .vscode\/tasks.json +same contents, new time\n +! held back/,
  );
});

test.if(FULL)("ignored output that lands last does not look newer than a source that was edited after it", async () => {
  const w = project({ git: true });
  await w.run([`$ echo one >src; ${build()}`, "$ sleep .02; echo two >src"], ["--yes"]);
  expect([w.read("out"), w.sh(build())]).toEqual(["one\n", "two\n"]);
});

test("a file that is rewritten with the same contents, and nothing else, is no change", async () => {
  const w = project();
  const { code, stderr } = await w.run(["$ sed -i s/q/q/ src"]);
  expect([code, stderr.includes("M src"), fs.statSync(w.at("src")).mtime.getFullYear()]).toEqual([0, false, 2015]);
});

test.each(firstOf(["mirror", "live"]))("the sandbox builds again after a no, on a %s base", async (mount) => {
  const script = [`$ echo new >src; ${IN_SANDBOX}`, "$ touch other", `$ ${IN_SANDBOX}`];
  const screen = project().tty(script, ["--mount", mount, "go"]);
  await screen.see("Apply?", "n");
  await screen.see("Apply?", "y");
  await screen.exit();
  expect([0, 2].map((n) => screen.endpoint.results[n].split("\n")[0])).toEqual(["new", "old"]);
});

test.each(
  firstOf([
    ["mirror", "rm src"],
    ["mirror", "mv src other"],
    ["live", "rm src"],
  ]),
)("a file that was taken back keeps its new time through another no, on a %s base: %s", async (mount, command) => {
  const screen = project().tty(
    [`$ echo new >src; ${IN_SANDBOX}`, `$ ${command}`, `$ ${IN_SANDBOX}`],
    ["--mount", mount, "go"],
  );
  await screen.see("Apply?", "n");
  await screen.see("Apply?", "n");
  await screen.exit();
  expect(screen.endpoint.results[2]).toStartWith("old\n");
});

test.if(FULL)(
  "git sees a file that was rewritten in the second of its `git add`, after its index is taken back",
  async () => {
    const atNextSecond = "python3 -c 'import time; time.sleep(1.05 - time.time() % 1)'";
    const script = [
      `$ ${atNextSecond}; echo 1 >f; git add f; echo 2 >f; sleep 1`,
      "$ touch g; git add g",
      "$ git diff --name-only",
    ];
    const screen = project({ git: true }).tty(script, ["--mount", "mirror", "go"]);
    await screen.see("Apply?", "y");
    await screen.see("Apply?", "n");
    await screen.exit();
    expect(screen.endpoint.results[2]).toStartWith("f\n");
  },
);

test.if(FULL)("the sandbox builds again after an edit that the user made just before its last build", async () => {
  const w = project();
  const edit = () => setTimeout(() => w.write("src", "user\n"), 300) && `$ sleep .8; ${IN_SANDBOX}`;
  const { results } = await w.run(["$ true", edit, `$ ${IN_SANDBOX}`]);
  expect(results[2]).toStartWith("user\n");
});

test.if(FULL)("times that tar, cp -p and a move set are kept, however long they wait", async () => {
  const w = project();
  await w.run(["$ mkdir x; tar c src | tar x -C x; cp -p src copy; mv src moved", "$ chmod 600 copy"]);
  await w.cli("apply", "--yes");
  expect(["x/src", "copy", "moved"].map((path) => fs.statSync(w.at(path)).mtime.getFullYear())).toEqual([
    2015, 2015, 2015,
  ]);
});

test.each(
  firstOf(
    [
      ["mirror", `echo new >src; ${IN_SANDBOX}; rm src`],
      ["live", `echo new >src; ${IN_SANDBOX}; rm src`],
      ["mirror", `echo new >src; ${build("/tmp/out")}; rm src`],
      ["mirror", `sed -i.bak s/old/new/ src; ${IN_SANDBOX}`],
      ["mirror", `echo new >src; ${IN_SANDBOX}; echo old >src; touch other`],
    ],
    2,
  ),
)("the sandbox builds again after a no, on a %s base, to: %s", async (mount, command) => {
  const screen = project().tty(
    [`$ ${command}`, `$ ${command.includes("/tmp") ? build("/tmp/out") : IN_SANDBOX}`],
    ["--mount", mount, "go"],
  );
  await screen.see("Apply?", "n");
  await screen.exit();
  expect(screen.endpoint.results.map((result) => result.split("\n")[0])).toEqual(["new", "old"]);
});

test.if(FULL)(
  "after a no, a file that was only removed has its old time, and so has an output that was out of date",
  async () => {
    const w = project({ git: true });
    w.sh("echo stale >out; touch -d 2014-01-01 out");
    const screen = w.tty([`$ ${build()}; rm src`, `$ date -r src +%Y; ${build()}`], ["go"]);
    await screen.see("Apply?", "n");
    await screen.see("Apply?", "n");
    await screen.exit();
    expect(screen.endpoint.results[1]).toStartWith("2015\nold\n");
  },
);

test.each(firstOf(["mirror", "live"]))(
  "the new time that a no gives follows a move, in a %s view only",
  async (mount) => {
    const w = project();
    const screen = w.tty(["$ echo new >src", "$ mv src moved", "$ date -r moved +%Y"], ["--mount", mount, "go"]);
    await screen.see("Apply?", "n");
    await screen.see("Apply?", "y");
    await screen.exit();
    expect(w.sh("date -r moved +%Y")).toBe("2015\n");
    expect(screen.endpoint.results[2]).toStartWith(w.sh("date +%Y"));
  },
);

test.each(["sed -i.bak s/old/new/ src", "echo new >src|rm src", "echo new >src|echo old >src"])(
  "the host builds again after undoing: %s",
  async (commands) => {
    const w = project();
    const [first, second = "true"] = commands.split("|");
    await w.run([`$ ${first}`, () => w.sh(build()) && `$ ${second}`], ["--yes"]);
    await w.cli("undo", "--yes");
    expect([w.read("out"), w.sh(build())]).toEqual(["new\n", "old\n"]);
  },
);

test("files that traded places have their own times again after undo", async () => {
  const w = project();
  w.sh("echo other >other; touch -d 2016-01-01 other");
  await w.run(["$ mv src t; mv other src; mv t other"], ["--yes"]);
  await w.cli("undo", "--yes");
  expect(w.sh("date -r src +%Y; date -r other +%Y")).toBe("2015\n2016\n");
});

test.if(FULL)("a new mode does not take an applied file back to the time at which it was written", async () => {
  const w = project();
  const screen = w.tty(["$ echo new >src", "$ sleep 2; chmod +x src"], ["go"]);
  await screen.see("Apply?");
  expect(w.sh(build())).toBe("old\n");
  screen.type("a");
  await screen.exit();
  expect([fs.statSync(w.at("src")).mode & 0o100, w.sh(build())]).toEqual([0o100, "new\n"]);
});

test.if(FULL)("a folder's time is no change when a file in it is edited long after another came and went", async () => {
  const w = world({ "d/a": "a\n" });
  const { stdout } = await w.run(["$ touch d/n; rm d/n; sleep 2.1; echo b >>d/a"], ["--yes", "--json"]);
  const events = stdout.trim().split("\n").map(JSON.parse);
  expect(events.find(({ type }) => type === "changes").files.map(({ path }) => path)).toEqual(["d/a"]);
});
