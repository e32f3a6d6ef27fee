// Each feature at a usual size and at a large one, through the terminal, --json, ACP and `exec`.
// Usage: bun bench/wide.ts [pattern for the rows' names]
import * as acp from "@agentclientprotocol/sdk";
import { ensureImage } from "../sandbox/image.ts";
import { BIN, cleanUp, docker, model, removeAll, serve, world } from "../test/world.ts";
import { guestOf, repository as makeRepository, median, megabytes, peak, table, time } from "./measure.ts";

await import("../scripts/build.ts");
const image = await ensureImage(await docker(), { packages: [] }, () => {});
const wanted = (name) => new RegExp(Bun.argv[2] ?? "").test(name);

const interfaces = {
  terminal(w, endpoint, flags) {
    const { child } = w.tty(endpoint, [...flags, "go"]);
    return { pid: child.pid, done: child.exited };
  },
  json(w, endpoint, flags) {
    const { child, done } = w.start(endpoint, [...flags, "--json", "go"]);
    return { pid: child.pid, done };
  },
  acp(w, endpoint, flags) {
    const child = Bun.spawn([BIN, "acp", "--base-url", endpoint.url, ...flags], { env: w.env, stdin: "pipe" });
    const input = new WritableStream({ write: (bytes) => void child.stdin.write(bytes) });
    const { agent } = acp
      .client()
      .onNotification("session/update", () => {})
      .connect(acp.ndJsonStream(input, child.stdout));
    const talk = async () => {
      const where = { cwd: w.root, mcpServers: [] };
      await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
      const saved = flags.includes("--continue") && (await w.cli("list")).stdout.slice(0, 8);
      const { sessionId = saved } = await agent.request(saved ? "session/load" : "session/new", {
        ...where,
        sessionId: saved,
      });
      await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "go" }] });
      child.stdin.end();
      await child.exited;
    };
    return { pid: child.pid, done: talk() };
  },
};

/** `exec` has no steps. It runs the commands as one line, and the last is timed until glovebox has exited. */
async function withoutModel(w, commands, flags) {
  const line = ["set -e", ...commands.slice(0, -1), "echo last-command >&2", commands.at(-1)].join("\n");
  const start = performance.now();
  const child = Bun.spawn([BIN, "exec", "--yes", ...flags, "--", line], {
    cwd: w.root,
    env: w.env,
    stdout: "ignore",
    stderr: "pipe",
  });
  let [said, launch] = ["", undefined];
  for await (const text of child.stderr.pipeThrough(new TextDecoderStream())) {
    said += text;
    if (!launch && said.includes("last-command")) launch = performance.now() - start;
  }
  if (await child.exited) throw new Error(said);
  const ms = performance.now() - start - launch;
  return { launch, times: commands.map(() => ms) };
}

/** Runs commands. Gives the time to the first request, each command's time to the next request, and peak memory. */
async function session(via, w, commands, flags = []) {
  if (via === "exec") return commands.length ? withoutModel(w, commands, flags) : {};
  const found = { times: [] };
  let replied = performance.now();
  const endpoint = model(async (body, step) => {
    if (!body.tools) return "summary";
    found.times.push(performance.now() - replied);
    if (step && !body.messages.at(-1).content.includes("[exit status 0]"))
      console.error(body.messages.at(-1).content.slice(-300));
    if (step === commands.length) {
      const guest = step && peak((await guestOf(run.pid)).slice(0, 2));
      found.memory = `${megabytes(run.pid).toFixed(0)} + ${guest ? guest.toFixed(0) : "–"}`;
    }
    replied = performance.now();
    return step < commands.length ? { run: commands[step], timeout: 600 } : "done";
  });
  const run = interfaces[via](w, endpoint, ["--max-steps", "9999", "--yes", ...flags]);
  await run.done;
  const [launch, ...times] = found.times;
  return { launch, times, memory: found.memory };
}

/** `measure` gives the milliseconds and the memory. `plainly` gives what plain commands take for the same work. */
async function row(name, sizes, measure, plainly = () => "") {
  for (const size of wanted(name) ? sizes : []) {
    const measured = [];
    for (const via of (process.env.VIA ?? "terminal,json,acp,exec").split(",")) measured.push(await measure(via, size));
    const [times, memory] = [measured.map(([ms]) => ms), measured[0][1]];
    table([[name.replace("N", size.toLocaleString("en")), ...times, memory, await plainly(size)]]);
    await cleanUp();
  }
}

/** Times a shell line, once `setUp` has run and reached the disk. */
async function plain(label, w, line, setUp = "") {
  w.sh(`${setUp}\nsync`);
  return `${Math.round(await time(() => w.sh(line))).toLocaleString("en")}: ${label}`;
}

const repositories = new Map();
const repository = (size) => repositories.getOrInsertComputed(size, makeRepository);
const idle = Array.from({ length: 15 }, (_, n) => `echo ${n}`);
const many = (folder, size) =>
  `python3 -c 'import os\nfor n in range(${size}): os.makedirs(f"${folder}/{n // 50}", exist_ok=True); open(f"${folder}/{n // 50}/{n}", "w").write(str(n) * 99)'`;
const output = (size) => `yes 'a line of output' | head -c ${size}MB`;
const random = (file, size) => `head -c ${size}MB /dev/urandom >${file}`;
const last = ({ times, memory }) => [times.at(-1), memory];
const RUN = "docker run -i --rm --network none --log-driver none";

table([["Milliseconds", "Terminal", "`--json`", "ACP", "`exec`", "Peak MB, host + guest", "Plain commands"]]);
await row("A second start, to the first result, N files", [10_000, 100_000], async (via, size) => {
  await session(via, repository(size), ["true"]);
  const { launch, times, memory } = await session(via, repository(size), ["true"]);
  return [launch + times[0], memory];
});
await row(
  "`echo` in N files, after 30,000 were installed",
  [10, 100_000],
  async (via, size) => {
    const { times, memory } = await session(via, repository(size), [many("node_modules", 30_000), ...idle]);
    return [median(times.slice(1)), memory];
  },
  () => plain("`rm -r` of those", world(), "rm -r made", many("made", 30_000)),
);
await row("A one-line edit, applied, N files", [10, 100_000], async (via, size) => {
  const { times, memory } = await session(
    via,
    repository(size),
    idle.map((command) => `${command} >>src/p0/m0/f0.ts; ${command}`),
  );
  return [median(times), memory];
});
await row(
  "`outline handler77`, N files",
  [10_000, 100_000],
  async (via, size) => last(await session(via, repository(size), ["true", "outline handler77"])),
  (size) => plain("`grep -r`", repository(size), "grep -ri handler77 src"),
);
await row(
  "N MB of output",
  [100, 1000],
  async (via, size) => last(await session(via, world({ a: "" }), ["true", output(size)])),
  (size) => plain("`docker run`", world(), `${RUN} ${image} sh -c "${output(size)}" >/dev/null`),
);
/** `respond` is given a file of random bytes. */
const download = (respond) => async (via, size) => {
  const w = world({ a: "" });
  w.sh(random("../file", size));
  const { port } = serve(() => new Response(respond(Bun.file(w.at("../file")))), { idleTimeout: 0 });
  const host = `host.docker.internal:${port}`;
  return last(await session(via, w, ["true", `curl -sSfo /dev/null ${host}`], ["--allow-host", host]));
};
async function* atOneGigabit(file) {
  let due = performance.now();
  for await (const chunk of file.stream()) {
    due += chunk.length / 125_000;
    if (due > performance.now() + 1) await Bun.sleep(due - performance.now());
    yield chunk;
  }
}
await row("A download of N MB at 1 Gbit/s", [50, 500], download(atOneGigabit));
await row(
  "A download of N MB at loopback speed",
  [50, 500],
  download((file) => file),
  (size) => plain("into `docker run -i`", world(), `${RUN} ${image} sh -c 'cat >/dev/null' <a`, random("a", size)),
);
await row("A diff of N lines, shown and applied", [5000, 50_000], async (via, size) => {
  const w = world({ a: Array.from({ length: size * 2 }, (_, n) => `line ${(n * 7919) % 10_007}\n`).join("") });
  return last(await session(via, w, ["true", "sed -i '1~2s/line/row/' a"]));
});
const copied = (make) => (size) => plain("made, copied, synced", world(), `${make("a", size)}; cp -a a b; sync`);
const madeAndApplied = (make) => async (via, size) =>
  last(await session(via, world({ a: "" }), ["true", make("made", size)]));
await row("N new files, made and applied", [1000, 10_000], madeAndApplied(many), copied(many));
await row("A new file of N MB, random bytes", [100, 1000], madeAndApplied(random), copied(random));
const rows = (file, size) => `seq 1000000000 | paste -d, - - - - | head -c ${size}MB >${file}`;
await row("A new file of N MB, rows of CSV", [100, 1000], madeAndApplied(rows), copied(rows));
await row("Moving a file of N MB", [100, 1000], async (via, size) => {
  const w = world();
  w.sh(`head -c ${size}MB /dev/zero >a`);
  return last(await session(via, w, ["true", "mv a b"]));
});
const histories = new Map();
await row("Resuming N steps, to the first request", [100, 1000], async (via, size) => {
  const flags = ["--context-window", "10000000"];
  if (!histories.has(size))
    await session(
      "json",
      histories.getOrInsert(size, world({ a: "" })),
      Array.from({ length: size }, (_, n) => `seq ${n} ${n + 200}`),
      flags,
    );
  const { launch, memory } = await session(via, histories.get(size), [], [...flags, "--continue"]);
  return [launch, memory];
});

for (const size of wanted("apply and undo") ? [1000, 10_000] : []) {
  const runs = [];
  for (let n = 0; n < 3; n++) {
    const w = world({ a: "" });
    await w.run([`$ ${many("made", size)}`], ["--scratch"]);
    const step = (work) => Bun.$`sync`.then(() => time(work));
    const [diff, apply] = [await step(() => w.cli("diff")), await step(() => w.cli("apply", "--yes"))];
    runs.push({
      diff,
      apply,
      copy: await step(() => w.sh("cp -a made ../copy; sync")),
      undo: await step(() => w.cli("undo", "--yes")),
    });
  }
  const of = (name) => median(runs.map((run) => run[name]));
  for (const name of ["diff", "apply", "undo"])
    table([
      [
        `\`glovebox ${name}\`, ${size.toLocaleString("en")} files`,
        of(name),
        "",
        "",
        "",
        "",
        `${Math.round(of("copy")).toLocaleString("en")}: \`cp -a\`, synced`,
      ],
    ]);
}

removeAll();
process.exit(0);
