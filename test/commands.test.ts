import { expect, test } from "bun:test";
import { docker, ENGINE, FULL, leftovers, model, until, world } from "./world.ts";

const OK = "[exit status 0]";

test("a task's commands run in order, each with its own result, and the answer alone goes to stdout", async () => {
  const w = world({ "sub/a": "" }, { git: true });
  const ran = await w.run([{ run: ["pwd", "echo out; echo err >/dev/stderr; echo out2; exit 7"] }, "All good."], [], {
    cwd: w.at("sub"),
  });
  expect(ran.results).toEqual([`${w.root}/sub\n${OK}`, "out\nerr\nout2\n[exit status 7]"]);
  expect([ran.code, ran.stdout]).toEqual([0, "All good.\n"]);
  expect(await leftovers(ran.pid)).toEqual([]);
});

test("the folder and exported variables carry over, whatever ends the shell", async () => {
  const commands = [
    "cd /tmp; export A='x y' B=1; C=1",
    "set -e; false; echo no",
    "pwd",
    "unset B; cd /usr; exit 3",
    "exec true",
    "trap 'echo bye' EXIT; cd lib",
    'echo "$PWD $A [$B$C]"',
    "kill 0",
    "pkill bun; pkill node; pwd",
  ];
  const { results } = await world().run([{ run: commands }]);
  expect(results).toEqual([
    OK,
    "[exit status 1]",
    `/tmp\n${OK}`,
    "[exit status 3]",
    OK,
    `bye\n${OK}`,
    `/usr/lib x y []\n${OK}`,
    "[exit status 143]",
    `/usr/lib\n${OK}`,
  ]);
});

test("`cd -` leads back to the folder that an earlier command left", async () => {
  const { results } = await world().run([{ run: ["cd /usr", "cd /tmp", "true", "cd -"] }]);
  expect(results[3]).toBe(`/usr\n${OK}`);
});

test.if(FULL)("commands go on when /dev and /dev/shm are full", async () => {
  const run = ["cat /dev/zero >/dev/shm/all; cat /dev/zero >/dev/all", `wc -c <<<${"x".repeat(30_000)}`];
  expect((await world().run([{ run }])).results[1]).toBe(`30001\n${OK}`);
});

test("a warning about an exported variable is not repeated by later commands", async () => {
  const { results } = await world().run([{ run: ["export LC_ALL=xx_XX.UTF-8", "echo $LC_ALL"] }]);
  expect(results).toEqual([expect.stringContaining("cannot change locale"), `xx_XX.UTF-8\n${OK}`]);
});

test("stopping a server by a word of its command line leaves the sandbox running", async () => {
  const { results } = await world().run(["$ pkill -f 'dev|env|config|bun|node'; echo on"]);
  expect(results).toEqual([`on\n${OK}`]);
});

test("a command that removes its own folder costs the next one a line, and no more", async () => {
  const w = world();
  const { results } = await w.run([{ run: ["mkdir /tmp/d; cd /tmp/d; rmdir /tmp/d", "pwd", "pwd"] }]);
  const line = `[glovebox: the last folder has gone, so this starts in ${w.root}.]`;
  expect(results.slice(1)).toEqual([`${line}\n${w.root}\n${OK}`, `${w.root}\n${OK}`]);
});

test.if(FULL)("nothing waits for a pager, an editor or input", async () => {
  const w = world({ f: "a b\n" }, { git: true });
  w.sh("for i in $(seq 60); do git commit -qm c$i --allow-empty; done");
  const { results } = await w.run(
    [
      {
        run: [
          "git log | wc -l; git log >/dev/null",
          "git log",
          "git commit --amend --allow-empty -q",
          "wc -w <f; read x",
        ],
      },
    ],
    ["--scratch", "--timeout", "10"],
  );
  expect(results.map((result) => result.split("\n").at(-1))).toEqual([OK, OK, OK, "[exit status 1]"]);
});

test("a command's bytes arrive unchanged, however many", async () => {
  const { results } = await world().run([
    { run: ["cat <<'EOF'\n$x `y` \\n é\nEOF", "echo 'a!=b'", `wc -c <<'EOF'\n${"x".repeat(200_000)}\nEOF`] },
  ]);
  expect(results).toEqual([`$x \`y\` \\n é\n${OK}`, `a!=b\n${OK}`, `200001\n${OK}`]);
});

test.if(FULL)("long output is cut in the middle, with a count of what is left out", async () => {
  const [last, omitted] = FULL ? [200_000_000, /\[18888\d{5} bytes/] : [20_000_000, /\[1688\d{5} bytes/];
  const [result] = (await world().run([`$ seq ${last}`])).results;
  expect(result).toMatch(/^1\n2\n.* bytes omitted; first 64 MB in \/tmp\/glovebox\/1\.log\]/s);
  expect(result).toMatch(omitted);
  expect(result).toEndWith(`\n${last}\n[exit status 0]`);
  expect(result.length).toBeLessThan(16_100);
});

test("output that was cut is whole in the file that the result names", async () => {
  const { results } = await world().run([
    "$ seq 10000",
    (body) => `$ wc -l <${/all in (\S+)\]/.exec(body.messages.at(-1).content)[1]}`,
  ]);
  expect(results[1]).toBe(`10000\n${OK}`);
});

test.if(FULL)("a log is not overwritten after the sandbox has restarted", async () => {
  const w = world({ "../other/a": "" });
  const screen = w.tty(
    ["$ seq 10000", `$ share ${w.home}/other`, "$ seq 20000", "$ wc -l </tmp/glovebox/1.log"],
    ["go"],
  );
  await screen.see("[r]ead-only", "r");
  await screen.exit();
  expect(screen.endpoint.results[3]).toBe(`10000\n${OK}`);
});

test("output becomes plain text, in whole characters", async () => {
  const run = ["printf 'a\\377\\0b'", "printf '😀%.0s' {1..9001}", "printf '\\r\\033[K%s' {1..9000}"];
  const { results } = await world().run([{ run }]);
  expect(results[0]).toBe(`a\ufffd\\x00b\n${OK}`);
  expect(results[1]).toMatch(/^(😀)+\n\[\d+ bytes omitted.*\]\n(😀)+\n/u);
  expect(results[2]).toBe(`9000\n${OK}`);
});

test.if(FULL)(
  "a background job returns at once and lives on; a timeout kills only its own command's processes",
  async () => {
    const { results } = await world().run([
      "$ (while :; do date; sleep .1; done) & sleep 777 & echo ok",
      { run: "echo sofar; env -i setsid sleep 999 & su nobody -s /bin/sh -c 'sleep 999' & sleep 999", timeout: 0.7 },
      "$ pgrep -cfx 'sleep 999'; pgrep -cfx 'sleep 777'; test $(wc -l </tmp/glovebox/1.log) -gt 3",
    ]);
    expect(results[0]).toMatch(/^ok$/m);
    expect(results[0]).toContain("Further output goes to /tmp/glovebox/1.log");
    expect(results[1]).toStartWith("sofar\n[timed out after 0.7 s");
    expect(results[2]).toBe(`0\n1\n${OK}`);
  },
);

test.if(FULL)("the container is confined", async () => {
  let inspected;
  const w = world({ a: "" });
  const endpoint = model([
    "$ ls /sys/class/net; grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status; touch /.glovebox/{upper,base}/x; env | grep -c sk-secret; echo $MINE",
    async () => {
      const { Id } = (await leftovers(child.pid)).find(({ Id }) => Id);
      inspected = await (await docker()).getContainer(Id).inspect();
      return "done";
    },
  ]);
  const { child, done } = w.start(endpoint, ["--env", "MINE", "--cpus", "1", "go"], {
    env: { GLOVEBOX_API_KEY: "sk-secret-123456", MINE: "it's" },
  });
  await done;
  expect(endpoint.results[0]).toMatch(
    /^lo\nCapEff:\t0+fb\nNoNewPrivs:\t1\nSeccomp:\t2\n(.*Read-only file system\n){2}0\nit's\n/,
  );
  expect(inspected.HostConfig).toMatchObject({
    NetworkMode: "none",
    Privileged: false,
    Init: true,
    NanoCpus: ENGINE === "rootless" ? expect.any(Number) : 1e9,
    LogConfig: { Type: "none" },
  });
  expect(inspected.Mounts.filter(({ Type }) => Type === "bind")).toEqual([]);
  expect(JSON.stringify(inspected)).not.toContain("sk-secret");
});

test.if(FULL)("a container removed in mid-task comes back with the waiting changes", async () => {
  const w = world({ a: "old\n" });
  const remove = async () =>
    (await docker()).getContainer((await leftovers(child.pid)).find(({ Id }) => Id).Id).remove({ force: true });
  const endpoint = model([
    "$ echo new >a; mkdir d; echo x >d/b; export KEPT=1",
    () => remove().then(() => "$ cat a d/b; echo $KEPT"),
    () => setTimeout(remove, 300) && "$ sleep 60",
    "$ cat a",
  ]);
  const { child, done } = w.start(endpoint, ["go"]);
  // The command that was running may have changed something.
  expect(await done).toMatchObject({ code: 1, stderr: expect.stringContaining("2 changes waiting") });
  expect(endpoint.results[1]).toMatch(/^new\nx\n1\n.*replaced by a new container/s);
  expect(endpoint.results[2]).toMatch(/^\[the sandbox was lost while this ran.*new container/s);
  expect(endpoint.results[3]).toBe(`new\n${OK}`);
  expect(await leftovers(child.pid)).toEqual([]);
});

test("after SIGKILL nothing runs, and the next start removes a dead run's leftovers but not a live one's", async () => {
  const w = world({ a: "" });
  const begin = async () => {
    const endpoint = model(["$ sleep 999 &", "$ sleep 999"]);
    const { child } = w.start(endpoint, ["go"]);
    await until(() => endpoint.seen.length === 2);
    return child;
  };
  const [dead, live] = [await begin(), await begin()];
  dead.kill("SIGKILL");
  await until(async () => (await leftovers(dead.pid)).every(({ State }) => State !== "running"));
  await w.run(["$ true"]);
  expect(await leftovers(dead.pid)).toEqual([]);
  expect((await leftovers(live.pid)).filter(({ State }) => State === "running")).toHaveLength(1);
  live.kill("SIGTERM");
  expect(await live.exited).toBe(143);
  expect(await leftovers(live.pid)).toEqual([]);
});

test.each([
  ["a memory hog", "python3 -c 'x = [bytearray(10**7) for _ in range(99)]'", /running out of memory|cannot limit/],
  [
    "a fork bomb in the foreground",
    "f() { f | f & }; f 2>/dev/null; sleep 999 2>/dev/null; while :; do :; done",
    /timed out|exit status|has been restarted/,
  ],
  [
    "a fork bomb in the background",
    "(for i in $(seq 3000); do sleep 999 & done) 2>/dev/null & sleep 2.5",
    // The guest shares the process limit, and dies if it needs a thread just then.
    /Still running|has been restarted/,
  ],
  ["a disk filler", "cat /dev/zero >big", "disk limit"],
  ["a disk filler outside the project", "cat /dev/zero >/tmp/big", "disk limit"],
  ["a huge sparse file", "truncate -s 1T big", "over the limit"],
  ["removing everything", "rm -rf --no-preserve-root / 2>/dev/null", "removed its system files"],
])("%s leaves the host untouched and the conversation able to go on", async (name, command, said) => {
  const w = world({ a: "mine\n" });
  const before = w.tree();
  const limits = [
    "--memory",
    name.includes("fork") ? "2g" : "256m",
    "--disk",
    "200m",
    "--timeout",
    name.includes("fork") ? "4" : "60",
  ];
  const { results, code, stderr } = await w.run([`$ ${command}`, "$ cat a | cat"], ["--yes", ...limits]);
  expect(results[0] + (/cannot limit/.exec(stderr)?.[0] ?? "")).toMatch(said);
  expect(results[1]).toStartWith(`mine\n${OK}`);
  // Work that was dropped makes the task fail.
  const dropped = ["a disk filler", "a huge sparse file", "removing everything"].includes(name);
  expect([code, w.tree()]).toEqual([dropped || /changes were dropped/.test(stderr) ? 1 : 0, before]);
});

const forever = (_, step) => ({ run: `echo ${step}`, cost: 0.4 });

test("the step limit ends a task with status 3", async () => {
  const { code, requests } = await world().run(forever, ["--max-steps", "2"]);
  expect([code, requests.length]).toEqual([3, 2]);
});

test("the cost limit ends a task with status 3", async () => {
  const { code, requests, stderr } = await world().run(forever, ["--max-cost", "1"]);
  expect([code, requests.length]).toEqual([3, 3]);
  expect(stderr).toContain("cost limit: $1.20");
});

const CONFIG_PY = "class Config:\n    def load_config(self):\n        pass\n";

test.if(FULL)("outline lists the definitions that match its words, and all without words", async () => {
  const w = world({
    "src/config.py": CONFIG_PY,
    "src/other.ts": "export const parseConfig = () => 1;\nfunction unrelated() {}\n",
  });
  const { results } = await w.run([{ run: ["outline load config", "outline"] }]);
  expect(results[0]).toBe(
    `src/config.py\n  1: class Config:\n  2: def load_config(self):\nsrc/other.ts\n  1: export const parseConfig = () => 1;\n${OK}`,
  );
  expect(results[1]).toContain("2: function unrelated()");
});

test.if(FULL)("edit changes a file only where its SEARCH matches", async () => {
  const w = world({ "src/config.py": CONFIG_PY });
  const block = (search) =>
    `edit src/config.py <<'EOF'\n<<<<<<< SEARCH\n${search}\n=======\n        return 1\n>>>>>>> REPLACE\nEOF`;
  const { results } = await w.run([{ run: [block("        pas s"), block("        pass")] }], ["--yes"]);
  expect(results[0]).toMatch(/unchanged: block 1 matches nowhere.*exit status 1/s);
  expect(w.read("src/config.py")).toEndWith("        return 1\n");
});

test.if(FULL)("git keeps its identity when /tmp is emptied", async () => {
  const { results } = await world({}, { git: true }).run(["$ rm -rf /tmp/*", "$ git config user.name"]);
  expect(results[1]).toBe(`Test\n${OK}`);
});

test.if(FULL)("a job that fills the disk between commands is stopped, and the model is told", async () => {
  const wait = () => Bun.sleep(4000).then(() => "$ pgrep -c cat");
  const { results } = await world().run(["$ (sleep .2; cat /dev/zero >/tmp/fill) &", wait], ["--disk", "64m"]);
  expect(results[1]).toMatch(/^0\n.*used up the disk limit/s);
});

test.if(FULL)("outline finds a file by its name alone", async () => {
  const { results } = await world({ "src/parser.py": "def read():\n    pass\n" }).run(["$ outline parser"]);
  expect(results).toEqual([`src/parser.py\n  1: def read():\n${OK}`]);
});

test.if(FULL)("outline reads TSX", async () => {
  const page = `export function Title() {\n  return <h1 className="a">It's {name}</h1>;\n}\nexport function Button() {\n  return <b />;\n}\n`;
  expect((await world({ "page.tsx": page }).run(["$ outline button title"])).results[0]).toMatch(
    /1: export function Title.*4: export function Button/s,
  );
});
