// Many calls over one byte stream. Each call has a line of its own: bytes both ways with back-pressure, then a result.
// A frame is: kind (1 byte), line (4), length (4), body.
import { Duplex, type Readable } from "node:stream";
import { explainFullEngine } from "../../common/errors.ts";
import { frameReader } from "../../common/frames.ts";

const [OPEN, DATA, END, CREDIT, RESULT, FAIL, COMPRESSED_DATA] = [0, 1, 2, 3, 4, 5, 6];
const HEADER = 9;
const WINDOW = 2 ** 21;
const MAX_DATA = 2 ** 18;
const MAX_FRAME = 2 ** 28;
/** Below this size, copying a body to its header costs less than a second write. */
const WORTH_JOINING = 2 ** 16;
const MAX_LINES = 2048;
/** The engine's pipe is slower than zstd, so data of this size or more is compressed. */
const WORTH_COMPRESSING = 2 ** 15;
/** After a frame that does not shrink to half, as in a video or in TLS, so many are sent as they are. */
const FRAMES_TO_SKIP = 32;

type Send = (kind: number, body?: Buffer) => void;
export type Handler = (name: string, args: unknown, line: Stream) => unknown;

const json = (value: unknown): Buffer => Buffer.from(JSON.stringify(value ?? null));

/** Bun's own function has no limit on its output, and the guest may lie. Few runs need the module, so it loads late. */
function decompress(body: Buffer): Buffer {
  const { zstdDecompressSync } = process.getBuiltinModule("node:zlib");
  const data = zstdDecompressSync(body, { maxOutputLength: MAX_DATA, chunkSize: MAX_DATA + 1 });
  // However short, it holds on to a whole chunk of memory.
  if (data.length < WORTH_COMPRESSING) throw new Error("a bad frame");
  return data;
}

export class Stream extends Duplex {
  readonly #outcome = Promise.withResolvers<unknown>();
  readonly result = this.#outcome.promise;
  /** The other end has sent all that it will. */
  heardAll = false;
  /** Frames received so far. */
  traffic = 0;
  #credit = WINDOW;
  #owed = 0;
  #over = false;
  #answering = false;
  #resume?: () => void;
  #framesToSkip = 0;

  constructor(private readonly send: Send) {
    super({ autoDestroy: false });
    // A failure is reported by whichever of the two the caller waits on.
    this.result.catch(() => {});
    this.on("error", () => {});
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: () => void): void {
    let rest = chunk;
    while (rest.length && !this.#over) {
      if (!this.#credit) {
        this.#resume = () => this._write(rest, encoding, done);
        return;
      }
      const size = Math.min(rest.length, this.#credit, MAX_DATA);
      this.#credit -= size;
      this.#sendData(rest.subarray(0, size));
      rest = rest.subarray(size);
    }
    done();
  }

  override _final(done: () => void): void {
    // A result says as much, in one frame less.
    if (!this.#over && !this.#answering) this.send(END);
    done();
  }

  override _read(): void {
    if (this.#owed < WINDOW / 4 || this.#over) return;
    const owed = this.#owed;
    this.#owed = 0;
    this.send(CREDIT, json(owed));
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.#over) this.send(FAIL, json(error?.message ?? "cancelled"));
    this.#over = true;
    this.#outcome.reject(error ?? new Error("cancelled"));
    done(error);
  }

  /** Sends the result after everything written so far. */
  answer(value: unknown): void {
    const send = () => {
      if (!this.#over) this.send(RESULT, json(value));
      this.#over = true;
    };
    this.#answering = true;
    if (!this.writableLength) send();
    else this.once("finish", send).end();
  }

  receive(kind: number, body: Buffer): void {
    this.traffic++;
    if (kind === DATA) {
      this.#owed += body.length;
      if (this.#owed > WINDOW) throw new Error("data beyond its credit");
      this.push(body);
      return;
    }
    const value: unknown = kind === END ? null : JSON.parse(body.toString());
    this.#over ||= kind === RESULT || kind === FAIL;
    this.heardAll ||= kind !== CREDIT;
    if (kind === END || kind === RESULT) this.push(null);
    if (kind === RESULT) this.#outcome.resolve(value);
    if (kind === FAIL) this.destroy(explainFullEngine(new Error(String(value))));
    if (kind === CREDIT) {
      if (!Number.isInteger(value) || Number(value) <= 0) throw new Error("a bad credit");
      this.#credit = Math.min(WINDOW, this.#credit + Number(value));
    }
    const resume = this.#resume;
    this.#resume = undefined;
    resume?.();
  }

  #sendData(data: Buffer): void {
    if (data.length < WORTH_COMPRESSING || this.#framesToSkip-- > 0) return this.send(DATA, data);
    const compressed = Bun.zstdCompressSync(data, { level: 1 });
    if (compressed.length > data.length / 2) this.#framesToSkip = FRAMES_TO_SKIP;
    this.send(COMPRESSED_DATA, compressed);
  }
}

export class Channel {
  closed?: Error;
  readonly #lines = new Map<number, Stream>();
  readonly #read = frameReader(HEADER, (header, part, isLast) => this.#gather(header, part, isLast));
  /** What has come of the present frame's body. */
  readonly #parts: Buffer[] = [];

  /** One end numbers its lines from 1 and the other from 2. */
  constructor(
    private nextId: 1 | 2,
    private readonly write: (bytes: Buffer) => void,
    private readonly handle: Handler,
  ) {}

  open(name: string, args?: unknown): Stream {
    const id = this.nextId;
    this.nextId += 2;
    const line = this.#line(id);
    if (this.closed) line.destroy(this.closed);
    else this.#send(id, OPEN, json([name, args]));
    return line;
  }

  /** Takes the other end's bytes, cut anywhere. */
  feed(chunk: Buffer): void {
    try {
      if (!this.closed) this.#read(chunk);
    } catch (error) {
      this.close(`it sent ${(error as Error).message}`);
    }
  }

  close(reason: string): void {
    this.closed ??= new Error(reason);
    for (const line of this.#lines.values()) line.destroy(this.closed);
  }

  /** Data is passed on in parts. Any other frame must be whole. */
  #gather(header: Buffer, part: Buffer, isLast: boolean): void {
    const [kind, id, length] = [header.readUInt8(0), header.readUInt32BE(1), header.readUInt32BE(5)];
    if (kind > COMPRESSED_DATA || length > MAX_FRAME) throw new Error("a bad frame");
    if (kind === DATA) return this.#receive(id, kind, part);
    this.#parts.push(part);
    if (!isLast) return;
    const body = Buffer.concat(this.#parts.splice(0));
    if (kind === COMPRESSED_DATA) this.#receive(id, DATA, decompress(body));
    else this.#receive(id, kind, body);
  }

  #receive(id: number, kind: number, body: Buffer): void {
    if (kind !== OPEN) {
      this.#lines.get(id)?.receive(kind, body);
      if (kind === RESULT || kind === FAIL) this.#lines.delete(id);
      return;
    }
    if (id % 2 === this.nextId % 2 || this.#lines.has(id)) throw new Error("a line number that is not its own");
    const [name, args] = JSON.parse(body.toString());
    const line = this.#line(id);
    if (this.#lines.size > MAX_LINES) line.destroy(new Error("too many connections"));
    else
      Promise.try(() => this.handle(name, args, line)).then(
        (value) => line.answer(value),
        (error) => line.destroy(error),
      );
  }

  #line(id: number): Stream {
    const line = new Stream((kind, body) => this.#send(id, kind, body));
    this.#lines.set(id, line);
    return line;
  }

  #send(id: number, kind: number, body: Buffer = Buffer.alloc(0)): void {
    if (kind === RESULT || kind === FAIL) this.#lines.delete(id);
    if (this.closed) return;
    const header = Buffer.allocUnsafe(HEADER);
    header.writeUInt32BE(body.length, header.writeUInt32BE(id, header.writeUInt8(kind)));
    const writes = body.length < WORTH_JOINING ? [Buffer.concat([header, body])] : [header, body];
    for (const bytes of writes) this.write(bytes);
  }
}

/** Carries a connection over a line, until the connection closes. The socket is sent `outgoing`. */
export function splice(socket: Duplex, line: Stream, outgoing: Readable = line): Promise<null> {
  socket.on("error", (error) => line.destroy(error));
  line.on("close", () => socket.destroy());
  socket.pipe(line);
  outgoing.pipe(socket);
  // Once the other end has let go, a peer that keeps its half open must not keep the socket.
  line.result.then(
    () => (socket.writableFinished ? socket.destroy() : socket.once("finish", () => socket.destroy())),
    () => {},
  );
  return new Promise((resolve) => socket.on("close", () => resolve(null)));
}
