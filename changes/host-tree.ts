// The host's tree, which may have millions of files. As objects they would take about 200 bytes each, and nothing ever
// asks for most of them. So a folder's plain files are kept packed, until one of them is asked for.
import { join, nameOf, parentOf } from "../common/paths.ts";
import type { Entry } from "./change.ts";
import { PathMap, type Tree } from "./path-map.ts";

type Visit = (entry: Entry, path: string) => void;

interface Packed {
  /** With a slash between each two. */
  names: string;
  /** For each name: mode, size, mtime, ino and ctime. */
  numbers: Float64Array;
}

const NUMBERS = 5;

/** It has a kind and the five numbers, and nothing else to keep. */
const isPlainFile = (entry: Entry): boolean =>
  entry.kind === "file" && entry.ctime !== undefined && Object.keys(entry).length === 1 + NUMBERS;

export class HostTree implements Tree {
  readonly #objects = new PathMap<Entry>();
  readonly #packed = new Map<string, Packed>();
  #packedFiles = 0;

  get size(): number {
    return this.#objects.size + this.#packedFiles;
  }

  /** Gives the same object until the path is set again, so the caller may compare it, and fill in its hash. */
  get(path: string): Entry | undefined {
    if (!this.#objects.get(path)) this.#unpack(parentOf(path));
    return this.#objects.get(path);
  }

  set(path: string, entry: Entry | undefined): void {
    this.#unpack(parentOf(path));
    this.#objects.set(path, entry);
  }

  children(folder: string): string[] {
    const paths: string[] = [];
    this.forEachIn(folder, (_, path) => paths.push(path));
    return paths;
  }

  /** Unpacks nothing, so an entry may be a copy. */
  forEachIn(folder: string, visit: Visit): void {
    this.#objects.forEachIn(folder, visit);
    this.#forEachPacked(folder, visit);
  }

  /** Unpacks nothing. */
  pathsWhere(test: (entry: Entry) => boolean): string[] {
    const paths = this.#objects.paths().filter((path) => test(this.#objects.get(path) as Entry));
    for (const folder of this.#packed.keys())
      this.#forEachPacked(folder, (entry, path) => test(entry) && paths.push(path));
    return paths;
  }

  /** `update` may get and set the paths in a folder without leaving it unpacked. It may keep no entry that stays. */
  updateFolder(folder: string, update: () => void): void {
    const wasAskedFor = !this.#packed.has(folder) && this.#objects.children(folder).length > 0;
    this.#unpack(folder);
    update();
    if (!wasAskedFor) this.#pack(folder);
  }

  #pack(folder: string): void {
    const names: string[] = [];
    const numbers: number[] = [];
    this.#objects.forEachIn(folder, (entry, path) => {
      if (!isPlainFile(entry)) return;
      names.push(nameOf(path));
      numbers.push(entry.mode, entry.size, entry.mtime, entry.ino as number, entry.ctime as number);
      this.#objects.set(path, undefined);
    });
    if (names.length) this.#packed.set(folder, { names: names.join("/"), numbers: new Float64Array(numbers) });
    this.#packedFiles += names.length;
  }

  #unpack(folder: string): void {
    this.#forEachPacked(folder, (entry, path) => {
      this.#objects.set(path, entry);
      this.#packedFiles--;
    });
    this.#packed.delete(folder);
  }

  #forEachPacked(folder: string, visit: Visit): void {
    const packed = this.#packed.get(folder);
    packed?.names.split("/").forEach((name, row) => {
      const at = (column: number) => packed.numbers[row * NUMBERS + column] as number;
      visit({ kind: "file", mode: at(0), size: at(1), mtime: at(2), ino: at(3), ctime: at(4) }, join(folder, name));
    });
  }
}
