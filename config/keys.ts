// API keys. Each goes only to the endpoint that it is for.
import { join } from "node:path";
import { UsageError } from "../common/errors.ts";
import { configFolder, load, save } from "../common/state.ts";
import type { Endpoint } from "./providers.ts";
import { DEFAULT_MODEL, OPENROUTER, PROVIDERS, type Provider, providerAt } from "./providers.ts";
import type { Settings } from "./settings.ts";

/** By endpoint: the key, or `true` if it is in the keychain. The keychain is not woken for other endpoints. */
type Stored = { keys: Record<string, string | true> };
const keysFile = (): string => join(configFolder(), "keys.json");

/** The variable that is read for this address, besides GLOVEBOX_API_KEY. */
function keyVariable(baseUrl: string): string | undefined {
  const provider: Provider = PROVIDERS[providerAt(baseUrl)];
  return baseUrl.startsWith("https:") ? provider.keyVariable : undefined;
}

export const KEY_VARIABLES = [
  "GLOVEBOX_API_KEY",
  ...Object.values<Provider>(PROVIDERS).flatMap(({ keyVariable }) => keyVariable ?? []),
];

/** Whichever endpoint they are for, none of them may reach a model, a sandbox or a saved conversation. */
export function knownKeys(): string[] {
  const stored = Object.values(load<Stored>(keysFile())?.keys ?? {});
  return [...KEY_VARIABLES.map((name) => process.env[name]?.trim()), ...stored].filter(
    (key) => typeof key === "string",
  );
}

export function checked(key: string): string {
  if (/^[!-~]+$/.test(key.trim())) return key.trim();
  throw new UsageError("The API key is empty, or has a space or a character that no key has: copy it again.");
}

async function findKey(baseUrl: string): Promise<string | undefined> {
  const given = process.env.GLOVEBOX_API_KEY || process.env[keyVariable(baseUrl) ?? ""];
  if (given) return checked(given);
  const stored = load<Stored>(keysFile())?.keys[baseUrl];
  return stored === true
    ? ((await Bun.secrets.get({ service: "glovebox", name: baseUrl }).catch(() => null)) ?? undefined)
    : stored;
}

/** Returns where it went. */
export async function storeKey(baseUrl: string, key: string): Promise<string> {
  const inKeychain = await Bun.secrets.set({ service: "glovebox", name: baseUrl, value: key }).then(
    () => true,
    () => false,
  );
  save(keysFile(), { keys: { ...load<Stored>(keysFile())?.keys, [baseUrl]: inKeychain || key } });
  return inKeychain ? "the system's keychain" : `${keysFile()}, which only you can read`;
}

/** `model` is "" where there is no default and none was given. */
export async function findEndpoint({
  baseUrl = OPENROUTER,
  provider,
  model,
  effort,
  idleTimeout,
}: Settings): Promise<Endpoint> {
  const known = providerAt(baseUrl);
  const name = provider ?? known;
  const usual = name === "openrouter" || name === "other" ? DEFAULT_MODEL : "";
  return { baseUrl, provider: name, model: model ?? usual, effort, idleTimeout, key: await findKey(baseUrl) };
}

/** Only the hosted services are sure to need one. */
export const lacksKey = ({ baseUrl, key }: Endpoint): boolean =>
  !key && !["other", "ollama"].includes(providerAt(baseUrl));

export function requireUsable(endpoint: Endpoint): Endpoint {
  const { baseUrl, model } = endpoint;
  const { host } = new URL(baseUrl);
  if (lacksKey(endpoint))
    throw new Error(
      `There is no API key for ${host}: run \`glovebox login\`, or set ${keyVariable(baseUrl) ?? "GLOVEBOX_API_KEY"}.`,
    );
  if (!model) throw new UsageError(`There is no default model for ${host}: name one with --model.`);
  return endpoint;
}
