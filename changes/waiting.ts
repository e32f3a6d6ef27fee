// A conversation's changes that have not reached the project. They are on disk, so they outlive the container.
import { readdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { unlessAbsent } from "../common/paths.ts";
import { load, save } from "../common/state.ts";
import { type Change, PathMap } from "./change.ts";

/** What waited at some paths earlier. Restoring it takes back everything since. */
export type Earlier = Map<string, Change | undefined>;

export class Waiting extends PathMap<Change> {
  readonly #file: string;

  constructor(readonly folder: string) {
    super();
    this.#file = join(folder, "waiting.json");
    for (const change of load<{ changes: Change[] }>(this.#file)?.changes ?? []) this.set(change.path, change);
  }

  save(): void {
    if (this.size) save(this.#file, { changes: this.all().map((change) => ({ ...change, open: undefined })) });
    else rmSync(this.#file, { force: true });
  }

  /** Removes the contents that neither a waiting change nor an earlier one needs. */
  sweep(earlier: Earlier): void {
    const needed = new Set([...this.all(), ...earlier.values()].map((change) => basename(change?.data?.file ?? "")));
    for (const name of unlessAbsent(() => readdirSync(this.folder)) ?? []) {
      if (name.endsWith(".pack") && !needed.has(name)) rmSync(join(this.folder, name));
    }
  }
}
