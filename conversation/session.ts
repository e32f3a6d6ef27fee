// One conversation, with its parts wired together. Every front end drives one of these.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { runTask } from "../agent.ts";
import { recover } from "../changes/apply.ts";
import { countOf, namesOf } from "../changes/describe.ts";
import type { Project } from "../changes/project.ts";
import { messageOf } from "../common/errors.ts";
import type { Ending, Frontend, Result } from "../common/events.ts";
import type { Image } from "../common/message.ts";
import { newId, realKeys } from "../common/text.ts";
import { knownKeys } from "../config/keys.ts";
import type { Endpoint } from "../config/providers.ts";
import { alwaysAllow, type Settings } from "../config/settings.ts";
import { Model } from "../model.ts";
import { type Command, type CommandResult, NOT_RUN, note } from "../tools.ts";
import { openView } from "../workspace/open.ts";
import { type Findings, offerToKeep, reportOf, stopAndInspect } from "../workspace/report.ts";
import { Review } from "../workspace/review.ts";
import { describeShares } from "../workspace/sharing.ts";
import type { View } from "../workspace/view.ts";
import { Workspace } from "../workspace/workspace.ts";
import { type Attachment, userMessage } from "./attachments.ts";
import { Check } from "./check.ts";
import { LONGEST_TIMEOUT, runCommand, type ShellParts } from "./command.ts";
import { Context } from "./context.ts";
import { Conversation } from "./conversation.ts";
import { History, lastActive, noUsage, own } from "./history.ts";
import { attachInput } from "./input.ts";
import { seeOffJobs } from "./jobs.ts";
import { Budget, LoopDetector } from "./limits.ts";
import { explainMarks } from "./marks.ts";
import { type FromEditor, Mentions } from "./mentions.ts";
import { leaveNotes, takeNotes } from "./notes.ts";
import { changeOfReader, systemPrompt, today } from "./prompt.ts";
import { Recorder } from "./recorder.ts";
import { withUnsignedNotice } from "./unsigned.ts";

const NOT_KEPT = "The installs could not be kept.";

export interface Task {
  text: string;
  fromEditor?: FromEditor[];
  input?: Buffer;
  /** No task follows, so background jobs end with this one. */
  last?: boolean;
  /** The answer goes to a pipe or a file. */
  piped?: boolean;
}

export class Session {
  readonly history: History;
  readonly frontend: Recorder;
  readonly workspace: Workspace;
  readonly conversation: Conversation;
  readonly review: Review;
  readonly view: View;
  readonly context: Context;
  readonly mentions: Mentions;
  readonly #lock: Disposable;
  readonly #check?: Check;
  /** For the model, with the next message that it gets. */
  readonly #notes: string[] = [];
  /** From the user's own commands, for the next task. */
  readonly #images: Image[] = [];
  readonly #keys: string[];
  #resumed: boolean;
  #hasLostWork = false;
  #broken = new AbortController();

  /** With an `id`, goes on with that saved conversation. */
  constructor(
    readonly project: Project,
    private readonly settings: Settings,
    endpoint: Endpoint,
    shownTo: Frontend,
    id?: string,
  ) {
    const tellModel = (note: string) => void this.#notes.push(note);
    const history = new History(project, id);
    this.history = history;
    const frontend = new Recorder(project, history.id, shownTo, this.#redactKnown);
    this.frontend = frontend;
    const { emit } = frontend;
    this.workspace = new Workspace(project, history.folder, settings);
    this.#keys = realKeys([endpoint.key, ...knownKeys()]);
    for (const key of this.#keys) this.workspace.secrets.redactor.add(key, "API key");
    this.context = new Context(project, this.workspace, this.#notice);
    this.mentions = new Mentions(this.workspace, this.#notice);
    const reviewer = withUnsignedNotice(frontend, (args) => project.git(args));
    const folder = join(this.context.root, project.start);
    this.#check = settings.check ? new Check(settings.check, folder, settings.timeout) : undefined;
    const policy = this.#check?.holding(settings) ?? settings;
    this.review = new Review(this.workspace, history.id, policy, reviewer, tellModel);

    const hosts = [...settings.allowHost, ...history.hosts];
    const remember = (host: string, always: boolean) => {
      hosts.push(host);
      if (always) alwaysAllow(host);
      else history.add({ host });
    };
    this.view = openView(
      this.workspace,
      settings,
      { network: settings.allowNetwork, hosts, remember },
      frontend,
      tellModel,
    );
    this.#lock = own(history);
    const summariser = settings.summaryModel
      ? new Model({ ...endpoint, model: settings.summaryModel, effort: undefined }, emit)
      : undefined;
    const { secrets } = this.workspace;
    const options = { contextWindow: settings.contextWindow, summariser, secrets, onSent: () => this.prepare() };
    this.conversation = new Conversation(history, new Model(endpoint, emit), options, emit);

    if (project.empty && !this.workspace.shares.added.length)
      this.#notice("In your home folder or above it, the workspace starts empty. The model asks for what it needs.");
    this.#resumed = history.messages.length > 0;
    history.closeCalls(note("glovebox was stopped here. This command may not have run or finished."));
  }

  /** Gets the sandbox ready in the background. If that fails, so does the task. */
  prepare(): void {
    const broken = this.#broken;
    this.view.prepare().catch((error) => broken.abort(error));
  }

  task(task: Task, signal: AbortSignal): Promise<Result> {
    const { text, last, piped } = task;
    const { history, conversation } = this;
    conversation.usage = noUsage();
    const budget = new Budget(this.settings, conversation.usage);
    const check = this.#check;
    check?.reset();
    return this.#turn(text, budget, !!last, signal, async (signal) => {
      const rules = check ? [this.redact(check.rule)] : [];
      const notes = [...this.#news(), ...changeOfReader(history.messages, piped), ...rules].map(note);
      const parts = [...notes, ...this.#images.splice(0), this.redact(text), ...(await this.#attachments(task))];
      if (!history.messages.length)
        conversation.add({
          role: "system",
          content: this.#forModel(
            systemPrompt(this.context, {
              ...this.settings,
              loopback: this.view.sandbox.gate.routes.loopback,
              toolchains: this.workspace.toolchains,
              piped,
            }),
          ),
        });
      history.add({ message: userMessage(parts, this.#forModel), task: this.redact(text) });
      return runTask(
        {
          conversation,
          bash: (command) => {
            check?.reset();
            return this.#run(command, signal);
          },
          check: () => this.#runCheck(signal),
          steering: () => this.#steering(),
          ask: this.frontend.ask,
          budget,
          loops: new LoopDetector(),
        },
        signal,
      );
    });
  }

  /** The user's own command, under the same approval. The model hears of it with the next task. */
  async shell(command: string, signal: AbortSignal): Promise<void> {
    const budget = new Budget(this.settings, noUsage());
    await this.#turn(undefined, budget, false, signal, async (signal) => {
      this.history.useModel(this.conversation.model);
      const earlier = this.#notes.splice(0);
      const { content, images = [] } = await this.#run({ id: newId(), command, timeout: LONGEST_TIMEOUT }, signal, {
        ...this.settings,
        confirm: false,
      });
      this.#notes.push(...earlier, `The user ran \`${command}\`:\n${content}`);
      this.#images.push(...images);
      return { status: "done", answer: "" };
    });
  }

  get waiting(): number {
    return countOf(this.workspace.waiting.all());
  }

  /** The exit status, if all else went well. */
  get doneCode(): number {
    if (this.#hasLostWork) return 1;
    return this.#waitingCode || (this.#check?.passed === false ? 1 : 0);
  }

  get #waitingCode(): number {
    return this.workspace.waiting.size && !this.settings.scratch ? 4 : 0;
  }

  /** For the end of a chat. A single task ends with the same by itself. */
  async finish(signal: AbortSignal): Promise<void> {
    const found = await this.#inspect();
    if (!(await this.#reportAndKeep(found, signal))) this.#hasLostWork = true;
  }

  async close(): Promise<void> {
    using _lock = this.#lock;
    using _recorder = this.frontend;
    const { history } = this;
    await this.view.stopJobs().finally(() => this.view.close());
    if (!lastActive(history.folder)) rmSync(history.folder, { recursive: true });
    else leaveNotes(history.folder, this.#notes.map(this.#redactKnown));
  }

  /** Stops all jobs. A sandbox that ran no command has nothing to keep, and is not looked into. */
  async #inspect(): Promise<Findings | undefined> {
    return this.view.sandbox.hasRun || this.settings.scratch ? stopAndInspect(this.view) : undefined;
  }

  /** Returns false if installs were to be kept, and could not be. */
  async #reportAndKeep(found: Findings | undefined, signal: AbortSignal): Promise<boolean> {
    const { view, settings, frontend } = this;
    if (found && settings.scratch) frontend.emit(reportOf(this.history.id, this.workspace, view, found));
    return !found || signal.aborted || offerToKeep(view, found, settings, frontend, signal);
  }

  async #steering(): Promise<boolean> {
    const text = this.frontend.steering().join("\n");
    if (!text) return false;
    const said = this.redact(text);
    this.frontend.record({ type: "said", text: said });
    const message = userMessage([said, ...(await this.mentions.in(text))], this.#forModel);
    this.history.closeCalls(note("Not run, as the user has spoken since. Read that first."));
    this.history.add({ message, said });
    return true;
  }

  async #attachments({ text, fromEditor = [], input }: Task): Promise<Attachment[]> {
    const { mentions, history, settings } = this;
    const { redact } = this;
    const options = { folder: history.folder, cap: settings.maxOutput, redact, keys: this.#keys, notice: this.#notice };
    const piped = input?.length ? await attachInput(input, options) : [];
    const sent = await Promise.all(fromEditor.map((item) => mentions.fromEditor(item)));
    return [...(await mentions.in(text)), ...new Set(sent.flat()), ...piped];
  }

  /** All that the model has yet to be told when a task begins. */
  #news(): string[] {
    const notes = new Set([...takeNotes(this.history.folder), ...this.#notes.splice(0)]);
    if (this.#resumed) {
      this.#resumed = false;
      const waiting = namesOf(this.project, this.workspace.waiting.all());
      notes.add(
        `It is now ${today()}. The container is new: installs that were not kept, background jobs, /tmp and shell variables are gone. You start in ${join(this.context.root, this.project.start)}.${waiting && ` Your waiting changes are back in it: ${waiting}.`}`,
      );
      const { added } = this.workspace.shares;
      if (added.length) notes.add(`Shared: ${describeShares(this.workspace, added)}.`);
      const { root } = this.context;
      if (!this.history.messages[0]?.content?.includes(`at ${root}.`))
        notes.add(`The project is now at ${root}, the same path as on the user's machine. Its old path is gone.`);
    }
    return [...notes];
  }

  /** What surrounds a task and a command of the user's alike. */
  async #turn(
    text: string | undefined,
    budget: Budget,
    last: boolean,
    interrupt: AbortSignal,
    work: (signal: AbortSignal) => Promise<Ending>,
  ): Promise<Result> {
    const { view, review, history, frontend } = this;
    const { sandbox } = view;
    this.#broken = new AbortController();
    const signal = AbortSignal.any([interrupt, this.#broken.signal]);
    if (text !== undefined) frontend.emit({ type: "task", conversation: history.id, text: this.redact(text) });
    review.beginTask();
    sandbox.gate.during(signal);
    let ending: Ending;
    try {
      await recover(this.project, this.#notice);
      await view.collectFromJobs("small");
      view.beginTask();
      ending = await work(signal);
      // A sandbox that cannot start is reported even if the model never needed it.
      await view.idle(signal);
      signal.throwIfAborted();
    } catch (error) {
      ending = interrupt.aborted
        ? { status: "interrupted" }
        : { status: "failed", reason: messageOf(signal.reason ?? error) };
      history.closeCalls(NOT_RUN);
    }
    if (last && ending.status === "done") await seeOffJobs(view, frontend, interrupt);
    const found = last ? await this.#inspect() : undefined;
    await view.collectFromJobs("all");
    if (sandbox.busy) await sandbox.ports.offer((await view.jobs()).ports, interrupt);
    sandbox.gate.during(undefined);
    await review.afterTask(interrupt);
    const isKept = await this.#reportAndKeep(found, interrupt);
    const lost = this.workspace.losses.take() ?? (isKept ? undefined : NOT_KEPT);
    this.#hasLostWork ||= !!lost;
    if (lost && ending.status === "done") ending = { status: "failed", reason: lost };
    if (interrupt.aborted) ending = { status: "interrupted" };

    const { usage } = this.conversation;
    const { waiting } = this;
    const exitCode = { done: this.#waitingCode, failed: 1, limit: 3, interrupted: 130 }[ending.status];
    const result: Result = {
      type: "result",
      ...ending,
      conversation: history.id,
      steps: budget.steps,
      applied: countOf(review.applied),
      waiting,
      usage,
      check: this.#check?.result,
      exitCode,
    };
    frontend.recordHosts(sandbox.gate.traffic.list());
    if (text !== undefined) frontend.emit(result);
    else if (ending.status === "failed") this.#notice(ending.reason);
    return result;
  }

  async #run(command: Command, signal: AbortSignal, settings: Settings = this.settings): Promise<CommandResult> {
    const result = await runCommand(this.#shellParts, settings, command, signal);
    return { ...result, content: this.#forModel(result.content) };
  }

  async #runCheck(signal: AbortSignal): Promise<string | undefined> {
    const failure = await this.#check?.run(this.#shellParts, signal);
    return failure && this.#forModel(failure);
  }

  get #shellParts(): ShellParts {
    const { view, review, frontend } = this;
    return { view, review, frontend, redact: this.#redactKnown, notes: this.#notes };
  }

  /** For what the user types, which may hold a secret that no survey has found yet. */
  readonly redact = (text: string): string => this.workspace.secrets.redact(text);

  readonly #redactKnown = (text: string): string => this.workspace.secrets.redactor.redact(text);

  /** The last step for all that is said to the model. */
  readonly #forModel = (text: string): string =>
    explainMarks(this.#redactKnown(text), this.history.messages, this.#notice);

  readonly #notice = (text: string): void => this.frontend.emit({ type: "notice", text });
}
