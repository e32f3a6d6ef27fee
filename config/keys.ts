// API keys, and the endpoint that they lead to. Each key goes only to the endpoint that it is for.
import { join } from "node:path";
import { UsageError } from "../common/errors.ts";
import { configFolder, load, save } from "../common/state.ts";
import { type Endpoint, PROVIDER_NAMES, PROVIDERS, type ProviderName, providerAt } from "./providers.ts";
import type { Settings } from "./settings.ts";

interface Stored {
  /** By endpoint: the key, or `true` if it is in the keychain. The keychain is not woken for other endpoints. */
  keys: Record<string, string | true>;
  /** The provider that the user picked for runs that name none and have no key for OpenRouter. */
  provider?: ProviderName;
}
const keysFile = (): string => join(configFolder(), "keys.json");
const stored = (): Stored => load<Stored>(keysFile()) ?? { keys: {} };

function store(change: Partial<Stored>): void {
  const { keys, provider } = stored();
  save(keysFile(), { keys: { ...keys, ...change.keys }, provider: change.provider ?? provider });
}

/** The variable that is read for this address, besides GLOVEBOX_API_KEY. */
const ownVariable = (baseUrl: string): string | undefined =>
  baseUrl.startsWith("https:") ? PROVIDERS[providerAt(baseUrl)].key?.variable : undefined;

/** The variable whose key goes to this address. It comes before a stored key. */
export const keyVariableFor = (baseUrl: string): string | undefined =>
  ["GLOVEBOX_API_KEY", ownVariable(baseUrl)].find((name) => name && process.env[name]);

export const KEY_VARIABLES = [
  "GLOVEBOX_API_KEY",
  ...Object.values(PROVIDERS).flatMap(({ key }) => key?.variable ?? []),
];

/** Whichever endpoint they are for, none of them may reach a model, a sandbox or a saved conversation. */
export const knownKeys = (): string[] =>
  [...KEY_VARIABLES.map((name) => process.env[name]?.trim()), ...Object.values(stored().keys)].filter(
    (key) => typeof key === "string",
  );

export function checked(key: string): string {
  if (/^[!-~]+$/.test(key.trim())) return key.trim();
  throw new UsageError("The API key is empty, or has a space or a character that no key has: copy it again.");
}

/** The provider that issued a key, where its shape tells. */
export const issuerOf = (key: string): ProviderName | undefined =>
  PROVIDER_NAMES.find((name) => PROVIDERS[name].key?.shape.test(key));

/** Refuses another provider's key. People set one there for tools that read only that variable. */
function keyFrom(variable: string, baseUrl: string): string {
  const key = checked(process.env[variable] ?? "");
  const [issuer, receiver] = [issuerOf(key), providerAt(baseUrl)];
  if (!issuer || issuer === receiver || !PROVIDERS[receiver].key) return key;
  const fix = `set it as ${PROVIDERS[issuer].key?.variable} instead, and add --provider ${issuer}`;
  throw new UsageError(`${variable} holds a key for ${issuer}, so it is not sent to ${new URL(baseUrl).host}: ${fix}.`);
}

async function storedKey(baseUrl: string): Promise<string | undefined> {
  const key = stored().keys[baseUrl];
  if (key !== true) return key;
  return (await Bun.secrets.get({ service: "glovebox", name: baseUrl }).catch(() => null)) ?? undefined;
}

/** Returns where the key was stored, in words for the user. */
export async function storeKey(baseUrl: string, key: string): Promise<string> {
  const inKeychain = await Bun.secrets.set({ service: "glovebox", name: baseUrl, value: key }).then(
    () => true,
    () => false,
  );
  store({ keys: { [baseUrl]: inKeychain || key } });
  return inKeychain ? "the system's keychain" : `${keysFile()}, which only you can read`;
}

/** The providers for which there is a key, each with the place of that key. */
export function foundKeys(): { provider: ProviderName; source: string }[] {
  const { keys } = stored();
  return PROVIDER_NAMES.flatMap((provider) => {
    const { baseUrl = "", key } = PROVIDERS[provider];
    const given = key && process.env[key.variable]?.trim();
    if (given) return (issuerOf(given) ?? provider) === provider ? [{ provider, source: key.variable }] : [];
    return key && keys[baseUrl] ? [{ provider, source: "`glovebox login`" }] : [];
  });
}

export const rememberProvider = (provider: ProviderName): void => store({ provider });

/** For runs that name neither a provider nor an address. Any other than OpenRouter is used only once the user has picked it. */
export function usualProvider(): ProviderName {
  const found = foundKeys().map(({ provider }) => provider);
  if (process.env.GLOVEBOX_API_KEY || found.includes("openrouter")) return "openrouter";
  const picked = stored().provider;
  return picked && found.includes(picked) ? picked : "openrouter";
}

/** A provider's own address knows no other provider's models. Any other address may be a proxy, which does. */
function configuredFor({ configured }: Settings, provider: ProviderName, baseUrl: string): Settings["configured"] {
  const isForAnother = configured?.provider && configured.provider !== provider;
  const isOwnAddress = PROVIDERS[provider].host?.test(new URL(baseUrl).host);
  return isForAnother && isOwnAddress ? undefined : configured;
}

/** Without its key. `model` is "" where there is no default and none was given. */
export function chooseEndpoint(settings: Settings): Endpoint {
  const { effort, showReasoning, idleTimeout } = settings;
  const provider = settings.provider ?? (settings.baseUrl ? providerAt(settings.baseUrl) : usualProvider());
  const baseUrl = settings.baseUrl ?? PROVIDERS[provider].baseUrl;
  if (!baseUrl) throw new UsageError(`--provider ${provider} has no address of its own: add --base-url.`);
  const configured = configuredFor(settings, provider, baseUrl);
  const model = settings.model ?? configured?.model ?? PROVIDERS[provider].model ?? "";
  const summaryModel = settings.summaryModel ?? configured?.summaryModel;
  const contextWindow = settings.contextWindow ?? configured?.contextWindow;
  return { baseUrl, provider, model, summaryModel, contextWindow, effort, showReasoning, idleTimeout };
}

export const namesEndpoint = ({ provider, baseUrl }: Settings): boolean => !!(provider || baseUrl);

/** The settings for going on with a conversation, which must not pass to another provider unasked. */
export function stayingWith(last: Partial<Endpoint> | undefined, settings: Settings): Settings {
  if (!last?.baseUrl) return settings;
  const { baseUrl, provider, model } = last;
  const chosen = chooseEndpoint(settings);
  const isElsewhere = chosen.baseUrl !== baseUrl;
  if (isElsewhere && namesEndpoint(settings)) return settings;
  if (isElsewhere && process.env.GLOVEBOX_API_KEY)
    throw new UsageError(
      `GLOVEBOX_API_KEY may not be for the endpoint of this conversation: add --base-url ${baseUrl}, or name another.`,
    );
  const configured = isElsewhere ? undefined : configuredFor(settings, chosen.provider, baseUrl);
  return {
    ...settings,
    baseUrl,
    provider: settings.provider ?? provider,
    model: settings.model ?? configured?.model ?? model,
  };
}

export async function findEndpoint(settings: Settings): Promise<Endpoint> {
  const endpoint = chooseEndpoint(settings);
  const { baseUrl } = endpoint;
  const keyVariable = keyVariableFor(baseUrl);
  return { ...endpoint, keyVariable, key: keyVariable ? keyFrom(keyVariable, baseUrl) : await storedKey(baseUrl) };
}

/** Only the hosted services are sure to need one. */
export const lacksKey = ({ baseUrl, key }: Endpoint): boolean => !key && !!PROVIDERS[providerAt(baseUrl)].key;

export function requireUsable(endpoint: Endpoint): Endpoint {
  const { baseUrl, model } = endpoint;
  const { host } = new URL(baseUrl);
  if (lacksKey(endpoint)) {
    const fix = `run \`glovebox login\`, or set ${ownVariable(baseUrl) ?? "GLOVEBOX_API_KEY"}`;
    const others = foundKeys()
      .filter(({ provider }) => provider !== providerAt(baseUrl))
      .map(({ provider, source }) => ` To use the key from ${source}, add --provider ${provider}.`);
    throw new Error(`There is no API key for ${host}: ${fix}.${others.join("")}`);
  }
  if (!model) throw new UsageError(`There is no default model for ${host}: name one with --model.`);
  return endpoint;
}
