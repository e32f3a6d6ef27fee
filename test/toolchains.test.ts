import { expect, test } from "bun:test";
import { looksLikeDependencies } from "../changes/dependencies.ts";
import { installsFor, offerInstall } from "../workspace/install.ts";
import { findToolchains } from "../workspace/toolchains.ts";
import { bestMatch, wantedVersions } from "../workspace/versions.ts";
import { ENGINE, FULL, later, ROOT, world } from "./world.ts";

/** Puts a script at a path in the home folder. */
function program(w, path, script) {
  w.write(`../${path}`, `#!/bin/sh\n${script}\n`);
  w.sh(`chmod +x '../${path}'`);
}

test("a project's version files are read as people save them, and only versions come out", () => {
  const files = {
    ".nvmrc": "\ufeffv18\r\n",
    ".python-version": "# pinned\n3.12\n3.11\n",
    ".ruby-version": "$(reboot)",
    "rust-toolchain.toml": '[toolchain]\nchannel = "1.80"\n',
    "mise.toml": '[tools]\njava = ["21", "17"]\nzig = { version = "0.13" }',
    ".mise.toml": "[damaged",
    ".tool-versions": "golang 1.22.1 # comment\r\n",
    "package.json": '{"packageManager": "pnpm@9.1.0+sha512.abc"}',
    ".devcontainer.json": '{\n// "image": "old",\n"image": "python:3.12",\n}',
  };
  expect(wantedVersions((file) => files[file] ?? "").map(({ tool, version }) => `${tool} ${version}`)).toEqual([
    "node v18",
    "python 3.12",
    "rust 1.80",
    "java 21",
    "zig 0.13",
    "go 1.22.1",
    "pnpm 9.1.0",
    "image python:3.12",
  ]);
});

test.each([
  ["3.1", ["3.12.1", "3.1.9", "3.1.10"], "3.1.10"],
  ["18", ["v18.2.0", "v180.0.0"], "v18.2.0"],
  ["3.12", ["cpython-3.12.4-linux-x86_64-gnu"], "cpython-3.12.4-linux-x86_64-gnu"],
  ["stable", ["stable-x86_64-unknown-linux-gnu"], "stable-x86_64-unknown-linux-gnu"],
  ["3.13", ["3.12.1"], undefined],
  ["3.12", ["3.12.9", "cpython-3.12.1-linux-x86_64-gnu"], "3.12.9"],
  ["3.14", ["3.14.0rc1", "3.14.0", "3.14.0t", "3.14-dev"], "3.14.0"],
  ["3.13", ["cpython-3.13.1+freethreaded-linux", "cpython-3.13.1-linux"], "cpython-3.13.1-linux"],
  ["3.14", ["3.14.0rc1", "3.13.1"], "3.14.0rc1"],
])("version %s among %p is %p", (wanted, installed, best) => expect(bestMatch(installed, wanted)).toBe(best));

test("the project's version comes before the user's PATH, and that before a manager's default", () => {
  const w = world({ "../.tool-versions": "nodejs 16\nruby 3.3\n" });
  const bins = ["nodejs/16.0.0", "ruby/3.3.1"].map((name) => `.asdf/installs/${name}/bin`);
  bins.push(".nvm/versions/node/v20.1.0/bin", ".nvm/versions/node/v22.1.0/bin", ".sdkman/candidates/java/current/bin");
  w.sh(`cd ..; mkdir -p ${bins.join(" ")}`);
  const PATH = [w.root, ...bins.slice(3).map((bin) => `${w.home}/${bin}`)].join(":");
  const chosen = (wanted) =>
    findToolchains(wanted, w.home, { PATH })
      .onPath.filter(({ bin }) => bin.startsWith(w.home))
      .map(({ version }) => version);
  expect(chosen([])).toEqual(["v22.1.0", "current", "3.3.1"]);
  expect(chosen([{ tool: "node", version: "20" }])).toEqual(["v20.1.0", "current", "3.3.1"]);
});

/** The versions that are chosen from the home folder, where the user's PATH has none. */
const versionsOnPath = (w, wanted = []) =>
  findToolchains(wanted, w.home, {})
    .onPath.filter(({ bin }) => bin.startsWith(w.home))
    .map(({ version }) => version);

test("the defaults of nvm and SDKMAN count", () => {
  const w = world({ "../.nvm/alias/default": "20\n" });
  w.sh("cd ..; mkdir -p .nvm/versions/node/v{20,22}.1.0/bin .sdkman/candidates/java/21/bin");
  w.sh("ln -s 21 ../.sdkman/candidates/java/current");
  expect(versionsOnPath(w).sort()).toEqual(["current", "v20.1.0"]);
});

test.each(["", "/bin", "/uv-x86_64-unknown-linux-musl", "/uv_linux_amd64/bin"])(
  "a program that mise unpacked into VERSION%s is on PATH",
  (place) => {
    const bin = `.local/share/mise/installs/uv/0.9.1${place}`;
    const w = world({ [`../${bin}/uv`]: "" });
    const { onPath } = findToolchains([{ tool: "uv", version: "0.9" }], w.home, {});
    expect(onPath[0].bin).toBe(`${w.home}/${bin}`);
  },
);

test("a version that is a link to a folder that is not shown does not count", () => {
  const w = world();
  w.sh("cd ..; mkdir -p .cargo/bin .local/share/mise/installs/rust .rustup/toolchains/1.80.0-x86_64/bin");
  w.sh("ln -s ~/.cargo/bin ~/.local/share/mise/installs/rust/1.80.0");
  expect(versionsOnPath(w, [{ tool: "rust", version: "1.80.0" }])).toEqual(["1.80.0-x86_64"]);
});

test("a version's credentials are masked under both names of a manager's folder that is a link", () => {
  const w = world({ "../disk/versions/3.9.1/pip.conf": "index-url = https://me:SECRET@pip.test" });
  w.sh("ln -s disk ../.pyenv; ln -s 3.9.1 ../disk/versions/3.9");
  expect(findToolchains([], w.home, {}).masked.sort()).toEqual(
    [".pyenv", "disk"].map((name) => `${w.home}/${name}/versions/3.9.1/pip.conf`),
  );
});

test("a version's credentials are masked in the folder that mise unpacked it into", () => {
  const folder = ".local/share/mise/installs/maven/3.9.9/apache-maven-3.9.9";
  const w = world({ [`../${folder}/bin/mvn`]: "", [`../${folder}/conf/settings.xml`]: "<password>SECRET</password>" });
  expect(findToolchains([], w.home, {}).masked).toEqual([`${w.home}/${folder}/conf/settings.xml`]);
});

const testBorrowed = test.skipIf(ENGINE === "snapshot");

function withPython(files) {
  const w = world({ ".python-version": "3.9", ...files });
  program(w, ".pyenv/versions/3.9.1/bin/python", "echo mine");
  return w;
}

testBorrowed("the user's toolchains run, read-only", async () => {
  const { results } = await withPython().run(["$ python", "$ touch ~/.pyenv/versions/3.9.1/x"]);
  expect(results).toEqual(["mine\n[exit status 0]", expect.stringContaining("Read-only")]);
});

test.if(FULL && ENGINE !== "snapshot")("a toolchain still runs when a folder within it is shared", async () => {
  const lib = "../.pyenv/versions/3.9.1/lib";
  const w = withPython({ [`${lib}/a.py`]: "old\n", [`${lib}/../pip.conf`]: "password = SECRET" });
  const { results } = await w.run([`$ python; cat ${lib}/../pip.conf ${lib}/a.py`], ["--read", lib]);
  expect(results).toEqual(["mine\nold\n[exit status 0]"]);
});

testBorrowed("the credentials of a version and of its manager are not shown", async () => {
  const w = withPython({
    "../.pyenv/versions/3.9.1/pip.conf": "[global]\nindex-url = https://me:SECRET@pip.test",
    "../.pyenv/other": "SECRET",
    "../.nvm/.npmrc": "SECRET",
    "../.nvm/versions/node/v22.0.0/README": "",
  });
  const { results } = await w.run(["$ cat ~/.pyenv/versions/3.9.1/pip.conf; grep -rl SECRET ~ | wc -l"]);
  expect(results).toEqual(["0\n[exit status 0]"]);
});

testBorrowed("a toolchain's credentials stay hidden when its folder is shared", async () => {
  const settings = ".sdkman/candidates/maven/3.9.9/conf/settings.xml";
  const w = world({ [`../${settings}`]: "<password>madeup12345</password>" });
  const ran = await w.run([`$ cat ~/${settings}`], ["--read", "~/.sdkman"], { task: "why is madeup12345 refused?" });
  expect(JSON.stringify(ran.requests)).not.toContain("madeup12345");
  expect(ran.results[0]).toContain("No such file");
  expect(ran.stderr).toContain(`shows one): ${w.home}/${settings}.`);
});

test("a toolchain's credentials are known where it is not borrowed", () => {
  const settings = "candidates/maven/3.9.9/conf/settings.xml";
  const w = world({ [`../.sdkman/${settings}`]: "<password>madeup12345</password>" });
  const code = `import { toolchainsFor } from "${ROOT}/workspace/tool-setup.ts";
    const workspace = { project: { root: "/", start: "", empty: true }, folders: [] };
    console.log(JSON.stringify(toolchainsFor(workspace, { canBorrow: false })));`;
  const found = JSON.parse(Bun.spawnSync([process.execPath, "-e", code], { env: w.env }).stdout.toString());
  expect(found).toMatchObject({ folders: [], onPath: [], masked: [`${w.home}/.sdkman/${settings}`] });
});

testBorrowed("the image's Node.js stands in for one that cannot start, and the model is told once", async () => {
  const w = world();
  program(w, ".nvm/versions/node/v22.0.0/bin/node", "exit 127");
  const env = { PATH: `${w.env.PATH}:${w.home}/.nvm/versions/node/v22.0.0/bin` };
  expect((await w.run(["$ true", `$ node -p '"the image"'`], [], { env })).results).toEqual([
    expect.stringContaining("node v22.0.0 cannot start"),
    "the image\n[exit status 0]",
  ]);
});

testBorrowed("the model is told what is on PATH, and what the project asks for that is not", async () => {
  const { requests } = await withPython({ ".nvmrc": "18" }).run([]);
  expect(requests[0].messages[0].content).toMatch(/on PATH: python 3\.9\.1.*\n.*install: node 18 \(\.nvmrc\)/);
});

test.each([
  ["api/.venv", ".venv"],
  [".venv", "../.venv"],
])("from a folder of the project, the model is told of %s as %s", async (folder, name) => {
  const w = world({ "api/main.py": "" }, { git: true });
  w.write(`${folder}/pyvenv.cfg`, "home = /usr/bin\nversion = 3.11.2");
  const { requests } = await w.run([], [], { cwd: w.at("api") });
  expect(requests[0].messages[0].content).toContain(`\n${name} was made with a Python 3.11`);
});

test("the prompt gives the date where the user is", async () => {
  const timeZone = "Pacific/Kiritimati";
  const day = () => new Date().toLocaleDateString("en-US", { timeZone, month: "short", day: "2-digit" });
  const before = day();
  const { requests } = await world().run([], [], { env: { TZ: timeZone } });
  expect(requests[0].messages[0].content).toMatch(new RegExp(`Date: \\w+ (${before}|${day()}) \\d{4}\n`));
});

test("pnpm is pointed at the store that the host's install recorded", async () => {
  const w = world({ "node_modules/.modules.yaml": "storeDir: /data/pnpm store/v10\n" });
  const { results } = await w.run(['$ echo "$npm_config_store_dir,$pnpm_config_store_dir"']);
  expect(results[0]).toStartWith("/data/pnpm store,/data/pnpm store\n");
});

test("a CMake build folder is a cache, unless the sources are in it", () => {
  expect(looksLikeDependencies("/a/build", ["CMakeCache.txt", "Makefile"])).toBe(true);
  expect(looksLikeDependencies("/a/build", ["CMakeFiles"])).toBe(true);
  expect(looksLikeDependencies("/a/lib", ["CMakeCache.txt", "CMakeLists.txt"])).toBe(false);
  expect(looksLikeDependencies("/a/lib", ["CMakeFiles", "CMakeLists.txt"])).toBe(false);
});

test("a CMake build in an ordinary folder does not lose its subfolders", () => {
  expect(looksLikeDependencies("/a/build/src", ["CMakeFiles", "Makefile", "cmake_install.cmake"])).toBe(false);
});

test("a workspace gets one install, and only if its manifest was applied", () => {
  const w = world({ "bun.lock": "", "package.json": "", "p/a/package.json": "" });
  const commands = (applied) =>
    installsFor(["node_modules", "p/a/node_modules"].map(w.at), applied.map(w.at)).map(({ command }) => command);
  expect([commands(["p/a/package.json"]), commands(["p/a/index.js"])]).toEqual([["bun install"], []]);
});

test.each([
  ["its lock file alone", ["node_modules"], "package-lock.json", 1],
  ["another language's manifest", ["node_modules"], "pyproject.toml", 0],
  ["a manifest below another language's cache", ["__pycache__", "web/node_modules"], "web/package.json", 1],
])("npm's installs after %s", (_, installed, applied, count) => {
  const w = world({ "package.json": "", "package-lock.json": "", "web/package.json": "" });
  program(w, "bin/npm", "");
  const { PATH } = process.env;
  later(() => Object.assign(process.env, { PATH }));
  process.env.PATH = `${w.home}/bin`;
  expect(installsFor(installed.map(w.at), [w.at(applied)])).toHaveLength(count);
});

test("a project with Bun's older lock file is installed by Bun", () => {
  const w = world({ "bun.lockb": "", "package.json": "" });
  expect(installsFor([w.at("node_modules")], [w.at("package.json")])).toMatchObject([{ command: "bun install" }]);
});

test("pip's install runs the project's own Python", async () => {
  const w = world({ "requirements.txt": "" });
  program(w, "project/.venv/bin/python", 'echo "$@" >ran');
  const [install] = installsFor([w.at(".venv")], [w.at("requirements.txt")]);
  await offerInstall(install, "", { ask: async () => ({ choice: "yes" }), emit() {} });
  expect(w.read("ran")).toBe("-m pip install -r requirements.txt\n");
});

test("an environment that uv made is filled by uv", () => {
  const w = world({ "requirements.txt": "", ".venv/pyvenv.cfg": "home = /usr/bin\nuv = 0.9.0\n" });
  program(w, "bin/uv", "");
  const { PATH } = process.env;
  later(() => Object.assign(process.env, { PATH }));
  process.env.PATH = `${w.home}/bin`;
  expect(installsFor([w.at(".venv")], [w.at("requirements.txt")])[0].command).toStartWith("uv pip install");
});

test.if(FULL)("the install runs on the host on an explicit yes, and never on --yes", async () => {
  const w = world({ "package.json": "{}" });
  program(w, "bin/npm", 'echo "$@" >../ran');
  const env = { PATH: `${w.home}/bin:${w.env.PATH}` };
  const add = (name) => [`$ mkdir -p node_modules/${name}; echo '{"${name}": 1}' >package.json`];
  expect((await w.run(add("a"), ["--yes"], { env })).stderr).toContain("stays in the sandbox");
  expect(w.has("../ran")).toBe(false);
  const screen = w.tty(add("b"), ["--yes", "go"], { env });
  await screen.see("Run `npm install` on your machine, in the project?", "y");
  expect([await screen.exit(), w.read("../ran")]).toEqual([0, "install\n"]);
  expect(screen.text).not.toContain("stays in the sandbox");
});
