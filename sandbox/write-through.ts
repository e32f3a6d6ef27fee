// Makes the view right at some paths by writing through it, which leaves background jobs running.
import { byPath } from "../changes/change.ts";
import { isGitConfig } from "../changes/git.ts";
import type { Workspace } from "../changes/workspace.ts";
import { VIEW } from "./guest/protocol.ts";
import type { Guest } from "./guest-client.ts";
import { cleanedConfig, type Parcel } from "./parcels.ts";

const WORTH_A_RESET = { paths: 2000, bytes: 2 ** 26 };

/** Whether so much is stale that emptying the upper layer is quicker. */
export function isWorthAReset(workspace: Workspace): boolean {
  const bytes = workspace.stale.keys().reduce((sum, path) => sum + (workspace.shown(path)?.size ?? 0), 0);
  return workspace.stale.size > WORTH_A_RESET.paths || bytes > WORTH_A_RESET.bytes;
}

/** `paths` is like the workspace's `stale`, and is emptied. */
export async function writeThrough(guest: Guest, workspace: Workspace, paths: Map<string, boolean>): Promise<void> {
  const parcels: Parcel[] = [];
  for (const [path, fresh] of paths) {
    // A folder that is made anew needs all its contents again.
    if (fresh) for (const child of workspace.children(path)) paths.set(child, true);
    const shape = workspace.shown(path);
    if (shape?.kind === "tree" || !workspace.isReachable(path)) continue;
    if (!shape && isGitConfig(path) && workspace.survey.hidden.has(path) && !workspace.waiting.get(path))
      parcels.push(cleanedConfig(workspace.project, path));
    else parcels.push({ path, shape, fresh, source: shape?.kind === "file" ? workspace.source(path) : undefined });
  }
  paths.clear();
  if (parcels.length) await guest.put(VIEW, parcels.sort(byPath));
}
