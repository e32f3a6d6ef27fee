// File names are bytes, and not always UTF-8. A path is therefore a string with one character for each byte.
import { lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";

export const raw = (path: string): Buffer => Buffer.from(path, "latin1");
export const fromText = (text: string): string => Buffer.from(text).toString("latin1");
export const toText = (path: string): string => raw(path).toString();

/** Paths are absolute, and the file system's root is "". */
export const join = (folder: string, name: string): string => `${folder}/${name}`;
export const parentOf = (path: string): string => path.slice(0, Math.max(path.lastIndexOf("/"), 0));
export const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);
export const within = (path: string, folder: string): boolean =>
  path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/");

/** Names that a disk which ignores case takes for one are the same after this. */
export const foldCase = (path: string): string => toText(path).normalize().toLowerCase();

/** Puts each folder before what it holds. */
export const byPath = (a: { path: string }, b: { path: string }): number => (a.path < b.path ? -1 : 1);

/** The folders above a path, outermost first. */
export function ancestors(path: string): string[] {
  const folders: string[] = [];
  for (let end = path.indexOf("/", 1); end > 0; end = path.indexOf("/", end + 1)) folders.push(path.slice(0, end));
  return folders;
}

export const errorCode = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

/** Only "it is not there" counts as absent. Any other error is thrown, so that it is never taken for a deletion. */
export function unlessAbsent<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!["ENOENT", "ENOTDIR", "ELOOP"].includes(errorCode(error) ?? "")) throw error;
  }
}

/** For what may fail in many ways, none of which matters. */
export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {}
}

/** An ASCII path is the same as text and as bytes, and needs no buffer. A survey makes one call for each file. */
const forSystem = (path: string): string | Buffer => (/[\x80-\xff]/.test(path) ? raw(path) : path);

export const stat = (path: string): Stats | undefined =>
  unlessAbsent(() => lstatSync(forSystem(path), { throwIfNoEntry: false }));
export const list = (folder: string): string[] =>
  unlessAbsent(() => readdirSync(forSystem(`${folder}/`), "latin1")) ?? [];

/** Nothing if the path is no link, which it may have been a moment ago. */
export function targetOf(link: string): string | undefined {
  try {
    return unlessAbsent(() => readlinkSync(raw(link), "latin1"));
  } catch (error) {
    if (errorCode(error) !== "EINVAL") throw error;
  }
}

/** A time for `utimes`, which takes a negative number for "now", and a Date only to the millisecond. */
export const seconds = (ms: number): string => String(ms / 1000);
