// Runs commands in the view, and brings back their output and what they changed.

import { record } from "../changes/record.ts";
import type { Earlier } from "../changes/waiting.ts";
import type { Workspace } from "../changes/workspace.ts";
import { Queue, unlessAborted } from "../common/async.ts";
import { messageOf } from "../common/errors.ts";
import type { Frontend, Stop, Whole } from "../common/events.ts";
import { clip, plain, size } from "../common/text.ts";
import { Clock } from "./clock.ts";
import type { Engine } from "./engine.ts";
import { firstState } from "./furnish.ts";
import { type Job, LOG_LIMIT } from "./guest/protocol.ts";
import type { Request } from "./guest/requests.ts";
import type { Guest } from "./guest-client.ts";
import { Gate, type Grants } from "./network/gate.ts";
import { Ports } from "./network/ports.ts";
import { checkRequests } from "./requests.ts";
import { View, type ViewSettings } from "./view.ts";

/** How long a guest has to stop a command, before its container is given up. */
const GRACE_MS = 10_000;

export interface SandboxSettings extends ViewSettings {
  maxOutput: number;
  variables: Record<string, string>;
  publish: number[];
}

export interface Outcome {
  status: number | null;
  stopped?: Stop;
  output: string;
  ms: number;
  whole?: Whole;
  job?: Omit<Job, "command">;
  requests?: Request[];
  /** What waited before, at each path that the command changed. */
  earlier: Earlier;
}

/** For a command that was not run, or never answered. */
export const unanswered = (stopped: Stop, ms = 0): Outcome => ({
  status: null,
  stopped,
  output: "",
  ms,
  earlier: new Map(),
});

export class Sandbox {
  readonly gate: Gate;
  readonly ports: Ports;
  readonly view: View;
  #state: string;
  #clock?: Clock;
  #newTask = true;
  readonly #queue = new Queue();

  constructor(
    engine: Engine,
    private readonly workspace: Workspace,
    private readonly settings: SandboxSettings,
    grants: Grants,
    frontend: Frontend,
    tellModel: (note: string) => void,
  ) {
    const tell = (text: string, both?: boolean) => {
      tellModel(text);
      if (both) frontend.emit({ type: "notice", text });
    };
    const ask: Frontend["ask"] = async (question, signal) => {
      using _paused = this.#clock?.pause();
      return await frontend.ask(question, signal);
    };
    this.gate = new Gate(grants, ask, tell, settings.publish);
    this.view = new View(engine, workspace, settings, {
      proxy: (line) => this.gate.serve(line),
      progress: (text) => frontend.emit({ type: "progress", text }),
      warn: (text) => frontend.emit({ type: "notice", text }),
      tell,
    });
    this.ports = new Ports(() => this.view.guest, settings.publish, frontend.ask, tell);
    this.#state = firstState(workspace.project, settings.variables);
  }

  /** Brings the view up to date. Called while the model thinks, so that the next command need not wait. */
  ready(beforeCommand = false): Promise<Guest> {
    return this.#queue.run(async () => {
      this.view.closing.signal.throwIfAborted();
      const { guest } = this.view;
      const newTask = this.#newTask;
      this.#newTask = false;
      if (guest && (newTask || (beforeCommand && this.view.isSurveyDue()))) await this.view.survey(!newTask);
      await this.ports.openGranted();
      return this.gate.routes.attach(await this.view.settle());
    });
  }

  /** What the view should show must not be changed while the view is catching up with it. */
  get caughtUp(): Promise<unknown> {
    return this.#queue.idle;
  }

  /** The user may have edited the project since the last task. */
  expectEdits(): void {
    this.#newTask = true;
  }

  async idle(signal: AbortSignal): Promise<void> {
    await unlessAborted(this.view.guest ? this.caughtUp : this.ready(), signal);
  }

  async run(command: string, seconds: number, signal: AbortSignal, onOutput: (text: string) => void): Promise<Outcome> {
    const guest = await unlessAborted(this.ready(true), signal);
    if (!guest) return unanswered("interrupted");
    const { maxOutput, disk } = this.settings;
    const start = performance.now();
    const { line, answer } = guest.open("run", { command, state: this.#state, cap: maxOutput });
    line.setEncoding("utf8").on("data", onOutput);
    this.gate.command = command;
    let stopped: Stop | undefined;
    let grace: Timer | undefined;
    const stop = (why: Stop) => {
      stopped ??= why;
      line.end();
      grace ??= setTimeout(() => guest.close("it did not stop the command"), GRACE_MS);
    };
    const interrupt = () => stop("interrupted");
    signal.addEventListener("abort", interrupt);
    this.#clock = new Clock(seconds * 1000, () => stop("timeout"));
    const ran = await answer.catch((error) => this.#ruin(guest, error));
    const ms = Math.round(performance.now() - start);
    signal.removeEventListener("abort", interrupt);
    clearTimeout(grace);
    this.#clock.cancel();
    await this.gate.settled();
    this.gate.command = undefined;
    if (!ran) return unanswered(stopped ?? "lost", ms);

    this.#state = ran.state;
    this.view.busy = ran.busy;
    const kept = ran.skipped + ran.head.length > LOG_LIMIT ? `first ${size(LOG_LIMIT)}` : "all";
    const output = clip(
      { head: plain(ran.head), tail: plain(ran.tail), skipped: ran.skipped },
      maxOutput,
      `; ${kept} in ${ran.log}`,
    );
    const outcome: Outcome = { status: ran.status, stopped: stopped ?? ran.stopped, output, ms, earlier: new Map() };
    outcome.whole = () => guest.log(ran.log).then(plain, () => undefined);
    outcome.requests = checkRequests(ran.requests, this.gate.tell);
    if (ran.pids.length) outcome.job = { pids: ran.pids, log: ran.log };
    if (ran.jobsHit)
      this.gate.tell(`Earlier background jobs had used up the ${ran.jobsHit} limit, and were stopped.`, true);
    if (ran.broken) this.#ruin(guest, "a command removed its system files, so that command's changes were dropped");
    else if (ran.stopped === "disk")
      this.#ruin(
        guest,
        `a command wrote more than ${size(disk)} or filled the disk, so that command's changes were dropped`,
      );
    else if (ran.changed) outcome.earlier = await this.collect(false);
    return outcome;
  }

  /** The model should hear of a lost container, of jobs that a reset stops, and of new ports with this very result. */
  async afterCommand(signal: AbortSignal): Promise<void> {
    const { view } = this;
    if (view.guest?.closed || (view.busy && this.workspace.needsReset === "hard"))
      await unlessAborted(this.ready(), signal);
    if (view.busy) await this.ports.offer((await this.jobs()).ports, signal);
  }

  /** Records what has changed in the view. `all` includes large files that jobs are still writing. */
  async collect(all: boolean): Promise<Earlier> {
    await this.caughtUp;
    const { guest, mounting } = this.view;
    // A view that is due to be mounted again may already be showing nonsense.
    if (!guest || guest.closed || this.workspace.needsReset === "hard") return new Map();
    try {
      const { reports, borrows } = await guest.call("scan", { all });
      this.workspace.borrows = borrows && !!mounting?.project;
      const stale = this.workspace.stale;
      return await record(
        this.workspace,
        stale.size ? reports.filter(({ path }) => !stale.has(path)) : reports,
        guest,
        this.settings.disk,
      );
    } catch (error) {
      guest.close(`the last command's changes could not be kept, and were dropped: ${messageOf(error)}`);
      return new Map();
    }
  }

  /** What runs in the background, and which ports it listens on. */
  async jobs(stop = false): Promise<{ jobs: Job[]; ports: number[] }> {
    await this.caughtUp;
    const found = this.view.busy ? await this.view.guest?.call("jobs", { stop }).catch(() => undefined) : undefined;
    return found ?? { jobs: [], ports: [] };
  }

  async close(): Promise<void> {
    this.view.closing.abort();
    await this.caughtUp;
    this.ports.close();
    await this.view.close();
  }

  #ruin(guest: Guest, cause: unknown): undefined {
    this.view.ruined = !guest.closed;
    guest.close(messageOf(cause));
  }
}
