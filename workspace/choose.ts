// The part of the waiting changes that the user names.
import { relative, resolve } from "node:path";
import type { Change } from "../changes/change.ts";
import { realPath } from "../changes/disk.ts";
import { emptiedBy, movedAlong } from "../changes/moves.ts";
import { withNeeds } from "../changes/plan.ts";
import { UsageError } from "../common/errors.ts";
import { ancestors, fromText, toText, within } from "../common/paths.ts";
import type { Workspace } from "./workspace.ts";

/** As in .gitignore, a glob without a slash matches a name at any depth, and a folder stands for all in it. */
function matching(changes: Change[], folder: string, pattern: string): Change[] {
  const bare = pattern.replace(/\/$/, "");
  const wanted = bare.includes("/") ? relative(folder, resolve(folder, bare)) : `**/${bare}`;
  // The slash keeps a leading "!" from negating the glob.
  const glob = new Bun.Glob(`/${wanted}`);
  const matches = (path: string) => {
    const name = relative(folder, toText(path));
    const isAbove = name === "" || name.endsWith("..");
    return !isAbove && within(name, "..") === within(wanted, "..") && glob.match(`/${name}`);
  };
  return changes.filter(({ path }) => [path, ...ancestors(path)].some(matches));
}

/** A path that names no change as it stands is taken for a glob. */
function changesAt(changes: Change[], folder: string, path: string): Change[] {
  const wanted = fromText(resolve(folder, path).replace(/\/$/, ""));
  const named = changes.filter((change) => within(change.path, wanted));
  return named.length || !/[*?[{]/.test(path) ? named : matching(changes, folder, path);
}

/** `paths` are relative to the caller's folder. */
export function choose({ project, waiting }: Workspace, paths: string[]): Change[] {
  if (!paths.length) return waiting.all();
  const folder = resolve(project.root, project.start);
  const chosen = paths.flatMap((path) => {
    const direct = changesAt(waiting.all(), folder, path);
    // A change is known by its real path, and the user may reach it through a link.
    const found = direct.length ? direct : changesAt(waiting.all(), folder, realPath(resolve(folder, path)));
    if (!found.length) throw new UsageError(`No change waits at ${path}: see \`glovebox diff\`.`);
    return found;
  });
  const needed = [...withNeeds(project, waiting, chosen.concat(movedAlong(waiting, chosen))).keys()];
  return [...new Set(needed.concat(emptiedBy(waiting, needed)))];
}
