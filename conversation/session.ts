// One conversation, with its parts wired together. Every front end drives one of these.
import { rmSync } from "node:fs";
import { type Parts, runTask } from "../agent.ts";
import { countOf } from "../changes/describe.ts";
import type { Project } from "../changes/project.ts";
import type { Ending, Frontend, Result } from "../common/events.ts";
import { newId, realKeys } from "../common/text.ts";
import { knownKeys } from "../config/keys.ts";
import type { Endpoint } from "../config/providers.ts";
import type { Settings } from "../config/settings.ts";
import { Model } from "../model.ts";
import { type Command, type CommandResult, note } from "../tools.ts";
import { grantsFor, openView } from "../workspace/open.ts";
import { Review } from "../workspace/review.ts";
import type { View } from "../workspace/view.ts";
import { Workspace } from "../workspace/workspace.ts";
import { Check } from "./check.ts";
import { LONGEST_TIMEOUT, runCommand, type ShellParts } from "./command.ts";
import { Composer, type Pending, type Task } from "./composer.ts";
import { Conversation } from "./conversation.ts";
import { History, lastActive, noUsage, own } from "./history.ts";
import { Budget, LoopDetector } from "./limits.ts";
import { leaveNotes } from "./notes.ts";
import { startFolder } from "./prompt.ts";
import { Recorder } from "./recorder.ts";
import { Turns } from "./turns.ts";
import { withUnsignedNotice } from "./unsigned.ts";

/** The result of a call that a crash or an error has left without one. */
const STOPPED = note("glovebox was stopped here. This command may not have run or finished.");

export class Session {
  readonly history: History;
  readonly frontend: Recorder;
  readonly workspace: Workspace;
  readonly conversation: Conversation;
  readonly review: Review;
  readonly view: View;
  readonly #turns: Turns;
  readonly #composer: Composer;
  readonly #lock: Disposable;
  readonly #check?: Check;
  readonly #pending: Pending = { notes: [], images: [] };

  /** With an `id`, goes on with that saved conversation. */
  constructor(
    readonly project: Project,
    private readonly settings: Settings,
    endpoint: Endpoint,
    shownTo: Frontend,
    id?: string,
  ) {
    const history = new History(project, id);
    const workspace = new Workspace(project, history.folder, settings);
    const { secrets } = workspace;
    const keys = realKeys([endpoint.key, ...knownKeys()]);
    for (const key of keys) secrets.redactor.add(key, "API key");
    const frontend = new Recorder(project, history.id, shownTo, secrets.redactor.redact);
    this.history = history;
    this.workspace = workspace;
    this.frontend = frontend;

    const pending = this.#pending;
    const tellModel = (note: string) => void pending.notes.push(note);
    const reviewer = withUnsignedNotice(frontend, (args) => project.git(args));
    if (settings.check) this.#check = new Check(settings.check, startFolder(workspace), settings.timeout);
    this.review = new Review(workspace, history.id, this.#check?.holding(settings) ?? settings, reviewer, tellModel);

    this.view = openView(workspace, settings, grantsFor(settings, history), frontend, tellModel);
    this.#lock = own(history);
    this.#turns = new Turns(history.id, this.view, this.review, settings, frontend);
    this.#composer = new Composer({ history, view: this.view, settings, pending, keys, notice: this.#notice });

    const { emit } = frontend;
    const summariser = settings.summaryModel
      ? new Model({ ...endpoint, model: settings.summaryModel, effort: undefined }, emit)
      : undefined;
    const options = { contextWindow: settings.contextWindow, summariser, secrets, onSent: () => this.prepare() };
    this.conversation = new Conversation(history, new Model(endpoint, emit), options, emit);

    history.closeCalls(STOPPED);
    if (project.empty && !workspace.shares.added.length)
      this.#notice("In your home folder or above it, the workspace starts empty. The model asks for what it needs.");
  }

  /** Gets the sandbox ready in the background. */
  prepare(): void {
    this.#turns.prepare();
  }

  async task(task: Task, interrupt: AbortSignal): Promise<Result> {
    const { history, conversation, frontend } = this;
    const usage = noUsage();
    conversation.usage = usage;
    const budget = new Budget(this.settings, usage);
    this.#check?.reset();
    frontend.emit({ type: "task", conversation: history.id, text: this.redact(task.text) });
    const work = async (signal: AbortSignal) => {
      await this.#composer.addTask(task, this.#check?.rule);
      return runTask(this.#loopParts(budget, signal), signal).finally(() => history.closeCalls(STOPPED));
    };
    const ending = await this.#turns.run(work, interrupt, task);
    const result: Result = {
      type: "result",
      ...ending,
      conversation: history.id,
      steps: budget.steps,
      applied: countOf(this.review.applied),
      waiting: this.waiting,
      usage,
      check: this.#check?.result,
      exitCode: { done: this.#waitingCode, failed: 1, limit: 3, interrupted: 130 }[ending.status],
    };
    frontend.emit(result);
    return result;
  }

  /** The user's own command, under the same approval. The model hears of it with the next task. */
  async shell(command: string, interrupt: AbortSignal): Promise<void> {
    const { notes, images } = this.#pending;
    const work = async (signal: AbortSignal): Promise<Ending> => {
      this.history.useModel(this.conversation.model);
      // The result takes all pending notes, and these are not about this command.
      const earlier = notes.splice(0);
      const call = { id: newId(), command, timeout: LONGEST_TIMEOUT };
      const result = await this.#run(call, signal, { ...this.settings, confirm: false });
      notes.push(...earlier, `The user ran \`${command}\`:\n${result.content}`);
      images.push(...(result.images ?? []));
      return { status: "done", answer: "" };
    };
    const ending = await this.#turns.run(work, interrupt);
    if (ending.status === "failed") this.#notice(ending.reason);
  }

  get waiting(): number {
    return countOf(this.workspace.waiting.all());
  }

  /** The exit status of a chat that was not interrupted. */
  get doneCode(): number {
    if (this.#turns.hasLostWork) return 1;
    return this.#waitingCode || (this.#check?.passed === false ? 1 : 0);
  }

  /** For the end of a chat: the report, and the offer to keep installs. A `last` task does both by itself. */
  finish(signal: AbortSignal): Promise<void> {
    return this.#turns.finish(signal);
  }

  async close(): Promise<void> {
    using _lock = this.#lock;
    using _recorder = this.frontend;
    const { folder } = this.history;
    await this.view.stopJobs().finally(() => this.view.close());
    if (lastActive(folder)) leaveNotes(folder, this.#pending.notes.map(this.workspace.secrets.redactor.redact));
    else rmSync(folder, { recursive: true, force: true });
  }

  /** For what the user types, which may hold a secret that no survey has found yet. */
  redact(text: string): string {
    return this.workspace.secrets.redact(text);
  }

  #loopParts(budget: Budget, signal: AbortSignal): Parts {
    const { conversation, frontend } = this;
    return {
      conversation,
      bash: (command) => {
        this.#check?.reset();
        return this.#run(command, signal, this.settings);
      },
      check: async () => {
        const failure = await this.#check?.run(this.#shellParts, signal);
        return failure && this.#composer.forModel(failure);
      },
      steering: async () => {
        const text = frontend.steering().join("\n");
        if (!text) return false;
        frontend.record({ type: "said", text: this.redact(text) });
        await this.#composer.addSteering(text);
        return true;
      },
      ask: frontend.ask,
      budget,
      loops: new LoopDetector(),
    };
  }

  async #run(command: Command, signal: AbortSignal, settings: Settings): Promise<CommandResult> {
    const result = await runCommand(this.#shellParts, settings, command, signal);
    return { ...result, content: this.#composer.forModel(result.content) };
  }

  get #shellParts(): ShellParts {
    const { view, review, frontend, workspace } = this;
    return { view, review, frontend, redact: workspace.secrets.redactor.redact, notes: this.#pending.notes };
  }

  get #waitingCode(): number {
    return this.workspace.waiting.size && !this.settings.scratch ? 4 : 0;
  }

  readonly #notice = (text: string): void => this.frontend.emit({ type: "notice", text });
}
