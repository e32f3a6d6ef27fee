// `glovebox exec` and `glovebox shell`: the user's own command in the sandbox, with no model.
import { recover } from "../changes/apply.ts";
import { countOf } from "../changes/describe.ts";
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
import { grantsFor, keptInstalls, openView } from "../workspace/open.ts";
import { offerToKeep, reportOf, stopAndInspect } from "../workspace/report.ts";
import { Review } from "../workspace/review.ts";
import { quoted } from "../workspace/tool-setup.ts";
import type { View } from "../workspace/view.ts";
import { Workspace } from "../workspace/workspace.ts";
import { type Context, endingWithResult } from "./context.ts";
import { Interrupts } from "./interrupts.ts";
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
  readonly interrupts: Interrupts;
  readonly #turns = new Queue();
  /** While the command runs, or its output is still coming. */
  #streams?: Streams;
  /** What glovebox has to say would garble a program that draws on the terminal, so it waits for the end. */
  readonly #heldBack: Event[] = [];

  constructor(private readonly context: Context) {
    const { project, settings, terminal } = context;
    const id = this.#id;
    const folder = folderOf(project, id);
    this.#workspace = new Workspace(project, folder, settings);
    const { redactor } = this.#workspace.secrets;
    for (const key of realKeys(knownKeys())) redactor.add(key, "API key");
    this.#recorder = new Recorder(project, id, endingWithResult(this.#sharingTerminal()), redactor.redact);
    this.#review = new Review(this.#workspace, id, settings, this.#recorder, () => {});
    this.#view = openView(this.#workspace, settings, grantsFor(settings), this.#recorder);
    this.#lock = own({ id, folder });
    this.interrupts = new Interrupts(terminal, (name) => this.#forward(name));
    terminal.onEscape = () => this.#streams || process.emit("SIGINT");
    terminal.onClosed = () => {};
  }

  async run(signal: AbortSignal): Promise<number> {
    const { args, settings, terminal } = this.context;
    const recorder = this.#recorder;
    const { text, argv } = commandOf(args.words);
    // The command line goes into the log before any survey has ended.
    if (args.command === "exec") this.#workspace.secrets.lookAhead();
    recorder.emit({ type: "task", conversation: this.#id, text: args.command === "shell" ? "shell" : `exec ${text}` });
    let [ending, exitCode]: [Ending, number] = [{ status: "done", answer: "" }, 0];
    try {
      await this.#start(signal);
      exitCode = await this.#runToItsEnd(argv, text, signal);
      if (exitCode) ending = { status: "failed", reason: `The exit status was ${exitCode}.` };
    } catch (error) {
      [ending, exitCode] = [{ status: "failed", reason: messageOf(error) }, 1];
      if (!signal.aborted) this.#notice(ending.reason);
    }
    if (signal.aborted) [ending, exitCode] = [{ status: "interrupted" }, this.interrupts.exitCode ?? 130];
    const [applied, waiting] = [countOf(this.#review.applied), countOf(this.#workspace.waiting.all())];
    const counts = { steps: 0, applied, waiting, usage: noUsage() };
    recorder.emit({ type: "result", ...ending, conversation: this.#id, ...counts, exitCode });
    if (!settings.json) terminal.sayWaiting(waiting, this.#id);
    return exitCode;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    using _lock = this.#lock;
    this.#recorder[Symbol.dispose]();
    await this.#view.close();
  }

  async #start(signal: AbortSignal): Promise<void> {
    const { project, terminal } = this.context;
    await recover(project, this.#notice);
    if (project.empty && !this.#workspace.shares.added.length)
      this.#notice("In your home folder or above it, the workspace starts empty. Name a folder with -C or --share.");
    await unlessAborted(this.#view.prepare(), signal);
    signal.throwIfAborted();
    const { present } = keptInstalls(this.#workspace, this.#view.sandbox.environment);
    if (present.length && process.stderr.isTTY) this.#notice(`With the kept installs: ${some(present, 5)}.`);
    terminal.close();
  }

  /** The command, the report and the questions after it. Returns the exit status. */
  async #runToItsEnd(argv: string[], text: string, signal: AbortSignal): Promise<number> {
    const { args, settings, terminal } = this.context;
    const [view, recorder] = [this.#view, this.#recorder];
    const { sandbox } = view;
    const [id, start, ended] = [newId(), performance.now(), new AbortController()];
    const divert: Divert = (stream, text) => recorder.emit({ type: "output", id, text, stream });
    recorder.emit({ type: "command", id, command: text });
    sandbox.gate.command = text;
    sandbox.gate.during(ended.signal);
    const streams = new Streams(
      sandbox.guest as Guest,
      terminal,
      settings.maxOutput,
      settings.json ? divert : undefined,
    );
    this.#streams = streams;
    const setup = streams.attachment.terminal ? terminalSetup(settings) : "";
    const { status, stopped } = await view.attach(argv, setup, args.flags.timeout);
    const ms = Math.round(performance.now() - start);
    ended.abort();
    const found = await stopAndInspect(view).finally(() => this.#turns.run(() => streams.close()));
    this.#streams = undefined;
    for (const event of this.#heldBack) terminal.emit(event);

    const output = args.command === "exec" ? streams.sample(this.#workspace.secrets.redactor) : "";
    recorder.emit({ type: "exit", id, status, stopped, output, ms });
    if (stopped === "timeout") this.#notice(`The command was stopped after ${args.flags.timeout} s.`);
    if (stopped === "memory")
      this.#notice(`A process was killed for using more than ${size(settings.memory)} of memory.`);
    recorder.emit(reportOf(this.#id, this.#workspace, view, found));
    const lost = sandbox.guest?.closed;
    if (lost)
      throw new Error(
        `The sandbox was lost: ${this.#workspace.losses.command ?? lost.message}. Nothing was applied, and its latest changes may have been dropped.`,
      );

    await this.#review.afterTask(signal);
    const isKept = signal.aborted || (await offerToKeep(view, found, settings, recorder, signal));
    const dropped = this.#workspace.losses.take();
    if (dropped) throw new Error(dropped);
    return stopped === "timeout" ? TIMED_OUT : status || Number(!isKept);
  }

  /** Returns whether a command got the signal. One that is told to go does not get long to do so. */
  #forward(name: NodeJS.Signals): boolean {
    const attachment = this.#streams?.attachment;
    attachment?.signal(name);
    if (name !== "SIGINT") setTimeout(() => attachment?.signal("SIGKILL"), GRACE_MS);
    return !!attachment;
  }

  /** While the command has the terminal, glovebox takes it back for each question. */
  #sharingTerminal(): Frontend {
    const { settings, terminal, frontend } = this.context;
    const { emit, ask } = frontend;
    const aside = <T>(work: () => Promise<T>) => this.#turns.run(() => this.#streams?.aside(work) ?? work());
    return {
      emit: (event) => {
        if (settings.json) emit(event);
        else if (FRAME.includes(event.type)) return;
        else if (this.#streams?.attachment.terminal) this.#heldBack.push(event);
        else if (this.#streams) void aside(async () => emit(event));
        else emit(event);
      },
      ask: async (question, signal) => (terminal.canAsk ? aside(() => ask(question, signal)) : undefined),
    };
  }

  readonly #notice = (text: string): void => this.#recorder.emit({ type: "notice", text });
}

export async function exec(context: Context): Promise<number> {
  await using run = new Exec(context);
  return await run.interrupts.during((signal) => run.run(signal));
}
