import { expect, test } from "bun:test";
import { findMentions } from "../conversation/mentions.ts";
import { world } from "./world.ts";

const FILES = ["a", "a.txt", "a b.txt", "it's.txt", "wow!", "資料.md", "x (1).txt", "t:12", "p/@s/i.ts", "src"];
const paths = (task) => [...findMentions(task, (path) => FILES.includes(path))].map(({ path }) => path);

test.each([
  ["see @'a b.txt' now", ["a b.txt"]],
  ['see @"a b.txt", now', ["a b.txt"]],
  ["see @“a b.txt”.", ["a b.txt"]],
  ["see @a\\ b.txt.", ["a b.txt"]],
  ["@x\\ \\(1\\).txt", ["x (1).txt"]],
  ["@'it'\\''s.txt' and @it\\'s.txt", ["it's.txt", "it's.txt"]],
  ["@it's.txt isn't @a.txt's twin", ["it's.txt", "a.txt"]],
  ["请看@a.txt，然后看@資料.md。好", ["a.txt", "資料.md"]],
  ["「@a.txt」と@資料.mdを見て", ["a.txt", "資料.md"]],
  ["¿@a.txt? «@a» @wow!؟ @src।", ["a.txt", "a", "wow!", "src"]],
  ["(@a.txt), `@a` **@src**", ["a.txt", "a", "src"]],
  ["@a,@a.txt @a", ["a", "a.txt"]],
  ["@p/@s/i.ts @t:12", ["p/@s/i.ts", "t:12"]],
  ["@a.bak, @src/gone.ts. @../gone", ["a.bak", "src/gone.ts", "../gone"]],
  ['me@a.txt josé@a https://x.org/@a "$@" @@ -1 +1 @@ @ a', []],
])("the paths in %j", (task, expected) => {
  expect(paths(task)).toEqual(expected);
});

test("a no-break space belongs to a path that was dragged in, and ends one that was typed", () => {
  const shot = "Shot at 1.02.03\u202fPM.png";
  const task = `@${shot.replaceAll(" ", "\\ ")} and @a.txt\u00a0too`;
  expect([...findMentions(task, (path) => path === shot)].map(({ path }) => path)).toEqual([shot, "a.txt"]);
});

test("a run of punctuation costs no more than its length", () => {
  const start = performance.now();
  expect(paths("@,".repeat(5000))).toEqual([]);
  expect(performance.now() - start).toBeLessThan(3000);
});

test("lines follow a path, quoted or not", () => {
  const found = [...findMentions("@a:3, @'a b.txt':10-40。", (path) => FILES.includes(path))];
  expect(found).toMatchObject([
    { path: "a", lines: [3, 3] },
    { path: "a b.txt", lines: [10, 40] },
  ]);
});

test("a column after the line is ignored", () => {
  const found = [...findMentions("@a:10:5: error, and (@a.txt:3:14)", (path) => FILES.includes(path))];
  expect(found).toMatchObject([
    { path: "a", lines: [10, 10] },
    { path: "a.txt", lines: [3, 3] },
  ]);
});

test("a file outside the project is attached, by ~ or by its whole path", async () => {
  const w = world({ "../notes.txt": "from home", "../my docs/b.txt": "dragged in" });
  const { requests } = await w.run([], [], { task: `see @~/notes.txt and @'${w.home}/my docs/b.txt'` });
  expect(requests[0].messages.at(-1).content).toMatch(/notes.txt">\nfrom home\n.*b.txt">\ndragged in\n/s);
});

test("each @path that is not attached gets a notice, and no secret outside the project is", async () => {
  const secrets = ["../other/.env", "../.ssh/config", "../.config/glovebox/notes", "../plain"];
  const w = world({ ...Object.fromEntries(secrets.map((path) => [path, "hunter2"])), "src/a": "1\n", bin: "\0\0\0" });
  w.sh("ln -s .ssh/config ../alias; ln -s plain ../id_rsa; ln -s ../plain out; mkfifo ../pipe");
  const task =
    "@~/other/.env @~/.ssh/config @~/alias @~/id_rsa @~/.config/glovebox/notes @out @gone. @src @bin @~/pipe";
  const { requests, stderr } = await w.run([], [], { task: `${task} @src/a:5 @src/a:2` });
  expect(requests[0].messages.at(-1).content).not.toContain("<file");
  for (const notice of [
    "@~/other/.env, @~/.ssh/config, @~/alias, @~/id_rsa are not attached: it may hold a secret",
    "notes is not attached: it is one of glovebox's own files",
    "@out is not attached: it links out of the project",
    "@gone is not attached: there is no such file",
    "@src is not attached: it is a folder",
    "@bin is not attached",
    "@~/pipe is not attached: it is not an ordinary file",
    "@src/a:5, @src/a:2 are not attached: the file has no such lines",
  ])
    expect(stderr).toContain(notice);
});
