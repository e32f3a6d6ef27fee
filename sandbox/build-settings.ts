// What the docker command adds to a build from its config.json, and the engine's API does not: proxies and logins.
import { join } from "node:path";
import { attempt } from "../common/paths.ts";
import { dockerFolder, readJson } from "./engine.ts";

const HUB = "https://index.docker.io/v1/";
const HELPER_MS = 60_000;

interface Login {
  username?: string;
  password?: string;
  identitytoken?: string;
  serveraddress?: string;
}

export interface DockerConfig {
  /** By the engine's address, or "default". */
  proxies?: Record<string, Record<string, string | undefined>>;
  auths?: Record<string, { auth?: string; identitytoken?: string }>;
  credsStore?: string;
  credHelpers?: Record<string, string>;
}

/** The docker command also builds without a file that it cannot read. */
export const dockerConfig = (): DockerConfig => attempt(() => readJson(join(dockerFolder(), "config.json"))) ?? {};

/** Build arguments that every Dockerfile has, and that the engine keeps out of the image and its cache. */
export function proxyArguments({ proxies }: DockerConfig, engine: string): Record<string, string> {
  const chosen = proxies?.[engine] ?? proxies?.default ?? {};
  const pairs = ["http", "https", "ftp", "all", "no"].flatMap((kind) => {
    const [name, value] = [`${kind}_proxy`, chosen[`${kind}Proxy`]];
    return value ? [name, name.toUpperCase()].map((spelling) => [spelling, value]) : [];
  });
  return Object.fromEntries(pairs);
}

function registryOf(image: string): string {
  const host = /^([^/]*[.:][^/]*|localhost)\//.exec(image)?.[1];
  return !host || /^(index\.)?docker\.io$/.test(host) ? HUB : host;
}

async function askHelper(helper: string, registry: string): Promise<Login | undefined> {
  try {
    const options = { stdin: Buffer.from(registry), stderr: "ignore", timeout: HELPER_MS, env: process.env } as const;
    const { Username, Secret } = await Bun.spawn([`docker-credential-${helper}`, "get"], options).stdout.json();
    if (Secret) return Username === "<token>" ? { identitytoken: Secret } : { username: Username, password: Secret };
  } catch {
    // Without a login, a public image can still be pulled.
  }
}

function storedLogin({ auths = {} }: DockerConfig, registry: string): Login | undefined {
  const hostOf = (address: string) => address.replace(/^https?:\/\//, "").split("/")[0];
  const [, stored] = Object.entries(auths).find(([address]) => hostOf(address) === hostOf(registry)) ?? [];
  const [, username, password] = /^([^:]*):(.*)$/s.exec(Buffer.from(stored?.auth ?? "", "base64").toString()) ?? [];
  if (username || stored?.identitytoken) return { username, password, identitytoken: stored?.identitytoken };
}

/** Only for the registries that these images come from. */
export async function loginsFor(config: DockerConfig, images: string[]): Promise<Record<string, Login>> {
  const logins: Record<string, Login> = {};
  for (const registry of new Set(images.map(registryOf))) {
    const helper = config.credHelpers?.[registry] ?? config.credsStore;
    const login = helper ? await askHelper(helper, registry) : storedLogin(config, registry);
    if (login) logins[registry] = { ...login, serveraddress: registry };
  }
  return logins;
}

/** dockerode would send plain base64. The engine reads only the kind for URLs, and drops every login at a + or a /. */
export const encodeLogins = (logins: Record<string, Login>): string =>
  Buffer.from(JSON.stringify(logins)).toBase64({ alphabet: "base64url" });
