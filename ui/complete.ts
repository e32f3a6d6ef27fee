// What Tab offers: slash commands, and paths after an @ or after a slash command.
import { readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { oneLine } from "../common/text.ts";
import { escapeWord, unquote } from "../common/words.ts";

/** As readline wants it: each way to go on with the end of the line, and that end. */
export type Completer = (line: string) => [matches: string[], end: string];

const LISTED = 60;
const PARTIAL = /(['"])[^'"]*$|(?:\\.|[^\s\\])*$/.source;
const AFTER_AT = new RegExp(`(?<=(?<![\\w/])@)(?:${PARTIAL})`);
const AFTER_COMMAND = new RegExp(`(?<=[^\\\\] )(?:${PARTIAL})`);

/** The names in a folder that start in some way, with a slash after those of folders. */
function namesIn(folder: string, start: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true })
      .filter(({ name }) => name.startsWith(start) && (start || !name.startsWith(".")) && name === oneLine(name))
      .map((entry) => {
        const target = entry.isSymbolicLink()
          ? statSync(resolve(folder, entry.name), { throwIfNoEntry: false })
          : entry;
        return entry.name + (target?.isDirectory() ? "/" : "");
      });
  } catch {
    // What has been typed so far need not be a folder that can be read.
    return [];
  }
}

export function completer(folder: string, commands: string[] = []): Completer {
  return (line) => {
    if (/^\/[a-z]*$/.test(line))
      return [commands.map((name) => `/${name} `).filter((command) => command.startsWith(line)), line];
    const [typed, quote] = AFTER_AT.exec(line) ?? (/^\/[a-z]+ /.test(line) ? AFTER_COMMAND.exec(line) : null) ?? [];
    if (typed === undefined) return [[], line];
    const path = (quote ? typed.slice(1) : unquote(typed)).replace(/^~(?=\/)/, homedir);
    const start = path.slice(path.lastIndexOf("/") + 1);
    const names = namesIn(resolve(folder, path.slice(0, path.length - start.length)), start).sort();
    // The first and the last decide what all have in common.
    const matches = names.toSpliced(LISTED - 1, names.length - LISTED).map((name) => {
      const rest = name.slice(start.length);
      return typed + (quote ? rest : escapeWord(rest)) + (name.endsWith("/") ? "" : `${quote ?? ""} `);
    });
    return [matches, typed];
  };
}

/** What all the matches add to a line. */
export function certainPart([[first = "", ...others], end]: ReturnType<Completer>): string {
  let shared = first;
  while (!others.every((match) => match.startsWith(shared))) shared = shared.replace(/.$/su, "");
  return shared.slice(end.length);
}
