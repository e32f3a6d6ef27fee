// A temporary project with its own state and config, and ways to run the real command in it.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { connect, findEngine } from "../sandbox/engine.ts";
import { serveScript } from "../scripts/endpoint.ts";

export const ROOT = join(import.meta.dir, "..");
export const BIN = join(ROOT, "dist/glovebox");
/** Set by scripts/engine-matrix: "rootless", or "mirror" where no folder can be mounted live. */
export const { ENGINE } = process.env;
/** Whether the tests' projects are mounted live, however small they are. */
export const LIVE = process.env.GLOVEBOX_MOUNT === "live";
/** With FULL=1, the slowest tests run too, and long ones at their full length. Without it, CI stays under ten minutes. */
export const FULL = !!process.env.FULL;
/** For a table of slow cases of one rule. Only FULL=1 runs them all. */
export const firstOf = (cases, count = 1) => (FULL ? cases : cases.slice(0, count));
export const isRoot = process.getuid() === 0;

const top = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "glovebox-test-")));
fs.chmodSync(top, 0o755);
const tasks = [];
export const later = (task) => tasks.push(task);
export async function cleanUp() {
  for (const task of tasks.splice(0).reverse()) await task();
}
export function removeAll() {
  if (!isRoot) Bun.spawnSync(["chmod", "-R", "u+rwX", top]);
  fs.rmSync(top, { recursive: true, force: true });
}

export const docker = () => connect(findEngine());

/** The containers and volumes of the run with this process id. */
export async function leftovers(pid) {
  const engine = await docker();
  const all = [...(await engine.listContainers({ all: true })), ...((await engine.listVolumes()).Volumes ?? [])];
  return all.filter(({ Labels }) => Labels?.["glovebox.owner"]?.endsWith(` ${pid}`));
}

/** Gives a function that lists the images of a world's kept environments. They are removed after the test. */
export function keptImages({ state }) {
  const folder = join(state, "environments");
  const images = async () => {
    const all = await (await docker()).listImages({ filters: { label: ["glovebox.environment"] } });
    return all.filter(({ Labels }) => Labels["glovebox.environment"].includes(folder));
  };
  later(async () => {
    const ids = fs.existsSync(folder) ? fs.readdirSync(folder) : [];
    const foundations = ids.map((id) => `glovebox-environment:${id}-foundation`);
    const engine = await docker();
    // Removing an image shows the one below it.
    for (let left = await images(); left.length; left = await images())
      for (const { Id } of left) await engine.getImage(Id).remove({ force: true });
    await Promise.allSettled(foundations.map((name) => engine.getImage(name).remove()));
  });
  return images;
}

export async function until(condition, what = condition.toString(), ms = Number(process.env.PATIENCE_MS ?? 60_000)) {
  for (const deadline = Date.now() + ms; !(await condition()); await Bun.sleep(5)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${typeof what === "function" ? what() : what}`);
  }
}

export function serve(fetch, options = {}) {
  const server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch, ...options });
  later(() => server.stop(true));
  return server;
}

/** Every path with its kind, mode and contents. */
export function tree(root, folder = Buffer.from(root)) {
  return Object.fromEntries(
    fs.readdirSync(folder, "buffer").flatMap((name) => {
      const path = Buffer.concat([folder, Buffer.from("/"), name]);
      const [key, stats] = [path.subarray(Buffer.byteLength(root) + 1).toString("latin1"), fs.lstatSync(path)];
      const mode = (stats.mode & 0o7777).toString(8);
      if (key === ".git") return [];
      if (stats.isDirectory()) return [[key, `folder ${mode}`], ...Object.entries(tree(root, path))];
      return [
        [key, stats.isSymbolicLink() ? `link ${fs.readlinkSync(path)}` : `${mode} ${fs.readFileSync(path, "latin1")}`],
      ];
    }),
  );
}

/** A list is played in order: "$ cmd" runs a command, a function is called first, and "done" follows the end. */
export function model(script, get) {
  const play = async (body, step) => {
    const next = script[step] ?? "done";
    const reply = typeof next === "function" ? await next(body) : next;
    return typeof reply === "string" && reply.startsWith("$ ") ? { run: reply.slice(2) } : reply;
  };
  const endpoint = serveScript(Array.isArray(script) ? play : script, get);
  later(endpoint.stop);
  return {
    ...endpoint,
    get requests() {
      return endpoint.seen.map(({ text }) => JSON.parse(text));
    },
    get results() {
      return this.requests.at(-1).messages?.flatMap(({ role, content }) => (role === "tool" ? content : []));
    },
  };
}

export function world(files = {}, { git = false, name = "project" } = {}) {
  const home = fs.mkdtempSync(join(top, "w"));
  fs.chmodSync(home, 0o755);
  const root = join(home, name);
  fs.mkdirSync(root);
  // A mirror whose folder on the host has gone is removed by a later run.
  later(() => fs.rmSync(join(self.state, "mirrors"), { recursive: true, force: true }));
  const passed = Object.entries(process.env).filter(([name]) =>
    /^(PATH|DOCKER_.*|GLOVEBOX_(BASE|BUN|BUILD)_.*|GLOVEBOX_MOUNT)$/.test(name),
  );
  const env = {
    DOCKER_HOST: findEngine().address,
    ...Object.fromEntries(passed),
    HOME: home,
    TERM: "xterm",
    LANG: "C.UTF-8",
  };
  const at = (path) => join(root, path);
  const args = (endpoint, rest) => (endpoint ? ["--base-url", endpoint.url, ...rest] : rest);
  const self = {
    home,
    root,
    env,
    at,
    state: join(home, ".local/state/glovebox"),
    read: (path) => fs.readFileSync(at(path), "utf8"),
    has: (path) => !!fs.lstatSync(at(path), { throwIfNoEntry: false }),
    tree: () => tree(root),
    write(path, text) {
      fs.mkdirSync(dirname(at(path)), { recursive: true });
      fs.writeFileSync(at(path), text);
    },
    config: (name, text) => self.write(`../.config/glovebox/${name}`, text),
    sh(command) {
      const { stdout, stderr, success } = Bun.spawnSync(["bash", "-ec", command], { cwd: root, env });
      if (!success) throw new Error(`${command}: ${stderr}`);
      return stdout.toString();
    },
    /** With no terminal. */
    start(endpoint, rest, { bin = [BIN], stdin = "ignore", ...options } = {}) {
      const child = Bun.spawn([...bin, ...args(endpoint, rest)], {
        cwd: root,
        detached: true,
        stdin,
        stderr: "pipe",
        ...options,
        env: { ...env, ...options.env },
      });
      later(() => child.kill("SIGKILL"));
      const done = Promise.all([child.exited, child.stdout.text(), child.stderr.text()]);
      return { child, done: done.then(([code, stdout, stderr]) => ({ code, stdout, stderr, pid: child.pid })) };
    },
    cli: (...rest) => self.start(undefined, rest).done,
    async run(script, rest = [], options = {}) {
      const endpoint = script.url ? script : model(script);
      const ran = await self.start(endpoint, [...rest, options.task ?? "the task"], options).done;
      const { requests } = endpoint;
      return { ...ran, requests, results: requests.length ? endpoint.results : [], seen: endpoint.seen };
    },
    /** On a pseudo-terminal. */
    tty(script, rest = [], { bin = [BIN], cols = 100, ...options } = {}) {
      const endpoint = script && (script.url ? script : model(script));
      const decoder = new TextDecoder();
      let from = 0;
      const data = (_, bytes) => {
        screen.raw += decoder.decode(bytes, { stream: true });
      };
      const child = Bun.spawn([...bin, ...args(endpoint, rest)], {
        cwd: root,
        ...options,
        env: { ...env, ...options.env },
        terminal: { cols, rows: 40, data },
      });
      later(() => child.kill("SIGKILL"));
      const screen = {
        child,
        endpoint,
        raw: "",
        get text() {
          return Bun.stripANSI(this.raw).replaceAll("\r\n", "\n");
        },
        type: (keys) => child.terminal.write(keys),
        /** Types as a person does, one key at a time. */
        async typeSlowly(keys, ms = 40) {
          for (const key of keys) await Bun.sleep(ms).then(() => screen.type(key));
        },
        /** Waits for text after what was last waited for, then types. */
        async see(wanted, keys) {
          await until(
            () => screen.text.includes(wanted, from),
            () => `"${wanted}" in:\n${screen.text}`,
          );
          from = screen.text.indexOf(wanted, from) + wanted.length;
          if (keys) screen.type(keys);
        },
        task: (line) => screen.see("\n> ", `${line}\r`),
        async exit() {
          await until(
            () => child.exitCode !== null || child.signalCode,
            () => `the exit after:\n${screen.text}`,
          );
          await Bun.sleep(20);
          return child.exitCode;
        },
      };
      return screen;
    },
  };
  for (const [path, text] of Object.entries(files)) self.write(path, text);
  fs.writeFileSync(
    join(home, ".gitconfig"),
    "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[safe]\ndirectory = *\n",
  );
  if (git) self.sh("git init -q && git add -A && git commit -qm first --allow-empty");
  return self;
}
