// Takes a repository back, one applied set after another, for as long as it means what each set left it meaning.
import { mkdirSync, mkdtempDisposableSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { fromText, parentOf, raw, toText, within } from "../common/paths.ts";
import type { Change, Entry } from "./change.ts";
import { Disk, readFile } from "./disk.ts";
import { STASH_LOG, stashesIn } from "./git.ts";
import { differences, type GitState, type GitStates, PACKED, readGitState } from "./git-state.ts";
import { type Project, readable } from "./project.ts";
import { ownPrefix } from "./work-tree.ts";

type Transition = GitStates[string];

/** Git rewrites these as it goes about its work, and the repository means the same. The stash is kept in its log. */
const BOOKKEEPING =
  /^(worktrees\/[^/]+\/)?(logs(?!\/refs\/stash$)|objects|info\/refs|gc\.\w+|(ORIG|FETCH)_HEAD|AUTO_MERGE|COMMIT_EDITMSG)(\/|$)/s;

const isHead = (name: string): boolean => /^(worktrees\/[^/]+\/)?HEAD$/.test(name);
const isIndex = (name: string): boolean => /^(worktrees\/[^/]+\/)?index$/.test(name);
const isRef = (name: string): boolean => name.startsWith("refs/");
const branchOf = (head: string | undefined): string => head?.replace(/^ref: /, "") ?? "";

function idsOf(state: GitState, names = Object.keys(state)): string[] {
  const values = names.filter((name) => isRef(name) || isHead(name)).map((name) => state[name] ?? "");
  return [...new Set(values.filter((value) => /^[\da-f]+$/.test(value)))];
}

function inWords(name: string): string {
  if (isIndex(name)) return "the staging area";
  if (isHead(name)) return "what is checked out";
  return name === "refs/stash" ? "the stash" : readable(name.replace(/^refs\/(head|tag)s\//, ""));
}

export class RepositoryUndo {
  readonly #found: GitState;
  /** Once the sets so far are taken back. */
  #state: GitState;
  /** Git has since moved refs between their own files and the packed one, so the kept files cannot bring them back. */
  readonly #repacked: boolean;
  /** By name within "objects", the kept files that the sets so far would bring back. */
  readonly #keptObjects = new Map<string, string>();

  /** `transitions` are those of the task's sets, newest first. */
  constructor(
    private readonly project: Project,
    private readonly folder: string,
    transitions: Transition[],
  ) {
    this.#found = readGitState(folder);
    this.#state = { ...this.#found };
    // Earlier releases knew the index of a SHA-256 repository by the hash of all its bytes.
    for (const name of Object.keys(this.#found).filter(isIndex)) {
      const left = transitions[0]?.after[name];
      const isSame = left === this.#found[name] || left === Bun.SHA256.hash(readFile(`${folder}/${name}`), "base64");
      if (isSame) this.#state[name] = left;
    }
    const later = [this.#found, ...transitions.map(({ before }) => before)];
    this.#repacked = transitions.some(({ after }, n) => after[PACKED] !== later[n]?.[PACKED]);
  }

  hasChanged(): boolean {
    return differences(this.#found, readGitState(this.folder)).length > 0;
  }

  isBookkeeping(path: string): boolean {
    return within(path, this.folder) && BOOKKEEPING.test(path.slice(this.folder.length + 1));
  }

  /** Whether `refChanges` stands in for the change at this path. */
  rewrites(path: string): boolean {
    return this.#repacked && (within(path, `${this.folder}/refs`) || path === `${this.folder}/${PACKED}`);
  }

  /** Why the next older set cannot be taken back, if it cannot. */
  objection(transition: Transition, changes: Change[]): string | undefined {
    const { before, after } = transition;
    const changed = differences(before, after).filter((name) => name !== PACKED);
    const moved = [...changed, ...this.#reliedOn(transition, changed)].find(
      (name) => this.#state[name] !== after[name],
    );
    if (moved) return `you have changed ${inWords(moved)} since`;

    const objects = `${this.folder}/objects`;
    for (const change of changes.filter(({ path, after }) => within(path, objects) && after?.kind === "file"))
      this.#keptObjects.set(change.path.slice(objects.length), this.project.keptVersion(change) ?? change.path);
    if (!this.#wouldBeWhole(idsOf(before, changed))) return "git has since removed commits that it would need";
    // What the earlier refs reached was the user's. Anything else that is let go was made by the task.
    const letGo = (kept: string[]) =>
      this.#git(["rev-list", "--ignore-missing", "--stdin"], [...idsOf(after, changed), ...kept.map((id) => `^${id}`)]);
    const remaining = idsOf(this.#without(transition));
    const lost = idsOf(after, changed).length ? letGo(remaining) : "";
    if (lost && lost.length !== letGo([...remaining, ...idsOf(before)]).length)
      return "commits of yours would be left on no branch";
  }

  /** Why a kept index or list of stashes cannot come back, if it cannot. They name objects that no ref may reach. */
  whyUnusable(change: Change): string | undefined {
    const kept = within(change.path, this.folder) && this.project.keptVersion(change);
    if (!kept) return;
    const name = change.path.slice(this.folder.length + 1);
    if (isIndex(name) && !this.#wouldBeWhole([], { kept, home: parentOf(change.path) }))
      return "git has since removed what was staged before";
    if (name === STASH_LOG && !this.#wouldBeWhole([...stashesIn(readFile(kept).toString().split("\n"))]))
      return "git has since removed a stash that it would need";
  }

  takeBack(transition: Transition): void {
    this.#state = this.#without(transition);
  }

  /** Writes the refs that were taken back. Their contents go into `store`, a folder of the state. */
  refChanges(store: string): Change[] {
    if (!this.#repacked) return [];
    const disk = new Disk();
    const changes: Change[] = [];
    const put = (name: string, text: string | undefined) => {
      const path = `${this.folder}/${name}`;
      const before = disk.get(path);
      if (text === undefined) return before && changes.push({ path, before });
      const file = join(store, `${Bun.hash(path)}.ref`);
      writeFileSync(file, raw(text));
      const hash = Bun.SHA256.hash(raw(text), "base64");
      const after: Entry = { kind: "file", mode: before?.mode ?? 0o644, size: text.length, mtime: Date.now(), hash };
      changes.push({ path, before, after, data: { file: relative(this.project.state, file), offset: 0 } });
    };
    const names = differences(this.#found, this.#state).filter(isRef);
    for (const name of names) put(name, this.#state[name] && `${this.#state[name]}\n`);

    const removed = new Set(names.filter((name) => !this.#state[name]));
    const packed = readFile(`${this.folder}/${PACKED}`).toString("latin1");
    // A tag's line is followed by one with the commit that it names.
    const rest = packed.replace(/^\w+ (refs\/.*)\n(\^.*\n)?/gm, (lines, name) => (removed.has(name) ? "" : lines));
    if (rest !== packed) put(PACKED, rest);
    return changes;
  }

  #without({ before, after }: Transition): GitState {
    const restored = differences(before, after).map((name) => [name, before[name]]);
    return { ...this.#state, ...Object.fromEntries(restored) };
  }

  /** What the set did not change, but must be as it left it for the work tree to make sense afterwards. */
  #reliedOn({ before, after }: Transition, changed: string[]): string[] {
    const prefix = ownPrefix(this.project, this.folder);
    const head = `${prefix}HEAD`;
    const checkout = [head, `${prefix}index`, branchOf(before[head]), branchOf(after[head])];
    const touchesCheckout = [...checkout, "refs/stash"].some((name) => changed.includes(name));
    const onChangedBranch = (name: string) => isHead(name) && changed.includes(branchOf(this.#state[name]));
    return [...(touchesCheckout ? checkout : []), ...Object.keys(this.#state).filter(onChangedBranch)];
  }

  /**
   * Whether git would have all that these ids reach, once it has the objects back that the task removed.
   * The same goes for what a `kept` index names. Its `home` is the folder that it would return to.
   */
  #wouldBeWhole(ids: string[], index?: { kept: string; home: string }): boolean {
    if (!(ids.length || index) || !Bun.which("git")) return true;

    using trial = mkdtempDisposableSync(join(tmpdir(), "glovebox-"));
    for (const [name, kept] of this.#keptObjects) {
      mkdirSync(raw(fromText(trial.path) + parentOf(name)), { recursive: true });
      symlinkSync(raw(kept), raw(fromText(trial.path) + name));
    }
    // It prints no count if an object is missing.
    const walk = ["rev-list", "--objects", "--missing=allow-promisor", "--count", "--stdin"];
    const args = [...walk, ...(index ? ["--indexed-objects"] : []), "--not", "--all"];
    const env = { GIT_ALTERNATE_OBJECT_DIRECTORIES: trial.path, ...(index && { GIT_INDEX_FILE: toText(index.kept) }) };
    return !!this.#git(args, ids, env, index?.home);
  }

  #git(args: string[], lines: string[], env?: Record<string, string>, gitFolder: string = this.folder): string {
    const input = lines.map((line) => `${line}\n`).join("");
    return this.project.git(args, { input, env, gitFolder });
  }
}
