// A project's state is kept under its path. When the folder is renamed, the state follows it.
import { existsSync, readdirSync, renameSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { fromText, unlessAbsent, within } from "../common/paths.ts";
import { readText, writeWhole } from "../common/state.ts";

/** As much of a Project as is needed here. */
interface Project {
  root: string;
  path: string;
  state: string;
}

const WITH_PATHS = ["journal.json", "git-locks.json", "conversations/*/{waiting,shares}.json", "undo/*/inverse.json"];

const markFile = (state: string): string => join(state, "folder");

/** A rename keeps both. An inode number alone could be that of a folder which was removed. */
function identityOf(folder: string): string | undefined {
  const { ino, birthtimeMs } = statSync(folder);
  return birthtimeMs ? `${ino} ${birthtimeMs}\n` : undefined;
}

/** Notes which folder the state belongs to. One that has gone may just have been renamed, so its mark stays. */
export function markFolder({ root, state }: Project): void {
  const identity = unlessAbsent(() => identityOf(root));
  if (identity && readText(markFile(state)) !== identity + root) writeWhole(markFile(state), identity + root);
}

/** Call it before the project's state is first used. */
export function followRename(project: Project): void {
  const identity = !existsSync(project.state) && identityOf(project.root);
  if (!identity) return;
  const projects = dirname(project.state);
  for (const state of (unlessAbsent(() => readdirSync(projects)) ?? []).map((name) => join(projects, name))) {
    const mark = readText(markFile(state));
    const root: string | undefined = mark?.startsWith(identity) ? mark.slice(identity.length) : undefined;
    // A folder that is still there has two paths, as with a bind mount.
    if (!root || unlessAbsent(() => identityOf(root)) === identity) continue;
    const files = WITH_PATHS.flatMap((pattern) => [...new Bun.Glob(pattern).scanSync({ cwd: state, absolute: true })]);
    for (const file of files) rewritePaths(file, fromText(root), project.path);
    renameSync(state, project.state);
    markFolder(project);
    return;
  }
}

function rewritePaths(file: string, from: string, to: string): void {
  const moved = (path: string) => (within(path, from) ? to + path.slice(from.length) : path);
  const stored = JSON.parse(readText(file) ?? "{}", (key, value) => {
    if (key === "repositories") return Object.fromEntries(Object.keys(value).map((path) => [moved(path), value[path]]));
    // A link's target is its contents.
    return typeof value === "string" && key !== "target" ? moved(value) : value;
  });
  writeWhole(file, JSON.stringify(stored));
}
