// Which folders are caches or hold dependencies. Only the host decides that.
import { nameOf } from "../common/paths.ts";

const CACHES = /^(__pycache__|\.(pytest_cache|mypy_cache|ruff_cache|hypothesis|parcel-cache|turbo|sass-cache|gradle))$/;
const DEPENDENCIES = /^(node_modules|bower_components|__pypackages__|\.(venv|tox|nox|pnpm-store|terraform))$/;
const IN_ENVIRONMENT = /^(bin|lib|lib64|include|share|etc|man|pyvenv\.cfg|CACHEDIR\.TAG|\.(gitignore|lock|DS_Store))$/;

export const isCache = (path: string): boolean => CACHES.test(nameOf(path));
export const hasDependencyName = (path: string): boolean => isCache(path) || DEPENDENCIES.test(nameOf(path));

/** A folder of the user's can look like a dependency folder only with one of these, or with a known name. */
export const MARKERS = ["pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"];

/** `names` are what the folder holds. */
export function looksLikeDependencies(path: string, names: string[]): boolean {
  if (hasDependencyName(path)) return true;
  // After `python -m venv .`, a folder has the marker but may hold the user's own files too.
  if (names.includes("pyvenv.cfg")) return names.every((name) => IN_ENVIRONMENT.test(name));
  // A scan may come before CMake has written its cache. The finished subfolders of a build have no cache either.
  const isConfiguring = names.includes("CMakeFiles") && !names.includes("cmake_install.cmake");
  // What CMake builds in the sandbox is linked against the image's libraries, and may not run on the host.
  if (names.includes("CMakeCache.txt") || isConfiguring) return !names.includes("CMakeLists.txt");
  return names.includes("CACHEDIR.TAG");
}
