// A model that writes back what it was shown would put a redaction mark where a secret was.
import type { Change } from "../changes/change.ts";
import { sourceAt } from "../changes/disk.ts";
import { repositoryOfObject } from "../changes/git.ts";
import type { Project } from "../changes/project.ts";
import { MARK } from "../common/redactor.ts";
import { contents, type Source } from "../common/transfer.ts";

export function addsMark(project: Project, change: Change): boolean {
  const { path, before, after, data } = change;
  if (after?.kind !== "file" || !data || repositoryOfObject(path)) return false;
  const marks = marksIn(project.sourceOf(change));
  return marks > 0 && (before?.kind !== "file" || marks > marksIn(sourceAt(path, before)));
}

function marksIn(source: Source): number {
  let marks = 0;
  let carried: Buffer | undefined;
  for (const chunk of contents([source])) {
    const bytes = carried ? Buffer.concat([carried, chunk]) : chunk;
    for (let at = bytes.indexOf(MARK); at >= 0; at = bytes.indexOf(MARK, at + 1)) marks++;
    carried = bytes.subarray(1 - MARK.length);
  }
  return marks;
}
