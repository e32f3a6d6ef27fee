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
import { Base, bytesOf, type Listed, unknownVersion, walk } from "./base.ts";
import { type Difference, differences, kindOf, listingsOf, UNKNOWN_FILE } from "./mirror-difference.ts";

/** Up to this much, pushing a mirror's difference through the view is quicker than starting a helper to refresh it. */
const SMALL_DIFFERENCE = { always: 20, share: 0.1, paths: 1000, bytes: 2 ** 25 };
const BATCH = { paths: 4000, bytes: 2 ** 27 };
const DISK_RESERVE = 2 ** 30;

export class MirrorBase extends Base {
  /** Absent where this run has a mirror of its own, which goes with its container. */
  #mirror?: Mirror;
  #manifest?: Manifest;
  #damagedSeal?: string;
  /** Once the survey is done: where the mirror differs from the host. */
  #stale: Difference[] = [];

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
    const held = this.#stale.filter(({ path }) => this.holds(path));
    return held.map(({ path, stamp }) => [path, stamp ? unknownVersion(kindOf(stamp)) : undefined]);
  }

  /** Compares the mirror with the surveyed host. Returns whether to refresh it. */
  compare(): boolean {
    // A shared mirror that was never filled must be, so there is no use in listing all that it lacks.
    if (this.#mirror && !this.#manifest) return true;
    this.#stale = [...differences(this.#host(), this.#manifest?.listings)];
    if (this.folder.empty) return false;
    if (!this.#isUsable()) return true;
    const copied = this.#stale.filter(({ entry }) => !entry?.sensitive);
    if (totalOf(copied).bytes > SMALL_DIFFERENCE.bytes || copied.length > SMALL_DIFFERENCE.paths) return true;
    return copied.length > SMALL_DIFFERENCE.always && copied.length > this.#countPaths() * SMALL_DIFFERENCE.share;
  }

  /** Refreshes the shared mirror. If other runs are using one that this run cannot, it makes its own. */
  async refresh(): Promise<void> {
    const isEmpty = !this.workspace.trees.host.children(this.folder.path).length;
    const mirror = isEmpty ? undefined : this.#mirror;
    const isWanted = () => this.#compareWith(mirror?.manifest());
    await mirror?.refresh(this.sandbox.closing.signal, isWanted, (old) => this.#fill(old));
    this.#compareWith(mirror?.manifest());
    if (this.#isUsable()) return;
    this.close();
    this.#mirror = undefined;
    this.#compareWith(isEmpty ? undefined : await this.#fill(undefined));
  }

  #compareWith(manifest: Manifest | undefined): boolean {
    this.#manifest = manifest;
    return this.compare();
  }

  #host(): Generator<Listed> {
    return walk(this.workspace, this.folder);
  }

  #countPaths(): number {
    return this.#host().reduce((paths, { entries }) => paths + entries.length, 0);
  }

  /** Commands can read the mirror itself, so it may hold nothing that is hidden now. */
  #isUsable(): boolean {
    if (!this.#manifest || this.#manifest.seal === this.#damagedSeal) return false;
    const { hidden } = this.workspace.survey;
    return !this.#stale.some(({ path, entry, stamp }) => stamp && (hidden.has(path) || entry?.sensitive));
  }

  /** What a mirror with this manifest lacks, or has in another version. */
  #toCopy(old?: Manifest): IteratorObject<Difference> {
    return differences(this.#host(), old?.listings).filter(isStorable);
  }

  async #fill(old: Manifest | undefined): Promise<Manifest> {
    const { paths, bytes } = totalOf(this.#toCopy());
    if (bytes > MIRROR_LIMIT.bytes) throw this.#tooLarge(bytes);
    const { container, engine } = this.sandbox;
    // Copying on the engine's side is twice as quick as through its pipe. An engine that lacks the folder refuses it.
    const source = engine.socket && paths ? this.folder.path : undefined;
    const manifest = await container.withMirror(this.mount, this.index, source, (guest) => this.#copy(guest, old));
    this.#damagedSeal = undefined;
    return manifest;
  }

  /** If the run ends meanwhile, the manifest has what was copied so far, and the next run goes on from there. */
  async #copy(guest: Guest, manifest: Manifest | undefined): Promise<Manifest> {
    const { kept, freeBytes, hasSource } = await guest.call("openMirror", { seal: manifest?.seal });
    const old = kept ? manifest : undefined;
    const total = totalOf(this.#toCopy(old));
    if (total.bytes + DISK_RESERVE > freeBytes)
      throw new Error(
        `A copy of ${toText(this.folder.path)} needs ${size(total.bytes)}, and the engine's disk is nearly full (${size(freeBytes)} free): make room there.`,
      );
    const written = new Set<string>();
    const notCopied: Difference[] = [];
    // A file whose folder or disk is away arrives as zeros, and may come back with the stamp that it had.
    const noteMissing = (path: string) => notCopied.push({ path, stamp: UNKNOWN_FILE });
    const put = (items: Difference[]) => {
      for (const { path } of items) written.add(parentOf(path));
      return guest.put(items.map((item) => this.#uploadOf(item, hasSource, noteMissing)));
    };

    const removed = old ? differences(this.#host(), old.listings).filter((one) => one.stamp && !isStorable(one)) : [];
    await put([...removed].map(({ path }) => ({ path })).sort(byPath));
    let done = 0;
    for (const batch of batches(this.#toCopy(old))) {
      if (batch.length < total.paths) this.#showProgress(done, total.paths);
      if (this.sandbox.closing.signal.aborted) notCopied.push(...batch);
      else await put(batch);
      done += batch.length;
    }
    // Writing in a folder moves its time.
    const { host } = this.workspace.trees;
    const folders = [...written]
      .filter((path) => this.holds(parentOf(path)))
      .map((path) => ({ path, entry: host.get(path) }));
    await put(folders.filter((folder) => isStorable(folder) && isBranch(folder.entry)));
    return { seal: await guest.call("seal", null), listings: listingsOf(this.#host(), notCopied) };
  }

  /** Without an entry, it removes the path. */
  #uploadOf({ path, entry }: Difference, hasSource: boolean, noteMissing: (path: string) => void): Upload {
    const inside = this.inside(path);
    const canCopy = hasSource && entry?.kind === "file";
    const open = () => {
      const file = entry && sourceAt(path, entry).open();
      if (file === undefined) noteMissing(path);
      return file;
    };
    return {
      path: layerPath("base", 0) + inside,
      shape: entry && shapeOf(entry),
      source: entry && { size: entry.size, open },
      copyFrom: canCopy ? { path: layerPath("source", 0) + inside, ctime: entry.ctime ?? 0 } : undefined,
    };
  }

  #showProgress(done: number, total: number): void {
    const { sandbox, index, folder } = this;
    if (sandbox.closing.signal.aborted) return;
    const name = index ? toText(folder.path) : "the project";
    sandbox.progress(`Copying ${name} into the sandbox: ${done.toLocaleString("en")} of ${count(total, "file")}`);
  }

  #tooLarge(total: number): Error {
    const sizes = new Map<string, number>();
    for (const { path, entry } of this.#toCopy()) {
      const top = this.inside(path).split("/")[1] ?? "";
      sizes.set(top, (sizes.get(top) ?? 0) + bytesOf(entry));
    }
    const largest = [...sizes].sort(([, a], [, b]) => b - a).slice(0, 3);
    const named = largest.map(([name, bytes]) => `${toText(name)} ${size(bytes)}`).join(", ");
    return new Error(
      `${toText(this.folder.path)} must be copied for this engine or disk, and ${size(total)} is over the ${size(MIRROR_LIMIT.bytes)} that glovebox copies (largest: ${named}): move those out, or name a smaller folder${this.index || this.workspace.project.empty ? "" : " with -C"}.`,
    );
  }
}

const isStorable = ({ entry }: Difference): boolean => !!entry && !entry.sensitive;

function totalOf(items: Iterable<Difference>): { paths: number; bytes: number } {
  const total = { paths: 0, bytes: 0 };
  for (const { entry } of items) {
    total.paths++;
    total.bytes += bytesOf(entry);
  }
  return total;
}

function* batches(items: Iterable<Difference>): Generator<Difference[]> {
  let [batch, bytes]: [Difference[], number] = [[], 0];
  for (const item of items) {
    batch.push(item);
    bytes += bytesOf(item.entry);
    if (batch.length < BATCH.paths && bytes < BATCH.bytes) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  if (batch.length) yield batch;
}
