// What a repository means, whichever files git keeps that in: its refs, what is checked out and what is staged.
import { ancestors, list, parentOf, stat } from "../common/paths.ts";
import type { Change } from "./change.ts";
import { Disk, hashAt, readFile } from "./disk.ts";
import { gitFolderOf } from "./git.ts";

/**
 * By name within the repository's folder: the value of each ref and HEAD, and the hash of each index.
 * "packed-refs" has a hash too, which tells whether git has moved refs between files.
 */
export type GitState = Record<string, string | undefined>;

/** By the folder of each repository that a set changed. */
export type GitStates = Record<string, { before: GitState; after: GitState }>;

export const PACKED = "packed-refs";

const isRepository = (folder: string): boolean => !!stat(`${folder}/HEAD`) && !!stat(`${folder}/objects`);

/** The folder with the refs and objects that a path belongs to: ".git", or that of a submodule within it. */
export function repositoryFinder(): (path: string) => string | undefined {
  const known = new Map<string, string | undefined>();
  const find = (path: string) => ancestors(path).findLast((folder) => gitFolderOf(folder) && isRepository(folder));
  return (path) => (gitFolderOf(path) ? known.getOrInsertComputed(parentOf(path), () => find(path)) : undefined);
}

/** Follows gitrepository-layout(5). */
export function readGitState(repository: string): GitState {
  const disk = new Disk();
  const state: GitState = {};
  const text = (name: string) => readFile(`${repository}/${name}`, Infinity, disk).toString("latin1");
  const hash = (name: string) => {
    const entry = disk.get(`${repository}/${name}`);
    if (entry) hashAt(`${repository}/${name}`, entry);
    return entry?.hash;
  };
  const readLoose = (name: string) => {
    const children = disk.children(`${repository}/${name}`);
    for (const path of children) readLoose(path.slice(repository.length + 1));
    if (!children.length && !name.endsWith(".lock")) state[name] = text(name).trim() || state[name];
  };
  for (const [, id, name = ""] of text(PACKED).matchAll(/^(\w+) (refs\/.*)$/gm)) state[name] = id;
  readLoose("refs");
  state[PACKED] = hash(PACKED);
  for (const prefix of ["", ...list(`${repository}/worktrees`).map((name) => `worktrees/${name}/`)]) {
    readLoose(`${prefix}HEAD`);
    state[`${prefix}index`] = hash(`${prefix}index`);
  }
  return state;
}

/** Call it before a set is applied. What it returns gives both states once the set has landed. */
export function watchRepositories(changes: Change[]): () => GitStates {
  const repositoryOf = repositoryFinder();
  const repositories = new Set(changes.flatMap(({ path }) => repositoryOf(path) ?? []));
  const states = [...repositories].map((folder) => [folder, readGitState(folder)] as const);
  const paths = new Set(changes.map(({ path }) => path));
  return () => {
    const remaining = states.filter(([folder]) => isRepository(folder));
    return Object.fromEntries(
      remaining.map(([folder, before]) => {
        // A ref that the user's git moved meanwhile is not the set's doing.
        const isOfSet = (name: string) => paths.has(`${folder}/${name}`) || paths.has(`${folder}/${PACKED}`);
        const now = readGitState(folder);
        const after = { ...before };
        for (const name of differences(before, now).filter(isOfSet)) after[name] = now[name];
        return [folder, { before, after }];
      }),
    );
  };
}

export const differences = (a: GitState, b: GitState): string[] =>
  Object.keys({ ...a, ...b }).filter((name) => a[name] !== b[name]);
