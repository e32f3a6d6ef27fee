// Reads a line with editing and history. A paste of several lines stays one line, with a sign for each break.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough, type Writable } from "node:stream";
import { privateFolder, readText, stateFolder, writeWhole } from "../common/state.ts";
import type { Completer } from "./complete.ts";
import type { Keyboard } from "./keyboard.ts";
import type { Key } from "./keys.ts";

const BREAK = "⏎";
const KEPT = 1000;

const historyFile = (): string => join(privateFolder(stateFolder()), "history");

/** Newest first. */
export function pastTasks(): string[] {
  const lines = (readText(historyFile()) ?? "").split("\n").filter((line) => line);
  if (lines.length > 2 * KEPT) writeWhole(historyFile(), `${lines.slice(-KEPT).join("\n")}\n`);
  return lines.slice(-KEPT).reverse();
}

export function rememberTask(task: string): void {
  appendFileSync(historyFile(), `${task.replaceAll("\n", BREAK)}\n`, { mode: 0o600 });
}

export interface Editing {
  prompt: string;
  /** What the line starts out with. */
  text?: string;
  history?: string[];
  complete?: Completer;
  /** A key that ends the editing, besides Enter and Ctrl-C. */
  endsOn?: "page" | "escape";
}

export interface Edited {
  line: string;
  /** The key that ended the editing. */
  key: "enter" | "interrupt" | "page" | "escape";
}

/** Ctrl-D and the signal give nothing. */
export async function editLine(
  keyboard: Keyboard,
  output: Writable,
  { prompt, text = "", history, complete, endsOn }: Editing,
  signal: AbortSignal,
): Promise<Edited | undefined> {
  const input = new PassThrough();
  const completer = (line: string) => complete?.(line) ?? [[], line];
  const editor = createInterface({ input, output, prompt, history, historySize: KEPT, completer, terminal: true });
  const insert = (text: string) => editor.write(text.replaceAll("\n", BREAK));
  // On a dumb terminal, readline does no editing at all, and puts every key but Ctrl-D in the line, unseen.
  const canEdit = process.env.TERM !== "dumb";
  const rubOut = () => {
    if (canEdit) return void input.write("\x7f");
    if (editor.line) output.write("\b \b");
    Object.assign(editor, { line: editor.line.replace(/.$/u, "") });
  };
  const press = (key: Key) => {
    if ("text" in key) insert(key.text);
    else if (key.name === "other" && (canEdit || key.sequence === "\x04")) input.write(key.sequence);
    else if (key.name === "tab") input.write("\t");
    else if (key.name === "backspace") rubOut();
    else if (key.name === "suspend") editor.prompt(true);
    else if (key.name !== "enter") return;
    else if (key.more) insert(editor.line ? "\n" : "");
    else if (editor.line.endsWith("\\")) {
      rubOut();
      insert("\n");
    } else input.write("\r");
  };
  // The terminal has wrapped the line anew, and readline would go up by the old count of rows to redraw it.
  const countRows = () => Object.assign(editor, { prevRows: editor.getCursorPos().rows });
  output.prependListener("resize", countRows);
  const edited = await keyboard.read<Edited>((done) => {
    const end = (key: Edited["key"], shown: string) => {
      const line = shown.replaceAll(BREAK, "\n");
      done({ key, line: key === "enter" ? line.trim() : line });
    };
    editor.on("line", (line) => end("enter", line)).on("close", () => done(undefined));
    editor.prompt();
    insert(text);
    return (key) => (key.name === "interrupt" || key.name === endsOn ? end(key.name, editor.line) : press(key));
  }, signal);
  editor.close();
  output.off("resize", countRows);
  if (edited?.key !== "enter") output.write("\n");
  return edited;
}
