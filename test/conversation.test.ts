import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { delta, sse } from "../scripts/endpoint.ts";
import { FULL, model, until, world } from "./world.ts";

/** Every call is followed by its result, and no result stands alone. */
function isValid({ messages }) {
  const open = [];
  for (const { role, tool_calls = [], tool_call_id } of messages) {
    if (role === "tool" ? open.shift() !== tool_call_id : open.length) return false;
    open.push(...tool_calls.map(({ id }) => id));
  }
  return !open.length && messages[0].role === "system";
}
const sizeOf = (body) => JSON.stringify(body).length;
const overflow = (tokens) =>
  Response.json({ error: { message: `This model's maximum context length is ${tokens} tokens.` } }, { status: 400 });

test("the first request in a 2,000-file repository is under 2,800 bytes", async () => {
  const w = world(
    Object.fromEntries(
      Array.from({ length: 2000 }, (_, n) => [`a-folder-with-quite-a-long-name-${n % 200}/f${n}.ts`, ""]),
    ),
    { git: true },
  );
  expect((await w.run([], ["--provider", "openrouter"])).seen[0].text.length).toBeLessThan(2800);
});

test("instructions come from the user, then from the project's root down to the current folder", async () => {
  const files = { "AGENTS.md": "\ufeffroot rule\r\n", "CLAUDE.md": "shadowed", "z/AGENTS.md": "elsewhere" };
  const w = world({ ...files, "a/CLAUDE.md": "a rule", "a/b/f": "" }, { git: true });
  w.config("AGENTS.md", "user rule");
  const { requests, seen } = await w.run([], [], { cwd: w.at("a/b") });
  expect(requests[0].messages[0].content).toMatch(/user rule.*AGENTS.md:\nroot rule\n.*a rule/s);
  expect(seen[0].text).not.toMatch(/shadowed|elsewhere/);
});

test("a skill is listed by its description, without its body", async () => {
  const skill = "\ufeff---\r\nname: ship\r\ndescription: Use when: releasing\r\n---\r\nThe body";
  const { seen } = await world({ ".agents/skills/ship/SKILL.md": skill }).run([]);
  expect(seen[0].text).toContain("- ship: Use when: releasing");
  expect(seen[0].text).not.toContain("The body");
});

test.if(FULL)("neither instructions nor a named file are read through a link out of the project", async () => {
  const w = world({ "../outside": "private" });
  w.sh("ln -s ../outside AGENTS.md");
  expect((await w.run([], [], { task: "see @AGENTS.md" })).seen[0].text).not.toContain("private");
});

test.if(FULL)("named files are found from the current folder, and attached in their order", async () => {
  const w = world({ "a/b/n o.txt": "spaced", "a/b/f": "1\n2\n3\n4\n" }, { git: true });
  const { requests } = await w.run([], [], { cwd: w.at("a/b"), task: 'see @f:2-3, @"n o.txt"; mail me@f' });
  expect(requests[0].messages[1].content).toMatch(
    /<file path="\S+\/project\/a\/b\/f" lines="2-3">\n2\n3\n<\/file>.*spaced\n<\/file>$/s,
  );
});

test("the model gets both ends of long piped input, and commands get all of it", async () => {
  const stdin = Buffer.from(Array.from({ length: 50_000 }, (_, n) => `line ${n}\n`).join(""));
  const { requests, results } = await world().run(["$ wc -l </tmp/glovebox/input"], [], { stdin });
  expect(requests[0].messages[1].content).toMatch(/line 0\n.*bytes omitted.*line 49999/s);
  expect(results[0]).toStartWith("50000\n");
});

const MANY = FULL ? 1000 : 200;
test(`${MANY} steps fit a 32,000-token window, with every request valid`, async () => {
  let [steps, summaries, last] = [0, 0, 0];
  const problems = [];
  const script = (body) => {
    if (!isValid(body) || sizeOf(body) / 4 > 32_000) problems.push(`step ${steps} is invalid or too long`);
    if (!body.tools) return `${body.model} summary ${++summaries}`;
    if (!body.messages.some(({ content }) => content === "the task")) problems.push(`step ${steps} lacks the task`);
    if (sizeOf(body) < last && sizeOf(body) > last / 2) problems.push(`step ${steps} did not halve`);
    last = sizeOf(body);
    return ++steps > MANY
      ? "done"
      : { run: [`seq ${steps} ${steps + 200} # ${"x".repeat(200)}`, ...(steps % 7 ? [] : ["seq 3000"])] };
  };
  const endpoint = model(script, () => Response.json({ data: [{ id: "m", max_model_len: 32_000 }] }));
  const ran = await world().start(endpoint, ["--max-steps", "2000", "--summary-model", "cheap", "the task"]).done;
  expect([ran.code, problems]).toEqual([0, []]);
  expect(endpoint.seen.at(-1).text).toContain(`cheap summary ${summaries}`);
});

test("an unknown summary model is blamed on its own setting", async () => {
  const script = (body, step) =>
    body.tools ? { run: `echo ${step}`, say: "word ".repeat(400) } : new Response("", { status: 404 });
  const { stderr } = await world().run(script, ["--context-window", "4096", "--summary-model", "typo"]);
  expect(stderr).toMatch(/does not know the model typo.*check --summary-model/);
});

test.if(FULL)(
  "on an overflow, old output goes first, and a context too full to summarise is still shortened",
  async () => {
    let steps = 0;
    const { code, requests } = await world().run((body) =>
      !body.tools || sizeOf(body) > 24_000
        ? overflow(6000)
        : ++steps > 25
          ? "done"
          : { run: [`seq ${steps} 1500`, `: ${"x".repeat(900)}`] },
    );
    expect([code, requests.every(isValid)]).toEqual([0, true]);
    const shortened = requests.findIndex((body, n) => n && sizeOf(body) < sizeOf(requests[n - 1]));
    expect(requests[shortened].messages.map(({ content }) => content)).toContain("[old output dropped]");
    expect(requests.some(({ tools }) => !tools)).toBe(true);
  },
);

test.if(FULL)("a long attachment leaves room for the summary and the newest result", async () => {
  const summary = "A fact. ".repeat(200);
  const script = (body, step) =>
    !body.tools ? summary : step > 6 ? "done" : { run: `seq ${step}0000 ${step}0900`, say: "I see. ".repeat(400) };
  const w = world({ "spec.md": "A line of the spec\n".repeat(3000) });
  const { requests } = await w.run(script, ["--context-window", "32000"], { task: "do @spec.md" });
  const shortened = requests[requests.findIndex(({ tools }) => !tools) + 1].messages;
  expect(shortened[2].content).toEndWith(summary);
  expect(shortened.at(-1).content).not.toContain("bytes omitted");
});

test.if(FULL)("--context-window is still kept to after a task that was far too long", async () => {
  const endpoint = model((body, step) => {
    if (!step) return Response.json({ error: { code: "context_length_exceeded" } }, { status: 400 });
    return !body.tools ? "summary" : step > 8 ? "Finished." : { run: `seq ${step}0000 ${step}0900` };
  });
  const screen = world({ "spec.md": "A line of the spec\n".repeat(3000) }).tty(endpoint, ["--context-window", "8000"]);
  await screen.task("do @spec.md");
  await screen.see("too long");
  await screen.task("do less");
  await screen.see("Finished.");
  await screen.task("/exit");
  await screen.exit();
  expect(Math.max(...endpoint.requests.slice(1).map(sizeOf)) / 4).toBeLessThan(8000);
});

test("the smallest --context-window is kept to", async () => {
  const script = (body, step) => (!body.tools ? "summary" : step > 12 ? "done" : { run: `seq ${step} 150` });
  const { requests } = await world().run(script, ["--context-window", "2048"]);
  expect(Math.max(...requests.map(sizeOf)) / 4).toBeLessThan(2048);
});

test("a task that cannot fit says so", async () => {
  const ran = await world().run(() => overflow(100));
  expect([ran.code, ran.requests.length]).toEqual([1, 1]);
  expect(ran.stderr).toContain("too long");
});

test("Ollama's small window is found out, said, and kept to", async () => {
  const first = sse({
    system_fingerprint: "fp_ollama",
    ...delta({ tool_calls: [{ function: { name: "bash", arguments: '{"command":"seq 1000"}' } }] }),
  });
  const script = (body, step) =>
    !body.tools ? "summary" : step > 8 ? "done" : step ? { run: `seq ${step} 1500` } : first;
  const endpoint = model(script, ({ url }) =>
    Response.json(url.endsWith("/api/ps") ? { models: [{ name: "m:latest", context_length: 4096 }] } : {}),
  );
  const ran = await world().run(endpoint, ["--model", "m"]);
  expect(ran.stderr).toContain("OLLAMA_CONTEXT_LENGTH");
  expect(ran.stderr).not.toContain("did not see all");
  expect(Math.max(...ran.requests.map(sizeOf)) / 4).toBeLessThan(4096);
});

test("the user is told once of requests that outgrew the window of a model that Ollama had yet to load", async () => {
  const endpoint = model(["$ true"], () =>
    Response.json({ models: endpoint.seen.length ? [{ name: "m", context_length: 4096 }] : [] }),
  );
  const ran = await world().run(endpoint, ["--provider", "ollama", "--model", "m"], { task: "word ".repeat(6000) });
  expect([ran.code, ran.stderr.match(/window is 4,096, so the model probably did not see all/g)?.length]).toEqual([
    0, 1,
  ]);
});

test.if(FULL).each([
  [32_768, 200_000],
  [16_384, 4000],
])("of Ollama's window of %d and a setting of %d, the smaller is kept to", async (context_length, setting) => {
  const script = (body, step) => (!body.tools ? "summary" : step > 8 ? "done" : { run: `seq ${step} 4000` });
  const endpoint = model(script, () => Response.json({ models: [{ name: "m", context_length }] }));
  const ran = await world().run(endpoint, ["--provider", "ollama", "--model", "m", "--context-window", `${setting}`]);
  expect(ran.code).toBe(0);
  expect(Math.max(...ran.requests.map(sizeOf)) / 4).toBeLessThan(Math.min(context_length, setting));
});

test.if(FULL)(
  "a conversation goes on after SIGKILL and a torn line, with its waiting changes back in the view",
  async () => {
    const w = world({ "d/a": "1" });
    const endpoint = model(["$ mv d e; echo 2 >b", { run: ["echo first", "sleep 99"] }]);
    const { child } = w.start(endpoint, ["remember me"]);
    const file = () => w.sh(`find ${w.state} -name history.jsonl`).trim();
    await until(() => endpoint.seen.length === 2 && fs.readFileSync(file(), "utf8").includes("first\\n"));
    child.kill("SIGKILL");
    await child.exited;
    fs.appendFileSync(file(), '{"message":{"role":"to');
    const [, id] = /^(\w{8}) .*\[2 waiting\] remember me\n$/.exec((await w.cli("list")).stdout);
    const ran = await w.run(["$ cat e/a b; ls"], ["--yes", "--resume", id]);
    expect([ran.code, isValid(ran.requests[0]), ran.results.at(-1)]).toEqual([0, true, "12\nb\ne\n[exit status 0]"]);
    expect(ran.requests[0].messages.at(-1).content).toMatch(/container is new.*back in it: b, e\/a/);
    expect(w.tree()).toEqual({ b: "644 2\n", e: "folder 755", "e/a": "644 1" });
  },
);

test.if(FULL)("--continue takes the conversation that was last active, not the last begun", async () => {
  const w = world();
  await w.run([], [], { task: "remember me" });
  const id = (await w.cli("list")).stdout.slice(0, 8);
  await w.run([]);
  await w.run([], ["--resume", id]);
  expect((await w.run([], ["--continue"])).requests[0].messages[1].content).toBe("remember me");
});

test.if(FULL)("all that is stored is private to the user", async () => {
  const w = world({ "d/a": "1" });
  await w.run(["$ mv d e; echo 2 >b"], [], { stdin: Buffer.from("input") });
  const readable = () => w.sh(`find ${w.state} ! -name lock -perm /077`);
  expect(readable()).toBe("");
  await w.run([], ["--continue", "--yes"]);
  expect(readable()).toBe("");
});

test("state from a later format is refused by name, not misread", async () => {
  const w = world();
  await w.run(["$ touch a"]);
  w.sh(`find ${w.state} -name '*.json*' | xargs sed -i 's/"format":2/"format":3/'`);
  for (const ran of [await w.cli("diff"), await w.run([], ["--continue"])])
    expect([ran.code, ran.stderr]).toEqual([1, expect.stringContaining("needs a newer glovebox")]);
});

test("a conversation, waiting changes and undo that were stored in format 1 still open", async () => {
  const w = world({ a: "applied\n", b: "moved\n" });
  const state = `${w.state}/projects/project-${Bun.SHA256.hash(w.root, "hex").slice(0, 12)}`;
  fs.cpSync(`${import.meta.dir}/format-1`, state, { recursive: true });
  await w.cli("undo", "--yes");
  const { requests } = await w.run([], ["--continue", "--yes"]);
  expect(requests[0].messages.map(({ content }) => content)).toEqual(
    expect.arrayContaining(["first", "Applied.", "Waiting."]),
  );
  expect(requests[0].messages.at(-1).content).toContain(`The project is now at ${w.root},`);
  expect(w.tree()).toEqual({ a: "644 old\n", c: "644 waiting\n", d: "644 moved\n" });
  w.write("AGENTS.md", "A new rule.");
  expect((await w.run([], ["--continue"])).requests[0].messages[0].content).toContain("A new rule.");
});

test.if(FULL)("no summary is asked for where the instructions alone fill the window", async () => {
  const w = world({ "AGENTS.md": "A rule. ".repeat(3000) });
  const { code, requests } = await w.run(
    ["$ echo 1", "$ echo 2", "$ echo 3", "$ seq 300"],
    ["--context-window", "4096"],
  );
  expect([code, requests.filter(({ tools }) => !tools)]).toEqual([0, []]);
});

test.if(FULL)("a named file is attached as the sandbox has it", async () => {
  const w = world({ a: "old", gone: "old" });
  await w.run(["$ echo new >a; echo made >b; rm gone"]);
  const { requests, stderr } = await w.run([], ["--continue"], { task: "see @a, @b and @gone" });
  expect(requests[0].messages.at(-1).content).toMatch(/a">\nnew\n.*b">\nmade\n<\/file>$/s);
  expect(stderr).toContain("@gone is not attached: its removal is waiting");
});
