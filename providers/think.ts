// Some servers leave a model's reasoning in the text, between <think> tags at its start.

const TAGS = ["think", "thinking", "thought"];
/** The space after a closing tag, up to the indentation of the answer's first line. */
const GAP = /^\s*\n|^\s+/;

type Kind = "text" | "reasoning";

/** Tells the two apart as they stream. A tag further into the text is only text. */
export class ThinkSplitter {
  #state: "start" | "thinking" | "after" | "text" = "start";
  #closing = "";
  /** What may yet turn out to be part of a tag. */
  #held = "";

  constructor(private readonly take: (kind: Kind, text: string) => void) {}

  add(delta: string): void {
    this.#held += delta;
    if (this.#state === "start") this.#open();
    if (this.#state === "thinking") this.#think();
    if (this.#state === "after" && this.#held.trim()) {
      this.#held = this.#held.replace(GAP, "");
      this.#state = "text";
    }
    if (this.#state === "text") this.#release("text");
  }

  end(): void {
    if (this.#state !== "after") this.#release(this.#state === "thinking" ? "reasoning" : "text");
  }

  #open(): void {
    const start = this.#held.trimStart();
    const tag = TAGS.find((name) => start.startsWith(`<${name}>`));
    if (tag) {
      this.#state = "thinking";
      this.#closing = `</${tag}>`;
      this.#held = start.slice(`<${tag}>`.length);
    } else if (!TAGS.some((name) => `<${name}>`.startsWith(start))) this.#state = "text";
  }

  #think(): void {
    const at = this.#held.indexOf(this.#closing);
    if (at < 0) return this.#release("reasoning", Math.max(0, this.#held.length - this.#closing.length));
    this.#release("reasoning", at);
    this.#held = this.#held.slice(this.#closing.length);
    this.#state = "after";
  }

  #release(kind: Kind, length = this.#held.length): void {
    // A character of two code units stays whole.
    const end = this.#held.slice(0, length).isWellFormed() || length === this.#held.length ? length : length - 1;
    if (end > 0) this.take(kind, this.#held.slice(0, end));
    this.#held = this.#held.slice(end);
  }
}

/** Where the model's template opens the tag, the text has only the closing one, on a line of its own. */
export function afterUnopenedThink(text: string): string {
  const closing = /^<\/think>\s*$/m.exec(text);
  if (!closing || /<think>|```/.test(text.slice(0, closing.index))) return text;
  return text.slice(closing.index + closing[0].length).replace(GAP, "");
}
