// The channel between glovebox and its guest, with both ends in this process.
import { expect, test } from "bun:test";
import { createHash } from "node:crypto";
import * as fc from "fast-check";
import { Channel } from "../sandbox/guest/channel.ts";
import { fuzz, runs } from "./fuzz.ts";

/** Sends bytes from one end to the other. Gives what arrived, and how much went over the wire. */
async function carry(bytes) {
  let sent = 0;
  const { promise: arrived, resolve } = Promise.withResolvers();
  const sender = new Channel(1, (frame) => {
    sent += frame.length;
    queueMicrotask(() => receiver.feed(frame));
  });
  const receiver = new Channel(
    2,
    (frame) => queueMicrotask(() => sender.feed(frame)),
    async (_name, _args, line) => resolve(Buffer.concat(await line.toArray())),
  );
  sender.open("take").end(bytes);
  return { arrived: await arrived, sent };
}

test("carries bytes and a result whole, wherever the stream is cut", async () => {
  const check = async (size, cut) => {
    const deliver = (to) => (frame) =>
      queueMicrotask(() => {
        for (let at = 0; at < frame.length; at += cut) ends[to].feed(frame.subarray(at, at + cut));
      });
    const echo = (_name, args, line) => new Promise((resolve) => line.pipe(line).on("finish", () => resolve(args)));
    const ends = [new Channel(1, deliver(1), echo), new Channel(2, deliver(0), echo)];
    const bytes = Buffer.alloc(size * cut, "glovebox\0\xff");
    const line = ends[0].open("echo", { size });
    expect(Buffer.concat(await line.end(bytes).toArray()).equals(bytes)).toBe(true);
    expect(await line.result).toEqual({ size });
  };
  await fc.assert(fc.asyncProperty(fc.nat(500), fc.integer({ min: 1, max: 20_000 }), check), {
    ...runs,
    numRuns: 40,
  });
});

test("nonsense never throws, and closing fails every open call", () => {
  const frame = fc
    .tuple(fc.nat(6), fc.nat(3), fc.oneof(fc.json({ maxDepth: 1 }), fc.string()))
    .map(([kind, id, body]) =>
      Buffer.concat([Buffer.from([kind, 0, 0, 0, id, 0, 0, 0, Buffer.byteLength(body) % 256]), Buffer.from(body)]),
    );
  fuzz(fc.array(frame), (frames) => {
    const channel = new Channel(
      1,
      () => {},
      () => null,
    );
    const line = channel.open("call");
    for (const bytes of frames) channel.feed(bytes);
    channel.close("over");
    expect(line.destroyed || line.heardAll).toBe(true);
  });
});

test("a sender that ignores back-pressure is cut off", () => {
  const channel = new Channel(
    1,
    () => {},
    () => null,
  );
  channel.open("call");
  for (let n = 0; n < 40; n++)
    channel.feed(Buffer.concat([Buffer.from([1, 0, 0, 0, 1, 0, 1, 0, 0]), Buffer.alloc(65_536)]));
  expect(channel.closed.message).toContain("beyond its credit");
});

test("text is compressed, also after bytes that cannot be", async () => {
  const noise = createHash("shake256", { outputLength: 2 ** 20 }).digest();
  const bytes = Buffer.concat([noise, Buffer.alloc(2 ** 25, "a line of a log\n")]);
  const { arrived, sent } = await carry(bytes);
  expect(arrived.equals(bytes)).toBe(true);
  expect(sent).toBeLessThan(bytes.length / 3);
});

test("a small frame that would unpack to a huge one closes the channel", () => {
  const channel = new Channel(1, () => {});
  const line = channel.open("call");
  const body = Bun.zstdCompressSync(Buffer.alloc(2 ** 20));
  channel.feed(Buffer.concat([Buffer.from([6, 0, 0, 0, 1, 0, 0, 0, body.length]), body]));
  expect([channel.closed.message, line.readableLength]).toEqual([expect.stringContaining("larger than"), 0]);
});
