// The host's tree, which may have millions of files. As objects they would take about 200 bytes each, and nothing ever
// asks for most of them. So in a large tree, a folder's plain files are kept packed until one is asked for.
import { join, nameOf, parentOf } from "../common/paths.ts";
import type { Entry } from "./change.ts";
import { PathMap, type Tree } from "./path-map.ts";

interface Packed {
  /** With a slash between each two. */
  names: string;
  /** For each name: mode, size, mtime, ino and ctime. */
  numbers: Float64Array;
}

const NUMBERS = 5;
/** Up to here, objects take about 13 MB, and packing them would cost more in time and garbage than it saves. */
const FEW_OBJECTS = 2 ** 16;

/** It has a kind and the five numbers, and nothing else to keep. */
const isPlainFile = (entry: Entry): boolean =>
  entry.kind === "file" && entry.ctime !== undefined && Object.keys(entry).length === 1 + NUMBERS;

export class HostTree implements Tree {
  readonly #objects = new PathMap<Entry>();
  readonly #packed = new Map<string, Packed>();
  #packedFiles = 0;

  constructor(private readonly fewObjects: number = FEW_OBJECTS) {}

  get size(): number {
    return this.#objects.size + this.#packedFiles;
  }

  /** Gives the same object until the path is set again, so the caller may compare it, and fill in its hash. */
  get(path: string): Entry | undefined {
    if (this.#packedFiles && !this.#objects.get(path)) this.#unpack(parentOf(path));
    return this.#objects.get(path);
  }

  set(path: string, entry: Entry | undefined): void {
    if (this.#packedFiles) this.#unpack(parentOf(path));
    this.#objects.set(path, entry);
  }

  children(folder: string): string[] {
    return this.entriesIn(folder).map(([path]) => path);
  }

  /** Unpacks nothing, so an entry may be a copy. */
  entriesIn(folder: string): [string, Entry][] {
    return this.#objects.entriesIn(folder).concat(this.#packedIn(folder));
  }

  /** Unpacks nothing. */
  pathsWhere(test: (entry: Entry) => boolean): string[] {
    const folders = new Set([...this.#objects.folders(), ...this.#packed.keys()]);
    return [...folders].flatMap((folder) =>
      this.entriesIn(folder).flatMap(([path, entry]) => (test(entry) ? path : [])),
    );
  }

  /** `update` may get and set the paths in a folder without leaving it unpacked. It may keep no entry that stays. */
  updateFolder(folder: string, update: () => void): void {
    const wasAskedFor = !this.#packed.has(folder) && this.#objects.children(folder).length > 0;
    this.#unpack(folder);
    update();
    if (!wasAskedFor && this.#objects.size > this.fewObjects) this.#pack(folder);
  }

  #pack(folder: string): void {
    const files = this.#objects.entriesIn(folder).filter(([, entry]) => isPlainFile(entry));
    if (!files.length) return;
    const numbers = new Float64Array(files.length * NUMBERS);
    for (const [row, [path, { mode, size, mtime, ino = 0, ctime = 0 }]] of files.entries()) {
      numbers.set([mode, size, mtime, ino, ctime], row * NUMBERS);
      this.#objects.set(path, undefined);
    }
    this.#packed.set(folder, { names: files.map(([path]) => nameOf(path)).join("/"), numbers });
    this.#packedFiles += files.length;
  }

  #unpack(folder: string): void {
    const files = this.#packedIn(folder);
    for (const [path, entry] of files) this.#objects.set(path, entry);
    this.#packed.delete(folder);
    this.#packedFiles -= files.length;
  }

  #packedIn(folder: string): [string, Entry][] {
    const packed = this.#packed.get(folder);
    if (!packed) return [];
    return packed.names.split("/").map((name, row) => {
      const at = (column: number) => packed.numbers[row * NUMBERS + column] as number;
      return [join(folder, name), { kind: "file", mode: at(0), size: at(1), mtime: at(2), ino: at(3), ctime: at(4) }];
    });
  }
}
