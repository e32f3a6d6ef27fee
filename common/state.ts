// Where glovebox keeps things, and how it keeps them whole.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { messageOf } from "./errors.ts";
import { errorCode, unlessAbsent } from "./paths.ts";
import { decode } from "./text.ts";

/** Of everything stored: conversations, waiting changes, the apply journal and undo. */
export const FORMAT = 2;
/** Format 1 differs only in how changes are written: see changes/waiting.ts. */
const READABLE: unknown[] = [1, FORMAT];

function xdg(variable: string, otherwise: string): string {
  const folder = process.env[variable];
  return join(folder && isAbsolute(folder) ? folder : join(homedir(), otherwise), "glovebox");
}

export const configFolder = (): string => xdg("XDG_CONFIG_HOME", ".config");
export const stateFolder = (): string => xdg("XDG_STATE_HOME", ".local/state");

export function privateFolder(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  return path;
}

/** Without a byte order mark. */
export const readText = (file: string): string | undefined => unlessAbsent(() => decode(readFileSync(file)));

export function hasDied(pid: number): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    return errorCode(error) === "ESRCH";
  }
  return /^State:\tZ/m.test(readText(`/proc/${pid}/status`) ?? "");
}

const swept = new Set<string>();

/** Removes the drafts that killed runs have left in a folder. */
function sweep(folder: string): void {
  swept.add(folder);
  for (const name of readdirSync(folder)) {
    const [, pid] = /\.draft-(\d+)$/.exec(name) ?? [];
    if (pid && hasDied(Number(pid))) rmSync(join(folder, name), { force: true });
  }
}

export function writeWhole(file: string, text: string): void {
  const folder = privateFolder(dirname(file));
  if (!swept.has(folder)) sweep(folder);
  const draft = `${file}.draft-${process.pid}`;
  writeFileSync(draft, text, { mode: 0o600 });
  renameSync(draft, file);
}

export const save = (file: string, value: object): void =>
  writeWhole(file, JSON.stringify({ format: FORMAT, ...value }));

export function checkFormat(file: string, format: unknown): void {
  if (!READABLE.includes(format))
    throw new Error(`${file} is in format ${format}, which needs a newer glovebox: upgrade.`);
}

export function load<T>(file: string): T | undefined {
  const text = readText(file);
  if (text === undefined) return;
  let value: T & { format: unknown };
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`${file} is damaged (${messageOf(error)}): repair or remove it.`);
  }
  checkFormat(file, value.format);
  return value;
}
