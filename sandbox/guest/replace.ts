// Exact search and replace, for the `edit` command.
import { isUtf8 } from "node:buffer";

export interface Block {
  search: string;
  replace: string;
}

export class EditError extends Error {}

/** Markers may be longer than seven characters, for text that holds markers of its own. */
export function parseBlocks(input: string): Block[] {
  const blocks: Block[] = [];
  let open: { size: number; parts: string[][] } | undefined;
  for (const [n, line] of input.split(/\r?\n/).entries()) {
    const marker = line.trimEnd();
    if (!open) {
      const size = /^(<{7,}) SEARCH$/.exec(marker)?.[1]?.length;
      if (size) open = { size, parts: [[]] };
      else if (marker)
        throw new EditError(`line ${n + 1} of the input is outside any block: a block starts with <<<<<<< SEARCH`);
    } else if (marker === "=".repeat(open.size)) open.parts.push([]);
    else if (marker !== `${">".repeat(open.size)} REPLACE`) open.parts.at(-1)?.push(line);
    else {
      const [search, replace, extra] = open.parts.map((lines) => lines.map((line) => `${line}\n`).join(""));
      if (search === undefined || replace === undefined || extra !== undefined) {
        throw new EditError(
          `block ${blocks.length + 1} needs exactly one ======= line. If the text holds one, make all three markers longer`,
        );
      }
      blocks.push({ search, replace });
      open = undefined;
    }
  }
  if (open) throw new EditError(`block ${blocks.length + 1} does not end with >>>>>>> REPLACE`);
  if (!blocks.length) throw new EditError("no block was given on stdin");
  return blocks;
}

function positions(text: string, wanted: string): number[] {
  const found: number[] = [];
  for (let at = wanted ? text.indexOf(wanted) : -1; at >= 0; at = text.indexOf(wanted, at + 1)) found.push(at);
  return found;
}

function excerpts(lines: string[], starts: number[], length: number): string {
  const show = (start: number) =>
    lines.slice(Math.max(0, start - 1), start + Math.min(length, 20) + 1).map((line) => line.slice(0, 300));
  return starts.map((start) => `--- at line ${start + 1}\n${show(start).join("\n")}`).join("\n");
}

/** Where the most lines look alike, by the words that they share. */
function nearest(lines: string[], search: string[]): number[] {
  const words = (line: string) => new Set(line.toLowerCase().match(/\w+|[^\s\w]/g));
  const [have, want] = [lines.map(words), search.slice(0, 20).map(words)];
  const likeness = (a: Set<string>, b = new Set<string>()) => a.intersection(b).size / (a.union(b).size || 1);
  const scores = lines.map((_, start) => ({
    start,
    score: want.reduce((sum, line, n) => sum + likeness(line, have[start + n]), 0),
  }));
  const ranked = scores.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score);
  return ranked
    .filter(({ score }) => score >= (ranked[0]?.score ?? 0) * 0.8)
    .slice(0, 3)
    .map(({ start }) => start);
}

/** Two characters between which no match may start or end. */
const IN_WORD = /^\w\w$/;
/** In Shift-JIS, GBK and Big5, the second byte of a character may be one that ASCII has too. */
const IN_WORD_OR_CHARACTER = /^(\w\w|[\x81-\xfe][@-~])$/;

/** `found` are the offsets of the matches, of which there are none or several. */
function describeMismatch(text: string, search: string, found: number[]): string {
  const [lines, wanted] = [text.split("\n"), search.slice(0, -1).split("\n")];
  if (found.length) {
    const starts = found.slice(0, 5).map((at) => text.slice(0, at).split("\n").length - 1);
    return `matches ${found.length} places: add lines that tell them apart\n${excerpts(lines, starts, wanted.length)}`;
  }
  const starts = nearest(lines, wanted);
  return starts.length
    ? `matches nowhere. The nearest text\n${excerpts(lines, starts, wanted.length)}`
    : "matches nowhere";
}

function replaceOne(text: string, { search, replace }: Block, name: string, inWord: RegExp): string {
  if (!search) {
    if (text) throw new EditError(`${name} has an empty SEARCH, which is only for a new or empty file`);
    return replace;
  }
  const flat = text.replaceAll("\r\n", "\n");
  // Whole lines are preferred to a match inside a line, and part of a word or number is no match.
  const whole = positions(`\n${flat}\n`, `\n${search}`);
  const splitsWord = (at: number) => at > 0 && inWord.test(flat.slice(at - 1, at + 1));
  const found = whole.length
    ? whole
    : positions(flat, search.slice(0, -1)).filter((at) => !splitsWord(at) && !splitsWord(at + search.length - 1));
  const [start] = found;
  if (start === undefined || found.length > 1)
    throw new EditError(`${name} ${describeMismatch(flat, search, found)}`.trim());
  const removesLines = whole.length > 0 && !replace;
  /** Turns an offset in `flat` into one in `text`. */
  const original = (offset: number) => {
    let at = offset;
    for (let crlf = text.indexOf("\r\n"); crlf >= 0 && crlf < at; crlf = text.indexOf("\r\n", crlf + 2)) at++;
    return at;
  };
  const [from, to] = [original(start), original(start + search.length - (removesLines ? 0 : 1))];
  const ending = /\r?\n/.exec(text.slice(from))?.[0] ?? (text.includes("\r\n") ? "\r\n" : "\n");
  const edited = text.slice(0, from) + replace.slice(0, -1).replaceAll("\n", ending) + text.slice(to);
  // A blank line at the end of a SEARCH also matches the end of the file, and takes the last newline with it.
  return text.endsWith("\n") && edited && !edited.endsWith("\n") ? edited + ending : edited;
}

/**
 * The encoding of a file that is not Unicode cannot be known. So a block may write only ASCII, which is the same in all
 * encodings, and characters that its SEARCH has matched in the file.
 */
function checkEncodable({ search, replace }: Block): void {
  const known = new Set(search);
  const unknown = [...replace].find((character) => character > "\x7f" && !known.has(character));
  if (unknown)
    throw new EditError(
      `the file is not UTF-8, so the bytes for "${unknown}" are not known. Write it with a tool that is told the file's encoding, such as iconv`,
    );
}

/** Bytes outside the blocks stay as they are, in any encoding. */
export function applyBlocks(bytes: Buffer, blocks: Block[]): Buffer {
  const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? "utf16le" : isUtf8(bytes) ? "utf8" : "latin1";
  if (encoding === "latin1") blocks.forEach(checkEncodable);
  const [, mark = "", text = ""] = /^(\ufeff?)(.*)$/s.exec(bytes.toString(encoding)) ?? [];
  const inWord = encoding === "latin1" ? IN_WORD_OR_CHARACTER : IN_WORD;
  const edited = blocks.reduce((text, block, n) => replaceOne(text, block, `block ${n + 1}`, inWord), text);
  return Buffer.from(mark + edited, encoding);
}
