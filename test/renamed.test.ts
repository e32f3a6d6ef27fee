import { expect, test } from "bun:test";
import { existsSync, renameSync } from "node:fs";
import { followRename, markFolder } from "../changes/renamed.ts";
import { world } from "./world.ts";

test("the state follows a project that was renamed while a run was still saving to it", () => {
  const w = world();
  const project = (name) => ({ root: `${w.home}/${name}`, path: `${w.home}/${name}`, state: `${w.state}/${name}` });
  const [before, after] = [project("project"), project("renamed")];
  markFolder(before);
  renameSync(before.root, after.root);
  markFolder(before);
  followRename(after);
  expect([before.state, after.state].map(existsSync)).toEqual([false, true]);
});
