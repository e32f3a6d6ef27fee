// The commands that work on what is saved. They need no engine and no key.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { recover } from "../changes/apply.ts";
import { type Change, EDITED } from "../changes/change.ts";
import { countOf, describe, namesOf } from "../changes/describe.ts";
import { gitFolderOf } from "../changes/git.ts";
import { PATCH_LIMIT, patch } from "../changes/patch.ts";
import { droppedWith, plan } from "../changes/plan.ts";
import { count, size } from "../common/text.ts";
import { findConversation, folderOf, own, runs, type Saved } from "../conversation/history.ts";
import { leaveNotes } from "../conversation/notes.ts";
import type { Terminal } from "../ui/terminal.ts";
import { choose } from "../workspace/choose.ts";
import { Review } from "../workspace/review.ts";
import { undo, undoneNote } from "../workspace/undo.ts";
import { Workspace } from "../workspace/workspace.ts";
import type { Context } from "./context.ts";
import { list, rows } from "./list.ts";

const nobodyToAsk = (command?: string): string => `Nobody can be asked here: pass --yes to ${command} these.`;

export async function showDiff({ project, waiting }: Workspace, changes: Change[], terminal: Terminal): Promise<void> {
  const { held, done } = plan(project, waiting, changes);
  const already = new Set(done);
  const shown = changes.filter((change) => !already.has(change));
  if (process.stdout.isTTY) return terminal.page(describe(project, shown, (change) => ({ held: held.get(change) })));
  const omitted: Change[] = [];
  await pipeline(Readable.from(patch(project, shown, (change) => omitted.push(change))), process.stdout, {
    end: false,
  });
  const notice = (text: string) => terminal.emit({ type: "notice", text });
  if (omitted.length)
    notice(
      `Left out, as a patch holds no move to another shared folder, and no .git, dependency folder or file over ${size(PATCH_LIMIT)}: ${namesOf(project, omitted)}.`,
    );
  const edited = shown.filter((change) => held.get(change) === EDITED && !gitFolderOf(change.path));
  if (edited.length)
    notice(
      `These conflict with the project as it is now, so the patch would fail or overwrite your version: ${namesOf(project, edited)}.`,
    );
}

export async function runSaved(context: Context): Promise<number> {
  const { args, project, notice } = context;
  await recover(project, notice);
  if (args.command === "list") return list(context);
  if (args.command === "log") return (await import("./log.ts")).log(context);
  const hint = args.command === "undo" ? "" : ` Paths go after --, as in \`glovebox ${args.command} -- PATH\`.`;
  const named = args.id ? findConversation(project, args.id, hint) : undefined;
  return args.command === "undo" ? undoLast(context, named) : reviewWaiting(context, named);
}

async function undoLast({ project, settings, frontend, notice }: Context, named?: Saved): Promise<number> {
  const onFound = (id: string) => {
    const [, ...older] = named ? [] : runs(project);
    const saved = older.find((run) => run.id === id);
    if (saved) notice(`The last changes came from an older conversation: ${rows(project, [saved])[0]}`);
  };
  const outcome = await undo(project, frontend, { yes: settings.yes, conversation: named?.id, onFound });
  if (!outcome) notice("There is nothing to undo.");
  else if (!outcome.answer) notice(nobodyToAsk("undo"));
  else if (outcome.applied.length) leaveNotes(folderOf(project, outcome.conversation), [undoneNote(project, outcome)]);
  if (outcome?.isPartial) return 4;
  return outcome && !outcome.answer ? 1 : 0;
}

/** `diff`, `apply` and `discard`. */
async function reviewWaiting(
  { args, project, settings, terminal, frontend, notice }: Context,
  named?: Saved,
): Promise<number> {
  const { command, paths, flags } = args;
  const recent = named ? [named] : runs(project);
  const candidates = recent.filter(({ folder }) => named || existsSync(join(folder, "waiting.json")));
  const [saved, ...others] = candidates;
  using _lock = saved && command !== "diff" ? own(saved) : undefined;
  const workspace = saved && new Workspace(project, saved.folder);
  if (!saved || !workspace?.waiting.size) {
    notice("No changes are waiting.");
    return 0;
  }
  if (saved !== recent[0])
    notice(
      `Nothing waits from the last conversation. These changes are from an older one: ${rows(project, [saved])[0]}`,
    );
  if (others.length)
    notice(
      `This is conversation ${saved.id}. ${count(others.length, "older one")} also waiting: see \`glovebox list\`.`,
    );
  const chosen = choose(workspace, paths);
  const changes = command === "discard" ? droppedWith(project, workspace.waiting, chosen) : chosen;
  if (command === "diff") return showDiff(workspace, changes, terminal).then(() => 0);
  const review = new Review(workspace, saved.id, settings, frontend, (note) => leaveNotes(saved.folder, [note]));
  // The setting is about applying changes. What cannot be brought back needs the flag.
  const yes = command === "apply" ? settings.yes : !!flags.yes;
  if (command === "discard") await review.discard(() => chosen, { yes });
  else if (!(await review.apply(() => changes, { yes }))) return 1;
  const left = changes.filter(({ path }) => workspace.waiting.get(path));
  if (left.length && !yes && !terminal.canAsk) notice(nobodyToAsk(command));
  if (left.length) frontend.emit({ type: "outcome", outcome: "waiting", count: countOf(left) });
  return left.length ? 4 : 0;
}
