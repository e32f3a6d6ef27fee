// Tells text from other bytes, which must never reach the model as text.
import { decode } from "../common/text.ts";

/** The largest file that is read for the model. */
export const READ_LIMIT = 2 ** 26;
const SAMPLE = 8000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to find
const ODD = /[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]/g;

/** A few odd bytes are allowed, as in a log or in Latin-1. A PDF may start with pages of plain characters. */
export function isText(bytes: Buffer): boolean {
  const sample = bytes.toString("utf8", 0, SAMPLE);
  const odd = sample.match(ODD)?.length ?? 0;
  return !bytes.includes(0) && !sample.startsWith("%PDF-") && odd <= sample.length * 0.3;
}

/** Nothing, if the bytes are not text. */
export function textOf(bytes: Buffer): string | undefined {
  if (!isText(Buffer.from(decode(bytes.subarray(0, SAMPLE))))) return;
  const text = decode(bytes);
  return text.includes("\0") ? undefined : text;
}
