// Turning untrusted bytes into plain text, and numbers into words.

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to find
export const CONTROLS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

const spell = (character: string): string => {
  const code = character.charCodeAt(0);
  return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
};

/** UTF-8, or UTF-16 after the byte order mark that Windows writes. A blob in memory has its text at once. */
export const decode = (bytes: Uint8Array): string => Bun.peek(new Blob([bytes]).text()) as string;

/** Spells out control characters, for text that the user judges: nothing in it is hidden. */
export const visible = (text: string): string => text.replace(CONTROLS, spell);
export const oneLine = (text: string): string => visible(text).replace(/[\n\t]/g, spell);

/** What a terminal would leave on the screen: no escapes, and only the last redraw of each line. */
export function plain(output: string): string {
  const lastRedraw = (line: string) => line.split("\r").findLast((part) => part) ?? "";
  const text = Bun.stripANSI(output);
  return visible(text.includes("\r") ? text.split("\n").map(lastRedraw).join("\n") : text).toWellFormed();
}

/** At most `bytes` from one end of a text, cut between characters. */
function end(side: "head" | "tail", text: string, bytes: number): string {
  const all = Buffer.from(text);
  if (all.length <= bytes) return text;
  let cut = side === "head" ? bytes : all.length - bytes;
  while (((all[cut] ?? 0) & 0xc0) === 0x80) cut += side === "head" ? -1 : 1;
  return (side === "head" ? all.subarray(0, cut) : all.subarray(cut)).toString();
}

/** A head and a tail within `cap` bytes. `skipped` bytes between the two are already gone. */
export function clip(text: string | { head: string; tail: string; skipped: number }, cap: number, where = ""): string {
  const { head, tail, skipped } = typeof text === "string" ? { head: text, tail: "", skipped: 0 } : text;
  const total = Buffer.byteLength(head) + Buffer.byteLength(tail) + skipped;
  if (total <= cap && !skipped) return head;
  const marker = (omitted: number) => `\n[${omitted} bytes omitted${where}]\n`;
  const half = Math.max(0, (cap - marker(total).length) >> 1);
  const [first, last] = [end("head", head, half), end("tail", skipped ? tail : head, half)];
  return first + marker(total - Buffer.byteLength(first + last)) + last;
}

/** A short key is a local server's placeholder, and could be any word. */
export const realKeys = (keys: (string | undefined)[]): string[] =>
  keys.flatMap((key = "") => (key.length < 12 ? [] : key));

/** For what is not sent to the model, such as an error. */
export const redact = (text: string, ...keys: (string | undefined)[]): string =>
  realKeys(keys).reduce((text, key) => text.replaceAll(key, "[API key]"), text);

/** Cuts a line to at most so many columns. */
export function fit(line: string, columns: number): string {
  const cut = Bun.sliceAnsi(line, 0, columns, "…");
  // The slice takes in a wide character that only starts within it.
  return Bun.stringWidth(cut) > columns ? Bun.sliceAnsi(line, 0, columns - 1, "…") : cut;
}

/** The start of a text, on one line. */
export function brief(text: string, length: number): string {
  const start = text.trim().slice(0, length * 4);
  return fit(oneLine(start.replace(/\s+/g, " ")), length);
}

export const count = (n: number, noun: string): string => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

export function some(names: string[], most = 8): string {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest.toLocaleString("en")} more` : "");
}

export const newId = (): string => crypto.randomUUID().slice(0, 8);

export const dollars = (cost: number): string => `$${cost.toFixed(cost < 0.1 ? 4 : 2)}`;
