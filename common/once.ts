// For what the user should be told once, and not at every launch.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { stateFolder, writeWhole } from "./state.ts";

/** True on the first call with this `topic`, in any run. */
export function isFirstTime(topic: string): boolean {
  const mark = join(stateFolder(), "said", Bun.SHA256.hash(topic, "hex").slice(0, 16));
  if (existsSync(mark)) return false;
  writeWhole(mark, "");
  return true;
}
