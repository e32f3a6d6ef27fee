// Shows a set of changes, asks, and applies what was shown.
import type { Answer, Frontend } from "../events.ts";
import { count, size, some } from "../text.ts";
import { apply, exclusively } from "./apply.ts";
import type { Change, PathMap } from "./change.ts";
import { countOf, describe, readable } from "./describe.ts";
import { flagger } from "./flags.ts";
import { type Plan, plan } from "./plan.ts";
import type { Project } from "./project.ts";
import { displacedBytes, lastTask, nextTime, type Origin, UNDO_LIMIT } from "./undo-log.ts";

export interface Offer {
  all: PathMap<Change>;
  chosen: Change[];
  /** Do not ask. What needs an explicit yes then waits. */
  yes: boolean;
  /** Absent for an undo. */
  origin?: Pick<Origin, "conversation" | "task">;
  midTask?: boolean;
  signal?: AbortSignal;
}

export type Outcome = Omit<Plan, "ready"> & { answer?: Answer; applied: Change[] };

export async function offer(
  project: Project,
  { emit, ask }: Frontend,
  { all, chosen, yes, origin, midTask, signal }: Offer,
): Promise<Outcome> {
  const tell = (text: string) => emit({ type: "notice", text });
  const first = plan(project, all, chosen);
  const flagOf = origin ? flagger(project, first.ready) : () => undefined;
  const flags = new Map(
    first.ready.flatMap((change) => [flagOf(change) ?? []].flat().map((flag) => [change.path, flag])),
  );
  const bytes = origin ? displacedBytes(project, first.ready) : 0;
  const tooLarge =
    bytes > UNDO_LIMIT.bytes
      ? `too large to undo: it replaces ${size(bytes)}, and undo keeps ${size(UNDO_LIMIT.bytes)}`
      : undefined;
  const needsYes = ({ path }: Change) =>
    tooLarge || flags.has(path) ? `it needs an explicit yes (${tooLarge ?? flags.get(path)})` : undefined;
  const shown = yes && (tooLarge || flags.size) ? plan(project, all, chosen, needsYes) : first;

  const remarks = (change: Change) => ({ flag: flags.get(change.path), held: shown.held.get(change) });
  const files = describe(project, [...shown.ready, ...shown.held.keys()], remarks);
  if (files.length) emit({ type: "changes", files });
  if (tooLarge) tell(`This is ${tooLarge}.`);
  if (!shown.ready.length) return { ...shown, applied: [] };
  const answer: Answer | undefined = yes
    ? { choice: "yes" }
    : await ask({ kind: origin ? "apply" : "undo", files, midTask }, signal);
  if (answer?.choice !== "yes") return { held: shown.held, done: [], spared: [], applied: [], answer };

  return exclusively(project, tell, () => {
    // The project may have changed while the question stood. Under --yes, applying checks each path once more anyway.
    const heldBefore = (change: Change) => shown.held.get(change);
    const { ready, ...rest } = yes ? shown : plan(project, all, chosen, heldBefore);
    const late = [...rest.held].filter(([change]) => !shown.held.has(change));
    if (late.length) tell(`Left alone: ${some(late.map(([{ path }, reason]) => `${readable(path)} (${reason})`))}.`);
    if (rest.spared.length)
      tell(
        `Kept ${some(rest.spared.map(({ path }) => `${readable(path)}/`))}: on the host it holds files that the sandbox did not see.`,
      );
    const applied = ready.length ? apply(project, ready, origin && { ...origin, bytes, time: nextTime(project) }) : [];
    if (ready.length) emit({ type: "outcome", outcome: origin ? "applied" : "undone", count: countOf(ready) });
    return { ...rest, answer, applied };
  });
}

/** Takes back the last task's applied changes, of any conversation unless one is named. */
export async function undo(
  project: Project,
  frontend: Frontend,
  yes: boolean,
  conversation?: string,
): Promise<Outcome | undefined> {
  const last = lastTask(project, conversation);
  if (!last) return;
  const chosen = Array.from(last.changes.entries(), ([, change]) => change);
  const outcome = await offer(project, frontend, { all: last.changes, chosen, yes });
  const nothingToAsk = outcome.held.size + outcome.done.length + outcome.spared.length === chosen.length;
  if (outcome.answer?.choice !== "yes" && !nothingToAsk) return outcome;
  const left = [...outcome.held.keys()];
  const kept = last.forget(left).map(({ path, file }) => `${readable(path)} is at ${file}`);
  if (left.length)
    frontend.emit({
      type: "notice",
      text: `Left ${count(countOf(left), "later edit")} alone.${kept.length ? ` The earlier version of ${some(kept, 3)}.` : ""}`,
    });
  return { ...outcome, answer: { choice: "yes" } };
}
