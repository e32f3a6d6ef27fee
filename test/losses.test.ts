// Work that cannot be kept costs no other change, and makes the task fail.
import { expect, test } from "bun:test";
import { ENGINE_FULL } from "../common/errors.ts";
import { Losses } from "../workspace/losses.ts";
import { BIN, FULL, firstOf, world } from "./world.ts";

test.each(["--yes", "--scratch"])(
  "a file that is too large fails the task under %s, and the rest is kept",
  async (mode) => {
    const w = world({ a: "" });
    const { code, stderr, results } = await w.run(["$ echo hi >notes; truncate -s 20G vm.img"], [mode]);
    await w.cli("apply", "--yes");
    expect([code, w.tree()]).toEqual([1, { a: "644 ", notes: "644 hi\n" }]);
    for (const said of [stderr, results[0]]) expect(said).toContain("vm.img (20 GB, over the limit");
  },
);

test("a file that is too large, and is then removed, is no loss", async () => {
  expect((await world({ a: "" }).run(["$ truncate -s 20G vm.img", "$ rm vm.img"], ["--yes"])).code).toBe(0);
});

test("a file is not removed unasked when what became of it cannot be kept", async () => {
  const w = world({ data: "mine" });
  const { code } = await w.run(["$ cp data packed; truncate -s 20G packed; rm data"], ["--yes"]);
  expect([code, w.tree()]).toEqual([1, { data: "644 mine" }]);
});

test.if(FULL)("git's objects are not removed unasked when their pack cannot be kept", async () => {
  const w = world({ a: "mine" }, { git: true });
  const { code } = await w.run(["$ git gc -q; truncate -s 20G .git/objects/pack/*.pack"], ["--yes"]);
  expect([code, w.sh("git show HEAD:a")]).toEqual([1, "mine"]);
});

test.if(FULL)("a command that is stopped for filling the disk keeps its small files", async () => {
  const w = world({ a: "" });
  const { code } = await w.run(["$ echo hi >notes; cat /dev/zero >big"], ["--yes", "--disk", "64m"]);
  expect([code, Object.keys(w.tree()).sort()]).toEqual([1, ["a", "notes"]]);
});

test.if(FULL)("with the state's disk full the task fails, and later small changes are not dropped", async () => {
  const w = world({ a: "" });
  const bin = [
    "unshare",
    "-rm",
    "sh",
    "-c",
    `mkdir -p ${w.state}; mount -t tmpfs -o size=2m none ${w.state}; exec "$0" "$@"`,
    BIN,
  ];
  const script = ["$ head -c 9M /dev/urandom >big; echo 1 >first", "$ echo 2 >later"];
  const { code, stderr } = await w.run(script, ["--yes"], { bin });
  expect([code, w.tree()]).toEqual([1, { a: "644 ", first: "644 1\n", later: "644 2\n" }]);
  expect(stderr).toContain("big (it could not be stored: ENOSPC");
});

const DEEP = "for n in $(seq 22); do mkdir $(printf %0200d $n); cd $(printf %0200d $n); done";

test.if(FULL)("a path that is too long fails the task, and costs no other change", async () => {
  const w = world({ mine: "mine" });
  const { code, stderr } = await w.run([`$ echo hi >notes; (${DEEP}; mv ${w.at("mine")} .)`], ["--yes"]);
  expect([code, w.read("notes"), w.read("mine")]).toEqual([1, "hi\n", "mine"]);
  expect(stderr).toContain("a path that is too long");
});

test.each(firstOf(["mirror", "live"]))("a no takes a path that is too long out of a %s view", async (mount) => {
  const script = [`$ (${DEEP}); (mkdir node_modules; cd node_modules; ${DEEP}); (cd /tmp; ${DEEP}); rm a`, "$ ls"];
  const screen = world({ a: "a" }).tty(script, ["--mount", mount, "go"]);
  await screen.see("Apply?", "n");
  await screen.exit();
  expect(screen.endpoint.results[1]).toStartWith("a\nnode_modules\n");
  expect(screen.text).not.toContain("was lost");
});

test("a reason that is a sentence does not end in two full stops", () => {
  const losses = Object.assign(new Losses(), { command: ENGINE_FULL });
  expect(losses.take()).toBe(`A command's changes were dropped: ${ENGINE_FULL}`);
});
