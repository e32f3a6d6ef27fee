// The shared folders and what waits to be applied to them. It needs no model, and no sandbox until a View gives it one.

import { type Change, sameInode } from "../changes/change.ts";
import { entryAt, unlessDenied } from "../changes/disk.ts";
import type { Project } from "../changes/project.ts";
import { Trees } from "../changes/trees.ts";
import { Waiting } from "../changes/waiting.ts";
import { Queue } from "../common/async.ts";
import { layerPath } from "../sandbox/guest/protocol.ts";
import { Hiding } from "./hiding.ts";
import { Losses } from "./losses.ts";
import { Secrets } from "./secrets.ts";
import { arrangeFolders, checkShareable, type SharedFolder } from "./shared-folders.ts";
import { innermost, Shares, sharesIn } from "./shares.ts";
import { Survey } from "./survey.ts";
import type { Toolchains } from "./toolchains.ts";
import { Unshared } from "./unshared.ts";
import { ViewTimes } from "./view-times.ts";

export class Workspace {
  readonly shares: Shares;
  readonly folders: SharedFolder[] = [];
  readonly unshared = new Unshared(this);
  readonly hiding: Hiding;
  readonly secrets: Secrets;
  readonly waiting: Waiting;
  readonly trees: Trees;
  readonly survey: Survey;
  readonly losses: Losses;
  readonly times: ViewTimes;
  /** All that reads or changes the trees takes its turn here, so a question is about just what it shows. */
  readonly queue = new Queue();
  /** What background jobs had open for writing at the last scan. */
  readonly openFiles = new Set<string>();
  /** The dependency folders that commands wrote in. */
  readonly installed = new Set<string>();
  /** The survey's version of each folder when changes were last applied in it. */
  readonly appliedAt = new Map<SharedFolder, number>();
  /** Known once there is a sandbox. */
  toolchains?: Toolchains;

  /** `folder` is where the waiting changes are kept. */
  constructor(
    readonly project: Project,
    folder: string,
    settings: { unhide?: string[]; share?: string[]; read?: string[]; variables?: Record<string, string> } = {},
  ) {
    this.hiding = new Hiding(project, settings.unhide ?? []);
    this.shares = new Shares(project, folder);
    const named = sharesIn(settings);
    for (const share of named) checkShareable(share, this.hiding);
    // A secret that an earlier run unhid is hidden again.
    this.shares.added = [...this.shares.added.filter(({ path }) => !this.hiding.withholds(path)), ...named];
    arrangeFolders(this.folders, this.shares);
    this.waiting = new Waiting(project, folder);
    this.losses = new Losses(project);
    this.trees = new Trees(this.waiting);
    this.times = new ViewTimes(project, this.trees);
    const isShared = (path: string) => this.shares.showsChild(path);
    this.secrets = new Secrets(this.folders, this.trees, this.hiding, isShared);
    this.secrets.learnVariables(settings.variables ?? {});
    this.survey = new Survey(this.folders, this.trees, this.hiding, this.secrets, isShared);
  }

  /** The innermost shared folder that holds a path. */
  folderOf(path: string): SharedFolder | undefined {
    return innermost(this.folders, path);
  }

  /** Where the guest can write to a path, even one that commands can only read. */
  writablePath(path: string): string {
    const folder = this.folderOf(path);
    return folder?.readOnly ? layerPath("view", this.folders.indexOf(folder)) + path.slice(folder.path.length) : path;
  }

  /** These have reached the host, where they now are as `after` says. */
  applied(changes: Change[]): void {
    this.times.noteApplied(changes);
    this.#adoptOtherNames(changes);
    this.survey.adopt(changes);
    this.trees.applied(changes);
    for (const folder of new Set(changes.flatMap(({ path }) => this.folderOf(path) ?? [])))
      this.appliedAt.set(folder, this.survey.versionOf(folder));
  }

  /** Adding or removing one name of a file moves the ctime of its others, which is no edit of the user's. */
  #adoptOtherNames(changes: Change[]): void {
    const versions = changes.flatMap(({ before, after }) => [before, after]);
    const inodes = new Set(versions.filter((entry) => entry?.linked).map((entry) => entry?.ino));
    for (const path of inodes.size ? this.trees.host.pathsWhere(({ ino }) => inodes.has(ino)) : []) {
      const known = this.trees.host.get(path);
      const now = unlessDenied(() => entryAt(path));
      if (known && now && sameInode(known, now)) known.ctime = now.ctime;
    }
  }
}
