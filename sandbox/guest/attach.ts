// Runs the user's own command with their streams. The host opens those first, each on a line of its own.
import { closeSync, readFileSync, readSync, writeFileSync, writeSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { attempt, errorCode } from "../../common/paths.ts";
import type { Stream } from "./channel.ts";
import { BASH, isBroken, SHELL_FILES, statusOf, takeJobsHit } from "./command.ts";
import { openPipe, openTerminal, PIPE_BYTES, setNonBlocking, setSize } from "./descriptors.ts";
import { markFor, memoryKills, processes } from "./processes.ts";
import type { Calls, Size } from "./protocol.ts";
import { NO_MODEL } from "./requests.ts";

const STATE = `${SHELL_FILES}/attached`;
const PID = `${STATE}.pid`;
/** These are in files because `pkill -f` and `pgrep -f` would match them on the leader's command line. */
const [SCRIPT, WORDS] = [`${SHELL_FILES}/leader`, `${STATE}.words`];
/** The longest that a key's echo can be late. */
const LONGEST_NAP_MS = 8;

/** The command's ends of its pipes, by their number in it. Each stream that has none is on the terminal. */
const pipes = new Map<number, number>();
let terminal: ReturnType<typeof openTerminal> | undefined;
/** While the command runs. */
let leader: Bun.Subprocess | undefined;

/** Repeats a read or write until the descriptor is ready for it. Gives 0 once the other end has gone. */
async function whenReady(transfer: () => number): Promise<number> {
  for (let tries = 0; ; tries++) {
    try {
      return transfer();
    } catch (error) {
      if (errorCode(error) !== "EAGAIN") return 0;
    }
    await (tries < 4 ? new Promise(setImmediate) : Bun.sleep(Math.min(tries / 4, LONGEST_NAP_MS)));
  }
}

/** Reads no further than is asked for, so that a slow reader on the host holds the command back. */
async function* chunksOf(fd: number): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(PIPE_BYTES);
  for (;;) {
    const length = await whenReady(() => readSync(fd, buffer));
    if (!length) return;
    yield Buffer.from(buffer.subarray(0, length));
  }
}

async function feed(fd: number, line: Stream): Promise<void> {
  for await (const chunk of line.iterator({ destroyOnReturn: false })) {
    for (let rest: Buffer = chunk; rest.length; ) {
      const length = await whenReady(() => writeSync(fd, rest));
      if (!length) return;
      rest = rest.subarray(length);
    }
  }
}

export async function carryPipe(fd: number, line: Stream): Promise<null> {
  const { reading, writing } = openPipe();
  const [own, theirs] = fd ? [reading, writing] : [writing, reading];
  pipes.set(fd, theirs);
  setNonBlocking(own);
  await (fd ? pipeline(chunksOf(own), line) : feed(own, line)).finally(() => closeSync(own));
  return null;
}

export async function carryTerminal(size: Size, line: Stream): Promise<null> {
  terminal = openTerminal();
  setSize(terminal.master, size);
  setNonBlocking(terminal.master);
  feed(terminal.master, line).catch(() => {});
  await pipeline(chunksOf(terminal.master), line);
  return null;
}

export function resize(size: Size): null {
  if (terminal) setSize(terminal.master, size);
  return null;
}

/** As a terminal would, to the command and all that it has started in its process group. */
export function signal(name: string): null {
  if (!leader) return null;
  // The command may not have started yet.
  const own = attempt(() => process.kill(-Number.parseInt(readFileSync(PID, "latin1"), 10), name));
  if (!own) process.kill(-leader.pid, name);
  return null;
}

/**
 * The leader of the command's session does what the user's shell would: it runs the command as a foreground job, prints
 * its status, and stays. If the leader exited, the terminal would hang up on what the command has left running, and the
 * report would miss it. It has the command's streams as 3, 4 and 5.
 */
const LEADER = `
  exec </dev/null 2>/dev/null
  # With no terminal, bash has turned this off again.
  set -m
  finish() {
    # There is no prompt at which to type fg, so a job that stops goes on at once. A stop would break out of a loop.
    if [[ $(jobs -s; jobs -r) ]]; then
      fg >/dev/null
      finish $?
    fi
    echo $1
    exec sleep infinity >&- 3<&- 4>&- 5>&-
  }
  # When a job dies of SIGINT, bash forgets its status and leaves the script.
  trap 'finish 130' EXIT
  trap : HUP INT QUIT TERM
  (
    echo $BASHPID >${PID}
    ulimit -x ${markFor(0)}
    echo 1000 >/proc/self/oom_score_adj
    while read -rd ''; do __words+=("$REPLY"); done <${WORDS}
    set -- "\${__words[@]}"
    . ${STATE}
    export ${NO_MODEL}=1
    # Bash's own message would give a line number in this script.
    if ! [[ $1 == */* && -e $1 ]] && ! type -P -- "$1" >/dev/null; then
      echo "$1: command not found" >&2
      exit 127
    elif [[ $1 == */* ]] && ! [[ -f $1 && -x $1 ]]; then
      echo "$1: not an executable file" >&2
      exit 126
    fi
    exec -- "$@"
  ) <&3 >&4 2>&5 3<&- 4>&- 5>&-
  finish $?`;

export async function attach(command: string[], state: string): Promise<ReturnType<Calls["attach"]>> {
  writeFileSync(STATE, state, "latin1");
  writeFileSync(SCRIPT, LEADER);
  writeFileSync(WORDS, command.map((word) => `${word}\0`).join(""));
  const streams = [0, 1, 2].map((fd) => pipes.get(fd) ?? terminal?.slave);
  const kills = memoryKills();
  // As it starts, bash makes the terminal on its stdin the session's, and controls jobs through the one on its stderr.
  const controlling = terminal?.slave ?? "ignore";
  const child = Bun.spawn([BASH, "-mc", `eval "$(<${SCRIPT})"`, "bash"], {
    detached: true,
    stdio: [controlling, "pipe", controlling, ...streams],
  });
  leader = child;
  for (const fd of pipes.values()) closeSync(fd);
  const printed = await child.stdout.text();
  // The leader may have been killed itself.
  const status = printed ? Number(printed) : await child.exited.then(() => statusOf(child));
  leader = undefined;
  // Held until now, as the output would seem to end if the command closed all its streams and opened /dev/tty later.
  if (terminal) closeSync(terminal.slave);
  const stopped = takeJobsHit() ? "disk" : memoryKills() > kills ? "memory" : undefined;
  return { status, stopped, broken: isBroken(), busy: processes().size > 0 };
}
