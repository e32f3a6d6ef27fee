// SIGKILLs while installs are being kept.
import { expect, test } from "bun:test";
import { keptImages } from "../world.ts";
import { killDuring, watchedWorld } from "./kills.ts";

const TOOLS = "/usr/local/bin/tool{1..20}";

test("after a SIGKILL during --keep, the next run has all of the old installs or all of the new", async () => {
  const w = watchedWorld({ a: "" });
  const images = keptImages(w);
  let allowed = [""];
  const expectTools = (seen) => {
    expect(allowed).toContain(seen.trim());
    return seen.trim();
  };
  const look = `cat ${TOOLS} 2>/dev/null | uniq -c | xargs`;
  await killDuring("keep", w, async (round) => {
    const line = `echo "found:$(${look})."; for tool in ${TOOLS}; do echo ${round} >$tool; done; echo ${round} >a`;
    const screen = w.tty(undefined, ["exec", "--keep", "--yes", "--", line]);
    const hasEnded = () => screen.text.includes("Kept for this project");
    function check() {
      const old = expectTools(/found:(.*)\./.exec(screen.text)[1]);
      allowed = hasEnded() ? [`20 ${round}`] : [old, `20 ${round}`];
      expect(w.read("a")).toBe(`${round}\n`);
    }
    return { child: screen.child, hasBegun: () => screen.text.includes("Keeping the installs"), hasEnded, check };
  });
  expectTools((await w.cli("exec", "--", look)).stdout);
  expect(await images()).toHaveLength(1);
});
