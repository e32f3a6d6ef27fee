// One conversation's container and volumes on the engine.
import type { Duplex } from "node:stream";
import type Docker from "dockerode";
import type { Stream } from "./guest/channel.ts";
import { BASE, GIT, MASK, PROCESS_LIMIT, SNAPSHOT, UPPER, VIEW } from "./guest/protocol.ts";
import { Guest } from "./guest-client.ts";
import { ownerLabels } from "./leftovers.ts";
import type { OutsideGit } from "./outside-git.ts";

/** What apt-get needs. */
const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "KILL"];
const NO_CORE = { Name: "core", Soft: 0, Hard: 0 };
/** The volumes that are prepared from outside the sandbox. */
const LAYERS = { upper: UPPER, mask: MASK, snapshot: SNAPSHOT, git: GIT };
// Under a name of its own, the guest outlives a `pkill bun`.
const ENTRYPOINT = [
  "/opt/glovebox/guest",
  "--smol",
  "--no-env-file",
  "--config=/dev/null",
  "/opt/glovebox/sandbox/guest/guest.ts",
];

export interface Mounting {
  /** The user's folder itself, or an uploaded snapshot. */
  project?: string;
  /** A rootless engine may not follow renamed folders or leave data in the lower layer. */
  rootless: boolean;
}

export interface Limits {
  memory: number;
  cpus?: number;
}

const ignoreMissing = (error: { statusCode?: number }): void => {
  if (error.statusCode !== 404) throw error;
};

export class Container {
  readonly name = `glovebox-${crypto.randomUUID().slice(0, 13)}`;
  readonly #labels = ownerLabels();
  /** By name, each with its path on the engine's machine. */
  readonly #volumes = new Map<string, Promise<string>>();
  /** The container that prepares the layers. An engine that stops in mid-call can leave it behind. */
  #helper?: string;

  constructor(
    private readonly docker: Docker,
    private readonly image: string,
    private readonly limits: Limits,
  ) {}

  /** Makes the container, with a view that the engine mounts when it starts. */
  async create({ project, rootless }: Mounting, git?: OutsideGit): Promise<void> {
    if (this.#volumes.size) await this.#remove(["view", "base"]);
    const escaped = (path: string) => path.replace(/[\\,:]/g, "\\$&");
    const overlay = async (name: string, upper: string, features: string) => {
      const layers = [
        this.#volume("mask"),
        project ?? this.#volume("snapshot"),
        this.#volume(upper),
        this.#volume(`${name}-work`),
      ];
      const [mask, lower, upperdir, workdir] = (await Promise.all(layers)).map(escaped);
      const o = `lowerdir=${mask}:${lower},upperdir=${upperdir},workdir=${workdir},xino=off,index=off${rootless ? ",userxattr" : features}`;
      await this.#volume(name, { type: "overlay", device: "overlay", o });
    };
    // Podman chowns every new volume, so even the base needs an upper layer.
    await Promise.all([
      overlay("view", "upper", ",redirect_dir=on,metacopy=on"),
      overlay("base", "base-upper", ""),
      git && this.#volume("git"),
    ]);
    const mounts = [this.#mount("view", VIEW), this.#mount("base", BASE, true), this.#mount("upper", UPPER, true)];
    if (git) mounts.push(this.#mount("git", git.target, true));
    // Objects are most of a repository, and hold no settings. Only a snapshot needs a copy of them.
    if (git && project)
      mounts.push({ Type: "bind", Source: `${git.folder}/objects`, Target: `${git.target}/objects`, ReadOnly: true });
    // A rootless engine may have no cgroup to limit processes with. There, this limit counts the container's alone.
    await this.#container(
      this.name,
      mounts,
      rootless ? { Ulimits: [NO_CORE, { Name: "nproc", Soft: PROCESS_LIMIT, Hard: PROCESS_LIMIT }] } : {},
    );
  }

  start(proxy: (line: Stream) => Promise<null>): Promise<Guest> {
    return this.#start(this.name, proxy);
  }

  /** An engine that cannot enforce a limit drops it, and starts the container anyway. */
  async limitsMemory(): Promise<boolean> {
    return !!(await this.docker.getContainer(this.name).inspect()).HostConfig.Memory;
  }

  async stop(): Promise<void> {
    await this.docker
      .getContainer(this.name)
      .stop({ t: 0 })
      .catch((error) => {
        if (error.statusCode !== 304) throw error;
      });
  }

  /** Lends a guest that no command has had a chance to tamper with, and that can write to the layers. */
  async withLayers(work: (guest: Guest) => Promise<void>): Promise<void> {
    await this.#removeHelper();
    const name = `${this.name}-layers`;
    this.#helper = name;
    const mounts = Object.entries(LAYERS).flatMap(([layer, target]) =>
      this.#volumes.has(layer) ? this.#mount(layer, target) : [],
    );
    await this.#container(name, mounts, { CapAdd: [...CAPABILITIES, "MKNOD"] });
    let guest: Guest | undefined;
    try {
      guest = await this.#start(name, () => Promise.reject(new Error("no network")));
      await work(guest);
    } finally {
      await this.#removeHelper().finally(() => guest?.close("its work is done"));
    }
  }

  remove(): Promise<void> {
    return this.#remove([...this.#volumes.keys()]);
  }

  async #remove(volumes: string[]): Promise<void> {
    await Promise.allSettled(this.#volumes.values());
    await Promise.all([this.#removeContainer(this.name), this.#removeHelper()]);
    const made = volumes.filter((name) => this.#volumes.delete(name));
    await Promise.all(made.map((name) => this.docker.getVolume(`${this.name}-${name}`).remove().catch(ignoreMissing)));
  }

  async #removeHelper(): Promise<void> {
    if (this.#helper) await this.#removeContainer(this.#helper);
    this.#helper = undefined;
  }

  #removeContainer(name: string): Promise<unknown> {
    const remove = () => this.docker.getContainer(name).remove({ force: true, v: true }).catch(ignoreMissing);
    // Podman fails if the container exits by itself just as it is being killed.
    return remove().catch(() => Bun.sleep(200).then(remove));
  }

  #volume(name: string, DriverOpts?: Record<string, string>): Promise<string> {
    return this.#volumes.getOrInsertComputed(name, async () => {
      const Name = `${this.name}-${name}`;
      await this.docker.createVolume({ Name, Driver: "local", DriverOpts, Labels: this.#labels });
      return DriverOpts ? "" : (await this.docker.getVolume(Name).inspect()).Mountpoint;
    });
  }

  #mount(name: string, Target: string, ReadOnly = false): Docker.MountSettings {
    return {
      Type: "volume",
      Source: `${this.name}-${name}`,
      Target,
      ReadOnly,
      VolumeOptions: { NoCopy: true },
    } as Docker.MountSettings;
  }

  #container(name: string, Mounts: Docker.MountSettings[], more: Docker.HostConfig): Promise<Docker.Container> {
    const { memory, cpus } = this.limits;
    return this.docker.createContainer({
      name,
      Image: this.image,
      Entrypoint: ENTRYPOINT,
      Cmd: [],
      Hostname: "glovebox",
      WorkingDir: "/",
      Labels: this.#labels,
      OpenStdin: true,
      StdinOnce: true,
      AttachStdin: true,
      HostConfig: {
        Mounts,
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

  async #start(name: string, proxy: (line: Stream) => Promise<null>): Promise<Guest> {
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
    const guest = new Guest(this.docker, stream, proxy);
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
