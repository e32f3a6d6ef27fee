// The user, a job and glovebox all act at once, and none of them loses work to another.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { findEngine } from "../sandbox/engine.ts";
import { BIN, FULL, firstOf, isRoot, LIVE, later, world } from "./world.ts";

/** While a job runs, the host is surveyed often, however busy the machine is. */
const WATCHED = "$ sleep 99 &";

/** Root can read anything, so it runs glovebox as another user. */
function asUser(w) {
  if (!isRoot) return {};
  fs.copyFileSync(BIN, w.at("../glovebox"));
  w.sh("chown -R 65534:65534 ..");
  const groups = `--groups=${fs.statSync(findEngine().socket).gid}`;
  return { bin: ["setpriv", "--reuid=65534", "--regid=65534", groups, w.at("../glovebox")] };
}

test.skipIf(!findEngine().socket)("a folder that becomes unreadable during a task is left out", async () => {
  const w = world({ a: "", "node_modules/p/lib/f": "" });
  const lock = () => `${w.sh("sleep .5; chmod 0 node_modules/p/lib; sleep 2")}$ ls . node_modules/p`;
  const { code, results, stderr } = await w.run([WATCHED, lock], [], asUser(w));
  expect([code, stderr]).toEqual([0, expect.any(String)]);
  expect(results[1]).toStartWith(".:\na\nnode_modules\n\nnode_modules/p:\n[exit");
});

test("a path that is too long for the host to read costs no other", async () => {
  const w = world({ a: "shown\n" });
  w.sh(`for n in $(seq 17); do mkdir ${"d".repeat(255)}; cd d*; done`);
  later(() => w.sh("rm -rf d*"));
  const { code, results, stderr } = await w.run(["$ cat a"], ["--mount", "mirror"]);
  expect([code, stderr]).toEqual([0, expect.stringContaining("being unreadable")]);
  expect(results[0]).toStartWith("shown\n");
});

test("links and files that the user's programs make and remove do not stop a task", async () => {
  const w = world({ "t/a": "" });
  const churn = `const fs = require("fs"); for (;;) { fs.symlinkSync("a", "l"); fs.writeFileSync("f", "1"); fs.unlinkSync("l"); fs.unlinkSync("f"); }`;
  const child = Bun.spawn([process.execPath, "-e", churn], { cwd: w.at("t") });
  later(() => child.kill() ?? child.exited);
  const { code, stderr } = await w.run(
    Array.from({ length: 25 }, (_, n) => `$ sleep .05; : ${n}`),
    ["--mount", "mirror"],
  );
  expect([code, stderr]).toEqual([0, expect.not.stringMatching(/lost|ENOENT/)]);
});

test.if(FULL)("a job that makes and removes links costs a command none of its changes", async () => {
  const w = world({ "t/a": "" });
  const job = "$ (cd t; while :; do ln -s ../{1..60} .; rm {1..60}; done) &";
  const steps = Array.from({ length: 10 }, (_, n) => `$ touch f${n}`);
  const { stderr } = await w.run([job, ...steps], ["--scratch"]);
  expect(stderr).not.toMatch(/lost|dropped/);
  expect((await w.cli("diff")).stdout.match(/^diff --git a\/f\d/gm)).toHaveLength(10);
});

test.skipIf(LIVE)("what a job writes to a file just as it is pushed is a change", async () => {
  const w = world({ a: "old\n" });
  const job = "$ (until grep -qs new a; do :; done; echo job >>a; touch /tmp/done) &";
  const edit = () =>
    `${w.sh("echo new >a; mkdir z; cd z; touch {1..1500}")}$ until test -e /tmp/done; do sleep .1; done`;
  await w.run([job, edit], ["--scratch"]);
  expect((await w.cli("diff")).stdout).toContain("+job\n");
});

test.skipIf(LIVE).each(
  firstOf([
    ["fills a folder that the user removes", ": >t/job$((++n % 9)); rm -f t/job$(((n + 4) % 9))", "rm -r t; sleep 2"],
    ["opens a file that the user saves", ": >>t/a", "for n in {1..10}; do echo $n >t/a; sleep .25; done"],
  ]),
)("a job that %s lives on", async (_, work, edit) => {
  const w = world({ "t/a": "" });
  w.sh("touch t/{1..1000}");
  const job = `$ (while :; do ${work}; done) 2>/dev/null & echo $! >/tmp/pid`;
  const { results, stderr } = await w.run([job, () => `${w.sh(edit)}$ kill $(cat /tmp/pid)`], ["--scratch"]);
  expect([results[1], stderr]).toEqual(["[exit status 0]", expect.not.stringContaining("lost")]);
});

test.skipIf(LIVE)("a no does not bring back an old version of a job's file that has been applied since", async () => {
  const w = world({ a: "" });
  const job = "$ ( (echo 1; until test -e go; do sleep .05; done; echo 2) >log; sleep 999) &";
  const screen = w.tty([job, "done", "$ touch b", "$ cat log"], []);
  await screen.task("go");
  await screen.see("tokens in");
  w.write("go", "");
  await Bun.sleep(1000);
  // To push this, glovebox first collects what the job has written.
  w.write("a", "edited");
  await Bun.sleep(1000);
  await screen.task("/apply");
  await screen.see("Apply?", "y");
  await screen.task("more");
  await screen.see("Apply?", "n");
  await screen.task("again");
  await screen.task("/exit");
  await screen.exit();
  expect([w.read("log"), screen.endpoint.results.at(-1)]).toEqual(["1\n2\n", expect.stringMatching(/^1\n2\n/)]);
  expect(screen.text).not.toContain("lost");
});

test("a token that the user adds to git's settings is not shown through a waiting move of them", async () => {
  const w = world({ "sub/a": "" });
  w.sh("git init -q sub");
  const add = () => {
    w.sh("cd sub; git remote add origin https://u:hunter2@example.com/r; sleep 2");
    return "$ rev lib/.git/config";
  };
  const { results } = await w.run(["$ mv sub lib", WATCHED, add], ["--scratch"]);
  // The output is reversed, so that no redaction can stand in for the hiding.
  expect(results[2]).toContain("r/moc.elpmaxe");
  expect(results[2]).not.toContain("2retnuh");
});

test.if(FULL)("after a start that failed, the next task does not run on the mirror that was refused", async () => {
  const w = world({ a: "", "old.key": "hunter2" }, { git: true });
  await w.run(["$ true"], ["--mount", "mirror"]);
  w.sh("git rm -q --cached old.key; truncate -s 9G big");
  const screen = w.tty(
    (body) => (body.messages.at(-1).role === "tool" ? "done" : { run: "ls /.glovebox/base" }),
    ["--mount", "mirror"],
  );
  await screen.task("first");
  await screen.see("glovebox copies");
  w.sh("rm big");
  await screen.task("second");
  await screen.see("done");
  expect(screen.endpoint.results.at(-1)).toStartWith("a\n[exit status 0]");
  expect(screen.text).not.toContain("lost");
});

test.if(FULL)("Ctrl-C ends a first copy, and the next run goes on from there", async () => {
  const w = world();
  w.sh("for n in 1 2 3 4; do mkdir $n; (cd $n; touch {1..4000}); done");
  const screen = w.tty(["$ true"], ["--mount", "mirror", "go"]);
  await screen.see("Copying the project", "\x03");
  expect(await screen.exit()).toBe(130);
  const next = w.tty(["$ find -type f | wc -l; find /.glovebox/base -type f | wc -l"], ["--mount", "mirror", "go"]);
  await next.exit();
  expect(next.text).toMatch(/Copying the project into the sandbox: 0 of (12|8),00\d files/);
  expect(next.endpoint.results[0]).toStartWith("16000\n16000\n");
});
