// What a model needs in order to work on the user's machine without knowing it.
import { expect, test } from "bun:test";
import { withoutCredentials } from "../sandbox/network/credentials.ts";
import { gitMirrors } from "../sandbox/network/registries.ts";
import { findEnvironment } from "../workspace/virtual-environment.ts";
import { ENGINE, FULL, serve, world } from "./world.ts";

test.each([
  "https://dl.cloudsmith.test/%/acme/repo/python/simple/",
  "sparse+https://a.test/%",
  "https://a.test/simple https://b.test/t/%/x,direct",
])("a token in the path of %s is withheld", (url) => {
  const tokens = [
    "q7ZkP2xLm9RtVb4N",
    "qHZkPwxLmeRtVbaN",
    "3f2a9c1e-77b4-4d0a-9e21-c5d8f0ab6e43",
    "1aB2c3-Xy_9zQw8ErT5u",
  ];
  for (const token of tokens)
    expect(withoutCredentials(url.replace("%", token))).toBe(url.replace("%", "TOKEN-WITHHELD-BY-GLOVEBOX"));
});

test.each([
  "https://acme.jfrog.test/artifactory/api/npm/npm-virtual-prod2/",
  "https://gitlab.test/api/v4/projects/48213377/packages/pypi/simple",
  "https://pkgs.test/MyCompany/_packaging/Shared%20Feed@Release/npm/registry/",
  "https://download.test/whl/rocm6.2.4 https://devpi.test/root/pypi/+simple/",
  "https://a1b2c3d4e5f6.test,https://proxy.golang.test|direct",
])("%s holds no token", (url) => expect(withoutCredentials(url)).toBe(url));

test("a rewrite of git's whose prefix holds a token stays outside", () => {
  expect(gitMirrors([["url.https://a.test/.insteadof", "https://b.test/q7ZkP2xLm9RtVb4N/"]])).toEqual([]);
});

test("a virtual environment works only if the sandbox shows its interpreter", () => {
  const find = (text) => findEnvironment((file) => (file === "venv/pyvenv.cfg" ? text : ""), ["/py"]);
  expect(find("home = /py/3/bin\r\nversion_info = 3.12.1\r\n")).toEqual({ name: "venv", version: "3.12", works: true });
  expect(find("home = /usr/bin\nversion = 3.11.2")).toEqual({ name: "venv", version: "3.11", works: false });
  expect(find("")).toBeUndefined();
});

test("the prompt names the tools that a project needs, and an environment that may not work", async () => {
  const w = world({
    "pnpm-lock.yaml": "",
    "node_modules/.modules.yaml": "packageManager: pnpm@9.15.0\n",
    "uv.lock": "",
    ".venv/pyvenv.cfg": "home = /usr/bin\nversion = 3.11.2\n",
  });
  const prompt = (await w.run([])).requests[0].messages[0].content;
  expect(prompt).toContain("install: pnpm 9.15.0 (node_modules/.modules.yaml), uv (uv.lock)\n");
  expect(prompt).toContain(".venv was made with a Python 3.11 outside the sandbox");
});

test.if(FULL)(
  "under a read-only home folder, tools have their caches and toolchains, and the user's files never change",
  async () => {
    const w = world({
      ".python-version": "3.9",
      "../docs/d": "old\n",
      "../.pyenv/versions/3.9.1/bin/python": "#!/bin/sh\necho mine",
    });
    w.sh("chmod +x ../.pyenv/versions/3.9.1/bin/python");
    const run = [
      "mkdir -p ~/.cache/x ~/.npm $GOPATH/pkg && touch ~/.cache/x/a ~/.npm/b $GOPATH/pkg/c",
      "echo new >~/docs/d; touch ~/docs/e",
      "python",
    ];
    const { results, code } = await w.run([{ run }], ["--yes", "--read", "~"]);
    expect(results[0]).toBe("[exit status 0]");
    expect(results.join()).toContain("shared read-only");
    if (ENGINE !== "snapshot") expect(results[2]).toStartWith("mine\n");
    expect([code, w.read("../docs/d"), w.has("../docs/e"), w.has("../.npm")]).toEqual([4, "old\n", false, false]);
  },
);

test.if(FULL)("a refused connection to localhost leads the model to the user's server, in one question", async () => {
  const { port } = serve(() => new Response("mine"));
  const test = `$ python -c 'import urllib.request as r; print(r.urlopen("http://localhost:${port}").read().decode())'`;
  const screen = world().tty([test, `$ curl -m5 host.docker.internal:${port}`, test], ["task"]);
  await screen.see(`Allow host.docker.internal:${port}?`, "y");
  await screen.exit();
  expect(screen.endpoint.results).toEqual([
    expect.stringContaining("`curl -m5 host.docker.internal:PORT` asks them"),
    expect.stringContaining(`localhost:${port} now leads to the user's own server`),
    "mine\n[exit status 0]",
  ]);
});

test.if(FULL)("nothing is moved or removed from a read-only home folder, by a task or by apply", async () => {
  const w = world({ "../docs/a": "a\n", "../docs/b": "b\n", "../out/c": "c\n", "../old/d": "d\n" });
  const run = ["mv ~/docs/a .", "mv ~/docs/b ~/out/", "mv ~/out/c ~/docs/", "mv ~/old ~/out/", "chmod 700 ~/docs"];
  await w.run([{ run }], ["--yes", "--read", "~", "--share", "~/out"]);
  expect((await w.cli("apply", "--yes")).stderr).toContain("shared read-only");
  expect(w.sh("cd ..; cat docs/* old/*; stat -c %a docs")).toBe("a\nb\nd\n755\n");
  expect(w.sh("cd ..; cat $(find docs out -name c)")).toBe("c\n");
});

test("a login shell keeps the sandbox's PATH", async () => {
  const { results } = await world().run([`$ [ "$(bash -lc 'echo $PATH')" = "$PATH" ] && bash -lc 'type -P share'`]);
  expect(results[0]).toStartWith("/opt/glovebox/bin/share\n");
});
