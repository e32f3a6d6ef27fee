// A container that runs commands, with its gate to the network. It knows nothing of changes or their approval.
import type Docker from "dockerode";
import { unlessAborted } from "../common/async.ts";
import { asClause, messageOf } from "../common/errors.ts";
import type { Frontend, Stop, Whole } from "../common/events.ts";
import { tryLock } from "../common/locks.ts";
import type { Redactor } from "../common/redactor.ts";
import { clip, plain, size } from "../common/text.ts";
import { Clock } from "./clock.ts";
import { type Borrowed, Container, type Limits, type Mount, type Privilege } from "./container.ts";
import { connect, type Engine } from "./engine.ts";
import type { Environment, Installs } from "./environments.ts";
import { type Calls, type Job, LOG_LIMIT, type Ran, type View } from "./guest/protocol.ts";
import type { Request } from "./guest/requests.ts";
import type { Guest } from "./guest-client.ts";
import { ensureImage, type ImageSettings, removeImage, usersOfImage } from "./image.ts";
import { removeLeftovers } from "./leftovers.ts";
import { Mirror, removeOldMirrors } from "./mirror.ts";
import { Gate, type Grants } from "./network/gate.ts";
import { Ports, type Tell } from "./network/ports.ts";
import { checkRequests } from "./requests.ts";
import type { Upload } from "./uploads.ts";

/** How long a guest has to stop a command, before its container is given up. */
const GRACE_MS = 10_000;
/** What earlier runs left is removed after this long, or at the end, so that it does not slow the first command. */
const TIDY_AFTER_MS = 1000;
const NO_TOOLCHAINS = "The engine cannot show the toolchains on this machine, so the sandbox has only its own.";
/** Docker's names for Bun's. */
const ARCHITECTURES: Record<string, string> = { x64: "amd64", arm64: "arm64" };

export interface SandboxSettings extends ImageSettings, Limits {
  disk: number;
  maxOutput: number;
  publish: number[];
  home: string;
  /** Shell code for the first command's variables and folder. */
  firstState: string;
  /** What each new guest is given besides the views. */
  setupFiles(): Upload[];
  toolchains: Borrowed;
  environment?: Environment;
}

export interface Outcome {
  status: number | null;
  stopped?: Stop;
  output: string;
  ms: number;
  whole?: Whole;
  job?: Omit<Job, "command">;
  requests?: Request[];
  /** Something may have been written in a shared folder. */
  changed?: boolean;
}

/** For a command that was not run, or never answered. */
export const unanswered = (stopped: Stop, ms = 0): Outcome => ({ status: null, stopped, output: "", ms });

export type Opened = ReturnType<Calls["open"]>;

export class Sandbox {
  readonly gate: Gate;
  readonly ports: Ports;
  /** Stops an image build. Anything else is left to finish, so that all that it made can be removed. */
  readonly closing = new AbortController();
  guest?: Guest;
  privilege?: Privilege;
  /** A command has left something running, which may be writing, and which a restart would stop. */
  busy = false;
  /** The container cannot be used again. */
  ruined = false;
  /** Whether programs that were built for the host can run in the container. */
  runsHostPrograms = false;
  /** When the first container was made, by the engine's clock. Every later write is this run's. */
  startedAt?: Promise<number>;
  #docker?: Docker;
  #container?: Container;
  #image = "";
  /** The built image, or the project's kept environment. */
  #firstImage = "";
  #imageInUse?: Disposable;
  /** The images that `carryInstalls` made, newest first. */
  readonly #saved: string[] = [];
  #toolchains?: Borrowed;
  #state: string;
  #commandsRun = 0;
  #clock?: Clock;
  #tidying?: Promise<unknown>;

  constructor(
    readonly engine: Engine,
    private readonly settings: SandboxSettings,
    grants: Grants,
    private readonly frontend: Frontend,
    readonly tellModel: (note: string) => void,
  ) {
    const tell: Tell = (forModel, forUser) => {
      tellModel(forModel);
      if (forUser) this.notice(forUser);
    };
    const ask: Frontend["ask"] = async (question, signal) => {
      using _paused = this.#clock?.pause();
      return await frontend.ask(question, signal);
    };
    this.gate = new Gate(grants, ask, tell, settings.publish);
    this.ports = new Ports(() => this.guest, settings.publish, frontend.ask, tell);
    this.#state = settings.firstState;
    if (settings.toolchains.folders.length) this.#toolchains = settings.toolchains;
  }

  get container(): Container {
    return this.#container as Container;
  }

  get hasRun(): boolean {
    return this.#commandsRun > 0;
  }

  get environment(): Environment | undefined {
    return this.settings.environment;
  }

  tellUserAndModel(text: string): void {
    this.tellModel(text);
    this.notice(text);
  }

  notice(text: string): void {
    this.frontend.emit({ type: "notice", text });
  }

  readonly progress = (text: string): void => this.frontend.emit({ type: "progress", text });

  async connect(): Promise<void> {
    this.#docker ??= await connect(this.engine);
    const isLinux = process.platform === "linux";
    const isAlike = async () => (await this.#docker?.version())?.Arch === ARCHITECTURES[process.arch];
    this.runsHostPrograms = isLinux && (!!this.engine.socket || (await isAlike()));
  }

  async isEngineUp(): Promise<boolean> {
    return !!(await this.#docker?.ping().catch(() => false));
  }

  mirrorOf(path: string): Mirror {
    return new Mirror(this.engine.address, path);
  }

  /** Removes the container, if there is one. `start` then makes a new one. */
  async replaceContainer(): Promise<void> {
    const docker = this.#docker as Docker;
    if (!this.#image) await this.#chooseImages(docker);
    await this.#container?.remove();
    this.#container = new Container(docker, this.#image, this.settings);
  }

  /** Has every later container of this run start with all that this one has outside the shared folders. */
  async carryInstalls(): Promise<void> {
    this.#saved.unshift(await this.container.commit());
  }

  /**
   * Keeps what the container has outside the shared folders for later runs. `installsAt` says which installs those paths
   * hold. The `withheld` files hold a secret.
   */
  async keepInstalls(
    installsAt: (paths: string[]) => Installs,
    rules: { home: string; secrets: string[] },
  ): Promise<{ withheld: string[]; replaced: string[] }> {
    const guest = this.guest as Guest;
    const since = (await this.startedAt) as number;
    const { kept, removed, covered, withheld } = await guest.call("choose", { since, ...rules });
    const replaced = await this.environment?.keep(this.#docker as Docker, this.#image, installsAt(kept), {
      removed,
      covered,
      async send(put) {
        const { line, answer } = guest.open("pack", null);
        await guest.watch(line, Promise.all([answer, put(line)]));
      },
    });
    return { withheld, replaced: replaced ?? [] };
  }

  /** Makes the container with these mounts, and starts it. */
  async start(mounts: Mount[], views: View[]): Promise<Opened> {
    const failures = new Set<string>();
    // An engine behind a local socket may still be in a virtual machine, which lacks the toolchains' folders.
    for (const toolchains of this.#toolchains ? [this.#toolchains, undefined] : [undefined]) {
      failures.clear();
      for (const privilege of this.privilege ? [this.privilege] : (["rootful", "rootless"] as const)) {
        try {
          await this.container.create(mounts, privilege, this.#saved[0] ?? this.#firstImage, toolchains);
          const opened = await this.restart(views, []);
          this.startedAt ??= this.#inspect().catch(() => 0);
          this.#tidying ??= this.#tidy().catch(() => {});
          if (toolchains !== this.#toolchains) this.tellUserAndModel(NO_TOOLCHAINS);
          [this.privilege, this.#toolchains] = [privilege, toolchains];
          return opened;
        } catch (error) {
          failures.add(messageOf(error));
        }
      }
    }
    throw new Error([...failures].join("; "));
  }

  /** Starts the stopped container again. `excluded`: folders that its scans do not enter. */
  async restart(views: View[], excluded: string[]): Promise<Opened> {
    const guest = await this.container.start((stream) => this.gate.serve(stream));
    // These are made ready and sent while the guest is loading, and it takes them in order.
    const [opened] = await Promise.all([
      guest.call("open", { views, excluded, diskLimit: this.settings.disk, home: this.settings.home }),
      Promise.try(() => guest.put(this.settings.setupFiles())),
      this.gate.routes.attach(guest),
    ]).catch((error) => {
      guest.close("it was not usable");
      throw error;
    });
    Object.assign(this, { guest, busy: false, ruined: false });
    return opened;
  }

  async stop(): Promise<void> {
    this.guest?.close("it is restarting");
    this.busy = false;
    await this.container.stop();
  }

  async run(
    command: string,
    seconds: number,
    signal: AbortSignal,
    onOutput: (text: string) => void,
    redactor: Redactor,
  ): Promise<Outcome> {
    const guest = this.guest as Guest;
    const { maxOutput } = this.settings;
    const start = performance.now();
    const { line, answer } = guest.open("run", {
      id: ++this.#commandsRun,
      command,
      state: this.#state,
      cap: maxOutput,
    });
    const redactPiece = redactor.stream();
    line.setEncoding("utf8").on("data", (piece: string) => onOutput(redactPiece(piece)));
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
    const ran = await this.#waitFor(answer, seconds, () => stop("timeout"));
    const ms = Math.round(performance.now() - start);
    signal.removeEventListener("abort", interrupt);
    clearTimeout(grace);
    await this.gate.settled();
    this.gate.command = undefined;
    if (!ran) return unanswered(stopped ?? "lost", ms);

    this.#state = ran.state;
    const kept = ran.skipped + ran.head.length > LOG_LIMIT ? `first ${size(LOG_LIMIT)}` : "all";
    const output = clip(
      redactor.redactEnds({ head: plain(ran.head), tail: plain(ran.tail), skipped: ran.skipped }),
      maxOutput,
      `; ${kept} in ${ran.log}`,
    );
    const outcome: Outcome = { status: ran.status, stopped: stopped ?? ran.stopped, output, ms, changed: ran.changed };
    outcome.whole = () =>
      guest.log(ran.log).then(
        (log) => redactor.redact(plain(log)),
        () => undefined,
      );
    outcome.requests = checkRequests(ran.requests, this.gate.tell);
    if (ran.pids.length) outcome.job = { pids: ran.pids, log: ran.log };
    if (ran.jobsHit)
      this.tellUserAndModel(`Earlier background jobs had used up the ${ran.jobsHit} limit, and were stopped.`);
    return outcome;
  }

  /** Runs the user's own command, once an Attachment has opened its streams. `setup` is shell code to run first. */
  async attach(command: string[], setup: string, seconds?: number): Promise<Pick<Outcome, "status" | "stopped">> {
    const guest = this.guest as Guest;
    let stopped: Stop | undefined;
    const expire = () => {
      stopped = "timeout";
      guest.call("signal", { name: "SIGKILL" }).catch(() => {});
    };
    const { answer } = guest.open("attach", { command, state: this.#state + setup });
    const ran = await this.#waitFor(answer, seconds, expire);
    return ran ? { status: ran.status, stopped: stopped ?? ran.stopped } : unanswered("lost");
  }

  /** What runs in the background, and which ports it listens on. */
  async jobs(): Promise<ReturnType<Calls["jobs"]>> {
    const found = this.busy ? await this.guest?.call("jobs", { stop: false }).catch(() => undefined) : undefined;
    return found ?? { jobs: [], processes: [], ports: [] };
  }

  async stopJobs(): Promise<void> {
    await this.guest?.call("jobs", { stop: true }).catch(() => {});
    this.busy = false;
  }

  /** Gives up on the guest. The container can be started again. */
  lose(cause: string): undefined {
    this.guest?.close(cause);
  }

  /** Gives up on the container, unless its guest had gone already. */
  ruin(cause: string): undefined {
    this.ruined ||= !this.guest?.closed;
    this.lose(cause);
  }

  async close(): Promise<void> {
    this.ports.close();
    const docker = this.#docker;
    if (!docker) return;
    const removed = this.#removeOwn(docker);
    await Promise.all([removed, this.environment?.tidy(docker, removed).catch(() => {})]);
    this.environment?.release();
    this.#imageInUse?.[Symbol.dispose]();
  }

  /** Waits for a command to end, and calls `expire` at its timeout. Gives nothing if the sandbox is lost. */
  async #waitFor<T extends Pick<Ran, "busy" | "broken">>(
    answer: Promise<T>,
    seconds: number | undefined,
    expire: () => void,
  ): Promise<T | undefined> {
    this.#clock = seconds ? new Clock(seconds * 1000, expire) : undefined;
    const ran = await answer.catch((error) => this.ruin(messageOf(error)));
    this.#clock?.cancel();
    if (ran) this.busy = ran.busy;
    if (ran?.broken) this.ruin("a command removed its system files");
    return ran;
  }

  async #removeOwn(docker: Docker): Promise<void> {
    await Promise.all([this.#container?.remove(), this.#tidying]).finally(() => this.lose("the run is over"));
    // Removing an image can take its unnamed parent with it. Any that stays is a leftover for the next run.
    for (const id of this.#saved.splice(0)) await removeImage(docker, id).catch(() => {});
  }

  async #chooseImages(docker: Docker): Promise<void> {
    const built = await ensureImage(docker, this.settings, this.progress, this.closing.signal);
    this.#imageInUse = tryLock(usersOfImage(built), "shared");
    const kept = await this.environment?.open(docker, built).catch((error) => {
      this.tellUserAndModel(`The sandbox starts without the kept installs: ${asClause(messageOf(error))}.`);
    });
    [this.#image, this.#firstImage] = [built, kept ?? built];
  }

  /** Returns when the container was made. */
  async #inspect(): Promise<number> {
    const { createdAt, limitsMemory } = await this.container.inspect();
    if (!limitsMemory)
      this.notice("This engine cannot limit the sandbox's memory or CPUs. Rootless, that needs cgroup v2.");
    return createdAt;
  }

  async #tidy(): Promise<void> {
    const docker = this.#docker as Docker;
    await unlessAborted(Bun.sleep(TIDY_AFTER_MS), this.closing.signal);
    await Promise.all([removeLeftovers(docker), removeOldMirrors(docker)]);
  }
}
