// Finds the user's own toolchains. Only the folder in which a known manager installs them counts, since the rest of
// a manager's home may hold credentials. No manager is run: a project's files could make it run anything.
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { within } from "../common/paths.ts";
import type { Borrowed } from "../sandbox/container.ts";
import { readSettings } from "../sandbox/network/registries.ts";
import { bestMatch, toolName, type Wanted, wantedVersions } from "./versions.ts";
import type { VirtualEnvironment } from "./virtual-environment.ts";

type Env = Record<string, string | undefined>;

interface Manager {
  /** Holds a folder for each version or, without a `tool`, a folder of versions for each tool. */
  installs: string;
  tool?: string;
  /** What it runs where no project says otherwise. */
  defaults?(): Omit<Wanted, "file">[];
}

interface Toolchain {
  tool: string;
  version: string;
  bin: string;
}

export interface Toolchains extends Borrowed {
  onPath: Toolchain[];
  /** What the project asks for, and no toolchain here provides. */
  missing: Wanted[];
  environment?: VirtualEnvironment;
}

/** Settings that are kept inside an installed version, and may hold a registry's password. */
const SETTINGS_FILES = ["etc/npmrc", "pip.conf", "conf/settings.xml", "gradle.properties"];
const CREDENTIAL = /auth|token|password|:\/\/[^\s/]*@/i;
/** Where Go's own instructions put it. */
const GO = "/usr/local/go";

function managers(home: string, env: Env): Manager[] {
  const data = env.XDG_DATA_HOME || join(home, ".local/share");
  const pyenv = env.PYENV_ROOT || join(home, ".pyenv");
  const rbenv = env.RBENV_ROOT || join(home, ".rbenv");
  const rustup = env.RUSTUP_HOME || join(home, ".rustup");
  const named = (tool: string, file: string, pattern: RegExp) => () => [
    { tool, version: pattern.exec(readSettings(file))?.[1] ?? "system" },
  ];
  const inHome = () => wantedVersions((file) => readSettings(join(home, file)));
  return [
    { installs: join(env.MISE_DATA_DIR || join(data, "mise"), "installs"), defaults: inHome },
    { installs: join(env.ASDF_DATA_DIR || join(home, ".asdf"), "installs"), defaults: inHome },
    { installs: join(env.SDKMAN_DIR || join(home, ".sdkman"), "candidates") },
    { tool: "python", installs: join(pyenv, "versions"), defaults: named("python", join(pyenv, "version"), /(\S+)/) },
    { tool: "python", installs: env.UV_PYTHON_INSTALL_DIR || join(data, "uv/python") },
    { tool: "node", installs: join(env.NVM_DIR || join(home, ".nvm"), "versions/node") },
    { tool: "ruby", installs: join(rbenv, "versions"), defaults: named("ruby", join(rbenv, "version"), /(\S+)/) },
    {
      tool: "rust",
      installs: join(rustup, "toolchains"),
      defaults: named("rust", join(rustup, "settings.toml"), /^default_toolchain = "(.*)"/m),
    },
  ];
}

function children(folder: string): string[] {
  try {
    return readdirSync(folder).flatMap((name) => (name.startsWith(".") ? [] : join(folder, name)));
  } catch {
    return [];
  }
}

function installedBy({ installs, tool }: Manager): (Toolchain & { root: string })[] {
  const byTool = tool ? [[tool, installs]] : children(installs).map((folder) => [toolName(basename(folder)), folder]);
  return byTool.flatMap(([tool = "", folder = ""]) =>
    children(folder).map((root) => {
      // asdf keeps Go one folder further down, and mise keeps single programs in none.
      const bin = ["go/bin", "bin"].map((name) => join(root, name)).find((path) => existsSync(path)) ?? root;
      return { tool, version: basename(root), bin, root };
    }),
  );
}

export const noToolchains = (wanted: Wanted[]): Toolchains => ({
  folders: [],
  masked: [],
  onPath: [],
  missing: wanted,
});

/** For each tool: the version that the project asks for, else the one on the user's PATH, else the manager's default. */
export function findToolchains(wanted: Wanted[], home: string, env: Env = process.env): Toolchains {
  const present = managers(home, env).filter(({ installs }) => installs.startsWith("/") && existsSync(installs));
  const installed = present.flatMap(installedBy);
  const folders = present.map(({ installs }) => installs);
  const go = /^go(\S+)/.exec(readSettings(join(GO, "VERSION")))?.[1];
  if (go) {
    installed.push({ tool: "go", version: go, bin: join(GO, "bin"), root: GO });
    folders.push(GO);
  }

  const find = ({ tool, version }: Omit<Wanted, "file">) => {
    const ofTool = installed.filter((toolchain) => toolchain.tool === tool);
    const best = bestMatch(
      ofTool.map((toolchain) => toolchain.version),
      version,
    );
    return ofTool.find((toolchain) => toolchain.version === best);
  };
  const active = (env.PATH ?? "").split(":").map((entry) => installed.find(({ bin }) => bin === entry));
  const defaults = present.flatMap((manager) => manager.defaults?.() ?? []);
  const chosen = new Map<string, Toolchain>();
  for (const toolchain of [...wanted.map(find), ...active, ...defaults.map(find)])
    if (toolchain) chosen.getOrInsert(toolchain.tool, toolchain);

  const settings = installed.flatMap(({ root }) => SETTINGS_FILES.map((name) => join(root, name)));
  const secret = settings.filter((file) => CREDENTIAL.test(readSettings(file).replace(/<!--.*?-->/gs, "")));
  // A virtual environment may name its interpreter by either spelling of a folder that is reached through a link.
  const spellings = (folder: string) => [...new Set([folder, realpathSync(folder)])];
  const masked = folders.flatMap((folder) =>
    secret
      .map((file) => realpathSync(file))
      .filter((file) => within(file, realpathSync(folder)))
      .flatMap((file) => spellings(folder).map((spelling) => join(spelling, relative(realpathSync(folder), file)))),
  );
  return {
    folders: [...new Set(folders.flatMap(spellings))],
    masked: [...new Set(masked)],
    onPath: [...chosen.values()],
    missing: wanted.filter((one) => !find(one)),
  };
}
