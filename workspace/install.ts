// What a package manager installs stays in the sandbox. Once its manifest or lock file has been applied, the user is
// offered the same install on their own machine. No flag answers this question.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { messageOf } from "../common/errors.ts";
import type { Frontend } from "../common/events.ts";
import { within } from "../common/paths.ts";
import { readText } from "../common/state.ts";
import { brief, plain } from "../common/text.ts";

const MANIFESTS: Record<string, string> = { node_modules: "package.json", ".venv": "pyproject.toml" };
const PIP = ".venv/bin/python -m pip install -r requirements.txt";
/** By the folder that they fill. The first whose file exists is the project's. */
const INSTALLERS: Record<string, Record<string, string>> = {
  node_modules: {
    "pnpm-lock.yaml": "pnpm install",
    "yarn.lock": "yarn install",
    "bun.lock": "bun install",
    "bun.lockb": "bun install",
    "package-lock.json": "npm install",
    "package.json": "npm install",
  },
  ".venv": {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "requirements.txt": PIP,
  },
};

/** An environment that uv made has no pip. */
function commandFor(dependencies: string, usual: string): string {
  const isUvs = usual === PIP && /^uv = /m.test(readText(join(dependencies, "pyvenv.cfg")) ?? "");
  return isUvs ? "uv pip install --python .venv -r requirements.txt" : usual;
}

export interface Install {
  folder: string;
  command: string;
  /** The name of the dependency folder. */
  fills: string;
}

/** `installed`: the dependency folders that the sandbox wrote in. All paths are absolute. */
export function installsFor(installed: string[], applied: string[]): Install[] {
  return installed.flatMap((path) => {
    const [folder, fills] = [dirname(path), basename(path)];
    const ways = Object.entries(INSTALLERS[fills] ?? {});
    const [file, usual] = ways.find(([file]) => existsSync(join(folder, file))) ?? [];
    const isInput = (path: string) => within(path, folder) && [file, MANIFESTS[fills]].includes(basename(path));
    if (!usual || !applied.some(isInput)) return [];
    // The packages of a workspace have no lock file, and the install at its top fills their folders too.
    const isAbove = (other: string) => other !== path && basename(other) === fills && within(folder, dirname(other));
    if (file === "package.json" && installed.some(isAbove)) return [];
    const command = commandFor(path, usual);
    const hasProgram = Bun.which(command.split(" ")[0] ?? "", { cwd: folder, PATH: process.env.PATH });
    return hasProgram ? { folder, command, fills } : [];
  });
}

/** `where` names the folder to the user. Returns whether the install was run and succeeded. */
export async function offerInstall(
  { folder, command }: Install,
  where: string,
  { ask, emit }: Frontend,
  signal: AbortSignal,
): Promise<boolean> {
  const answer = await ask({ kind: "install", command, where }, signal);
  if (answer?.choice !== "yes") return false;
  emit({ type: "progress", text: `Running ${command}` });
  let failure: string | undefined;
  try {
    const child = Bun.spawn(command.split(" "), { cwd: folder, stdin: "ignore", stderr: "pipe", signal });
    const [status, ...output] = await Promise.all([child.exited, child.stdout.text(), child.stderr.text()]);
    const lastLines = plain(output.join("")).trim().split("\n").slice(-8);
    if (status) failure = [`exit status ${status}`, ...lastLines.map((line) => brief(line, 200))].join("\n");
  } catch (error) {
    failure = messageOf(error);
  }
  emit({ type: "notice", text: `\`${command}\` ${failure ? `failed on your machine: ${failure}` : "is done."}` });
  return !failure;
}
