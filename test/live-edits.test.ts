// A live base cannot be mounted afresh under a running command, so the host may change beneath it.
import { expect, test } from "bun:test";
import { MARK } from "../common/redactor.ts";
import { ENGINE, world } from "./world.ts";

const live = test.skipIf(ENGINE === "mirror");

/** Runs `before`, then `onHost` on the host, then `after`, all during one `exec`. */
async function execAround(w, before, onHost, after) {
  const line = `${before}; echo ready; read; ${after}`;
  const screen = w.tty(undefined, ["exec", "--yes", "--mount", "live", "--", line]);
  await screen.see("ready\n");
  w.sh(onHost);
  screen.type("\r");
  return { code: await screen.exit(), text: screen.text };
}

live("a secret that is made during an exec is not saved in its log", async () => {
  const w = world({ a: "" });
  await execAround(w, "true", "echo PASSWORD=mountainhorse >.env", "cat .env");
  expect((await w.cli("log")).stdout).toContain(`PASSWORD=${MARK} PASSWORD]`);
});

live("a file that both sides write during an exec keeps the user's version", async () => {
  const w = world({ a: "old\n" });
  await execAround(w, "cat a", "echo user >b; mv b a; echo user >new", "echo exec >>a; echo exec >new");
  expect([w.read("a"), w.read("new")]).toEqual(["user\n", "user\n"]);
});

const REPLACE_FOLDER = "mv d old; mkdir d; mv old/sub d";

/** The guest looks up the oldest and the newest file when it starts, so those are not in the folder. */
function worldWithFolder() {
  const w = world({ oldest: "" });
  w.sh("sleep .02; mkdir -p d/sub; echo g >d/sub/g; sleep .02; echo >newest");
  return w;
}

live("what the view lacks since the user replaced its folder during an exec is not removed", async () => {
  const w = worldWithFolder();
  const { text } = await execAround(w, "cd d", REPLACE_FOLDER, "echo >new");
  expect(w.has("d/sub/g"), text).toBe(true);
});

live("what the view lacks since the user replaced its folder under a job is not removed", async () => {
  const w = worldWithFolder();
  const replace = async () => {
    w.sh(REPLACE_FOLDER);
    await Bun.sleep(300);
    return "$ true";
  };
  const job = "$ (cd d; while ls | grep -q sub; do sleep .01; done; touch new; sleep 99) &";
  const { stderr } = await w.run([job, replace], ["--yes", "--mount", "live"]);
  expect(w.has("d/sub/g"), stderr).toBe(true);
});

live("a job that writes in a dependency folder loses nothing to a scan", async () => {
  const w = world({ "node_modules/lock": "a\n", a: "" });
  const install =
    "cd node_modules; echo b >>lock; until [ -e /tmp/go ]; do sleep .01; done; echo c >>lock; touch /tmp/done";
  const finish = "$ touch /tmp/go; until [ -e /tmp/done ]; do sleep .01; done; cat node_modules/lock";
  const { results } = await w.run(
    [`$ (${install}) & until grep -q b node_modules/lock; do :; done`, finish],
    ["--mount", "live"],
  );
  expect(results[1]).toStartWith("a\nb\nc\n");
});

live("a folder of the user's is not taken for the copy of a dependency folder", async () => {
  const w = world({ "node_modules/lock": "a\n", "node_modules.copy/mine": "mine" });
  const { results } = await w.run(
    ["$ echo b >>node_modules/lock", "$ touch x; cat node_modules/lock"],
    ["--yes", "--mount", "live"],
  );
  expect([results[1], w.has("node_modules.copy/mine")]).toEqual(["a\nb\n[exit status 0]", true]);
});
