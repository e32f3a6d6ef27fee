// For the other scripts. "engine" exits with 0 if an engine answers. "image" builds the image; "tag" also names it.
import { messageOf } from "../common/errors.ts";
import { connect, findEngine } from "../sandbox/engine.ts";
import { ensureImage } from "../sandbox/image.ts";

const wanted = Bun.argv[2];
try {
  const docker = await connect(findEngine());
  const progress = (text: string) => /(once$|: Step \d)/.test(text) && console.error(text.slice(0, 100));
  const tag = wanted === "engine" ? undefined : await ensureImage(docker, { packages: [] }, progress);
  if (wanted === "tag") console.log(tag);
  process.exit(0);
} catch (error) {
  if (wanted !== "engine" || messageOf(error).includes("permission")) console.error(messageOf(error));
  process.exit(1);
}
