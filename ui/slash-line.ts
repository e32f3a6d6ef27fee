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

/** An unknown name counts only if it stands alone, as that is more likely a misspelt command than a task. */
export function parseSlash(line: string): { name: string; words: string[] } | undefined {
  const [, name, rest = ""] = /^\/([a-z]+)(?:\s+(.*))?$/s.exec(line) ?? [];
  if (name && (!rest || NAMES.includes(name as SlashName))) return { name, words: splitWords(rest) };
}
