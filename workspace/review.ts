// When changes are offered, and what the model is told of their fate.
import { type Change, isDependencies, isFolder, makesFolder, removesFolder, sourcesOf } from "../changes/change.ts";
import { isCache } from "../changes/dependencies.ts";
import { countOf, describe, namesOf } from "../changes/describe.ts";
import { GitIsBusy } from "../changes/git-locks.ts";
import { droppedWith, withNeeds } from "../changes/plan.ts";
import type { Earlier } from "../changes/trees.ts";
import { messageOf } from "../common/errors.ts";
import type { Frontend } from "../common/events.ts";
import { byPath, fromText, nameOf, parentOf, toText, within } from "../common/paths.ts";
import { newId, some } from "../common/text.ts";
import { type Offer, offer } from "./offer.ts";
import { takenBackWith } from "./pick.ts";
import { undo, undoneNote } from "./undo.ts";
import type { Workspace } from "./workspace.ts";

export interface Policy {
  yes: boolean;
  review: boolean;
  scratch: boolean;
}

export class Review {
  /** Changes applied during this task. */
  applied: Change[] = [];
  /** What waited when the task began, at each path that it has touched since. */
  #atStart: Earlier = new Map();
  #task = newId();
  /** An answer that holds for the rest of this task. */
  #standing?: "all" | "later";
  /** Changes that have been offered at the end of a task, and are not offered unasked again. */
  #offered = new WeakSet<Change>();
  readonly #mentioned = new Set<string>();

  constructor(
    private readonly workspace: Workspace,
    private readonly conversation: string,
    private readonly policy: Policy,
    private readonly frontend: Frontend,
    private readonly tellModel: (note: string) => void,
  ) {}

  beginTask(): void {
    this.applied = [];
    this.#atStart = new Map();
    this.#task = newId();
    this.#standing = undefined;
  }

  afterCommand(signal: AbortSignal): Promise<void> {
    const { queue, waiting, project } = this.workspace;
    return queue.run(async () => {
      const earlier = this.#takeTouched();
      if (!earlier.size) return;
      const changes = [...earlier.keys()].flatMap((path) => waiting.get(path) ?? []);
      const deferred = this.#deferred(changes);
      const pressing = changes.filter((change) => !deferred.has(change.path) && !change.incidental);
      const atTheEnd = this.policy.review || this.#standing === "later";
      if (pressing.length && (atTheEnd || this.policy.scratch || signal.aborted)) {
        this.frontend.emit({ type: "changes", files: describe(project, pressing, () => ({})) });
      } else if (pressing.length) await this.#offer(pressing, earlier, { ...this.#consent(), midTask: true, signal });
      this.#sweep();
    });
  }

  /** Offers what the task deferred, unless the signal has cut it short. */
  async afterTask(signal: AbortSignal): Promise<void> {
    const finish = async () => {
      await this.#offerTheRest(signal);
      this.#atStart.clear();
      this.#sweep();
    };
    // A sandbox that is still starting has changed nothing, and an interrupted task need not wait for it.
    if (!signal.aborted) await this.workspace.queue.run(finish);
    await this.#offerInstalls(signal);
    this.#mentionInstalls();
  }

  /** The user asks to apply waiting changes. A no leaves them waiting. Returns false if applying failed. */
  apply(choose: () => Change[], { yes }: { yes: boolean }): Promise<boolean> {
    return this.workspace.queue.run(async () => {
      this.#takeTouched();
      const worked = await this.#offer(choose(), undefined, { yes });
      this.#sweep();
      return worked;
    });
  }

  discard(choose: () => Change[], { yes }: { yes: boolean }): Promise<void> {
    return this.workspace.queue.run(async () => {
      const changes = droppedWith(this.workspace.project, this.workspace.waiting, choose());
      const files = describe(this.workspace.project, changes, () => ({}));
      this.frontend.emit({ type: "changes", files });
      if (!yes && (await this.frontend.ask({ kind: "discard", files }))?.choice !== "yes") return;
      this.#takeTouched();
      for (const { path } of changes) this.#atStart.delete(path);
      this.#takeBack(new Map(changes.map(({ path }) => [path, undefined])), "The user discarded");
      this.#sweep();
    });
  }

  /** Takes back this conversation's last task. Returns whether there was anything to undo. */
  undo(): Promise<boolean> {
    const { queue, project } = this.workspace;
    return queue.run(async () => {
      const outcome = await undo(project, this.frontend, { yes: false, conversation: this.conversation });
      if (outcome?.applied.length) this.tellModel(undoneNote(project, outcome));
      return !!outcome;
    });
  }

  #consent(): Pick<Offer, "yes" | "trusted"> {
    return { yes: this.policy.yes, trusted: this.#standing === "all" };
  }

  #takeTouched(): Earlier {
    const earlier = this.workspace.trees.takeTouched();
    for (const [path, change] of earlier) {
      this.#atStart.getOrInsert(path, change);
      // Others may have been held back only with a change that is now gone.
      const wasHeld = this.policy.yes && change && this.#offered.has(change);
      if (wasHeld && !this.workspace.waiting.get(path)) this.#offered = new WeakSet();
    }
    return earlier;
  }

  /** A no may yet bring back what waited at the start, so its contents are kept. */
  #sweep(): void {
    this.workspace.waiting.sweep(this.#atStart.values());
  }

  async #offerTheRest(signal: AbortSignal): Promise<void> {
    const { project, waiting } = this.workspace;
    this.#takeTouched();
    const inUse = this.#withTheirFolders(waiting.all(), ({ path }) => this.workspace.openFiles.has(path));
    const changes = waiting.all().filter((change) => !inUse.has(change.path) && !this.#offered.has(change));
    if (!changes.length || this.policy.scratch) return;
    // A no takes back the task's changes, but for those that were held earlier and are not shown again.
    const unshown = waiting.all().filter((change) => this.#offered.has(change) && this.#atStart.has(change.path));
    const onNo = new Map(this.#atStart);
    for (const { path } of withNeeds(project, waiting, unshown).keys()) onNo.delete(path);
    await this.#offer(changes, onNo, { ...this.#consent(), signal });
    for (const change of changes) this.#offered.add(change);
  }

  async #offerInstalls(signal: AbortSignal): Promise<void> {
    const { installed, project } = this.workspace;
    if (!installed.size || !this.applied.length) return;
    const { installsFor, offerInstall } = await import("./install.ts");
    const applied = this.applied.map(({ path }) => toText(path));
    for (const install of installsFor([...installed].map(toText), applied)) {
      const folder = fromText(install.folder);
      const where = folder === project.path ? "the project" : project.name(folder);
      if (signal.aborted || !(await offerInstall(install, where, this.frontend, signal))) continue;
      this.tellModel(`The user ran \`${install.command}\` on their machine.`);
      for (const path of installed)
        if (within(path, folder) && nameOf(path) === install.fills) this.#mentioned.add(path);
    }
  }

  #mentionInstalls(): void {
    const { installed, project, trees } = this.workspace;
    const unmentioned = [...installed].filter((path) => !isCache(path) && !this.#mentioned.has(path));
    if (!unmentioned.length) return;
    // A no may have taken away the folder that held it.
    const { view } = trees.decide();
    const fresh = unmentioned.filter((path) => (view.has(path) ? view : trees.view).get(path));
    for (const path of fresh) this.#mentioned.add(path);
    const names = some(fresh.map((path) => `${project.name(path)}/`));
    const text = `What was written in ${names} stays in the sandbox. If you need it, install or build on your machine too.`;
    if (fresh.length) this.frontend.emit({ type: "notice", text });
  }

  /** Changes that wait for the end of the task: what git ignores, files still being written, and dependency folders. */
  #deferred(changes: Change[]): Set<string> {
    const { project, waiting, openFiles } = this.workspace;
    const ignored = project.ignored(
      changes.map(({ path, before, after }) => path + (isFolder(after ?? before) ? "/" : "")),
    );
    const moved = sourcesOf(waiting.all());
    const removesDependencies = ({ path, before, after }: Change) =>
      isDependencies(before) && !after && !moved.has(path);
    return this.#withTheirFolders(
      changes,
      (change) => ignored.has(change.path) || openFiles.has(change.path) || removesDependencies(change),
    );
  }

  /** The paths that `waits` picks, with the folders that would come or go only for them. */
  #withTheirFolders(changes: Change[], waits: (change: Change) => boolean): Set<string> {
    const { waiting, openFiles } = this.workspace;
    // A file that was moved keeps its old name while it is open, or the user would have neither.
    const open = [...openFiles].flatMap((path) => waiting.get(path) ?? []);
    const oldNames = open.flatMap(({ metadataFrom, isCopy }) => (isCopy ? [] : (metadataFrom ?? [])));
    const picked = new Set([...openFiles, ...oldNames]);
    const foldersInUse = new Set(openFiles.values().map(parentOf));
    for (const change of changes.toSorted(byPath).reverse()) {
      const children = waiting.children(change.path);
      const isPicked = (path: string) => picked.has(path) || [waiting.get(path)].some((child) => child && waits(child));
      const holdsAny = children.length > 0 || foldersInUse.has(change.path);
      const comesForThem = makesFolder(change) && holdsAny && children.every(isPicked);
      const goesWithThem = removesFolder(change) && !change.after && children.some(isPicked);
      if (waits(change) || comesForThem || goesWithThem) picked.add(change.path);
    }
    return picked;
  }

  async #offer(
    chosen: Change[],
    onNo: Earlier | undefined,
    how: Pick<Offer, "yes" | "trusted" | "midTask" | "signal">,
  ): Promise<boolean> {
    const { workspace, frontend, conversation } = this;
    const { project, waiting, trees } = workspace;
    const isShared = (path: string) => !!workspace.shares.of(path);
    const origin = { conversation, task: this.#task };
    let isWorthRetrying = false;
    const outcome = await offer(project, frontend, { all: waiting, chosen, origin, isShared, ...how }).catch(
      (error) => {
        isWorthRetrying = error instanceof GitIsBusy;
        frontend.emit({ type: "notice", text: `${messageOf(error)} The changes keep waiting.` });
        this.tellModel(`${messageOf(error)} The changes are still in the sandbox.`);
      },
    );
    if (isWorthRetrying) return false;
    // Where nobody was asked, offering them again at the end of the task would only repeat what was shown.
    if (how.yes || (!outcome?.answer && !how.signal?.aborted)) for (const change of chosen) this.#offered.add(change);
    if (!outcome) return false;
    const { answer, applied, held, done, spared, leftOut = [] } = outcome;
    if (how.midTask && (answer?.choice === "all" || answer?.choice === "later")) this.#standing = answer.choice;
    if (answer?.choice === "no" && onNo) {
      // A file that a job is writing was not part of the question, and stays unless its folder goes.
      const shown = [...onNo].filter(([path]) => !workspace.openFiles.has(path) || onNo.has(parentOf(path)));
      this.#takeBack(new Map(shown), "The user declined", answer.reason);
      return true;
    }
    if (applied.length) workspace.applied(applied);
    if (!onNo && done.length >= chosen.length && !applied.length)
      frontend.emit({ type: "notice", text: "Your files have these changes already." });
    const settled = [...done, ...spared];
    if (settled.length) trees.restore(new Map(settled.map(({ path }) => [path, undefined])));
    for (const { path } of [...applied, ...settled]) this.#atStart.delete(path);
    this.applied = this.applied.concat(applied);
    if (leftOut.length) this.#leaveOut(leftOut, onNo);
    if (spared.length)
      this.tellModel(
        `${namesOf(project, spared.filter(removesFolder))} stays: on the host it holds files that you cannot see.`,
      );
    const byReason = Map.groupBy(held.keys(), (change) => held.get(change) ?? "");
    for (const [reason, changes] of byReason.entries().take(5)) {
      this.tellModel(
        `Not applied, and left waiting for the user: ${namesOf(project, changes)}: ${reason}. The sandbox shows your version. Do not work around this.`,
      );
    }
    return true;
  }

  /** What was not picked fares as it would after a no. */
  #leaveOut(changes: Change[], onNo: Earlier | undefined): void {
    if (!onNo) {
      this.tellModel(`The user applied some changes, and left waiting: ${namesOf(this.workspace.project, changes)}.`);
      return;
    }
    const earlier = takenBackWith(this.workspace.project, this.workspace.waiting, changes, onNo);
    this.#takeBack(earlier, "The user went file by file, and declined");
  }

  #takeBack(earlier: Earlier, who: string, reason?: string): void {
    const { project, waiting, trees } = this.workspace;
    const changes = [...earlier.keys()].flatMap((path) => waiting.get(path) ?? []);
    trees.restore(earlier);
    if (!changes.length) return;
    this.frontend.emit({ type: "outcome", outcome: "discarded", count: countOf(changes) });
    const advice = reason ? `They said: ${reason}` : "Do not make them again unless asked.";
    this.tellModel(`${who} the changes to ${namesOf(project, changes)}, so they are gone from the sandbox. ${advice}`);
  }
}
