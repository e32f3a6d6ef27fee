// The files and folders that a secret's name leads to, by a symbolic or a hard link. They are known by their inodes.
import { type BigIntStats, lstatSync, statSync } from "node:fs";
import type { Entry } from "../changes/change.ts";
import { attempt, raw } from "../common/paths.ts";

export class LinkedFiles {
  /** Symbolic links with a secret's name, hidden or not. */
  readonly links = new Set<string>();
  /** Inode numbers as an entry has them: rounded, and with no device. They only say where to look closer. */
  readonly numbers = new Set<number>();
  readonly #ids = new Set<string>();

  clear(): void {
    this.numbers.clear();
    this.#ids.clear();
  }

  /** Notes what a secret's path leads to, if that has another name. */
  add(path: string): void {
    const own = statOf(path, lstatSync);
    const target = own?.isSymbolicLink() ? statOf(path, statSync) : own;
    // Tools that link equal files together join all the empty ones. Some disks have no inode numbers.
    if (!target?.ino || (target.isFile() && !target.size)) return;
    if (target === own && !(own.isFile() && own.nlink > 1)) return;
    this.numbers.add(Number(target.ino));
    this.#ids.add(idOf(target));
  }

  has(path: string, entry?: Entry): boolean {
    if (!this.numbers.size || (entry && !this.numbers.has(entry.ino ?? 0))) return false;
    const stats = statOf(path, lstatSync);
    return !!stats && this.#ids.has(idOf(stats));
  }
}

const idOf = ({ dev, ino }: BigIntStats): string => `${dev}:${ino}`;

/** What the user cannot reach is not shown to the sandbox either. */
const statOf = (path: string, read: typeof statSync): BigIntStats | undefined =>
  attempt(() => read(raw(path), { bigint: true, throwIfNoEntry: false }));
