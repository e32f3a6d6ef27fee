// A command can make a path that is too long for any system call to name. That must not end a walk.
import { list } from "../../common/paths.ts";

/** Linux takes 4,095 bytes. This leaves room for the same path in a layer under the view. */
const LONGEST_PATH = 4000;
const LONGEST_NAME = 255;

const isInReach = (folder: string, name: string): boolean => folder.length + name.length < LONGEST_PATH;

export const mayHoldOutOfReach = (folder: string): boolean => folder.length + LONGEST_NAME >= LONGEST_PATH;

export const holdsOutOfReach = (folder: string): boolean =>
  mayHoldOutOfReach(folder) && list(folder).some((name) => !isInReach(folder, name));

/** The names in a folder whose paths can be used. `layer` is where to list it instead. */
export const namesIn = (folder: string, layer: string = folder): string[] =>
  list(layer).filter((name) => isInReach(folder, name));
