// Turns what a terminal sends into keys.

export type Key =
  /** `character` was typed by itself. `text` was pasted, or is the line break of Shift+Enter: it never acts as a key. */
  | { name: "character" | "text"; text: string }
  /** With `more`, other input came with it, which on a terminal that does not mark pastes means a paste. */
  | { name: "enter"; more: boolean }
  | { name: "escape" | "interrupt" | "suspend" | "page" | "tab" | "backspace" }
  /** Any other control character or escape sequence. */
  | { name: "other"; sequence: string };

const ESC = "\x1b";
const PASTE = { start: `${ESC}[200~`, end: `${ESC}[201~` };
/** A control sequence (ECMA-48, 5.4), a function key, Alt with a key, or one character. */
const NEXT = new RegExp(`${ESC}\\[[0-?]*[ -/]*[@-~]|${ESC}O.|${ESC}[^\\x03${ESC}]|\\r\\n|.`, "suy");
const UNFINISHED = new RegExp(`${ESC}(\\[[0-?]*[ -/]*|O)?$`, "y");
/** Enter with a modifier: as Alt sends it, in kitty's keyboard protocol, and with xterm's modifyOtherKeys. */
const NEW_LINE = new RegExp(`^${ESC}([\\r\\n]|\\[13;\\d+u|\\[27;\\d+;13~)$`);
const NAMED: Record<string, Key> = {
  [ESC]: { name: "escape" },
  "\x03": { name: "interrupt" },
  "\x1a": { name: "suspend" },
  "\x0f": { name: "page" },
  "\t": { name: "tab" },
  "\x7f": { name: "backspace" },
  "\b": { name: "backspace" },
};

function keyOf(sequence: string, rest: number): Key {
  if (NEW_LINE.test(sequence)) return { name: "text", text: "\n" };
  if (/^[\r\n]/.test(sequence)) return { name: "enter", more: rest > 0 };
  return (
    NAMED[sequence] ?? (/^\p{Cc}/u.test(sequence) ? { name: "other", sequence } : { name: "character", text: sequence })
  );
}

const pasted = (text: string): Key => ({
  name: "text",
  text: text.replace(/\r\n?/g, "\n").replace(/[^\P{Cc}\n\t]/gu, ""),
});

/** A sequence or a paste may arrive in pieces, so its start is kept until the rest has come. */
export class KeyDecoder {
  #kept = "";

  decode(chunk: string): Key[] {
    const input = this.#kept + chunk;
    const keys: Key[] = [];
    let at = 0;
    while (at < input.length) {
      if (input.startsWith(PASTE.start, at)) {
        const end = input.indexOf(PASTE.end, Math.max(at, this.#kept.length - PASTE.end.length));
        if (end < 0) break;
        keys.push(pasted(input.slice(at + PASTE.start.length, end)));
        at = end + PASTE.end.length;
        continue;
      }
      [UNFINISHED.lastIndex, NEXT.lastIndex] = [at, at];
      if (UNFINISHED.test(input)) break;
      const sequence = NEXT.exec(input)?.[0] ?? "";
      at += sequence.length;
      keys.push(keyOf(sequence, input.length - at));
    }
    this.#kept = input.slice(at);
    return keys;
  }

  /** How long to wait for the rest of what is kept, in milliseconds. Only time tells Esc from the start of a sequence. */
  patience(): number | undefined {
    if (this.#kept) return this.#kept === ESC ? 50 : 2000;
  }

  /** Gives up waiting. */
  flush(): Key[] {
    const kept = this.#kept;
    this.#kept = "";
    return [kept.startsWith(PASTE.start) ? pasted(kept.slice(PASTE.start.length)) : keyOf(kept, 0)];
  }
}
