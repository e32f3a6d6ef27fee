// What glovebox keeps on an engine between runs, with its size and a way to remove it.
import { rmSync } from "node:fs";
import type Docker from "dockerode";
import { ifUnused, isLocked, tryLock } from "../common/locks.ts";
import { attempt, fromText, stat, within } from "../common/paths.ts";
import { load, stateFolder } from "../common/state.ts";
import { size, some } from "../common/text.ts";
import { ENVIRONMENT_LABEL, foundationTag, type Kept, nameOf, recordIn } from "./environments.ts";
import { type ImageSettings, recipeFor, removeImage, usersOfImage } from "./image.ts";
import { hasOwner, removeLeftovers } from "./leftovers.ts";
import { machineName } from "./machine.ts";
import { MIRROR_LABEL, MIRRORED_LABEL, removeMirror } from "./mirror.ts";

export interface Stored {
  kind: "mirrors" | "environments" | "images" | "undo";
  id: string;
  about: string;
  /** Null where the engine does not say. */
  bytes: number | null;
  /** Why it cannot be removed. */
  stays?: string;
  /** Returns false if a run has begun to use it. */
  remove(): Promise<boolean>;
}

export const IN_USE = "a run uses it";

interface DiskUsage {
  Images?: Docker.ImageInfo[];
  Containers?: Docker.ContainerInfo[];
  Volumes?: Docker.VolumeInspectInfo[];
}

const known = (bytes = -1): number | null => (bytes < 0 ? null : bytes);
const idOf = (folder: string): string => folder.slice(-24, -16);

/** The folder on this machine that a label names, if it is this user's, or nobody's any more. */
function ownFolder(label = ""): string | undefined {
  const [machine, folder = ""] = label.split(/ (.*)/s);
  // Looking at another user's folder fails.
  const exists = attempt(() => !!stat(fromText(folder)));
  // A folder's name is a hash that covers the machine's. So one that is here was made here, under whatever host name.
  const isOwn = exists ? within(folder, stateFolder()) : exists === false && machine === machineName();
  return isOwn ? folder : undefined;
}

function mirrors(docker: Docker, { Volumes }: DiskUsage): Stored[] {
  return (Volumes ?? []).flatMap(({ Name, Labels, UsageData }): Stored[] => {
    const folder = ownFolder(Labels?.[MIRROR_LABEL]);
    if (!folder) return [];
    const stays = isLocked(`${folder}/users`) || Number(UsageData?.RefCount) > 0 ? IN_USE : undefined;
    const [about, bytes] = [Labels[MIRRORED_LABEL] ?? Name, known(UsageData?.Size)];
    return [
      { kind: "mirrors", id: idOf(folder), about, bytes, stays, remove: () => removeMirror(docker, Name, folder) },
    ];
  });
}

function environments(docker: Docker, { Images }: DiskUsage): Stored[] {
  const all = Images ?? [];
  const byFolder = Map.groupBy(
    all.filter(({ Labels }) => !hasOwner(Labels)),
    ({ Labels }) => ownFolder(Labels?.[ENVIRONMENT_LABEL]),
  );
  return [...byFolder].flatMap(([folder, images]): Stored[] => {
    if (!folder) return [];
    const kept = load<Kept>(recordIn(folder));
    const foundation = all.find(({ RepoTags }) => RepoTags?.some((tag) => tag.endsWith(foundationTag(folder))));
    // A foundation that has no other tag is there for this environment alone.
    const sharedBytes = foundation && foundation.RepoTags?.length !== 1 ? foundation.Size : 0;
    const remove = () =>
      ifUnused(folder, async () => {
        rmSync(recordIn(folder), { force: true });
        const newestFirst = images.toSorted((a, b) => b.Created - a.Created);
        for (const name of [...newestFirst.map(nameOf), foundationTag(folder)]) await removeImage(docker, name);
      });
    return [
      {
        kind: "environments",
        id: idOf(folder),
        about: kept ? `${kept.project}: ${some(kept.names, 4) || "files"}` : "no project uses it",
        bytes: Math.max(...images.map(({ Size }) => Size)) - sharedBytes,
        stays: isLocked(`${folder}/users`) ? IN_USE : undefined,
        remove,
      },
    ];
  });
}

/** Podman puts a registry before every name. An image that the user has named glovebox:latest is theirs. */
const BUILT = /(?<=^|\/)glovebox:[\da-f]{16}$/;

function builtImages(docker: Docker, { Images, Containers }: DiskUsage, current: string): Stored[] {
  return (Images ?? []).flatMap(({ Id, RepoTags, Size, SharedSize, Created }) =>
    (RepoTags ?? []).flatMap((name): Stored[] => {
      const [tag] = BUILT.exec(name) ?? [];
      if (!tag) return [];
      const users = usersOfImage(tag);
      const isUsed = isLocked(users) || Containers?.some(({ ImageID }) => ImageID === Id);
      const remove = async () => {
        using alone = tryLock(users);
        if (alone) await removeImage(docker, name).then(() => rmSync(users, { recursive: true }));
        return !!alone;
      };
      return [
        {
          kind: "images",
          id: tag.slice(-16),
          about: `built on ${new Date(Created * 1000).toLocaleDateString("sv")}, ${size(Size)} with shared layers`,
          bytes: Size - Math.max(SharedSize, 0),
          stays: tag === current ? "it is the current one" : isUsed ? IN_USE : undefined,
          remove,
        },
      ];
    }),
  );
}

/** Docker before 23 answers one such question at a time. */
function diskUsage(docker: Docker, tries = 60): Promise<DiskUsage> {
  return docker.df().catch(async (error) => {
    if (!tries || !/already running/.test(error.message)) throw error;
    await Bun.sleep(500);
    return diskUsage(docker, tries - 1);
  });
}

/** Podman's answer on disk usage lacks labels and tags, so only the sizes are taken from it. */
async function inventory(docker: Docker): Promise<DiskUsage> {
  const [usage, images, Containers, { Volumes }] = await Promise.all([
    diskUsage(docker),
    docker.listImages(),
    docker.listContainers({ all: true }),
    docker.listVolumes(),
  ]);
  const shared = new Map(usage.Images?.map(({ Id, SharedSize }) => [Id.slice(-64), SharedSize]));
  const used = new Map(usage.Volumes?.map(({ Name, UsageData }) => [Name, UsageData]));
  return {
    Containers,
    Images: images.map((image) => ({ ...image, SharedSize: shared.get(image.Id.slice(-64)) ?? 0 })),
    Volumes: Volumes?.map((volume) => ({ ...volume, UsageData: used.get(volume.Name) })),
  };
}

export async function storedOn(docker: Docker, settings: ImageSettings): Promise<Stored[]> {
  // A run does this once it has started, which it cannot if they have filled the disk.
  await removeLeftovers(docker);
  const [usage, { tag }] = await Promise.all([inventory(docker), recipeFor(docker, settings)]);
  return [...mirrors(docker, usage), ...environments(docker, usage), ...builtImages(docker, usage, tag)];
}
