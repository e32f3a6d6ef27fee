// The `show-image` command: puts pictures before the model. They are decoded here, so the host never has to.
import { readFileSync, statSync } from "node:fs";
import { messageOf } from "../../common/errors.ts";
import { IMAGE_LIMITS, toImage } from "../../common/image.ts";
import { size } from "../../common/text.ts";
import { leaveRequest } from "./requests.ts";

async function dimensions(bytes: Uint8Array): Promise<string> {
  const { width, height } = await new Bun.Image(bytes).metadata();
  return `${width}x${height}`;
}

async function show(file: string): Promise<void> {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw new Error(stats ? "it is not an ordinary file" : "there is no such file");
  if (stats.size > IMAGE_LIMITS.file) throw new Error(`it is over ${size(IMAGE_LIMITS.file)}`);
  const bytes = readFileSync(file);
  const image = await toImage(file, bytes);
  leaveRequest({ type: "image", ...image });
  const [given, sent] = [await dimensions(bytes), await dimensions(await (await fetch(image.url)).bytes())];
  console.log(`Showing ${file} (${given}${sent === given ? "" : `, scaled to ${sent}`})`);
}

const files = Bun.argv.slice(2);
if (!files.length || files[0] === "--help") {
  console.error("usage: show-image FILE...  (PNG, JPEG, GIF or WebP)");
  process.exit(2);
}
for (const file of files) {
  await show(file).catch((error) => {
    console.error(`show-image: ${file} is not shown: ${messageOf(error)}`);
    process.exitCode = 1;
  });
}
