// Which paths git would run. It needs no sandbox.
import { expect, test } from "bun:test";
import { Project } from "../changes/project.ts";
import { runByGit } from "../workspace/run-by-git.ts";
import { world } from "./world.ts";

/** Those of the names that are flagged. One that ends in "@" is made a link. */
function flagged(setUp, names) {
  const w = world({}, { git: true });
  w.sh(setUp);
  const change = (name) => ({
    path: w.at(name.replace("@", "")),
    after: { kind: name.endsWith("@") ? "link" : "file" },
  });
  const isRun = runByGit(new Project(w.root), names.map(change));
  return names.filter((name) => isRun(change(name)));
}

test("a value or a command's name is no file of the project, but what a command is given may be", () => {
  const setUp = "git config alias.l 'log --graph'; git config alias.c '!sh check.sh'; git config core.pager ./pager";
  expect(flagged(setUp, ["0", "true", "log", "sh", "check.sh", "pager"])).toEqual(["check.sh", "pager"]);
});

test("a hook's link counts before its target exists, and so does each link on the way", () => {
  const setUp = "ln -s ../../first .git/hooks/pre-commit; ln -s scripts/check first";
  const names = ["first@", "scripts@", "scripts/check"];
  expect(flagged(setUp, [...names, "scripts/other"])).toEqual(names);
});

test("a link above the hooks' folder counts, and so does another case of its name", () => {
  const names = ["tools@", "Tools/HOOKS/pre-commit"];
  expect(flagged("git config core.hooksPath tools/hooks", [...names, "tools/other"])).toEqual(names);
});

test("a loop of links ends", () => {
  expect(flagged("ln -s b a; ln -s a b; git config core.hooksPath a", ["b@", "c"])).toEqual(["b@"]);
});

test("a branch in an alias is no file of the project, but a script in one is", () => {
  const setUp =
    "git config alias.m 'checkout main'; git config alias.c '!sh check'; git config alias.b 'bisect run t.sh'";
  expect(flagged(setUp, ["main", "check", "t.sh"])).toEqual(["check", "t.sh"]);
});

test("a word in a shell alias is no script unless it is named like one, or there is an interpreter to run it", () => {
  const setUp = `git config alias.d '!git add README.md && make test'; git config alias.p '!uv run tool.py'
    git config alias.c '!bash -o pipefail check'; git config alias.r '!./release'; git config core.pager 'tsx pager'`;
  const run = ["tool.py", "check", "release", "pager"];
  expect(flagged(setUp, ["README.md", "test", ...run])).toEqual(run);
});
