// Images that hold what commands installed, so that a later run can start with it.
//
// A project's kept environment is one layer of installs on a foundation: the image that glovebox had built when the
// environment was first kept. Installs depend on the foundation's libraries, so an upgrade of glovebox leaves both alone
// and only fits its own guest on top. No kept program is ever run here.
import { existsSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type Docker from "dockerode";
import { ifUnused, tryLock, waitForLock } from "../common/locks.ts";
import { load, save, stateFolder } from "../common/state.ts";
import { newId } from "../common/text.ts";
import { type ImageSettings, imageId, removeImage } from "./image.ts";
import { hasOwner, NO_OWNER, ownerLabels } from "./leftovers.ts";
import { machineName } from "./machine.ts";

const ENVIRONMENT_IMAGES = "glovebox-environment";
/** The label's value is the machine, then the folder of the environment's record and locks. */
export const ENVIRONMENT_LABEL = "glovebox.environment";

interface Image {
  id: string;
  /** The tag of the built image whose guest it has. */
  guest: string;
}

export interface Installs {
  /** What was installed, for the user and the model. */
  names: string[];
  /** A path of each, by name, to tell which of them a view covers. Earlier releases did not note them. */
  paths?: Record<string, string>;
}

export interface Kept extends Installs {
  project: string;
  /** The settings that the foundation was built for, and the id that the user's own image then had. */
  settings: string;
  base?: string;
  foundation: Image;
  installs: Image;
  fitted?: Image;
}

/** What to keep, from the guest. */
export interface Layer {
  removed: string[];
  /** Folders that the run had under a mount. They stay as they were kept before. */
  covered: string[];
  /** Hands `put` a tar archive, and fails if that turns out not to be whole. */
  send(put: (archive: NodeJS.ReadableStream) => Promise<unknown>): Promise<void>;
}

export const foundationTag = (folder: string): string => `${ENVIRONMENT_IMAGES}:${basename(folder)}-foundation`;
export const recordIn = (folder: string): string => join(folder, "environment.json");

/** Removed by its tag, an image that another is built on goes when that one does. By its id, it would be refused. */
export const nameOf = ({ Id, RepoTags }: Docker.ImageInfo): string =>
  RepoTags?.find((tag) => tag.includes(ENVIRONMENT_IMAGES)) ?? Id;

export class Environment {
  /** What this run starts with. */
  kept?: Kept;
  readonly #id: string;
  readonly #folder: string;
  readonly #settings: string;
  #inUse?: Disposable;

  constructor(
    private readonly project: string,
    engine: string,
    private readonly image: ImageSettings,
  ) {
    const identity = [ENVIRONMENT_LABEL, machineName(), stateFolder(), engine, project].join("\0");
    this.#id = Bun.SHA256.hash(identity, "hex").slice(0, 24);
    this.#folder = join(stateFolder(), "environments", this.#id);
    this.#settings = JSON.stringify([image.image, image.packages.toSorted()]);
  }

  get saved(): Kept | undefined {
    return load<Kept>(recordIn(this.#folder));
  }

  /** Has this run start with what was kept. Returns false if that was kept for another image. */
  choose(): boolean {
    const { saved } = this;
    if (saved?.settings === this.#settings) this.kept = saved;
    return this.kept === saved;
  }

  /** The image to start from, given the one that glovebox has built. Throws why, if what was kept cannot be used. */
  async open(docker: Docker, built: string): Promise<string> {
    if (!this.kept) return built;
    using _turn = await this.#takeTurn();
    // Another run may have kept something newer, or pruned it.
    const kept = this.saved;
    this.kept = undefined;
    if (!kept || !(await imageId(docker, kept.installs.id))) {
      rmSync(recordIn(this.#folder), { force: true });
      throw new Error("they are no longer on the engine");
    }
    if (kept.settings !== this.#settings || kept.base !== (await this.#baseId(docker)))
      throw new Error("the image has changed since");
    const id = await this.#fit(docker, kept, built);
    this.kept = kept;
    return id;
  }

  /** Whether what is kept now is other than what this run started with: it began afresh, or another run kept since. */
  get wouldReplace(): boolean {
    const { saved } = this;
    return !!saved && saved.installs.id !== this.kept?.installs.id;
  }

  /** `names` and `layer` also cover the installs that this run started with. Returns any others, which it replaces. */
  async keep(docker: Docker, built: string, { names, paths }: Installs, layer: Layer): Promise<string[]> {
    using _turn = await this.#takeTurn();
    const earlier = this.saved?.names ?? [];
    const foundation = this.kept?.foundation ?? { id: (await imageId(docker, built)) as string, guest: built };
    const remove = ["rm", "-rf", "--", ...layer.removed];
    const id = await this.#derive(docker, foundation.id, remove, async (container) => {
      if (layer.removed.length) await container.start().then(() => container.wait());
      await layer.send((archive) => container.putArchive(archive, { path: "/" }));
      for (const path of layer.covered) await copyFrom(docker, (this.kept as Kept).installs.id, path, container);
    });
    await docker.getImage(foundation.id).tag({ repo: ENVIRONMENT_IMAGES, tag: `${this.#id}-foundation` });
    const kept: Kept = {
      project: this.project,
      names,
      paths,
      settings: this.#settings,
      base: await this.#baseId(docker),
      foundation,
      installs: { id, guest: foundation.guest },
    };
    save(recordIn(this.#folder), kept);
    await this.#fit(docker, kept, built);
    return earlier.filter((name) => !names.includes(name) && !this.kept?.names.includes(name));
  }

  release(): void {
    this.#inUse?.[Symbol.dispose]();
  }

  /**
   * Unless another run uses the environment, removes the images that its record does not name: those that were
   * replaced, and those of a killed run. They can go once `unused` resolves, which is when this run's container has.
   */
  async tidy(docker: Docker, unused: Promise<unknown>): Promise<void> {
    if (!existsSync(this.#folder)) return;
    this.release();
    await ifUnused(this.#folder, async () => {
      const { installs, fitted } = this.saved ?? {};
      const images = await docker.listImages({ filters: { label: [`${ENVIRONMENT_LABEL}=${this.#label}`] } });
      const isNamed = (id: string) => [installs, fitted].some((image) => image?.id.endsWith(id));
      await unused;
      for (const image of images)
        if (!hasOwner(image.Labels) && !isNamed(image.Id)) await removeImage(docker, nameOf(image));
      if (!installs) await removeImage(docker, foundationTag(this.#folder));
    });
  }

  get #label(): string {
    return `${machineName()} ${this.#folder}`;
  }

  /** From the first turn until `release`, the environment is not pruned. */
  async #takeTurn(): Promise<Disposable> {
    const turn = await waitForLock(this.#folder);
    this.#inUse ??= tryLock(join(this.#folder, "users"), "shared");
    return turn;
  }

  async #baseId(docker: Docker): Promise<string | undefined> {
    return this.image.image && imageId(docker, this.image.image);
  }

  /** Returns the id of an image that has the installs, and the guest of the `built` one. */
  async #fit(docker: Docker, kept: Kept, built: string): Promise<string> {
    const { installs, fitted } = kept;
    if (installs.guest === built) return installs.id;
    if (fitted?.guest === built && (await imageId(docker, fitted.id))) return fitted.id;
    const id = await this.#derive(docker, installs.id, ["true"], (to) => copyFrom(docker, built, "/opt/glovebox", to));
    save(recordIn(this.#folder), { ...kept, fitted: { id, guest: built } });
    return id;
  }

  /** Makes an image with one more layer. A tag of its own keeps `docker image prune` from taking it. */
  #derive(
    docker: Docker,
    Image: string,
    Entrypoint: string[],
    fill: (container: Docker.Container) => Promise<void>,
  ): Promise<string> {
    const Labels = { [ENVIRONMENT_LABEL]: this.#label };
    return withContainer(docker, { Image, Entrypoint, Labels }, async (container) => {
      await fill(container);
      const options = { repo: ENVIRONMENT_IMAGES, tag: `${this.#id}-${newId()}`, changes: NO_OWNER, pause: false };
      // Podman gives the id without its prefix, and then takes it for a name once the image has gone.
      return (await container.commit(options)).Id.replace(/^(sha256:)?/, "sha256:");
    });
  }
}

function copyFrom(docker: Docker, Image: string, path: string, to: Docker.Container): Promise<void> {
  return withContainer(docker, { Image, Entrypoint: ["true"] }, async (source) => {
    await to.putArchive(await source.getArchive({ path }), { path: dirname(path) });
  });
}

async function withContainer<T>(
  docker: Docker,
  options: Docker.ContainerCreateOptions,
  work: (container: Docker.Container) => Promise<T>,
): Promise<T> {
  const Labels = { ...options.Labels, ...ownerLabels() };
  const container = await docker.createContainer({ ...options, Cmd: [], Labels, HostConfig: { NetworkMode: "none" } });
  return work(container).finally(() => container.remove({ force: true, v: true }));
}
