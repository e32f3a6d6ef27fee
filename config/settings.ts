// Settings come from flags, then GLOVEBOX_ variables, then config.toml. A project never supplies any.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, UsageError } from "../common/errors.ts";
import { configFolder, privateFolder, readText } from "../common/state.ts";
import { redact } from "../common/text.ts";
import { KEY_VARIABLES, knownKeys } from "./keys.ts";
import { OPTIONS, type Option, type Options } from "./options.ts";
import { type ProviderName, providerAt } from "./providers.ts";

export type Settings = Options & {
  variables: Record<string, string>;
  /** What the config says of the model is kept apart, as it may be for another provider than the one in use. */
  configured?: Partial<Pick<Options, "model" | "summaryModel" | "contextWindow" | "provider">>;
};
export type Name = keyof Options;

export const NAMES = new Map(
  Object.keys(OPTIONS).map((name) => [name.replace(/[A-Z]/g, "-$&").toLowerCase(), name as Name]),
);
const MODES = ["yes", "review", "scratch"] as const;

const allowedHostsFile = (): string => join(configFolder(), "allowed-hosts");

export function alwaysAllow(grant: string): void {
  privateFolder(configFolder());
  const old = readText(allowedHostsFile()) ?? "";
  appendFileSync(allowedHostsFile(), `${/[^\n]$/.test(old) ? "\n" : ""}${grant}\n`);
}

/** Adds one value to `into`. `where` names its source in an error. */
export function take(into: Partial<Options>, name: Name, value: unknown, where: string): void {
  const { kind, many }: Option<unknown> = OPTIONS[name];
  const parsed = (many ? [value].flat() : [value]).map((item) => {
    const result = typeof item === "object" ? undefined : kind.parse(String(item).trim());
    // An address may hold a password.
    if (result === undefined)
      throw new UsageError(
        `${where} must be ${kind.expected}${String(item).includes("@") ? "" : `, not ${JSON.stringify(item)}`}.`,
      );
    return result;
  });
  Object.assign(into, { [name]: many ? [into[name] ?? [], parsed].flat() : parsed[0] });
}

export function suggestion(unknown: string): string | undefined {
  const distance = (name: string) =>
    Bun.diff.chars(unknown, name).reduce((sum, part) => sum + (part.added || part.removed ? part.count : 0), 0);
  return [...NAMES.keys()].filter((name) => distance(name) <= 2).sort((a, b) => distance(a) - distance(b))[0];
}

/** Bun's error names no line. The faulty one is the first after the longest beginning of the file that parses. */
function faultyLine(toml: string): number {
  const lines = toml.split("\n", 1000);
  const isReadable = (count: number) => {
    try {
      return Bun.TOML.parse(`${lines.slice(0, count).join("\n")}\n`);
    } catch {
      return false;
    }
  };
  return lines.findLastIndex((_, count) => isReadable(count)) + 1;
}

function fromFiles(): Partial<Options> {
  const file = join(configFolder(), "config.toml");
  const options: Partial<Options> = {};
  let text = "";
  let table: object;
  try {
    text = readText(file) ?? "";
    if (text.includes("\0")) throw new Error("it is not UTF-8");
    table = Bun.TOML.parse(text);
  } catch (error) {
    const where = text && ` at line ${faultyLine(text)}`;
    throw new UsageError(`${file} cannot be read${where} (${messageOf(error)}): repair it.`);
  }
  for (const [key, value] of Object.entries(table)) {
    const name = NAMES.get(key.replaceAll("_", "-"));
    const meant = name ? undefined : suggestion(key.toLowerCase());
    if (!name)
      throw new UsageError(
        `${file} has the unknown key "${key}": ${meant ? `did you mean "${meant}"?` : "the keys are the flags in `glovebox --help`."}`,
      );
    take(options, name, value, `"${key}" in ${file}`);
  }
  const hosts = (readText(allowedHostsFile()) ?? "").replace(/#.*/g, "").match(/\S+/g) ?? [];
  take(options, "allowHost", hosts, `Each line of ${allowedHostsFile()}`);
  return options;
}

function fromEnvironment(): Partial<Options> {
  const options: Partial<Options> = {};
  for (const [key, name] of NAMES) {
    const variable = `GLOVEBOX_${key.toUpperCase().replaceAll("-", "_")}`;
    const value = process.env[variable];
    if (value) take(options, name, OPTIONS[name].many ? value.split(",") : value, variable);
  }
  return options;
}

/** A name from the config may be set in only some shells, so only one from a flag is `required`. */
function variables(names: string[], required: string[] = []): Record<string, string> {
  return Object.fromEntries(
    names.flatMap((given) => {
      const [, name = "", value = process.env[name]] = /^(\w+)(?:=(.*))?$/s.exec(given) ?? [];
      if (
        (KEY_VARIABLES.includes(name) && value === process.env[name]) ||
        (value && redact(value, ...knownKeys()) !== value)
      )
        throw new UsageError(
          `--env ${name} would put glovebox's API key in the sandbox: pass another key, under another name.`,
        );
      if (value === undefined && required.includes(given))
        throw new UsageError(`--env ${name}: that variable is not set.`);
      return value === undefined ? [] : [[name, value]];
    }),
  );
}

/** OpenRouter's models are named AUTHOR/NAME. Gemini lists its own as models/NAME. */
const OPENROUTER_NAME = /^(?!models\/)~?[\w-]+\/[^/]+$/;

/** The provider that a config was written for, where that can be told. */
function providerOf({ provider, baseUrl, model, summaryModel }: Partial<Options>): ProviderName | undefined {
  if (provider) return provider;
  if (baseUrl) return providerAt(baseUrl);
  if (OPENROUTER_NAME.test(model ?? summaryModel ?? "")) return "openrouter";
}

export function loadSettings(flags: Partial<Options>): Settings {
  const settings = Object.fromEntries(
    Object.entries(OPTIONS).map(([name, { otherwise }]) => [name, otherwise]),
  ) as Options;
  const config = fromFiles();
  const { model, summaryModel, contextWindow, ...restOfConfig } = config;
  const configured = { model, summaryModel, contextWindow, provider: providerOf(config) };
  for (const layer of [restOfConfig, fromEnvironment(), flags]) {
    const modes = MODES.filter((mode) => layer[mode]);
    if (modes.length > 1 && layer.scratch)
      throw new UsageError(`--${modes.join(" and --")} contradict each other: pick one.`);
    if (modes.length) for (const mode of MODES) settings[mode] = false;
    // Lists add up, so that a flag does not undo the hosts that are always allowed.
    for (const [name, value] of Object.entries(layer) as [Name, unknown][]) {
      Object.assign(settings, { [name]: OPTIONS[name].many ? [settings[name], value].flat() : value });
    }
  }
  return { ...settings, configured, variables: variables(settings.env, flags.env) };
}
