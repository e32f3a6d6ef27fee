#!/usr/bin/env -S bun --no-env-file --config=/dev/null
// The flags above keep Bun from loading the current folder's .env, and from running its bunfig.toml.
import { Project } from "./changes/project.ts";
import { parse } from "./cli/args.ts";
import { HELP } from "./cli/help.ts";
import { messageOf, UsageError } from "./common/errors.ts";
import { loadSettings } from "./config/settings.ts";
import { version } from "./package.json";
import { printFailure, withJson } from "./ui/json.ts";
import { Terminal } from "./ui/terminal.ts";

const argv = Bun.argv.slice(2);
let json = argv.slice(0, argv.includes("--") ? argv.indexOf("--") : undefined).includes("--json");
let terminal: Terminal | undefined;

async function main(): Promise<number> {
  const args = parse(argv);
  if (args.command === "help" || args.command === "version") {
    process.stdout.write(args.command === "help" ? HELP : `${version}\n`);
    return 0;
  }
  const settings = loadSettings(args.flags);
  if (args.command === "acp") return (await import("./ui/acp.ts")).serve(settings);
  json = settings.json;
  const isExec = args.command === "exec" || args.command === "shell";
  terminal = new Terminal({ ...settings, leavesStdout: isExec, folder: args.folder });
  const frontend = json ? withJson(terminal) : terminal;
  const notice = (text: string) => frontend.emit({ type: "notice", text });
  const context = { args, settings, project: new Project(args.folder), terminal, frontend, notice };
  if (!args.command) return (await import("./cli/run.ts")).run(context);
  if (isExec) return (await import("./cli/exec.ts")).exec(context);
  if (args.command === "prune") return (await import("./cli/prune.ts")).prune(context);
  if (args.command === "doctor") return (await import("./cli/doctor.ts")).doctor(context);
  if (args.command === "login") return (await import("./cli/login.ts")).login(settings, terminal).then(() => 0);
  return (await import("./cli/saved.ts")).runSaved(context);
}

function fail(error: unknown): number {
  const exitCode = error instanceof UsageError ? 2 : 1;
  terminal?.close();
  printFailure(messageOf(error), exitCode, json);
  return exitCode;
}

for (const event of ["uncaughtException", "unhandledRejection"])
  process.on(event, (error) => process.exit(fail(error)));
main()
  .finally(() => terminal?.finish())
  .catch(fail)
  .then(async (exitCode) => {
    terminal?.close();
    // A pipe takes its bytes slowly, and exiting would cut them off.
    await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
    process.exit(exitCode);
  });
