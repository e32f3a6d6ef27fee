// The part of the waiting changes that the user names.
import { resolve } from "node:path";
import type { Change } from "../changes/change.ts";
import { withNeeds } from "../changes/plan.ts";
import { UsageError } from "../common/errors.ts";
import { fromText, within } from "../common/paths.ts";
import type { Workspace } from "./workspace.ts";

/** `paths` are relative to the caller's folder. */
export function choose({ project, waiting }: Workspace, paths: string[]): Change[] {
  if (!paths.length) return waiting.all();
  const chosen = paths.flatMap((path) => {
    const wanted = fromText(resolve(project.root, project.start, path).replace(/\/$/, ""));
    const found = waiting.all().filter((change) => within(change.path, wanted));
    if (!found.length) throw new UsageError(`No change waits at ${path}: see \`glovebox diff\`.`);
    return found;
  });
  return [...withNeeds(waiting, chosen).keys()];
}
