// The modes that a program in the sandbox sets in the user's terminal, which glovebox undoes while it has a question.

const ESC = "\x1b";
/** xterm's private modes that a program may leave set: cursor keys, mouse and focus reports, marked pastes, screens. */
const OFF_BY_DEFAULT = [1, 47, 1000, 1002, 1003, 1004, 1006, 1047, 1049, 2004, 2026];
/** Wrapping, and the cursor. */
const ON_BY_DEFAULT = [7, 25];
const OTHER_SCREENS = [47, 1047, 1049];
/** Sets or resets private modes, or pushes or pops the flags of the kitty keyboard protocol. */
const SWITCH = new RegExp(`${ESC}\\[(?:\\?([\\d;]+)([hl])|([<>])(\\d*)u)`, "g");
const LONGEST_SWITCH = 40;

export class Modes {
  readonly #changed = new Set<number>();
  readonly #keyboards: string[] = [];
  /** The end of the last chunk, where a sequence may have begun. */
  #rest = "";
  isMidLine = false;

  watch(chunk: Buffer): void {
    const text = this.#rest + chunk.toString("latin1");
    let end = 0;
    for (const match of text.matchAll(SWITCH)) {
      const [whole, modes, action, direction, flags = ""] = match;
      end = match.index + whole.length;
      if (direction === ">") this.#keyboards.splice(8, 1, flags);
      if (direction === "<") this.#keyboards.splice(-Number(flags || 1));
      for (const mode of modes?.split(";").map(Number) ?? []) {
        if ((action === "h" ? OFF_BY_DEFAULT : ON_BY_DEFAULT).includes(mode)) this.#changed.add(mode);
        else this.#changed.delete(mode);
      }
    }
    this.#rest = text.slice(Math.max(end, text.length - LONGEST_SWITCH));
    const last = Bun.stripANSI(text.slice(-200)).at(-1);
    if (last) this.isMidLine = last !== "\n";
  }

  get isFullScreen(): boolean {
    return OTHER_SCREENS.some((mode) => this.#changed.has(mode));
  }

  /** Also ends a sequence that was begun, and any colour or character set that would hide what glovebox says. */
  get undo(): string {
    const modes = [...this.#changed].map((mode) => `${ESC}[?${mode}${ON_BY_DEFAULT.includes(mode) ? "h" : "l"}`);
    return [`${ESC}\\`, `${ESC}[<u`.repeat(this.#keyboards.length), ...modes, `${ESC}(B${ESC}[m`].join("");
  }

  get redo(): string {
    const modes = [...this.#changed].map((mode) => `${ESC}[?${mode}${ON_BY_DEFAULT.includes(mode) ? "l" : "h"}`);
    return [...modes, ...this.#keyboards.map((flags) => `${ESC}[>${flags}u`)].join("");
  }
}
