// Replaces secrets in a text with marks, in time that grows with the text and not with the number of secrets.
import { credentialsInUrls, privateKeys, type Span } from "./secret-patterns.ts";

/** How each mark begins. It is put together here so that this file holds no mark, and can be edited like any other. */
export const MARK = ["[redacted", "by glovebox:"].join(" ");

/** Values are looked up by their last characters, since tokens of one kind start alike. None may be shorter. */
const SHORTEST_VALUE = 6;
/** A shorter piece of a value is left at a cut, where it is more likely to be something else. */
const SHORTEST_PIECE = 4;
/** How much of a stream is remembered. It holds a whole private key. */
const STREAM_CONTEXT = 2 ** 13;
const CUT_URL = /:\/\/[^\s/:@]{0,512}:(?!\d+(?:\/|$))((?:(?!:\/\/)[^\s@]){1,4096})$/;
/** One character, or one byte, as a URL, JSON or a shell in double quotes may spell it. */
const ESCAPE = /%[\da-fA-F]{2}|\\u[\da-fA-F]{4}|\\["\\/nrt$`]/g;

/** Each character is shifted out of 18 bits after six steps, so this is a hash of the last six. */
const HASHES = 2 ** 18;
const roll = (hash: number, code: number): number => ((hash << 3) ^ code) & (HASHES - 1);

export class Redactor {
  readonly #labels = new Map<string, string>();
  readonly #byHash = new Map<number, string[]>();
  /** Answers for most positions in a text, faster than the map can. */
  readonly #hasHash = new Uint8Array(HASHES);

  /** From now on the value is removed, also as it would stand in JSON, in a URL or in base64. */
  add(value: string, label: string): void {
    if (value.length < SHORTEST_VALUE || this.#labels.has(value)) return;
    const inJson = JSON.stringify(value).slice(1, -1);
    const inBase64 = Buffer.from(value).toString("base64").replace(/=+$/, "");
    const inBytes = Buffer.from(value).toString("latin1");
    const inForm = inBytes.replaceAll(" ", "+");
    for (const spelling of [value, inJson, encodeURIComponent(value.toWellFormed()), inBase64, inBytes, inForm]) {
      if (this.#labels.has(spelling)) continue;
      let hash = 0;
      for (let at = 0; at < spelling.length; at++) hash = roll(hash, spelling.charCodeAt(at));
      this.#labels.set(spelling, label);
      this.#byHash.getOrInsert(hash, []).push(spelling);
      this.#hasHash[hash] = 1;
    }
  }

  /** Grows with each value that is added. */
  get size(): number {
    return this.#labels.size;
  }

  readonly redact = (text: string): string => this.#replace(text, this.#find(text));

  /** For the two ends of a text whose middle is gone. A cut may have gone through a secret. */
  redactEnds({ head, tail, skipped }: { head: string; tail: string; skipped: number }) {
    if (!skipped) return { head: this.redact(head), tail, skipped };
    return {
      head: this.#replace(head, [...this.#find(head), ...this.#cutAtEnd(head)]),
      tail: this.#replace(tail, [...this.#find(tail), ...this.#cutAtStart(tail)]),
      skipped,
    };
  }

  /** For a text that comes in pieces, each of which is passed on at once. Some may be missing. */
  stream(): (piece: string) => string {
    let earlier = "";
    return (piece) => {
      const text = earlier + piece;
      const shift = earlier.length;
      const spans = [...this.#find(text), ...this.#cutAtEnd(text)]
        .filter(({ end }) => end > shift)
        .map(({ start, end, label }) => ({ start: Math.max(start - shift, 0), end: end - shift, label }));
      const followsAnother = shift > 0;
      earlier = text.slice(-STREAM_CONTEXT);
      return this.#replace(piece, followsAnother ? [...spans, ...this.#cutAtStart(piece)] : spans);
    };
  }

  #find(text: string): Span[] {
    return [...this.#values(text), ...this.#escapedValues(text), ...credentialsInUrls(text), ...privateKeys(text)];
  }

  #values(text: string): Span[] {
    const spans: Span[] = [];
    const hasHash = this.#hasHash;
    const length = this.#labels.size ? text.length : 0;
    for (let hash = 0, end = 1; end <= length; end++) {
      hash = roll(hash, text.charCodeAt(end - 1));
      if (!hasHash[hash]) continue;
      for (const value of this.#byHash.get(hash) ?? [])
        if (text.endsWith(value, end)) spans.push({ start: end - value.length, end, label: this.#labelOf(value) });
    }
    return spans;
  }

  /** Programs differ in which characters they escape, so no list of spellings has them all. */
  #escapedValues(text: string): Span[] {
    const unescaped = this.#labels.size ? text.replace(ESCAPE, characterOf) : text;
    const spans = unescaped === text ? [] : this.#values(unescaped);
    if (!spans.length) return spans;
    const starts = startsOfCharacters(text);
    return spans.map(({ start, end, label }) => ({ start: starts[start] ?? 0, end: starts[end] ?? 0, label }));
  }

  /** The starts of secrets with which a text ends. */
  *#cutAtEnd(text: string): Generator<Span> {
    const end = text.length;
    for (const [value, at] of this.#holding(text.slice(-SHORTEST_PIECE))) {
      const piece = value.slice(0, at + SHORTEST_PIECE);
      if (text.endsWith(piece)) yield { start: end - piece.length, end, label: this.#labelOf(value) };
    }
    const password = CUT_URL.exec(text.slice(-STREAM_CONTEXT))?.[1];
    if (password) yield { start: end - password.length, end, label: "credential" };
  }

  /** The ends of secrets with which a text starts. */
  *#cutAtStart(text: string): Generator<Span> {
    for (const [value, at] of this.#holding(text.slice(0, SHORTEST_PIECE)))
      if (text.startsWith(value.slice(at))) yield { start: 0, end: value.length - at, label: this.#labelOf(value) };
  }

  *#holding(piece: string): Generator<[value: string, at: number]> {
    if (piece.length < SHORTEST_PIECE) return;
    for (const value of this.#labels.keys())
      for (let at = value.indexOf(piece); at >= 0; at = value.indexOf(piece, at + 1)) yield [value, at];
  }

  #labelOf(value: string): string {
    return this.#labels.get(value) ?? "";
  }

  /** Secrets that overlap share one mark. */
  #replace(text: string, spans: Span[]): string {
    let [result, done] = ["", 0];
    for (const { start, end, label } of spans.sort((a, b) => a.start - b.start)) {
      if (start >= done) result += `${text.slice(done, start)}${MARK} ${label}]`;
      done = Math.max(done, end);
    }
    return result + text.slice(done);
  }
}

function characterOf(escaped: string): string {
  if (escaped.startsWith("%")) return String.fromCharCode(Number.parseInt(escaped.slice(1), 16));
  return /[$`]/.test(escaped) ? escaped.slice(1) : JSON.parse(`"${escaped}"`);
}

/** Where each character starts, if an escape counts as one, and then where the text ends. */
function startsOfCharacters(text: string): Uint32Array {
  const starts = new Uint32Array(text.length + 1);
  let [count, at] = [0, 0];
  for (const { 0: escaped, index } of text.matchAll(ESCAPE)) {
    while (at <= index) starts[count++] = at++;
    at = index + escaped.length;
  }
  while (at <= text.length) starts[count++] = at++;
  return starts;
}
