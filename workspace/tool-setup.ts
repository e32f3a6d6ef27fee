// The tools that the sandbox has for one project: the user's own toolchains, and where package managers keep things.
import { realpathSync } from "node:fs";
import { join, relative } from "node:path";
import { readSmall } from "../changes/disk.ts";
import { homeFolder, type Project } from "../changes/project.ts";
import { ancestors, attempt, fromText, stat, within } from "../common/paths.ts";
import { usersNpmrc } from "../sandbox/network/registries.ts";
import { findToolchains, type Toolchains } from "./toolchains.ts";
import { neededTools, type Wanted, wantedVersions } from "./versions.ts";
import { findEnvironment } from "./virtual-environment.ts";
import type { Workspace } from "./workspace.ts";

/** The image has these too. Where the user's own cannot run in it, as with a newer C library, the image's is used. */
const ALSO_IN_IMAGE = ["python", "node"];

export const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

const inProject = (project: Project, file: string): string =>
  project.empty ? "" : readSmall(`${project.path}/${file}`);

/** `canBorrow`: the engine runs on this machine's kernel, and the image is glovebox's own. */
export function toolchainsFor({ project, folders }: Workspace, { canBorrow }: { canBorrow: boolean }): Toolchains {
  const start = fromText(join(project.root, project.start));
  const nearestFirst = project.empty
    ? []
    : [...ancestors(start), start].filter((path) => within(path, project.path)).reverse();
  const all = nearestFirst.flatMap((folder) => wantedVersions((file) => readSmall(`${folder}/${file}`)));
  const wanted = all.filter(({ tool }, n) => all.findIndex((other) => other.tool === tool) === n);
  const showsHome = folders.some(({ path, isHome }) => within(fromText(homeFolder()), path) && !isHome);
  const own = findToolchains(wanted, homeFolder());
  // The user may share a toolchain that is not borrowed, so its credentials must be known all the same.
  const found = canBorrow && !showsHome ? own : { folders: [], masked: own.masked, onPath: [], missing: wanted };
  const isKnown = ({ tool }: Wanted) => [...wanted, ...found.onPath].some((other) => other.tool === tool);
  const needed = project.empty ? [] : neededTools((file) => !!stat(`${project.path}/${file}`));
  const fromStart = nearestFirst.map((folder) => relative(start, folder));
  return {
    ...found,
    missing: [...found.missing, ...needed.filter((tool) => !isKnown(tool))],
    environment: findEnvironment((file) => readSmall(join(start, file)), found.folders, fromStart),
  };
}

/** Shell code. The sandbox's own installs for the user come first, as they would on the host. */
export function pathSetup({ onPath }: Toolchains): string {
  const lines = onPath.toReversed().map(({ tool, version, bin }) => {
    const add = `PATH=${quoted(bin)}:$PATH`;
    if (!ALSO_IN_IMAGE.includes(tool)) return `${add}\n`;
    // The prompt names this version before there is a sandbox to try it in, so the first command corrects that.
    const note = `[glovebox: ${tool} ${version} cannot start in the sandbox, so the image's ${tool} is on PATH.]`;
    return `${quoted(join(bin, tool))} --version &>/dev/null && ${add} || echo ${quoted(note)} >&2\n`;
  });
  return `${lines.join("")}export PATH=$HOME/.local/bin:$PATH:$HOME/.cargo/bin:$GOPATH/bin:/opt/glovebox/bin\n`;
}

export function toolVariables({ project, shares }: Workspace, { onPath }: Toolchains): Record<string, string> {
  // pnpm wants its store on the project's file system, and refuses a node_modules that was filled from another store.
  const recorded = /^\s*"?storeDir"?: ["']?(\/.*)\/v\d+\b/m.exec(inProject(project, "node_modules/.modules.yaml"))?.[1];
  const store = recorded ?? join(homeFolder(), ".local/share/pnpm/store");
  const npmrc = attempt(() => realpathSync(usersNpmrc())) ?? "";
  return {
    // The user's whole file, if they share it, takes the place of the registries that are copied from it.
    ...(shares.added.some(({ path }) => path === fromText(npmrc)) && { NPM_CONFIG_USERCONFIG: npmrc }),
    pnpm_config_store_dir: store,
    // pnpm read this name until version 11. npm warns of it, so other projects go without.
    ...((recorded || inProject(project, "pnpm-workspace.yaml")) && { npm_config_store_dir: store }),
    UV_LINK_MODE: "copy",
    // In a shared home folder, what Go downloads to ~/go would be offered as changes.
    GOPATH: join(homeFolder(), ".local/lib/go"),
    // The user's Node.js is read-only, so `npm install -g` needs another place.
    ...(onPath.some(({ tool }) => tool === "node") && { npm_config_prefix: join(homeFolder(), ".local") }),
  };
}
