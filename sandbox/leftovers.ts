// Containers, volumes and images are labelled with their owner, so that a later run can remove those of a killed one.
import { readlinkSync } from "node:fs";
import type Docker from "dockerode";
import { unlessAbsent } from "../common/paths.ts";
import { hasDied } from "../common/state.ts";
import { machineName } from "./machine.ts";

const OWNER = "glovebox.owner";

/** Where process ids mean the same as here. */
const pidSpace = (): string => `${machineName()}/${unlessAbsent(() => readlinkSync("/proc/self/ns/pid")) ?? ""}`;

export const ownerLabels = (): Record<string, string> => ({ [OWNER]: `${pidSpace()} ${process.pid}` });

/** A Dockerfile line for an image that is to outlive the container that it is made from. */
export const NO_OWNER = `LABEL ${OWNER}=""`;

export const hasOwner = (labels: Record<string, string> | undefined): boolean => !!labels?.[OWNER];

function isAbandoned({ Labels }: { Labels?: Record<string, string> }): boolean {
  const [, where, pid] = /^(.*) (\d+)$/.exec(Labels?.[OWNER] ?? "") ?? [];
  return where === pidSpace() && hasDied(Number(pid));
}

/** Another run may be doing the same. */
export async function removeLeftovers(docker: Docker): Promise<void> {
  const filters = { label: [OWNER] };
  const [containers, { Volumes }, images] = await Promise.all([
    docker.listContainers({ all: true, filters }),
    docker.listVolumes({ filters }),
    docker.listImages({ filters }),
  ]);
  await Promise.allSettled(
    containers.filter(isAbandoned).map(({ Id }) => docker.getContainer(Id).remove({ force: true, v: true })),
  );
  await Promise.allSettled((Volumes ?? []).filter(isAbandoned).map(({ Name }) => docker.getVolume(Name).remove()));
  await Promise.allSettled(images.filter(isAbandoned).map(({ Id }) => docker.getImage(Id).remove()));
}
