// The host's end of the channel. Commands can tamper with the guest, so every answer is checked.
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import * as z from "zod/mini";
import { frameReader } from "../common/frames.ts";
import { contents } from "../common/transfer.ts";
import { Channel, type Stream } from "./guest/channel.ts";
import { type Calls, LOG_LIMIT } from "./guest/protocol.ts";
import type { Upload } from "./uploads.ts";

/** For a call that only a wedged guest is slow to answer. */
const PATIENCE_MS = 120_000;
/** The size of a header in the stream of Docker's attach call, and its first byte for stdout. */
const DOCKER_FRAME = { header: 8, stdout: 1 };

const bytes = z.string().check(z.maxLength(4095), z.regex(/^[^\0\u0100-\uffff]+$/));
const path = bytes.check(z.refine((path) => path.startsWith("/") && !/\/\.{0,2}(\/|$)/.test(path)));
const natural = z.int().check(z.gte(0));
const flag = z.optional(z.boolean());
const shape = z
  .object({
    kind: z.enum(["file", "link", "folder"]),
    mode: natural,
    size: natural,
    mtime: z.number(),
    target: z.optional(bytes),
    sparse: z.optional(z.boolean()),
  })
  .check(z.refine(({ kind, target }) => (kind === "link") === (target !== undefined)));
const report = z.object({
  path,
  shape: z.optional(shape),
  origin: z.optional(path),
  formerly: z.optional(path),
  dated: flag,
  recent: flag,
  holdsTooLong: flag,
  twin: z.optional(path),
  names: z.optional(z.array(bytes)),
});
const short = z.string().check(z.maxLength(200));
const pids = z.array(natural);
const ports = z.array(natural.check(z.lte(65_535)));
const manager = z.optional(z.enum(["apt", "pip", "npm"]));
const ending = { status: natural, stopped: z.optional(z.enum(["memory", "disk"])), broken: z.boolean() };

type Answer<Name extends keyof Calls> = ReturnType<Calls[Name]>;
const ANSWERS: { [Name in keyof Calls]: z.ZodMiniType<Answer<Name>> } = {
  open: z.array(z.object({ seal: z.string(), ctimes: z.array(z.number()) })),
  run: z.object({
    ...ending,
    jobsHit: z.optional(z.enum(["process", "disk"])),
    head: z.string(),
    tail: z.string(),
    skipped: natural,
    log: short,
    pids,
    busy: z.boolean(),
    state: z.string(),
    requests: z.array(z.string()),
    changed: z.boolean(),
  }),
  pipe: z.null(),
  terminal: z.null(),
  attach: z.object({ ...ending, busy: z.boolean() }),
  resize: z.null(),
  signal: z.null(),
  system: z.object({
    files: z.array(z.object({ path: bytes, status: z.enum(["added", "modified", "deleted"]), manager })),
    unlisted: natural,
    automatic: z.array(short),
  }),
  choose: z.object({
    kept: z.array(z.string()),
    removed: z.array(z.string()),
    covered: z.array(z.string()),
    withheld: z.array(bytes),
  }),
  pack: z.null(),
  scan: z.object({ reports: z.array(report), writing: z.array(z.string()), wasFull: z.boolean() }),
  exclude: z.null(),
  read: z.array(z.string()),
  put: z.array(z.string()),
  hashOriginals: z.array(z.nullable(short)),
  findCopies: z.array(z.nullable(bytes)),
  lastUnscannedWrite: z.number(),
  hash: z.array(short),
  strays: z.array(z.object({ path, isFolder: z.boolean() })),
  setAside: z.array(path),
  bringBack: z.null(),
  detach: z.null(),
  openMirror: z.object({ kept: z.boolean(), freeBytes: z.number(), hasSource: z.boolean() }),
  seal: z.string(),
  jobs: z.object({
    jobs: z.array(z.object({ command: z.string(), pids, log: short })),
    processes: z.array(short),
    ports,
  }),
  log: z.null(),
  connect: z.null(),
  network: ports,
  layers: z.null(),
};

export class Guest {
  readonly #channel: Channel;
  /** The folders that it was last told not to scan. */
  excluded?: string[];

  constructor(
    private readonly stream: Duplex,
    proxy: (line: Stream) => Promise<null>,
  ) {
    this.#channel = new Channel(
      1,
      (frame) => stream.write(frame),
      (_name, _args, line) => proxy(line),
    );
    let said = "";
    // dockerode's own `demuxStream` copies all that it has buffered for each frame, which doubles the cost of a large file.
    const sort = (header: Buffer, part: Buffer) => {
      if (header[0] === DOCKER_FRAME.stdout) this.#channel.feed(part);
      else said = `${said}${part}`.slice(-500);
    };
    stream.on("data", frameReader(DOCKER_FRAME.header, sort));
    for (const event of ["end", "close", "error"])
      stream.on(event, () => this.close(said.trim() || "its container stopped"));
  }

  get closed(): Error | undefined {
    return this.#channel.closed;
  }

  close(reason: string): void {
    this.#channel.close(reason);
    this.stream.destroy();
  }

  open<Name extends keyof Calls>(
    name: Name,
    args: Parameters<Calls[Name]>[0],
  ): { line: Stream; answer: Promise<Answer<Name>> } {
    const line = this.#channel.open(name, args);
    const answer = line.result.then((value) => {
      const checked = ANSWERS[name].safeParse(value);
      if (checked.success) return checked.data as Answer<Name>;
      this.close(`it gave an impossible answer to "${name}"`);
      throw this.closed;
    });
    answer.catch(() => {});
    return { line, answer };
  }

  call<Name extends keyof Calls>(name: Name, args: Parameters<Calls[Name]>[0]): Promise<Answer<Name>> {
    const { line, answer } = this.open(name, args);
    return this.watch(line, answer);
  }

  /** Gives up on the guest if a call goes long without an answer or a byte. */
  async watch<T>(line: Stream, work: Promise<T>): Promise<T> {
    let last = line.traffic;
    const timer = setInterval(() => {
      if (line.traffic === last) this.close("it stopped answering");
      last = line.traffic;
    }, PATIENCE_MS);
    return work.finally(() => clearInterval(timer));
  }

  async log(path: string): Promise<string> {
    const { line, answer } = this.open("log", { path });
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of line) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > LOG_LIMIT) throw new Error("The log is over its limit.");
    }
    await answer;
    return Buffer.concat(chunks).toString();
  }

  async put(uploads: Upload[]): Promise<void> {
    const streamed = uploads.filter(
      ({ shape, renameFrom, copyFrom }) => shape?.kind === "file" && !renameFrom && !copyFrom,
    );
    const sources = streamed.map(({ shape, source }) => ({ open: () => undefined, ...source, size: shape?.size ?? 0 }));
    const { line, answer } = this.open("put", { items: uploads.map(({ source: _, ...item }) => item) });
    const [missed] = await this.watch(line, Promise.all([answer, pipeline(contents(sources), line)]));
    const missing = new Set(missed);
    const again = uploads.filter(({ path, renameFrom, copyFrom }) => (renameFrom || copyFrom) && missing.has(path));
    if (again.length) await this.put(again.map(({ path, shape, source }) => ({ path, shape, source })));
  }
}
