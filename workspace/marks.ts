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

export function marksIn(source: Source): number {
  let marks = 0;
  let tail: Buffer = Buffer.alloc(0);
  for (const chunk of contents([source])) {
    // Each side of the seam is too short to hold a whole mark, so none is counted twice.
    const seam = Buffer.concat([tail, chunk.subarray(0, MARK.length - 1)]);
    marks += countMarks(seam) + countMarks(chunk);
    tail = chunk.subarray(1 - MARK.length);
  }
  return marks;
}

function countMarks(bytes: Buffer): number {
  let marks = 0;
  for (let at = bytes.indexOf(MARK); at >= 0; at = bytes.indexOf(MARK, at + 1)) marks++;
  return marks;
}
