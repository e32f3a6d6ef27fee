// Tells the user and the model what the sandbox does not show as it is on the host. Each path is named once.
import { isDependencies } from "../changes/change.ts";
import { some } from "../common/text.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Hidden } from "./hiding.ts";
import type { Workspace } from "./workspace.ts";

const MOST_NAMED = 20;

export class Omissions {
  /** The paths that have been named, by what was said of them. */
  readonly #told = new Map<string, Set<string>>();

  constructor(
    private readonly workspace: Workspace,
    private readonly sandbox: Sandbox,
  ) {}

  tell(): void {
    const { survey, trees, shares, installed } = this.workspace;
    const allHidden = (reason: Hidden) => [...survey.hidden].flatMap(([path, why]) => (why === reason ? path : []));
    const hidden = (reason: Hidden) => allHidden(reason).filter((path) => !trees.isInDependencies(path));
    // The user knows what they shared read-only, and the model has been told.
    const readOnly = shares.all.flatMap((share) => (share.readOnly && !shares.added.includes(share) ? share.path : []));
    const isOnlyOnHost = (path: string) => isDependencies(trees.host.get(path)) && !installed.has(path);
    const empty = survey.withDependencies ? [] : trees.dependencyFolders().filter(isOnlyOnHost);

    const forBoth = [
      ...this.#news("Hidden from the sandbox as secrets (glovebox --unhide shows one)", hidden("a secret")),
      ...this.#news("Not visible in the sandbox, being mount points", hidden("a mount point")),
      ...this.#news("Not visible in the sandbox, being unreadable", hidden("unreadable")),
      ...this.#news(
        "Not visible in the sandbox until the next run, being over 1 GB and new or changed",
        allHidden("too large"),
      ),
      ...this.#news("Read-only in the sandbox", readOnly),
    ];
    for (const text of forBoth) this.sandbox.tellUserAndModel(text);
    for (const text of this.#news("Empty in the sandbox, since what the host installed cannot run there", empty))
      this.sandbox.tellModel(text);
  }

  #news(what: string, paths: string[]): string[] {
    const told = this.#told.getOrInsert(what, new Set());
    const fresh = paths.filter((path) => !told.has(path));
    for (const path of fresh) told.add(path);
    const names = fresh.map((path) => this.workspace.project.name(path));
    return names.length ? [`${what}: ${some(names, MOST_NAMED)}.`] : [];
  }
}
