// `glovebox login`, and the first run without a key.
import { messageOf } from "../common/errors.ts";
import {
  checked,
  chooseEndpoint,
  findEndpoint,
  foundKeys,
  issuerOf,
  keyVariableFor,
  namesEndpoint,
  rememberProvider,
  storeKey,
  usualProvider,
} from "../config/keys.ts";
import { type Endpoint, PROVIDER_NAMES, PROVIDERS, type ProviderName, providerAt } from "../config/providers.ts";
import type { Settings } from "../config/settings.ts";
import { Model } from "../model.ts";
import type { Terminal } from "../ui/terminal.ts";

const hasOwnShape = (name: ProviderName): boolean => !!PROVIDERS[name].key && !PROVIDERS[name].key.isShapeShared;

function promptFor(settings: Settings): string {
  if (!namesEndpoint(settings)) {
    const others = PROVIDER_NAMES.filter((name) => name !== "openrouter" && hasOwnShape(name));
    return `Paste an API key for openrouter.ai (from ${PROVIDERS.openrouter.key?.page}), or for ${others.join(", ")}: `;
  }
  const { baseUrl } = chooseEndpoint(settings);
  const page = PROVIDERS[providerAt(baseUrl)].key?.page;
  return `Paste an API key for ${new URL(baseUrl).host}${page ? ` (from ${page})` : ""}: `;
}

/** Where a pasted key may be sent. It throws if that might be to a provider other than the key's own. */
export function endpointForKey(key: string, settings: Settings): Endpoint {
  const issuer = issuerOf(key);
  const refuse = (why: string) => new Error(`Nothing was sent or stored. ${why}.`);
  if (!namesEndpoint(settings)) {
    if (issuer && hasOwnShape(issuer)) return chooseEndpoint({ ...settings, provider: issuer });
    throw refuse("The key does not show whose it is: run `glovebox login` with --provider NAME or --base-url URL");
  }
  const endpoint = chooseEndpoint(settings);
  const receiver = providerAt(endpoint.baseUrl);
  // By naming the provider of an address that is not its own, the user says that it is a proxy.
  const isProxy = !PROVIDERS[receiver].key && (settings.provider === issuer || settings.provider === "other");
  if (!issuer || issuer === receiver || isProxy) return endpoint;
  const { host } = new URL(endpoint.baseUrl);
  const ifProxy = PROVIDERS[receiver].key ? "" : `. If ${host} should get it all the same, add --provider other`;
  // An address from the config would still apply, and --provider alone would declare it a proxy.
  const address = settings.baseUrl ? ` --base-url ${PROVIDERS[issuer].baseUrl}` : "";
  const fix = `glovebox login --provider ${issuer}${address}`;
  throw refuse(`That looks like a key for ${issuer}, not ${host}: run \`${fix}\`${ifProxy}`);
}

/** Throws if the key is refused. */
async function whyUnchecked(endpoint: Endpoint): Promise<string | undefined> {
  const lists = (key?: string) => new Model({ ...endpoint, key }, () => {}).check();
  if (!(await lists(endpoint.key))) return "lists no models";
  // llama.cpp does so even when it needs a key for all else.
  if (await lists().catch(() => false)) return "lists its models without one";
}

export async function login(settings: Settings, terminal: Terminal): Promise<Endpoint> {
  const typed = process.stdin.isTTY ? await terminal.readSecret(promptFor(settings)) : await Bun.stdin.text();
  if (typed === undefined) throw new Error("No key was given, so nothing was stored.");
  const key = checked(typed);
  const endpoint = { ...endpointForKey(key, settings), key };
  const { baseUrl, provider } = endpoint;
  const unchecked = await whyUnchecked(endpoint).catch((error) => {
    throw new Error(`Nothing was stored. ${messageOf(error)}`);
  });
  const place = await storeKey(baseUrl, key);
  if (!settings.baseUrl) rememberProvider(provider);
  const usage = settings.baseUrl || usualProvider() === provider ? "" : ` Use it with --provider ${provider}.`;
  const verdict = unchecked ? `could not be checked, as ${baseUrl} ${unchecked}. It` : "works, and";
  const text = `The key for ${new URL(baseUrl).host} ${verdict} is stored in ${place}.${usage}`;
  terminal.emit({ type: "notice", text });
  const variable = keyVariableFor(baseUrl);
  if (variable && process.env[variable]?.trim() !== key)
    terminal.emit({
      type: "notice",
      text: `${variable} holds another key, which comes first: unset it to use this one.`,
    });
  return endpoint;
}

/** Offers the keys that are there for other providers, and otherwise asks for one. */
export async function firstRun(settings: Settings, terminal: Terminal): Promise<Endpoint> {
  const found = namesEndpoint(settings) ? [] : foundKeys().filter(({ provider }) => provider !== "openrouter");
  if (!found.length) return login(settings, terminal);
  const rows = found.map(({ provider, source }) => {
    return `${chooseEndpoint({ ...settings, provider }).model} at ${provider}, with the key from ${source}`;
  });
  const picked = await terminal.pick("Use which?", () => [...rows, "Paste another key"]);
  if (picked === undefined) throw new Error("No provider was picked: name one with --provider.");
  const provider = found[picked]?.provider;
  if (!provider) return login(settings, terminal);
  rememberProvider(provider);
  terminal.emit({ type: "notice", text: `From now on glovebox uses ${provider}. --provider picks another.` });
  return findEndpoint({ ...settings, provider });
}
