// What the user types while no prompt is open. A line that is entered goes to the model, and the rest to the prompt.
import { brief, visible } from "../common/text.ts";
import { type Completer, certainPart } from "./complete.ts";
import type { Key } from "./keys.ts";
import type { Screen } from "./screen.ts";
import { parseSlash } from "./slash-line.ts";

/** Typing has paused once no key has come for this long. */
export const PAUSE_MS = 1000;
/** Starts what the user says during a task. */
export const MARK = "» ";
const ROWS = { entered: 3, draft: 5 };

const isForPrompt = (line: string): boolean => line.startsWith("!") || !!parseSlash(line);

export class Typeahead {
  /** The line that is being typed. */
  draft = "";
  complete?: Completer;
  #entered: string[] = [];
  #pausesAt = 0;

  /** Milliseconds until typing counts as paused. */
  get untilPause(): number {
    return Math.max(0, this.#pausesAt - performance.now());
  }

  /** Whether the draft is more than a stray key, such as an answer that came too early. */
  get hasWords(): boolean {
    return !/^(\P{Ideographic})?\1*$/u.test(this.draft);
  }

  press(key: Key): void {
    this.#pausesAt = performance.now() + PAUSE_MS;
    if ("text" in key) this.draft += key.text;
    else if (key.name === "enter") this.#enter();
    else if (key.name === "backspace") this.#eraseCharacter();
    else if (key.name === "tab" && this.complete) this.draft += certainPart(this.complete(this.draft));
    else if (key.name !== "other") return;
    else if (key.sequence === "\x15") this.draft = "";
    else if (key.sequence === "\x17") this.draft = this.draft.trimEnd().replace(/(?<!\S)\S+$/, "");
  }

  /** Hands over the draft. Its keys no longer count as typing. */
  takeDraft(): string {
    const { draft } = this;
    [this.draft, this.#pausesAt] = ["", 0];
    return draft;
  }

  takeLine(): string | undefined {
    return this.#entered.shift();
  }

  /** Slash commands and `!COMMAND` stay, for the prompt. */
  takeForModel(): string[] {
    const lines = this.#entered.filter((line) => !isForPrompt(line));
    this.#entered = this.#entered.filter(isForPrompt);
    return lines;
  }

  /** Puts what was entered back in the draft, as it was meant for a task that has stopped. */
  withdraw(): void {
    this.draft = [...this.#entered.splice(0), this.draft].filter((line) => line).join("\n");
  }

  rows({ style, width }: Screen): string[] {
    if (!this.draft && !this.#entered.length) return [];
    const entered = this.#entered.slice(-ROWS.entered).map((line) => style.dim(`  queued: ${brief(line, width - 11)}`));
    const end = visible(this.draft.slice(-width * ROWS.draft).toWellFormed()).replaceAll("\t", "    ");
    const draft = Bun.wrapAnsi(end, width - 3, { hard: true, wordWrap: false, trim: false }).split("\n");
    return [...entered, ...draft.slice(-ROWS.draft).map((row, n) => (n ? "  " : style.cyan(MARK)) + row)];
  }

  #enter(): void {
    const line = this.draft.trim();
    this.draft = line.endsWith("\\") ? `${line.slice(0, -1)}\n` : "";
    if (line && !this.draft) this.#entered.push(line);
  }

  #eraseCharacter(): void {
    const last = new Intl.Segmenter().segment(this.draft).containing(this.draft.length - 1);
    this.draft = this.draft.slice(0, last?.index);
  }
}
