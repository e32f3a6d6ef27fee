// A mirror: a copy of a shared folder in an engine volume, kept between runs. It is a cache, so losing it costs only
// time. Its manifest, on the host, says what it holds. Runs share it, and it is changed only while none has it mounted.
import { rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import type Docker from "dockerode";
import { ifUnused, tryLock, waitForLock } from "../common/locks.ts";
import { attempt, fromText, stat, toText } from "../common/paths.ts";
import { readText, stateFolder, writeWhole } from "../common/state.ts";
import { machineName } from "./machine.ts";

export const MIRROR_LIMIT = { bytes: 8 * 2 ** 30, days: 14 };

/** The label's value is the machine, then the folder of the mirror's manifest and locks. */
export const MIRROR_LABEL = "glovebox.mirror";
/** The user's folder, for `prune` to show. */
export const MIRRORED_LABEL = "glovebox.mirrored";

/** A manifest of another layout counts as none. */
const LAYOUT = "by-folder";

/** For each folder, one text with the names that it holds and their versions. */
export type Listings = Map<string, string>;

export interface Manifest {
  /** What the guest's digest of the volume must be. */
  seal: string;
  listings: Listings;
}

export class Mirror {
  readonly volume: string;
  readonly #folder: string;
  #inUse?: Disposable;
  /** Read when the mirror is first used. A mirror without one is half made. */
  #manifest?: string;

  constructor(
    engine: string,
    private readonly path: string,
  ) {
    const id = Bun.SHA256.hash([machineName(), stateFolder(), engine, path].join("\0"), "hex").slice(0, 24);
    this.volume = `glovebox-mirror-${id}`;
    this.#folder = join(stateFolder(), "mirrors", id);
  }

  get #file(): string {
    return join(this.#folder, "manifest");
  }

  get labels(): Record<string, string> {
    return { [MIRROR_LABEL]: `${machineName()} ${this.#folder}`, [MIRRORED_LABEL]: toText(this.path) };
  }

  /** A manifest that is damaged counts as none. */
  manifest(): Manifest | undefined {
    const text = this.#manifest ?? "";
    const [head, body] = [text.slice(0, text.indexOf("\n")), text.slice(text.indexOf("\n") + 1)];
    const [layout, seal = "", digest] = head.split(" ");
    if (layout !== LAYOUT || digest !== `${Bun.hash(body)}`) return;
    const [fields, listings] = [body.split("\0"), new Map<string, string>()];
    for (let n = 1; n < fields.length; n += 2) listings.set(fields[n - 1] as string, fields[n] as string);
    return { seal, listings };
  }

  /** From now until `release`, no run changes the mirror. */
  async use(signal: AbortSignal): Promise<void> {
    using _turn = await waitForLock(this.#folder, signal);
    this.#share();
  }

  /**
   * Lets `fill` change the volume, unless another run uses it. Either way it is then in use, with the manifest that it
   * has now. `isWanted` is asked again when the turn comes, since another run may have just done the work.
   */
  async refresh(
    signal: AbortSignal,
    isWanted: () => boolean,
    fill: (old: Manifest | undefined) => Promise<Manifest>,
  ): Promise<void> {
    this.release();
    using _turn = await waitForLock(this.#folder, signal);
    this.#manifest = readText(this.#file);
    {
      using alone = isWanted() ? tryLock(join(this.#folder, "users")) : undefined;
      if (alone) {
        const old = this.manifest();
        rmSync(this.#file, { force: true });
        const { seal, listings } = await fill(old);
        const body = [...listings].flat().join("\0");
        writeWhole(this.#file, `${LAYOUT} ${seal} ${Bun.hash(body)}\n${body}`);
      }
    }
    this.#share();
  }

  release(): void {
    this.#inUse?.[Symbol.dispose]();
    [this.#inUse, this.#manifest] = [undefined, undefined];
  }

  #share(): void {
    this.#inUse ??= tryLock(join(this.#folder, "users"), "shared");
    this.#manifest = readText(this.#file);
    utimesSync(this.#folder, new Date(), new Date());
  }
}

export const removeMirror = (docker: Docker, volume: string, folder: string): Promise<boolean> =>
  ifUnused(folder, () => {
    rmSync(join(folder, "manifest"), { force: true });
    return docker.getVolume(volume).remove();
  }).catch(() => false);

export async function removeOldMirrors(docker: Docker): Promise<void> {
  const { Volumes } = await docker.listVolumes({ filters: { label: [MIRROR_LABEL] } });
  for (const { Name, Labels } of Volumes ?? []) {
    const [machine, folder = ""] = Labels[MIRROR_LABEL]?.split(/ (.*)/s) ?? [];
    if (machine !== machineName()) continue;
    // A folder that has gone counts as old. One that cannot be read is another user's.
    const usedAt = attempt(() => stat(fromText(folder))?.mtimeMs ?? 0) ?? Date.now();
    if (Date.now() - usedAt > MIRROR_LIMIT.days * 86_400_000) await removeMirror(docker, Name, folder);
  }
}
