// Every process that a command starts inherits a mark: its limit on file locks, which Linux no longer enforces.
// Unlike a group id or a variable, that survives setsid, su and env -i.
import { readFileSync, readlinkSync } from "node:fs";
import { attempt, list } from "../../common/paths.ts";
import { PROCESS_LIMIT } from "./protocol.ts";

const FIRST_MARK = 1_000_000;
export const markFor = (command: number): number => FIRST_MARK + command;

/** Processes come and go while they are read, and each cgroup version has only some of the files. */
const text = (path: string): string => attempt(() => readFileSync(path, "latin1")) ?? "";

export const isAlive = (pid: number): boolean => /^State:\t[^ZX]/m.test(text(`/proc/${pid}/status`));

const limitOf = (pid: number): string | undefined =>
  /^Max file locks +\S+ +(\S+)/m.exec(text(`/proc/${pid}/limits`))?.[1];
/** The limit of what no command has started: the guest, and the shell that waits for the next command. */
const UNMARKED = limitOf(process.pid);

/** Live processes, by the number of the command that started them. */
export function processes(): Map<number, number[]> {
  const found = new Map<number, number[]>();
  for (const pid of list("/proc").map(Number)) {
    const mark = pid > 1 && limitOf(pid);
    if (!mark || mark === UNMARKED || !isAlive(pid)) continue;
    found.getOrInsert(Number(mark) - FIRST_MARK, []).push(pid);
  }
  return found;
}

const everyProcess = (): number[] => [...processes().values()].flat();

/** The start of each live process's command line. */
export const commandLines = (): string[] =>
  everyProcess().map((pid) => text(`/proc/${pid}/cmdline`).slice(0, 200).replaceAll("\0", " ").trim());

/** Kills what one command started, or what all did. */
export async function kill(command?: number): Promise<void> {
  const find = () => (command === undefined ? everyProcess() : (processes().get(command) ?? []));
  const signal = (pids: Iterable<number>, name: string) => {
    for (const pid of pids) attempt(() => process.kill(pid, name));
  };
  for (let pids = find(), round = 0; pids.length && round < 100; pids = find(), round++) {
    // Stopped processes keep their places under the process limit, so a fork bomb cannot refill them.
    const stopped = new Set<number>();
    for (let fresh = pids; fresh.length; fresh = find().filter((pid) => !stopped.has(pid))) {
      signal(fresh, "SIGSTOP");
      for (const pid of fresh) stopped.add(pid);
    }
    signal(stopped, "SIGKILL");
    await Bun.sleep(round);
  }
}

/** Paths that some process has open for writing. */
export function openForWriting(): Set<string> {
  const paths = new Set<string>();
  for (const pid of everyProcess()) {
    for (const fd of list(`/proc/${pid}/fd`)) {
      const path = attempt(() => readlinkSync(`/proc/${pid}/fd/${fd}`, "latin1"));
      if (!path?.startsWith("/")) continue;
      if (/^flags:\t\d*[12]$/m.test(text(`/proc/${pid}/fdinfo/${fd}`))) paths.add(path);
    }
  }
  return paths;
}

/** The guest's own listeners lead out of the sandbox, and are left out. */
export function listeningPorts(): number[] {
  const own = new Set(list("/proc/self/fd").map((fd) => attempt(() => readlinkSync(`/proc/self/fd/${fd}`))));
  const table = text("/proc/net/tcp") + text("/proc/net/tcp6");
  const sockets = table.matchAll(/:([0-9A-F]{4}) [0-9A-F]+:0000 0A(?: +\S+){5} +(\d+)/g);
  const others = sockets.filter(([, , inode]) => !own.has(`socket:[${inode}]`));
  return [...new Set(others.map(([, hex]) => Number(`0x${hex}`)))];
}

const CGROUP = "/sys/fs/cgroup";
const unified = list(CGROUP).includes("cgroup.controllers");

export function memoryKills(): number {
  const events = text(unified ? `${CGROUP}/memory.events` : `${CGROUP}/memory/memory.oom_control`);
  return Number(/^oom_kill (\d+)/m.exec(events)?.[1] ?? 0);
}

export function nearProcessLimit(): boolean {
  const threads = list("/proc").map((pid) => (Number(pid) && attempt(() => list(`/proc/${pid}/task`).length)) || 0);
  return threads.reduce((sum, count) => sum + count) > PROCESS_LIMIT * 0.9;
}
