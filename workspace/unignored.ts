// Finds the secrets that git would no longer ignore, once some changes to its rules are applied.
import { mkdirSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Change } from "../changes/change.ts";
import { hasDependencyName } from "../changes/dependencies.ts";
import { readSmall } from "../changes/disk.ts";
import type { Project } from "../changes/project.ts";
import { ancestors, fromText, parentOf, raw, stat, toText, within } from "../common/paths.ts";
import { hasSecretPart } from "./secret-names.ts";

const RULES = /\/(\.gitignore|\.git\/info\/exclude)$/;
const EXCLUDE = ".git/info/exclude";

/** For a file of ignore rules, the folder in which they hold. */
const scopeOf = (path: string): string | undefined => (RULES.test(path) ? path.replace(RULES, "") : undefined);

/** Returns the secrets that a change has a part in leaving unignored. */
export function unignoredSecrets(project: Project, changes: Change[]): (change: Change) => string[] {
  const scopes = changes.flatMap(({ path }) => scopeOf(path) ?? []);
  const byTop = Map.groupBy(scopes, (scope) => ancestors(`${scope}/`).findLast((top) => stat(`${top}/.git`)));
  const changed = new Map(scopes.length ? changes.map((change) => [change.path, change]) : []);
  const secrets = [...byTop].flatMap(([top, scopes]) => (top ? unignoredIn(project, top, scopes, changed) : []));
  return ({ path }) => {
    const scope = scopeOf(path);
    return scope === undefined ? [] : secrets.filter((secret) => within(secret, scope));
  };
}

function unignoredIn(project: Project, top: string, scopes: string[], changed: Map<string, Change>): string[] {
  // The repository may be the whole home folder, so git starts in the innermost folder that holds all the rules.
  const holdsAll = (folder: string) => scopes.every((scope) => within(scope, folder)) && stat(folder)?.isDirectory();
  const start = toText(`.${ancestors(`${scopes[0]}/`).findLast(holdsAll)?.slice(top.length) ?? ""}`);
  const list = ["--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", start];
  const ignored = project.git(list, { top });
  const full = (name: string) => `${top}/${name}`;
  const isSecret = (name: string) =>
    !changed.has(full(name)) && !name.split("/").some(hasDependencyName) && hasSecretPart(name);
  const secrets = ignored.split("\0").filter((name) => name && isSecret(name));
  if (!secrets.length) return [];

  const rulesAfterwards = (name: string) => {
    const change = changed.get(full(name));
    return change ? project.contentsOf(change, 2 ** 20).toString() : readSmall(full(name));
  };
  // Git is asked about a work tree that holds nothing but the rules as they would be.
  using trial = mkdtempDisposableSync(join(tmpdir(), "glovebox-"));
  const folders = new Set(secrets.flatMap(ancestors));
  // Git reads info/exclude from the real repository. New rules for it mean the same at the start of the top .gitignore.
  const isExcludeNew = changed.has(full(EXCLUDE));
  for (const name of [".gitignore", ...folders.values().map((folder) => `${folder}/.gitignore`)]) {
    const copy = `${fromText(trial.path)}/${name}`;
    mkdirSync(raw(parentOf(copy)), { recursive: true });
    const sources = isExcludeNew && name === ".gitignore" ? [EXCLUDE, name] : [name];
    writeFileSync(raw(copy), sources.map(rulesAfterwards).join("\n"));
  }
  const input = secrets.map((name) => `./${name}\0`).join("");
  const args = [`--work-tree=${trial.path}`, "check-ignore", "--no-index", "--verbose", "-z", "--stdin"];
  const matches = project.git(args, { input, top }).matchAll(/([^\0]*)\0\d+\0([^\0]*)\0\.\/([^\0]*)\0/g);
  const stays = (source: string) => !(isExcludeNew && source.endsWith(EXCLUDE));
  const still = new Set(
    matches.flatMap(([, source = "", rule = "", name]) => (!rule.startsWith("!") && stays(source) ? [name] : [])),
  );
  return secrets.filter((name) => !still.has(name)).map(full);
}
