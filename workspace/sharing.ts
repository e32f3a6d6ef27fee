// Adds shares to a sandbox that is running, and tells user and model what is shared and what is not.
import { namesOf } from "../changes/describe.ts";
import { homeFolder, readable } from "../changes/project.ts";
import { ancestors, fromText, join, list, nameOf, parentOf, stat, within } from "../common/paths.ts";
import { some } from "../common/text.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Mounts } from "./mounts.ts";
import { arrangeFolders } from "./shared-folders.ts";
import type { Share } from "./shares.ts";
import { strandedIn } from "./stranded.ts";
import type { Workspace } from "./workspace.ts";

/** The caller has the workspace's turn, and no job runs. */
export async function addShares(workspace: Workspace, sandbox: Sandbox, mounts: Mounts, wanted: Share[]) {
  const { shares, folders, survey, unshared } = workspace;
  const earlier = { shares: shares.added, folders: folders.length };
  const arrange = (added: Share[]) => {
    shares.added = added;
    arrangeFolders(folders, shares);
  };
  // What comes into view is not an edit of the user's.
  const surveyAll = async () => void (await survey.update("everything"));
  const reopen = async (keep: string[], setAside: string[]) => {
    const covered = [...unshared.inViews].filter((path) => shares.shows(path));
    await mounts.open(
      surveyAll,
      keep.filter((path) => !covered.includes(path)),
    );
    for (const path of covered) unshared.inViews.delete(path);
    const own = setAside.filter((path) => workspace.folderOf(path) && !shares.shows(path));
    for (const path of own) unshared.inViews.add(path);
    await (sandbox.guest as Guest).call("bringBack", {
      paths: own.map((path) => ({ path, to: workspace.writablePath(path) })),
    });
    await unshared.begin(sandbox.guest as Guest);
  };

  sandbox.progress("Starting the sandbox again with what you shared");
  const setAside = await setAsideOwnFiles(workspace, sandbox.guest as Guest, wanted);
  const ownPaths = [...setAside, ...unshared.inViews].filter((path) => !shares.shows(path));
  const keep = await mounts.leave();
  try {
    arrange([...earlier.shares, ...wanted]);
    await reopen(keep, setAside);
  } catch (error) {
    for (const folder of folders.splice(earlier.folders)) survey.drop(folder);
    arrange(earlier.shares);
    await reopen(keep, []);
    throw error;
  }
  const gone = ownPaths.filter((path) => shares.of(path)).map(readable);
  if (gone.length)
    sandbox.tellUserAndModel(
      `What only the sandbox had is gone from these places, to show what is shared: ${some(gone)}.`,
    );
  returnStrandedFiles(workspace, sandbox);
}

/** A new view of the home folder, or of a single file's, would cover what commands have installed or left there. */
async function setAsideOwnFiles(workspace: Workspace, guest: Guest, wanted: Share[]): Promise<string[]> {
  const home = fromText(homeFolder());
  const mixed = wanted.flatMap((share) =>
    !share.isFolder ? parentOf(share.path) : within(home, share.path) ? home : [],
  );
  // A folder on the way to a share, such as ~/.local, becomes the user's, so what is the sandbox's own lies deeper.
  const ways = [...workspace.shares.all, ...wanted].flatMap(({ path }) => ancestors(path));
  const folders = [
    ...mixed.filter((folder) => !workspace.folderOf(folder)),
    ...ways.filter((folder) => workspace.unshared.inViews.has(folder)),
  ];
  const paths: string[][] = [];
  for (const folder of new Set(folders)) paths.push(await guest.call("setAside", { folder, ways }));
  return paths.flat();
}

/** Their copies are gone, or under the new view. */
function returnStrandedFiles({ project, waiting, trees }: Workspace, sandbox: Sandbox): void {
  const stranded = strandedIn(waiting.all());
  if (!stranded.length) return;
  trees.restore(new Map(stranded.map(({ path }) => [path, undefined])));
  sandbox.tellModel(`What you moved out is back in its old place, so move it again: ${namesOf(project, stranded)}.`);
}

export function tellOfUnsharedWrites({ unshared }: Workspace, sandbox: Sandbox): void {
  const paths = unshared.takeNews();
  if (!paths.length) return;
  const names = some(paths.map(readable));
  sandbox.notice(`Not shared, so unchanged on your machine: ${names}. What was written there stays in the sandbox.`);
  sandbox.tellModel(
    `Not shared, so unchanged on the user's machine: ${names}. To change it for them, run \`share PATH\`, then write it again in a later command.`,
  );
}

/** For the model. */
export function describeShares({ shares }: Workspace, shown: Share[]): string {
  const home = fromText(homeFolder());
  const names = shown.map(
    ({ path, readOnly }) =>
      `${readable(path)}${readOnly ? " (read-only)" : ""}${stat(path) ? "" : " (not on the user's machine)"}`,
  );
  if (!shown.some(({ path }) => within(home, path))) return some(names, 16);
  const hidden = list(home)
    .map((name) => join(home, name))
    .filter((path) => !shares.shows(path) && stat(path)?.isDirectory());
  const examples = hidden.length ? `; folders: ${some(hidden.map(nameOf).sort().map(readable), 30)}` : "";
  return `${some(names, 16)} (the home folder's dot-names and Library are hidden until shared by name${examples})`;
}
