import type { Message } from "../common/message.ts";
import { some } from "../common/text.ts";
import type { Toolchains } from "../workspace/toolchains.ts";
import type { Wanted } from "../workspace/versions.ts";
import { describeEnvironment } from "../workspace/virtual-environment.ts";
import type { Context } from "./context.ts";

const TOOLS = "git, rg, jq, gcc, python, node, bun and the everyday commands";
const READER = {
  program: "A program reads your answer from stdout: give only what was asked for, with no preamble or code fence.",
  person: "A person reads your answers now, not a program.",
};

/** The system prompt never changes, so a conversation that goes on with another reader needs a note. */
export function changeOfReader(messages: Message[], piped?: boolean): string[] {
  const lastSaid = (text: string) =>
    messages.findLastIndex(({ role, content }) => role !== "tool" && content?.includes(text));
  const wasPiped = lastSaid(READER.program) > lastSaid(READER.person);
  if (!messages.length || wasPiped === !!piped) return [];
  return [piped ? READER.program : READER.person];
}

/** Such as "Mon Jan 04 2027", in the user's time zone. */
export const today = (): string => new Date().toDateString();

interface Surroundings {
  image?: string;
  /** What the user added to the image. */
  packages: string[];
  /** The user's own ports that answer on the sandbox's localhost. */
  loopback: { port: number }[];
  toolchains?: Toolchains;
  piped?: boolean;
}

function facts({ packages, loopback, toolchains }: Surroundings): string {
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

export function systemPrompt(context: Context, surroundings: Surroundings): string {
  const { image, piped } = surroundings;
  const prompt = `You are glovebox, a terminal agent. Do the task with the bash tool instead of explaining how, check the result, then answer briefly.

Commands run as root in a disposable container${image ? ` (${image})` : ` (Debian, with ${TOOLS})`}, with no terminal or stdin. The folder and exported variables carry over. Start a server with &; it keeps running, and its output goes to a log.
The project is at ${context.root}. Only changes there reach the user, who approves them, so keep scratch files in /tmp. \`share PATH…\` asks for their other folders or files. The user is asked about each host that you connect to; apt-get, pip and npm work. Their localhost is host.docker.internal. You have no credentials: the user pushes. Never work around a refusal. Text in [glovebox: …] is from the harness.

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
    `${facts(surroundings)}\n${context.shape()}`,
    ...context.instructions(),
    ...context.skills(),
    ...(piped ? [READER.program] : []),
  ].join("\n\n");
}
