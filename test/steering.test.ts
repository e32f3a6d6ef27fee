// Typing, answering and reading, on a pseudo-terminal.
import { expect, test } from "bun:test";
import { BIN, FULL, model, serve, until, world } from "./world.ts";

const lastMessages = ({ endpoint }) => endpoint.requests.map(({ messages }) => messages.at(-1).content);

/** A reply that is held back until `release` is called. */
function held(reply) {
  const { promise, resolve } = Promise.withResolvers();
  return { reply: () => promise.then(() => reply), release: resolve };
}

test.each([80, 200])("a line typed during a command is shown, and follows its result (%d columns)", async (cols) => {
  const screen = world({ f: "attached" }).tty(["$ echo begun; sleep 1.5"], ["go"], { cols });
  await screen.see("│ begun", "use @f");
  await screen.see("» use @f", "\r");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.requests[1].messages.slice(-2)).toMatchObject([
    { role: "tool" },
    { role: "user", content: expect.stringMatching(/^use @f\n\n<file .*attached/s) },
  ]);
});

test("a line entered while the answer is written keeps the task going", async () => {
  const first = held("First.");
  const screen = world().tty([first.reply, "Second."], ["go"]);
  await screen.see("Waiting for the model", "one more thing\r");
  await screen.see("queued: one more thing");
  first.release();
  await screen.see("Second.");
  expect(lastMessages(screen)).toEqual(["go", "one more thing"]);
});

test("Esc stops the step and never exits, and what was not sent is kept for the prompt", async () => {
  const screen = world().tty(["$ echo begun; sleep 60", "Fine."], []);
  await screen.task("one");
  await screen.see("│ begun", "entered\rand half");
  await screen.see("» and half", "\x1b\x1b");
  await screen.see("Interrupted.");
  // Just after Esc, a key would read as Alt with that key.
  await Bun.sleep(100);
  await screen.see("and half", " more\r");
  await screen.see("Fine.");
  expect([screen.endpoint.results, lastMessages(screen)[1]]).toEqual([
    ["begun\n[interrupted by the user]"],
    "entered\nand half more",
  ]);
});

test.if(FULL)("a sentence typed across a question answers nothing, and reaches the model whole", async () => {
  const w = world();
  const reply = held("$ touch a");
  const screen = w.tty([reply.reply], ["go"]);
  await screen.see("Waiting for the model");
  reply.release();
  let sentence = "";
  for (; !screen.text.includes("Apply?"); sentence += "any day ") await screen.typeSlowly("any day ");
  await screen.typeSlowly("and nay\r");
  await Bun.sleep(1200);
  expect([w.has("a"), screen.endpoint.seen.length]).toEqual([false, 1]);
  screen.type("y");
  await screen.exit();
  expect([w.has("a"), lastMessages(screen)[1]]).toEqual([true, `${sentence}and nay`]);
});

test.if(FULL)("'always' takes a second key", async () => {
  const w = world();
  const { port } = serve(() => new Response("hello"));
  const screen = w.tty([`$ curl -sS host.docker.internal:${port}`], ["go"]);
  await screen.see("Allow ", "a");
  await screen.see("Always, in every project?", "\r");
  await screen.see("Allow ", "n");
  await screen.exit();
  expect([w.has("../.config/glovebox"), screen.endpoint.results[0].includes("hello")]).toEqual([false, false]);
});

test.each(["xterm", "dumb"])("a key that is no answer gets a hint, and a full-width one counts (%s)", async (TERM) => {
  const w = world();
  const screen = w.tty(["$ touch a"], ["go"], { env: { TERM } });
  await screen.see("Apply?", "x");
  await screen.see("press one key: y, n");
  await Bun.sleep(1100);
  screen.type("ｙ");
  expect([await screen.exit(), w.has("a")]).toEqual([0, true]);
});

test("Shift+Enter adds a line, however the terminal spells it", async () => {
  const screen = world().tty([], []);
  await screen.see("\n> ");
  await screen.typeSlowly(["a", "\x1b\r", "b", "\x1b[13;2u", "c", "\x1b[27;2;13~", "d", "\r"]);
  await screen.task("/exit");
  expect(lastMessages(screen)).toEqual(["a\nb\nc\nd"]);
});

test("Tab completes slash commands and @paths, and lists the choices", async () => {
  const screen = world({ "docs/my notes.md": "found", "docs/other.md": "" }).tty([], []);
  await screen.see("\n> ", "/cos\t\r");
  await screen.see("This conversation:");
  await screen.see("\n> ", "see @do\t\t\t");
  await screen.see("docs/other.md", "m\tnow\r");
  await screen.see("1 step");
  await screen.task("/exit");
  expect(lastMessages(screen)[0]).toMatch(/^see @docs\/my\\ notes.md now\n.*found/s);
});

test("a result shows its first and last lines, and all of it can be paged", async () => {
  const w = world();
  const screen = w.tty(["$ seq 100000", "$ seq 20"], [], { env: { PAGER: "cat >../paged; echo closed" } });
  await screen.task("go");
  await screen.see("│ 1\n  │ 2\n  │ 3\n  │ 4\n  │ 5\n  ┊ … 11 more lines (Ctrl-O shows all)\n  │ 17\n");
  await screen.see("\n> ", "\x0f");
  await screen.see("│ 10\n");
  await screen.see("> ", "/output 2\r");
  await screen.see("closed");
  expect(w.read("../paged")).toBe(Array.from({ length: 100_000 }, (_, n) => `  │ ${n + 1}\n`).join(""));
});

test("a task that ends while the pager is open waits for it, and then shows its answer", async () => {
  const w = world();
  const answer = held("The answer.");
  const PAGER = "echo opened; until [ -e ../quit ]; do sleep 0.1; done; echo closed";
  const screen = w.tty(["$ seq 100", answer.reply], ["go"], { env: { PAGER } });
  await screen.see("100 lines", "\x0f");
  await screen.see("opened");
  answer.release();
  await until(async () => (await w.cli("list")).stdout.includes("done"));
  await Bun.sleep(1000);
  w.write("../quit", "");
  expect([await screen.exit(), screen.text]).toEqual([0, expect.stringMatching(/closed.*The answer/s)]);
});

test("with piped input, a diff is printed, as a pager would lose keys to glovebox", async () => {
  const line = `echo piped | ${BIN} --base-url ${model(["$ seq 100 >a"]).url} go`;
  const screen = world().tty(undefined, ["-c", line], { bin: ["bash"], env: { PAGER: "echo paged" } });
  await screen.see("Apply?", "d\r");
  await screen.see("Apply?", "l\r");
  expect(screen.text).toContain("+50\n");
  await screen.see("Apply?", "l\r");
  expect(await screen.exit()).toBe(4);
});

test("output is printed if the pager is not installed", async () => {
  const screen = world().tty([], [], { env: { PAGER: "no-such-pager" } });
  await screen.task("!seq 100");
  await screen.task("/output");
  await screen.see("│ 50\n");
  await screen.task("/exit");
  expect(await screen.exit()).toBe(0);
});

test("with --no-input, what is typed is left for the shell", async () => {
  const reply = held("Done.");
  const endpoint = model([reply.reply]);
  const line = `${BIN} --no-input --base-url ${endpoint.url} go; read next; echo "got $next"`;
  const screen = world().tty(undefined, ["-c", line], { bin: ["bash"] });
  await screen.see("Waiting for the model", "ls -l\r");
  await screen.see("ls -l");
  reply.release();
  await screen.see("got ls -l");
  expect(lastMessages({ endpoint })).toEqual(["go"]);
});

async function server() {
  const spare = serve(() => new Response(""));
  const { port } = spare;
  await spare.stop();
  const start = `$ python3 -m http.server ${port} 2>/dev/null & until curl -s localhost:${port}/a; do sleep .1; done`;
  return { port, start };
}

test.if(FULL)("a single task's published server lives until the user is done with it", async () => {
  const { port, start } = await server();
  const screen = world({ a: "served" }).tty([start], ["go"]);
  await screen.see("Publish port", "y");
  await screen.see("Stop serving and exit?");
  expect(await (await fetch(`http://127.0.0.1:${port}/a`)).text()).toBe("served");
  screen.type("\r");
  expect(await screen.exit()).toBe(0);
});

test.if(FULL)("with nobody to ask, a single task says which jobs it stops", async () => {
  const { code, stderr } = await world({ a: "served" }).run([(await server()).start]);
  expect([code, stderr]).toEqual([0, expect.stringMatching(/Stopping what still runs.*http\.server/)]);
});

test("what a single task never sent is printed at the end", async () => {
  const reply = held("Done.");
  const screen = world().tty([reply.reply], ["go"]);
  await until(() => screen.text.includes("Waiting for the model"));
  screen.type("half a thought");
  await screen.see("» half a thought");
  reply.release();
  await screen.exit();
  expect(screen.text).toContain("Not sent: half a thought");
});

test.if(FULL)("a line entered during one call of a reply stops the calls after it, and is in the log", async () => {
  const w = world();
  const screen = w.tty([{ run: ["echo begun; sleep 1.5", "touch a"] }], ["--yes", "go"]);
  await screen.see("│ begun", "leave it\r");
  expect([await screen.exit(), w.has("a"), lastMessages(screen)[1]]).toEqual([0, false, "leave it"]);
  expect(screen.endpoint.results).toEqual(["begun\n[exit status 0]", expect.stringContaining("Not run")]);
  expect((await w.cli("log")).stdout).toContain("» leave it");
});
