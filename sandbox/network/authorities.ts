// The certificate authorities that the user's own programs trust.
import { homedir } from "node:os";
import { certificatesIn } from "../../common/certificates.ts";
import { npmSettings, pipSettings, readSettings } from "./registries.ts";

/** Each of these names a bundle, to one family of programs. */
export const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "REQUESTS_CA_BUNDLE",
  "NODE_EXTRA_CA_CERTS",
  "GIT_SSL_CAINFO",
  "PIP_CERT",
  "CARGO_HTTP_CAINFO",
];
/** Debian's and Arch's, Red Hat's, and SUSE's. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
];

/** In the settings of npm and pip, a path may start with ~. In npm's it may also hold ${NAME}. */
const expanded = (path = ""): string =>
  path.replace(/^~(?=\/)/, homedir).replace(/\$\{(\w+)\}/g, (_, name) => process.env[name] ?? "");

export async function usersAuthorities(): Promise<string[]> {
  const inSettings = [npmSettings().cafile, pipSettings().cert].map(expanded);
  const named = [...BUNDLE_VARIABLES.map((name) => process.env[name]), ...inSettings];
  const files = [...new Set([...SYSTEM_BUNDLES, ...named])].flatMap((file) => (file ? readSettings(file) : []));
  const keychain = process.platform === "darwin" ? (await import("node:tls")).getCACertificates("system") : [];
  return [...new Set([...files, ...keychain].flatMap(certificatesIn))];
}
