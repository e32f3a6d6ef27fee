// The tools that the sandbox has for one project: the user's own toolchains, and where package managers keep things.
import { join } from "node:path";
import { readSmall } from "../changes/disk.ts";
import { homeFolder } from "../changes/project.ts";
import { ancestors, fromText, within } from "../common/paths.ts";
import { findToolchains, noToolchains, type Toolchains } from "./toolchains.ts";
import { wantedVersions } from "./versions.ts";
import type { Workspace } from "./workspace.ts";

/** The image has these too. Where the user's own cannot run in it, as with a newer C library, the image's is used. */
const ALSO_IN_IMAGE = ["python", "node"];

export const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** `canBorrow`: the engine runs on this machine's kernel, and the image is glovebox's own. */
export function toolchainsFor({ project, folders }: Workspace, { canBorrow }: { canBorrow: boolean }): Toolchains {
  const start = fromText(join(project.root, project.start));
  const nearestFirst = project.empty
    ? []
    : [...ancestors(start), start].filter((path) => within(path, project.path)).reverse();
  const all = nearestFirst.flatMap((folder) => wantedVersions((file) => readSmall(`${folder}/${file}`)));
  const wanted = all.filter(({ tool }, n) => all.findIndex((other) => other.tool === tool) === n);
  const showsHome = folders.some(
    ({ path, isHome, readOnly }) => within(fromText(homeFolder()), path) && (readOnly || !isHome),
  );
  return canBorrow && !showsHome ? findToolchains(wanted, homeFolder()) : noToolchains(wanted);
}

/** Shell code. The sandbox's own installs for the user come first, as they would on the host. */
export function pathSetup({ onPath }: Toolchains): string {
  const lines = onPath.toReversed().map(({ tool, bin }) => {
    const check = ALSO_IN_IMAGE.includes(tool) ? `${quoted(join(bin, tool))} --version &>/dev/null && ` : "";
    return `${check}PATH=${quoted(bin)}:$PATH\n`;
  });
  return `${lines.join("")}export PATH=$HOME/.local/bin:$PATH:$HOME/.cargo/bin:$HOME/go/bin:/opt/glovebox/bin\n`;
}

export function toolVariables({ project }: Workspace, { onPath }: Toolchains): Record<string, string> {
  const inProject = (file: string) => (project.empty ? "" : readSmall(`${project.path}/${file}`));
  // pnpm wants its store on the project's file system, and refuses a node_modules that was filled from another store.
  const recorded = /^\s*"?storeDir"?: ["']?(\/.*)\/v\d+\b/m.exec(inProject("node_modules/.modules.yaml"))?.[1];
  const store = recorded ?? join(homeFolder(), ".local/share/pnpm/store");
  return {
    pnpm_config_store_dir: store,
    // pnpm read this name until version 11. npm warns of it, so other projects go without.
    ...((recorded || inProject("pnpm-workspace.yaml")) && { npm_config_store_dir: store }),
    UV_LINK_MODE: "copy",
    // The user's Node.js is read-only, so `npm install -g` needs another place.
    ...(onPath.some(({ tool }) => tool === "node") && { npm_config_prefix: join(homeFolder(), ".local") }),
  };
}
