// Names of one file stay so, and what glovebox does to one name is not taken for the user's edit of another.
import { expect, test } from "bun:test";
import { firstOf, world } from "./world.ts";

test("hard links that wait are still links after --continue", async () => {
  const w = world({ old: "1\n" });
  await w.run(["$ echo 1 >a; ln a b; ln old new"], ["--scratch"]);
  const { results } = await w.run(["$ echo 2 | tee -a a new >/dev/null; cat b old"], ["--continue", "--yes"]);
  expect(results.at(-1)).toStartWith("1\n2\n1\n2\n");
  expect(w.sh("stat -c %h a new; cat b old")).toBe("2\n2\n1\n2\n1\n2\n");
});

test.each(
  firstOf([
    ["ln a b", "rm b"],
    ["ln a b", "mv b c"],
    ["true", "ln a b"],
  ]),
)("on a live base, after `%s` and the agent's `%s`, the other name is no conflict", async (setUp, command) => {
  const w = world({ a: "x".repeat(2 ** 19) });
  w.sh(setUp);
  const { code, stderr } = await w.run([`$ ${command}`, "$ mv a moved"], ["--yes", "--mount", "live"]);
  expect([code, w.has("a"), w.has("moved")], stderr).toEqual([0, false, true]);
});
