import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { parse } from "../cli/args.ts";
import { BIN, FULL, isRoot, leftovers, model, until, world } from "./world.ts";

test("keys typed before a question approve nothing, and Enter alone means no", async () => {
  const w = world();
  const screen = w.tty(["$ sleep 0.5; touch a", "$ ls"], ["go"]);
  await screen.see("$ sleep", "y\ry");
  await screen.see("Apply?");
  await Bun.sleep(200);
  expect(screen.endpoint.seen).toHaveLength(1);
  screen.type("\r");
  expect([await screen.exit(), w.has("a"), screen.endpoint.results[1]]).toEqual([0, false, "[exit status 0]"]);
});

test("questions reach the terminal while stdin and stdout are pipes, and the terminal is restored", async () => {
  const w = world();
  const endpoint = model(["$ cp /tmp/glovebox/input a", "The answer."]);
  const line = `stty -g; echo piped | ${BIN} --base-url ${endpoint.url} go >../out; ${BIN} undo; stty -g`;
  const screen = w.tty(undefined, ["-c", line], { bin: ["bash"] });
  await screen.see("Apply?", "y");
  await screen.see("Undo?", "n");
  await screen.exit();
  const lines = screen.text.trim().split("\n");
  expect([w.read("a"), w.read("../out"), lines.at(-1)]).toEqual(["piped\n", "The answer.\n", lines[0]]);
});

test("--confirm asks before each command", async () => {
  const screen = world().tty(["$ echo one", "$ echo two"], ["--confirm", "go"]);
  await screen.see("Run?", "n");
  await screen.see("Run?", "y");
  await screen.exit();
  expect(screen.endpoint.results).toEqual(["[not run: the user declined]", "two\n[exit status 0]"]);
});

test.each(["", "--json"])("with stdout redirected, --confirm %s shows the command once", async (flag) => {
  const line = `${BIN} --base-url ${model(["$ true once"]).url} --confirm ${flag} go >/dev/null`;
  const screen = world().tty(undefined, ["-c", line], { bin: ["bash"] });
  await screen.see("Run?", "y");
  await screen.exit();
  expect(screen.text.match(/true once/g)).toHaveLength(1);
});

test.if(FULL)("at the step limit, a yes grants as many steps again and a no ends the task", async () => {
  const screen = world().tty(["$ echo one", "$ echo two", "$ echo three"], ["--max-steps", "1", "go"]);
  await screen.see("Continue?", "y");
  await screen.see("Continue?", "n");
  expect([await screen.exit(), screen.endpoint.results]).toEqual([3, ["one\n[exit status 0]"]]);
});

test("--no-input never asks", async () => {
  expect(await world().tty(["$ touch a"], ["--no-input", "go"]).exit()).toBe(4);
});

test("Ctrl-C stops a command or a request and keeps the conversation usable; twice, it exits", async () => {
  const screen = world().tty(
    [{ run: ["echo begun; sleep 60", "echo never"] }, () => new Promise(() => {}), "$ pgrep sleep", "Fine."],
    [],
  );
  await screen.task("one");
  await screen.see("│ begun", "\x03");
  await screen.task("two");
  await until(() => screen.endpoint.seen.length === 2);
  screen.type("\x03");
  await screen.task("three");
  await screen.see("Fine.");
  expect(screen.endpoint.results).toEqual([
    "begun\n[interrupted by the user]",
    expect.stringContaining("Not run"),
    "[exit status 1]",
  ]);
  await screen.see("\n> ", "\x03");
  await screen.see("again to exit", "\x03");
  expect([await screen.exit(), await leftovers(screen.child.pid)]).toEqual([130, []]);
});

test("Ctrl-C at a question leaves the changes waiting", async () => {
  const w = world();
  const screen = w.tty(["$ touch a"], ["go"]);
  await screen.see("Apply?", "\x03");
  expect([await screen.exit(), w.has("a")]).toEqual([130, false]);
  expect((await w.cli("diff")).stdout).toContain("b/a");
});

test.each([
  ["Esc", "\x1b"],
  ["Ctrl-C", "\x03"],
])("%s at 'Why not?' stops the task, and leaves the changes waiting", async (_, key) => {
  const w = world();
  const screen = w.tty(["$ touch a"], ["go"]);
  await screen.see("Apply?", "t");
  await screen.see("Why not?", `half${key}`);
  expect(await screen.exit()).toBe(130);
  expect((await w.cli("diff")).stdout).toContain("b/a");
});

test.each([
  ["a line that starts with a path", ["/tmp is full\r"], "/tmp is full"],
  ["a marked paste", ["\x1b[200~one\r\ttwo\rthree\x1b[201~", "\r"], "one\n\ttwo\nthree"],
  ["a paste that is not marked", ["a\rb\rc\r"], "a\nb\nc"],
  ["a line that was edited", ["tsk\x1b[D\x1b[Da\r"], "task"],
  ["a paste between line breaks", ["\x1b[200~\rone\r\x1b[201~", "\r"], "one"],
  ["a line after an empty one of two rows", ["\x1b\r", "\r", "go\r"], "go"],
])("%s is one task", async (_, keys, task) => {
  const screen = world().tty([], []);
  await screen.see("\n> ");
  await screen.typeSlowly(keys, 200);
  await screen.see("1 step");
  await screen.see("\n> ", "\x04");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.requests.map(({ messages }) => messages.at(-1).content)).toEqual([task]);
});

test("Backspace works on a dumb terminal, and other editing keys add nothing", async () => {
  const screen = world().tty([], [], { env: { TERM: "dumb" } });
  await screen.see("\n> ", "\x15\x17gox");
  await screen.see("gox", "\x7f");
  await screen.see("\b", "\r");
  await screen.task("/exit");
  expect(screen.endpoint.requests[0].messages.at(-1).content).toBe("go");
});

test("after a resize, a wrapped line is redrawn from its first row", async () => {
  const screen = world().tty([], []);
  await screen.see("\n> ", `${"x".repeat(250)}end`);
  await screen.see("end");
  for (const columns of [40, 200]) {
    const from = screen.raw.length;
    screen.child.terminal.resize(columns, 40);
    await screen.see("end");
    expect(screen.raw.slice(from)).toStartWith(`\x1b[${Math.floor(255 / columns)}A`);
  }
});

test.if(FULL)("the history of tasks outlives the run", async () => {
  const w = world();
  const first = w.tty([], []);
  for (const line of ["a\rb\rc", "/exit"]) await first.task(line);
  await first.exit();
  const second = w.tty([], []);
  await second.see("\n> ", "\x1b[A\x1b[A\r");
  await second.task("/exit");
  expect(second.endpoint.requests[0].messages.at(-1).content).toBe("a\nb\nc");
});

/** A chat whose changes wait. `step` enters a line, waits for some text and then presses keys. */
function chat(script, flags = []) {
  const w = world();
  const screen = w.tty(script, ["--scratch", ...flags]);
  const step = async (line, seen, keys) => {
    await screen.task(line);
    await screen.see(seen, keys);
  };
  const exit = () => screen.task("/exit").then(() => screen.exit());
  return { w, step, exit, endpoint: screen.endpoint };
}

test.each([
  ["/help", "/compact"],
  ["/nope", "no command /nope"],
  ["/clear the cache", "/clear takes nothing after it"],
  ["/model returns 500", "/model takes only [NAME]"],
  ["/cost", "$0.0010"],
  ["/compact", "as short as it gets"],
])("after a task, %s says %j", async (line, said) => {
  const { step, exit } = chat([]);
  await step("go", "1 step");
  await step(line, said);
  expect(await exit()).toBe(0);
});

test.if(FULL)("/diff, /apply and /undo work on a task's changes, and the model hears of the undo", async () => {
  const { w, step, exit, endpoint } = chat(["$ echo hi >a", "ok", "$ ls"]);
  await step("write", "1 waiting");
  await step("/diff", "+hi");
  await step("/apply", "Apply?", "y");
  await step("/undo", "Undo?", "y");
  await step("look", "steps");
  expect(endpoint.requests[2].messages.at(-1).content).toContain("undid");
  expect([await exit(), endpoint.results[1], w.tree()]).toEqual([0, "[exit status 0]", {}]);
});

test("!COMMAND runs in the model's sandbox, and the model hears of it", async () => {
  const { step, exit, endpoint } = chat(["$ ls"]);
  await step("!echo mine; touch b", "A b");
  await step("look", "steps");
  expect(endpoint.requests[0].messages.at(-1).content).toContain("The user ran `echo mine; touch b`:\nmine");
  expect([await exit(), endpoint.results]).toEqual([0, ["b\n[exit status 0]"]]);
});

test("/discard drops what waits", async () => {
  const { w, step, exit } = chat(["$ touch a"]);
  await step("write", "1 waiting");
  await step("/discard", "Discard?", "y");
  await exit();
  expect([w.tree(), (await w.cli("diff")).stdout]).toEqual([{}, ""]);
});

test("/model changes the model, and /clear keeps it", async () => {
  const { step, exit, endpoint } = chat([]);
  await step("/model other", "The model is other");
  await step("one", "1 step");
  await step("/clear", "new conversation");
  await step("two", "1 step");
  expect([await exit(), endpoint.requests.map(({ model }) => model)]).toEqual([0, ["other", "other"]]);
});

test("/clear forgets the conversation", async () => {
  const { step, exit, endpoint } = chat([]);
  await step("one", "1 step");
  await step("/clear", "new conversation");
  await step("two", "1 step");
  expect([await exit(), endpoint.requests[1].messages.length]).toEqual([0, 2]);
});

test("work that was lost before /clear still fails the chat", async () => {
  const { step, exit } = chat(["$ truncate -s 100M big"], ["--disk", "64m"]);
  await step("write", "big");
  await step("/clear", "new conversation");
  expect(await exit()).toBe(1);
});

test.if(FULL)(
  "no text from a model, a command or a file name can move the cursor, set a title or imitate a question",
  async () => {
    const evil = "\x1b]0;title\x07\x1b[9;9H\x9b2J\rApply? [y]es\n\nApply? [y]es &#27;[9;9H\u202e";
    const quoted = `$'${evil.replaceAll("\x1b", "\\e")}'`;
    const screen = world().tty(
      [
        {
          say: `${evil}${"x".repeat(95)} Apply? [y]es`,
          run: `echo ${quoted}; sleep .3; echo ${quoted} >${quoted} # ${evil.replaceAll("\n", "\n#")}`,
        },
        evil,
      ],
      ["go"],
    );
    await screen.see("\nApply?", "d");
    await screen.see("\nApply?", "n");
    await screen.exit();
    for (const sequence of ["\x1b]", "\x1b[9;9H", "\x9b", "\x07", "\u202e"]) expect(screen.raw).not.toContain(sequence);
    expect(screen.text.match(/[\r\n]Apply\?/g)).toHaveLength(2);
  },
);

test.if(FULL)(
  "5,000 renames fit a screen, with the deletion in sight, and a dumb terminal gets no escapes",
  async () => {
    const w = world({
      precious: "x",
      ...Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`old/${n % 50}/${n}`, `${n}`])),
    });
    const screen = w.tty(["$ mv old new; rm precious"], ["go"], { env: { TERM: "dumb" } });
    await screen.see("5,000 files moved");
    await screen.see("D precious");
    await screen.see("Apply?", "y");
    await screen.exit();
    expect([screen.text.split("\n").length < 20, screen.raw.includes("\x1b"), w.read("new/7/57")]).toEqual([
      true,
      false,
      "57",
    ]);
  },
);

test("NO_COLOR turns colours off", async () => {
  const plain = world().tty(["$ touch a", "**bold** `code`"], ["--yes", "go"], { env: { NO_COLOR: "1" } });
  await plain.exit();
  expect(plain.raw.split("\x1b").filter((part) => /^\[[\d;]*m/.test(part))).toEqual([]);
});

const events = ({ stdout }) =>
  stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

test("--json prints one typed event a line, ending with a result", async () => {
  const w = world();
  const all = events(await w.run(["$ echo hi; touch a", "Made."], ["--json", "--yes"])).filter(
    ({ type }) => type !== "output",
  );
  expect(all).toMatchObject([
    { type: "task", text: "the task" },
    { type: "command", command: "echo hi; touch a" },
    { type: "exit", status: 0, output: "hi\n" },
    { type: "changes", files: [{ status: "added", kind: "file", path: "a" }] },
    { type: "outcome", outcome: "applied", count: 1 },
    { type: "text", text: "Made." },
    {
      type: "result",
      status: "done",
      answer: "Made.",
      steps: 2,
      applied: 1,
      waiting: 0,
      exitCode: 0,
      usage: { cost: 0.002 },
    },
  ]);
});

test("--json ends with a result on failure too", async () => {
  const w = world();
  expect(events(await w.run([], ["--json", "--image", "Not:An:Image"])).at(-1)).toMatchObject({
    type: "result",
    exitCode: 1,
  });
  expect(events(await w.cli("--json", "go"))).toMatchObject([{ type: "result", status: "failed", exitCode: 1 }]);
});

test("a closed pipe ends the run quietly, and leaves nothing behind", async () => {
  const w = world();
  const endpoint = model((_, step) => ({ run: `echo ${step}; sleep 0.1` }));
  const line = `(echo $BASHPID >../pid; exec ${BIN} --json --max-steps 999 --base-url ${endpoint.url} go) | head -3 >/dev/null`;
  const { stderr } = await w.start(undefined, ["-c", line], { bin: ["bash"] }).done;
  expect([stderr, endpoint.seen.length < 10, await leftovers(w.read("../pid").trim())]).toEqual(["", true, []]);
});

test("glovebox says when it is waiting for piped input", async () => {
  const child = Bun.spawn([BIN, "--base-url", model([]).url, "hi"], {
    cwd: world().root,
    env: world().env,
    stdin: "pipe",
    stderr: "pipe",
  });
  expect(Buffer.from((await child.stderr.getReader().read()).value).toString()).toContain("waiting for piped input");
  child.kill();
});

test.each([
  [["--yse"], {}, 2, "did you mean --yes?"],
  [["-s"], {}, 2, "no flag -s: see `glovebox --help`"],
  [["--max-steps", "many"], {}, 2, "--max-steps must be a whole number"],
  [["--model"], {}, 2, "--model needs a value"],
  [["--yes", "--scratch"], {}, 2, "contradict"],
  [["-C", "nowhere"], {}, 2, "nowhere is not a folder"],
  [["--env", "OPENAI_API_KEY"], { OPENAI_API_KEY: "k" }, 2, "API key in the sandbox"],
  [["--continue"], {}, 2, "no conversation here"],
  [[], { GLOVEBOX_TIMEOUT: "-1" }, 2, "GLOVEBOX_TIMEOUT must be"],
  [
    ["--base-url", "https://openrouter.ai/api/v1"],
    {},
    1,
    "no API key for openrouter.ai: run `glovebox login`, or set OPENROUTER_API_KEY",
  ],
  [[], { DOCKER_HOST: "unix:///nowhere" }, 1, "No Docker engine answers at unix:///nowhere"],
  [["--image", "Not:An:Image"], {}, 1, "The image Not:An:Image cannot be used"],
])("bad set-up gets one plain sentence: %j %j", async (flags, env, code, message) => {
  const ran = await world().start(model([() => Bun.sleep(3000).then(() => "late")]), ["go", ...flags], { env }).done;
  const lines = ran.stderr.split("\n").filter((line) => line && !line.includes("Building"));
  expect([ran.code, lines]).toEqual([code, [expect.stringContaining(message)]]);
});

test("a socket without permission says how to get it", async () => {
  const w = world();
  using _socket = Bun.listen({ unix: w.at("../docker.sock"), socket: { data() {} } });
  fs.chmodSync(w.at("../docker.sock"), 0);
  fs.copyFileSync(BIN, w.at("../glovebox"));
  if (isRoot) fs.chownSync(w.home, 65_534, 65_534);
  const options = {
    bin: [w.at("../glovebox")],
    env: { DOCKER_HOST: `unix://${w.home}/docker.sock` },
    ...(isRoot && { uid: 65_534, gid: 65_534 }),
  };
  expect((await w.run([], [], options)).stderr).toContain("no permission to use");
});

test.if(FULL)("a config file reads the same as people save it, below variables and flags", async () => {
  const w = world();
  w.config(
    "config.toml",
    '\ufeff# mine\r\nmodel = "from-file" # best\r\nmax_steps = 1\r\nallow-host = ["*.example.com"]\r\n',
  );
  const modelOf = async (flags, env) => (await w.run([], flags, { env })).requests[0].model;
  const env = { GLOVEBOX_MODEL: "from-env" };
  expect([await modelOf([]), await modelOf([], env), await modelOf(["--model=from-flag"], env)]).toEqual([
    "from-file",
    "from-env",
    "from-flag",
  ]);
});

test("an error in a config file names the file and the key or line", async () => {
  const w = world();
  for (const [text, message] of [
    ['modle = "x"', /config.toml has the unknown key "modle".*"model"/],
    ['timeout = "soon"', /"timeout" in .*config.toml must be/],
    ["\nmodel = ", /config.toml cannot be read at line 2/],
    ['env = [\r\n"A",\r\n]\r\nyes =\u00a0true\r\nreview = true', /cannot be read at line 4/],
  ]) {
    w.config("config.toml", text);
    expect(await w.cli("list")).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  }
});

test("doctor checks each part", async () => {
  const w = world({ a: "" });
  const good = await w.start(
    model([], () => Response.json({ data: [] })),
    ["doctor"],
  ).done;
  expect([good.code, good.stdout.match(/^ok +\w+/gm).map((line) => line.slice(6))]).toEqual([
    0,
    ["engine", "image", "overlay", "key", "endpoint"],
  ]);
});

test("doctor says how to mend what fails", async () => {
  const bad = await world().start(undefined, ["doctor"], { env: { DOCKER_HOST: "unix:///nowhere" } }).done;
  expect([bad.code, bad.stdout]).toEqual([
    1,
    expect.stringMatching(/FAIL +engine.*start it.*FAIL +key.*glovebox login/s),
  ]);
});

test("--help fits a screen", async () => {
  const help = (await world().cli("--help")).stdout.trimEnd().split("\n");
  expect([help.length < 24, help.every((line) => line.length <= 80)]).toEqual([true, true]);
});

test.each([
  ["help", { command: "help" }],
  ["help exec", { command: "help" }],
  ["version", { command: "version" }],
  ["help me sort", { task: "help me sort" }],
  ["-- help", { task: "help" }],
])("`glovebox %s` is %j", (line, args) => {
  expect(parse(line.split(" "))).toMatchObject(args);
});

test.if(FULL)("after a run with -C, the command that is named for its waiting changes works", async () => {
  const w = world({ "my app/a": "" });
  const { stderr } = await w.run(["$ touch b"], ["-C", "my app"]);
  expect(w.sh(`${BIN} ${/`glovebox (.*?)`/.exec(stderr)[1]}`)).toContain("b/b");
});

test("the result of a run that is told to go has its real exit status", async () => {
  const endpoint = model([() => new Promise(() => {})]);
  const { child, done } = world().start(endpoint, ["--json", "go"]);
  await until(() => endpoint.seen.length);
  child.kill("SIGTERM");
  const { code, stdout } = await done;
  expect([code, JSON.parse(stdout.trimEnd().split("\n").at(-1)).exitCode]).toEqual([143, 143]);
});

test("a link's definition is shown, and so is what only looks like one or like a link", async () => {
  const reply = "See [the docs][1].\n\n[ERROR]: timeout\nin on[name](event), [a](b)\n\n[1]: http://example.com/a\n";
  const screen = world().tty([reply], ["go"]);
  await screen.exit();
  expect(screen.text).toContain("http://example.com/a");
  expect(screen.text).toContain("[ERROR]: timeout\n  in on[name](event), a (b)");
});

test.if(FULL)("a relative path in a flag starts from the folder of -C", async () => {
  const w = world({ "sub/project/a": "", "sub/data/d": "found" });
  expect((await w.cli("--read", "../data", "-C", "sub/project", "exec", "--", "cat ../data/d")).stdout).toBe("found");
});

test("`yes` in the config discards nothing unasked", async () => {
  const w = world();
  await w.run(["$ touch a"]);
  w.config("config.toml", "yes = true");
  expect(await w.cli("discard")).toMatchObject({ code: 4, stderr: expect.stringContaining("pass --yes") });
  expect([(await w.cli("apply")).code, w.has("a")]).toEqual([0, true]);
});

test("`yes` in the config prunes nothing unasked", async () => {
  const w = world();
  w.config("config.toml", "yes = true");
  await w.run(["$ touch a"]);
  expect((await w.cli("prune", "undo")).stderr).toContain("Nothing was removed");
  expect([(await w.cli("undo")).code, w.has("a")]).toEqual([0, false]);
});

test("pruning undo needs no engine", async () => {
  const w = world();
  w.env.DOCKER_HOST = `unix://${w.home}/none.sock`;
  const { code, stderr } = await w.cli("prune", "undo", "--yes");
  expect([code, stderr]).toEqual([0, expect.not.stringContaining("engine")]);
});

test("after Ctrl-Z and fg, a question or a half-typed task is shown again", async () => {
  const w = world();
  const job = `${BIN} --base-url ${model(["$ touch a"]).url}; echo once; fg; echo twice; fg`;
  const screen = w.tty(undefined, ["-mc", job], { bin: ["bash"] });
  await screen.see("\n> ", "half");
  await screen.see("half", "\x1a");
  await screen.see("once\n");
  await screen.see("> half", "\r");
  await screen.see("Apply?", "\x1a");
  await screen.see("twice\n");
  await screen.see("Apply?", "y");
  await screen.task("/exit");
  expect([await screen.exit(), w.has("a")]).toEqual([0, true]);
});

test("prose after a code block that ends in a blank line is prose", async () => {
  const screen = world().tty(["```\ncode\n\n```\nThat is **all**.\n"], ["go"]);
  await screen.exit();
  expect(screen.text).toContain("That is all.");
});

test("a code block stays whole when it holds a fence that names a language", async () => {
  const screen = world().tty(["```md\n```js\n\n# code\n```\n\nThat is **all**.\n"], ["go"]);
  await screen.exit();
  expect(screen.text).toMatch(/│ # code\n.*└─\n\s+That is all/);
});

test("the underscores of a name in prose are shown", async () => {
  const screen = world().tty(["I added pkg/__init__.py and `a_b`."], ["go"]);
  await screen.exit();
  expect(screen.text).toContain("I added pkg/__init__.py and a_b.");
});

test("the asterisks of a glob or a product are shown, and those of emphasis are not", async () => {
  const literal = [
    "src/*.ts and lib/*.ts",
    "a/**/*.ts and b/**/*.ts",
    "a/*, b/*, c",
    "2*3*4",
    "x**2 + y**2",
    "*.log, foo*",
    "f(*args, **kw) or g(*a, b*c)",
    "**/dist and src/**",
    "**/node_modules/**",
  ];
  const screen = world().tty(
    [
      [
        ...literal,
        "**src/**: *one*, **two**. my\\_file `a\\_b`",
        "**read**/**write** **config**.json",
        "**`*.ts` files**",
        "**/api/users** and **``a`b``**",
      ].join("\n\n"),
    ],
    ["go"],
  );
  await screen.exit();
  for (const text of [...literal, "src/: one, two. my_file a\\_b", "read/write config.json", "*.ts files"])
    expect(screen.text).toContain(`  ${text}\n`);
  expect(screen.text).toContain("  /api/users and a`b\n");
});

test("a bar in a table's code is shown, and so is the rest of its row", async () => {
  const rows = ["| `ls | wc` | counts |", "| `a \\| b` | pipes |", "| `` ` `` | quotes `x` |"];
  const screen = world().tty([`| Command | Does |\n|---|---|\n${rows.join("\n")}`], ["go"]);
  await screen.exit();
  expect(screen.text).toMatch(/ls \| wc +│ counts +│\n.*a \| b +│ pipes/);
  expect(screen.text).toMatch(/` +│ quotes x/);
});

test("the tildes of revisions are shown, and those that strike through are not", async () => {
  const screen = world().tty(["See HEAD~2..HEAD~1, ~~not~~ \\~3."], ["go"]);
  await screen.exit();
  expect(screen.text).toContain("See HEAD~2..HEAD~1, not ~3.");
});

test("/jobs refuses a word other than stop", async () => {
  const screen = world().tty([], []);
  await screen.task("/jobs kill");
  await screen.see("/jobs takes only [stop]");
});

test("as a background job on a terminal, it behaves as with none", async () => {
  const w = world();
  const job = `${BIN} --base-url ${model(["$ touch a"]).url} go & wait $!; echo status $?`;
  const screen = w.tty(undefined, ["-mc", job], { bin: ["bash"] });
  await screen.exit();
  expect(screen.text).toContain("status 4");
});

test("Ctrl-C at a subcommand's question exits with 130", async () => {
  const w = world();
  await w.run(["$ touch a"]);
  const screen = w.tty(undefined, ["apply"]);
  await screen.see("Apply?", "\x03");
  expect([await screen.exit(), w.has("a")]).toEqual([130, false]);
  expect(screen.text).toEndWith("\n");
});

test("a variable that only the config names may be unset", async () => {
  const w = world();
  w.config("config.toml", 'env = ["NPM_TOKEN"]');
  expect([(await w.run([])).code, (await w.run([], ["--env", "NPM_TOKEN"])).code]).toEqual([0, 2]);
});

test("the start of an id after --resume is not taken for a task", async () => {
  const w = world();
  await w.run([]);
  const { code, requests } = await w.run([], ["--resume"], { task: (await w.cli("list")).stdout.slice(0, 4) });
  expect([code, requests]).toEqual([2, []]);
});

test("an answer with Windows line endings reaches a pipe as plain lines", async () => {
  expect((await world().run(["a,b\r\n1,2\r\n"])).stdout).toBe("a,b\n1,2\n");
});

test("an answer reaches a pipe with the indentation of its first line", async () => {
  expect((await world().run(["\n\n    def f():\n        pass\n\n"])).stdout).toBe("    def f():\n        pass\n");
});
