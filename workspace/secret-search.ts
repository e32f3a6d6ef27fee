// Finds secrets by their names alone, which takes a fraction of a survey's time.
import { readdirSync } from "node:fs";
import { looksLikeDependencies } from "../changes/dependencies.ts";
import { repositoryOfObject } from "../changes/git.ts";
import { optimiseFor } from "../common/jit.ts";
import { ancestors, attempt, join, raw, stat } from "../common/paths.ts";
import { hasSecretName } from "./secret-names.ts";

export interface Place {
  path: string;
  /** It, or a folder above, has a secret's name. */
  inSecret?: boolean;
  /** The innermost folder around it that looks like a dependency folder. */
  dependencies?: string;
}

export interface Rules {
  isShared?(folder: string): boolean;
  /** A folder that git tracks is no dependency folder, whatever it looks like. */
  isTracked?(folder: string): boolean;
  /** Names to find besides those of secrets. */
  also?: RegExp;
}

/** An environment of Python's is often called .env. What it holds is programs. */
const ENVIRONMENT_MARKERS = ["pyvenv.cfg", "conda-meta"];
/** An editor's local history holds a dated copy of each saved file. Its folder has the name of a shell's history. */
const SAVED_COPY = /\/\.history\/.*_\d{14}(\.\w+)?$/s;

/** The files and links within a folder that their names, or those of folders above, mark as secrets. */
export function* secretsUnder(root: Place, { isShared, isTracked, also }: Rules = {}): Generator<Place> {
  const folders = [root];
  let seen = 0;
  for (const folder of folders) {
    const entries = attempt(() => readdirSync(raw(folder.path), { encoding: "latin1", withFileTypes: true })) ?? [];
    seen += entries.length;
    optimiseFor(seen);
    const names = entries.map(({ name }) => name);
    const isDependencies = folder !== root && looksLikeDependencies(folder.path, names);
    const dependencies = isDependencies ? folder.path : folder.dependencies;
    const holdsOnlySecrets =
      folder.inSecret && !isDependencies && !ENVIRONMENT_MARKERS.some((marker) => names.includes(marker));
    // Git is asked only where its answer matters.
    const isNamed = (path: string) =>
      hasSecretName(path) &&
      (!dependencies || hasSecretName(path, { inDependencies: true }) || isTracked?.(dependencies));

    for (const entry of entries) {
      const path = join(folder.path, entry.name);
      const inSecret = (holdsOnlySecrets && !SAVED_COPY.test(path)) || isNamed(path);
      if (entry.isDirectory()) {
        const isGitStore = entry.name === "objects" && repositoryOfObject(`${path}/`);
        if (!isGitStore && (inSecret || (isShared?.(path) ?? true))) folders.push({ path, inSecret, dependencies });
      } else if (inSecret || also?.test(entry.name)) yield { path, inSecret, dependencies };
    }
  }
}

const IN_PACKAGE = /\/(node_modules|site-packages)\/./s;
const PACKAGE_MARKERS = ["package.json", "__init__.py"];
/** The files of one package are unpacked within this time. */
const UNPACKING_MS = 60_000;

/** Whether a file is an installed package's own, such as a test key. One that the user put there or edited is newer. */
export function cameWithPackage(path: string): boolean {
  const timeOf = (file: string) => attempt(() => stat(file))?.mtimeMs;
  const folders = ancestors(path).filter((folder) => IN_PACKAGE.test(folder));
  const times = folders.flatMap((folder) => PACKAGE_MARKERS.flatMap((marker) => timeOf(join(folder, marker)) ?? []));
  const installed = times.at(-1);
  return installed !== undefined && (timeOf(path) ?? Infinity) <= installed + UNPACKING_MS;
}
