import { expect, test } from "bun:test";
import { docker, world } from "./world.ts";

test("installs outlive each new container that a share needs, are reported, and leave no image", async () => {
  const w = world({ "../one/a": "", "../two/a": "" });
  const script = ["one", "two"].map((name) => `$ echo ${name} >>/usr/local/installed; share ~/${name}`);
  const screen = w.tty([...script, "$ cat /usr/local/installed"], ["--scratch", "the task"]);
  for (const _ of script) await screen.see("[r]ead-only", "y");
  await screen.see("Report:\n  Elsewhere  A /usr/local/installed\n─");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.results.at(-1)).toStartWith("one\ntwo\n");
  const images = await (await docker()).listImages({ all: true, filters: { label: ["glovebox.owner"] } });
  expect(images.filter(({ Labels }) => Labels["glovebox.owner"].endsWith(` ${screen.child.pid}`))).toEqual([]);
});
