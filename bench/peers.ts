// glovebox beside pi, Codex and a plain `docker exec`: 20 `cat` commands in a 2,000-file repository, from an
// instant scripted endpoint whose first reply is held back a second.
import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { ensureImage } from "../sandbox/image.ts";
import { frame, serveScript, stream } from "../scripts/endpoint.ts";
import { BIN, docker, ROOT, removeAll, serve, world } from "../test/world.ts";
import { family, guestOf, median, peak, sources, table } from "./measure.ts";

const [STEPS, HOLD_MS, RUNS] = [20, 1000, Number(process.env.RUNS ?? 7)];
const PEERS = join(ROOT, ".tools/peers");
const node = (await Bun.$`node --version`.text()).slice(1).trim();
if (!Bun.semver.satisfies(node, ">=22.19")) throw new Error(`pi needs Node.js 22.19 or later, and PATH has ${node}.`);
await import("../scripts/build.ts");
if (!existsSync(`${PEERS}/node_modules/.bin/codex`)) {
  mkdirSync(PEERS, { recursive: true });
  await Bun.$`npm install --prefix ${PEERS} --silent --ignore-scripts @earendil-works/pi-coding-agent@latest @openai/codex@latest`;
}
const files = sources(2000);
const w = world(files, { git: true });
const targets = Object.keys(files).filter((_, n) => n % 100 === 0);
// Whatever a peer tries to fetch on the side ends here.
const nowhere = serve(() => new Response("", { status: 403 })).url.origin;
const env = {
  ...w.env,
  HTTPS_PROXY: nowhere,
  NO_PROXY: "127.0.0.1",
  PI_OFFLINE: "1",
  PATH: `${dirname(process.execPath)}:${process.env.PATH}`,
};

/** Codex speaks only the Responses API. */
function responses(body, step, command) {
  const name = body.tools.map((tool) => tool.name).find((name) => /^(exec_command|shell_command)$/.test(name));
  const call = {
    type: "function_call",
    call_id: `c${step}`,
    name,
    arguments: JSON.stringify(name === "exec_command" ? { cmd: command, login: false } : { command, login: false }),
  };
  const item = command
    ? call
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: "done" }] };
  const response = { id: `r${step}`, usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } };
  return stream(
    [
      { type: "response.created", response },
      { type: "response.output_item.done", item },
      { type: "response.completed", response },
    ]
      .map(frame)
      .join(""),
  );
}

const agents = {
  glovebox: (url) => [BIN, "--base-url", url, "--provider", "openrouter"],
  "from source": (url) => [`${ROOT}/index.ts`, "--base-url", url, "--provider", "openrouter"],
  pi(baseUrl) {
    w.write(
      "../.pi/agent/models.json",
      JSON.stringify({
        providers: { local: { baseUrl, api: "openai-completions", apiKey: "none", models: [{ id: "m" }] } },
      }),
    );
    return [`${PEERS}/node_modules/.bin/pi`, "--provider", "local", "--model", "m", "-p"];
  },
  Codex(url) {
    w.write(
      "../.codex/config.toml",
      `model = "m"\nmodel_provider = "local"\n[analytics]\nenabled = false\n[model_providers.local]\nname = "local"\nbase_url = "${url}"\n`,
    );
    return [`${PEERS}/node_modules/.bin/codex`, "exec", "--sandbox", "workspace-write"];
  },
};

async function once(name) {
  const found = { gaps: [] };
  let [replied, excluded] = [0, 0];
  const endpoint = serveScript(async (body, step) => {
    const arrived = performance.now();
    if (step) found.gaps.push(arrived - replied);
    else found.launch = arrived - start;
    if (step && !endpoint.seen[step].text.includes(`handler${(step - 1) * 100}(`))
      throw new Error(`${name} did not run step ${step}: ${endpoint.seen[step].text.slice(-600)}`);
    if (!step) await Bun.sleep(HOLD_MS);
    if (step === STEPS) {
      found.memory = peak(family(child.pid));
      if (name === "glovebox") found.guest = peak(await guestOf(child.pid));
    }
    const command = step < STEPS ? `cat ${targets[step]}` : undefined;
    replied = performance.now();
    excluded += replied - arrived;
    return name === "Codex" ? responses(body, step, command) : command ? { run: command } : "done";
  });
  const command = [...agents[name](endpoint.url), "read the files"];
  const start = performance.now();
  const child = Bun.spawn(command, { cwd: w.root, env, stdin: "ignore", stdout: "ignore", stderr: "pipe" });
  const [status, said] = await Promise.all([child.exited, child.stderr.text()]);
  const whole = performance.now() - start - excluded;
  endpoint.stop();
  if (status || found.gaps.length !== STEPS) throw new Error(`${name} failed: ${said.slice(-2000)}`);
  return { ...found, step: median(found.gaps), whole, bytes: Buffer.byteLength(endpoint.seen[0].text) };
}

async function dockerExec() {
  const engine = await docker();
  const Image = await ensureImage(engine, { packages: [] }, () => {});
  const container = await engine.createContainer({
    Image,
    Cmd: ["sleep", "600"],
    WorkingDir: "/w",
    HostConfig: { NetworkMode: "none", Binds: [`${w.root}:/w:ro`] },
  });
  await container.start();
  const times = [];
  for (const target of targets) {
    const start = performance.now();
    await (
      await (await container.exec({ Cmd: ["bash", "-c", `cat ${target}`], AttachStdout: true })).start({})
    ).toArray();
    times.push(performance.now() - start);
  }
  await container.remove({ force: true });
  return median(times);
}

const runs = Object.fromEntries(Object.keys(agents).map((name) => [name, []]));
// The agents take turns, and the first round only warms the caches.
for (let round = 0; round <= RUNS; round++)
  for (const name in agents) runs[name][Math.max(0, round - 1)] = await once(name);
const of = (name, measure) => median(runs[name].map((run) => run[measure]));
const measures = {
  launch: ["Launch to first request, ms", 0.33],
  step: ["Reply to next request, ms", 0.5],
  whole: ["Whole task less the wait, ms", 0.5],
  bytes: ["First request, bytes", 0.5],
  memory: ["Peak memory on the host, MB", 0.5],
};
table([
  ["", ...Object.keys(agents), "Ratio to the best", "Target"],
  ...Object.entries(measures).map(([measure, [title, target]]) => {
    const ratio = of("glovebox", measure) / Math.min(of("pi", measure), of("Codex", measure));
    return [title, ...Object.keys(agents).map((name) => of(name, measure)), ratio, target];
  }),
]);
const exec = await dockerExec();
const versions = ["@earendil-works/pi-coding-agent", "@openai/codex"].map(
  (name) => require(`${PEERS}/node_modules/${name}/package.json`).version,
);
console.log(
  `Medians of ${RUNS}; pi ${versions[0]} on Node.js ${node}, Codex ${versions[1]}. The guest peaks at ${of("glovebox", "guest").toFixed(0)} MB.`,
);
console.log(
  `docker exec takes ${exec.toFixed(1)} ms a command: a ratio of ${(of("glovebox", "step") / exec).toFixed(2)}.`,
);
removeAll();
process.exit(0);
