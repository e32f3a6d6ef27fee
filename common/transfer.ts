// Many files as one stream of bytes, back to back. Both ends know the sizes beforehand.
import { closeSync, readSync } from "node:fs";
import type { Readable } from "node:stream";

const CHUNK = 2 ** 18;

/** What both the host and the sandbox can say of a path. */
export interface Shape {
  kind: "file" | "link" | "folder";
  mode: number;
  size: number;
  /** Milliseconds. */
  mtime: number;
  target?: string;
  /** The file has holes. */
  sparse?: boolean;
}

/** A path of the sandbox that may have changed. Without a shape, it is gone. */
export interface Report {
  path: string;
  shape?: Shape;
  /** The file has the very contents that this path had at the last report. */
  origin?: string;
  /** The file was at this path at the last report, whatever has been written to it since. */
  formerly?: string;
  /** The command set its time: to the present, as a plain `touch` does, or to one that it chose. */
  dated?: boolean;
  /** Its time is about that of its last change. */
  recent?: boolean;
  /** Another name of the same file. */
  twin?: string;
  /** What a new folder holds, or one that is not scanned. */
  names?: string[];
  /** The folder holds a path that is too long to be scanned. */
  holdsTooLong?: boolean;
}

export interface Source {
  size: number;
  offset?: number;
  /** A descriptor, the bytes themselves, or nothing if the file has gone. */
  open(): number | Buffer | undefined;
}

/** Yields exactly the stated sizes, padding a file that has shrunk. Small files share a chunk. */
export function* contents(sources: Source[]): Generator<Buffer> {
  let chunk: Buffer | undefined;
  let used = 0;
  let left = sources.reduce((sum, { size }) => sum + size, 0);
  for (const { size, offset = 0, open } of sources) {
    const from = size ? open() : undefined;
    try {
      for (let done = 0; done < size; ) {
        chunk ??= Buffer.allocUnsafe(Math.min(left, CHUNK));
        const length = Math.min(size - done, chunk.length - used);
        const at = offset + done;
        const read =
          typeof from === "number" ? readSync(from, chunk, used, length, at) : from?.copy(chunk, used, at, at + length);
        if (!read) chunk.fill(0, used, used + length);
        done += read || length;
        used += read || length;
        if (used < chunk.length) continue;
        left -= used;
        yield chunk;
        [chunk, used] = [undefined, 0];
      }
    } finally {
      if (typeof from === "number") closeSync(from);
    }
  }
}

/** Returns a function that hands the next `size` bytes of the stream to `sink`. */
export function splitter(stream: Readable): (size: number, sink: (bytes: Buffer) => void) => Promise<void> {
  const chunks: AsyncIterator<Buffer> = stream.iterator({ destroyOnReturn: false });
  let chunk: Buffer = Buffer.alloc(0);
  return async (size, sink) => {
    for (let left = size; left > 0; ) {
      if (!chunk.length) {
        const next = await chunks.next();
        if (next.done) throw new Error("a file ended early");
        chunk = next.value;
      }
      const part = chunk.subarray(0, left);
      sink(part);
      chunk = chunk.subarray(part.length);
      left -= part.length;
    }
  };
}
