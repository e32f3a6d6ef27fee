// Gives a workspace a sandbox. Nothing here needs a model or a conversation.
import { homeFolder } from "../changes/project.ts";
import type { Frontend } from "../common/events.ts";
import { fromText } from "../common/paths.ts";
import { some } from "../common/text.ts";
import { alwaysAllow, type Settings } from "../config/settings.ts";
import { checkSocket, findEngine } from "../sandbox/engine.ts";
import { Environment } from "../sandbox/environments.ts";
import type { Grants } from "../sandbox/network/gate.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { firstState, setupFiles } from "./setup.ts";
import { checkShowable } from "./shared-folders.ts";
import { toolchainsFor } from "./tool-setup.ts";
import { View } from "./view.ts";
import type { Workspace } from "./workspace.ts";

/** The hosts that the settings and the user's answers allow. `saved` has those of a conversation, and takes new ones. */
export function grantsFor(
  settings: Settings,
  saved?: { hosts: Iterable<string>; add(entry: { host: string }): void },
): Grants {
  const hosts = [...settings.allowHost, ...(saved?.hosts ?? [])];
  const remember = (host: string, always: boolean) => {
    hosts.push(host);
    if (always) alwaysAllow(host);
    else saved?.add({ host });
  };
  return { network: settings.allowNetwork, hosts, remember };
}

/** The names of the kept installs that a run starts with, and of those that it lacks. */
export function keptInstalls(workspace: Workspace, environment?: Environment): Record<"present" | "covered", string[]> {
  const { names = [], paths = {} } = environment?.kept ?? {};
  const covered = Object.entries(paths).flatMap(([name, path]) => (workspace.folderOf(fromText(path)) ? name : []));
  return { present: names.filter((name) => !covered.includes(name)), covered };
}

/** The container starts when the view is first prepared. */
export function openView(
  workspace: Workspace,
  settings: Settings,
  grants: Grants,
  frontend: Frontend,
  tellModel: (note: string) => void = () => {},
): View {
  const engine = findEngine();
  checkSocket(engine);
  for (const folder of workspace.folders) checkShowable(folder);
  const canBorrow = process.platform === "linux" && !!engine.socket && !settings.image;
  const toolchains = toolchainsFor(workspace, { canBorrow });
  workspace.toolchains = toolchains;
  // A toolchain's masks do not apply where its folder is shared.
  workspace.hiding.toolchainSettings = new Set(toolchains.masked.map(fromText));
  const environment = new Environment(workspace.project.root, engine.address, settings);
  if (!settings.fresh && !environment.choose()) {
    const text = "The sandbox starts without the kept installs: they were kept for another --image or --packages.";
    frontend.emit({ type: "notice", text });
  }
  const { present, covered } = keptInstalls(workspace, environment);
  if (covered.length) {
    const text = `A folder that is mounted from your machine covers these kept installs: ${some(covered)}.`;
    frontend.emit({ type: "notice", text });
  }
  if (present.length || (environment.kept && !covered.length))
    tellModel(`The sandbox has what the user kept from earlier runs: ${some(present, 30) || "files"}.`);
  const setup = {
    home: homeFolder(),
    firstState: firstState(workspace, toolchains, settings.variables),
    setupFiles: () => setupFiles(workspace),
    toolchains,
    environment,
  };
  return new View(workspace, new Sandbox(engine, { ...settings, ...setup }, grants, frontend, tellModel), settings);
}
