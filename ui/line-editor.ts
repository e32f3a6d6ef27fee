// Reads a line with editing and history. A paste of several lines stays one line, with a sign for each break.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { privateFolder, readText, stateFolder, writeWhole } from "../common/state.ts";
import type { Keyboard } from "./keyboard.ts";

const BREAK = "⏎";
const [PASTE_START, PASTE_END] = ["\x1b[200~", "\x1b[201~"];
const KEPT = 1000;
const PASTE_MODE = { on: "\x1b[?2004h", off: "\x1b[?2004l" };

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

/** Ctrl-C gives what had been typed, as `cancelled`. Ctrl-D and the signal give nothing. */
export async function editLine(
  keyboard: Keyboard,
  output: NodeJS.WriteStream,
  prompt: string,
  history: string[],
  signal: AbortSignal,
): Promise<string | { cancelled: string } | undefined> {
  const input = new PassThrough();
  const editor = createInterface({ input, output, prompt, history, historySize: KEPT, terminal: true });
  const dumb = process.env.TERM === "dumb";
  const mode = (sequence: string) => !dumb && output.write(sequence);
  let pasting = false;
  // biome-ignore lint/suspicious/noControlCharactersInRegex: pasted text must not act as keys
  const asText = (text: string) => text.replace(/\r\n?|\n/g, BREAK).replace(/[\0-\x08\x0b-\x1f\x7f-\x9f]/g, "");
  const rubOut = () => {
    if (editor.line) output.write("\b \b");
    Object.assign(editor, { line: editor.line.replace(/.$/u, "") });
  };
  const feed = (keys: string) => {
    for (const part of keys
      .replaceAll(PASTE_START, `\0${PASTE_START}\0`)
      .replaceAll(PASTE_END, `\0${PASTE_END}\0`)
      .split("\0")) {
      if (part === PASTE_START || part === PASTE_END) pasting = part === PASTE_START;
      else if (pasting) input.write(asText(part));
      // On a dumb terminal, readline does no editing at all.
      else if (dumb && part === "\x7f") rubOut();
      else if (part === "\r" && editor.line.endsWith("\\")) input.write(`\x7f${BREAK}`);
      // Without bracketed paste, a line break in the middle of a burst of keys was not typed.
      else
        input.write(
          part.replace(/^[\r\n]+(?=.)/s, editor.line ? BREAK : "").replace(/(\r\n|\r(?!\n)|\n)(?=.)/gs, BREAK),
        );
    }
  };
  mode(PASTE_MODE.on);
  const result = await keyboard.read<string | { cancelled: string }>((done) => {
    editor.on("line", (line) => done(line.replaceAll(BREAK, "\n").trim()));
    editor.on("SIGINT", () => done({ cancelled: editor.line })).on("close", () => done(undefined));
    editor.prompt();
    return feed;
  }, signal);
  editor.close();
  mode(PASTE_MODE.off);
  if (typeof result !== "string") output.write("\n");
  return result;
}
