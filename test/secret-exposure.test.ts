// Changes and logs that would give a hidden secret away.
import { expect, test } from "bun:test";
import { FULL, tree, world } from "./world.ts";

const TOKEN = "tok_9fQ2xLm7Zr4Vb8Kd";

test("rules that no longer ignore a secret need an explicit yes in a nested repository, and in info/exclude", async () => {
  const w = world({}, { git: true });
  w.sh("git init -q inner; echo .env | tee inner/.gitignore >.git/info/exclude; touch .env inner/.env");
  const edits = ["$ echo out >>.git/info/exclude", "$ echo out >inner/.gitignore", "$ echo out >.git/info/exclude"];
  const { stderr } = await w.run(edits, ["--yes"]);
  expect([".git/info/exclude", "inner/.gitignore"].map(w.read)).toEqual([".env\nout\n", ".env\n"]);
  for (const name of [".env", "inner/.env"]) expect(stderr).toContain(`git would no longer ignore ${name}`);
});

test("making git track a file in a hidden folder needs an explicit yes", async () => {
  const w = world({ a: "" }, { git: true });
  w.write(".aws/credentials", "private");
  const track = "$ git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:a),.aws/credentials";
  const { stderr } = await w.run([track], ["--yes"]);
  expect([w.sh("git ls-files"), stderr]).toEqual(["a\n", expect.stringContaining("track .aws/credentials")]);
});

test("the log of `exec` holds no hidden value from its command line", async () => {
  const w = world({ ".env": `API_TOKEN=${TOKEN}\n` });
  expect((await w.cli("exec", "--", "echo", TOKEN)).stdout).toBe(`${TOKEN}\n`);
  expect(JSON.stringify(tree(w.state))).not.toContain(TOKEN);
});

test("a mark's name is never itself a secret", async () => {
  const [key, url] = ["sk_test_4eC39HqLyjWDarjtT1zdp7dc", "https://pay.example/v1/charges"];
  const w = world({ ".bash_history": `curl -u ${key}: ${url}\n` });
  const { seen } = await w.run([], [], { task: `send ${key} to ${url}` });
  expect(seen[0].text).not.toContain(key);
});

test.if(FULL)("a repository of the whole home folder is searched only where the changed rules hold", async () => {
  const w = world({ ".gitignore": ".env\n", ".env": "A=1" });
  w.write("../elsewhere/.env", "A=1");
  w.write("../bin/git", `#!/bin/sh\n${Bun.which("git")} "$@" | tee -a ${w.home}/output`);
  w.sh("cd ..; git init -q; echo elsewhere >.gitignore; chmod +x bin/git");
  const { stderr } = await w.run(["$ : >.gitignore"], ["--yes"], { env: { PATH: `${w.home}/bin:${w.env.PATH}` } });
  expect(stderr).toContain("git would no longer ignore .env");
  expect(w.read("../output")).not.toContain("elsewhere/");
});
