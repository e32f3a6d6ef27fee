// What a new container gets besides the view: an environment, the user's git identity, and piped input.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { Project } from "../changes/project.ts";
import { fromText, toText } from "../common/paths.ts";
import { PROXY_PORT, SCRATCH, VIEW } from "../common/protocol.ts";
import { configFolder, readText } from "../state.ts";
import { fileItem, folderItem, type Parcel, textItem } from "./parcels.ts";

export const INPUT = `${SCRATCH}/input`;

/** Not in /tmp, which commands feel free to empty. */
const SETTINGS = "/.glovebox";

const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** Shell code for the first command's variables and folder. */
export function firstState(project: Project, passed: Record<string, string>): string {
  const proxy = `http://127.0.0.1:${PROXY_PORT}`;
  const network = { http_proxy: proxy, https_proxy: proxy, no_proxy: "localhost,127.0.0.1,::1,0.0.0.0" };
  const variables = {
    ...network,
    ...Object.fromEntries(Object.entries(network).map(([name, value]) => [name.toUpperCase(), value])),
    NODE_USE_ENV_PROXY: "1",
    NODE_EXTRA_CA_CERTS: "/etc/ssl/certs/ca-certificates.crt",
    LANG: "C.UTF-8",
    TERM: "dumb",
    PAGER: "cat",
    GIT_EDITOR: "true",
    GIT_TERMINAL_PROMPT: "0",
    GIT_CONFIG_SYSTEM: `${SETTINGS}/gitconfig`,
    DEBIAN_FRONTEND: "noninteractive",
    PYTHONUNBUFFERED: "1",
    PIP_BREAK_SYSTEM_PACKAGES: "1",
    PIP_ROOT_USER_ACTION: "ignore",
    npm_config_update_notifier: "false",
    ...passed,
  };
  const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${quoted(value)}\n`);
  return fromText(
    `${exports.join("")}export PATH=$PATH:/opt/glovebox/bin\numask ${process.umask().toString(8)}\ncd -- ${quoted(join(VIEW, project.start))}\n`,
  );
}

function gitSettings(project: Project): Parcel[] {
  const settings = new Map(
    toText(project.git(["config", "--null", "--get-regexp", "^user\\.(name|email)$"]))
      .split("\0")
      .map((line) => line.split("\n", 2) as [string, string]),
  );
  const identity = ["name", "email"].map(
    (key) =>
      `${key} = ${JSON.stringify(settings.get(`user.${key}`) ?? (key === "name" ? "glovebox" : "glovebox@localhost"))}`,
  );
  // Only the user's own settings may name a file to read: a project's could name any.
  const named = toText(project.git(["config", "--global", "--includes", "--path", "core.excludesfile"])).trim();
  const files = {
    gitignore: readText(resolve(homedir(), named || join(dirname(configFolder()), "git/ignore"))) ?? "",
    gitconfig: `[user]\n${identity.join("\n")}\n[safe]\ndirectory = *\n[core]\nexcludesFile = ${SETTINGS}/gitignore\n[gc]\nauto = 0\n[maintenance]\nauto = false\n`,
  };
  return Object.entries(files).map(([name, text]) => textItem(`${SETTINGS}/${name}`, text));
}

/** For the container's root. `folder` is the conversation's. */
export function furnishings(project: Project, folder: string): Parcel[] {
  const input = join(folder, "input");
  return [folderItem(SCRATCH), ...gitSettings(project), ...(existsSync(input) ? [fileItem(INPUT, input)] : [])];
}
