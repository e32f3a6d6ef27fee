// Docker's stream and the channel within it are both made of frames: a header that ends with a length of four bytes,
// then a body of that length.

const NOTHING = Buffer.alloc(0);

/** Returns a function that takes the stream's bytes, cut anywhere. Bodies are passed on as they come, and never copied. */
export function frameReader(
  headerSize: number,
  onPart: (header: Buffer, part: Buffer, isLast: boolean) => void,
): (chunk: Buffer) => void {
  let header = NOTHING;
  let left = 0;
  return (chunk) => {
    for (let at = 0; at < chunk.length; ) {
      if (header.length < headerSize) {
        const more = chunk.subarray(at, at + headerSize - header.length);
        at += more.length;
        header = Buffer.concat([header, more]);
        if (header.length < headerSize) return;
        left = header.readUInt32BE(headerSize - 4);
      }
      const part = chunk.subarray(at, at + left);
      at += part.length;
      left -= part.length;
      onPart(header, part, !left);
      if (!left) header = NOTHING;
    }
  };
}
