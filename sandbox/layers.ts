// What goes into the layers under the view: the mask that hides secrets, and a snapshot where one is needed.
import { byPath, isFolder } from "../changes/change.ts";
import { isGitConfig } from "../changes/git.ts";
import type { Workspace } from "../changes/workspace.ts";
import { ancestors, parentOf, toText } from "../common/paths.ts";
import { count, size } from "../common/text.ts";
import { MASK, SNAPSHOT } from "./guest/protocol.ts";
import type { Guest } from "./guest-client.ts";
import { cleanedConfig, type Parcel } from "./parcels.ts";

const SNAPSHOT_LIMIT = 2 * 2 ** 30;

/** Empties the upper layer but for the sandbox's trees, and masks `hide`. */
export async function resetLayers(guest: Guest, workspace: Workspace, hide: string[]): Promise<void> {
  const { project, trees } = workspace;
  for (const tree of trees) {
    if (!workspace.isReachable(tree)) trees.delete(tree);
  }
  const keep = [...trees];
  const folders = new Set([...keep, ...hide].flatMap(ancestors));
  const modes = [...folders].map((path): [string, number] => [
    path,
    (workspace.shown(path) ?? project.entry(path))?.mode ?? 0o755,
  ]);
  await guest.call("layers", { keep, hide, modes });

  const configs = hide.filter(isGitConfig).map((path) => cleanedConfig(project, path));
  if (configs.length) await guest.put(MASK, configs);
}

export function checkSnapshotSize({ survey }: Workspace): void {
  const sizes = new Map<string, number>();
  for (const [path, entry] of survey.entries.entries()) {
    const top = toText(path).replace(/\/.*/s, "/");
    if (entry.kind === "file") sizes.set(top, (sizes.get(top) ?? 0) + entry.size);
  }
  const total = sizes.values().reduce((sum, bytes) => sum + bytes, 0);
  if (total <= SNAPSHOT_LIMIT) return;
  const largest = [...sizes]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 3)
    .map(([name, bytes]) => `${name} ${size(bytes)}`);
  throw new Error(
    `This engine cannot see the project, and ${size(total)} is over the ${size(SNAPSHOT_LIMIT)} that glovebox uploads (largest: ${largest.join(", ")}): move those out, or use a local engine.`,
  );
}

/** Brings the snapshot up to date at the given paths. */
export async function upload(
  guest: Guest,
  { project, survey }: Workspace,
  paths: Iterable<string>,
  progress: (text: string) => void,
): Promise<void> {
  const wanted = [...paths].filter((path) => !parentOf(path) || isFolder(survey.entries.get(parentOf(path))));
  const items = wanted
    .map((path) => ({ path }))
    .sort(byPath)
    .map(({ path }, n): Parcel => {
      const entry = survey.entries.get(path);
      if (!entry || entry.kind === "tree") return { path };
      const open = () => {
        if (n % 100 === 0 || entry.size > 2 ** 20)
          progress(`Uploading the project: ${n.toLocaleString("en")} of ${count(wanted.length, "file")}`);
        return project.source(path, entry).open();
      };
      return { path, shape: entry, source: { size: entry.size, open } };
    });
  await guest.put(SNAPSHOT, items);
}
