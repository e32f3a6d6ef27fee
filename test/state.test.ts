// How stored files are written.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { writeWhole } from "../common/state.ts";
import { world } from "./world.ts";

test("a write removes the drafts of dead runs, and no other file", () => {
  const dead = Bun.spawnSync(["true"]).pid;
  const others = [`b.draft-${process.ppid}`, `keys.json.${dead}`];
  const w = world(Object.fromEntries([...others, `c.draft-${dead}`].map((name) => [name, ""])));
  writeWhole(w.at("a"), "whole");
  expect([fs.readdirSync(w.root).sort(), w.read("a")]).toEqual([["a", ...others], "whole"]);
});
