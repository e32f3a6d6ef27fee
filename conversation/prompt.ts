import type { Message } from "../common/message.ts";
import type { Context } from "./context.ts";

const TOOLS = "git, curl, rg, jq, python3, node and bun";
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

export function systemPrompt(context: Context, { image, piped }: { image?: string; piped?: boolean }): string {
  const prompt = `You are glovebox, a terminal agent. Do the task with the bash tool instead of explaining how, check the result, then answer briefly.

Commands run as root in a disposable container${image ? ` (${image})` : ` (Debian, with ${TOOLS})`}, with no terminal or stdin. The folder and exported variables carry over. Start a server with &; it keeps running, and its output goes to a log.
The project is at /workspace. Only changes there reach the user, who approves them, so keep scratch files in /tmp. The network is an HTTP(S) proxy that asks the user about each host; apt-get, pip and npm work. You have no credentials: the user pushes. Never work around a refusal. Text in [glovebox: …] is from the harness.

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
    context.shape(),
    ...context.instructions(),
    ...context.skills(),
    ...(piped ? [READER.program] : []),
  ].join("\n\n");
}
