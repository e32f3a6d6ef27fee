// For with-engine. "engine" exits with 0 if the user's engine answers; "image" builds the sandbox image on it.
import { messageOf } from "../errors.ts";
import { connect, findEngine } from "../sandbox/engine.ts";
import { ensureImage } from "../sandbox/image.ts";

const wantsImage = Bun.argv[2] === "image";
try {
  const docker = await connect(findEngine());
  const progress = (text: string) => /(once$|: Step \d)/.test(text) && console.error(text.slice(0, 120));
  if (wantsImage) await ensureImage(docker, { packages: [] }, progress);
  process.exit(0);
} catch (error) {
  if (wantsImage || messageOf(error).includes("permission")) console.error(messageOf(error));
  process.exit(1);
}
