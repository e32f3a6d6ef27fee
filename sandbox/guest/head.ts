// Reads the head of an HTTP request or response from a stream.
import type { Readable } from "node:stream";

const HEAD_LIMIT = 2 ** 16;

/** Leaves what follows the head on the stream, which is paused. */
export function readHead(stream: Readable): Promise<string | undefined> {
  return new Promise((resolve) => {
    let bytes = Buffer.alloc(0);
    const take = (chunk: Buffer) => {
      bytes = Buffer.concat([bytes, chunk]);
      const end = bytes.indexOf("\r\n\r\n");
      if (end < 0 && bytes.length < HEAD_LIMIT) return;
      stream.off("data", take).pause();
      stream.unshift(bytes.subarray(end + 4));
      resolve(end < 0 ? undefined : bytes.toString("latin1", 0, end));
    };
    stream
      .on("data", take)
      .on("end", () => resolve(undefined))
      .on("close", () => resolve(undefined));
  });
}

export const isSuccess = (head: string | undefined): boolean => /^HTTP\/1\.[01] 2\d\d\b/.test(head ?? "");
