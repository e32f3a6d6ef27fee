// `glovebox doctor`.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../common/errors.ts";
import type { Frontend } from "../common/events.ts";
import { findEndpoint, requireUsable } from "../config/keys.ts";
import { Model } from "../model.ts";
import { connect, findEngine } from "../sandbox/engine.ts";
import { ensureImage } from "../sandbox/image.ts";
import { openView } from "../workspace/open.ts";
import { Workspace } from "../workspace/workspace.ts";
import type { Context } from "./context.ts";

export async function doctor({ project, settings, terminal }: Context): Promise<number> {
  let failed = false;
  const check = async <T>(name: string, work: () => Promise<[T, string]>): Promise<T | undefined> => {
    try {
      const [value, detail] = await work();
      terminal.print(`ok    ${name.padEnd(9)}${detail}`);
      return value;
    } catch (error) {
      failed = true;
      terminal.print(`FAIL  ${name.padEnd(9)}${messageOf(error)}`);
    }
  };
  const progress = (text: string) => terminal.emit({ type: "progress", text });
  const quiet: Frontend = {
    emit: (event) => event.type === "progress" && progress(event.text),
    ask: async () => undefined,
  };

  const docker = await check("engine", async () => {
    const docker = await connect(findEngine());
    return [docker, `version ${(await docker.version()).Version} at ${findEngine().address}`];
  });
  const image = docker && (await check("image", async () => [true, await ensureImage(docker, settings, progress)]));
  if (image) {
    await check("overlay", async () => {
      const folder = mkdtempSync(join(tmpdir(), "glovebox-"));
      const grants = { network: false, hosts: [], remember: () => {} };
      const view = openView(new Workspace(project, folder), { ...settings, publish: [] }, grants, quiet);
      await view
        .prepare()
        .finally(() => view.close())
        .finally(() => rmSync(folder, { recursive: true }));
      const base = view.mounts.live.length ? "the live folder" : "a mirror";
      const limit = view.sandbox.privilege === "rootless" ? "; rootless, so `git mv` of a folder fails" : "";
      return [true, `over ${base}${limit}`];
    });
  }
  const endpoint = await check("key", async () => {
    const found = requireUsable(await findEndpoint(settings));
    return [found, found.key ? "found" : "none, which suits a local server"];
  });
  if (endpoint) {
    await check("endpoint", async () => {
      const lists = await new Model(endpoint, () => {}).check();
      return [true, `${endpoint.baseUrl} answers${lists ? "" : ", but lists no models, so check the address"}`];
    });
  }
  return failed ? 1 : 0;
}
