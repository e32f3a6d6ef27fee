import { expect, test } from "bun:test";
import { MARK } from "../common/redactor.ts";
import { FULL, tree, world } from "./world.ts";

const TOKEN = "tok_9fQ2xLm7Zr4Vb8Kd";
const ENV = `API_TOKEN=${TOKEN}\nDB_HOST=localhost\n`;
const MARKED = `${MARK} API_TOKEN]`;
/** Any piece of the token that is long enough to tell. */
const PIECE = /tok_9f|9fQ2x|xLm7Z|Zr4Vb|Vb8Kd/;

test("copies of a hidden name are hidden", async () => {
  const w = world({ "svc/.env": ENV, "svc/#.env#": ENV, "svc/.docker/config.json": "{}", "svc/a": "" });
  const { results } = await w.run(["$ tar c svc | tar t | sort"]);
  expect(results[0]).toStartWith("svc/\nsvc/.docker/\nsvc/a\n[exit");
});

test("the user is told of each secret once, also of one that comes later", async () => {
  const w = world({ "svc/.env": ENV, "svc/#.env#": ENV });
  const late = () => {
    w.write("server.key~", "");
    return "$ sleep 0.3";
  };
  const { stderr } = await w.run(["$ true", late, "$ true", "$ ls"]);
  for (const name of ["svc/.env", "svc/#.env#", "server.key~"]) expect(stderr.split(name)).toHaveLength(2);
});

test("the model is told once what a mark is", async () => {
  const { results } = await world({ ".env": ENV, log: TOKEN }).run(["$ cat log", "$ cat log"]);
  expect(results.map((result) => result.includes("never write a mark"))).toEqual([true, false]);
});

test.if(FULL)("a hidden file's value and a URL's password are in no request, event or stored file", async () => {
  const w = world({ "debug.log": `sent ${TOKEN} to localhost\n` }, { git: true });
  w.write("deep/er/.env", ENV);
  w.sh("git update-ref -m 'pull https://u:pa55w0rd@r.example/a' refs/heads/other HEAD");
  const slowly = "head -c 14 debug.log; sleep 0.2; tail -c +15 debug.log";
  const ran = await w.run(["$ cat debug.log; git reflog other", `$ ${slowly}`], ["--json"]);
  expect(ran.results[0]).toStartWith(`sent ${MARKED} to localhost\n`);
  expect(ran.results[0]).toContain(`https://u:${MARK} credential]@r.example/a`);
  for (const text of [JSON.stringify(ran.requests), ran.stdout, JSON.stringify(tree(w.state))]) {
    expect(text).not.toMatch(PIECE);
    expect(text).not.toContain("pa55w0rd");
  }
});

test.if(FULL)("a value is removed before the output cap can cut it", async () => {
  const w = world({ ".env": ENV, log: TOKEN.repeat(30_000) });
  const { results } = await w.run(["$ head -c 100000 log", "$ cat log"]);
  for (const result of results) expect(result).toContain("bytes omitted");
  expect(results.join()).not.toMatch(PIECE);
});

test.each([
  ["the task", {}, { task: `why is ${TOKEN} refused?` }],
  ["an attachment", { log: TOKEN.repeat(5000) }, { task: "read @log" }],
  ["piped input", {}, { stdin: Buffer.from(TOKEN.repeat(5000)) }],
  ["piped UTF-16", {}, { stdin: Buffer.from(`\ufeff${TOKEN}`, "utf16le") }],
  ["the instructions", { "AGENTS.md": `Use ${TOKEN}.` }, {}],
])("the first request holds no hidden value from %s", async (_, files, options) => {
  const w = world({ "a/b/c/.env": ENV, ...files });
  w.sh("seq 2100 | xargs touch");
  const request = JSON.stringify((await w.run([], [], options)).requests[0]);
  expect(request).toContain(MARKED);
  expect(request).not.toMatch(PIECE);
});

test.if(FULL)("what a secret's name leads to is hidden, by any kind of link, unless git tracks it", async () => {
  const w = world({ defaults: "tracked" }, { git: true });
  w.sh("ln -s a/settings tracked.env; git add tracked.env");
  for (const path of ["a/settings", "a/local", "keys/work", "server.key", "later"]) w.write(path, "private words");
  w.sh("ln -s a/local .env; ln -s keys .ssh; ln server.key hard; ln -s defaults other.env");
  const search = "$ grep -rlE 'private|tracked' --exclude-dir=.git | sort";
  const link = () => {
    w.sh("ln -s later .env.local; rm .env");
    return "$ sleep 0.3";
  };
  const ran = await w.run([search, link, "$ true", search], [], { task: "read @a/local and @hard" });
  expect(JSON.stringify(ran.requests)).not.toContain("private words");
  expect(ran.results[0]).toStartWith("defaults\nlater\n[exit");
  expect(ran.results[3]).toStartWith("a/local\ndefaults\n[exit");
});

test("a change that adds a mark needs an explicit yes, and one that keeps a mark does not", async () => {
  const w = world({ ".env": ENV, "app.conf": `token ${TOKEN}\n`, "notes.md": `${MARKED}\n` });
  const ran = await w.run([`$ echo 'token ${MARKED}' >app.conf; echo more >>notes.md`], ["--yes"]);
  expect([w.read("app.conf"), w.read("notes.md"), ran.code]).toEqual([`token ${TOKEN}\n`, `${MARKED}\nmore\n`, 4]);
  expect(ran.results[0]).toContain("it writes a redaction mark");
});

test("the values of an unhidden file are shown", async () => {
  const { results } = await world({ ".env": ENV }).run(["$ cat .env"], ["--unhide", ".env"]);
  expect(results[0]).toStartWith(ENV);
});

test.each([".envs/.local/.django", ".envs/.local", "~/project/.envs/.local/*"])(
  "--unhide %s shows a file deep in a hidden folder, and no other",
  async (glob) => {
    const w = world({ ".envs/.local/.django": ENV, ".envs/.production/.django": "private" });
    const { results } = await w.run(["$ cat .envs/.*/.django"], ["--unhide", glob]);
    expect(results[0]).toStartWith(`${ENV}[exit`);
  },
);

test("--unhide takes a path with brackets as it stands", async () => {
  const { results } = await world({ "app/[id]/.env": ENV }).run(["$ cat app/*/.env"], ["--unhide", "app/[id]/.env"]);
  expect(results[0]).toStartWith(ENV);
});

test("--unhide takes a full path in the project", async () => {
  const w = world({ ".env": ENV });
  expect((await w.run(["$ cat .env"], ["--unhide", w.at(".env")])).results[0]).toStartWith(ENV);
});

test.each(["../other", "~/link"])("--unhide takes the path by which a folder was shared: %s", async (folder) => {
  const w = world({ "../other/.env": ENV });
  w.sh("ln -s other ../link");
  const { results } = await w.run(["$ cat ../other/.env"], ["--read", folder, "--unhide", `${folder}/.env`]);
  expect(results[0]).toStartWith(ENV);
});

test.if(FULL)("a line typed during a task, and the user's own command, lose a hidden value", async () => {
  const screen = world({ ".env": ENV, log: TOKEN }).tty(["$ echo begun; sleep 1"], []);
  await screen.task("!cat log");
  await screen.task("go");
  await screen.see("│ begun", `try ${TOKEN}\r`);
  await screen.see("done");
  const said = screen.endpoint.requests.at(-1).messages.filter(({ role }) => role === "user");
  expect(said.map(({ content }) => content.includes(MARKED))).toEqual([true, true]);
  expect(JSON.stringify(screen.endpoint.requests)).not.toMatch(PIECE);
});

test.each([
  ["piped input", {}, { stdin: Buffer.from("it is mountain horse") }],
  ["a piped task", {}, { stdin: Buffer.from("it is mountain horse"), task: "--" }],
  ["the instructions", { "AGENTS.md": "Use mountain horse" }, {}],
  ["a skill", { ".agents/skills/a/SKILL.md": "---\ndescription: Use mountain horse\n---" }, {}],
])("a password of plain words is removed from %s", async (_, files, options) => {
  const w = world({ "a/b/c/.env": "PASSWORD=mountain horse\n", ...files });
  w.sh("cd a; seq 2100 | xargs touch");
  const { text } = (await w.run([], [], options)).seen[0];
  expect([text.includes(MARK), text.includes("mountain")]).toEqual([true, false]);
});

test("the values of a hidden file that PowerShell saved are known", async () => {
  const { results } = await world({ ".env": Buffer.from(`\ufeff${ENV}`, "utf16le"), log: TOKEN }).run(["$ cat log"]);
  expect(results[0]).toStartWith(MARKED);
});
