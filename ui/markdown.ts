// Renders Markdown as it streams: a block is printed once it is complete, and shown live until then.
import { visible } from "../common/text.ts";
import type { Screen } from "./screen.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: colours are the only escapes to keep
const COLOUR = /(\x1b\[[\d;]*m)/;
/** Markdown would drop these from `__init__.py`, `src/*.ts` and `HEAD~2..HEAD~1`. Noncharacters stand in for them. */
const [SIGNS, STAND_INS] = ["*_~", "\ufdd0\ufdd1\ufdd2"];
const BAR = "\ufdd3";
/** Code ends at a run of as many backticks as began it. */
const CODE = /(?<!`)(`+)[^`\n].*?(?<!`)\1(?!`)/g;
/** An escape, a bullet, a rule or a fence. */
const STRUCTURE = /\\.|^[ \t>]*(?:\* |[*_]{3,}$|~{3,})/;
/** A pair of signs around whole words, with no other asterisk between them but in code. */
const EMPHASIS = /(?<![\w*])(\*{2,3}(?![\s/*])|\*(?=\w)|~~)((?:`[^`\n]*`|[^*`\n]){1,500}?)(?<=\S)\1(?![\w*])/;
const MARKUP_OR_SIGN = new RegExp(`${STRUCTURE.source}|${EMPHASIS.source}|([${SIGNS}])`, "gm");

/** A sign that is neither structure nor emphasis is text. */
const protect = (text: string): string =>
  text.replace(MARKUP_OR_SIGN, (markup, pair, words, sign) => {
    if (sign) return STAND_INS.charAt(SIGNS.indexOf(sign));
    return pair ? pair + protect(words) + pair : markup;
  });
/** A bar in code would split a table's cell, and the row would lose its last one. */
const protectBars = (text: string): string => text.replace(CODE, (code) => code.replace(/(?<!\\)\|/g, BAR));
const restore = (text: string): string =>
  text
    .replace(new RegExp(`[${STAND_INS}]`, "g"), (standIn) => SIGNS.charAt(STAND_INS.indexOf(standIn)))
    .replaceAll(BAR, "|");

export class MarkdownStream {
  #block = "";
  #line = "";
  #fence?: string;

  constructor(private readonly screen: Screen) {}

  add(text: string): void {
    const lines = (this.#line + visible(text.replaceAll("\r", ""))).split("\n");
    this.#line = lines.pop() ?? "";
    for (const line of lines) {
      // An indented line after a blank one still belongs to the list above.
      if (this.#block.endsWith("\n\n") && /^\S/.test(line) && !this.#fence) this.#print();
      const fence = /^\s*(`{3,}|~{3,})/.exec(line)?.[1];
      if (fence) this.#fence = !this.#fence ? fence : fence.startsWith(this.#fence) ? undefined : this.#fence;
      this.#block += `${line}\n`;
    }
  }

  /** The unfinished block. */
  live(): string[] {
    const text = this.#block + this.#line;
    return ["", ...this.#render(text.length > 8000 ? `${this.#fence ?? ""}\n${text.slice(-4000)}` : text)];
  }

  flush(): void {
    this.#block += this.#line;
    this.#print();
    this.drop();
  }

  drop(): void {
    [this.#block, this.#line, this.#fence] = ["", "", undefined];
  }

  #print(): void {
    const rows = this.#render(this.#block);
    if (rows.length) this.screen.lines(["", ...rows]);
    this.#block = "";
  }

  #render(text: string): string[] {
    if (!text.trim()) return [];
    const { style, width, stream } = this.screen;
    if (!stream.isTTY) return text.trimEnd().split("\n");
    // An entity can spell a control character, so the result is checked again.
    const options = { colors: style.on, columns: width - 3, hyperlinks: false };
    const rendered = restore(Bun.markdown.ansi(protect(protectBars(text)), options));
    // A block that only defines links renders as nothing, and the text that uses them has been printed without them.
    return (rendered.trim() ? rendered : text)
      .split(COLOUR)
      .map((part, n) => (n % 2 ? part : visible(part)))
      .join("")
      .trimEnd()
      .split("\n");
  }
}
