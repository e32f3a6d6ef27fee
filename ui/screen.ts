// A scrolling terminal with a few live lines at the bottom. Only glovebox's own lines start in the first column:
// everything else is wrapped here and indented, so that it cannot pass for a question.
import { type Style, styleFor } from "./style.ts";

const FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const RESIZE_MS = 700;
const WRAP = { off: "\x1b[?7l", on: "\x1b[?7h" };

const up = (rows: number): string => (rows ? `\x1b[${rows}A` : "");

export class Screen {
  readonly style: Style;
  readonly animated: boolean;
  /** What the user is typing, under the live lines. The cursor stands at its end. */
  footer: () => string[] = () => [];
  /** At least this many rows stand above the live ones. */
  printed = 0;
  #resized = { width: 0, at: 0 };
  #live: () => string[] = () => [];
  #status = { text: "", since: 0 };
  /** The rows that are drawn, down to the cursor. */
  #drawn: string[] = [];
  #timer?: Timer;
  /** Output that waits while the user is being asked something. */
  #held?: string;

  constructor(readonly stream: NodeJS.WriteStream) {
    this.style = styleFor(stream);
    this.animated = stream.isTTY && process.env.TERM !== "dumb";
  }

  get width(): number {
    return Math.max(20, (this.stream.isTTY && this.stream.columns) || 80);
  }

  lines(lines: string[], first?: string): void {
    this.write(this.indented(lines, first));
  }

  /** `first` starts the first row, and spaces of the same width all others. */
  indented(lines: string[], first = "  "): string {
    const rest = " ".repeat(Bun.stringWidth(first));
    const columns = this.width - Bun.stringWidth(first);
    const wrap = (line: string): string[] => {
      if (!this.stream.isTTY || Bun.stringWidth(line) <= columns) return line.split("\n");
      // The rows of an indented line hang under it, so that the rest of a "+" line cannot read as a "-" line.
      const hang = line.startsWith(" ") ? "    " : "";
      const rows = Bun.wrapAnsi(line, columns - hang.length, { hard: true, trim: false }).split("\n");
      return rows.map((row, n) => (n ? hang : "") + row);
    };
    const rows = lines.flatMap((line) => wrap(this.stream.isTTY ? line.replaceAll("\t", "    ") : line));
    return rows.map((row, n) => (row ? `${n ? rest : first}${row}\n` : "\n")).join("");
  }

  write(text: string): void {
    if (this.printed < 100) this.printed += text.split("\n", 100).length - 1;
    if (this.#held !== undefined) this.#held += text;
    else if (text || this.#drawn.length) this.stream.write(this.#erasure() + text);
  }

  /** Says what is being waited for, under some live lines. Nothing is drawn for a wait too short to notice. */
  wait(text: string, live: () => string[] = () => []): void {
    if (text !== this.#status.text) this.#status = { text, since: Date.now() };
    this.#live = live;
    if (this.animated) this.#timer ??= setInterval(() => this.#held === undefined && this.draw(), 80);
  }

  rest(): void {
    this.#status.text = "";
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.write("");
  }

  /** Leaves the terminal to a question or a pager, which may set a footer of its own. */
  hold(): Disposable {
    const { footer } = this;
    this.erase();
    this.#held = "";
    this.footer = () => [];
    return {
      [Symbol.dispose]: () => {
        const held = this.#held ?? "";
        this.#held = undefined;
        this.footer = footer;
        this.write(held);
      },
    };
  }

  draw(): void {
    const footer = this.footer();
    if (!this.animated) return this.#echo(footer.join("\n"));
    const live =
      this.#timer && this.#held === undefined ? [...(this.#isResizing() ? [] : this.#live()), this.#spinner()] : [];
    const rows = [...live.map((row) => `  ${row}`), ...footer]
      .slice(-Math.max(2, (this.stream.rows || 24) - 3))
      .map((row) => Bun.sliceAnsi(row.replaceAll("\t", "    "), 0, this.width - 1));
    if (!rows.length) return this.erase();
    // A window is narrowed, and its rows are wrapped, before glovebox hears of it. No count of rows can be trusted
    // then, so the cursor waits at the top of them, and the terminal is told not to wrap what is drawn meanwhile.
    const toTop = footer.length ? "" : `\r${up(rows.length - 1)}`;
    this.stream.write(`${this.#erasure()}${WRAP.off}${rows.join("\n")}${WRAP.on}${toTop}`);
    this.#drawn = footer.length ? rows : [""];
  }

  erase(): void {
    if (this.#drawn.length) this.stream.write(this.#erasure());
  }

  /** Each step of a drag would wrap wide rows anew, and push them up to where they cannot be erased. */
  #isResizing(): boolean {
    const { width } = this;
    if (width !== this.#resized.width) this.#resized = { width, at: this.#resized.width && Date.now() };
    return Date.now() - this.#resized.at < RESIZE_MS;
  }

  #spinner(): string {
    const waited = Date.now() - this.#status.since;
    const frame = FRAMES[Math.floor(Date.now() / 80) % FRAMES.length];
    return this.style.dim(`${frame} ${this.#status.text}${waited > 2000 ? ` (${Math.floor(waited / 1000)} s)` : ""}`);
  }

  /** Where nothing can be erased, the footer grows in place, or starts again below. */
  #echo(text: string): void {
    const [drawn = ""] = this.#drawn;
    if (text !== drawn) this.stream.write(text.startsWith(drawn) ? text.slice(drawn.length) : `\n${text}`);
    this.#drawn = text ? [text] : [];
  }

  #erasure(): string {
    const rows = this.#drawn.reduce((sum, row) => sum + Math.max(1, Math.ceil(Bun.stringWidth(row) / this.width)), 0);
    this.#drawn = [];
    if (!rows) return "";
    // tmux saves a screen that is cleared from its very corner to the history, so the first cell goes separately.
    return this.animated ? `\r${up(rows - 1)}\x1b[C\x1b[J\r\x1b[K` : "\n";
  }
}
