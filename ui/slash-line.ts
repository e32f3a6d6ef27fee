// Tells a slash command from a task that starts with a path, such as "/tmp is full" or "/login returns 500".
import { splitWords } from "../common/words.ts";

const NAMES = [
  "diff",
  "apply",
  "discard",
  "undo",
  "jobs",
  "model",
  "cost",
  "compact",
  "output",
  "clear",
  "help",
  "exit",
] as const;
export type SlashName = (typeof NAMES)[number];

/** One letter is missing or extra, or the letters are out of order. */
function isMisspelt(typed: string, name: string): boolean {
  const sorted = (word: string) => [...word].sort().join("");
  const differing = Bun.diff.chars(sorted(typed), sorted(name)).filter(({ added, removed }) => added || removed);
  return differing.reduce((sum, { count }) => sum + count, 0) <= 1;
}

/** An unknown name counts if it stands alone, or is nearly a command's and has one word after it, as in "/aply src". */
export function parseSlash(line: string): { name: string; words: string[] } | undefined {
  const [, name, rest = ""] = /^\/([a-z]+)(?:\s+(.*))?$/s.exec(line) ?? [];
  if (!name) return;
  const words = splitWords(rest);
  const isTypo = !words.length || (words.length === 1 && NAMES.some((known) => isMisspelt(name, known)));
  if (isTypo || NAMES.includes(name as SlashName)) return { name, words };
}
