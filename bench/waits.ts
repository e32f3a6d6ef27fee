// The waits that users feel most, each beside its floor: what the plain commands take for the same work.
// Usage: bun bench/waits.ts [pattern for the groups' names]
import { closeSync, ftruncateSync, mkdirSync, openSync, rmSync } from "node:fs";
import { ensureImage } from "../sandbox/image.ts";
import { cleanUp, docker, model, removeAll, world } from "../test/world.ts";
import { median, megabytes, overTcp, repository, table, time } from "./measure.ts";

await import("../scripts/build.ts");
const image = await ensureImage(await docker(), { packages: [] }, () => {});
const RUNS = Number(process.env.RUNS ?? 7);
const run = "docker run --rm";

const shell = (w, command) => time(() => w.start(undefined, ["-ec", command], { bin: ["bash"] }).done);

/** Runs commands as a task. Gives the times of the launch and of each request, and the peak memory by the last. */
async function task(w, commands, flags = [], answer) {
  const times = [performance.now()];
  let memory;
  const endpoint = model((body, step) => {
    times.push(performance.now());
    const result = body.messages.at(-1).content;
    if (step && !result.includes("[exit status 0]")) throw new Error(result);
    memory = megabytes(started.child.pid);
    return step < commands.length ? { run: commands[step], timeout: 600 } : "done";
  });
  const started = answer ? w.tty(endpoint, [...flags, "go"]) : w.start(endpoint, [...flags, "go"]);
  await answer?.(started);
  if (await started.child.exited) throw new Error(`The task failed: ${commands}`);
  return { times, memory };
}

async function firstResult(w) {
  const { times } = await task(w, ["true"]);
  return times.at(-1) - times[0];
}

/** The two take turns. */
async function row(name, own, floor, runs = RUNS) {
  const times = [];
  for (let n = 0; n < runs; n++) times.push([await own(), await floor()]);
  const [ours, theirs] = [0, 1].map((side) => median(times.map((pair) => pair[side])));
  table([[name, ours, theirs, (ours / theirs).toFixed(2)]]);
}

/** Photos in albums of 250. They are holes, so they take no room. */
function makePhotos(folder, count, bytes) {
  for (let n = 0; n < count; n++) {
    const album = `${folder}/${2000 + Math.floor(n / 50_000)}/album-${Math.floor(n / 250)}`;
    if (n % 250 === 0) mkdirSync(album, { recursive: true });
    const fd = openSync(`${album}/IMG_${n}.jpg`, "w");
    ftruncateSync(fd, bytes);
    closeSync(fd);
  }
}

async function removeMirrors(w) {
  const mirrors = `docker volume ls -q -f label=glovebox.mirror | grep -F "$(ls ${w.state}/mirrors)"`;
  await shell(w, `${mirrors} | xargs docker volume rm; sync`);
  rmSync(`${w.state}/mirrors`, { recursive: true });
}

async function copyInContainer(w) {
  const volume = (await (await docker()).createVolume({})).name;
  const ms = await shell(w, `${run} -v $PWD:/from:ro -v ${volume}:/to ${image} cp -a /from/. /to`);
  await shell(w, `docker volume rm ${volume}; sync`);
  return ms;
}

const groups = {
  async exec() {
    const w = repository(10);
    const exec = () => time(() => w.cli("exec", "--", "true"));
    await exec();
    await row("`exec -- true` in 10 files", exec, () => time(() => Bun.$`docker run --rm ${image} true`.quiet()));
  },

  async start() {
    const w = repository(50_000);
    for (const [where, host] of Object.entries({ local: w.env.DOCKER_HOST, "over TCP": await overTcp() })) {
      w.env.DOCKER_HOST = host;
      await firstResult(w);
      w.sh("sync");
      const floor = () => shell(w, `find . >/dev/null; ${run} ${image} true`);
      await row(`Second start, ${where}`, () => firstResult(w), floor);
      const afterEdits = () => {
        w.sh("date >>src/p0/m0/f0.ts; date >src/new$RANDOM");
        return firstResult(w);
      };
      await row(`The same after two edits, ${where}`, afterEdits, floor);
      const first = () => removeMirrors(w).then(() => firstResult(w));
      await row(`First start, ${where}`, first, () => copyInContainer(w), 3);
      await removeMirrors(w);
    }
  },

  async file() {
    const w = world({ a: "" });
    const sources = { "random bytes": "head -c 500M /dev/urandom", "one line repeated": "yes | head -c 500M" };
    for (const [name, make] of Object.entries(sources)) {
      const own = async () => {
        w.sh("rm -f big ../copy; sync");
        const { times } = await task(w, ["true", `${make} >big`], ["--yes"]);
        return times.at(-1) - times.at(-2);
      };
      const floor = () => {
        w.sh("rm big; sync");
        return shell(w, `${make} >big; cp big ../copy; sync ../copy`);
      };
      await row(`A new file of 500 MB, ${name}`, own, floor, 3);
    }
  },

  async apply() {
    const w = world({ a: "" });
    const own = async () => {
      w.sh("rm -rf made ../copy");
      await w.run(
        ["$ mkdir made; cd made; for n in {1..200}; do mkdir $n; seq 5000 | split -l 100 - $n/; done"],
        ["--scratch"],
      );
      w.sh("sync");
      return time(() => w.cli("apply", "--yes"));
    };
    await row("Applying 10,000 small files", own, () => shell(w, "cp -a made ../copy; sync"), 3);
  },

  async share() {
    const w = world({ a: "" });
    makePhotos(w.at("../photos"), 5000, 4 * 2 ** 20);
    const own = async () => {
      let answered;
      const { times } = await task(w, ["true", "share ~/photos", "ls ~/photos/2000"], [], async (terminal) => {
        await terminal.see("[r]ead-only", "y\r");
        answered = performance.now();
      });
      return times.at(-1) - answered;
    };
    await row("`share` of 20 GB in 5,000 files", own, () => shell(w, "find ../photos >/dev/null"), 3);
  },

  async memory() {
    const w = world();
    makePhotos(w.root, 1_000_000, 2 ** 14);
    const { memory } = await task(w, ["true", "true"]);
    console.log(`Host memory with 1,000,000 files shared: ${memory.toFixed(0)} MB.`);
  },
};

table([["Milliseconds", "glovebox", "Floor", "Ratio"]]);
for (const [name, measure] of Object.entries(groups)) {
  if (new RegExp(Bun.argv[2] ?? "").test(name)) await measure();
  await cleanUp();
}
removeAll();
process.exit(0);
