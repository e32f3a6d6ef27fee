// A turn is one task, or one command of the user's own. This is what happens in the workspace before and after it.
import { recover } from "../changes/apply.ts";
import { messageOf } from "../common/errors.ts";
import type { Ending } from "../common/events.ts";
import { brief, some } from "../common/text.ts";
import type { Settings } from "../config/settings.ts";
import { type Findings, offerToKeep, reportOf, stopAndInspect } from "../workspace/report.ts";
import type { Review } from "../workspace/review.ts";
import type { View } from "../workspace/view.ts";
import type { Recorder } from "./recorder.ts";

const NOT_KEPT = "Not all the installs could be kept.";

export class Turns {
  hasLostWork = false;
  /** Ends the current turn if the sandbox cannot start. */
  #broken = new AbortController();

  constructor(
    private readonly conversationId: string,
    private readonly view: View,
    private readonly review: Review,
    private readonly settings: Settings,
    private readonly frontend: Recorder,
  ) {}

  /** Gets the sandbox ready in the background. If that fails, so does the turn. */
  prepare(): void {
    const broken = this.#broken;
    this.view.prepare().catch((error) => broken.abort(error));
  }

  /** After the `last` turn, background jobs are stopped and the user may keep what was installed. */
  async run(
    work: (signal: AbortSignal) => Promise<Ending>,
    interrupt: AbortSignal,
    { last }: { last?: boolean } = {},
  ): Promise<Ending> {
    const { view } = this;
    const { sandbox } = view;
    const ending = await this.#attempt(work, interrupt);
    if (last && ending.status === "done") await this.#beforeStoppingJobs(interrupt);
    const found = last ? await this.#inspect() : undefined;
    await view.collectFromJobs("all");
    if (sandbox.busy) await sandbox.ports.offer((await view.jobs()).ports, interrupt);
    sandbox.gate.during(undefined);
    await this.review.afterTask(interrupt);
    const isKept = await this.#reportAndKeep(found, interrupt);
    this.frontend.recordHosts(sandbox.gate.traffic.list());

    const lost = view.workspace.losses.take() ?? (isKept ? undefined : NOT_KEPT);
    if (lost) this.hasLostWork = true;
    if (interrupt.aborted) return { status: "interrupted" };
    return lost && ending.status === "done" ? { status: "failed", reason: lost } : ending;
  }

  /** For the end of a chat, where no turn was known to be the last. */
  async finish(signal: AbortSignal): Promise<void> {
    const found = await this.#inspect();
    if (!(await this.#reportAndKeep(found, signal))) this.hasLostWork = true;
  }

  async #attempt(work: (signal: AbortSignal) => Promise<Ending>, interrupt: AbortSignal): Promise<Ending> {
    const { view } = this;
    this.#broken = new AbortController();
    const signal = AbortSignal.any([interrupt, this.#broken.signal]);
    this.review.beginTask();
    view.sandbox.gate.during(signal);
    try {
      await recover(view.workspace.project, this.#notice);
      await view.collectFromJobs("small");
      view.beginTask();
      const ending = await work(signal);
      // A sandbox that cannot start is reported even if the model never needed it.
      await view.idle(signal);
      signal.throwIfAborted();
      return ending;
    } catch (error) {
      if (interrupt.aborted) return { status: "interrupted" };
      return { status: "failed", reason: messageOf(signal.reason ?? error) };
    }
  }

  /** A server that the user can reach runs until they are done with it. Other jobs are only named. */
  async #beforeStoppingJobs(signal: AbortSignal): Promise<void> {
    const { ports } = this.view.sandbox;
    const running = await this.view.jobs();
    if (!running.jobs.length) return;
    await ports.offer(running.ports, signal);
    if (signal.aborted) return;
    const addresses = running.ports.flatMap((port) => ports.address(port) ?? []);
    if (addresses.length && (await this.frontend.ask({ kind: "stop", addresses }, signal))) return;
    const commands = running.jobs.map(({ command }) => `\`${brief(command, 40)}\``);
    this.#notice(
      `Stopping what still runs in the sandbox: ${some(commands, 3)}. Jobs live on only at the prompt, which \`glovebox --continue\` opens.`,
    );
  }

  /** Stops all jobs. A sandbox that ran no command has nothing to keep, and is not looked into. */
  async #inspect(): Promise<Findings | undefined> {
    return this.view.sandbox.hasRun || this.settings.scratch ? stopAndInspect(this.view) : undefined;
  }

  /** Returns false if installs were to be kept, and could not be. */
  async #reportAndKeep(found: Findings | undefined, signal: AbortSignal): Promise<boolean> {
    const { view, settings, frontend } = this;
    if (found && settings.scratch) frontend.emit(reportOf(this.conversationId, view.workspace, view, found));
    return !found || signal.aborted || offerToKeep(view, found, settings, frontend, signal);
  }

  readonly #notice = (text: string): void => this.frontend.emit({ type: "notice", text });
}
