// A mirror as a view's base: comparing it with the host, and copying the difference into it.

import type { Entry } from "../changes/change.ts";
import { isBranch } from "../changes/change.ts";
import { sourceAt } from "../changes/disk.ts";
import { byPath, parentOf, toText } from "../common/paths.ts";
import { count, size } from "../common/text.ts";
import type { Mount } from "../sandbox/container.ts";
import { layerPath, type View } from "../sandbox/guest/protocol.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import { type Manifest, MIRROR_LIMIT, type Mirror } from "../sandbox/mirror.ts";
import { shapeOf, type Upload } from "../sandbox/uploads.ts";
import { Base, bytesOf, type Contents, contentsOf, walk } from "./base.ts";

/** Up to this much, pushing a mirror's difference through the view is quicker than starting a helper to refresh it. */
const SMALL_DIFFERENCE = { share: 0.1, paths: 1000, bytes: 2 ** 25 };
const BATCH = { paths: 4000, bytes: 2 ** 27 };
const DISK_RESERVE = 2 ** 30;

const stampOf = ({ kind, mode, size, mtime, ctime, ino }: Entry): string =>
  kind === "file" || kind === "link" ? `f${ino} ${size} ${ctime} ${mtime === ctime || mtime}` : `d${mode} ${mtime}`;

export class MirrorBase extends Base {
  /** Absent where this run has a mirror of its own, which goes with its container. */
  #mirror?: Mirror;
  #manifest?: Manifest;
  #damagedSeal?: string;
  /** Once the survey is done: the paths where the mirror differs from the host. */
  #stale: string[] = [];

  /** Returns whether the shared mirror has been filled before, so that a view can start on it before the survey ends. */
  async open(): Promise<boolean> {
    if (this.folder.empty) return true;
    this.#mirror = this.sandbox.mirrorOf(this.folder.path);
    await this.#mirror.use(this.sandbox.closing.signal);
    this.#manifest = this.#mirror.manifest();
    return !!this.#manifest;
  }

  close(): void {
    this.#mirror?.release();
  }

  get mount(): Mount {
    return { ...this.folder, base: this.#mirror ?? "own" };
  }

  get view(): View {
    return { path: this.folder.path, readOnly: this.folder.readOnly };
  }

  verify({ seal }: { seal: string }): boolean {
    if (!this.#manifest || seal === this.#manifest.seal) return true;
    this.#damagedSeal = this.#manifest.seal;
    return false;
  }

  differences(): [string, Entry | undefined][] {
    // What the mirror has there is of no interest, as it is about to be replaced.
    // It matches no file. With a ctime and an inode number, it counts as the host's, and not as made by a command.
    const unknown = { mode: -1, size: -1, mtime: 0, ctime: 0, ino: 0 };
    const outdated = (stamp?: string): Entry | undefined =>
      stamp ? { kind: stamp.startsWith("d") ? "folder" : "file", ...unknown } : undefined;
    const held = this.#stale.filter((path) => this.holds(path));
    return held.map((path) => [path, outdated(this.#manifest?.stamps.get(path))]);
  }

  /** Compares the mirror with the surveyed host. Returns whether to refresh it. */
  compare(): boolean {
    const { host } = this.workspace.trees;
    const stamps = this.#manifest?.stamps ?? new Map<string, string>();
    this.#stale = [];
    let [paths, held] = [0, 0];
    walk(this.workspace, this.folder, (entry, path) => {
      const stamp = stamps.get(path);
      paths++;
      if (stamp) held++;
      if (entry.sensitive || stamp !== stampOf(entry)) this.#stale.push(path);
    });
    if (held < stamps.size) {
      const contents = contentsOf(this.workspace, this.folder);
      this.#stale = [...this.#stale, ...stamps.keys().filter((path) => !contents.has(path))];
    }
    if (this.folder.empty) return false;
    if (!this.#isUsable()) return true;
    const copied = this.#stale.filter((path) => !host.get(path)?.sensitive);
    const most = Math.min(SMALL_DIFFERENCE.paths, Math.max(paths * SMALL_DIFFERENCE.share, 20));
    return copied.length > most || bytesOf(copied.map((path) => host.get(path))) > SMALL_DIFFERENCE.bytes;
  }

  /** Refreshes the shared mirror. If other runs are using one that this run cannot, it makes its own. */
  async refresh(): Promise<void> {
    const isEmpty = !this.workspace.trees.host.children(this.folder.path).length;
    const mirror = isEmpty ? undefined : this.#mirror;
    const isWanted = () => {
      this.#manifest = mirror?.manifest();
      return this.compare();
    };
    await mirror?.refresh(this.sandbox.closing.signal, isWanted, (old) => this.#fill(old));
    isWanted();
    if (this.#isUsable()) return;
    this.close();
    this.#mirror = undefined;
    this.#manifest = isEmpty ? undefined : await this.#fill(undefined);
    this.compare();
  }

  /** Commands can read the mirror itself, so it may hold nothing that is hidden now. */
  #isUsable(): boolean {
    const { survey, trees } = this.workspace;
    if (!this.#manifest || this.#manifest.seal === this.#damagedSeal) return false;
    const held = this.#stale.filter((path) => this.#manifest?.stamps.has(path));
    return !held.some((path) => survey.hidden.has(path) || trees.host.get(path)?.sensitive);
  }

  async #fill(old: Manifest | undefined): Promise<Manifest> {
    const contents = contentsOf(this.workspace, this.folder);
    for (const [path, { sensitive }] of contents) if (sensitive) contents.delete(path);
    this.#checkSize(contents);
    const { container, engine } = this.sandbox;
    const work = (guest: Guest) => this.#copy(guest, contents, old);
    // Copying on the engine's side is twice as quick as through its pipe. An engine that lacks the folder refuses it.
    const source = engine.socket && contents.size ? this.folder.path : undefined;
    const manifest = await container.withMirror(this.mount, this.index, source, work);
    this.#damagedSeal = undefined;
    return manifest;
  }

  /** If the run ends meanwhile, the manifest has what was copied so far, and the next run goes on from there. */
  async #copy(guest: Guest, contents: Contents, old: Manifest | undefined): Promise<Manifest> {
    const { kept, freeBytes, hasSource } = await guest.call("openMirror", { seal: old?.seal });
    const stamps = (kept && old?.stamps) || new Map<string, string>();
    const target = (path: string) => layerPath("base", 0) + this.inside(path);
    const upload = ([path, entry]: [string, Entry]): Upload => ({
      path: target(path),
      shape: shapeOf(entry),
      source: sourceAt(path, entry),
      copyFrom:
        hasSource && entry.kind === "file"
          ? { path: layerPath("source", 0) + this.inside(path), ctime: entry.ctime ?? 0 }
          : undefined,
    });
    const changed = [...contents].filter(([path, entry]) => stamps.get(path) !== stampOf(entry));
    const bytes = bytesOf(changed.map(([, entry]) => entry));
    if (bytes + DISK_RESERVE > freeBytes)
      throw new Error(
        `A copy of ${toText(this.folder.path)} needs ${size(bytes)}, and the engine's disk is nearly full (${size(freeBytes)} free): make room there.`,
      );

    const removed = [...stamps.keys()].filter((path) => !contents.has(path));
    await guest.put(removed.map((path) => ({ path: target(path) })).sort(byPath));
    for (const path of removed) stamps.delete(path);
    let done = 0;
    for (const batch of batches(changed)) {
      if (this.sandbox.closing.signal.aborted) break;
      if (done || changed.length > batch.length)
        this.sandbox.progress(
          `Copying ${this.index ? toText(this.folder.path) : "the project"} into the sandbox: ${done.toLocaleString("en")} of ${count(changed.length, "file")}`,
        );
      await guest.put(batch.map(upload));
      for (const [path, entry] of batch) stamps.set(path, stampOf(entry));
      done += batch.length;
    }
    // Filling a folder moves its time.
    const filled = new Set([...removed, ...changed.slice(0, done).map(([path]) => path)].map(parentOf));
    await guest.put([...contents].filter(([path, entry]) => filled.has(path) && isBranch(entry)).map(upload));
    return { seal: await guest.call("seal", null), stamps };
  }

  #checkSize(contents: Contents): void {
    const total = bytesOf(contents.values());
    if (total <= MIRROR_LIMIT.bytes) return;
    const tops = Map.groupBy(contents, ([path]) => this.inside(path).split("/")[1] ?? "");
    const sizes = [...tops].map(([name, held]) => ({ name, bytes: bytesOf(held.map(([, entry]) => entry)) }));
    const largest = sizes.sort((a, b) => b.bytes - a.bytes).slice(0, 3);
    const named = largest.map(({ name, bytes }) => `${toText(name)} ${size(bytes)}`).join(", ");
    throw new Error(
      `${toText(this.folder.path)} must be copied for this engine or disk, and ${size(total)} is over the ${size(MIRROR_LIMIT.bytes)} that glovebox copies (largest: ${named}): move those out, or name a smaller folder${this.index || this.workspace.project.empty ? "" : " with -C"}.`,
    );
  }
}

function* batches(entries: [string, Entry][]): Generator<[string, Entry][]> {
  let [start, bytes] = [0, 0];
  for (const [n, [, entry]] of entries.entries()) {
    bytes += bytesOf([entry]);
    if (n + 1 < entries.length && n + 1 - start < BATCH.paths && bytes < BATCH.bytes) continue;
    yield entries.slice(start, n + 1);
    [start, bytes] = [n + 1, 0];
  }
}
