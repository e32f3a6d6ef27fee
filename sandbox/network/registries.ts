// The package registries and git mirrors that the user has set up, without their credentials.
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { attempt } from "../../common/paths.ts";
import { configFolder, readText } from "../../common/state.ts";
import { withoutCredentials } from "./credentials.ts";

type Settings = Record<string, string>;

const VARIABLES = [
  "npm_config_registry",
  "NPM_CONFIG_REGISTRY",
  "YARN_NPM_REGISTRY_SERVER",
  "COREPACK_NPM_REGISTRY",
  "PIP_INDEX_URL",
  "PIP_EXTRA_INDEX_URL",
  "PIP_TRUSTED_HOST",
  "UV_DEFAULT_INDEX",
  "UV_INDEX",
  "UV_INDEX_URL",
  "UV_EXTRA_INDEX_URL",
  "GOPROXY",
  "GOPRIVATE",
  "GONOPROXY",
  "GOSUMDB",
  "GONOSUMDB",
];

/** Another program's file that cannot be read is that program's to complain of. */
export const readSettings = (file: string): string => attempt(() => readText(file)) ?? "";

/** The keys of INI text, whatever their section. */
function parseIni(text: string, separator: string): Settings {
  const pairs = text.matchAll(new RegExp(`^[ \\t]*([^\\s#;[${separator}]+)[ \\t]*[${separator}](.*)$`, "gm"));
  return Object.fromEntries(pairs.map(([, key, value = ""]) => [key, value.trim().replace(/^(["'])(.*)\1$/, "$2")]));
}

/** In pip's files, a value goes on over the lines that are indented further than its key, and past comments. */
const joinLines = (text: string): string =>
  text
    .replace(/\r|^\s*[#;].*/gm, "")
    .replace(/^([ \t]*)[^\s[].*(\n+\1[ \t].*)+/gm, (setting) => setting.replace(/\s*\n\s*/g, " "));

export const usersNpmrc = (): string =>
  process.env.NPM_CONFIG_USERCONFIG || process.env.npm_config_userconfig || join(homedir(), ".npmrc");

export const npmSettings = (): Settings => parseIni(readSettings(usersNpmrc()), "=");

export function pipSettings(): Settings {
  const files = [
    "/etc/pip.conf",
    join(homedir(), ".pip/pip.conf"),
    join(homedir(), "Library/Application Support/pip/pip.conf"),
    join(dirname(configFolder()), "pip/pip.conf"),
    process.env.PIP_CONFIG_FILE ?? "",
  ];
  const settings = Object.entries(parseIni(joinLines(files.map(readSettings).join("\n")), "=:"));
  return Object.fromEntries(settings.map(([key, value]) => [key.replaceAll("_", "-"), value]));
}

/** What `go env -w` has written. */
function goSettings(): Settings {
  const folder =
    process.platform === "darwin" ? join(homedir(), "Library/Application Support") : dirname(configFolder());
  return parseIni(readSettings(process.env.GOENV || join(folder, "go/env")), "=");
}

export function registryVariables(): Settings {
  const pip = pipSettings();
  const fromFiles: Record<string, string | undefined> = {
    ...goSettings(),
    PIP_INDEX_URL: pip["index-url"],
    PIP_EXTRA_INDEX_URL: pip["extra-index-url"],
    PIP_TRUSTED_HOST: pip["trusted-host"],
  };
  const values = VARIABLES.map((name) => [name, withoutCredentials(process.env[name] || fromFiles[name] || "")]);
  return Object.fromEntries(values.filter(([, value]) => value));
}

export function npmrc(): string {
  const registries = Object.entries(npmSettings()).filter(([key]) => /^(@[\w.-]+:)?registry$/.test(key));
  return registries.map(([key, url]) => `${key}=${withoutCredentials(url)}\n`).join("");
}

/** Cargo's other registries, and its replacements for crates.io. */
export function cargoConfig(): string {
  const folder = process.env.CARGO_HOME || join(homedir(), ".cargo");
  const text = readSettings(join(folder, "config")) || readSettings(join(folder, "config.toml"));
  const config = (attempt(() => Bun.TOML.parse(text)) ?? {}) as Record<string, Record<string, Settings> | undefined>;
  const lines = ["source", "registries"].flatMap((table) =>
    Object.entries(config[table] ?? {}).flatMap(([name, settings]) =>
      ["replace-with", "registry", "index"]
        .filter((key) => settings[key])
        .map(
          (key) =>
            `${table}.${JSON.stringify(name)}.${key} = ${JSON.stringify(withoutCredentials(`${settings[key]}`))}\n`,
        ),
    ),
  );
  return lines.join("");
}

/** Of git's url.BASE.insteadOf settings, those that lead to HTTP. One that leads to ssh would need the user's keys. */
export function gitMirrors(settings: [string, string][]): [string, string][] {
  return settings.flatMap(([key, prefix]): [string, string][] => {
    const base = /^url\.(https?:\/\/.*)\.insteadof$/.exec(key)?.[1];
    // The "git@" of an ssh address is no credential.
    const hasCredentials = /^https?:/i.test(prefix) && withoutCredentials(prefix) !== prefix;
    return base && !hasCredentials ? [[`url.${withoutCredentials(base)}.insteadof`, prefix]] : [];
  });
}
