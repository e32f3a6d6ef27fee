// Piped input: saved whole for the sandbox, with its head and tail in the message.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { clip, plain, size } from "../common/text.ts";
import { INPUT } from "../sandbox/furnish.ts";

export function attachInput(input: Buffer, folder: string, cap: number, redact: (text: string) => string): string {
  const bytes = Buffer.from(redact(input.toString("latin1")), "latin1");
  writeFileSync(join(folder, "input"), bytes, { mode: 0o600 });
  const skipped = Math.max(0, bytes.length - 2 * cap);
  const [head, tail] = skipped ? [bytes.subarray(0, cap), bytes.subarray(-cap)] : [bytes, ""];
  const shown = clip({ head: plain(`${head}`), tail: plain(`${tail}`), skipped }, cap);
  return `Piped input (${size(bytes.length)}, all of it in ${INPUT}):\n${shown}`;
}
