// The folders that are mounted in the sandbox, each at its own path, so that it shows what is shared.
import { looksLikeDependencies } from "../changes/dependencies.ts";
import { mountPoints } from "../changes/disk.ts";
import { homeFolder, readable } from "../changes/project.ts";
import { UsageError } from "../common/errors.ts";
import { ancestors, byPath, fromText, list, stat, within } from "../common/paths.ts";
import { SCRATCH } from "../sandbox/guest/protocol.ts";
import type { Hiding } from "./hiding.ts";
import { folderFor, innermost, type Share, type Shares, SYSTEM } from "./shares.ts";

export interface SharedFolder {
  path: string;
  readOnly?: boolean;
  /** It has no base. It shows single files at most, which are pushed into it. */
  empty?: boolean;
  /** It is the home folder, whose dot-names it does not show. */
  isHome?: boolean;
}

export function checkShowable({ path }: SharedFolder): void {
  if (SYSTEM.test(path))
    throw new UsageError(
      `${path || "/"} cannot be shown in the sandbox, which needs its own: name a folder inside it.`,
    );
}

export function checkShareable(share: Share, hiding: Hiding): void {
  const refuse = (why: string) => new UsageError(`${readable(share.path) || "/"} cannot be shared: ${why}.`);
  const folder = folderFor(share);
  if (SYSTEM.test(folder) || within(folder, SCRATCH) || (share.isFolder && share.readOnly && within(SCRATCH, folder)))
    throw refuse(`the sandbox needs its own ${readable(folder) || "/"}`);
  if (hiding.isOwn(share.path)) throw refuse("it is glovebox's own");
  if (hiding.withholds(share.path)) throw refuse("it is hidden as a secret (see --unhide)");
}

/** Adds the folders that `shares` need, the project first. Those that are there keep their places. */
export function arrangeFolders(folders: SharedFolder[], shares: Shares): void {
  const { project } = shares;
  const placed: Share[] = [];
  const home = fromText(homeFolder());
  // Nothing can be mounted over the file system's root.
  if (!folders.length) folders.push({ path: project.path || home });
  const isEmptyProject = (folder: SharedFolder) => project.empty && folder === folders[0];

  const describeAll = () => {
    for (const folder of folders) {
      const held = placed.filter(({ path }) => innermost(folders, path) === folder);
      const shown = [...held, shares.of(folder.path) ?? []].flat();
      folder.isHome = folder.path === home;
      folder.empty = !shown.some(({ isFolder }) => isFolder);
      const isToolsFolder = !!shares.privateFolderOf(folder.path);
      const isWorkedIn = folder.empty && (isEmptyProject(folder) || within(SCRATCH, folder.path) || isToolsFolder);
      // Tools must be able to write their caches in the home folder, and beside a file such as ~/.cargo/config.toml.
      // A change to what is shared read-only is never applied.
      folder.readOnly = shown.every(({ readOnly }) => readOnly) && !isWorkedIn && !within(home, folder.path);
    }
  };
  /** Within one view a move is a rename, which copies nothing. */
  const fitsIn = (outer: SharedFolder, share: Share) => {
    if (isCutOff(folderFor(share), outer.path)) return false;
    if (!share.isFolder) return share.readOnly || !outer.readOnly;
    if (outer.empty) return isEmptyProject(outer) && !share.readOnly;
    return !share.readOnly === !outer.readOnly;
  };

  describeAll();
  for (const share of shares.all.toSorted(byPath)) {
    const [outer, path] = [innermost(folders, share.path), folderFor(share)];
    if (!outer || (outer.path !== path && !fitsIn(outer, share))) folders.push({ path });
    placed.push(share);
    describeAll();
  }
}

/** Whether a view of `outer` would fail to show `path`, or to notice writes there. */
function isCutOff(path: string, outer: string): boolean {
  const between = [...ancestors(path), path].filter((folder) => !within(outer, folder));
  const mounts = between.length ? mountPoints() : new Set();
  const isBarrier = (folder: string) =>
    mounts.has(folder) || stat(folder)?.dev !== stat(outer)?.dev || looksLikeDependencies(folder, list(folder));
  return between.some(isBarrier);
}
