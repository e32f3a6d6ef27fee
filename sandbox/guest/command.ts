// Runs a command in a fresh bash, and keeps track of what it leaves running.
import { closeSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { attempt, unlessAbsent } from "../../common/paths.ts";
import type { Stream } from "./channel.ts";
import { openPipe } from "./descriptors.ts";
import { Output } from "./output.ts";
import { isAlive, kill, markFor, memoryKills, nearProcessLimit, processes } from "./processes.ts";
import { type Calls, type Job, OWN_FOLDER, type Ran } from "./protocol.ts";
import { takeRequests } from "./requests.ts";

const LIVE = { ms: 50, bytes: 8192 };
export const BASH = Bun.which("bash") ?? "/bin/bash";
/** A file system of its own, in memory. So it has room when the disk or /dev/shm is full. */
export const SHELL_FILES = `${OWN_FOLDER}/shell`;
const [SCRIPT, STATE] = [`${SHELL_FILES}/command`, `${SHELL_FILES}/state`];

const started = new Map<number, Omit<Job, "pids">>();
let running: { id: number; stopped?: "disk" } | undefined;

let jobsHit: Ran["jobsHit"];

interface Shell {
  process: Bun.Subprocess<"pipe">;
  /** The reading end of its stdout and stderr. */
  pipe: number;
}

/** Starting bash takes longer than most commands do, so the next one starts while this one runs. */
let spare: Shell | undefined;

/** Where a shell starts, and stays if the last command's folder has gone. */
let firstFolder = "/";

function spawn(): Shell {
  const { reading: pipe, writing: end } = openPipe();
  try {
    // A session of its own keeps `kill 0` away from the guest.
    const options = { cwd: firstFolder, detached: true, stdin: "pipe", stdout: end, stderr: end } as const;
    return { pipe, process: Bun.spawn([BASH, `${import.meta.dir}/shell.sh`], options) as Shell["process"] };
  } catch (error) {
    closeSync(pipe);
    throw error;
  } finally {
    closeSync(end);
  }
}

export function startShells(folder: string): void {
  firstFolder = folder;
  startSpare();
}

/** This fails if the process limit is used up. The next command deals with that. */
function startSpare(): void {
  spare ??= attempt(spawn);
}

function takeShell(): Shell {
  const ready = spare;
  spare = undefined;
  if (ready && isAlive(ready.process.pid)) return ready;
  if (ready) closeSync(ready.pipe);
  return spawn();
}

/** Reads until the last writer has gone, which a background job may put off for long. */
async function drain(pipe: number, output: Output, line: Stream): Promise<void> {
  let recent: Buffer | undefined;
  const show = () => {
    if (recent && line.writable && !line.writableNeedDrain) line.write(recent);
    recent = undefined;
  };
  for await (const bytes of Bun.file(pipe).stream()) {
    const chunk = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    output.add(chunk);
    if (!recent) setTimeout(show, LIVE.ms);
    recent = (recent && chunk.length < LIVE.bytes ? Buffer.concat([recent, chunk]) : chunk).subarray(-LIVE.bytes);
  }
}

export const statusOf = ({ exitCode, signalCode }: Bun.Subprocess): number =>
  exitCode ?? 128 + constants.signals[signalCode as NodeJS.Signals];

export const isBroken = (): boolean => !existsSync(BASH) || !existsSync(import.meta.path);

export function takeJobsHit(): Ran["jobsHit"] {
  const hit = jobsHit;
  jobsHit = undefined;
  return hit;
}

export async function run(
  { id, command, state, cap }: Parameters<Calls["run"]>[0],
  line: Stream,
): Promise<Omit<Ran, "changed">> {
  if (started.size > 0 && nearProcessLimit()) await stopJobs("process");
  const hit = takeJobsHit();
  const { process: shell, pipe } = takeShell();
  const current: typeof running = { id };
  running = current;
  for (const path of [SCRIPT, STATE]) rmSync(path, { force: true });
  writeFileSync(SCRIPT, command);
  writeFileSync(STATE, state, "latin1");

  shell.stdin.write(`${markFor(id)}\n`);
  shell.stdin.end();
  const kills = memoryKills();
  const output = new Output(id, cap);
  const drained = drain(pipe, output, line)
    .catch(() => {})
    .finally(() => closeSync(pipe));
  let killed: Promise<void> | undefined;
  line.resume().on("end", () => {
    if (running !== current) return;
    shell.kill("SIGKILL");
    killed = kill(id);
  });
  startSpare();
  await shell.exited;
  running = undefined;
  await killed;
  // Two naps, so that the event loop is sure to read what the shell left in the pipe.
  await Promise.race([drained, Bun.sleep(10).then(() => Bun.sleep(10))]);

  const alive = processes();
  const pids = alive.get(id) ?? [];
  if (pids.length) started.set(id, { command, log: output.log });
  const taken = output.take(pids.length > 0);
  drained.then(() => output.close());

  return {
    ...taken,
    status: statusOf(shell),
    stopped: current.stopped ?? (memoryKills() > kills ? "memory" : undefined),
    broken: isBroken(),
    jobsHit: hit,
    requests: takeRequests(),
    pids,
    busy: alive.size > 0,
    state: unlessAbsent(() => readFileSync(STATE, "latin1")) || state,
  };
}

export function jobs(): Job[] {
  const alive = processes();
  for (const id of started.keys()) if (!alive.has(id)) started.delete(id);
  return [...started].map(([id, job]) => ({ ...job, pids: alive.get(id) ?? [] }));
}

/** Stops the command that is filling the disk. If none runs, a job is doing it. */
export function stopForDisk(): Promise<void> {
  if (!running) return stopJobs("disk");
  running.stopped = "disk";
  return kill(running.id);
}

function stopJobs(limit: Ran["jobsHit"]): Promise<void> {
  if (processes().size) jobsHit = limit;
  return kill();
}
