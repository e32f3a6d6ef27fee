// Pictures, from each place that they come from.
import { expect, test } from "bun:test";
import { createHash } from "node:crypto";
import { crc32, deflateSync } from "node:zlib";
import * as acp from "@agentclientprotocol/sdk";
import { toImage } from "../common/image.ts";
import { imagesOf } from "../common/message.ts";
import { isText } from "../conversation/binary.ts";
import { compact } from "../conversation/compact.ts";
import { checkRequests } from "../sandbox/requests.ts";
import { BIN, FULL, later, model, world } from "./world.ts";

const [GREY, GREY_AND_ALPHA] = [0, 4];

/** Without `pixels`, it is black. */
function png(width, height, pixels = Buffer.alloc((width + 1) * height), colours = GREY) {
  const word = (n) => Buffer.from(n.toString(16).padStart(8, "0"), "hex");
  const chunk = (name, ...data) => {
    const body = Buffer.concat([Buffer.from(name), ...data]);
    return [word(body.length - 4), body, word(crc32(body))];
  };
  return Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    ...chunk("IHDR", word(width), word(height), Buffer.from([8, colours, 0, 0, 0])),
    ...chunk("IDAT", deflateSync(pixels)),
    ...chunk("IEND"),
  ]);
}
const [A, B] = [png(3, 2), png(4, 5)];
const urlOf = (bytes) => `data:image/png;base64,${bytes.toBase64()}`;
const bytesIn = ({ url }) => Buffer.from(url.split(",")[1], "base64");
const urlsIn = ({ text }) => text.match(/data:image[^"]*/g) ?? [];

test("a named and a piped picture reach the model as images, also after --continue; a hidden one does not", async () => {
  const w = world({ "a shot.png": A, ".ssh/qr.png": png(9, 9) });
  const first = await w.run([], [], { task: 'see @"a shot.png" and @.ssh/qr.png', stdin: B });
  const { content } = first.requests[0].messages[1];
  expect(content.slice(1)).toEqual([A, B].map((bytes) => ({ type: "image_url", image_url: { url: urlOf(bytes) } })));
  expect(content[0].text).toMatch(/a shot.png"\/>.*Piped input/s);
  expect(first.stderr).toContain("@.ssh/qr.png is not attached: it is hidden");
  const second = await w.run([], ["--continue", "--provider", "openai"]);
  expect(second.requests[0].input[1].content[1]).toEqual({ type: "input_image", image_url: urlOf(A), detail: "auto" });
});

test("an editor's picture reaches the model, unless it is of a hidden file", async () => {
  const [w, endpoint] = [world({ ".ssh/qr.png": B }), model([])];
  const child = Bun.spawn([BIN, "acp", "--base-url", endpoint.url], { env: w.env, stdin: "pipe" });
  later(() => child.kill("SIGKILL"));
  const input = new WritableStream({ write: (bytes) => void child.stdin.write(bytes) });
  const { agent } = acp.client({ name: "test" }).connect(acp.ndJsonStream(input, child.stdout));
  const { agentCapabilities } = await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
  const { sessionId } = await agent.request("session/new", { cwd: w.root, mcpServers: [] });
  const image = (bytes, uri) => ({ type: "image", mimeType: "image/png", data: bytes.toBase64(), uri });
  const blob = { type: "resource", resource: { uri: `file://${w.root}/c.png`, blob: png(7, 7).toBase64() } };
  const prompt = [{ type: "text", text: "look" }, image(A), image(B, `file://${w.root}/.ssh/qr.png`), blob];
  await agent.request("session/prompt", { sessionId, prompt });
  expect(agentCapabilities.promptCapabilities.image).toBe(true);
  expect(urlsIn(endpoint.seen[0])).toEqual([A, png(7, 7)].map(urlOf));
  child.stdin.end();
  await child.exited;
});

test("show-image puts a picture after the step's results, or in its result where the API allows", async () => {
  const w = world({ "a.png": A });
  const script = [{ run: ["cp a.png /tmp/p; show-image /tmp/p >/dev/null; rm /tmp/p", "show-image a.png"] }, "$ true"];
  const chat = await w.run(script);
  expect(chat.results[1]).toBe("Showing a.png (3x2)\n[exit status 0]");
  expect(chat.requests[2].messages.slice(3).map(({ role }) => role)).toEqual([
    "tool",
    "tool",
    "user",
    "assistant",
    "tool",
  ]);
  expect(urlsIn(chat.seen[2])).toEqual([urlOf(A), urlOf(A)]);
  const { requests } = await w.run(["$ show-image a.png"], ["--provider", "openai"]);
  expect(requests[1].input.at(-1).output[1]).toMatchObject({ type: "input_image", image_url: urlOf(A) });
});

test("show-image says why it shows nothing, and cannot see a hidden file", async () => {
  const w = world({ ".ssh/qr.png": A, "a.txt": "text", "cut.png": A.subarray(0, 45) });
  const { results, seen } = await w.run([
    "$ truncate -s 40M /tmp/big; show-image .ssh/qr.png a.txt cut.png /tmp/big .",
  ]);
  expect(results[0]).toMatch(/qr.png is not shown.*not a PNG.*damaged.*over 32 MB.*ordinary file\n\[exit status 1\]/s);
  expect(urlsIn(seen[1])).toEqual([]);
});

test("the host takes only well-formed requests, and no address for the provider to fetch", () => {
  const good = { type: "image", name: "a", url: urlOf(A) };
  const bad = [
    { ...good, url: "https://example.com/a.png" },
    { ...good, url: good.url + "A".repeat(6e6) },
    { type: "x" },
  ];
  const notes = [];
  const texts = ["{", ...[...bad, good].map((request) => JSON.stringify(request))];
  expect(checkRequests(texts, (note) => notes.push(note))).toEqual([good]);
  expect(notes).toEqual([expect.stringContaining("Ignored 4 requests")]);
});

test.each([
  [404, "No endpoints found that support image input"],
  [400, "messages[1]: unknown variant `image_url`, expected `text`"],
  [500, "image input is not supported - hint: you may need to provide the mmproj"],
])("a model that takes no images (%d) gets the task without them, after one notice", async (status, message) => {
  const script = (body, step) => {
    if (JSON.stringify(body).includes("data:image")) return Response.json({ error: { message } }, { status });
    return step > 1 ? "done" : { run: "true" };
  };
  const ran = await world({ "a.png": A }).run(script, [], { task: "see @a.png" });
  expect([ran.code, ran.requests.length, ran.stderr.match(/does not take the image/g).length]).toEqual([0, 3, 1]);
  expect(ran.requests[2].messages[1].content).toContain("you cannot see it");
});

test.if(FULL)("other binary input is never sent as text", async () => {
  const w = world({ "a.pdf": "%PDF-1.4 marker" });
  const stdin = Buffer.from("\x7fELF\0marker");
  const ran = await w.run(["$ wc -c </tmp/glovebox/input"], [], { task: "see @a.pdf", stdin });
  expect([ran.seen[0].text.includes("marker"), ran.results[0]]).toEqual([false, "11\n[exit status 0]"]);
  expect(ran.stderr).toMatch(/piped input is not attached.*@a.pdf is not attached: it is not UTF-8 text or a picture/s);
  expect((await w.start(model([]), [], { stdin: A }).done).code).toBe(2);
});

test("a coloured log and Latin-1 are text, and random bytes are not", () => {
  const random = Buffer.concat([..."abcdefgh"].map((seed) => Bun.SHA256.hash(seed))).filter((byte) => byte);
  const samples = ["\x1b[31mred\x1b[0m\r\n", "un café crème", ""].map((text) => Buffer.from(text, "latin1"));
  expect([...samples, random].map(isText)).toEqual([true, true, true, false]);
});

test("a large picture is scaled down, another format is converted, and a huge one is refused", async () => {
  const metadata = async (bytes) => new Bun.Image(bytesIn(await toImage("a", bytes))).metadata();
  expect(await metadata(png(4000, 1000))).toMatchObject({ width: 2000, height: 500, format: "png" });
  expect(await metadata(await new Bun.Image(A).webp().buffer())).toMatchObject({ width: 3, format: "png" });
  expect(await metadata(await new Bun.Image(A).jpeg().buffer())).toMatchObject({ width: 3, format: "jpeg" });
  await expect(toImage("a", png(20_000, 20_000, Buffer.alloc(9)))).rejects.toThrow("over 100 megapixels");
  await expect(toImage("a", Buffer.concat([A, Buffer.alloc(2 ** 25)]))).rejects.toThrow("over 32 MB");
});

test("a heavy picture is compressed to a JPEG, unless that would lose its transparency", async () => {
  const noise = (bytesInRow) => {
    const rows = Array.from({ length: 1100 }, (_, row) =>
      createHash("shake128", { outputLength: bytesInRow }).update(`${row}`).digest(),
    );
    return Buffer.concat(rows.flatMap((row) => [Buffer.alloc(1), row]));
  };
  const opaque = await toImage("a", png(1100, 1100, noise(1100)));
  const transparent = await toImage("a", png(1100, 1100, noise(2200), GREY_AND_ALPHA));
  expect(opaque.url).toStartWith("data:image/jpeg");
  expect(bytesIn(transparent).includes("tRNS")).toBe(true);
});

test("an animated WebP is not called damaged", async () => {
  const start = Buffer.from("524946461600000057454250565038580a00000002000000000000000000", "hex");
  await expect(toImage("a", start)).rejects.toThrow("convert it to PNG or JPEG");
});

test("compaction drops old images before any output, and keeps the task's and the newest", async () => {
  const images = (name) => [{ name, url: urlOf(A) }];
  const task = { role: "user", content: "task", images: images("task") };
  const steps = [..."123456"].flatMap((id) => [
    { role: "assistant", content: null, tool_calls: [{ id, function: { name: "bash", arguments: "{}" } }] },
    { role: "tool", tool_call_id: id, content: "output ".repeat(100), images: images(id) },
  ]);
  const shorter = await compact([{ role: "system", content: "" }, task, ...steps], {
    target: 24_000,
    room: 9999,
    task,
  });
  expect(shorter.flatMap(imagesOf).map(({ name }) => name)).toEqual(["task", "6"]);
  expect(shorter[3].content).toBe(`${"output ".repeat(100)}\n[image 1 dropped to save room]`);
});

test.if(FULL)("a picture that the user's own command shows goes with the next task", async () => {
  const screen = world({ "a.png": A }).tty(["Seen."]);
  await screen.task("!show-image a.png");
  await screen.see("Showing a.png");
  await screen.task("what is it?");
  await screen.see("Seen.");
  screen.child.kill("SIGTERM");
  await screen.exit();
  expect(urlsIn(screen.endpoint.seen[0])).toEqual([urlOf(A)]);
});
