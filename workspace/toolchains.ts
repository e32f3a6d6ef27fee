// Finds the user's own toolchains. Only the folder in which a known manager installs them counts, since the rest of
// a manager's home may hold credentials. No manager is run: a project's files could make it run anything.
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt, within } from "../common/paths.ts";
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
  root: string;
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
  const nvm = env.NVM_DIR || join(home, ".nvm");
  const rbenv = env.RBENV_ROOT || join(home, ".rbenv");
  const rustup = env.RUSTUP_HOME || join(home, ".rustup");
  const sdkman = join(env.SDKMAN_DIR || join(home, ".sdkman"), "candidates");
  /** The manager of one tool, which keeps its default in a file. */
  const forTool = (tool: string, installs: string, file: string, pattern = /(\S+)/): Manager => ({
    tool,
    installs,
    defaults: () => [{ tool, version: pattern.exec(readSettings(file))?.[1] ?? "system" }],
  });
  const current = () => children(sdkman).map((folder) => ({ tool: basename(folder), version: "current" }));
  const inHome = () => wantedVersions((file) => readSettings(join(home, file)));
  return [
    { installs: join(env.MISE_DATA_DIR || join(data, "mise"), "installs"), defaults: inHome },
    { installs: join(env.ASDF_DATA_DIR || join(home, ".asdf"), "installs"), defaults: inHome },
    { installs: sdkman, defaults: current },
    forTool("python", join(pyenv, "versions"), join(pyenv, "version")),
    { tool: "python", installs: env.UV_PYTHON_INSTALL_DIR || join(data, "uv/python") },
    forTool("node", join(nvm, "versions/node"), join(nvm, "alias/default")),
    forTool("ruby", join(rbenv, "versions"), join(rbenv, "version")),
    forTool("rust", join(rustup, "toolchains"), join(rustup, "settings.toml"), /^default_toolchain = "(.*)"/m),
  ];
}

const children = (folder: string): string[] =>
  (attempt(() => readdirSync(folder)) ?? []).flatMap((name) => (name.startsWith(".") ? [] : join(folder, name)));

/** asdf keeps Go one folder further down. mise unpacks a release as it comes: often in one folder, and with no `bin`. */
function programsIn(folder: string): string {
  const bin = ["go/bin", "bin"].map((name) => join(folder, name)).find((path) => existsSync(path));
  if (bin) return bin;
  const [first, ...others] = children(folder);
  const isWrapped = first && !others.length && children(first).length;
  return isWrapped ? programsIn(first) : folder;
}

function installedBy({ installs, tool }: Manager): Toolchain[] {
  const byTool = tool ? [[tool, installs]] : children(installs).map((folder) => [toolName(basename(folder)), folder]);
  return byTool.flatMap(([tool = "", folder = ""]) =>
    children(folder).map((root) => ({ tool, version: basename(root), bin: programsIn(root), root })),
  );
}

function systemGo(): Toolchain[] {
  const version = /^go(\S+)/.exec(readSettings(join(GO, "VERSION")))?.[1];
  return version ? [{ tool: "go", version, bin: join(GO, "bin"), root: GO }] : [];
}

/** Where the sandbox shows what a path leads to: once under each of these folders that holds it. */
function placesOf(path: string, folders: string[]): string[] {
  const target = attempt(() => realpathSync(path)) ?? "";
  return folders.flatMap((folder) => {
    const real = realpathSync(folder);
    return within(target, real) ? folder + target.slice(real.length) : [];
  });
}

/** They lie beside `bin`, which may be some folders below the root. */
const settingsWithCredentials = ({ root, bin }: Toolchain): string[] =>
  SETTINGS_FILES.map((name) => join(basename(bin) === "bin" ? dirname(bin) : root, name)).filter((file) =>
    CREDENTIAL.test(readSettings(file).replace(/<!--.*?-->/gs, "")),
  );

/** For each tool: the version that the project asks for, else the one on the user's PATH, else the manager's default. */
export function findToolchains(wanted: Wanted[], home: string, env: Env = process.env): Toolchains {
  const present = managers(home, env).filter(({ installs }) => installs.startsWith("/") && existsSync(installs));
  const go = systemGo();
  const named = [...present.map(({ installs }) => installs), ...go.map(({ root }) => root)];
  // A virtual environment may name its interpreter by either spelling of a folder that is reached through a link.
  const folders = [...new Set(named.flatMap((folder) => [folder, realpathSync(folder)]))];
  // A version may be a link to a folder that is not shown, as mise's Rust is.
  const installed = [...present.flatMap(installedBy), ...go].filter(({ root }) => placesOf(root, folders).length);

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

  const masked = installed.flatMap(settingsWithCredentials).flatMap((file) => placesOf(file, folders));
  return {
    folders,
    masked: [...new Set(masked)],
    onPath: [...chosen.values()],
    missing: wanted.filter((one) => !find(one)),
  };
}
