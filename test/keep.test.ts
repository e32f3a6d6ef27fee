// `prune` is only ever given the ids or kinds of what these tests made: the engine may hold the user's own images.
import { expect, test } from "bun:test";
import { hostname } from "node:os";
import { join } from "node:path";
import { load } from "../common/state.ts";
import { findEngine } from "../sandbox/engine.ts";
import { Environment } from "../sandbox/environments.ts";
import { ensureImage } from "../sandbox/image.ts";
import { secretsAmong } from "../workspace/report.ts";
import { docker, FULL, keptImages, later, ROOT, world } from "./world.ts";

const install = (name) =>
  `printf '#!/bin/sh\\necho ${name} runs' >/usr/local/bin/${name}; chmod +x /usr/local/bin/${name}`;
const stored = async (w, ...args) =>
  (await w.cli("prune", "--json", ...args)).stdout
    .trim()
    .split("\n")
    .map(JSON.parse)
    .filter(({ type }) => type === "stored");
const ownOf = async (w, kind) => (await stored(w, kind)).filter(({ about }) => about.startsWith(w.root));

function project(files) {
  const w = world(files);
  return { ...w, images: keptImages(w), exec: (line, ...flags) => w.cli("exec", ...flags, "--", line) };
}

/** An image with a tag as glovebox gives them, as an earlier release would have left it. */
async function otherRelease(change) {
  const engine = await docker();
  const Image = await ensureImage(engine, { packages: [] }, () => {});
  const container = await engine.createContainer({
    Image,
    Cmd: ["sh", "-c", change],
    HostConfig: { NetworkMode: "none" },
  });
  const tag = crypto.randomUUID().replaceAll("-", "").slice(0, 16);
  await container.start().then(() => container.wait());
  await container.commit({ repo: "glovebox", tag }).finally(() => container.remove());
  later(() =>
    engine
      .getImage(`glovebox:${tag}`)
      .remove()
      .catch(() => {}),
  );
  return tag;
}

test("installs go with the container, even under --yes", async () => {
  const w = project();
  await w.exec(install("one"), "--yes");
  expect((await w.exec("one")).code).toBe(127);
});

test("--keep carries installs and removals to later runs, in one layer", async () => {
  const w = project();
  const layers = async () => {
    const [image, ...others] = await w.images();
    expect(others).toEqual([]);
    return (await (await docker()).getImage(image.Id).inspect()).RootFS.Layers.length;
  };
  await w.exec(`${install("one")}; ${install("gone")}; rm /usr/bin/xxd`, "--keep");
  const first = await layers();
  const second = await w.exec(`${install("two")}; rm /usr/local/bin/gone`, "--keep");
  expect(second.stderr).not.toContain("No longer kept");
  const [record] = new Bun.Glob("environments/*/environment.json").scanSync({ cwd: w.state, absolute: true });
  expect(load(record).names).toEqual(["one", "two"]);
  expect(await layers()).toBe(first);
  const next = await w.exec("one; two; command -v xxd gone");
  expect(next.stdout).toBe("one runs\ntwo runs\n");
  expect(next.stderr).toContain("Report: nothing changed");
});

test.if(FULL)("a kept folder can be moved, with a link left in its place", async () => {
  const w = project();
  await w.exec("mkdir -p /opt/tool/bin; echo one >/opt/tool/bin/a", "--keep");
  expect((await w.exec("mv /opt/tool /opt/tool-1; ln -s tool-1 /opt/tool", "--keep")).code).toBe(0);
  expect((await w.exec("readlink /opt/tool; cat /opt/tool/bin/a")).stdout).toBe("tool-1\none\n");
});

test.if(FULL)(
  "a keep with the home folder mounted leaves what was kept there, and takes no file of the user's",
  async () => {
    const w = project({ "../.toolrc": "the user's\n" });
    await w.exec("install -D /bin/echo ~/.local/bin/one; echo kept >~/.toolrc", "--keep");
    const line = `${install("two")}; install -D /bin/echo ~/.local/bin/three`;
    const mounted = await w.exec(line, "--keep", "--read", `${w.home}/.toolrc`);
    expect(mounted.stderr).toContain("covers these kept installs: one.");
    expect([mounted.code, mounted.stderr]).toEqual([1, expect.stringMatching(/Not kept, .*: three\./)]);
    const { stdout, stderr } = await w.exec("~/.local/bin/one runs; two; cat ~/.toolrc; rm ~/.toolrc");
    expect(stdout).toBe("runs\ntwo runs\nkept\n");
    expect(stderr).toContain(`D ${w.home}/.toolrc`);
  },
);

test.if(FULL)("a share that covers a kept install says so", async () => {
  const w = project({ "../go/a": "" });
  await w.exec(`${install("one")}; install -D /bin/echo ~/go/bin/lint`, "--keep");
  expect((await w.exec("true", "--share", `${w.home}/go`)).stderr).toContain("covers these kept installs: lint.");
});

test.if(FULL)("--keep fails over a venv that is made in a mounted home folder", async () => {
  const w = project();
  const args = ["exec", "--keep", "--", "python -m venv --without-pip ~/venv"];
  const { code, stderr } = await w.start(undefined, args, { cwd: w.home }).done;
  expect([code, stderr]).toEqual([1, expect.stringMatching(/Not kept, .*: venv\./)]);
});

test.if(FULL)("kept installs are copied between containers on an engine behind ssh", async () => {
  const w = project({ "../notes": "", "../bin/ssh": "#!/bin/sh\nDOCKER_HOST=$FAR exec docker system dial-stdio\n" });
  w.sh("chmod +x ../bin/ssh");
  const { DOCKER_HOST, PATH } = w.env;
  Object.assign(w.env, { FAR: DOCKER_HOST, DOCKER_HOST: "ssh://localhost", PATH: `${w.home}/bin:${PATH}` });
  // An archive that fits in the buffers would free its connection unread.
  await w.exec("head -c 20M /dev/urandom >~/.large", "--keep");
  expect((await w.exec(install("one"), "--keep", "--read", `${w.home}/notes`)).code).toBe(0);
});

test.if(FULL)("kept installs that go along into a share of the home folder are no news", async () => {
  const w = project();
  await w.exec("install -D /bin/echo ~/.local/bin/one; echo 1 | tee ~/.bashrc ~/.profile", "--keep");
  const screen = w.tty(["$ share ~", "$ ~/.local/bin/one runs; echo 2 >>~/.profile"], ["--scratch", "--keep", "go"]);
  await screen.see("Share ", "y");
  expect([await screen.exit(), screen.endpoint.results[1]]).toEqual([0, expect.stringMatching(/^runs/)]);
  expect(screen.text.match(/\b[AMD] \/.*/g)).toEqual([`M ${w.home}/.profile`]);
});

test.if(FULL).each([
  ["~", "~/.local/share/fonts"],
  ["~/.local/share/fonts", "~"],
])("installs in ~/.local stay when %s is shared and then %s", async (first, second) => {
  const w = project({ "../.local/share/fonts/a": "" });
  const script = ["$ install -D /bin/echo ~/.local/bin/one", `$ share ${second}`, "$ one runs"];
  const screen = w.tty(script, ["--keep", "--share", first, "go"]);
  await screen.see("Share ", "y");
  await screen.see("mounted from your machine: one.");
  expect([await screen.exit(), screen.endpoint.results[2]]).toEqual([1, expect.stringMatching(/^runs/)]);
});

test.if(FULL)("a file that glovebox edits is still known as the image's after a keep", async () => {
  const w = project();
  await w.exec(install("one"), "--keep");
  expect((await w.exec("echo >>/etc/passwd")).stderr).toContain("M /etc/passwd");
});

/** Runs glovebox as on a Mac with this host name. */
function asMac(w, HOST_NAME, ...args) {
  // No later run would take a mirror with this name for its own.
  later(async () => {
    const engine = await docker();
    const { Volumes } = await engine.listVolumes({ filters: { label: ["glovebox.mirror"] } });
    for (const { Name, Labels } of Volumes ?? [])
      if (Labels["glovebox.mirror"].startsWith(`${HOST_NAME} ${w.state}`)) await engine.getVolume(Name).remove();
  });
  const bin = [process.execPath, "--preload", join(ROOT, "test/renamed-host.ts"), join(ROOT, "index.ts")];
  return w.start(undefined, args, { bin, env: { HOST_NAME } }).done;
}

test.if(FULL)("kept installs outlive a change of a Mac's host name", async () => {
  const w = project();
  await w.exec(install("one"), "--keep");
  for (const name of [hostname(), "elsewhere.local"])
    expect((await asMac(w, name, "exec", "--", "one")).stdout).toBe("one runs\n");
});

test.if(FULL)("prune finds a mirror that was made under another host name", async () => {
  const w = project({ a: "" });
  await asMac(w, "elsewhere.local", "exec", "--mount=mirror", "--", "true");
  const [{ id }] = await ownOf(w, "mirrors");
  expect((await w.cli("prune", id, "--yes")).stderr).toContain("Removed 1 item");
});

test.if(FULL)("--fresh starts without what was kept", async () => {
  const w = project();
  await w.exec(`${install("one")}; rm /usr/bin/xxd`, "--keep");
  expect((await w.exec("command -v one xxd", "--fresh")).stdout).toBe("/usr/bin/xxd\n");
});

test.if(FULL)("--fresh --keep with nothing to keep says that the earlier installs stay", async () => {
  const w = project();
  await w.exec(install("one"), "--keep");
  const line = "touch /tmp/cache /var/log/a; npm ls -g; install -D /dev/null ~/.cache/go-build/a; mkdir ~/.config";
  expect((await w.exec(line, "--fresh", "--keep")).stderr).toContain("what was kept before stays");
});

test("a package in a temporary folder is reported, but not offered or named as kept", async () => {
  const record = (top, name) => `${top}/site-packages/${name}-1.0.dist-info/RECORD`;
  const line = [record("/tmp/venv", "brief"), record("~/venv", "lasting")].map(
    (path) => `install -D /dev/null ${path}`,
  );
  const screen = project().tty(undefined, ["exec", "--", line.join("; ")]);
  await screen.see("Keep for this project", "n");
  await screen.exit();
  expect(screen.text).toMatch(/pip: installed .*brief/);
  expect(screen.text).toContain("This run installed lasting.");
});

test.if(FULL)("the next run removes an image that a killed run had made and not recorded", async () => {
  const w = project();
  await w.exec(install("one"), "--keep");
  const [record] = new Bun.Glob("environments/*/environment.json").scanSync({ cwd: w.state, absolute: true });
  const bin = [process.execPath, "--preload", join(ROOT, "test/kill-at.ts"), join(ROOT, "index.ts")];
  const env = { KILL_AT: "1", KILL_ON: record };
  const killed = await w.start(undefined, ["exec", "--keep", "--", install("two")], { bin, env }).done;
  expect([killed.code, (await w.images()).length]).toEqual([137, 2]);
  expect((await w.exec("one; two")).stdout).toBe("one runs\n");
  expect(await w.images()).toHaveLength(1);
});

test.if(FULL)("a keep that replaces what another run kept meanwhile says so", async () => {
  const w = project();
  const slow = w.tty(undefined, ["exec", "--", `${install("one")}; echo ready; read`]);
  await slow.see("ready");
  await w.exec(install("two"), "--keep");
  slow.type("\r");
  await slow.see("replaces what was kept before");
  await slow.see("Keep for this project", "y");
  await slow.see("No longer kept, as this run did not start with them: two.");
  expect(await slow.exit()).toBe(0);
});

test.if(FULL)("a task on a terminal offers to keep what it installed, and the next model is told", async () => {
  const w = project();
  const screen = w.tty([`$ ${install("one")}`], ["the task"]);
  await screen.see("This run installed one.");
  await screen.see("Keep for this project", "y");
  expect(await screen.exit()).toBe(0);
  const { requests, results } = await w.run(["$ one"]);
  expect(JSON.stringify(requests[0])).toContain("kept from earlier runs: one.");
  expect(results[0]).toContain("one runs");
});

test("a chat makes the offer when it ends, and a no keeps nothing", async () => {
  const w = project();
  const screen = w.tty([], []);
  await screen.task(`!${install("one")}`);
  await screen.task("/exit");
  await screen.see("Keep for this project", "n");
  expect([await screen.exit(), await w.images()]).toEqual([0, []]);
});

test("a kept environment holds no passed variable, shared file or temporary file", async () => {
  const w = project({ a: "shared contents" });
  const line = `${install("one")}; echo "token=$TOKEN" >~/.toolrc; cp a /tmp/a`;
  const { stderr } = await w.exec(line, "--keep", "--env", "TOKEN=hunter2-value");
  expect(stderr).toContain(`value of a passed variable: ${w.home}/.toolrc`);
  const [{ Id }] = await w.images();
  const probe = `one; grep -rl 'hunter2\\|shared contents' /tmp /.glovebox /root /etc; env | grep hunter2`;
  expect(w.sh(`docker run --rm --network none --entrypoint sh ${Id} -c "${probe}; true"`)).toBe("one runs\n");
});

test("a passed word or path is no secret", () => {
  const variables = { NODE_ENV: "production", PREFIX: "/usr/local/lib", DB_PASS: "hunter2", DSN: "pg://me:x@db/a" };
  expect(secretsAmong(variables)).toEqual(["hunter2", "pg://me:x@db/a"]);
});

test("what an earlier release kept still runs, with this release's guest, after its image is pruned", async () => {
  const w = project();
  const old = await otherRelease("echo 'process.exit(1)' >/opt/glovebox/sandbox/guest/guest.ts");
  const state = process.env.XDG_STATE_HOME;
  process.env.XDG_STATE_HOME = join(w.state, "..");
  later(() => (state ? Object.assign(process.env, { XDG_STATE_HOME: state }) : delete process.env.XDG_STATE_HOME));
  const environment = new Environment(w.root, findEngine().address, { packages: [] });
  const archive = Buffer.from(await new Bun.Archive({ "usr/local/kept": "from before" }).bytes());
  await environment.keep(
    await docker(),
    `glovebox:${old}`,
    { names: ["kept"] },
    {
      removed: [],
      covered: [],
      send: (put) => put(archive),
    },
  );
  environment.release();
  expect((await w.cli("prune", old, "--yes")).code).toBe(0);
  expect((await w.exec("cat /usr/local/kept")).stdout).toBe("from before");
});

test.if(FULL)("an environment that has gone from the engine is reported, and the run goes on", async () => {
  const w = project();
  await w.exec(install("one"), "--keep");
  for (const { Id } of await w.images()) await (await docker()).getImage(Id).remove();
  const { code, stderr } = await w.exec("true");
  expect([code, stderr]).toEqual([0, expect.stringContaining("no longer on the engine")]);
});

test.if(FULL)("prune removes what is named, but nothing that a run uses and no waiting change", async () => {
  const w = project({ a: "1" });
  await w.exec(`${install("one")}; echo 2 >a`, "--keep", "--yes", "--mount=mirror");
  await w.exec("echo 3 >a");
  const items = (await Promise.all(["mirrors", "environments", "undo"].map((kind) => ownOf(w, kind)))).flat();
  expect(items.map(({ kind, bytes }) => [kind, bytes > 0])).toEqual([
    ["mirrors", true],
    ["environments", true],
    ["undo", true],
  ]);
  const ids = items.map(({ id }) => id);
  const shell = w.tty(undefined, ["shell", "--mount=mirror"]);
  await shell.see("# ");
  expect((await stored(w, ...ids, "--yes")).map(({ stays }) => stays)).toEqual(ids.map(() => "a run uses it"));
  shell.type("one; exit\r");
  await shell.see("one runs");
  await shell.exit();

  expect((await w.cli("prune", ...ids)).stderr).toContain("Nothing was removed");
  expect((await w.cli("prune", ...ids, "--yes")).stderr).toContain("Removed 3 items");
  expect(await w.images()).toEqual([]);
  expect((await stored(w)).filter(({ id }) => ids.includes(id))).toEqual([]);
  await w.cli("apply", "--yes");
  expect(w.read("a")).toBe("3\n");
});

test.if(FULL)("prune asks about each old image, and removes only the one picked", async () => {
  const tags = [await otherRelease("touch /1"), await otherRelease("touch /2")];
  const screen = world().tty(undefined, ["prune", ...tags]);
  await screen.see("Remove 2 old images", "e");
  await screen.see(`Remove ${tags[0]}`, "n");
  await screen.see(`Remove ${tags[1]}`, "y");
  expect(await screen.exit()).toBe(0);
  const left = (await (await docker()).listImages()).flatMap(({ RepoTags }) => RepoTags ?? []).join();
  expect(tags.map((tag) => left.includes(tag))).toEqual([true, false]);
});
