// What the sandbox takes over from the user's machine: network settings, the time zone, and git's mirrors.
import { realpathSync } from "node:fs";
import { unlessAbsent } from "../common/paths.ts";
import { gitMirrors } from "./network/registries.ts";
import { networkFiles, networkVariables } from "./network/settings.ts";

/** Runs git on the host, in the project, and gives what it printed. */
export type Git = (args: string[]) => string;

/** TZ may hold a zone's name, a rule such as JST-9, or the path of a zone's file. */
export function timeZone(variable: string | undefined = process.env.TZ): string {
  const given = (variable ?? "/etc/localtime").replace(/^:/, "");
  if (!given.startsWith("/")) return given || "UTC";
  const name = /\/zoneinfo[^/]*\/(?:posix\/)?(.+)/.exec(unlessAbsent(() => realpathSync(given)) ?? "")?.[1];
  return name ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
}

/** As variables, these outrank the repository's own settings. */
function gitVariables(git: Git): Record<string, string> {
  const listed = git(["config", "--global", "--includes", "--null", "--get-regexp", String.raw`^url\..*\.insteadof$`]);
  const rewrites = listed
    .matchAll(/([^\n\0]+)\n([^\0]*)\0/g)
    .map(([, key = "", value = ""]): [string, string] => [key, value]);
  // The user's signing key stays outside.
  const settings = [["commit.gpgsign", "false"], ["tag.gpgsign", "false"], ...gitMirrors([...rewrites])];
  const variables = settings.flatMap(([key, value], n) => [
    [`GIT_CONFIG_KEY_${n}`, key],
    [`GIT_CONFIG_VALUE_${n}`, value],
  ]);
  return { GIT_CONFIG_COUNT: `${settings.length}`, ...Object.fromEntries(variables) };
}

export const surroundingVariables = (git: Git): Record<string, string> => ({
  ...networkVariables(),
  ...gitVariables(git),
  TZ: timeZone(),
});

export const surroundingFiles = networkFiles;
