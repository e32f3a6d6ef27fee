import type { Entry } from "../changes/change.ts";
import { isBranch } from "../changes/change.ts";
import { ancestors, parentOf } from "../common/paths.ts";
import type { Mount } from "../sandbox/container.ts";
import type { View } from "../sandbox/guest/protocol.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { SharedFolder } from "./shared-folders.ts";
import type { Workspace } from "./workspace.ts";

export interface Listed {
  folder: string;
  entries: [string, Entry][];
}

export const bytesOf = (entry?: Entry): number => (entry?.kind === "file" ? entry.size : 0);

/**
 * Stands for what a new view has at a path where it is not known, and is about to be replaced. It matches no version.
 * With a ctime, it counts as the host's, and not as made by a command.
 */
export const unknownVersion = (kind: Entry["kind"]): Entry => ({
  kind,
  mode: -1,
  size: -1,
  mtime: 0,
  ctime: 0,
  ino: 0,
});
export const isUnknownVersion = ({ mode }: Entry): boolean => mode < 0;

export abstract class Base {
  constructor(
    protected readonly workspace: Workspace,
    protected readonly sandbox: Sandbox,
    readonly folder: SharedFolder,
    protected readonly index: number,
  ) {}

  abstract get mount(): Mount;
  abstract get view(): View;
  /** Whether a view that was just started shows the folder, by what its guest found. */
  abstract verify(found: { seal: string; ctimes: number[] }): boolean;
  /** Where a new view differs from the host. */
  abstract differences(): [string, Entry | undefined][];

  holds(path: string): boolean {
    return this.workspace.folderOf(path) === this.folder;
  }

  /** Empties the upper layer but for the folders to `keep`. */
  async reset(keep: string[]): Promise<void> {
    const { trees } = this.workspace;
    const [kept, hide] = [keep.filter((path) => this.holds(path)), this.masked()];
    const modeOf = (path: string) => trees.host.get(path)?.mode ?? 0o755;
    const folders = [...new Set([...kept, ...hide].flatMap(ancestors))].filter((path) => this.holds(path));
    const modes = folders.map((path): [string, number] => [this.inside(path), modeOf(path)]);
    const mountPoints = this.nested().map(this.inside);
    const layers = { index: this.index, keep: kept.map(this.inside), hide: hide.map(this.inside), mountPoints, modes };
    await this.sandbox.container.withLayers(this.index, (guest) => guest.call("layers", layers));
  }

  protected masked(): string[] {
    return [];
  }

  /** The shared folders that are mounted within this one. */
  protected nested(): string[] {
    return this.workspace.folders.map(({ path }) => path).filter((path) => this.holds(parentOf(path)));
  }

  protected readonly inside = (path: string): string => path.slice(this.folder.path.length);
}

/** All that the host has in a shared folder, a folder at a time, each after the one that holds it. */
export function* walk(workspace: Workspace, shared: SharedFolder): Generator<Listed> {
  const folders = [shared.path];
  for (const folder of folders) {
    const entries = workspace.trees.host.entriesIn(folder);
    for (const [path, entry] of entries)
      if (isBranch(entry) && !entry.sensitive && workspace.folderOf(path) === shared) folders.push(path);
    yield { folder, entries };
  }
}
