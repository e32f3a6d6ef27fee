// Locks between glovebox processes, which the kernel releases when their holder dies. SQLite is Bun's only way to one.
import { Database } from "bun:sqlite";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { errorCode } from "./paths.ts";
import { privateFolder } from "./state.ts";

const STATEMENTS = {
  exclusive: "PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE",
  shared: "BEGIN; SELECT * FROM sqlite_master",
};

/** Gives nothing if another holder is in the way. */
export function tryLock(folder: string, kind: keyof typeof STATEMENTS = "exclusive"): Disposable | undefined {
  const database = new Database(join(privateFolder(folder), "lock"));
  try {
    database.run(STATEMENTS[kind]);
    return { [Symbol.dispose]: () => database.close() };
  } catch (error) {
    database.close();
    if (errorCode(error) !== "SQLITE_BUSY") throw error;
  }
}

export function isLocked(folder: string): boolean {
  if (!existsSync(folder)) return false;
  using lock = tryLock(folder);
  return !lock;
}

/**
 * For something that runs share. They take turns at its folder's lock, and share the one in "users" while they use it.
 * Returns whether `work` was done.
 */
export async function ifUnused(folder: string, work: () => Promise<unknown>): Promise<boolean> {
  const isKnown = existsSync(folder);
  using turn = isKnown ? tryLock(folder) : undefined;
  using alone = turn && tryLock(join(folder, "users"));
  if (isKnown && !alone) return false;
  await work();
  return true;
}

export async function waitForLock(folder: string, signal?: AbortSignal): Promise<Disposable> {
  for (;;) {
    const lock = tryLock(folder);
    if (lock) return lock;
    signal?.throwIfAborted();
    await Bun.sleep(20);
  }
}
