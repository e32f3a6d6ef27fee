// `glovebox exec` and `glovebox shell`: the user's own command in the sandbox, with no model.
import { constants } from "node:os";
import { recover } from "../changes/apply.ts";
import { countOf } from "../changes/describe.ts";
import type { Project } from "../changes/project.ts";
import { Queue, unlessAborted } from "../common/async.ts";
import { messageOf } from "../common/errors.ts";
import type { Ending, Event, Frontend } from "../common/events.ts";
import { fromText } from "../common/paths.ts";
import { newId, realKeys, size, some } from "../common/text.ts";
import { knownKeys } from "../config/keys.ts";
import type { Settings } from "../config/settings.ts";
import { folderOf, noUsage, own } from "../conversation/history.ts";
import { Recorder } from "../conversation/recorder.ts";
import { SCRATCH } from "../sandbox/guest/protocol.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import type { Terminal } from "../ui/terminal.ts";
import { grantsFor, openView } from "../workspace/open.ts";
import { offerToKeep, reportOf, stopAndInspect } from "../workspace/report.ts";
import { Review } from "../workspace/review.ts";
import { quoted } from "../workspace/tool-setup.ts";
import type { View } from "../workspace/view.ts";
import { Workspace } from "../workspace/workspace.ts";
import type { Args } from "./args.ts";
import { type Divert, Streams } from "./streams.ts";

/** As timeout(1) has it. */
const TIMED_OUT = 124;
/** How long a command has to end once glovebox has been told to go. */
const GRACE_MS = 5000;
/** These are set for a model, which has no terminal. */
const UNATTENDED = ["PAGER", "GIT_EDITOR", "GIT_TERMINAL_PROMPT", "DEBIAN_FRONTEND"];
/** The command's output speaks for itself, so a terminal is not shown these. */
const FRAME: Event["type"][] = ["task", "command", "exit", "result"];

/** Shell code. A terminal that the image has no description of, such as xterm-kitty, can pass for an xterm. */
function terminalSetup({ variables }: Settings): string {
  const { TERM = "xterm", COLORTERM } = { ...process.env, ...variables };
  const isKnown = 'compgen -G "/usr/*/terminfo/*/$TERM" >/dev/null || compgen -G "/lib/terminfo/*/$TERM" >/dev/null';
  const lines = [
    `unset ${UNATTENDED.filter((name) => !(name in variables)).join(" ")}`,
    `export HISTFILE=${SCRATCH}/history`,
    `export TERM=${quoted(TERM)}`,
    `${isKnown} || TERM=xterm-256color`,
    COLORTERM ? `export COLORTERM=${quoted(COLORTERM)}` : "",
  ];
  return fromText(`${lines.join("\n")}\n`);
}

const shown = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : quoted(word));

/** One word is a line for the shell, and none asks for the shell itself. */
function commandOf(words: string[]): { argv: string[]; text: string } {
  const [line] = words;
  if (line === undefined) return { argv: ["bash"], text: "bash" };
  return words.length > 1
    ? { argv: words, text: words.map(shown).join(" ") }
    : { argv: ["bash", "-c", "--", line], text: line };
}

class Exec implements AsyncDisposable {
  readonly #id = newId();
  readonly #recorder: Recorder;
  readonly #workspace: Workspace;
  readonly #review: Review;
  readonly #view: View;
  readonly #lock: Disposable;
  /** Ends glovebox's own waits and questions. */
  readonly #leaving = new AbortController();
  readonly #turns = new Queue();
  /** While the command runs, or its output is still coming. */
  #streams?: Streams;
  /** What glovebox has to say would garble a program that draws on the terminal, so it waits for the end. */
  readonly #heldBack: Event[] = [];
  #signal?: NodeJS.Signals;
  /** A sandbox that is still starting may have more to say after the result. */
  #isOver = false;

  constructor(
    private readonly project: Project,
    private readonly settings: Settings,
    private readonly terminal: Terminal,
    frontend: Frontend,
  ) {
    const id = this.#id;
    const folder = folderOf(project, id);
    this.#workspace = new Workspace(project, folder, settings);
    const { redactor } = this.#workspace.secrets;
    for (const key of realKeys(knownKeys())) redactor.add(key, "API key");
    this.#recorder = new Recorder(project, id, this.#sharingTerminal(frontend), (text) => redactor.redact(text));
    this.#review = new Review(this.#workspace, id, settings, this.#recorder, () => {});
    this.#view = openView(this.#workspace, settings, grantsFor(settings), this.#recorder);
    this.#lock = own({ id, folder });
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(name, () => this.#onSignal(name));
    terminal.onEscape = () => this.#streams || this.#onSignal("SIGINT");
    terminal.onClosed = () => {};
  }

  async run({ command, words, flags }: Args): Promise<number> {
    const recorder = this.#recorder;
    const { text, argv } = commandOf(words);
    // The command line goes into the log before any survey has ended.
    if (command === "exec") this.#workspace.secrets.lookAhead();
    recorder.emit({ type: "task", conversation: this.#id, text: command === "shell" ? "shell" : `exec ${text}` });
    let [ending, exitCode]: [Ending, number] = [{ status: "done", answer: "" }, 0];
    try {
      await this.#start();
      exitCode = await this.#runToItsEnd(argv, text, { seconds: flags.timeout, isLogged: command === "exec" });
      if (exitCode) ending = { status: "failed", reason: `The exit status was ${exitCode}.` };
    } catch (error) {
      [ending, exitCode] = [{ status: "failed", reason: messageOf(error) }, 1];
      if (!this.#signal) this.#notice(ending.reason);
    }
    if (this.#signal) [ending, exitCode] = [{ status: "interrupted" }, 128 + constants.signals[this.#signal]];
    const [applied, waiting] = [countOf(this.#review.applied), countOf(this.#workspace.waiting.all())];
    const counts = { steps: 0, applied, waiting, usage: noUsage() };
    recorder.emit({ type: "result", ...ending, conversation: this.#id, ...counts, exitCode });
    if (waiting && !this.settings.json) this.terminal.sayWaiting(waiting, this.#id);
    return exitCode;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    using _lock = this.#lock;
    this.#recorder[Symbol.dispose]();
    this.#isOver = true;
    await this.#view.close();
  }

  async #start(): Promise<void> {
    const { signal } = this.#leaving;
    await recover(this.project, this.#notice);
    if (this.project.empty && !this.#workspace.shares.added.length)
      this.#notice("In your home folder or above it, the workspace starts empty. Name a folder with -C or --share.");
    await unlessAborted(this.#view.prepare(), signal);
    signal.throwIfAborted();
    const kept = this.#view.sandbox.environment?.kept;
    if (kept?.names.length && process.stderr.isTTY) this.#notice(`With the kept installs: ${some(kept.names, 5)}.`);
    this.terminal.close();
  }

  /** The command, the report and the questions after it. Returns the exit status. */
  async #runToItsEnd(argv: string[], text: string, how: { seconds?: number; isLogged: boolean }): Promise<number> {
    const [view, recorder, settings] = [this.#view, this.#recorder, this.settings];
    const { sandbox } = view;
    const [id, start, ended] = [newId(), performance.now(), new AbortController()];
    const divert: Divert = (stream, text) => recorder.emit({ type: "output", id, text, stream });
    recorder.emit({ type: "command", id, command: text });
    sandbox.gate.command = text;
    sandbox.gate.during(ended.signal);
    const streams = new Streams(
      sandbox.guest as Guest,
      this.terminal,
      settings.maxOutput,
      settings.json ? divert : undefined,
    );
    this.#streams = streams;
    const setup = streams.attachment.terminal ? terminalSetup(settings) : "";
    const { status, stopped } = await view.attach(argv, setup, how.seconds);
    const ms = Math.round(performance.now() - start);
    ended.abort();
    const found = await stopAndInspect(view).finally(() => this.#turns.run(() => streams.close()));
    this.#streams = undefined;
    for (const event of this.#heldBack) this.terminal.emit(event);

    recorder.emit({
      type: "exit",
      id,
      status,
      stopped,
      output: how.isLogged ? streams.sample(this.#workspace.secrets.redactor) : "",
      ms,
    });
    if (stopped === "timeout") this.#notice(`The command was stopped after ${how.seconds} s.`);
    if (stopped === "memory")
      this.#notice(`A process was killed for using more than ${size(settings.memory)} of memory.`);
    recorder.emit(reportOf(this.#id, this.#workspace, view, found));
    const lost = sandbox.guest?.closed;
    if (lost)
      throw new Error(
        `The sandbox was lost: ${lost.message}. Nothing was applied, and its latest changes may have been dropped.`,
      );

    const { signal } = this.#leaving;
    await this.#review.afterTask(signal);
    const isKept = signal.aborted || (await offerToKeep(view, found, settings, recorder, signal));
    const dropped = this.#workspace.losses.take();
    if (dropped) throw new Error(dropped);
    return stopped === "timeout" ? TIMED_OUT : status || Number(!isKept);
  }

  /** While the command runs, Ctrl-C is its business. Being told to go ends it, and leaves its changes waiting. */
  #onSignal(name: NodeJS.Signals): void {
    const attachment = this.#streams?.attachment;
    attachment?.signal(name);
    if (attachment && name === "SIGINT") return;
    if (this.#signal && name === "SIGINT") process.exit(130);
    this.#signal ??= name;
    this.#leaving.abort();
    this.terminal.stopAsking();
    setTimeout(() => attachment?.signal("SIGKILL"), GRACE_MS);
    // After this, what is left on the engine is left for the next start to remove.
    setTimeout(() => process.exit(128 + constants.signals[name]), 3 * GRACE_MS);
  }

  /** While the command has the terminal, glovebox takes it back for each question. */
  #sharingTerminal({ emit, ask }: Frontend): Frontend {
    const aside = <T>(work: () => Promise<T>) => this.#turns.run(() => this.#streams?.aside(work) ?? work());
    return {
      emit: (event) => {
        if (this.#isOver) return;
        if (this.settings.json) emit(event);
        else if (FRAME.includes(event.type)) return;
        else if (this.#streams?.attachment.terminal) this.#heldBack.push(event);
        else if (this.#streams) void aside(async () => emit(event));
        else emit(event);
      },
      ask: async (question, signal) => (this.terminal.canAsk ? aside(() => ask(question, signal)) : undefined),
    };
  }

  readonly #notice = (text: string): void => this.#recorder.emit({ type: "notice", text });
}

export async function exec(
  args: Args,
  project: Project,
  settings: Settings,
  terminal: Terminal,
  frontend: Frontend,
): Promise<number> {
  await using run = new Exec(project, settings, terminal, frontend);
  return await run.run(args);
}
