// Starts the sandbox on the right base for each shared folder, and starts it again when it must be.
import { isDependencies } from "../changes/change.ts";
import { ENGINE_FULL, messageOf } from "../common/errors.ts";
import { ancestors } from "../common/paths.ts";
import { brief } from "../common/text.ts";
import { SCRATCH } from "../sandbox/guest/protocol.ts";
import type { Opened, Sandbox } from "../sandbox/sandbox.ts";
import { unknownVersion } from "./base.ts";
import { isLargeData, LiveBase } from "./live-base.ts";
import { MirrorBase } from "./mirror-base.ts";
import type { SharedFolder } from "./shared-folders.ts";
import type { Workspace } from "./workspace.ts";

const ENGINE_MS = { shutDown: 15_000, restart: 60_000 };

export type MountChoice = "auto" | "mirror" | "live";
type Base = LiveBase | MirrorBase;

export class Mounts {
  bases: Base[] = [];
  /** Until `open` has succeeded, a container may run on a mirror that nobody has checked. */
  isOpen = false;
  /** Folders for which a live base was tried and failed. */
  readonly #notLive = new Set<SharedFolder>();
  #mirrors: MirrorBase[] = [];

  constructor(
    private readonly workspace: Workspace,
    private readonly sandbox: Sandbox,
    private readonly choice: MountChoice,
  ) {}

  get live(): LiveBase[] {
    return this.bases.filter((base) => base instanceof LiveBase);
  }

  /** Makes a new container. `survey` brings the host's tree up to date. `keep` is what `leave` gave. */
  async open(survey: () => Promise<void>, keep: string[] = []): Promise<void> {
    const { workspace, sandbox } = this;
    this.isOpen = false;
    await sandbox.connect();
    workspace.survey.withDependencies = sandbox.runsHostPrograms;
    workspace.survey.mirrored.clear();
    const surveyed = survey();
    surveyed.catch(() => {});
    if (keep.length) sandbox.container.keepsUpperLayers = true;
    else await sandbox.replaceContainer();
    this.close();
    const mirrors = workspace.folders.map((folder, n) => new MirrorBase(workspace, sandbox, folder, n));
    [this.#mirrors, this.bases] = [mirrors, mirrors];
    // Most starts find the mirrors as good as the last one left them, so the container need not wait for the survey.
    const filled = await Promise.all(mirrors.map((mirror) => mirror.open()));
    let starting = filled.every(Boolean) && this.choice !== "live" && !keep.length ? this.#start() : undefined;
    await surveyed.catch((error) => Promise.allSettled([starting]).then(() => Promise.reject(error)));

    for (let tries = 0; ; tries++) {
      const bases: Base[] = [];
      for (const mirror of mirrors) bases.push(await this.#choose(mirror, survey));
      const unready = bases.filter((base) => base instanceof LiveBase || base.compare());
      if (starting && unready.length && !(await starting)) await sandbox.stop();
      this.bases = bases;
      for (const base of unready) if (base instanceof MirrorBase) await base.refresh();
      sandbox.closing.signal.throwIfAborted();
      for (const base of keep.length ? bases : this.live.filter(({ needsMask }) => needsMask)) await base.reset(keep);
      const started = starting && !unready.length ? starting : this.#start();
      // A file that the user saved while it was being copied may have arrived torn.
      if (unready.length && !this.live.length) await Promise.all([started, this.#compareAgain(survey)]);
      const failure = await started;
      if (!failure) return this.#furnish(keep);
      await sandbox.stop().catch(() => {});
      if (failure.includes(ENGINE_FULL)) throw new Error(ENGINE_FULL);
      starting = undefined;
      for (const { folder } of this.live) this.#notLive.add(folder);
      if (tries === 2)
        throw new Error(`The sandbox could not be started (${brief(failure, 300)}): run \`glovebox doctor\`.`);
    }
  }

  /** Mounts the views afresh in the same container, which keeps its packages and its dependency folders. */
  async remount(): Promise<void> {
    const { sandbox } = this;
    const keep = this.#keepable();
    await this.detach();
    await sandbox.stop();
    if (!this.live.every((base) => base.isSafe())) throw new Error("a folder can no longer be mounted live");
    for (const base of this.bases) {
      await base.reset(keep);
      if (base instanceof MirrorBase) base.compare();
    }
    const views = this.bases.map((base) => base.view);
    const failure = this.#verify(await sandbox.restart(views, [...keep, SCRATCH]));
    if (failure) throw new Error(failure);
    await this.#furnish(keep);
  }

  /** What a command moved into a dependency folder still reads its data from a live base, which the host may change. */
  async detach(): Promise<void> {
    if (!this.live.length) return;
    const folders = this.#keepable().filter((path) => this.#isLive(path));
    const { guest, busy } = this.sandbox;
    if (folders.length) await guest?.call("detach", { folders, hasJobs: busy }).catch(() => {});
  }

  /** Stops the container so that the next can have its packages. Returns what the next views can keep. */
  async leave(): Promise<string[]> {
    const { sandbox } = this;
    const keep = this.#keepable();
    await sandbox.guest?.call("detach", { folders: keep, hasJobs: false });
    await sandbox.stop();
    await sandbox.carryInstalls();
    return keep;
  }

  #isLive(path: string): boolean {
    return this.live.some((base) => base.holds(path));
  }

  /** A dependency folder on a live base that commands have written in. */
  #isWrittenOverLive(path: string): boolean {
    return this.workspace.installed.has(path) && this.#isLive(path);
  }

  /** What commands wrote in the views that is no change, and so cannot be pushed again. */
  #keepable(): string[] {
    const { trees, waiting, unshared } = this.workspace;
    const { view } = trees.decide();
    // A push makes a waiting move again, but without what was written in the folder. `detach` has given that its own data.
    const stays = (path: string) =>
      (!waiting.get(path) || this.#isWrittenOverLive(path)) && (!view.has(path) || isDependencies(view.get(path)));
    return [...trees.dependencyFolders().filter(stays), ...unshared.inViews];
  }

  /** Brings back a sandbox that was lost. Returns what became of it. */
  async recover(survey: () => Promise<void>): Promise<string> {
    const { sandbox } = this;
    const start = Date.now();
    while (!sandbox.ruined) {
      const failure = await this.remount().catch((error) => error);
      if (!failure) return "restarted: background jobs are gone";
      if (failure.statusCode === 404 || failure.message === ENGINE_FULL) break;
      // An engine that is shutting down stops its containers first, and answers for a while yet.
      const answers = await sandbox.isEngineUp();
      if (answers && Date.now() - start > ENGINE_MS.shutDown) break;
      if (Date.now() - start > ENGINE_MS.restart || sandbox.closing.signal.aborted)
        throw new Error("The Docker engine has stopped: start it, then go on with --continue.");
      sandbox.progress("Waiting for the Docker engine");
      await Bun.sleep(300);
    }
    await this.open(survey);
    return "replaced by a new container: installed packages and background jobs are gone";
  }

  close(): void {
    for (const mirror of this.#mirrors) mirror.close();
  }

  async #choose(mirror: MirrorBase, survey: () => Promise<void>): Promise<Base> {
    const { workspace, sandbox } = this;
    const { folder } = mirror;
    const { withMounts, hidden } = workspace.survey;
    const live = new LiveBase(workspace, sandbox, folder, workspace.folders.indexOf(folder));
    const mayBeLive = this.choice !== "mirror" && !this.#notLive.has(folder);
    const suitsLive = () => mayBeLive && (this.choice === "live" || isLargeData(workspace, folder)) && live.isSafe();
    const suitedLive = suitsLive();
    if (suitedLive && !withMounts.has(folder)) return live;
    // Only a mirror can show what is mounted inside the folder. With that, it may turn out to be large data after all.
    const hasMounts = [...hidden].some(([path, why]) => why === "a mount point" && mirror.holds(path));
    withMounts.add(folder);
    if (hasMounts) await survey();
    if (!(hasMounts ? suitsLive() : suitedLive)) return mirror;
    withMounts.delete(folder);
    await survey();
    return live;
  }

  async #compareAgain(survey: () => Promise<void>): Promise<void> {
    await survey();
    for (const mirror of this.#mirrors) mirror.compare();
  }

  /** Returns what went wrong, if anything did. */
  async #start(): Promise<string | undefined> {
    const [mounts, views] = [this.bases.map((base) => base.mount), this.bases.map((base) => base.view)];
    return this.sandbox.start(mounts, views).then((found) => this.#verify(found), messageOf);
  }

  #verify(found: Opened): string | undefined {
    const wrong = this.bases.filter((base, n) => !base.verify(found[n] ?? { seal: "", ctimes: [] }));
    return wrong.length ? "the engine shows another folder than the user's" : undefined;
  }

  /** What commands wrote in a dependency folder lies over a live base, and may cover the user's later edits there. */
  #coveredEdits(kept: string[]): string[] {
    const { trees } = this.workspace;
    const written = new Set(kept.filter((path) => this.#isWrittenOverLive(path)));
    return trees.view.differences.paths().filter((path) => ancestors(path).some((folder) => written.has(folder)));
  }

  /** `kept`: the dependency folders that the upper layers still hold. */
  async #furnish(kept: string[]): Promise<void> {
    const { workspace, sandbox } = this;
    const { trees, folders } = workspace;
    const roots = folders.map(({ path }) => path);
    trees.mounted(roots, [
      ...this.bases.flatMap((base) => base.differences()),
      ...kept.flatMap((path) => (trees.host.get(path) ? [] : [[path, trees.view.get(path)] as const])),
      ...this.#coveredEdits(kept).map((path) => [path, trees.view.get(path)] as const),
      // A view's top has the mode and time of the engine's volume.
      ...roots.map((path) => [path, unknownVersion("folder")] as const),
    ]);
    workspace.openFiles.clear();
    workspace.survey.mirrored = new Set(
      this.bases.flatMap((base) => (base instanceof MirrorBase && !base.folder.empty ? base.folder : [])),
    );
    if (sandbox.guest) await workspace.unshared.begin(sandbox.guest);
    workspace.shares.save();
    this.isOpen = true;
  }
}
