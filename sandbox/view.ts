// Keeps a container running whose /workspace equals the project plus the waiting changes.
import type Docker from "dockerode";
import type { Workspace } from "../changes/workspace.ts";
import { messageOf } from "../common/errors.ts";
import { list } from "../common/paths.ts";
import { brief } from "../common/text.ts";
import { Container, type Limits, type Mounting } from "./container.ts";
import { connect, type Engine } from "./engine.ts";
import { furnishings } from "./furnish.ts";
import type { Stream } from "./guest/channel.ts";
import { GIT } from "./guest/protocol.ts";
import type { Guest } from "./guest-client.ts";
import { ensureImage, type ImageSettings } from "./image.ts";
import { checkSnapshotSize, resetLayers, upload } from "./layers.ts";
import { removeLeftovers } from "./leftovers.ts";
import { findOutsideGit, gitItems, type OutsideGit } from "./outside-git.ts";
import { omissions, probe } from "./probe.ts";
import { isWorthAReset, writeThrough } from "./write-through.ts";

/** Before a command, the project is checked for edits and for new secrets, with at most these shares of the time. */
const SHARE = { edits: 1 / 50, secrets: 1 / 25 };
/** In a project of up to this many paths, the check for secrets is always made. */
const SMALL_PROJECT = 1000;
const ENGINE_MS = { shutDown: 15_000, restart: 60_000 };

export interface ViewSettings extends ImageSettings, Limits {
  disk: number;
}

export interface Hooks {
  proxy(line: Stream): Promise<null>;
  progress(text: string): void;
  warn(text: string): void;
  /** A note for the model, and with `both` for the user too. */
  tell(note: string, both?: boolean): void;
}

export class View {
  guest?: Guest;
  mounting?: Mounting;
  /** The last command left something running, which may be writing, and which a reset would stop. */
  busy = false;
  /** The container cannot be used again. */
  ruined = false;
  #docker?: Docker;
  #container?: Container;
  #image = "";
  #git?: OutsideGit;
  #uploaded = false;
  /** A new container starts while the project is surveyed, and nothing looks into its view until both are done. */
  #surveyed?: Promise<void>;
  readonly #next = { edits: 0, secrets: 0 };
  #hiddenNote = "";
  #leftovers?: Promise<void>;
  /** Stops an image build. Anything else is left to finish, so that all that it made can be removed. */
  readonly closing = new AbortController();

  constructor(
    private readonly engine: Engine,
    private readonly workspace: Workspace,
    private readonly settings: ViewSettings,
    private readonly hooks: Hooks,
  ) {}

  /** Whether to survey the project before the next command. */
  isSurveyDue(): boolean {
    const start = performance.now();
    if (start > this.#next.edits) return true;
    if (start < this.#next.secrets) return false;
    const due = this.workspace.survey.mayMissSecrets();
    const took = performance.now() - start;
    this.#next.secrets = this.workspace.survey.entries.size <= SMALL_PROJECT ? 0 : start + took / SHARE.secrets;
    return due;
  }

  async survey(midTask: boolean): Promise<void> {
    const start = performance.now();
    await this.workspace.catchUp(midTask);
    this.#next.edits = start + (performance.now() - start) / SHARE.edits;
  }

  /** Does whatever is needed: nothing, a few writes, a reset or a new container. */
  async settle(): Promise<Guest> {
    const { workspace, guest } = this;
    if (guest && workspace.staleHasChanged()) await this.survey(true);
    if (!guest) await this.#open();
    else if (guest.closed || this.ruined) await this.#recover(guest);
    else if (workspace.needsReset === "hard" || (!this.busy && (workspace.needsReset || isWorthAReset(workspace))))
      await this.#reset();
    // The kernel cannot always remove a folder that went from under it.
    else if (workspace.stale.size) await writeThrough(guest, workspace, workspace.stale).catch(() => this.#reset());
    return this.guest as Guest;
  }

  async close(): Promise<void> {
    await Promise.all([this.#container?.remove(), this.#leftovers]).finally(() => this.guest?.close("the run is over"));
  }

  async #open(): Promise<void> {
    const { workspace, settings, engine } = this;
    this.#surveyed = this.survey(!!this.guest);
    this.#surveyed.catch(() => {});
    this.#docker ??= await connect(engine);
    const docker = this.#docker;
    this.#image ||= await ensureImage(docker, settings, this.hooks.progress, this.closing.signal);
    await this.#container?.remove();
    this.#container = new Container(docker, this.#image, settings);
    this.#uploaded = false;
    this.#git = findOutsideGit(workspace.project);
    workspace.trees.clear();

    const local = engine.socket && !workspace.project.empty && list(workspace.project.at("")).length > 0;
    const places = local ? [workspace.project.root, undefined] : [undefined];
    const ways = places.flatMap((project) => [false, true].map((rootless) => ({ project, rootless })));
    this.mounting = await this.#firstThatWorks(this.#container, this.mounting ? [this.mounting] : ways);
    this.#leftovers ??= removeLeftovers(docker).catch(() => {});
    if (await this.#container.limitsMemory()) return;
    this.hooks.warn("This engine cannot limit the sandbox's memory or CPUs. Rootless, that needs cgroup v2.");
  }

  async #firstThatWorks(container: Container, ways: Mounting[]): Promise<Mounting> {
    const failures = new Set<string>();
    for (const way of ways) {
      if (!way.project) await this.#surveyed?.then(() => checkSnapshotSize(this.workspace));
      try {
        await container.create(way, this.#git);
        await this.#start(way, way === ways[0]);
        return way;
      } catch (error) {
        await this.#surveyed;
        // Where the project itself is not to be had, that is expected, and says nothing of the cause.
        if (!way.project || ways.length === 1) failures.add(brief(messageOf(error), 300));
      }
    }
    throw new Error(`The sandbox could not be started (${[...failures].join("; ")}): run \`glovebox doctor\`.`);
  }

  /** `pristine`: the layers are new, so there is nothing to clear away. */
  async #start(way: Mounting, pristine: boolean): Promise<void> {
    const { workspace, hooks } = this;
    const { project, survey, waiting } = workspace;
    const container = this.#container as Container;
    const masked = new Set(survey.hidden.keys());
    await this.#prepareLayers(container, way, pristine, [...masked]);
    const guest = await container.start(hooks.proxy);
    try {
      await this.#surveyed;
      if (!masked.isSupersetOf(survey.hidden)) {
        guest.close("the survey found more to hide");
        await container.stop();
        return await this.#start(way, false);
      }
      await probe(guest, workspace, way, !!this.mounting, this.settings.disk);
      await guest.put("", furnishings(project, waiting.folder));
      Object.assign(workspace, { needsReset: undefined, borrows: false });
      // No job has outlived the restart.
      for (const change of waiting.all()) change.open = undefined;
      workspace.drifted.clear();
      workspace.stale.clear();
      await writeThrough(guest, workspace, new Map(waiting.all().map(({ path }) => [path, false])));
    } catch (error) {
      guest.close("it was not usable");
      throw error;
    }
    Object.assign(this, { guest, busy: false, ruined: false });
    const notes = omissions(workspace, way, !!this.#git);
    if (notes.join() !== this.#hiddenNote) for (const [note, both] of notes) hooks.tell(note, both);
    this.#hiddenNote = notes.join();
  }

  async #prepareLayers(container: Container, way: Mounting, pristine: boolean, hide: string[]): Promise<void> {
    const { workspace } = this;
    const unsent = this.#uploaded ? workspace.drifted : workspace.survey.entries.paths();
    const outdated = way.project ? [] : [...unsent];
    if (pristine && !hide.length && !outdated.length && !this.#git) return;
    await container.withLayers(async (guest) => {
      await resetLayers(guest, workspace, hide);
      if (outdated.length) await upload(guest, workspace, outdated, this.hooks.progress);
      if (this.#git) await guest.put(GIT, gitItems(this.#git, !way.project));
    });
    this.#uploaded ||= !way.project;
    // A file that the user saved during the upload may have arrived torn.
    if (outdated.length) this.#next.edits = 0;
  }

  async #reset(): Promise<void> {
    if (this.busy)
      this.hooks.tell(
        "Background jobs were stopped, as the sandbox had to restart to show the project. Installed packages are kept.",
        true,
      );
    this.guest?.close("it is restarting");
    await this.#container?.stop();
    await this.#start(this.mounting as Mounting, false);
  }

  async #recover(guest: Guest): Promise<void> {
    const cause = guest.closed?.message ?? "it was damaged";
    const start = Date.now();
    this.busy = false;
    let restarted = false;
    while (!this.ruined && !restarted) {
      const failure = await this.#reset().catch((error) => error);
      restarted = !failure;
      if (restarted || failure.statusCode === 404) break;
      // An engine that is shutting down stops its containers first, and answers for a while yet.
      const answers = await this.#docker?.ping().catch(() => false);
      if (answers && Date.now() - start > ENGINE_MS.shutDown) break;
      if (Date.now() - start > ENGINE_MS.restart || this.closing.signal.aborted) {
        throw new Error("The Docker engine has stopped: start it, then go on with --continue.");
      }
      this.hooks.progress("Waiting for the Docker engine");
      await Bun.sleep(300);
    }
    if (!restarted) await this.#open();
    const fate = restarted
      ? "restarted: background jobs are gone"
      : "replaced by a new container: installed packages and background jobs are gone";
    this.hooks.tell(
      `The sandbox was lost (${cause}) and has been ${fate}. /workspace has the project and the waiting changes.`,
      true,
    );
  }
}
