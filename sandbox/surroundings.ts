// What the sandbox takes over from the user's machine: network settings, the time zone, and git's mirrors.
import { realpathSync } from "node:fs";
import { unlessAbsent } from "../common/paths.ts";
import { HOSTNAME } from "./container.ts";
import { CA_BUNDLE, OWN_FOLDER, PROXY_PORT } from "./guest/protocol.ts";
import { BUNDLE_VARIABLES } from "./network/authorities.ts";
import { cargoConfig, gitMirrors, npmrc, registryVariables } from "./network/registries.ts";

/** As a file, it gives way to a project's own .npmrc, which a variable would not. */
const NPMRC = `${OWN_FOLDER}/npmrc`;

/** Runs git on the host, in the project, and gives what it printed. */
export type Git = (args: string[]) => string;

/** TZ may hold a zone's name, a rule such as JST-9, or the path of a zone's file. */
export function timeZone(variable: string | undefined = process.env.TZ): string {
  const given = (variable ?? "/etc/localtime").replace(/^:/, "");
  if (!given.startsWith("/")) return given || "UTC";
  const name = /\/zoneinfo[^/]*\/(?:posix\/)?(.+)/.exec(unlessAbsent(() => realpathSync(given)) ?? "")?.[1];
  return name ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
}

/** These point the sandbox's programs at the gate, and at the user's authorities and registries. */
function networkVariables(): Record<string, string> {
  const proxy = `http://127.0.0.1:${PROXY_PORT}`;
  const proxies = { http_proxy: proxy, https_proxy: proxy, no_proxy: `localhost,127.0.0.1,::1,0.0.0.0,${HOSTNAME}` };
  // The others would override a program's own option, such as pip's --cert, so they are set only where the user sets them.
  const bundles = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    ...BUNDLE_VARIABLES.filter((name) => process.env[name]),
  ];
  return {
    ...proxies,
    ...Object.fromEntries(Object.entries(proxies).map(([name, value]) => [name.toUpperCase(), value])),
    ...Object.fromEntries(bundles.map((name) => [name, CA_BUNDLE])),
    ...registryVariables(),
    NODE_USE_ENV_PROXY: "1",
    // It takes the place of any ~/.npmrc in the sandbox, so it is set only when there is something to carry.
    ...(npmrc() && { NPM_CONFIG_USERCONFIG: NPMRC }),
  };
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

export function surroundingFiles(): { path: string; text: string }[] {
  // Cargo reads this name in every folder above the project.
  const files = [
    { path: NPMRC, text: npmrc() },
    { path: "/.cargo/config.toml", text: cargoConfig() },
  ];
  return files.filter(({ text }) => text);
}
