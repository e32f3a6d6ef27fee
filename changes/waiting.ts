// Changes that have not reached the host. They are on disk with their contents, so they outlive the container.
import { rmSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import type { Readable } from "node:stream";
import { optimiseFor } from "../common/jit.ts";
import { fromText, list } from "../common/paths.ts";
import { load, privateFolder, save } from "../common/state.ts";
import { splitter } from "../common/transfer.ts";
import type { Change, Entry } from "./change.ts";
import { hasherFor } from "./disk.ts";
import { PathMap } from "./path-map.ts";
import type { Project } from "./project.ts";

/** Format 1 gave paths from the project's root, and called a dependency folder a "tree". */
export function migrated<Stored extends Change>(project: Project, change: Stored): Stored {
  if (change.path.startsWith("/")) return change;
  const full = (path: string) => `${project.path}/${path}`;
  const entry = (old: Entry): Entry => ((old.kind as string) === "tree" ? { ...old, kind: "dependencies" } : old);
  const { path, before, after, from, twin } = change;
  return {
    ...change,
    path: full(path),
    before: before && entry(before),
    after: after && entry(after),
    from: from && { path: full(from.path), entry: entry(from.entry) },
    twin: twin && full(twin),
  };
}

/** From this size, a file has a pack of its own. */
export const OWN_PACK = 2 ** 20;

/** A large file is stored in stretches. Each goes to disk while the next arrives, so that an apply need not wait for it. */
const STRETCH = 2 ** 25;

/** The contents that this process has hashed as it stored them. */
export const justStored = new WeakSet<object>();

export class Waiting extends PathMap<Change> {
  readonly #file: string;

  constructor(
    private readonly project: Project,
    readonly folder: string,
  ) {
    super();
    this.#file = join(folder, "waiting.json");
    const stored = load<{ changes: Change[] }>(this.#file)?.changes ?? [];
    optimiseFor(stored.length);
    for (const change of stored.map((change) => migrated(project, change))) this.set(change.path, change);
  }

  save(): void {
    if (this.size) save(this.#file, { changes: this.all() });
    else rmSync(this.#file, { force: true });
  }

  /** Stores the new contents of these changes, which `bytes` has back to back, in one pack. Fills in their hashes. */
  async store(changes: Change[], bytes: Readable): Promise<void> {
    const pack = join(privateFolder(this.folder), `${crypto.randomUUID()}.pack`);
    const file = relative(this.project.state, pack);
    await using handle = await open(pack, "wx", 0o600);
    using undo = new DisposableStack();
    undo.defer(() => rmSync(pack));
    const take = splitter(bytes);
    let offset = 0;
    for (const change of changes) {
      const after = change.after as Entry;
      const hasher = hasherFor(change.path, after.size);
      const keep = (bytes: Buffer) => {
        hasher.update(bytes);
        writeFileSync(handle.fd, bytes);
      };
      for (let done = 0; done < after.size; done += STRETCH)
        await Promise.all([take(Math.min(STRETCH, after.size - done), keep), done > 0 && handle.datasync()]);
      change.data = { file, offset, onlyFor: changes.length === 1 && after.size >= OWN_PACK ? change.path : undefined };
      justStored.add(change.data);
      after.hash = hasher.digest();
      offset += after.size;
    }
    undo.move();
  }

  /** Removes the contents that no waiting change needs, nor any of the `others`. */
  sweep(others: Iterable<Change | undefined> = []): void {
    const needed = new Set([...this.all(), ...others].map((change) => basename(change?.data?.file ?? "")));
    for (const name of list(fromText(this.folder))) {
      if (name.endsWith(".pack") && !needed.has(name)) rmSync(join(this.folder, name));
    }
  }
}
