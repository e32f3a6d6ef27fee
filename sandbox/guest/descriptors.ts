// Real pipes and pseudo-terminals. Bun's own pipes are sockets, on which `echo hi >/dev/stderr` fails, and its
// terminal cannot hold back a program that writes faster than the user reads.
import { dlopen } from "bun:ffi";
import { constants, openSync } from "node:fs";
import type { Size } from "./protocol.ts";

const O_CLOEXEC = 0o2000000;
const F_SETFL = 4;
const F_SETPIPE_SZ = 1031;
const TIOCSWINSZ = 0x5414;

/** Four times the usual, so that much output crosses the channel in few frames. */
export const PIPE_BYTES = 2 ** 18;

const libc = dlopen("libc.so.6", {
  pipe2: { args: ["ptr", "i32"], returns: "i32" },
  fcntl: { args: ["i32", "i32", "i32"], returns: "i32" },
  ioctl: { args: ["i32", "u64", "ptr"], returns: "i32" },
  unlockpt: { args: ["i32"], returns: "i32" },
  ptsname: { args: ["i32"], returns: "cstring" },
}).symbols;

export function openPipe(): { reading: number; writing: number } {
  const ends = new Int32Array(2);
  if (libc.pipe2(ends, O_CLOEXEC)) throw new Error("no pipe could be made");
  const [reading = -1, writing = -1] = ends;
  // Where the kernel refuses, the pipe keeps its usual size, and is only slower.
  libc.fcntl(reading, F_SETPIPE_SZ, PIPE_BYTES);
  return { reading, writing };
}

export function setNonBlocking(fd: number): void {
  libc.fcntl(fd, F_SETFL, constants.O_NONBLOCK);
}

/** `master` is the guest's end, and `slave` the program's. */
export function openTerminal(): { master: number; slave: number } {
  const flags = constants.O_RDWR | constants.O_NOCTTY | O_CLOEXEC;
  const master = openSync("/dev/ptmx", flags);
  if (libc.unlockpt(master)) throw new Error("no terminal could be made");
  return { master, slave: openSync(`${libc.ptsname(master)}`, flags) };
}

/** The kernel tells the program, with SIGWINCH. */
export function setSize(master: number, { rows, columns }: Size): void {
  libc.ioctl(master, TIOCSWINSZ, new Uint16Array([rows, columns, 0, 0]));
}
