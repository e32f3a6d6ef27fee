// The system calls that Bun has no function for. Each returns a negative number if it fails.
import { raw } from "../common/paths.ts";

const ffi = (): typeof import("bun:ffi") => require("bun:ffi");

function lazy<T>(load: () => T): () => T {
  let value: T | undefined;
  return () => (value ??= load());
}

export const cString = (text: string): Buffer => raw(`${text}\0`);

/** The loader of musl answers to this name too. */
export const linux = lazy(
  () =>
    ffi().dlopen("libc.so.6", {
      llistxattr: { args: ["ptr", "ptr", "u64"], returns: "i32" },
      lgetxattr: { args: ["ptr", "ptr", "ptr", "u64"], returns: "i32" },
      lsetxattr: { args: ["ptr", "ptr", "ptr", "u64", "i32"], returns: "i32" },
      lremovexattr: { args: ["ptr", "ptr"], returns: "i32" },
      syncfs: { args: ["i32"], returns: "i32" },
      utimes: { args: ["ptr", "ptr"], returns: "i32" },
    }).symbols,
);

export const macOS = lazy(
  () =>
    ffi().dlopen("libSystem.B.dylib", {
      copyfile: { args: ["ptr", "ptr", "ptr", "u32"], returns: "i32" },
      sync: { args: [], returns: "void" },
      utimes: { args: ["ptr", "ptr"], returns: "i32" },
    }).symbols,
);

export const isLinux = process.platform === "linux";

/** Gives a file the present time. Unlike choosing a time, that needs only the permission to write. */
export const touch = (path: string): boolean => (isLinux ? linux() : macOS()).utimes(cString(path), null) === 0;
