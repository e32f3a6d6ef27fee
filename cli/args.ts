// The command line, taken apart.
import { resolve } from "node:path";
import { parseArgs } from "node:util";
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

export interface Args {
  command?: keyof typeof COMMANDS | "help" | "version";
  /** A conversation, or `true` for the user to pick one. */
  id?: string | true;
  continue?: boolean;
  all?: boolean;
  task?: string;
  paths: string[];
  /** The command for `exec`, or what `prune` is to remove. */
  words: string[];
  folder: string;
  flags: Partial<Options>;
}

export function parse(argv: string[]): Args {
  const options = {
    ...Object.fromEntries(
      NAMES.entries().map(([key, name]) => [key, { type: OPTIONS[name].kind.flag ? "boolean" : "string" }] as const),
    ),
    yes: { type: "boolean", short: "y" },
    help: { type: "boolean", short: "h" },
    continue: { type: "boolean", short: "c" },
    all: { type: "boolean" },
    directory: { type: "string", short: "C" },
  } as const;
  const { tokens } = parseArgs({ args: argv, options, strict: false, tokens: true });
  const args: Args = { paths: [], words: [], folder: ".", flags: {} };
  const words: string[] = [];
  let into = words;
  for (const [n, token] of tokens.entries()) {
    const previous = tokens[n - 1];
    if (token.kind === "option-terminator") into = args.paths;
    else if (token.kind === "positional") {
      const followsResume = previous?.kind === "option" && previous.name === "resume" && args.id === true;
      if (
        followsResume &&
        (ID.test(token.value) ||
          (/^[\w-]+$/.test(token.value) && tokens.slice(n + 1).some(({ kind }) => kind === "positional")))
      )
        args.id = token.value;
      else into.push(token.value);
    } else if (token.name === "help" || token.name === "version") return { ...args, command: token.name };
    else if (token.name === "continue") args.continue = true;
    else if (token.name === "all") args.all = true;
    else if (token.name === "resume") args.id = token.value ?? true;
    else {
      const name = NAMES.get(token.name);
      const meant = name ? undefined : suggestion(token.name);
      if (!name && token.name !== "directory")
        throw new UsageError(
          `There is no flag ${token.rawName}: ${meant ? `did you mean --${meant}?` : "see `glovebox --help`."}`,
        );
      const value = token.value ?? (name && OPTIONS[name].kind.flag ? "true" : undefined);
      if (value === undefined || (!token.inlineValue && value.startsWith("--")))
        throw new UsageError(`${token.rawName} needs a value.`);
      const isRelative = name && OPTIONS[name].kind.path && /^(?!~(\/|$))./.test(value);
      if (name) take(args.flags, name, isRelative ? resolve(value) : value, token.rawName);
      else args.folder = value;
    }
  }
  const [first = "", ...rest] = words;
  if (args.all && first !== "list") throw new UsageError("--all goes only with `glovebox list`.");
  if ((first === "exec" || first === "shell") && (args.id || args.continue || args.flags.check))
    throw new UsageError(`\`glovebox ${first}\` has no model, so it takes no --continue, --resume or --check.`);
  if (!Object.hasOwn(COMMANDS, first)) {
    const given = [...words, ...args.paths];
    if (given.length && !given.join("").trim())
      throw new UsageError("The task is empty: say what to do, or give no argument to be asked.");
    return { ...args, task: given.join(" ") || undefined, paths: [] };
  }
  const command = first as keyof typeof COMMANDS;
  if (command === "exec" && (rest.length || !args.paths.join("").trim()))
    throw new UsageError(
      "`glovebox exec` takes its command after --, as in `glovebox exec -- ls -l`: put a task in quotes.",
    );
  if (command === "exec") return { ...args, command, words: args.paths, paths: [] };
  if (command === "prune" && !rest.every((word) => PRUNABLE.test(word)))
    throw new UsageError("`glovebox prune` takes mirrors, environments, images, undo or ids: put a task in quotes.");
  if (rest.length > COMMANDS[command] || (args.paths.length && !/diff|apply|discard/.test(command))) {
    throw new UsageError(
      `\`glovebox ${command}\` does not take these arguments: put a task in quotes, and paths after --.`,
    );
  }
  return { ...args, command, id: rest[0], words: rest };
}
