// Offers to take back the last task, and says what had to stay.
import { type Change, isFolder } from "../changes/change.ts";
import { countOf, namesOf } from "../changes/describe.ts";
import { gitFolderOf } from "../changes/git.ts";
import type { PathMap } from "../changes/path-map.ts";
import { holdDependents } from "../changes/plan.ts";
import type { Project } from "../changes/project.ts";
import { reversalOf } from "../changes/undo.ts";
import { forget, lastTask } from "../changes/undo-log.ts";
import type { Frontend, Question } from "../common/events.ts";
import { toText } from "../common/paths.ts";
import { count, some } from "../common/text.ts";
import { NEEDS_YES, offer, type Verdict } from "./offer.ts";

const GIVE_UP: Question = {
  kind: "remove",
  what: "its undo record",
  cost: "Nothing of that task can be undone as things are. Without its record, the next undo takes the task before it.",
  several: false,
};

interface Options {
  yes: boolean;
  conversation?: string;
  /** Is told whose task it is, before anything is shown. */
  onFound?: (conversation: string) => void;
}

/** Takes back the last task's applied changes, of any conversation unless one is named. */
export async function undo(
  project: Project,
  frontend: Frontend,
  { yes, conversation, onFound }: Options,
): Promise<(Verdict & { conversation: string; isPartial?: boolean }) | undefined> {
  const task = lastTask(project, conversation);
  if (!task[0]) return;
  onFound?.(task[0].conversation);
  const { changes, left, isStale } = reversalOf(project, task);
  const recheck = () => {
    if (isStale()) throw new Error("Nothing was undone: the repository has just changed. Undo again.");
  };
  const chosen = changes.all();
  const verdict = await offer(project, frontend, { all: changes, chosen, yes, recheck });
  const outcome = { ...verdict, conversation: task[0].conversation };
  // A file that was only rewritten gets its time back along with other changes, and never alone.
  const rewritten = chosen.filter(({ incidental }) => incidental);
  const needless = new Set([...verdict.done, ...rewritten]);
  const nothingToAsk = new Set([...needless, ...verdict.held.keys(), ...verdict.spared]).size === chosen.length;
  if (verdict.answer?.choice !== "yes" && !nothingToAsk) return outcome;

  const again = onlyUnconfirmed(project, changes, verdict.held);
  const stays = new Map([...verdict.held, ...left].filter(([change]) => !again.has(change)));
  const tell = (text: string) => frontend.emit({ type: "notice", text });
  for (const [reason, group] of Map.groupBy(left.keys(), (change) => left.get(change))
    .entries()
    .take(5))
    tell(`Not undone: ${namesOf(project, group)}: ${reason}.`);
  const partial = { ...outcome, answer: { choice: "yes" } as const, isPartial: stays.size + again.size > 0 };
  const isUnasked = stays.size && !yes && verdict.answer?.choice !== "yes";
  if (isUnasked && (await frontend.ask(GIVE_UP))?.choice !== "yes") {
    tell("Nothing was undone. Undo again once things are as the task left them.");
    return partial;
  }
  forget(project, task, { left: [...stays.keys()], again: [...again.keys()] });
  if (needless.size === chosen.length && !stays.size)
    tell("Nothing of that task is left to undo. Undo again to take back the task before it.");
  if (stays.size)
    tell(`Left ${count(countOf([...stays.keys()]), "change")} alone.${whereKept(project, [...stays.keys()])}`);
  if (again.size) tell(`To undo ${namesOf(project, [...again.keys()])} too, undo again and answer the question.`);
  return partial;
}

/** What was held for want of an explicit yes can still be undone later. */
function onlyUnconfirmed(project: Project, changes: PathMap<Change>, held: Map<Change, string>): Map<Change, string> {
  const unconfirmed = new Map([...held].filter(([, reason]) => reason.startsWith(NEEDS_YES)));
  holdDependents(project, changes, unconfirmed);
  return unconfirmed;
}

function whereKept(project: Project, changes: Change[]): string {
  const places = changes.flatMap((change) => {
    const file = project.keptVersion(change);
    const isOfUse = file && !change.blocked && !isFolder(change.after) && !gitFolderOf(change.path);
    return isOfUse ? `${project.name(change.path)} is at ${toText(file)}` : [];
  });
  return places.length ? ` The earlier version of ${some(places, 3)}.` : "";
}

export const undoneNote = (project: Project, { applied }: Verdict): string =>
  `The user undid a task's changes to ${namesOf(project, applied)}.`;
