// What the model has yet to be told, such as an undo. It is kept with the conversation until the next task.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { load, save } from "../common/state.ts";

const fileIn = (folder: string): string => join(folder, "notes.json");
const notesIn = (folder: string): string[] => load<{ notes: string[] }>(fileIn(folder))?.notes ?? [];

/** The user may have removed the conversation. */
export function leaveNotes(folder: string, notes: string[]): void {
  if (notes.length && existsSync(folder)) save(fileIn(folder), { notes: [...new Set([...notesIn(folder), ...notes])] });
}

export function takeNotes(folder: string): string[] {
  const notes = notesIn(folder);
  rmSync(fileIn(folder), { force: true });
  return notes;
}
