// The command line, taken apart.
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { realPath } from "../changes/disk.ts";
import { UsageError } from "../common/errors.ts";
import { OPTIONS, type Options } from "../config/options.ts";
import { NAMES, suggestion, take } from "../config/settings.ts";
import { ID } from "../conversation/history.ts";

/** With the most arguments that each takes. */
const COMMANDS = {
  diff: 1,
  apply: 1,
  discard: 1,
  undo: 1,
  list: 0,
  log: 1,
  login: 0,
  doctor: 0,
  acp: 0,
  exec: 0,
  shell: 0,
  prune: Infinity,
};
/** A kind of what glovebox keeps, or the start of an id. */
const PRUNABLE = /^(mirrors|environments|images|undo|[\da-f]{3,16})$/;
const EXEC_USAGE = "`glovebox exec` takes its command after --, as in `glovebox exec -- ls -l`: put a task in quotes.";

export interface Args {
  command?: keyof typeof COMMANDS | "help" | "version";
  /** A conversation. With `resume` and none, the user picks one. */
  id?: string;
  resume?: boolean;
  continue?: boolean;
  all?: boolean;
  task?: string;
  /** What follows `--`. */
  paths: string[];
  /** The command for `exec`, or what `prune` is to remove. */
  words: string[];
  folder: string;
  flags: Partial<Options>;
}

/** `--resume` is not among these, since its value may be left out. */
const FLAGS = {
  ...Object.fromEntries(
    NAMES.entries().map(([key, name]) => [key, { type: OPTIONS[name].kind.flag ? "boolean" : "string" }] as const),
  ),
  yes: { type: "boolean", short: "y" },
  help: { type: "boolean", short: "h" },
  continue: { type: "boolean", short: "c" },
  directory: { type: "string", short: "C" },
} as const;

export function parse(argv: string[]): Args {
  const { tokens, values } = parseArgs({ args: argv, options: FLAGS, strict: false, tokens: true });
  const folder = typeof values.directory === "string" ? values.directory : ".";
  const args: Args = { paths: [], words: [], folder, flags: {} };
  let into = args.words;
  for (const [n, token] of tokens.entries()) {
    if (token.kind === "option-terminator") into = args.paths;
    else if (token.kind === "positional") {
      const previous = tokens[n - 1];
      const followsResume = previous?.kind === "option" && previous.name === "resume" && !args.id;
      const hasTaskAfter = tokens.slice(n + 1).some(({ kind }) => kind === "positional");
      if (followsResume && (hasTaskAfter ? /^[\w-]+$/ : ID).test(token.value)) args.id = token.value;
      // What follows is that command's own flags, such as --version, and must not be read as glovebox's.
      else if (into === args.words && args.words[0] === "exec") throw new UsageError(EXEC_USAGE);
      else into.push(token.value);
    } else if (token.name === "help" || token.name === "version") return { ...args, command: token.name };
    else if (token.name === "continue" || token.name === "all") args[token.name] = true;
    else if (token.name === "resume") [args.resume, args.id] = [true, token.value];
    else takeFlag(args, token);
  }
  return withCommand(args);
}

function takeFlag(args: Args, flag: { name: string; rawName: string; value?: string; inlineValue?: boolean }): void {
  const name = NAMES.get(flag.name);
  if (!name && flag.name !== "directory") {
    const meant = flag.rawName.startsWith("--") && suggestion(flag.name);
    const advice = meant ? `did you mean --${meant}?` : "see `glovebox --help`.";
    throw new UsageError(`There is no flag ${flag.rawName}: ${advice}`);
  }
  const kind = name && OPTIONS[name].kind;
  const value = flag.value ?? (kind?.flag ? "true" : undefined);
  if (value === undefined || (!flag.inlineValue && value.startsWith("--")))
    throw new UsageError(`${flag.rawName} needs a value.`);
  const isRelative = kind?.path && /^(?!~(\/|$))./.test(value);
  // In a linked folder, ".." is the parent of what the link leads to.
  if (name) take(args.flags, name, isRelative ? resolve(realPath(resolve(args.folder)), value) : value, flag.rawName);
}

/** The first word is a subcommand, or else the start of a task. */
function withCommand(args: Args): Args {
  const { words, paths } = args;
  const [first = "", ...rest] = words;
  if (args.all && first !== "list") throw new UsageError("--all goes only with `glovebox list`.");
  // Other words after these make a task, as in `glovebox help me sort these`.
  if ((first === "help" || first === "version") && rest.every((word) => Object.hasOwn(COMMANDS, word)))
    return { ...args, command: first };
  if (!Object.hasOwn(COMMANDS, first)) {
    const given = [...words, ...paths];
    if (given.length && !given.join("").trim())
      throw new UsageError("The task is empty: say what to do, or give no argument to be asked.");
    return { ...args, task: given.join(" ") || undefined };
  }
  const command = first as keyof typeof COMMANDS;
  const misuse = (what: string) => new UsageError(`\`glovebox ${command}\` ${what}.`);
  if ((command === "exec" || command === "shell") && (args.resume || args.continue || args.flags.check))
    throw misuse("has no model, so it takes no --continue, --resume or --check");
  if (command === "exec" && !paths.join("").trim()) throw new UsageError(EXEC_USAGE);
  if (command === "exec") return { ...args, command, words: paths };
  if (command === "prune" && !rest.every((word) => PRUNABLE.test(word)))
    throw misuse("takes mirrors, environments, images, undo or ids: put a task in quotes");
  const takesPaths = /diff|apply|discard/.test(command);
  if (rest.length > COMMANDS[command] || (paths.length && !takesPaths))
    throw misuse(`does not take these arguments: put a task in quotes${takesPaths ? ", and paths after --" : ""}`);
  return { ...args, command, id: rest[0] ?? args.id, words: rest };
}
