// Applies a set of changes: all or none. A journal lets the next start finish or reverse a set that was cut short.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../common/errors.ts";
import { toText } from "../common/paths.ts";
import { load, privateFolder, save, tryLock } from "../common/state.ts";
import { newId } from "../common/text.ts";
import type { Change } from "./change.ts";
import { moveFolder } from "./copy.ts";
import { STAGING } from "./hiding.ts";
import type { Project } from "./project.ts";
import { Stage, type Step } from "./stage.ts";
import { keepForUndo, type Origin } from "./undo-log.ts";

interface Journal {
  stage: string;
  /** Without one, the set is itself an undo and is not kept. */
  origin?: Origin;
  /** Present once everything is staged. */
  steps?: Step[];
  committed?: boolean;
}

const journalFile = (project: Project): string => join(project.state, "journal.json");

/** Without the system call and its paths, which are the staging folder's. */
const causeOf = (error: unknown): string => messageOf(error).replace(/, \w+( '.*)?$/s, "");

/** Runs `work` as the only glovebox writing to this project. */
export async function exclusively<T>(project: Project, tell: (text: string) => void, work: () => T): Promise<T> {
  for (;;) {
    using lock = tryLock(project.state);
    if (lock) {
      const journal = load<Journal>(journalFile(project));
      const fate = journal?.committed ? "finished" : "reversed";
      if (journal) tell(`An apply was cut short, and has now been ${fate}.${conclude(project, journal)}`);
      return work();
    }
    await Bun.sleep(20);
  }
}

export async function recover(project: Project, tell: (text: string) => void): Promise<void> {
  if (existsSync(journalFile(project))) await exclusively(project, tell, () => {});
}

/** Takes a plan's ready changes, and returns them with `after` as it now is on disk. */
export function apply(project: Project, ready: Change[], tell: (text: string) => void, origin?: Origin): Change[] {
  let journal: Journal = { stage: STAGING + newId(), origin };
  const advance = (progress: Partial<Journal>) => {
    save(journalFile(project), { ...journal, ...progress });
    journal = { ...journal, ...progress };
  };
  const stage = new Stage(project, journal.stage);
  advance({});
  try {
    mkdirSync(join(project.root, journal.stage), 0o700);
    const steps = stage.prepare(ready);
    advance({ steps });
    advance({ steps: stage.commit(steps), committed: true });
  } catch (error) {
    const path = toText(stage.current) || project.root;
    throw new Error(`Nothing was applied: ${path}: ${causeOf(error)}.${conclude(project, journal)}`);
  }
  const remark = conclude(project, journal);
  if (remark) tell(`The changes are applied.${remark}`);
  return journal.steps ?? [];
}

/** Keeps a committed set for undo, or reverses any other. Returns a remark if files had to be set aside. */
function conclude(project: Project, { stage, origin, steps = [], committed }: Journal): string {
  const folder = join(project.root, stage);
  let remark = "";
  if (!committed && !new Stage(project, stage).reverse(steps)) {
    const rescued = join(privateFolder(join(project.state, "rescued")), stage.slice(1));
    moveFolder(folder, rescued);
    remark = ` Files that you edited since were left alone; their earlier versions are in ${rescued}.`;
  }
  try {
    if (committed && origin) keepForUndo(project, steps, origin, folder);
    rmSync(folder, { recursive: true, force: true });
  } catch (error) {
    // The project is as it should be, so this must not stand in the way of the next task.
    const where = existsSync(folder) ? folder : join(project.state, "undo");
    remark += ` What was replaced could not be put away (${causeOf(error)}), so undo may lack it: it is in ${where}.`;
  }
  rmSync(journalFile(project));
  return remark;
}
