import { expect, test } from "bun:test";
import { parse } from "../cli/args.ts";
import { Modes } from "../ui/modes.ts";
import { BIN, FULL, leftovers, serve, until, world } from "./world.ts";

const exec = (w, line, flags = [], options = {}) => w.start(undefined, ["exec", ...flags, "--", line], options).done;

test("the streams and the exit status pass through, and glovebox speaks on stderr", async () => {
  const line = "cat; echo warning >/dev/stderr; printf '\\033[1m'; exit 7";
  const { code, stdout, stderr, pid } = await exec(world(), line, [], { stdin: Buffer.from("in\r\n") });
  expect({ code, stdout }).toEqual({ code: 7, stdout: "in\r\n\x1b[1m" });
  expect(stderr).toContain("warning\nReport: nothing changed");
  expect(await leftovers(pid)).toEqual([]);
});

test("20 MB of random bytes come back unchanged", async () => {
  const w = world();
  w.sh(`head -c 20000000 /dev/urandom >../in; ${BIN} exec -- cat <../in >../out`);
  expect(w.sh("cmp ../in ../out && echo same")).toBe("same\n");
});

test("several arguments reach the command as they are", async () => {
  const { stdout } = await world().cli("exec", "--", "printf", "[%s]", "a b", "$HOME", "", "--json", "é");
  expect(stdout).toBe("[a b][$HOME][][--json][é]");
});

test("a script that looks for processes by their command lines finds only its own", async () => {
  const w = world({ "restart.sh": "pgrep -cf restart.sh; pkill -9 -f 'dev|job|sleep'; echo $?\n" });
  const { code, stdout } = await w.cli("exec", "--", "sh", "restart.sh");
  expect({ code, stdout }).toEqual({ code: 0, stdout: "1\n1\n" });
});

test("the sandbox knows localhost, and has no route out", async () => {
  const { stdout } = await exec(world(), "grep -c localhost /etc/hosts; tail -n +2 /proc/net/route | wc -l");
  expect(stdout).toMatch(/^[1-9]\n0\n$/);
});

test("a command that is not there exits with 127", async () => {
  const { code, stderr } = await world().cli("exec", "--", "no-such-command", "x");
  expect(code).toBe(127);
  expect(stderr).toMatch(/^no-such-command: command not found$/m);
});

test.if(FULL)("a script that is not executable exits with 126", async () => {
  const { code, stderr } = await world({ "a.sh": "true" }).cli("exec", "--", "./a.sh", "x");
  expect(code).toBe(126);
  expect(stderr).toMatch(/^\.\/a\.sh: not an executable file$/m);
});

test("a reader that leaves ends the command with SIGPIPE", () => {
  expect(world().sh(`${BIN} exec -- yes | head -1; echo \${PIPESTATUS[0]}`)).toBe("y\n141\n");
});

test.if(FULL)("only the flag sets a timeout", async () => {
  const w = world();
  w.config("config.toml", "timeout = 0.1");
  expect((await exec(w, "sleep 0.5")).code).toBe(0);
  expect((await exec(w, "sleep 60", ["--timeout", "0.2"])).code).toBe(124);
});

test.if(FULL)("the run is saved: its changes wait for diff, apply and undo, and list and log show it", async () => {
  const w = world({ a: "old\n" });
  expect((await exec(w, "echo new >a; echo said")).stderr).toContain("1 change waiting");
  expect(w.read("a")).toBe("old\n");
  expect((await w.cli("list")).stdout).toMatch(/done .*\[1 waiting\] exec echo new >a/);
  expect((await w.cli("log")).stdout).toMatch(/│ said.*Report:.*M a/s);
  expect((await w.cli("diff")).stdout).toContain("+new");
  await w.cli("apply", "--yes");
  expect(w.read("a")).toBe("new\n");
  await w.cli("undo", "--yes");
  expect(w.read("a")).toBe("old\n");
});

test("SIGTERM reaches the command, and what it wrote waits even under --yes", async () => {
  const w = world();
  let isUp = false;
  const { port } = serve(() => {
    isUp = true;
    return new Response();
  });
  const line = `trap 'echo bye >a; exit' TERM; curl -s localhost:${port}; sleep 60 & wait`;
  const { child, done } = w.start(undefined, ["exec", "--yes", "--allow-host", `localhost:${port}`, "--", line]);
  await until(() => isUp);
  child.kill("SIGTERM");
  expect((await done).code).toBe(143);
  expect(w.has("a")).toBe(false);
  expect((await w.cli("diff")).stdout).toContain("+bye");
});

test("a command that wrecks the sandbox fails, and nothing is applied", async () => {
  const w = world({ a: "1" });
  const { code, stderr } = await exec(w, "rm a /usr/bin/bash", ["--yes"]);
  expect([code, w.has("a")]).toEqual([1, true]);
  expect(stderr).toContain("The sandbox was lost");
});

test("under --json the output is in events, and the result comes last", async () => {
  const { stdout } = await exec(world(), "echo out; echo err >&2; exit 3", ["--json"]);
  const events = stdout.trim().split("\n").map(JSON.parse);
  expect(events).toContainEqual(expect.objectContaining({ type: "output", stream: "stderr", text: "err\n" }));
  expect(events.slice(-3).map(({ type }) => type)).toEqual(["exit", "report", "result"]);
  expect(events.at(-1).exitCode).toBe(3);
});

test("the shell has a terminal with a size, Ctrl-C and job control, and ends with Apply?", async () => {
  const w = world();
  const screen = w.tty(undefined, ["shell"]);
  await screen.see("# ", "stty size\r");
  await screen.see("40 100");
  screen.child.terminal.resize(70, 20);
  screen.child.kill("SIGWINCH");
  screen.type("until stty size | grep '20 70'; do sleep 0.1; done; sh -c 'echo $((1+1))nd; exec sleep 60'\r");
  await screen.see("2nd", "\x1a");
  await screen.see("Stopped", "kill -9 %1; sh -c 'echo $((1+2))rd; exec sleep 60'\r");
  await screen.see("3rd", "\x03");
  await screen.see("# ", "echo $? >status; exit 5\r");
  await screen.see("Apply?", "y");
  expect([await screen.exit(), w.read("status")]).toEqual([5, "130\n"]);
});

test.each([
  ["a terminal", (line) => `exec -- '${line}'`],
  ["piped input", (line) => `exec -- '${line}' < <(echo piped)`],
  ["piped output", (line) => `exec -- '${line}' | cat`],
])("with %s, a host is asked about as it comes, and the keys then go to the command again", async (how, call) => {
  const { port } = serve(() => new Response("served\n"));
  const keys = how === "piped input" ? "</dev/tty" : "";
  const line = `curl -s host.docker.internal:${port}; read word ${keys}; echo "got $word" | tee a`;
  const w = world();
  const screen = w.tty(undefined, ["-c", `${BIN} ${call(line)}`], { bin: ["bash"] });
  await screen.see(`:${port}?`, "y");
  await screen.see("served", "typed\r");
  await screen.see("got typed");
  await screen.see("Apply?", "y");
  expect([await screen.exit(), w.read("a")]).toEqual([0, "got typed\n"]);
});

test("with piped output, Ctrl-D ends the command's input, and Apply? can still be answered", async () => {
  const w = world();
  const screen = w.tty(undefined, ["-c", `${BIN} exec -- 'echo ready; cat >a' | cat`], { bin: ["bash"] });
  await screen.see("ready", "typed\r\x04");
  await screen.see("Apply?", "y");
  expect([await screen.exit(), w.read("a")]).toEqual([0, "typed\n"]);
});

test.if(FULL)("on a terminal, the report names what a script has left running, and nothing of glovebox's", async () => {
  const screen = world({ "start.sh": "sleep 300 &\nsleep 0.1\n" }).tty(undefined, ["exec", "--", "sh", "start.sh"]);
  expect(await screen.exit()).toBe(0);
  expect(screen.text).toMatch(/Stopped +sleep 300\n/);
  expect(screen.text).not.toContain("infinity");
});

test.if(FULL)("the command leads its own process group, in the terminal's foreground", async () => {
  // timeout makes a group of its own, unless it leads one already.
  const line = `timeout 60 sh -c 'echo ready; read word; echo "got $word"; exec sleep 60'`;
  const screen = world().tty(undefined, ["exec", "--", line]);
  await screen.see("ready", "typed\r");
  await screen.see("got typed", "\x03");
  expect(await screen.exit()).toBe(130);
  expect((await exec(world(), "kill -- -$$")).code).toBe(143);
});

test("a command that suspends itself, as top does on Ctrl-Z, goes on", async () => {
  const line = "kill -STOP $$; kill -STOP 0; echo resumed; exec sleep 60";
  const screen = world().tty(undefined, ["exec", "--", line]);
  await screen.see("resumed", "\x03");
  expect(await screen.exit()).toBe(130);
});

test("a command that a signal ends has that status, and nothing is added to its output", async () => {
  const { code, stderr } = await exec(world(), "kill -KILL $$");
  expect([code, stderr]).toEqual([137, expect.not.stringContaining("Killed")]);
});

test("closing the terminal ends the shell, and its changes wait", async () => {
  const w = world();
  const screen = w.tty(undefined, ["shell"]);
  await screen.see("# ", "echo $((1+1))nd | tee a\r");
  await screen.see("2nd");
  await screen.see("# ");
  screen.child.terminal.close();
  await screen.exit();
  expect(await leftovers(screen.child.pid)).toEqual([]);
  expect((await w.cli("diff")).stdout).toContain("+2nd");
});

test.if(FULL)("the user's edits reach a shell that is open", async () => {
  const w = world({ a: "old\n" });
  const screen = w.tty(undefined, ["exec", "--mount=mirror", "--", "cat a; until grep new a; do sleep 0.1; done"]);
  await screen.see("old");
  w.write("a", "newer\n");
  await screen.see("newer");
  expect(await screen.exit()).toBe(0);
});

test("the modes that a program set are undone and set again, wherever its output was cut", () => {
  const modes = new Modes();
  for (const byte of Buffer.from("\x1b[?1049;1000h\x1b[?25l\x1b[>7u\x1b[?1000ltext")) modes.watch(Buffer.of(byte));
  expect(modes.undo).toBe("\x1b\\\x1b[<u\x1b[?1049l\x1b[?25h\x1b(B\x1b[m");
  expect(modes.redo).toBe("\x1b[?1049h\x1b[?25l\x1b[>7u");
});

test.each(["exec the plan", "shell out less", "prune dead code", "exec"])("`%s` gets the hint to quote", (line) => {
  expect(() => parse(line.split(" "))).toThrow("put a task in quotes");
});

test("only a subcommand that takes paths says where they go", () => {
  expect(() => parse(["undo", "--", "a"])).toThrow(/put a task in quotes\.$/);
  expect(() => parse(["apply", "a", "b"])).toThrow("paths after --");
});

test.if(FULL)("output that cannot be written makes exec fail, and its changes wait", async () => {
  const w = world({ a: "" });
  const bin = ["sh", "-c", 'exec "$0" "$@" >/dev/full', BIN];
  const { code, stderr } = await w.start(undefined, ["exec", "--yes", "--", "echo 1 >a; echo lost"], { bin }).done;
  expect([code, stderr]).toEqual([1, expect.stringContaining("output could not be written: ENOSPC")]);
  expect([w.read("a"), (await w.cli("diff")).stdout]).toEqual(["", expect.stringContaining("+1\n")]);
});

test.each(["exec ls -l", "exec node --version", "exec ls --help", "--yes exec python3 -c 1"])(
  "the flags of a command that lacks its -- are not taken for glovebox's: %s",
  (line) => expect(() => parse(line.split(" "))).toThrow("takes its command after --"),
);
