// Which names are taken for secrets.
import { nameOf, toText } from "../sandbox/guest/paths.ts";

const EXAMPLE = /[._-](example|sample|template|dist|defaults|schema)s?(\.\w+)?$/i;
const ALWAYS =
  /^(\.env.*|\.ssh|\.aws|\.gnupg|\.kube|[._]netrc|\.pypirc|\.pgpass|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*)$/i;
/** Packages ship certificates and fixtures under these names, so they count only outside dependency folders. */
const USUALLY =
  /\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate(\.backup)?)$|^(\.npmrc|\.htpasswd|\.dev\.vars|\.?secrets?\.(json|ya?ml|toml)|(credentials|service[-_]account.*|client_secret.*)\.json)$/i;

export function hasSecretName(path: string, inTree = false): boolean {
  const name = nameOf(path);
  return (ALWAYS.test(name) || (!inTree && USUALLY.test(name))) && !EXAMPLE.test(name);
}

/** As in .gitignore, a pattern without a slash matches a name at any depth. */
export function unhidden(globs: string[]): (path: string) => boolean {
  const patterns = globs
    .map((glob) => glob.replace(/\/$/, ""))
    .map((glob) => new Bun.Glob(glob.includes("/") ? glob.replace(/^\.?\//, "") : `**/${glob}`));
  return (path) => patterns.some((pattern) => pattern.match(toText(path)));
}
