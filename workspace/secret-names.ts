// Which names mark a file or folder as a secret. This runs for every name in every shared folder.
import { ancestors, nameOf, parentOf } from "../common/paths.ts";

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join("|"), "is");

const EXAMPLE = /[._-](example|sample|template|dist|defaults|schema)s?(\.\w+)?$|\.pub$/i;

const ALWAYS = anyOf(
  /^(\.env|id_(rsa|dsa|ecdsa|ed25519))/,
  /^\.(ssh|aws|gnupg|kube|password-store)$/,
  /^([._]netrc|\.(pypirc|pgpass|git-credentials|my\.cnf|mylogin\.cnf|s3cfg|boto|dockercfg|databrickscfg|authinfo))$/,
  /^\.((\w+_)?history|[\w-]+[_-]history|[rz]history|histfile)$/,
  /\.tfstate$/,
);

/** Packages ship certificates and fixtures under these names, so they count only outside dependency folders. */
const USUALLY = anyOf(
  /\.(env(\.local)?|pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|kubeconfig|tfvars(\.json)?)$/,
  /^(\.yarnrc\.yml|token\.(json|pickle)|env\.(local|prod|production|staging))$/,
  /^\.(npmrc|htpasswd|secrets?|credentials|terraformrc|msmtprc|smbcredentials|passwd-s3fs)$/,
  /^(\.dev\.vars|kubeconfig([._-][\w-]+\.ya?ml|\.ya?ml)?$|rclone\.conf$|fish_history$|consolehost_history\.txt$)/,
  /^\.?vault[._-]?(pass(word)?|token)([._-]file|\.txt)?$/,
  /^\.?(secrets?|credentials)([._-].+)?\.(json|ya?ml|toml|ini|properties|txt)$/,
  /^(service[-_]?account.*|client_secret.*|application_default_credentials)\.json$/,
  // Android's signing passwords, and the keys that AWS's console gives for download.
  /^key(store)?\.properties$/,
  /^((.+_)?(credentials|accesskeys)|rootkey)\.csv$/,
);

/** Everyday names, which mark a secret only in one tool's folder. */
const IN_FOLDER = new Map([
  ["config.json", /^\.docker$/i],
  ["auth.json", /^(\.?composer|\.codex|containers)$/i],
  ["credentials", /^\.(cargo|gem)$/i],
  ["hosts.yml", /^gh$/i],
  ["settings.xml", /^\.m2$/i],
  ["gradle.properties", /^\.gradle$/i],
  ["npmrc", /^etc$/i],
  ["credentials.db", /^gcloud$/i],
  ["access_tokens.db", /^gcloud$/i],
  ["accesstokens.json", /^\.azure$/i],
  ["msal_token_cache.json", /^\.azure$/i],
]);

/** What people and programs add to a name to mark a copy: a word, a number or a date. */
const COPY = /[ ._-](bak|backup|bkp?|old|orig(inal)?|saved?|te?mp|copy|new|prev|rej|\d+)| ?\([^()]*\)/;

/** Each matches a copy's name. What it captures, joined, is the name one step closer to the original. */
const SPELLINGS = [
  // Emacs, and the many editors that add a tilde.
  /^#(?<stem>.+)#$/s,
  /^(?<stem>.+?)(\.~\d+)?~$/s,
  // Vim, nano and Kate, which put a dot in front.
  /^(?<stem>.+)\.(sw[a-p]|un|kate-swp)$/is,
  /^\.(?<stem>.+)\.(sw[a-p]|un|kate-swp)$/is,
  /^copy of (?<stem>.+)$/is,
  /^(?<stem>.+)(\.(gz|bz2|xz|zst|zip|tar|tgz|rpmsave|dpkg-old)|___jb_\w{3}___)$/is,
  new RegExp(`^(?<stem>.+?)(${COPY.source})$`, "is"),
  new RegExp(`^(?<stem>.+?)(${COPY.source})(?<extension>\\.\\w+)$`, "is"),
];

/** Every secret's name holds one of these, and so does any copy's. Nearly all other names are settled by this alone. */
const HINT =
  /^(#|copy of )*[._]|env|id_|tf[sv]|\.(p[e81fp]|k[edu]|jks|ovpn)|con[fe]|hist|vault|secret|cred|account|auth|hosts|settings|token|key|gradle|npmrc/i;

/** `.prod.env.swp` may be a copy of `prod.env` or of `.prod.env`, so a name can have several originals. */
const MOST_ORIGINALS = 32;

export function hasSecretName(path: string, { inDependencies }: { inDependencies?: boolean } = {}): boolean {
  if (!HINT.test(nameOf(path))) return false;
  const isSecret = (name: string) =>
    ALWAYS.test(name) ||
    IN_FOLDER.get(name.toLowerCase())?.test(nameOf(parentOf(path))) ||
    (!inDependencies && USUALLY.test(name));
  const names = withOriginals(nameOf(path));
  return names.some(isSecret) && !names.some((name) => EXAMPLE.test(name));
}

/** Whether any name in a relative path is a secret's. */
export const hasSecretPart = (path: string): boolean => [...ancestors(path), path].some((part) => hasSecretName(part));

/** A name, and those of which it may be a backup or an editor's copy. */
function withOriginals(name: string): string[] {
  const names = new Set([name]);
  for (const copy of names) {
    for (const spelling of names.size < MOST_ORIGINALS ? SPELLINGS : []) {
      const { stem, extension = "" } = spelling.exec(copy)?.groups ?? {};
      if (stem) names.add(stem + extension);
    }
  }
  return [...names];
}

/** A shell's settings, from the home folder. They are not hidden, but the secrets in them are redacted. */
export const START_UP_FILES = [
  ...[".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_aliases"],
  ...[".zshrc", ".zshenv", ".zprofile", ".config/fish/config.fish"],
];
