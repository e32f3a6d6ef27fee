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
import { note } from "../tools.ts";
import { grantsFor, openView } from "../workspace/open.ts";
import { Review } from "../workspace/review.ts";
import type { View } from "../workspace/view.ts";
import { Workspace } from "../workspace/workspace.ts";
import { Attachments } from "./attachments.ts";
import { Check, keptCheck } from "./check.ts";
import { LONGEST_TIMEOUT, Shell } from "./command.ts";
import { Composer, type Task } from "./composer.ts";
import { Conversation } from "./conversation.ts";
import { folderOf, History, lastActive, noUsage, own } from "./history.ts";
import { Budget, LoopDetector } from "./limits.ts";
import { leaveNotes } from "./notes.ts";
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
  readonly #shell: Shell;
  readonly #check?: Check;
  /** What the model has yet to be told. */
  readonly #notes: string[] = [];
  readonly #held: Disposable;

  /** With an `id`, goes on with that saved conversation. */
  constructor(
    readonly project: Project,
    private readonly settings: Settings,
    endpoint: Endpoint,
    shownTo: Frontend,
    id = newId(),
  ) {
    const folder = folderOf(project, id);
    // The lock comes before any reading, or a run that is just ending could still add to what was read.
    using held = new DisposableStack();
    held.use(own({ id, folder }));
    held.defer(() => void (lastActive(folder) || rmSync(folder, { recursive: true, force: true })));
    const history = new History(project, id);
    const workspace = new Workspace(project, folder, settings);
    const { secrets } = workspace;
    const keys = realKeys([endpoint.key, ...knownKeys()]);
    for (const key of keys) secrets.redactor.add(key, "API key");
    const frontend = held.use(new Recorder(project, id, shownTo, secrets.redactor.redact));
    this.history = history;
    this.workspace = workspace;
    this.frontend = frontend;

    const tellModel = (note: string) => void this.#notes.push(note);
    const check = settings.check ?? keptCheck(history, this.#notice);
    if (check) this.#check = new Check(check, history, workspace);
    const reviewer = withUnsignedNotice(frontend, (args) => project.git(args));
    this.review = new Review(workspace, id, this.#check?.holding(settings) ?? settings, reviewer, tellModel);
    this.view = openView(workspace, settings, grantsFor(settings, history), frontend, tellModel);
    this.#shell = new Shell(this.view, this.review, settings, frontend);
    this.#turns = new Turns(id, this.view, this.review, settings, frontend);

    const attachments = new Attachments(workspace, keys, this.#notice);
    this.#composer = new Composer(history, this.view, settings, attachments, this.#notes, this.#notice);
    const options = { secrets, onSent: () => this.prepare() };
    this.conversation = new Conversation(history, new Model(endpoint, frontend.emit), options, frontend.emit);

    history.closeCalls(STOPPED);
    if (project.empty && !workspace.shares.added.length)
      this.#notice("In your home folder or above it, the workspace starts empty. The model asks for what it needs.");
    this.#held = held.move();
  }

  /** Gets the sandbox ready in the background. */
  prepare(): void {
    this.#turns.prepare();
  }

  /** `leaving` gets an exit status once the process is told to go, as by SIGTERM. The result then has that one. */
  async task(task: Task, interrupt: AbortSignal, leaving?: { exitCode?: number }): Promise<Result> {
    const { history, conversation, frontend } = this;
    const usage = noUsage();
    conversation.usage = usage;
    const budget = new Budget(this.settings, usage);
    frontend.emit({ type: "task", conversation: history.id, text: this.redact(task.text) });
    this.#check?.reset();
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
      check: this.#check && { command: this.#check.command, passed: !!this.#check.passed },
      exitCode: leaving?.exitCode ?? { done: this.#waitingCode, failed: 1, limit: 3, interrupted: 130 }[ending.status],
    };
    frontend.emit(result);
    return result;
  }

  /** The user's own command, under the same approval. The model hears of it with the next task. */
  async shell(command: string, interrupt: AbortSignal): Promise<void> {
    const work = async (signal: AbortSignal): Promise<Ending> => {
      this.history.useModel(this.conversation.model.endpoint);
      const call = { id: newId(), command, timeout: LONGEST_TIMEOUT };
      await this.#composer.noteCommand(command, () => this.#shell.run(call, signal));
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
    using _held = this.#held;
    await this.view.stopJobs().finally(() => this.view.close());
    leaveNotes(this.history.folder, this.#notes.map(this.workspace.secrets.redactor.redact));
  }

  /** For what the user types, which may hold a secret that no survey has found yet. */
  redact(text: string): string {
    return this.workspace.secrets.redact(text);
  }

  #loopParts(budget: Budget, signal: AbortSignal): Parts {
    const { conversation, frontend, settings } = this;
    return {
      conversation,
      bash: async (command) => {
        this.#check?.reset();
        const { content, images } = await this.#shell.run(command, signal, { confirm: settings.confirm });
        return { content: this.#composer.withNotes(content), images };
      },
      check: async () => {
        const failure = await this.#check?.run(this.#shell, settings.timeout, signal);
        return failure && this.#composer.withNotes(failure);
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

  get #waitingCode(): number {
    return this.workspace.waiting.size && !this.settings.scratch ? 4 : 0;
  }

  readonly #notice = (text: string): void => this.frontend.emit({ type: "notice", text });
}
