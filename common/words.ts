// A path as one word of a line, quoted or escaped as a terminal writes it when a file is dragged in.

/** Quotes count only at the start of a word, as in `'it'\''s'`. Further on, they are apostrophes. */
const QUOTED = /'([^'\n]*)'|"((?:\\.|[^"\\\n])*)"|“([^”\n]*)”|\\(.)/guy;
/** A terminal that escapes spaces leaves the no-break ones, which macOS puts in the name of a screenshot. */
const BARE = /^(?:\\.|\S|[\xa0\u202f](?<=\\ .*)(?=\S))*/u;

/** The word that a text starts with: the part in quotes, and the part after it. */
export function firstWord(text: string): { quoted: string; bare: string } {
  const quoted = text.match(QUOTED)?.join("") ?? "";
  return { quoted, bare: BARE.exec(text.slice(quoted.length))?.[0] ?? "" };
}

export function unquote(word: string): string {
  const { quoted } = firstWord(word);
  const inner = quoted.replace(
    QUOTED,
    (_, single, double, curly, escaped) => single ?? curly ?? escaped ?? double.replace(/\\(["\\$`])/g, "$1"),
  );
  return inner + word.slice(quoted.length).replace(/\\(.)/gu, "$1");
}

export const escapeWord = (text: string): string => text.replace(/[\s'"“\\]/g, "\\$&");

export function splitWords(text: string): string[] {
  const words: string[] = [];
  for (let rest = text.trimStart(); rest; rest = rest.slice(words.at(-1)?.length).trimStart()) {
    const at = rest.startsWith("@") ? "@" : "";
    const { quoted, bare } = firstWord(rest.slice(at.length));
    words.push(at + quoted + bare);
  }
  // An editor writes a file as @"path", also after a slash command.
  return words.map((word) => unquote(word.replace(/^@(?=["'])/, "")));
}
