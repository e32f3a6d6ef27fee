// The slash commands that work in every front end.
import type { Change } from "../changes/change.ts";
import { brief } from "../common/text.ts";
import type { Session } from "../conversation/session.ts";
import { Model } from "../model.ts";
import { choose } from "../workspace/choose.ts";
import { usageText } from "./format.ts";
import { parseSlash, type SlashName } from "./slash-line.ts";

export interface Slash {
  /** What may follow: a word in lower case stands for itself, and "…" allows several. */
  hint?: string;
  description: string;
  /** Returns what to tell the user, if anything. */
  run(session: Session, words: string[], signal: AbortSignal): unknown;
}

/** A command on the waiting changes at some paths, or on all. */
export const onWaiting = (
  description: string,
  work: (session: Session, chosen: () => Change[]) => Promise<unknown>,
): Slash => ({
  hint: "[PATH…]",
  description,
  async run(session, paths) {
    if (!session.workspace.waiting.size) return "No changes are waiting in this conversation.";
    await work(session, () => choose(session.workspace, paths));
  },
});

export const SLASH = {
  apply: onWaiting("apply the changes that wait", ({ review }, chosen) => review.apply(chosen, { yes: false })),
  discard: onWaiting("drop the changes that wait", ({ review }, chosen) => review.discard(chosen, { yes: false })),
  undo: {
    description: "take back the last task's applied changes",
    run: async (session) => (await session.review.undo()) || "There is nothing to undo in this conversation.",
  },
  jobs: {
    hint: "[stop]",
    description: "background jobs and their ports",
    async run(session, [word], signal) {
      const { view } = session;
      const { sandbox } = view;
      if (word === "stop") await view.stopJobs();
      const { jobs, ports } = await view.jobs();
      sandbox.ports.forgetDeclined();
      await sandbox.ports.offer(ports, signal);
      const lines = [
        ...jobs.map(({ pids, command, log }) => `pid ${pids[0]}  ${brief(command, 40)}  (log: ${log})`),
        ...ports.map((port) => `port ${port}  ${sandbox.ports.address(port) ?? "in the sandbox only"}`),
      ];
      return lines.join("\n") || "Nothing runs in the background.";
    },
  },
  model: {
    hint: "[NAME]",
    description: "show or change the model",
    run({ conversation, frontend }, [model]) {
      if (model) conversation.useModel(new Model({ ...conversation.model.endpoint, model }, frontend.emit));
      return `The model is ${conversation.model.endpoint.model}.`;
    },
  },
  cost: {
    description: "tokens and dollars so far",
    run: ({ history }) => `This conversation: ${usageText(history.usage)}`,
  },
  compact: {
    description: "shorten the conversation now",
    run: async ({ conversation }, _, signal) =>
      (await conversation.compact(signal)) || "The conversation is as short as it gets.",
  },
} satisfies Partial<Record<SlashName, Slash>>;

/** Words that a command has no use for may be a task, as in "/clear the cache", or a limit that it would ignore. */
function runChecked(name: string, command: Slash, session: Session, words: string[], signal: AbortSignal): unknown {
  const { hint } = command;
  const most = hint?.includes("…") ? Infinity : hint ? 1 : 0;
  const onlyWord = hint?.match(/[a-z]+/)?.[0];
  const fits = words.length <= most && words.every((word) => !onlyWord || word === onlyWord);
  if (fits) return command.run(session, words, signal);
  return `/${name} takes ${hint ? `only ${hint}` : "nothing after it"}. If this is a task, start it with another word.`;
}

/** Runs a line that is a slash command. Returns false for any other, such as a task that starts with a path. */
export async function runSlash(
  commands: Record<string, Slash>,
  session: Session,
  line: string,
  signal: AbortSignal,
): Promise<boolean> {
  const { name, words = [] } = parseSlash(line) ?? {};
  if (!name) return false;
  const command = Object.hasOwn(commands, name) ? commands[name] : undefined;
  const said = command
    ? await Promise.try(runChecked, name, command, session, words, signal).catch((error) => {
        if (!signal.aborted) throw error;
        return "Interrupted.";
      })
    : `There is no command /${name}. There are: /${Object.keys(commands).join(", /")}.`;
  if (typeof said === "string") session.frontend.emit({ type: "notice", text: said });
  return true;
}
