// An engine may serve several machines, so what glovebox puts there is marked with this one's name.
import { hostname } from "node:os";
import { join } from "node:path";
import { readText, stateFolder, writeWhole } from "../common/state.ts";

/**
 * A Mac takes its host name from the network that it is on, so there the first one is remembered.
 * Elsewhere it is not, as several machines may share one home folder.
 */
export function machineName(): string {
  if (process.platform !== "darwin") return hostname();
  const file = join(stateFolder(), "machine");
  const remembered = readText(file);
  if (!remembered) writeWhole(file, hostname());
  return remembered || hostname();
}
