// `glovebox prune`: shows the size of all that glovebox keeps, and removes what the user picks.
import { existsSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { hasJournal } from "../changes/apply.ts";
import { forgetAll, sizeOf } from "../changes/undo-log.ts";
import { messageOf, UsageError } from "../common/errors.ts";
import type { Frontend } from "../common/events.ts";
import { isLocked, tryLock } from "../common/locks.ts";
import { fromText } from "../common/paths.ts";
import { count, oneLine, size } from "../common/text.ts";
import { runs } from "../conversation/history.ts";
import { rootOf } from "../conversation/summary.ts";
import { connect, findEngine } from "../sandbox/engine.ts";
import { IN_USE, type Stored, storedOn } from "../sandbox/stored.ts";
import { printJson } from "../ui/json.ts";
import type { Context } from "./context.ts";
import { projectStates } from "./list.ts";

const KINDS: Record<Stored["kind"], { noun: string; cost: string }> = {
  mirrors: { noun: "mirror", cost: "Without its mirror, a folder is copied again by its next run." },
  environments: { noun: "kept environment", cost: "Without its environment, a project starts with nothing installed." },
  images: { noun: "old image", cost: "An image is built again if a run needs it." },
  undo: { noun: "undo log", cost: "Without its undo log, what was applied to a project can no longer be undone." },
};

const bytesIn = (folder: string): number => sizeOf(fromText(folder));
const total = (items: Stored[]): string => size(items.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0));

function undoOf(state: string): Stored {
  const whyItStays = () => {
    if (hasJournal({ state })) return "an apply there is not finished";
    return runs({ state }).some(({ folder }) => isLocked(folder)) ? IN_USE : undefined;
  };
  return {
    kind: "undo",
    id: state.slice(-12, -4),
    about: rootOf(state) ?? basename(state),
    bytes: bytesIn(join(state, "undo")),
    stays: whyItStays(),
    async remove() {
      // Whoever applies or undoes there holds this.
      using alone = tryLock(state);
      if (!alone || whyItStays()) return false;
      forgetAll({ state });
      return true;
    },
  };
}

/** A name is a kind, or the start of an id. */
function named(all: Stored[], name: string): Stored[] {
  if (Object.hasOwn(KINDS, name)) return all.filter(({ kind }) => kind === name);
  const found = all.filter(({ id }) => id.startsWith(name));
  if (found.length === 1) return found;
  if (found.length) throw new UsageError(`Several ids start with ${name}: see \`glovebox prune\`.`);
  throw new UsageError(`No id starts with ${name}: see \`glovebox prune\`, or put a task in quotes.`);
}

function table(items: Stored[]): string[] {
  return [...Map.groupBy(items, ({ kind }) => kind)].flatMap(([kind, items]) => [
    `${kind}: ${total(items)}`,
    ...items.map(({ id, bytes, about, stays }) => {
      const amount = bytes === null ? "?" : size(bytes);
      return `  ${id}  ${amount.padStart(9)}  ${oneLine(about)}${stays ? `  [stays: ${stays}]` : ""}`;
    }),
  ]);
}

/** One question for each kind. Gives nothing if the user leaves off. */
async function pick(items: Stored[], { ask }: Frontend): Promise<Stored[] | undefined> {
  const picked: Stored[] = [];
  for (const [kind, all] of Map.groupBy(items, ({ kind }) => kind)) {
    const { noun, cost } = KINDS[kind];
    const what = `${count(all.length, noun)} (${total(all)})`;
    const answer = await ask({ kind: "remove", what, cost, several: all.length > 1 });
    if (!answer) return;
    if (answer.choice === "yes") picked.push(...all);
    for (const item of answer.choice === "each" ? all : []) {
      const answer = await ask({ kind: "remove", what: `${item.id} (${oneLine(item.about)})`, several: false });
      if (!answer) return;
      if (answer.choice === "yes") picked.push(item);
    }
  }
  return picked;
}

export async function prune({ args, settings, terminal, frontend, notice }: Context): Promise<number> {
  // The setting is about applying changes. What cannot be brought back needs the flag.
  const { yes } = args.flags;
  let exitCode = 0;
  const fail = (text: string): [] => {
    notice(text);
    exitCode = 1;
    return [];
  };
  frontend.emit({ type: "progress", text: "Measuring what glovebox keeps" });
  const needsEngine = !args.words.length || args.words.some((word) => word !== "undo");
  const askEngine = async () => (needsEngine ? storedOn(await connect(findEngine()), settings) : []);
  const onEngine = await askEngine().catch((error) =>
    fail(`What is kept on the engine is left out. ${messageOf(error)}`),
  );
  const states = projectStates();
  const hasUndo = (state: string) => existsSync(join(state, "undo")) && readdirSync(join(state, "undo")).length > 0;
  const all = [...onEngine, ...states.filter(hasUndo).map(undoOf)];
  const items = args.words.length ? [...new Set(args.words.flatMap((name) => named(all, name)))] : all;

  const saved = states.reduce((sum, state) => sum + bytesIn(join(state, "conversations")), 0);
  if (settings.json) for (const item of items) printJson({ type: "stored", ...item });
  else for (const line of [...table(items), `runs and waiting changes: ${size(saved)}  [stay]`]) terminal.print(line);

  const free = items.filter(({ stays }) => !stays);
  if (!free.length) notice("There is nothing to remove.");
  else if (!yes && !terminal.canAsk) notice("Nothing was removed: name kinds or ids, and pass --yes.");
  const removed: Stored[] = [];
  for (const item of yes ? free : ((await pick(free, frontend)) ?? [])) {
    const failure = await item.remove().then((isGone) => (isGone ? undefined : IN_USE), messageOf);
    if (failure) fail(`${item.id} stays: ${failure}`);
    else removed.push(item);
    if (!failure && settings.json) printJson({ type: "removed", kind: item.kind, id: item.id });
  }
  if (removed.length) notice(`Removed ${count(removed.length, "item")}, ${total(removed)}.`);
  return exitCode;
}
