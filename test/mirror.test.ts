// The mirror is a cache: whatever becomes of it, commands see the project as it is.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { docker, FULL, firstOf, model, until, world } from "./world.ts";

const MIRROR = ["--mount", "mirror"];
const many = (text, count = 60) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`d/f${n}`, text]));
const output = async (w, command, flags = []) =>
  (await w.run([`$ ${command}`], [...MIRROR, ...flags])).results[0].replace(/\[exit status.*/s, "");

async function volumeOf(w) {
  const { Volumes } = await (await docker()).listVolumes({ filters: { label: ["glovebox.mirror"] } });
  return Volumes.find(({ Labels }) => Labels["glovebox.mirror"].includes(w.state));
}

/** Works on the volume as another user of the engine could. */
async function inVolume(w, command) {
  const engine = await docker();
  const Image = process.env.GLOVEBOX_BASE_IMAGE ?? "debian:trixie-slim";
  const HostConfig = { NetworkMode: "none", Binds: [`${(await volumeOf(w)).Name}:/m`] };
  const container = await engine.createContainer({ Image, Cmd: ["sh", "-ec", command], WorkingDir: "/m", HostConfig });
  await container.start();
  expect((await container.wait()).StatusCode).toBe(0);
  await container.remove();
}

test("a small difference is pushed through the view, and a large one refreshes the mirror", async () => {
  const w = world({ a: "1\n", gone: "", ...many("1\n") });
  await output(w, "true");
  w.sh("touch -r a ../t; echo 2 >a; touch -r ../t a; rm gone");
  expect(await output(w, "cat a /.glovebox/base/a; ls")).toBe("2\n1\na\nd\n");
  for (const [path, text] of Object.entries(many("2\n"))) w.write(path, text);
  expect(await output(w, "cd /.glovebox/base; cat a d/f9; ls")).toBe("2\n2\na\nd\n");
});

test("a dependency folder that has changed since the mirror was made is still one", async () => {
  const w = world({ "node_modules/a/i": "1\n" });
  await output(w, "true");
  w.write("node_modules/b/i", "2\n");
  expect(await output(w, "cat node_modules/*/i; touch node_modules/new", ["--yes"])).toBe("1\n2\n");
  expect(w.sh("ls node_modules")).toBe("a\nb\n");
});

test("a folder where the mirror has a link does not take on what that link leads to", async () => {
  const w = world({ "real/x/kept": "" });
  w.sh("ln -s real c");
  await output(w, "true");
  w.sh("rm c; mkdir c; touch c/x");
  await output(w, "rm c/x", ["--yes"]);
  expect(w.sh("find c real | sort")).toBe("c\nreal\nreal/x\nreal/x/kept\n");
});

test("no command can write to the mirror, and it holds no secret, even an unhidden one or one that was tracked", async () => {
  const w = world({ a: "", "old.key": "hunter2" }, { git: true });
  w.write(".env", "shown\n");
  const first = await output(w, "cat .env; ls -A /.glovebox/base; touch /.glovebox/base/a", ["--unhide", ".env"]);
  expect(first).toMatch(/^shown\n\.git\na\nold.key\n.*Read-only/);
  w.sh("git rm -q --cached old.key");
  expect(await output(w, "ls -A /.glovebox/base .")).toBe(".:\n.git\na\n\n/.glovebox/base:\n.git\na\n");
});

test.each(
  firstOf(
    [
      ["has a file changed", (w) => inVolume(w, "cp -p a /tmp/t; echo 9 >a; touch -r /tmp/t a")],
      ["has lost a file and gained one", (w) => inVolume(w, "rm d/f1; touch stray")],
      ["has been removed", async (w) => (await docker()).getVolume((await volumeOf(w)).Name).remove()],
      ["is half made", (w) => inVolume(w, "rm -r d; touch stray").then(() => w.sh(`rm ${w.state}/mirrors/*/manifest`))],
      ["has a damaged manifest", (w) => w.sh(`truncate -s 200 ${w.state}/mirrors/*/manifest`)],
    ],
    2,
  ),
)("a mirror that %s is made again", async (_, damage) => {
  const w = world({ a: "1\n", ...many("") });
  await output(w, "true");
  await damage(w);
  expect(await output(w, "cat a; ls; ls d | wc -l; cat /.glovebox/base/a")).toBe("1\na\nd\n60\n1\n");
});

test.if(FULL)(
  "a mirror that a run uses is not changed under it, and the next run sees the host all the same",
  async () => {
    const w = world({ "old.key": "hunter2", ...many("1\n") }, { git: true });
    const { promise, resolve } = Promise.withResolvers();
    const endpoint = model(["$ true", () => promise.then(() => "$ cat /.glovebox/base/d/f1")]);
    const { done } = w.start(endpoint, [...MIRROR, "go"]);
    await until(() => endpoint.seen.length === 2);
    for (const [path, text] of Object.entries(many("2\n"))) w.write(path, text);
    expect(await output(w, "cat d/f1 /.glovebox/base/d/f1")).toBe("2\n1\n");
    // The shared mirror holds what is now a secret, so this run gets one of its own.
    w.sh("git rm -q --cached old.key");
    expect(await output(w, "cat d/f1; ls /.glovebox/base")).toBe("2\nd\n");
    resolve();
    await done;
    expect(endpoint.results[1]).toStartWith("1\n");
  },
);

test.if(FULL)("a first copy shows its progress", async () => {
  const { stdout } = await world(many("", 4100)).run(["$ true"], [...MIRROR, "--json"]);
  expect(stdout).toContain("Copying the project into the sandbox: 4,000 of 4,101 files");
});

test.if(FULL)("a folder that was away while the mirror was made has its contents once it is back", async () => {
  // The copy reaches the deepest folder last.
  const w = world({ ...many("", 8100), "d/deep/a": "1\n" });
  const screen = w.tty(["$ true"], [...MIRROR, "--json", "go"]);
  await screen.see("Copying the project");
  fs.renameSync(w.at("d/deep"), w.at("../deep"));
  await screen.exit();
  fs.renameSync(w.at("../deep"), w.at("d/deep"));
  expect(await output(w, "cat d/deep/a")).toBe("1\n");
});

test("a folder that must be mirrored and is too large is refused, with its largest parts", async () => {
  const w = world({ "videos/note": "" });
  w.sh("truncate -s 9G videos/a");
  const { code, stderr } = await w.run(["$ true"], MIRROR);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/over the 8 GB.*largest: videos 9 GB/s)]);
});

test.if(FULL)("a mirror that has not been used for two weeks is removed by a later run", async () => {
  const w = world({ a: "" });
  await output(w, "true");
  const [id] = fs.readdirSync(`${w.state}/mirrors`);
  fs.utimesSync(`${w.state}/mirrors/${id}`, 0, Date.now() / 1000 - 15 * 86_400);
  await world({ a: "" }).run([() => until(async () => !(await volumeOf(w))).then(() => "done")]);
  expect(await volumeOf(w)).toBeUndefined();
});

test("a huge file that arrives during a run is left out and named, and the run goes on", async () => {
  const w = world({ a: "", ".venv/pyvenv.cfg": "" });
  const add = () => Bun.sleep(300).then(() => w.sh("truncate -s 20G big .venv/lib.so; touch small") || "$ ls");
  const { code, results } = await w.run(["$ true", add], MIRROR);
  const told = /^a\nsmall\n.*over 1 GB and new or changed: big, \.venv\/lib\.so\./s;
  expect([code, results[1]]).toEqual([0, expect.stringMatching(told)]);
});
