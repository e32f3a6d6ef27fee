// How long a large repository takes from launch to the first result, beside the floor for each kind of start.
// Usage: bun bench/start.ts [FILES]
import { rmSync } from "node:fs";
import { ensureImage } from "../sandbox/image.ts";
import { cleanUp, docker, model, removeAll } from "../test/world.ts";
import { median, overTcp, repository, table, time } from "./measure.ts";

await import("../scripts/build.ts");
const image = await ensureImage(await docker(), { packages: [] }, () => {});
const [files, RUNS] = [Number(Bun.argv[2] ?? 50_000), Number(process.env.RUNS ?? 5)];
const w = repository(files);

async function firstResult() {
  let arrived;
  const finish = () => {
    arrived = performance.now();
    return "done";
  };
  const endpoint = model(["$ true", finish]);
  const start = performance.now();
  const { code, stderr } = await w.start(endpoint, ["go"]).done;
  if (code) throw new Error(stderr);
  return arrived - start;
}

const shell = (command) => time(() => w.start(undefined, ["-ec", command], { bin: ["bash"] }).done);
const run = "docker run --rm --network none";

async function removeMirrors() {
  await shell(
    `docker volume ls -q -f label=glovebox.mirror | grep -F "$(ls ${w.state}/mirrors)" | xargs docker volume rm; sync`,
  );
  rmSync(`${w.state}/mirrors`, { recursive: true });
}

async function copyInContainer() {
  const volume = (await (await docker()).createVolume({})).name;
  const ms = await shell(`${run} -v $PWD:/from:ro -v ${volume}:/to ${image} cp -a /from/. /to`);
  await shell(`docker volume rm ${volume}; sync`);
  return ms;
}

/** The two take turns. */
async function row(name, own, floor) {
  const times = [];
  for (let n = 0; n < RUNS; n++) times.push([await own(), await floor()]);
  const [ours, theirs] = [0, 1].map((side) => median(times.map((pair) => pair[side])));
  table([[name, ours, theirs, (ours / theirs).toFixed(2)]]);
}

table([[`${files.toLocaleString("en")} files, ms`, "glovebox", "Floor", "Ratio"]]);
for (const [where, host] of [
  ["local", w.env.DOCKER_HOST],
  ["over TCP", await overTcp()],
]) {
  w.env.DOCKER_HOST = host;
  await firstResult();
  const floor = () => shell(`find . >/dev/null; ${run} ${image} true`);
  await row(`Second start, ${where}`, firstResult, floor);
  const edit = () => w.sh("date >>src/p0/m0/f0.ts; date >src/new$RANDOM");
  await row(`The same after two edits, ${where}`, () => void edit() ?? firstResult(), floor);
  await row(`First start, ${where}`, () => removeMirrors().then(firstResult), copyInContainer);
  await removeMirrors();
}
const small = repository(10);
const exec = () => time(() => small.cli("exec", "--", "true"));
await exec();
await row("`exec -- true`, 10 files", exec, () => time(() => Bun.$`docker run --rm ${image} true`.quiet()));
await cleanUp();
removeAll();
process.exit(0);
