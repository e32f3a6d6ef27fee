// Work that commands did and that glovebox could not keep. A task with any of it has failed.
import type { Project } from "../changes/project.ts";
import { asClause, ENGINE_FULL } from "../common/errors.ts";
import { brief, some } from "../common/text.ts";

export class Losses {
  /** Files that exist only in the sandbox, each with the reason. A command may yet remove or shrink them. */
  readonly files = new Map<string, string>();
  /** Why all the changes of some command of this task were dropped. */
  command?: string;
  /** A command's writes may have failed, whatever its exit status says. */
  wasDiskFull = false;

  constructor(private readonly project: Project) {}

  describeFiles(paths: string[] = [...this.files.keys()]): string | undefined {
    const named = paths.map((path) => `${brief(this.project.name(path), 200)} (${this.files.get(path)})`);
    return named.length ? `These could not be kept, and will go with the sandbox: ${some(named)}.` : undefined;
  }

  /** Says what a task has lost, if anything, and starts afresh for the next. */
  take(): string | undefined {
    const lost = [
      this.describeFiles(),
      this.command && `A command's changes were dropped: ${asClause(this.command)}.`,
      this.wasDiskFull && `Writes in the sandbox may have failed. ${ENGINE_FULL}`,
    ];
    this.wasDiskFull = false;
    this.files.clear();
    this.command = undefined;
    return lost.filter((text) => text).join(" ") || undefined;
  }
}
