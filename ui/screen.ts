// A scrolling terminal with a few live lines at the bottom. Only glovebox's own lines start in the first column:
// everything else is wrapped here and indented, so that it cannot pass for a question.
import { type Style, styleFor } from "./style.ts";

const FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";

export class Screen {
  readonly style: Style;
  readonly animated: boolean;
  #live: () => string[] = () => [];
  #status = { text: "", since: 0 };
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
    if (this.#held !== undefined) this.#held += text;
    else if (text || this.#drawn.length) this.stream.write(this.#erase() + text);
  }

  /** Says what is being waited for, under some live lines. Nothing is drawn for a wait too short to notice. */
  wait(text: string, live: () => string[] = () => []): void {
    if (text !== this.#status.text) this.#status = { text, since: Date.now() };
    this.#live = live;
    if (this.animated) this.#timer ??= setInterval(() => this.#draw(), 80);
  }

  rest(): void {
    this.#status.text = "";
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.write("");
  }

  /** Leaves the terminal to a question or a pager. */
  hold(): Disposable {
    this.write("");
    this.#held = "";
    return {
      [Symbol.dispose]: () => {
        const held = this.#held ?? "";
        this.#held = undefined;
        this.write(held);
      },
    };
  }

  #draw(): void {
    if (this.#held !== undefined) return;
    const waited = Date.now() - this.#status.since;
    const spinner = `${FRAMES[Math.floor(Date.now() / 80) % FRAMES.length]} ${this.#status.text}${waited > 2000 ? ` (${Math.floor(waited / 1000)} s)` : ""}`;
    const live = this.#live().slice(-Math.max(1, (this.stream.rows || 24) - 4));
    const rows = [...live, this.style.dim(spinner)].map((row) =>
      Bun.sliceAnsi(`  ${row.replaceAll("\t", "    ")}`, 0, this.width - 1),
    );
    this.stream.write(`${this.#erase()}${rows.join("\n")}`);
    this.#drawn = rows;
  }

  #erase(): string {
    // A window that was narrowed has wrapped the rows.
    const rows = this.#drawn.reduce((sum, row) => sum + Math.max(1, Math.ceil(Bun.stringWidth(row) / this.width)), 0);
    this.#drawn = [];
    return rows ? `\r${rows > 1 ? `\x1b[${rows - 1}A` : ""}\x1b[J` : "";
  }
}
