// Task after task in one conversation.
import { join } from "node:path";
import { messageOf } from "../common/errors.ts";
import type { Endpoint } from "../config/providers.ts";
import type { Session } from "../conversation/session.ts";
import { rememberTask } from "../ui/line-editor.ts";
import { onWaiting, runSlash, SLASH, type Slash } from "../ui/slash.ts";
import type { SlashName } from "../ui/slash-line.ts";
import type { Terminal } from "../ui/terminal.ts";
import type { Interrupts } from "./interrupts.ts";
import { showDiff } from "./saved.ts";

const ALSO = `!COMMAND          run your own command in the sandbox
@PATH[:10-40]     attach a file to a task
Tab completes. Shift+Enter, or \\ before Enter, adds a line.
During a task, type and press Enter to steer it. Esc stops the step.
Ctrl-C stops it too. Twice at the prompt, it exits.`;

export async function chat(
  open: (id?: string, endpoint?: Endpoint) => Session,
  id: string | undefined,
  terminal: Terminal,
  interrupts: Interrupts,
): Promise<number> {
  let session = open(id);
  let leaving = false;
  /** Covers every conversation of this chat, so that /clear does not hide work that was lost or waits. */
  let doneCode = 0;
  const close = async () => {
    await interrupts.during((signal) => session.finish(signal));
    await session.close();
    if (doneCode !== 1) doneCode = session.doneCode || doneCode;
    terminal.sayWaiting(session.waiting, session.history.id);
  };
  const commands: Record<SlashName, Slash> = {
    diff: onWaiting("show the changes that wait", ({ workspace }, chosen) =>
      workspace.queue.run(() => showDiff(workspace, chosen(), terminal)),
    ),
    ...SLASH,
    output: {
      hint: "[N]",
      description: "page the last result (Ctrl-O), or the Nth last",
      run: (_, [back = "1"]) => terminal.pageOutput(Number(back)),
    },
    clear: {
      description: "start a new conversation",
      async run() {
        await close();
        session = open(undefined, session.conversation.model.endpoint);
        session.prepare();
        return "This is a new conversation, in a new sandbox.";
      },
    },
    help: {
      description: "this list",
      run: () =>
        [
          ...Object.entries(commands).map(
            ([name, { hint = "", description }]) => `/${name} ${hint}`.padEnd(18) + description,
          ),
          ALSO,
        ].join("\n"),
    },
    exit: {
      description: "leave; Ctrl-D does too",
      run() {
        leaving = true;
      },
    },
  };

  terminal.completeIn(join(session.project.root, session.project.start), Object.keys(commands));
  terminal.greet(`${session.conversation.model.endpoint.model} in ${session.project.root}`);
  session.prepare();
  while (!leaving && interrupts.exitCode === undefined) {
    const line = await terminal.readTask();
    if (line === undefined) break;
    rememberTask(session.redact(line));
    const work = async (signal: AbortSignal) => {
      if (line.startsWith("!")) await session.shell(line.slice(1), signal);
      else if (!(await runSlash(commands, session, line, signal)))
        await session.task({ text: line }, signal, interrupts);
    };
    await interrupts.during(work).catch((error) => terminal.emit({ type: "notice", text: messageOf(error) }));
  }
  await close();
  return interrupts.exitCode ?? (terminal.interrupted ? 130 : doneCode);
}
