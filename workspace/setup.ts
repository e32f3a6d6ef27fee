// What a new container gets besides the view: an environment, the user's git settings, and piped input.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { homeFolder, type Project } from "../changes/project.ts";
import { ancestors, fromText, toText, within } from "../common/paths.ts";
import { configFolder, readText } from "../common/state.ts";
import { OWN_FOLDER, SCRATCH } from "../sandbox/guest/protocol.ts";
import { surroundingFiles, surroundingVariables } from "../sandbox/surroundings.ts";
import { fileUpload, folderUpload, textUpload, type Upload } from "../sandbox/uploads.ts";
import { pathSetup, quoted, toolVariables } from "./tool-setup.ts";
import type { Toolchains } from "./toolchains.ts";
import type { Workspace } from "./workspace.ts";

export const INPUT = `${SCRATCH}/input`;

/** Shell code for the first command's variables and folder. */
export function firstState(workspace: Workspace, toolchains: Toolchains, passed: Record<string, string>): string {
  const { project, folders } = workspace;
  const variables = {
    ...surroundingVariables((args) => toText(project.git(args))),
    ...toolVariables(workspace, toolchains),
    HOME: homeFolder(),
    USER: "root",
    LOGNAME: "root",
    LANG: "C.UTF-8",
    TERM: "dumb",
    PAGER: "cat",
    GIT_EDITOR: "true",
    GIT_TERMINAL_PROMPT: "0",
    GIT_CONFIG_SYSTEM: `${OWN_FOLDER}/gitconfig`,
    DEBIAN_FRONTEND: "noninteractive",
    PYTHONUNBUFFERED: "1",
    PIP_BREAK_SYSTEM_PACKAGES: "1",
    PIP_ROOT_USER_ACTION: "ignore",
    npm_config_update_notifier: "false",
    ...passed,
  };
  const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${quoted(value)}\n`);
  return fromText(
    `${exports.join("")}${pathSetup(toolchains)}umask ${process.umask().toString(8)}\ncd -- ${quoted(join(toText(folders[0]?.path ?? ""), project.start))}\n`,
  );
}

/** The user's identity and first branch, and what decides a file's contents in a checkout or a commit, such as Git LFS. */
const PASSED_ON = String.raw`^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol)|filter\..*\.(clean|smudge|process|required))$`;

function gitSettings(project: Project): Upload[] {
  const listed = toText(project.git(["config", "--null", "--get-regexp", PASSED_ON]));
  const settings = [
    ["user.name", "glovebox"],
    ["user.email", "glovebox@localhost"],
    ...listed.matchAll(/([^\n\0]+)(?:\n([^\0]*))?\0/g).map(([, key = "", value = "true"]) => [key, value]),
    ["safe.directory", "*"],
    ["core.excludesFile", `${OWN_FOLDER}/gitignore`],
    ["gc.auto", "0"],
    ["maintenance.auto", "false"],
    // From the sandbox, the user's other work trees seem to have gone.
    ["gc.worktreePruneExpire", "never"],
  ];
  const lines = settings.map(([key = "", value]) => {
    const [, section, sub, name] = /^([^.]+)(?:\.(.*))?\.([^.]+)$/.exec(key) ?? [];
    return `[${section}${sub ? ` ${JSON.stringify(sub)}` : ""}]\n${name} = ${JSON.stringify(value)}\n`;
  });
  // Only the user's own settings may name a file to read: a project's could name any.
  const named = toText(project.git(["config", "--global", "--includes", "--path", "core.excludesfile"])).trim();
  const files = {
    gitignore: readText(resolve(homedir(), named || join(dirname(configFolder()), "git/ignore"))) ?? "",
    gitconfig: lines.join(""),
  };
  return Object.entries(files).map(([name, text]) => textUpload(`${OWN_FOLDER}/${name}`, text));
}

const missingFolder = (path: string): Upload => ({ ...folderUpload(path), ifAbsent: true });

export function setupFiles(workspace: Workspace): Upload[] {
  const input = join(workspace.waiting.folder, "input");
  const home = fromText(homeFolder());
  // The folders above a shared one are there already, and those within one are the user's.
  const isMissing = (path: string) =>
    !workspace.folderOf(path) && !workspace.folders.some((folder) => within(folder.path, path));
  const carried = surroundingFiles().flatMap(({ path, text }) => [
    ...ancestors(path).map(missingFolder),
    textUpload(path, text),
  ]);
  return [
    ...[...ancestors(home), home].filter(isMissing).map(missingFolder),
    folderUpload(SCRATCH),
    ...carried,
    ...gitSettings(workspace.project),
    ...(existsSync(input) ? [fileUpload(INPUT, input)] : []),
  ];
}
