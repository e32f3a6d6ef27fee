// One run's container and volumes on the engine.
import type { Duplex } from "node:stream";
import type Docker from "dockerode";
import { fromText, toText, within } from "../common/paths.ts";
import { ignoreMissing } from "./engine.ts";
import type { Stream } from "./guest/channel.ts";
import { layerPath, OWN_FOLDER, PROCESS_LIMIT } from "./guest/protocol.ts";
import { Guest } from "./guest-client.ts";
import { ownerLabels } from "./leftovers.ts";
import type { Mirror } from "./mirror.ts";

export const HOSTNAME = "glovebox";
/** What apt-get needs. */
const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "KILL"];
const NO_CORE = { Name: "core", Soft: 0, Hard: 0 };
/** It has no bunfig.toml or .env for Bun to read. */
const GUEST_FOLDER = "/opt/glovebox";
// With a name of its own and few words, the guest outlives a `pkill bun` or a `pkill -f dev`.
const ENTRYPOINT = [`${GUEST_FOLDER}/guest`, "--smol", "./sandbox/guest/guest.ts"];

/** A rootless engine may not follow renamed folders or leave data in the lower layer. */
const FEATURES = { rootful: "redirect_dir=on,metacopy=on", rootless: "userxattr" };
export type Privilege = keyof typeof FEATURES;

/** One shared folder, shown at its own path. */
export interface Mount {
  path: string;
  readOnly?: boolean;
  /** It is the home folder, whose dot-names it does not show. */
  isHome?: boolean;
  /** "live" is the user's folder itself, under a mask. "own" is a mirror that goes with this container. */
  base: Mirror | "own" | "live";
}

/** Folders of the user's that commands can only read, at their own paths, and the files in them to show as empty. */
export interface Borrowed {
  folders: string[];
  masked: string[];
}

export interface Limits {
  memory: number;
  cpus?: number;
}

interface Volume {
  name: string;
  /** On the engine's machine. */
  path: string;
}

const volumeMount = ({ name }: Volume, Target: string): Docker.MountSettings =>
  ({ Type: "volume", Source: name, Target, VolumeOptions: { NoCopy: true } }) as Docker.MountSettings;
const readOnly = (mount: Docker.MountSettings): Docker.MountSettings => ({ ...mount, ReadOnly: true });

/** A shared folder keeps its own view, so what lies in one is left out. One within a toolchain is mounted over it. */
function bindsFor({ folders, masked }: Borrowed, shared: Mount[]): Docker.MountSettings[] {
  const shows = ({ path, isHome }: Mount, folder: string) =>
    within(folder, path) && !(isHome && folder.startsWith(`${path}/.`));
  const isInView = (path: string) => shared.some((mount) => shows(mount, fromText(path)));
  const apart = folders.filter((folder) => !isInView(folder));
  const isBound = (file: string) => apart.some((folder) => within(file, folder)) && !isInView(file);
  // What is mounted below a read-only bind could still be written.
  const bind = (Source: string, Target: string) =>
    readOnly({ Type: "bind", Source, Target, BindOptions: { NonRecursive: true } as never });
  return [
    ...apart.map((folder) => bind(folder, folder)),
    ...masked.filter(isBound).map((file) => bind("/dev/null", file)),
  ];
}

export class Container {
  readonly name = `glovebox-${crypto.randomUUID().slice(0, 13)}`;
  /** Whether a container that is made again starts with what the upper layers hold. */
  keepsUpperLayers = false;
  readonly #labels = ownerLabels();
  readonly #volumes = new Map<string, Promise<Volume>>();
  /** The names of those that may exist: this one, and its helper. An engine that stops in mid-call can leave either. */
  readonly #containers = new Set<string>();

  constructor(
    private readonly docker: Docker,
    /** As it was built. The sandbox itself may start from one that commands have changed. */
    private readonly helperImage: string,
    private readonly limits: Limits,
  ) {}

  /** Makes the container, or makes it again, with views that the engine mounts when it starts. */
  async create(mounts: Mount[], privilege: Privilege, image: string, borrowed?: Borrowed): Promise<void> {
    const kept = this.keepsUpperLayers ? /-(own|mask|upper)-\d+$/ : /-(own|mask)-\d+$/;
    if (this.#containers.has(this.name)) await this.remove(kept);
    this.#containers.add(this.name);
    const views = await Promise.all(mounts.map((mount, n) => this.#view(mount, n, privilege)));
    // A rootless engine may have no cgroup to limit processes with. There, this limit counts the container's alone.
    const nproc = { Name: "nproc", Soft: PROCESS_LIMIT, Hard: PROCESS_LIMIT };
    const limits = privilege === "rootless" ? { Ulimits: [NO_CORE, nproc] } : {};
    const binds = borrowed ? bindsFor(borrowed, mounts) : [];
    await this.#container(this.name, image, [...views.flat(), ...binds], limits);
  }

  start(proxy: (stream: Stream) => Promise<null>): Promise<Guest> {
    return this.#start(this.name, proxy);
  }

  /** The time is by the engine's clock. An engine that cannot enforce a limit drops it, and starts the container anyway. */
  async inspect(): Promise<{ createdAt: number; limitsMemory: boolean }> {
    const { Created, HostConfig } = await this.docker.getContainer(this.name).inspect();
    return { createdAt: Date.parse(Created), limitsMemory: !!HostConfig.Memory };
  }

  async stop(): Promise<void> {
    await this.docker
      .getContainer(this.name)
      .stop({ t: 0 })
      .catch((error) => {
        if (error.statusCode !== 304) throw error;
      });
  }

  /**
   * Saves the root file system as an image, and returns its id. Volumes, and so the shared folders, are left out. The
   * image has the container's labels, so it counts as a leftover if this run is killed.
   */
  async commit(): Promise<string> {
    // A rootless engine without cgroups cannot pause a container.
    return (await this.docker.getContainer(this.name).commit({ pause: false })).Id;
  }

  /** Lends a guest that can write to the upper layer and mask of the nth view. */
  async withLayers(n: number, work: (guest: Guest) => Promise<unknown>): Promise<void> {
    const mount = async (layer: "upper" | "mask") => volumeMount(await this.#own(layer, n), layerPath(layer, n));
    await this.#withHelper([await mount("upper"), await mount("mask")], work);
  }

  /** Lends a guest that can write to a mirror. With a `source`, it can read that folder too, if the engine has it. */
  async withMirror<T>(
    mount: Mount,
    n: number,
    source: string | undefined,
    work: (guest: Guest) => Promise<T>,
  ): Promise<T> {
    const mirror = volumeMount(await this.#mirror(mount, n), layerPath("base", 0));
    if (!source) return this.#withHelper([mirror], work);
    const bind = readOnly({ Type: "bind", Source: toText(source), Target: layerPath("source", 0) });
    let hasStarted = false;
    return this.#withHelper([mirror, bind], (guest) => {
      hasStarted = true;
      return work(guest);
    }).catch((error) => (hasStarted ? Promise.reject(error) : this.#withHelper([mirror], work)));
  }

  /** With its volumes, apart from those whose names match `kept`. */
  async remove(kept?: RegExp): Promise<void> {
    await Promise.allSettled(this.#volumes.values());
    await Promise.all([...this.#containers].map((name) => this.#removeContainer(name)));
    const names = [...this.#volumes.keys()].filter((name) => !kept?.test(name));
    for (const name of names) this.#volumes.delete(name);
    await Promise.all(names.map((name) => this.docker.getVolume(name).remove().catch(ignoreMissing)));
  }

  async #view(mount: Mount, n: number, privilege: Privilege): Promise<Docker.MountSettings[]> {
    const isLive = mount.base === "live";
    const mirrorOrMask = isLive ? this.#own("mask", n) : this.#mirror(mount, n);
    const overlay = async (role: string, above: Promise<Volume>) => {
      const [below, upper, work] = await Promise.all([mirrorOrMask, above, this.#own(`${role}-work`, n)]);
      const lower = isLive ? [below.path, toText(mount.path)] : [below.path];
      const escaped = (path: string) => path.replace(/[\\,:]/g, "\\$&");
      const layers = `lowerdir=${lower.map(escaped).join(":")},upperdir=${escaped(upper.path)},workdir=${escaped(work.path)}`;
      const o = `${layers},xino=off,index=off,${FEATURES[privilege]}`;
      return this.#own(role, n, { type: "overlay", device: "overlay", o });
    };
    const upper = this.#own("upper", n);
    // Podman chowns every new volume, so even a live base needs an upper layer.
    const [view, base] = await Promise.all([
      overlay("view", upper),
      isLive ? overlay("base", this.#own("spare", n)) : mirrorOrMask,
    ]);
    const shown = volumeMount(view, toText(mount.path));
    return [
      // glovebox must still push the user's edits into a view that commands can only read.
      ...(mount.readOnly ? [readOnly(shown), volumeMount(view, layerPath("view", n))] : [shown]),
      readOnly(volumeMount(base, layerPath("base", n))),
      readOnly(volumeMount(await upper, layerPath("upper", n))),
    ];
  }

  #mirror({ base }: Mount, n: number): Promise<Volume> {
    return typeof base === "string" ? this.#own("own", n) : this.#createVolume(base.volume, base.labels);
  }

  /** A volume that goes with this container. */
  #own(role: string, n: number, options?: Record<string, string>): Promise<Volume> {
    const name = `${this.name}-${role}-${n}`;
    const create = () => this.#createVolume(name, this.#labels, options);
    // An engine that was restarting may have refused it earlier.
    const volume = this.#volumes.get(name)?.catch(create) ?? create();
    this.#volumes.set(name, volume);
    return volume;
  }

  async #createVolume(
    name: string,
    Labels: Record<string, string>,
    DriverOpts?: Record<string, string>,
  ): Promise<Volume> {
    await this.docker.createVolume({ Name: name, Driver: "local", DriverOpts, Labels }).catch((error) => {
      // Docker answers with the volume that exists already, and Podman may refuse.
      if (!/already exists/.test(error.message)) throw error;
    });
    // Nothing is laid over an overlay, so its path is not worth a request.
    return { name, path: DriverOpts ? "" : (await this.docker.getVolume(name).inspect()).Mountpoint };
  }

  /** No command has had a chance to tamper with a helper's guest. */
  async #withHelper<T>(mounts: Docker.MountSettings[], work: (guest: Guest) => Promise<T>): Promise<T> {
    const name = `${this.name}-layers`;
    if (this.#containers.has(name)) await this.#removeContainer(name);
    this.#containers.add(name);
    await this.#container(name, this.helperImage, mounts, {
      CapAdd: [...CAPABILITIES, "MKNOD"],
      Memory: 0,
      MemorySwap: 0,
    });
    let guest: Guest | undefined;
    try {
      guest = await this.#start(name, () => Promise.reject(new Error("no network")));
      return await work(guest);
    } finally {
      await this.#removeContainer(name).finally(() => guest?.close("its work is done"));
      this.#containers.delete(name);
    }
  }

  async #removeContainer(name: string): Promise<void> {
    const remove = () => this.docker.getContainer(name).remove({ force: true, v: true }).catch(ignoreMissing);
    // Podman fails if the container exits by itself just as it is being killed.
    await remove().catch(() => Bun.sleep(200).then(remove));
  }

  #container(
    name: string,
    Image: string,
    Mounts: Docker.MountSettings[],
    more: Docker.HostConfig,
  ): Promise<Docker.Container> {
    const { memory, cpus } = this.limits;
    return this.docker.createContainer({
      name,
      Image,
      Entrypoint: ENTRYPOINT,
      Cmd: [],
      Hostname: HOSTNAME,
      WorkingDir: GUEST_FOLDER,
      Labels: this.#labels,
      // The container still has a network namespace of its own. This spares Docker a third of the start, in which it
      // would only write /etc/hosts.
      NetworkDisabled: true,
      OpenStdin: true,
      StdinOnce: true,
      AttachStdin: true,
      HostConfig: {
        Mounts,
        Tmpfs: { [`${OWN_FOLDER}/shell`]: "" },
        NetworkMode: "none",
        Init: true,
        CapDrop: ["ALL"],
        CapAdd: CAPABILITIES,
        SecurityOpt: ["no-new-privileges"],
        LogConfig: { Type: "none", Config: {} },
        Memory: memory,
        MemorySwap: memory,
        NanoCpus: cpus && Math.round(cpus * 1e9),
        PidsLimit: PROCESS_LIMIT,
        ShmSize: 2 ** 29,
        Ulimits: [NO_CORE],
        ...more,
      },
    });
  }

  async #start(name: string, proxy: (stream: Stream) => Promise<null>): Promise<Guest> {
    // dockerode's own attach() sends a request body, which Podman passes on to the guest's stdin.
    const request = {
      path: `/containers/${name}/attach?stream=1&stdin=1&stdout=1&stderr=1`,
      method: "POST",
      file: Buffer.alloc(0),
      hijack: true,
      isStream: true,
      statusCodes: { 200: true },
    };
    const stream = await new Promise<Duplex>((resolve, reject) =>
      this.docker.modem.dial(request as never, (error, socket) => (error ? reject(error) : resolve(socket as Duplex))),
    );
    const guest = new Guest(stream, proxy);
    await this.docker
      .getContainer(name)
      .start()
      .catch((error) => {
        guest.close("it did not start");
        throw error;
      });
    return guest;
  }
}
