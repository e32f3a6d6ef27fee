// Finds the secrets that git would no longer ignore, once some changes to its rules are applied.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Change } from "../changes/change.ts";
import { hasDependencyName } from "../changes/dependencies.ts";
import { readAll, readSmall } from "../changes/disk.ts";
import type { Project } from "../changes/project.ts";
import { ancestors, fromText, nameOf, parentOf, raw, within } from "../common/paths.ts";
import { hasSecretName } from "./secret-names.ts";

const RULES = ".gitignore";

export const isIgnoreFile = (path: string): boolean => nameOf(path) === RULES;

export function unignoredSecrets(project: Project, changes: Change[]): string[] {
  if (!changes.some(({ path }) => isIgnoreFile(path) && within(path, project.path))) return [];
  const changed = new Map(changes.map((change) => [change.path, change]));
  const ignored = project.git(["ls-files", "-z", "--others", "--ignored", "--exclude-standard"]);
  const full = (name: string) => `${project.path}/${name}`;
  const isSecret = (path: string) => {
    const parts = [...ancestors(path), path].filter((part) => !within(project.path, part));
    return !changed.has(path) && !parts.some(hasDependencyName) && parts.some((part) => hasSecretName(part));
  };
  const secrets = ignored.split("\0").filter((name) => name && isSecret(full(name)));
  if (!secrets.length) return [];

  // Git is asked about a work tree that holds nothing but the rules as they would be.
  const trial = mkdtempSync(join(tmpdir(), "glovebox-"));
  using _removed = { [Symbol.dispose]: () => rmSync(trial, { recursive: true }) };
  const folders = new Set(
    secrets.flatMap((name) => ancestors(full(name))).filter((path) => within(path, project.path)),
  );
  for (const path of folders.values().map((folder) => `${folder}/${RULES}`)) {
    const change = changed.get(path);
    const isSmall = change?.after?.kind === "file" && change.after.size < 2 ** 20;
    const copy = fromText(trial) + path.slice(project.path.length);
    mkdirSync(raw(parentOf(copy)), { recursive: true });
    writeFileSync(raw(copy), change ? (isSmall ? readAll(project.sourceOf(change)) : "") : readSmall(path));
  }
  const input = secrets.map((name) => `./${name}\0`).join("");
  const args = [`--work-tree=${trial}`, "check-ignore", "--no-index", "-z", "--stdin"];
  const still = new Set(project.git(args, { input }).split("\0"));
  return secrets.filter((name) => !still.has(`./${name}`)).map(full);
}
