// Gives a workspace a sandbox. Nothing here needs a model or a conversation.
import type { Frontend } from "../common/events.ts";
import type { Settings } from "../config/settings.ts";
import { checkSocket, findEngine } from "../sandbox/engine.ts";
import type { Grants } from "../sandbox/network/gate.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { firstState } from "./setup.ts";
import { checkShowable } from "./shared-folders.ts";
import { toolchainsFor } from "./tool-setup.ts";
import { View } from "./view.ts";
import type { Workspace } from "./workspace.ts";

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
  const shell = { firstState: firstState(workspace, toolchains, settings.variables), toolchains };
  return new View(workspace, new Sandbox(engine, { ...settings, ...shell }, grants, frontend, tellModel), settings);
}
