// The system prompt.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { readSmall } from "../changes/disk.ts";
import type { Message } from "../common/message.ts";
import { toText } from "../common/paths.ts";
import { brief, some } from "../common/text.ts";
import { describeShares } from "../workspace/sharing.ts";
import type { Wanted } from "../workspace/versions.ts";
import type { View } from "../workspace/view.ts";
import { describeEnvironment } from "../workspace/virtual-environment.ts";
import type { Workspace } from "../workspace/workspace.ts";

const TOOLS = "git, rg, jq, gcc, python, node, bun and the everyday commands";
const READER = {
  program: "A program reads your answer from stdout: give only what was asked for, with no preamble or code fence.",
  person: "A person reads your answers now, not a program.",
};

/** The system prompt stays as it is for the cache, so a conversation that goes on with another reader needs a note. */
export function changeOfReader(messages: Message[], piped?: boolean): string[] {
  const lastSaid = (text: string) =>
    messages.findLastIndex(({ role, content }) => role !== "tool" && content?.includes(text));
  const wasPiped = lastSaid(READER.program) > lastSaid(READER.person);
  if (wasPiped === !!piped) return [];
  return [piped ? READER.program : READER.person];
}

/** Such as "Mon Jan 04 2027", in the user's time zone. */
export const today = (): string => new Date().toDateString();

export const sandboxRoot = ({ folders }: Workspace): string => toText(folders[0]?.path ?? "");
/** Where a new sandbox runs its first command. */
export const startFolder = (workspace: Workspace): string => join(sandboxRoot(workspace), workspace.project.start);

interface PromptOptions {
  image?: string;
  /** What the user added to the image. */
  packages: string[];
  piped?: boolean;
}

function describeSandbox({ workspace: { toolchains }, sandbox }: View, packages: string[]): string {
  const { loopback } = sandbox.gate.routes;
  const own = some(toolchains?.onPath.map(({ tool, version }) => `${tool} ${version}`) ?? []);
  const named = ({ tool, version, file }: Wanted) => `${tool}${version && ` ${version}`} (${file})`;
  const asked = some(toolchains?.missing.map(named) ?? []);
  const lines = [
    `Date: ${today()}`,
    packages.length && `Also installed: ${some(packages, 24)}`,
    own && `The user's own, on PATH: ${own}`,
    asked && `The project asks for, and you may have to install: ${asked}`,
    toolchains?.environment && describeEnvironment(toolchains.environment),
    loopback.length && `The user's own servers: ${some(loopback.map(({ port }) => `localhost:${port}`))}`,
  ];
  return lines.filter((line) => line).join("\n");
}

function describeProject(workspace: Workspace): string {
  const { project } = workspace;
  const { added } = workspace.shares;
  const shared = added.length ? `Shared: ${describeShares(workspace, added)}` : "";
  if (project.empty)
    return (
      shared ||
      "The project folder looks empty, as nothing is shared yet. First `share` all that the task needs, in one call."
    );
  const top = readdirSync(project.root, { withFileTypes: true }).filter(({ name }) => !name.startsWith("."));
  const names = top.map((entry) => brief(entry.name, 28) + (entry.isDirectory() ? "/" : "")).sort();
  const branch = /refs\/heads\/(.*)/.exec(readSmall(`${project.path}/.git/HEAD`))?.[1];
  const lines = [
    `Top level: ${some(names, 24) || "empty"}`,
    branch && `Git branch: ${branch}`,
    project.start && `You start in ${startFolder(workspace)}`,
    shared,
  ];
  return lines.filter((line) => line).join("\n");
}

export function systemPrompt(view: View, options: PromptOptions, instructions: string[]): string {
  const { workspace } = view;
  const { image, packages, piped } = options;
  const prompt = `You are glovebox, a terminal agent. Do the task with the bash tool instead of explaining how, check the result, then answer briefly.

Commands run as root in a disposable container${image ? ` (${image})` : ` (Debian, with ${TOOLS})`}, with no terminal or stdin. The folder and exported variables carry over. Start a server with &; it keeps running, and its output goes to a log.
The project is at ${sandboxRoot(workspace)}. Only changes there reach the user, who approves them, so keep scratch files in /tmp. \`share PATH…\` asks for their other folders or files, for later commands. The user is asked about each host that you connect to; apt-get, pip and npm work. Their localhost is host.docker.internal. You have no credentials: the user pushes. Never work around a refusal. Text in [glovebox: …] is from the harness.

${image ? "" : "`outline [WORDS]` lists the definitions that best match.\n"}\`show-image FILE\` lets you see a picture.
To change a file, replace exact text, in one or more blocks:
edit FILE <<'EOF'
<<<<<<< SEARCH
old text
=======
new text
>>>>>>> REPLACE
EOF`;
  return [
    prompt,
    `${describeSandbox(view, packages)}\n${describeProject(workspace)}`,
    ...instructions,
    ...(piped ? [READER.program] : []),
  ].join("\n\n");
}
