// Caches and dependency folders are "trees": they come and go whole, and writes in them stay in the sandbox.
import { list, nameOf, stat } from "./paths.ts";

const CACHES = /^(__pycache__|\.(pytest_cache|mypy_cache|ruff_cache|hypothesis|parcel-cache|turbo|sass-cache|gradle))$/;
const DEPENDENCIES = /^(node_modules|bower_components|__pypackages__|\.(venv|tox|nox|pnpm-store|terraform))$/;

export const isCache = (path: string): boolean => CACHES.test(nameOf(path));
export const hasTreeName = (path: string): boolean => isCache(path) || DEPENDENCIES.test(nameOf(path));

const ENVIRONMENT = /env\d*$|^\.?v?env\b/i;
const IN_ENVIRONMENT = /^(bin|lib|lib64|include|share|etc|man|pyvenv\.cfg|CACHEDIR\.TAG|\.(gitignore|lock|DS_Store))$/;

/** By its full path. After `python -m venv .`, a folder has a marker but may hold the user's own files too. */
export function hasTreeMarker(folder: string): boolean {
  if (!stat(`${folder}/pyvenv.cfg`)) return !!stat(`${folder}/CACHEDIR.TAG`);
  return ENVIRONMENT.test(nameOf(folder)) || list(folder).every((name) => IN_ENVIRONMENT.test(name));
}
