// How a sandbox ends: a report of all that happened in it, and the offer to keep what was installed.
import { isCache } from "../changes/dependencies.ts";
import { describe } from "../changes/describe.ts";
import { homeFolder, readable } from "../changes/project.ts";
import { messageOf } from "../common/errors.ts";
import type { Frontend, Report } from "../common/events.ts";
import { fromText, nameOf, parentOf } from "../common/paths.ts";
import { count, some } from "../common/text.ts";
import { isTemporary, type SystemFile } from "../sandbox/guest/protocol.ts";
import { groupChanges, installsAmong, installsIn, isByProduct } from "./system-groups.ts";
import type { View } from "./view.ts";
import type { Workspace } from "./workspace.ts";

export interface Findings extends Pick<Report, "system" | "incomplete" | "ports" | "processes"> {
  /** The names of the installs that can be kept. Absent if no file can be, whether or not it counts as an install. */
  installs?: string[];
  /** The names of those that cannot, as they lie in a view. */
  inViews?: string[];
  /** Nothing was installed, and all that was written is a cache or the like. */
  isOnlyByProducts?: boolean;
}

const asText = (file: SystemFile): SystemFile => ({ ...file, path: readable(file.path) });

/** Dependency folders such as ~/venv. They count as shared, but would be installs if the home folder were not mounted. */
function newInHome({ installed, trees }: Workspace): string[] {
  const home = fromText(homeFolder());
  const made = [...installed].filter((path) => parentOf(path) === home && !trees.host.get(path) && !isCache(path));
  return made.map((path) => readable(nameOf(path)));
}

async function systemOf({ workspace, sandbox }: View): Promise<Omit<Findings, "ports" | "processes">> {
  const { guest, startedAt } = sandbox;
  try {
    if (!guest || !startedAt) return { system: [] };
    if (guest.closed) return { system: [], incomplete: "the sandbox was lost" };
    const changes = await guest.call("system", { since: await startedAt, inViews: [...workspace.unshared.inViews] });
    const files = changes.files.map(asText);
    const incomplete = changes.unlisted ? `${count(changes.unlisted, "more file")} changed` : undefined;
    const home = homeFolder();
    const { own = [], view = [] } = Object.groupBy(changes.files, ({ path }) =>
      workspace.folderOf(path) ? "view" : "own",
    );
    const unshared = installsIn(groupChanges({ ...changes, files: view.map(asText) }, home), home);
    const inViews = [...unshared, ...newInHome(workspace)];
    const lasting = own.map(asText).filter(({ path }) => !isTemporary(path, home));
    const groups = groupChanges({ ...changes, files: lasting }, home);
    const installs = groups.length ? installsIn(groups, home) : undefined;
    const isOnlyByProducts = !installs?.length && lasting.every(({ path }) => isByProduct(path));
    return { system: groupChanges({ ...changes, files }, home), incomplete, installs, inViews, isOnlyByProducts };
  } catch (error) {
    return { system: [], incomplete: `the sandbox's files could not be read: ${messageOf(error)}` };
  }
}

/** Notes what still runs, stops it, and then looks at the container's files. */
export async function stopAndInspect(view: View): Promise<Findings> {
  const { sandbox } = view;
  const { processes, ports } = await sandbox.jobs();
  await view.stopJobs();
  return { ...(await systemOf(view)), processes: processes.map(readable), ports };
}

export function reportOf(conversation: string, { project, waiting }: Workspace, view: View, found: Findings): Report {
  const shared = describe(project, waiting.all(), () => ({}));
  const { system, incomplete, processes, ports } = found;
  return {
    type: "report",
    conversation,
    shared,
    system,
    incomplete,
    processes,
    ports,
    hosts: view.sandbox.gate.traffic.list(),
  };
}

/** Many installed files hold a word such as "production" or a path, and would be lost if that counted as a secret. */
export function secretsAmong(variables: Record<string, string>): string[] {
  const isSecret = (name: string, value: string) =>
    /key|token|secret|pass|auth|credential/i.test(name) ? value.length >= 6 : /^[^/].{11}/s.test(value);
  return Object.entries(variables).flatMap(([name, value]) => (isSecret(name, value) ? value : []));
}

/** Returns false if the installs were to be kept, and could not be. */
export async function offerToKeep(
  { sandbox }: View,
  { incomplete, installs, inViews = [], isOnlyByProducts }: Findings,
  { keep, variables }: { keep: boolean; variables: Record<string, string> },
  { ask, emit }: Frontend,
  signal?: AbortSignal,
): Promise<boolean> {
  const notice = (text: string) => emit({ type: "notice", text });
  const { environment } = sandbox;
  const replaces = !!environment?.wouldReplace;
  const isWhole = !keep || !inViews.length;
  if (!isWhole) notice(`Not kept, as they lie in a folder that is mounted from your machine: ${some(inViews)}.`);
  if (keep && !incomplete && replaces && isOnlyByProducts) {
    notice("This run has nothing to keep, or only caches, so what was kept before stays. `glovebox prune` removes it.");
    return isWhole;
  }
  if (!installs && !incomplete) return isWhole;
  const names = installs ?? [];
  if (!keep && !names.length) return true;
  if (!keep && (await ask({ kind: "keep", names, replaces }, signal))?.choice !== "yes") return true;
  try {
    sandbox.progress("Keeping the installs");
    const known = [...(environment?.kept?.names ?? []), ...names];
    const home = fromText(homeFolder());
    const installsAt = (paths: string[]) => installsAmong(known, paths.map(readable), homeFolder());
    const { withheld, replaced } = await sandbox.keepInstalls(installsAt, { home, secrets: secretsAmong(variables) });
    notice(`Kept for this project: ${some(names) || "the sandbox's files"}. --fresh starts without.`);
    if (replaced.length) notice(`No longer kept, as this run did not start with them: ${some(replaced)}.`);
    if (withheld.length)
      notice(`Not kept, as they hold the value of a passed variable: ${some(withheld.map(readable))}.`);
    return isWhole;
  } catch (error) {
    notice(`The installs could not be kept: ${messageOf(error)}`);
    return false;
  }
}
