// Whether a project's Python environment works in the sandbox, which shows only some of the user's interpreters.
import { join } from "node:path";
import { within } from "../common/paths.ts";

export interface VirtualEnvironment {
  /** Its folder, from the one in which commands start. */
  name: string;
  /** Otherwise it fails, or runs the image's Python, which may not find its packages. */
  works: boolean;
  version: string;
}

const NAMES = [".venv", "venv", "env"];

/**
 * `read` gives the text of a file. `borrowed`: the folders of the toolchains that the sandbox shows.
 * `places`: the folders to look in, in order.
 */
export function findEnvironment(
  read: (file: string) => string,
  borrowed: string[],
  places = [""],
): VirtualEnvironment | undefined {
  for (const name of places.flatMap((place) => NAMES.map((name) => join(place, name)))) {
    const settings = read(`${name}/pyvenv.cfg`);
    const home = /^home *= *(.*\S)/m.exec(settings)?.[1];
    const version = /^version(?:_info)? *= *(\d{1,2}\.\d{1,3})/m.exec(settings)?.[1];
    if (home && version) return { name, version, works: borrowed.some((folder) => within(home, folder)) };
  }
}

/** For the model. */
export const describeEnvironment = ({ name, works, version }: VirtualEnvironment): string =>
  works
    ? `The project's Python: ${name}/bin/python`
    : `${name} was made with a Python ${version} outside the sandbox. If it fails, make it again; the user's stays as it is.`;
