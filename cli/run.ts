// Runs one task, or hands over to the interactive prompt.
import { join } from "node:path";
import { UsageError } from "../common/errors.ts";
import { size } from "../common/text.ts";
import { findEndpoint, lacksKey, requireUsable, stayingWith } from "../config/keys.ts";
import { textOf } from "../conversation/binary.ts";
import { conversations, findConversation, folderOf, lastEndpoint } from "../conversation/history.ts";
import { Session } from "../conversation/session.ts";
import { type Context, endingWithResult } from "./context.ts";
import { Interrupts } from "./interrupts.ts";

const INPUT_LIMIT = 2 ** 28;

async function readPiped({ notice }: Context): Promise<Buffer> {
  const text = "Still waiting for piped input to end. If none is meant, add </dev/null.";
  const timer = setTimeout(() => notice(text), 500);
  const chunks: Uint8Array[] = [];
  let total = 0;
  for await (const chunk of Bun.stdin.stream()) {
    total += chunk.length;
    if (total > INPUT_LIMIT)
      throw new UsageError(
        `The piped input is over ${size(INPUT_LIMIT)}: save it in the project and name the file instead.`,
      );
    chunks.push(chunk);
  }
  clearTimeout(timer);
  return Buffer.concat(chunks);
}

async function conversationToResume({ args, project, terminal }: Context): Promise<string | undefined> {
  if (args.id) return findConversation(project, args.id).id;
  if (!args.resume && !args.continue) return;
  const recent = conversations(project).slice(0, 9);
  if (!recent.length)
    throw new UsageError("There is no conversation here to go on with: start one without --continue or --resume.");
  if (args.continue || recent.length === 1) return recent[0]?.id;
  if (!terminal.canAsk) throw new UsageError("--resume needs an id here: see `glovebox list`.");
  const { rows } = await import("./list.ts");
  const picked = recent[(await terminal.pick("Resume which?", (width) => rows(project, recent, width))) ?? -1];
  if (!picked) throw new UsageError("No conversation was picked.");
  return picked.id;
}

export async function run(context: Context): Promise<number> {
  const { args, project, settings, terminal, frontend } = context;
  if (settings.confirm && !terminal.canAsk)
    throw new UsageError(
      `--confirm asks before each command, and ${settings.noInput ? "--no-input forbids that" : "there is no terminal to ask on"}: pass --confirm=false, or drop it.`,
    );
  const interactive = !args.task && process.stdin.isTTY;
  if (interactive && !terminal.canAsk)
    throw new UsageError('There is no task, and none can be asked for: glovebox "the task".');
  const id = await conversationToResume(context);
  const forEndpoint = id ? stayingWith(lastEndpoint(project, id), settings) : settings;
  let endpoint = await findEndpoint(forEndpoint);
  if (lacksKey(endpoint) && terminal.canAsk && process.stdin.isTTY)
    endpoint = await (await import("./login.ts")).firstRun(forEndpoint, terminal);
  requireUsable(endpoint);
  const input = process.stdin.isTTY ? undefined : await readPiped(context);
  const text = args.task ?? (input ? textOf(input)?.trim() : "");
  if (text === undefined)
    throw new UsageError('The piped input is not UTF-8 text, so it cannot be the task: glovebox "the task" <FILE.');
  if (!text && !interactive) throw new UsageError('There is no task: glovebox "the task".');

  if (id && !settings.json && (interactive || args.resume))
    (await import("../ui/replay.ts")).replayLastExchange({ id, folder: folderOf(project, id) });
  const interrupts = new Interrupts(terminal);
  const open = (id?: string, using = endpoint) => new Session(project, settings, using, frontend, id);
  if (interactive) return (await import("./chat.ts")).chat(open, id, terminal, interrupts);
  terminal.completeIn(join(project.root, project.start));
  const session = new Session(project, settings, endpoint, endingWithResult(frontend), id);
  try {
    const task = { text, input: args.task ? input : undefined, last: true, piped: !process.stdout.isTTY };
    const { exitCode, waiting } = await interrupts.during((signal) => session.task(task, signal, interrupts));
    if (!settings.json) terminal.sayWaiting(waiting, session.history.id);
    return interrupts.exitCode ?? exitCode;
  } finally {
    await session.close();
  }
}
