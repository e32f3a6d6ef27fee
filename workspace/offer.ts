// Shows a set of changes, asks, and applies what was shown.

import { apply, exclusively } from "../changes/apply.ts";
import { type Change, removesFolder } from "../changes/change.ts";
import { countOf, describe, namesOf } from "../changes/describe.ts";
import { gitFolderOf } from "../changes/git.ts";
import type { PathMap } from "../changes/path-map.ts";
import { OpenedFolders } from "../changes/permissions.ts";
import { DECLINED, type Plan, plan, withNeeds } from "../changes/plan.ts";
import type { Project } from "../changes/project.ts";
import { displacedBytes, keptBytes, nextTime, type Origin, UNDO_LIMIT } from "../changes/undo-log.ts";
import type { Answer, Frontend } from "../common/events.ts";
import { size, some } from "../common/text.ts";
import { flagger, type IsShared, inUseFlagger } from "./flags.ts";
import { declinedIn, pickedInVain, split } from "./pick.ts";

/** Someone who removes this much may be after the space. */
const LARGE = 100 * 2 ** 20;

export const NEEDS_YES = "it needs an explicit yes";

export interface Offer {
  all: PathMap<Change>;
  chosen: Change[];
  /** Do not ask. What needs an explicit yes then waits. */
  yes: boolean;
  /** The user has said yes to all of this task's changes: ask only where one needs an explicit yes. */
  trusted?: boolean;
  /** Absent for an undo. */
  origin?: Pick<Origin, "conversation" | "task">;
  /** A link to any other path needs an explicit yes. */
  isShared?: IsShared;
  midTask?: boolean;
  /** Is called once nothing else can write, and throws if the changes no longer hold. */
  recheck?(): void;
  signal?: AbortSignal;
}

export type Verdict = Omit<Plan, "ready"> & {
  answer?: Answer;
  applied: Change[];
  /** What the user did not pick, and what cannot go without it. */
  leftOut?: Change[];
};

export async function offer(project: Project, frontend: Frontend, wanted: Offer): Promise<Verdict> {
  const { all, chosen, yes, trusted, origin, midTask, signal } = wanted;
  const tell = (text: string) => frontend.emit({ type: "notice", text });
  const carryOut = ({ ready, ...rest }: Plan, keep: Pick<Origin, "bytes" | "lost">): Verdict => {
    const kept = rest.spared.filter((change) => removesFolder(change) && !gitFolderOf(change.path));
    if (kept.length) tell(`Kept ${namesOf(project, kept)}: on the host it holds files that the sandbox did not see.`);
    if (!ready.length) return { ...rest, applied: [] };
    const applied = apply(project, ready, tell, origin && { ...origin, ...keep, time: nextTime(project) });
    frontend.emit({ type: "outcome", outcome: origin ? "applied" : "undone", count: countOf(ready) });
    const removed = keep.bytes < LARGE ? 0 : displacedBytes(ready.filter(({ after }) => !after));
    if (removed >= LARGE)
      tell(
        `The ${size(removed)} that was removed is not free yet: undo keeps it for ${UNDO_LIMIT.days} days. To free it now, run \`glovebox prune undo\`.`,
      );
    return { ...rest, applied, answer: { choice: "yes" } };
  };
  const locked = async (work: () => Verdict) => {
    using opened = new OpenedFolders(chosen);
    return await exclusively(project, [...withNeeds(project, all, chosen).keys()], tell, () => {
      wanted.recheck?.();
      const verdict = work();
      opened.leave(verdict.applied);
      return verdict;
    });
  };
  if (yes) {
    return locked(() => {
      const { shown, keep } = show(project, frontend, wanted);
      return carryOut(shown, keep);
    });
  }

  const { shown, keep, files, flagged } = show(project, frontend, wanted);
  if (!shown.ready.length) return carryOut(shown, keep);
  const answer: Answer | undefined =
    trusted && !flagged
      ? { choice: "yes" }
      : await frontend.ask({ kind: origin ? "apply" : "undo", files, midTask }, signal);
  if (!answer || !["yes", "all", "pick"].includes(answer.choice))
    return { held: shown.held, done: [], spared: [], applied: [], answer };
  return locked(() => {
    // The project may have changed while the question stood.
    const now = plan(project, all, chosen, (change) => shown.held.get(change));
    const late = [...now.held].filter(([change]) => !shown.held.has(change));
    if (late.length)
      tell(`Left alone: ${some(late.map(([{ path }, reason]) => `${project.name(path)} (${reason})`))}.`);
    if (answer.choice !== "pick") return { ...carryOut(now, keep), answer };

    const isDeclined = declinedIn(project, files, answer.picked);
    const part = plan(
      project,
      all,
      chosen,
      (change) => now.held.get(change) ?? (isDeclined(change) ? DECLINED : undefined),
    );
    const { kept, leftOut } = split(now, part);
    const tied = pickedInVain(project, answer.picked, leftOut);
    if (tied.length) tell(`Left out too: ${some(tied)}.`);
    return { ...carryOut(kept, keep), answer, leftOut: [...leftOut.keys()] };
  });
}

function show(project: Project, { emit }: Frontend, { all, chosen, yes, origin, isShared = () => false }: Offer) {
  using _opened = new OpenedFolders(chosen);
  const first = plan(project, all, chosen);
  const flagOf = origin ? flagger(project, first.ready, isShared) : inUseFlagger();
  const flags = new Map(first.ready.map((change) => [change.path, flagOf(change)]));
  const bytes = origin ? displacedBytes(first.ready) : 0;
  const total = bytes && origin ? bytes + keptBytes(project, origin.task) : 0;
  const tooLarge =
    total > UNDO_LIMIT.bytes
      ? `too large to undo: with it the task replaces ${size(total)}, and undo keeps ${size(UNDO_LIMIT.bytes)}`
      : undefined;
  const needsYes = ({ path }: Change) => {
    const why = tooLarge ?? flags.get(path);
    return why && `${NEEDS_YES} (${why})`;
  };
  const flagged = first.ready.some(needsYes);
  const shown = yes && flagged ? plan(project, all, chosen, needsYes) : first;

  const remarks = (change: Change) => ({ flag: flags.get(change.path), held: shown.held.get(change) });
  const files = describe(project, [...shown.ready, ...shown.held.keys()], remarks);
  if (files.length) emit({ type: "changes", files });
  if (tooLarge) emit({ type: "notice", text: `This is ${tooLarge}.` });
  return { shown, keep: tooLarge ? { bytes: 0, lost: true } : { bytes }, files, flagged };
}
