// The host's end of the streams of a command that the user runs themselves.
import type { Stream } from "./guest/channel.ts";
import type { Size } from "./guest/protocol.ts";
import type { Guest } from "./guest-client.ts";

export type StreamName = "stdin" | "stdout" | "stderr";

const DESCRIPTORS = { stdin: 0, stdout: 1, stderr: 2 };

/** Made before the command starts. Each stream that is not `piped` is on the terminal. */
export class Attachment {
  readonly pipes: Partial<Record<StreamName, Stream>> = {};
  readonly terminal?: Stream;

  constructor(
    private readonly guest: Guest,
    piped: StreamName[],
    size?: Size,
  ) {
    for (const name of piped) this.pipes[name] = guest.open("pipe", { fd: DESCRIPTORS[name] }).line;
    if (size) this.terminal = guest.open("terminal", size).line;
  }

  resize(size: Size): void {
    this.guest.open("resize", size);
  }

  signal(name: NodeJS.Signals): void {
    this.guest.open("signal", { name });
  }
}
