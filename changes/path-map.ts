// Maps from paths that can also list a folder.
import { parentOf } from "../common/paths.ts";
import type { Entry } from "./change.ts";

export interface Tree {
  get(path: string): Entry | undefined;
  children(folder: string): string[];
}

export class PathMap<T> {
  readonly #folders = new Map<string, Map<string, T>>();
  size = 0;

  get(path: string): T | undefined {
    return this.#folders.get(parentOf(path))?.get(path);
  }

  /** Without a value, removes the path. */
  set(path: string, value: T | undefined): void {
    const parent = parentOf(path);
    const folder = this.#folders.getOrInsertComputed(parent, () => new Map());
    this.size -= folder.size;
    if (value === undefined) folder.delete(path);
    else folder.set(path, value);
    this.size += folder.size;
    if (!folder.size) this.#folders.delete(parent);
  }

  children(folder: string): string[] {
    return [...(this.#folders.get(folder)?.keys() ?? [])];
  }

  entriesIn(folder: string): [string, T][] {
    return [...(this.#folders.get(folder) ?? [])];
  }

  /** Those that hold a path. */
  folders(): string[] {
    return [...this.#folders.keys()];
  }

  paths(): string[] {
    return [...this.#folders.values()].flatMap((folder) => [...folder.keys()]);
  }

  all(): T[] {
    return [...this.#folders.values()].flatMap((folder) => [...folder.values()]);
  }
}

/** A tree that is stored as its differences from another, so that work on it follows the size of those. */
export class Layer implements Tree {
  /** `null` where this tree lacks a path that the other has. */
  readonly differences = new PathMap<Entry | null>();

  constructor(private readonly under: Tree) {}

  get(path: string): Entry | undefined {
    const own = this.differences.get(path);
    return own === undefined ? this.under.get(path) : (own ?? undefined);
  }

  set(path: string, entry: Entry | undefined): void {
    this.differences.set(path, entry === this.under.get(path) ? undefined : (entry ?? null));
  }

  children(folder: string): string[] {
    const paths = new Set([...this.under.children(folder), ...this.differences.children(folder)]);
    return [...paths].filter((path) => this.get(path));
  }
}
