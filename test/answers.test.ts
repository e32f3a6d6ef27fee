// The answers to Apply? beyond yes and no.
import { expect, test } from "bun:test";
import { FULL, firstOf, world } from "./world.ts";

const names = (w) => Object.keys(w.tree()).sort();

async function pick(screen, keys) {
  await screen.see("Apply?", "p");
  for (const key of keys) await screen.see("Apply this one", key);
}

test("'all' applies the rest of the task unasked, but for what is flagged, and ends with the task", async () => {
  const w = world({ ".gitignore": "out\n" }, { git: true });
  const screen = w.tty(["$ touch a", "$ touch b out", "$ echo x >.git/hooks/pre-commit", "ok", "$ touch c"], []);
  await screen.task("one");
  await screen.see("Apply?", "a");
  await screen.see("careful:");
  await screen.see("Apply?", "n");
  await screen.task("two");
  await screen.see("Apply?", "n");
  await screen.task("/exit");
  expect([names(w), w.has(".git/hooks/pre-commit")]).toEqual([[".gitignore", "a", "b", "out"], false]);
});

test("'later' leaves every change of the task for its end", async () => {
  const w = world();
  const screen = w.tty(["$ touch a", "$ touch b", "Finished."], ["go"]);
  await screen.see("Apply?", "l");
  await screen.see("Finished.");
  expect(names(w)).toEqual([]);
  await screen.see("Apply?", "y");
  expect([await screen.exit(), names(w)]).toEqual([0, ["a", "b"]]);
});

test("'pick' applies what was picked, takes the rest out of the sandbox, and tells the model", async () => {
  const w = world({ a: "old\n", "gone/1": "1", "gone/2": "2", m: "moved", "x/only": "3" });
  const change = "$ echo new >a; rm -r gone x; mv m n; mkdir -p p/deep q; touch p/deep/f q/f q/g";
  const screen = w.tty([change, "$ find . -mindepth 1 | cut -c3- | sort"], ["go"]);
  // a, gone/1, gone/2, n, p/deep/f, q/f, q/g, x/only
  await pick(screen, "yynnnyny");
  const expected = ["a", "gone", "gone/2", "m", "q", "q/f"];
  expect([await screen.exit(), names(w), w.read("a")]).toEqual([0, expected, "new\n"]);
  expect(screen.endpoint.results[0]).toContain("declined the changes to gone/2, n, p/deep/f, q/g,");
  expect(screen.endpoint.results[1]).toBe(`${expected.join("\n")}\n[exit status 0]`);
});

test.each(
  firstOf([
    ["mv pkg app", "nn", "pkg/a pkg/b pkg/node_modules/m pkg/o.log"],
    ["rm -r pkg", "yn", "pkg/b"],
  ]),
)("what is not picked comes back though its folder holds ignored files: %s", async (command, keys, expected) => {
  const files = { "pkg/a": "a", "pkg/b": "b", "pkg/o.log": "log", "pkg/node_modules/m": "m" };
  const w = world({ ...files, ".gitignore": "*.log\nnode_modules\n" }, { git: true });
  const list = "echo $(find * -type f | sort)";
  const screen = w.tty([`$ ${command}`, `$ ${list}`], ["go"]);
  await pick(screen, keys);
  if (keys.includes("y")) await screen.see("Apply?", "y");
  await screen.see("steps");
  expect([await screen.exit(), w.sh(list)]).toEqual([0, `${expected}\n`]);
  expect(screen.endpoint.results[1]).toStartWith(`${expected}\n`);
  expect(screen.text).not.toContain("Kept");
});

test.if(FULL)("a folder's second move that is not picked leaves its ignored files with the first", async () => {
  const w = world({ "pkg/a": "a", "pkg/b": "b", "pkg/dist/o": "built", ".gitignore": "dist\n" }, { git: true });
  const screen = w.tty(["$ mv pkg app", "$ mv app lib"], ["go"]);
  await screen.see("Apply?", "y");
  await pick(screen, "nn");
  await screen.see("Apply?", "y");
  expect([await screen.exit(), w.sh("echo $(find * | sort)")]).toEqual([0, "app app/a app/b app/dist app/dist/o\n"]);
});

test.if(FULL)("a commit that is not picked stays out whole", async () => {
  const w = world({ a: "old\n" }, { git: true });
  const screen = w.tty(["$ echo new >a; git commit -qam two", "$ git log --format=%s; git status -s"], ["go"]);
  await pick(screen, "yn");
  await screen.exit();
  const expected = "first\n M a\n";
  expect(w.sh("git fsck --no-progress; git log --format=%s; git status -s")).toBe(expected);
  expect(screen.endpoint.results[1]).toStartWith(expected);
});

test.if(FULL)("a commit is named if it is left out with its file, and does not need a file's new time", async () => {
  const w = world({ a: "old\n", b: "old\n" }, { git: true });
  const onBranch = "$ git checkout -qb side; echo new >b; git commit -qam side; git checkout -q main";
  const screen = w.tty(["$ echo new >a; git commit -qam two", onBranch], ["go"]);
  await pick(screen, "ny");
  await screen.see("Left out too: .git (it goes with a).");
  await screen.see("same contents, new time");
  await pick(screen, "ny");
  expect([await screen.exit(), w.sh("git log --format=%s side; git status -s")]).toEqual([0, "side\nfirst\n"]);
});

test.each(
  firstOf([
    ["true", "git stash -q", " M a\n M b\n M c\n0\n"],
    ["git stash -q", "git stash pop -q", " M c\n1\n"],
  ]),
)("a stashed file that is not picked takes along only its stash: %s; %s", async (first, command, expected) => {
  const w = world({ a: "0\n", b: "0\n", c: "0\n" }, { git: true });
  w.sh(`echo mine | tee a >b; ${first}`);
  const screen = w.tty([`$ ${command}; echo 1 >c`], ["go"]);
  await pick(screen, "nyyy");
  await screen.exit();
  expect(w.sh("git status -s; git stash list | wc -l")).toBe(expected);
});

test.if(FULL)("at `glovebox apply`, what is not picked keeps waiting", async () => {
  const w = world();
  await w.run(["$ touch a b c"]);
  const first = w.tty(undefined, ["apply"]);
  await pick(first, "ys");
  expect([await first.exit(), names(w)]).toEqual([4, ["a"]]);
  const second = w.tty(undefined, ["apply"]);
  await pick(second, "a");
  expect([await second.exit(), names(w)]).toEqual([0, ["a", "b", "c"]]);
});

test.if(FULL)("`apply --` takes globs, and a name that looks like one as it stands", async () => {
  const w = world({ "src/old": "", "lib/old": "" }, { git: true });
  await w.run(["$ mkdir -p src/in docs; touch '[id].js' i.js a.md docs/b.md src/c.ts src/in/d.ts src/e.js lib/f.js"]);
  const applied = async (pattern, folder = "") => {
    const before = new Set(names(w));
    await w.start(undefined, ["apply", "--yes", "--", pattern], { cwd: w.at(folder) }).done;
    return names(w).filter((name) => !before.has(name));
  };
  expect(await applied("[id].js")).toEqual(["[id].js"]);
  expect(await applied("*.md")).toEqual(["a.md", "docs", "docs/b.md"]);
  expect(await applied("./src/*.ts")).toEqual(["src/c.ts"]);
  expect(await applied("*.js", "src")).toEqual(["src/e.js"]);
  expect(await applied("../l*/*.js", "src")).toEqual(["lib/f.js"]);
  expect(await applied("src/i?")).toEqual(["src/in", "src/in/d.ts"]);
  expect(await w.cli("apply", "--", "*.rs")).toMatchObject({ code: 2, stderr: expect.stringContaining("*.rs") });
});
