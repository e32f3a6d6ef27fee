// Notices writes to places of the user's that are not shared. They stay in the sandbox, and user and model are told.
import { homeFolder } from "../changes/project.ts";
import { ancestors, fromText, list, parentOf, stat, within } from "../common/paths.ts";
import type { Report } from "../common/transfer.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import { SYSTEM } from "./shares.ts";
import type { Workspace } from "./workspace.ts";

/** Where people keep files, whether or not this machine has them. */
const USUAL_PLACES = ["/home", "/Users", "/mnt", "/media", "/Volumes", "/srv"];
/** What a command writes directly in one of these is plainly the sandbox's. */
const SCRATCH_PLACES = /^\/(tmp|run|boot|root|private|(var|private)\/tmp|var\/\w+|usr\/local|\..*)$/;

const isUsers = (path: string): boolean => !SYSTEM.test(path) && !SCRATCH_PLACES.test(path);

export class Unshared {
  /** The tops of what commands wrote in a view but outside what is shared, such as ~/.cache. No scan enters them. */
  readonly inViews = new Set<string>();
  #news: string[] = [];
  #onThisMachine?: string[];

  constructor(private readonly workspace: Workspace) {}

  /** Gives the reports that are about shared paths, and remembers the others. */
  leaveOut(reports: Report[]): Report[] {
    const { shares } = this.workspace;
    this.#shareNewNames(reports);
    return reports.filter(({ path }) => {
      if (shares.shows(path)) return true;
      const root = this.workspace.folderOf(path)?.path;
      const isTop = (above: string) => root !== undefined && !within(root, above) && !shares.shows(above);
      const top = [...ancestors(path), path].find(isTop);
      if (top) this.inViews.add(top);
      return false;
    });
  }

  /** Where the guest looks for such writes. */
  places(): string[] {
    const { folders } = this.workspace;
    this.#onThisMachine ??= [...USUAL_PLACES, ...list("").map((name) => `/${name}`)].filter(isUsers);
    const aroundFolders = folders.flatMap(({ path }) => [...ancestors(path), path].find(isUsers) ?? []);
    const places = [...new Set([fromText(homeFolder()), ...aroundFolders, ...this.#onThisMachine])];
    return [
      ...places.filter((path) => !this.workspace.folderOf(path)),
      ...this.inViews.values().filter((path) => places.some((place) => within(path, place))),
    ];
  }

  /** Takes a new container's own files as the starting point. */
  async begin(guest: Guest): Promise<void> {
    await guest.call("strays", { places: this.places() });
  }

  /** Returns the tops of what has been written since the last look. */
  async look(guest: Guest): Promise<string[]> {
    const { shares } = this.workspace;
    const found = await guest.call("strays", { places: this.places() });
    // Many programs make a folder for their settings, and leave it empty.
    const paths = found.filter(({ path, isFolder }) => !isFolder || !shares.privateFolderOf(path));
    const written = new Set(paths.map(({ path }) => path));
    const tops = [...written].filter((path) => !written.has(parentOf(path)));
    this.#news.push(...tops);
    return tops;
  }

  takeNews(): string[] {
    return [...new Set(this.#news.splice(0))];
  }

  /** Where no project is open, commands may make what the user does not have. */
  #shareNewNames(reports: Report[]): void {
    const { shares, project, folders } = this.workspace;
    if (!project.empty) return;
    const isNew = ({ path, shape }: Report) =>
      shape &&
      parentOf(path) === folders[0]?.path &&
      !shares.shows(path) &&
      !shares.privateFolderOf(path) &&
      !stat(path);
    const made = reports.filter(isNew).map(({ path }) => ({ path }));
    if (!made.length) return;
    shares.added = [...shares.added, ...made];
    shares.save();
  }
}
