// The variables and files that point the sandbox's programs at the gate and at the user's registries.
import { CA_BUNDLE, OWN_FOLDER, PROXY_PORT } from "../guest/protocol.ts";
import { BUNDLE_VARIABLES } from "./authorities.ts";
import { cargoConfig, npmrc, registryVariables } from "./registries.ts";

/** As a file, it gives way to a project's own .npmrc, which a variable would not. */
const NPMRC = `${OWN_FOLDER}/npmrc`;

export function networkVariables(): Record<string, string> {
  const proxy = `http://127.0.0.1:${PROXY_PORT}`;
  const proxies = { http_proxy: proxy, https_proxy: proxy, no_proxy: "localhost,127.0.0.1,::1,0.0.0.0" };
  // The others would override a program's own option, such as pip's --cert, so they are set only where the user sets them.
  const bundles = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    ...BUNDLE_VARIABLES.filter((name) => process.env[name]),
  ];
  return {
    ...proxies,
    ...Object.fromEntries(Object.entries(proxies).map(([name, value]) => [name.toUpperCase(), value])),
    ...Object.fromEntries(bundles.map((name) => [name, CA_BUNDLE])),
    ...registryVariables(),
    NODE_USE_ENV_PROXY: "1",
    NPM_CONFIG_USERCONFIG: NPMRC,
  };
}

export function networkFiles(): { path: string; text: string }[] {
  // Cargo reads this name in every folder above the project.
  const files = [
    { path: NPMRC, text: npmrc() },
    { path: "/.cargo/config.toml", text: cargoConfig() },
  ];
  return files.filter(({ text }) => text);
}
