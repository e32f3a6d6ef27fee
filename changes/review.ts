// When changes are offered, and what the model is told of their fate.

import { messageOf } from "../common/errors.ts";
import type { Frontend } from "../common/events.ts";
import { parentOf } from "../common/paths.ts";
import { newId, some } from "../common/text.ts";
import { hasTreeName, isCache } from "../common/trees.ts";
import { byPath, type Change, isFolder, makesFolder } from "./change.ts";
import { countOf, describe, namesOf, readable } from "./describe.ts";
import { gitFolderOf } from "./git.ts";
import { offer } from "./offer.ts";
import { withNeeds } from "./plan.ts";
import type { Earlier } from "./waiting.ts";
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
  #task = "";
  /** Changes that have been offered at the end of a task, and are not offered unasked again. */
  readonly #offered = new WeakSet<Change>();
  readonly #mentioned = new Set<string>();

  constructor(
    private readonly workspace: Workspace,
    private readonly conversation: string,
    private readonly policy: Policy,
    private readonly frontend: Frontend,
    private readonly tellModel: (note: string) => void,
  ) {
    this.beginTask();
  }

  beginTask(): void {
    this.applied = [];
    this.#atStart = new Map();
    this.#task = newId();
    this.workspace.contested.clear();
  }

  /** Notes changes that no question follows. */
  note(earlier: Earlier): Change[] {
    for (const [path, change] of earlier) this.#atStart.getOrInsert(path, change);
    return [...earlier.keys()].flatMap((path) => this.workspace.waiting.get(path) ?? []);
  }

  async afterCommand(earlier: Earlier, signal: AbortSignal): Promise<void> {
    const changes = this.note(earlier);
    const deferred = this.#deferred(changes);
    const pressing = changes.filter((change) => !deferred.has(change.path));
    if (pressing.length && (this.policy.review || this.policy.scratch || signal.aborted)) {
      this.frontend.emit({ type: "changes", files: describe(this.workspace.project, pressing, () => ({})) });
    } else if (pressing.length) await this.#offer(pressing, earlier, { yes: this.policy.yes, midTask: true, signal });
    if (earlier.size) this.workspace.waiting.sweep(this.#atStart);
  }

  /** `complete`: the task was not cut short, so what it deferred may be offered. */
  async afterTask(complete: boolean, signal: AbortSignal): Promise<void> {
    const { waiting, trees } = this.workspace;
    const changes = waiting.all().filter((change) => !change.open && !this.#offered.has(change));
    if (changes.length && complete && !this.policy.scratch) {
      // A no takes back the task's changes, but for those that were held earlier and are not shown again.
      const unshown = waiting.all().filter((change) => this.#offered.has(change) && this.#atStart.has(change.path));
      const onNo = new Map(this.#atStart);
      for (const { path } of withNeeds(waiting, unshown).keys()) onNo.delete(path);
      await this.#offer(changes, onNo, { yes: this.policy.yes, signal });
      for (const change of changes) this.#offered.add(change);
    }
    waiting.sweep(new Map());
    const installed = [...trees].filter((path) => !isCache(path) && !this.#mentioned.has(path));
    for (const path of installed) this.#mentioned.add(path);
    const text = `What was written in ${some(installed.map((path) => `${readable(path)}/`))} stays in the sandbox: install or build again on the host to have it there.`;
    if (installed.length) this.frontend.emit({ type: "notice", text });
  }

  /** The user asks to apply waiting changes. A no leaves them waiting. Returns false if applying failed. */
  async apply(changes: Change[], yes: boolean): Promise<boolean> {
    const worked = await this.#offer(changes, undefined, { yes });
    this.workspace.waiting.sweep(new Map());
    return worked;
  }

  async discard(changes: Change[], yes: boolean): Promise<void> {
    const files = describe(this.workspace.project, changes, () => ({}));
    this.frontend.emit({ type: "changes", files });
    if (!yes && (await this.frontend.ask({ kind: "discard", files }))?.choice !== "yes") return;
    this.#takeBack(new Map(changes.map(({ path }) => [path, undefined])), "The user discarded");
    this.workspace.waiting.sweep(new Map());
  }

  /** Changes that wait for the end of the task: what git ignores, whole trees, and files still being written. */
  #deferred(changes: Change[]): Set<string> {
    const { project, waiting, hiding } = this.workspace;
    const candidates = project.entry(".git") ? changes.filter(({ path }) => !gitFolderOf(path)) : [];
    // "./" keeps a leading colon from being read as pathspec magic. Without the index, git's time does not grow with it.
    const names = candidates.map(({ path, before, after }) => `./${path}${isFolder(after ?? before) ? "/" : ""}\0`);
    const matched = names.length
      ? project.git(["check-ignore", "--no-index", "-z", "--stdin"], { input: names.join("") }).split("\0")
      : [];
    const ignored = matched.map((name) => name.slice(2).replace(/\/$/, ""));
    const deferred = new Set(ignored.filter((path) => path && !hiding.isTracked(path)));
    for (const change of changes.toSorted(byPath).reverse()) {
      const { path, before, after, open } = change;
      const children = makesFolder(change) ? waiting.children(path) : [];
      const holdsOnlyDeferred = children.length > 0 && children.every((child) => deferred.has(child));
      if (open || (before?.kind === "tree" && !after) || holdsOnlyDeferred) deferred.add(path);
    }
    return deferred;
  }

  async #offer(
    chosen: Change[],
    onNo: Earlier | undefined,
    how: { yes: boolean; midTask?: boolean; signal?: AbortSignal },
  ): Promise<boolean> {
    const { workspace, frontend, conversation } = this;
    const origin = { conversation, task: this.#task };
    const outcome = await offer(workspace.project, frontend, { all: workspace.waiting, chosen, origin, ...how }).catch(
      (error) => {
        frontend.emit({ type: "notice", text: `${messageOf(error)} The changes keep waiting.` });
        this.tellModel(`${messageOf(error)} The changes are still in /workspace.`);
      },
    );
    // Where nobody was asked, offering them again at the end of the task would only repeat what was shown.
    if (how.yes || (!outcome?.answer && !how.signal?.aborted)) for (const change of chosen) this.#offered.add(change);
    if (!outcome) return false;
    const { answer, applied, held, done, spared } = outcome;
    if (answer?.choice === "no" && onNo) {
      // A file that a job is writing was not part of the question, and stays unless its folder goes.
      const shown = [...onNo].filter(([path]) => !workspace.waiting.get(path)?.open || onNo.has(parentOf(path)));
      this.#takeBack(new Map(shown), "The user declined", answer.reason);
      return true;
    }
    if (applied.length) workspace.applied(applied);
    const settled = [...done, ...spared];
    if (settled.length) workspace.restore(new Map(settled.map(({ path }) => [path, undefined])));
    for (const { path } of [...applied, ...settled]) this.#atStart.delete(path);
    this.applied = this.applied.concat(applied);
    if (spared.length) this.tellModel(`${namesOf(spared)} stays: on the host it holds files that you cannot see.`);
    for (const [reason, changes] of Map.groupBy(held.keys(), (change) => held.get(change) ?? "")
      .entries()
      .take(5)) {
      this.tellModel(
        `Not applied, and left waiting for the user: ${namesOf(changes)}: ${reason}. /workspace shows your version. Do not work around this.`,
      );
    }
    return true;
  }

  #takeBack(earlier: Earlier, who: string, reason?: string): void {
    const changes = [...earlier.keys()].flatMap((path) => this.workspace.waiting.get(path) ?? []);
    this.workspace.restore(earlier);
    if (!changes.length) return;
    this.frontend.emit({ type: "outcome", outcome: "discarded", count: countOf(changes) });
    const advice = reason ? `They said: ${reason}` : "Do not make them again unless asked.";
    this.tellModel(`${who} the changes to ${namesOf(changes)}, so they are gone from /workspace. ${advice}`);
    // The files come back with their old times, which a build tool takes for no change.
    const built = [...this.workspace.trees].filter((path) => !hasTreeName(path)).map(readable);
    if (built.length)
      this.tellModel(`Touch those files before you build: ${some(built)} may hold what was made from them.`);
  }
}
