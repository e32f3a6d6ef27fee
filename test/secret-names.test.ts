import { expect, test } from "bun:test";
import { hasSecretName } from "../workspace/secret-names.ts";

const names = (text) => text.trim().split(/\s*[|\n]\s*/);
const SECRETS = names(`
  .env | .env.local | prod.env | server.key | a.pem | a.p8 | a.p12 | a.pfx | a.ppk | a.jks | a.keystore | a.keytab
  a.kdbx | work.ovpn | id_rsa | id_ed25519_work | .ssh | .aws | .gnupg | .kube | .password-store | .netrc | _netrc
  .yarnrc.yml | token.json | env.production
  .npmrc | .pypirc | .pgpass | .git-credentials | .htpasswd | .dev.vars | terraform.tfstate | prod.tfvars
  prod.auto.tfvars.json | .docker/config.json | kubeconfig | kubeconfig-prod.yaml | prod.kubeconfig | .bash_history
  .zsh_history | .psql_history | .Rhistory | fish_history | .my.cnf | .s3cfg | .boto | .secrets | secrets.prod.yaml
  secret.json | .vault_pass | .vault-token | vault_password.txt | credentials.json | service-account-1.json
  serviceAccountKey.json | client_secret_1.json | application_default_credentials.json | rclone.conf
  prod.env.local | secrets.txt | ConsoleHost_history.txt
  key.properties | keystore.properties | credentials.csv | me_credentials.csv | me_accessKeys.csv | rootkey.csv
  .cargo/credentials | .cargo/credentials.toml | .config/gh/hosts.yml | .m2/settings.xml | .codex/auth.json
  .gradle/gradle.properties | .nvm/versions/node/v22.0.0/etc/npmrc
  gcloud/credentials.db | gcloud/access_tokens.db | .azure/accessTokens.json | .azure/msal_token_cache.json`);
const ORDINARY = names(`
  .env.example | .env.sample | prod.env.dist | id_rsa.pub | secrets.example.yaml | config.json | docker/config.json
  test-environment.ts | vite-env.d.ts | keys.ts | history.ts | secrets.py | kubeconfig.go | settings.xml
  hosts.yml | auth.json | monkey | notes.txt | .gitignore | vault.ts | token.ts | main.tf | gradle.properties
  keys.csv | hotkey.properties`);
const COPIES = [
  ...[
    "~",
    ".~3~",
    ".bak",
    ".BAK",
    ".old",
    ".orig",
    ".save.1",
    ".2",
    "-2026-01-31",
    "_backup",
    " copy",
    " (1)",
    ".gz",
  ].map((end) => (name) => name + end),
  (name) => `#${name}#`,
  (name) => `${name.startsWith(".") ? "" : "."}${name}.swp`,
  (name) => `Copy of ${name}`,
];
const copied = (path, ...ways) => path.replace(/[^/]+$/, (name) => ways.reduce((copy, way) => way(copy), name));
const isSecret = (path) => hasSecretName(`/project/${path}`);

test("the well-known credential files are secrets, and their everyday neighbours are not", () => {
  expect(SECRETS.filter((name) => !isSecret(name))).toEqual([]);
  expect(ORDINARY.filter(isSecret)).toEqual([]);
});

test("a copy, and a copy of a copy, is a secret just if its original is", () => {
  const chains = COPIES.flatMap((first) => [[first], ...COPIES.map((second) => [first, second])]);
  const copiesOf = (paths) => paths.flatMap((path) => chains.map((ways) => copied(path, ...ways)));
  expect(copiesOf(SECRETS).filter((name) => !isSecret(name))).toEqual([]);
  expect(copiesOf(ORDINARY).filter(isSecret)).toEqual([]);
});

test("a copy may be marked before its extension", () => {
  const copies = names("credentials (1).json | secrets copy.yaml | .docker/config.bak.json | rclone-old.conf");
  expect(copies.filter((name) => !isSecret(name))).toEqual([]);
});

test("a swap file is a secret if its original would be one with a dot in front", () => {
  expect(["credentials", ".credentials", ".credentials.swp"].map(isSecret)).toEqual([false, true, true]);
  expect(["command_history", ".command_history", ".command_history.swp"].map(isSecret)).toEqual([false, true, true]);
});

test("a package's certificates are no secrets, but its .env is", () => {
  const found = ["ca.pem", "ca.pem.bak", ".env", ".env~"].map((name) => hasSecretName(name, { inDependencies: true }));
  expect(found).toEqual([false, false, true, true]);
});
