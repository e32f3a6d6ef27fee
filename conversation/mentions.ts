// Finds the paths that a task names after an @.
import { firstWord, unquote } from "../common/words.ts";

const LIMITS = { pathLength: 1024, readings: 24 };

/** Scripts in which a word may follow a path, or come before an @, with no space between. */
const UNSPACED = "[\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Hangul}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}]";
/** An @ that is no part of an address, a path or a shell variable. */
const AT = new RegExp(`(?:(?<![\\p{L}\\p{N}_/\\\\$@])|(?<=${UNSPACED}))@(?=[^\\s@])`, "gu");
/** Where a sentence may take over from a path. A dot or dash with more of a name after it is no such place. */
const PATH_END = new RegExp(
  `(?=[\\p{P}\\p{S}]{1,8}(?:$|[^\\0-~])|[,;'")\\]]|(?![\\0-~])[\\p{P}\\p{S}])|(?<=\\w)(?=${UNSPACED})|$`,
  "gu",
);
/** A path with a line or a range of lines. Compilers and `rg --column` add a column, which is ignored. */
const WITH_LINES = /^(.+?):(\d+)(?:-(\d+)|:\d+)?$/;

/** One way to read what follows an @. */
export interface Mention {
  /** As it was typed, without the @. */
  typed: string;
  path: string;
  lines?: [from: number, to: number];
}

/** The ways to read the start of a text as a path, longest first. Only the disk can tell `a!` from `a` and `!`. */
function readings(text: string): Mention[] {
  const { quoted, bare } = firstWord(text);
  const ends = bare
    .matchAll(PATH_END)
    .take(LIMITS.readings)
    .map(({ index }) => index);
  const words = [...new Set([...(quoted ? [0] : []), ...ends])].reverse().map((end) => quoted + bare.slice(0, end));
  return words.flatMap((typed) => {
    const [, name, from, to = from] = WITH_LINES.exec(typed) ?? [];
    const whole: Mention = { typed, path: unquote(typed) };
    if (name) return [whole, { typed, path: unquote(name), lines: [Number(from), Number(to)] }];
    // What is left of `@../nowhere` or `@{}` names nothing that the user meant.
    return /[\p{L}\p{N}\p{So}]/u.test(typed) ? [whole] : [];
  });
}

/** Each @path, @"a path" or @path:10-40 of a task, once. One that names nothing is given in its shortest reading. */
export function* findMentions(task: string, exists: (path: string) => boolean): Generator<Mention> {
  const seen = new Set<string>();
  let end = 0;
  for (const { index } of task.matchAll(AT)) {
    if (index < end) continue;
    const all = readings(task.slice(index + 1, index + 1 + LIMITS.pathLength));
    const mention = all.find(({ path }) => exists(path)) ?? all.at(-1);
    if (!mention) continue;
    end = index + 1 + mention.typed.length;
    if (!seen.has(mention.typed)) yield mention;
    seen.add(mention.typed);
  }
}
