// Piped input: saved whole for the sandbox. The message gets the head and tail of a text, or a picture as an image.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { clip, plain, redact, size } from "../common/text.ts";
import { INPUT } from "../workspace/setup.ts";
import { type Attachment, attachBinary, whyNotAttached } from "./attachments.ts";
import { isText, textOf } from "./binary.ts";

export interface InputOptions {
  /** The conversation's. */
  folder: string;
  /** The most bytes of text to show. */
  cap: number;
  redact(text: string): string;
  /** The API keys, which are all that is taken out of binary input: it is never shown, and a mark would damage it. */
  keys: string[];
  notice(text: string): void;
}

export async function attachInput(piped: Buffer, options: InputOptions): Promise<Attachment[]> {
  const { folder, cap, keys, notice } = options;
  // Text in UTF-16 becomes UTF-8, in which secrets can be found. All other bytes stay as they are.
  const converted = isText(piped) ? undefined : textOf(piped);
  const input = converted === undefined ? piped : Buffer.from(converted);
  // Latin-1 has one character for each byte, so every byte outside a secret comes back unchanged.
  const whole = input.toString("latin1");
  const bytes = Buffer.from(isText(input) ? options.redact(whole) : redact(whole, ...keys), "latin1");
  writeFileSync(join(folder, "input"), bytes, { mode: 0o600 });
  const heading = `Piped input (${size(bytes.length)}, all of it in ${INPUT}):`;
  if (!isText(bytes)) {
    try {
      return [heading, await attachBinary(INPUT, bytes)];
    } catch (error) {
      notice(`The piped input is not attached: ${whyNotAttached(error)}. Commands can read it at ${INPUT}.`);
      return [`${heading} binary, so it is not shown.`];
    }
  }
  const skipped = Math.max(0, bytes.length - 2 * cap);
  const [head, tail] = skipped ? [bytes.subarray(0, cap), bytes.subarray(-cap)] : [bytes, ""];
  return [`${heading}\n${clip({ head: plain(`${head}`), tail: plain(`${tail}`), skipped }, cap)}`];
}
