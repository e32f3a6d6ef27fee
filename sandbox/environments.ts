// Images that hold what commands installed, so that a later container can start with it.
import type Docker from "dockerode";

/**
 * Saves a container's root file system as an image, and returns its id. Volumes, and so the shared folders, are left
 * out. The image has the container's labels, so it counts as a leftover if this run is killed.
 */
export async function saveRoot(docker: Docker, container: string): Promise<string> {
  // A rootless engine without cgroups cannot pause a container.
  const { Id } = await docker.getContainer(container).commit({ pause: false });
  return Id;
}
