// Runs commands in a sandbox whose view of the shared folders is the host plus the waiting changes.
import { type Change, type Entry, sameStamp, sameVersion } from "../changes/change.ts";
import { entryAt, hashAt, sourceAt } from "../changes/disk.ts";
import type { Push } from "../changes/reconcile.ts";
import type { Edits } from "../changes/trees.ts";
import { unlessAborted } from "../common/async.ts";
import { messageOf } from "../common/errors.ts";
import { ancestors, byPath } from "../common/paths.ts";
import { size } from "../common/text.ts";
import type { Guest } from "../sandbox/guest-client.ts";
import { type Outcome, type Sandbox, unanswered } from "../sandbox/sandbox.ts";
import { shapeOf, type Upload } from "../sandbox/uploads.ts";
import { collect, exclude, hashOriginals } from "./collect.ts";
import { type MountChoice, Mounts } from "./mounts.ts";
import { Omissions } from "./omissions.ts";
import type { Share } from "./shares.ts";
import { addShares, tellOfUnsharedWrites } from "./sharing.ts";
import type { Depth } from "./survey.ts";
import type { Workspace } from "./workspace.ts";

/** During a task, at most this share of the time goes to looking for the user's edits. */
const SURVEY_SHARE = 1 / 50;
/** Up to this many paths are surveyed before every command, even if a busy machine makes that slow. */
const ALWAYS_SURVEYED = 300;
/** While a background job runs, such as a dev server, the host is surveyed with pauses of at least this long. */
const WATCH_MS = 200;
/** What a long command has written is recorded this often, so that it outlives a crash. */
const SAVE_MS = 5000;
/** A pushed file up to this size is hashed, so that saving it unchanged later is no edit. */
const WORTH_HASHING = 2 ** 23;
/** How much is kept of what a command wrote, if it was stopped for filling the disk. */
const SALVAGED_BYTES = 2 ** 24;

export class View {
  readonly mounts: Mounts;
  readonly #omissions: Omissions;
  #isNewTask = true;
  /** The user's own command has run, and its report names what it wrote outside the shared folders. */
  #isAttached = false;
  #lastSurvey = { end: 0, ms: 0 };
  #watch?: Timer;

  constructor(
    readonly workspace: Workspace,
    readonly sandbox: Sandbox,
    private readonly settings: { mount: MountChoice; disk: number },
  ) {
    this.mounts = new Mounts(workspace, sandbox, settings.mount);
    this.#omissions = new Omissions(workspace, sandbox);
  }

  /** The user may have edited anything since the last task, and the model has yet to read it. */
  beginTask(): void {
    this.#isNewTask = true;
  }

  /** Brings the view up to date. Called while the model thinks, so that the next command need not wait. */
  prepare(): Promise<unknown> {
    return this.workspace.queue.run(() => this.#sync());
  }

  /** Resolves once the sandbox has started, and nothing is being done to it. */
  async idle(signal: AbortSignal): Promise<void> {
    await unlessAborted(this.mounts.isOpen ? this.workspace.queue.idle : this.prepare(), signal);
  }

  /** Runs a command, and records what it changed. */
  async run(command: string, seconds: number, signal: AbortSignal, onOutput: (text: string) => void): Promise<Outcome> {
    const { workspace, sandbox } = this;
    const started = Promise.withResolvers<boolean>();
    const outcome = workspace.queue.run(async () => {
      await this.#syncForCommand();
      if (signal.aborted) return unanswered("interrupted");
      started.resolve(true);
      workspace.times.beginCommand();
      const outcome = await sandbox.run(command, seconds, signal, onOutput, workspace.secrets.redactor);
      if (outcome.stopped === "disk") await this.#salvage();
      else if (sandbox.guest?.closed) workspace.losses.command = sandbox.guest.closed.message;
      else if (outcome.changed || workspace.openFiles.size) await this.#collect("small");
      this.#watchHost();
      return outcome;
    });
    // Starting the sandbox cannot be stopped, but it need not be waited for.
    const hasStarted = await unlessAborted(Promise.race([started.promise, outcome]), signal);
    return hasStarted ? outcome : unanswered("interrupted");
  }

  /** For a command that may run for hours. It counts as a job, so the user's edits reach a mirror's view at once. */
  async attach(...command: Parameters<Sandbox["attach"]>): ReturnType<Sandbox["attach"]> {
    this.sandbox.busy = true;
    this.#isAttached = true;
    this.workspace.times.beginCommand();
    this.#watchHost();
    let timer: Timer | undefined;
    const save = async () => {
      const start = performance.now();
      await this.collectFromJobs("small");
      if (timer) timer = setTimeout(save, Math.max(SAVE_MS, (performance.now() - start) / SURVEY_SHARE));
    };
    timer = setTimeout(save, SAVE_MS);
    const ending = await this.sandbox.attach(...command);
    clearTimeout(timer);
    timer = undefined;
    // A live base shows a secret that was made meanwhile, and the command's output is about to be saved.
    if (this.mounts.live.length) this.workspace.secrets.look();
    if (ending.stopped === "disk") await this.workspace.queue.run(() => this.#salvage());
    else if (!this.sandbox.busy) await this.workspace.queue.run(() => this.#collect("all"));
    return ending;
  }

  /** The model should hear of a lost container, of jobs that a new mount stops, and of new ports with this very result. */
  async afterCommand(signal: AbortSignal): Promise<void> {
    const { sandbox } = this;
    if (sandbox.guest?.closed || sandbox.busy) await unlessAborted(this.prepare(), signal);
    if (sandbox.busy) await sandbox.ports.offer((await this.jobs()).ports, signal);
  }

  /** Records what background jobs have written. */
  async collectFromJobs(openFiles: "small" | "all"): Promise<void> {
    if (this.sandbox.busy) await this.workspace.queue.run(() => this.#collect(openFiles));
  }

  jobs(): ReturnType<Sandbox["jobs"]> {
    return this.workspace.queue.run(() => this.sandbox.jobs());
  }

  /** Ends the background jobs, and keeps what they wrote. */
  async stopJobs(): Promise<void> {
    if (this.sandbox.busy) await this.workspace.queue.run(() => this.#stopJobs());
  }

  /** Shows more of the user's folders or files. If that fails, the sandbox goes on as it was. */
  share(wanted: Share[]): Promise<void> {
    return this.workspace.queue.run(async () => {
      await this.#sync();
      await this.#stopJobsFor(
        "as the sandbox had to be started again to show more folders. Installed packages are kept",
      );
      await this.#survey("everything");
      await addShares(this.workspace, this.sandbox, this.mounts, wanted).finally(() => this.#sync());
    });
  }

  async close(): Promise<void> {
    this.sandbox.closing.abort();
    clearTimeout(this.#watch);
    await this.workspace.queue.idle;
    await this.sandbox.close().finally(() => this.mounts.close());
  }

  /** After a command was stopped for filling the disk, its large files are cut short, and only a new container is clean. */
  async #salvage(): Promise<void> {
    await this.#collect("all", SALVAGED_BYTES);
    this.sandbox.ruin(`a command wrote more than ${size(this.settings.disk)} or filled the disk`);
  }

  async #stopJobs(): Promise<void> {
    await this.sandbox.stopJobs();
    await this.#collect("all");
  }

  async #syncForCommand(): Promise<void> {
    const { sandbox, workspace, mounts } = this;
    const before = sandbox.guest;
    await this.#sync(this.#depthBeforeCommand());
    if (sandbox.guest === before || !mounts.live.length) return;
    // Mounting takes long enough for a secret to appear. Any other change can wait for the next command.
    const masked = new Set(workspace.survey.hidden.keys());
    await this.#survey("names");
    if (!masked.isSupersetOf(workspace.survey.hidden)) await this.#syncForCommand();
  }

  async #stopJobsFor(reason: string): Promise<void> {
    const { sandbox } = this;
    if (!sandbox.busy) return;
    const hadJobs = (await sandbox.jobs()).jobs.length > 0;
    await this.#stopJobs();
    if (hadJobs) sandbox.tellUserAndModel(`Background jobs were stopped, ${reason}.`);
  }

  #depthBeforeCommand(): Depth | undefined {
    const { end, ms } = this.#lastSurvey;
    const isCheap = this.workspace.trees.host.size <= ALWAYS_SURVEYED;
    if (isCheap || performance.now() - end > ms / SURVEY_SHARE) return "sources";
    // A live base would show a new secret, so that is looked for whatever it costs.
    return this.mounts.live.length ? "names" : undefined;
  }

  /** Does whatever the view needs: nothing, a few writes, a new mount or a new container. */
  async #sync(depth?: Depth): Promise<void> {
    const { sandbox, workspace, mounts } = this;
    sandbox.closing.signal.throwIfAborted();
    const isNewTask = this.#isNewTask;
    this.#isNewTask = false;
    await sandbox.ports.openGranted();
    const surveyAll = () => this.#survey("everything");
    if (!mounts.isOpen) await mounts.open(surveyAll);
    else if (isNewTask) await surveyAll();
    else if (depth || sandbox.guest?.closed) await this.#survey(depth ?? "sources");
    if (isNewTask) workspace.trees.beginTask();

    if (this.#needsNewMount()) await this.#remount();
    if (!sandbox.guest?.closed) await this.#push().catch((error) => sandbox.lose(messageOf(error)));
    if (sandbox.guest?.closed) await this.#recover(sandbox.guest.closed.message);
    this.#omissions.tell();
  }

  async #recover(cause: string): Promise<void> {
    const fate = await this.mounts.recover(() => this.#survey("everything"));
    await this.#push();
    this.sandbox.tellUserAndModel(
      `The sandbox was lost (${cause}) and has been ${fate}. It has the project and the waiting changes.`,
    );
  }

  /** The one rule for a live base: when the host has changed, or anything must be taken back, it is mounted afresh. */
  #needsNewMount(): boolean {
    const { live } = this.mounts;
    if (!live.length || this.sandbox.guest?.closed || !this.sandbox.guest?.excluded) return false;
    const { push } = this.workspace.trees.decide();
    return live.some((base) => base.isOutdated || push.some(({ path }) => base.holds(path)));
  }

  async #remount(): Promise<void> {
    const { sandbox } = this;
    const { trees, times } = this.workspace;
    await this.#stopJobsFor(
      "as a large folder that is mounted live had to be mounted afresh. Installed packages are kept, and --mount mirror avoids this",
    );
    // The new mount must know of all that came and went since the last look.
    await this.#survey("names");
    if (sandbox.guest?.closed) return;
    await times.notePushes(trees.decide().push, sandbox.guest as Guest).catch(() => {});
    await this.mounts.remount().catch((error) => {
      sandbox.lose(messageOf(error));
      sandbox.ruined = true;
      // The guest was closed for the restart, so it does not know the cause.
      return this.#recover(messageOf(error));
    });
    // The new mount shows restored files with their old times, so a build that was kept would seem up to date.
    const retimed = times.retimed().map(([path, entry]) => this.#uploadOf({ path, entry, renameFrom: path }));
    if (retimed.length) await sandbox.guest?.put(retimed).catch((error) => sandbox.lose(messageOf(error)));
  }

  async #push(): Promise<void> {
    const { workspace, sandbox } = this;
    const { trees, survey } = workspace;
    const guest = sandbox.guest as Guest;
    let decision = trees.decide();
    if (decision.push.length) {
      // A push must not overwrite what a job wrote, nor send a file as it was at the last survey.
      if (sandbox.busy) await this.#collect("all");
      const mirrored = decision.push.filter(({ path }) => !this.mounts.live.some((base) => base.holds(path)));
      await this.#noteEdits(survey.refresh(mirrored.map(({ path }) => path)));
      decision = trees.decide();
      await workspace.times.notePushes(decision.push, guest);
      const uploads = [...decision.push.map((push) => this.#uploadOf(push)), ...this.#unscannedParents(decision.push)];
      await guest.put(uploads.sort(byPath));
    }
    trees.pushed(decision);
    await exclude(workspace, guest);
  }

  /** No scan tells that a command has removed a folder within a dependency folder, as a failed `npm ci` does. */
  #unscannedParents(pushes: Push[]): Upload[] {
    const { trees } = this.workspace;
    const parents = new Set(pushes.flatMap(({ path, entry }) => (entry ? ancestors(path) : [])));
    return [...parents.difference(new Set(pushes.map(({ path }) => path)))]
      .filter((path) => trees.isInDependencies(path))
      .map((path) => ({ ...this.#uploadOf({ path, entry: trees.host.get(path) }), ifAbsent: true }));
  }

  #uploadOf({ path, entry, renameFrom }: Push): Upload {
    const { project, waiting, trees, times } = this.workspace;
    const upload = {
      path: this.workspace.writablePath(path),
      shape: entry && shapeOf(entry),
      renameFrom: renameFrom && this.workspace.writablePath(renameFrom),
    };
    if (entry?.kind !== "file") return upload;
    if (upload.shape) upload.shape.mtime = times.of(path, entry);
    const change = waiting.get(path);
    if (change && entry !== trees.host.get(path)) {
      // A move reads its source as the survey has it, which may be without its secrets.
      const from = change.data ? undefined : change.from?.path;
      const source = from ? sourceAt(from, trees.host.get(from) ?? entry) : project.sourceOf(change);
      return { ...upload, source, twin: this.#twinOf(change) };
    }
    if (entry.size <= WORTH_HASHING && !renameFrom && !trees.isInDependencies(path)) hashAt(path, entry);
    return { ...upload, source: sourceAt(path, entry) };
  }

  /** The other name of a waiting hard link, as long as the view is to have the same file there. */
  #twinOf({ twin, after }: Change): string | undefined {
    if (!twin) return;
    const { waiting, trees } = this.workspace;
    const other = waiting.get(twin) ? waiting.get(twin)?.after : trees.host.get(twin);
    if (other?.kind === "file" && !other.hash && sameStamp(other, entryAt(twin))) hashAt(twin, other);
    return sameVersion(after, other) ? twin : undefined;
  }

  async #survey(depth: Depth): Promise<void> {
    const start = performance.now();
    const edits = await this.workspace.survey.update(depth);
    if (depth !== "names") this.#lastSurvey = { end: performance.now(), ms: performance.now() - start };
    // The survey does not enter dependency folders that the sandbox is not given, but a log may quote their secrets.
    if (depth === "sources" && !this.workspace.survey.withDependencies) this.workspace.secrets.lookWithin(SURVEY_SHARE);
    await this.#noteEdits(edits);
  }

  /** A file that was saved or touched without a change is no edit, so those that may be the same are compared. */
  async #noteEdits(edits: Edits): Promise<void> {
    const { trees } = this.workspace;
    const { guest } = this.sandbox;
    const alike = [...edits].filter((edit): edit is [string, Entry] => {
      const [[path, old], now] = [edit, trees.host.get(edit[0])];
      return old?.kind === "file" && now?.kind === "file" && old.size === now.size && !trees.isInDependencies(path);
    });
    if (guest && !guest.closed) await hashOriginals(guest, alike).catch(() => {});
    for (const [path, old] of alike) if (old.hash) hashAt(path, trees.host.get(path) as Entry);
    trees.noteEdits(edits);
  }

  async #collect(openFiles: "small" | "all", limit: number = this.settings.disk): Promise<void> {
    const { workspace, sandbox } = this;
    const { losses } = workspace;
    if (!sandbox.guest || sandbox.guest.closed) return;
    const changedBases = this.mounts.live.filter((base) => base.wasAppliedTo).map(({ folder }) => folder.path);
    const [known, knewOfDisk] = [new Set(losses.files.keys()), losses.wasDiskFull];
    await collect(workspace, sandbox.guest, { openFiles, changedBases }, limit).catch((error) => {
      losses.command = messageOf(error);
      sandbox.lose(`the last command's changes could not be kept, and were dropped: ${messageOf(error)}`);
    });
    await this.mounts.detach();
    const lost = losses.describeFiles([...losses.files.keys()].filter((path) => !known.has(path)));
    if (lost) sandbox.tellUserAndModel(lost);
    if (losses.wasDiskFull && !knewOfDisk)
      sandbox.tellUserAndModel("The engine's disk is full, so files that were just written may be cut short.");
    if (!this.#isAttached) tellOfUnsharedWrites(this.workspace, this.sandbox);
  }

  /** While jobs run, the user's edits reach a mirrored view without waiting for a command. */
  #watchHost(): void {
    clearTimeout(this.#watch);
    if (!this.sandbox.busy || this.mounts.live.length || this.sandbox.closing.signal.aborted) return;
    const look = async () => {
      if (!this.sandbox.busy || this.sandbox.guest?.closed || this.sandbox.closing.signal.aborted) return;
      await this.#survey("sources");
      await this.#push().catch((error) => this.sandbox.lose(messageOf(error)));
      this.#watchHost();
    };
    // A failure shows again, and is reported, before the next command.
    const pause = Math.max(WATCH_MS, 2 * this.#lastSurvey.ms);
    this.#watch = setTimeout(() => this.workspace.queue.run(look).catch(() => {}), pause).unref();
  }
}
