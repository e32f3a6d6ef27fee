// Renders Markdown as it streams: a block is printed once it is complete, and shown live until then.
import { visible } from "../common/text.ts";
import type { Screen } from "./screen.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: colours are the only escapes to keep
const COLOUR = /(\x1b\[[\d;]*m)/;
const ADDED_SPACES = new RegExp(` {1,2}(?=${COLOUR.source}*$)`, "gm");
/**
 * Markdown would drop these from `__init__.py`, `src/*.ts`, `HEAD~2..HEAD~1` and `on[name](event)`, and a bar in code
 * would split a table's cell. Noncharacters stand in for them while it renders.
 */
const [SIGNS, STAND_INS] = ["*_~[|", "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4"];
const BACKSLASH = "\ufdd5";
/** A backslash is text unless it escapes markup. In a word that has one before a letter, as a path does, all are. */
const PLAIN_BACKSLASH = /\\(?![*_~[\]|`<>#$\n])|\\(?!\|)(?<=\\[a-z]\S{1,200})/;
/** Bun colours the strings in fenced code, and needs their backslashes to find where they end. */
const FENCED_OR_BACKSLASH = new RegExp(`\`{3}.*?(?:\`{3}|$)|(${PLAIN_BACKSLASH.source})`, "gis");
/** Code ends at a run of as many backticks as began it. */
const CODE = /(?<!`)(`+)[^`\n].*?(?<!`)\1(?!`)/g;
/** An escape, a cell's edge, a bullet, a rule or a fence. */
const STRUCTURE = /\\.|\||^[ \t>]*(?:\* |[*_]{3,}$|~{3,})/;
/** Any bracket but one that would define a link, as in `[ERROR]: timeout`, or start one in mid-word or as `[[a|b]]`. */
const BRACKET = /\[(?!\[|[^[\]\n]*\]:|(?<=\w\[)[^[\]\n]*\]\()/;
/** Two double asterisks that each touch a slash, and so belong to globs. */
const GLOBS = /(?:\*\*\/|(?<=\/)\*\*[^\w`])(?:(?!\*\*).){0,500}(?:(?<=\/)\*\*|\*\*\/)/;
/** A pair of signs around whole words, with no more of the same between them. The words may end in emphasis too. */
const EMPHASIS = /(?<![\w*])(\*{2,3}(?![\s*])|\*(?=\w)|~~)((?:(?!\1).){1,500}?(?:\*(?=\*\*))?)(?<=\S)\1(?![\w*])/;
const MARKUP_OR_SIGN = new RegExp(
  `${STRUCTURE.source}|${BRACKET.source}|(?!${GLOBS.source})${EMPHASIS.source}|([${SIGNS}])`,
  "gm",
);
/** A table takes the backslash from an escaped bar, even in code. */
const SIGN_IN_CODE = new RegExp(`(?<!\\\\(?=\\|))[${SIGNS}]`, "g");

const standInFor = (sign: string): string => STAND_INS.charAt(SIGNS.indexOf(sign));
/** A sign that is no markup is text. */
const protectProse = (text: string): string =>
  text.replace(MARKUP_OR_SIGN, (markup, pair, words, sign) => {
    if (sign) return standInFor(sign);
    return pair ? pair + protectProse(words) + pair : markup;
  });
const protectBackslashes = (text: string): string =>
  text.replace(FENCED_OR_BACKSLASH, (fenced, backslash) => (backslash ? BACKSLASH : fenced));
const protect = (text: string): string =>
  protectProse(protectBackslashes(text).replace(CODE, (code) => code.replace(SIGN_IN_CODE, standInFor)));
const restore = (text: string): string =>
  text
    .replace(new RegExp(`[${STAND_INS}]`, "g"), (standIn) => SIGNS.charAt(STAND_INS.indexOf(standIn)))
    .replaceAll(BACKSLASH, "\\");

/** Whether a fence is still open, so that a line after these would be code. */
const endsInCode = (lines: string): boolean => Bun.markdown.html(`${lines}\nx`).endsWith("</code></pre>\n");

export class MarkdownStream {
  #block = "";
  #line = "";

  constructor(private readonly screen: Screen) {}

  add(text: string): void {
    const lines = (this.#line + visible(text.replaceAll("\r", ""))).split("\n");
    this.#line = lines.pop() ?? "";
    for (const line of lines) {
      // An indented line after a blank one still belongs to the list above.
      if (this.#block.endsWith("\n\n") && /^\S/.test(line) && !endsInCode(this.#block)) this.#print();
      this.#block += `${line}\n`;
    }
  }

  /** The unfinished block. */
  live(): string[] {
    const text = this.#block + this.#line;
    if (text.length <= 8000) return ["", ...this.#render(text)];
    const fence = endsInCode(text.slice(0, -4000)) ? "```" : "";
    return ["", ...this.#render(`${fence}\n${text.slice(-4000)}`)];
  }

  flush(): void {
    this.#block += this.#line;
    this.#print();
    this.drop();
  }

  drop(): void {
    [this.#block, this.#line] = ["", ""];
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
    // Each line break is meant, but Markdown keeps only one that follows two spaces. Code would keep those too.
    return restore(Bun.markdown.ansi(protect(text).replaceAll("\n", "  \n"), options))
      .replace(ADDED_SPACES, "")
      .split(COLOUR)
      .map((part, n) => (n % 2 ? part : visible(part)))
      .join("")
      .trimEnd()
      .split("\n");
  }
}
