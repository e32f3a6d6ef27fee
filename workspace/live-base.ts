// A live base: the user's folder itself, under a mask. It suits large data, of which it copies nothing.

import { statfsSync } from "node:fs";
import type { Entry } from "../changes/change.ts";
import { Disk, entryAt } from "../changes/disk.ts";
import { gitFolderOf } from "../changes/git.ts";
import { ancestors, raw, within } from "../common/paths.ts";
import type { Mount } from "../sandbox/container.ts";
import type { View } from "../sandbox/guest/protocol.ts";
import { MIRROR_LIMIT } from "../sandbox/mirror.ts";
import { Base, bytesOf, walk } from "./base.ts";
import type { SharedFolder } from "./shared-folders.ts";
import type { Workspace } from "./workspace.ts";

/** A folder that is no repository is mounted live above this size. A repository is mirrored while it fits. */
const LARGE = { bytes: 2 ** 29, paths: 200_000 };
/** ext4, XFS, Btrfs, tmpfs, ZFS, F2FS and bcachefs, as statfs(2) numbers them. */
const ORDINARY_DISKS = [0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x2fc12fc1, 0xf2f52010, 0xca451a4e];

/**
 * Witnesses are files by which the guest checks a live view, one for the highest of each score. A file that only its
 * owner may write shows whether the guest can write the user's files. The ctimes of the oldest and the newest file show
 * whether the engine has the user's own folder. There are two, since the user may remove one at any moment.
 */
const WITNESS_SCORES = [
  ({ mode }: Entry) => -(mode & 0o022),
  ({ ctime = 0 }: Entry) => -ctime,
  ({ ctime = 0 }: Entry) => ctime,
];

export function isLargeData(workspace: Workspace, folder: SharedFolder): boolean {
  const isRepository = !!workspace.trees.host.get(`${folder.path}/.git`) || !!gitFolderOf(folder.path);
  const most = isRepository ? { bytes: MIRROR_LIMIT.bytes, paths: Infinity } : LARGE;
  let [bytes, paths] = [0, 0];
  for (const { entries } of walk(workspace, folder)) {
    paths += entries.length;
    for (const [, entry] of entries) bytes += bytesOf(entry);
    if (bytes > most.bytes || paths > most.paths) return true;
  }
  return false;
}

export class LiveBase extends Base {
  #version = -1;
  #witnesses: [string, Entry][] = [];

  /** A mask hides one spelling of a name, and the overlay needs a disk whose inodes and caches behave. */
  isSafe(): boolean {
    const { folder, sandbox } = this;
    if (process.platform !== "linux" || !sandbox.engine.socket || folder.empty) return false;
    if (!ORDINARY_DISKS.includes(statfsSync(raw(folder.path)).type >>> 0)) return false;
    const disk = new Disk();
    const above = new Set([folder.path, ...this.masked().flatMap(ancestors)]);
    return above.values().every((path) => !within(path, folder.path) || !disk.ignoresCase(path));
  }

  /** The host has changed under the view, which must be mounted afresh. */
  get isOutdated(): boolean {
    return this.workspace.survey.versionOf(this.folder) !== this.#version;
  }

  /** Applying a move takes away the files that the view reads at their new paths. */
  get wasAppliedTo(): boolean {
    return (this.workspace.appliedAt.get(this.folder) ?? -1) > this.#version;
  }

  get needsMask(): boolean {
    return this.masked().length > 0;
  }

  get mount(): Mount {
    return { ...this.folder, base: "live" };
  }

  get view(): View {
    const best: [string, Entry][] = [];
    for (const { entries } of walk(this.workspace, this.folder)) {
      const files = entries.filter(([, entry]) => entry.kind === "file" && entry.standIn === undefined);
      for (const [n, score] of WITNESS_SCORES.entries())
        for (const file of files) if (!best[n] || score(file[1]) > score(best[n][1])) best[n] = file;
    }
    this.#witnesses = best;
    return { ...this.folder, witnesses: this.#witnesses.map(([path]) => path) };
  }

  /** The engine may have no such folder, or another at the same path. A copy can share all but a file's ctime. */
  verify({ ctimes }: { ctimes: number[] }): boolean {
    const verdicts = this.#witnesses.flatMap(([path, { ctime: surveyed = 0 }], n) => {
      const [seen = -1, now] = [ctimes[n], entryAt(path)?.ctime];
      // The user may be writing or replacing the file right now.
      return now === undefined || (seen < 0 && now > surveyed) ? [] : seen >= surveyed && seen <= now;
    });
    const hasPassedBefore = this.#version >= 0;
    this.#version = this.workspace.survey.versionOf(this.folder);
    return verdicts.at(-1) ?? hasPassedBefore;
  }

  differences(): [string, undefined][] {
    return this.masked().map((path) => [path, undefined]);
  }

  /** Commands can read the base itself, where a folder that is mounted within it would show its secrets. */
  protected override masked(): string[] {
    const { survey, trees } = this.workspace;
    // An editor's `git status` takes this lock at any moment, also while a command runs.
    const index = `${this.folder.path}/.git/index`;
    const locks = trees.host.get(index) ? [`${index}.lock`] : [];
    return [...new Set([...survey.hidden.keys().filter((path) => this.holds(path)), ...locks, ...this.nested()])];
  }
}
