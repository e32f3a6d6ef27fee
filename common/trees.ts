// Caches and dependency folders are "trees": they come and go whole, and writes in them stay in the sandbox.
import { list, nameOf, stat } from "./paths.ts";

const CACHES = /^(__pycache__|\.(pytest_cache|mypy_cache|ruff_cache|hypothesis|parcel-cache|turbo|sass-cache|gradle))$/;
const DEPENDENCIES = /^(node_modules|bower_components|__pypackages__|\.(venv|tox|nox|pnpm-store|terraform))$/;

export const isCache = (path: string): boolean => CACHES.test(nameOf(path));
export const hasTreeName = (path: string): boolean => isCache(path) || DEPENDENCIES.test(nameOf(path));

/** By its full path. After `python -m venv .`, a folder has a marker but holds the user's code too. */
export const hasTreeMarker = (folder: string): boolean =>
  ["CACHEDIR.TAG", "pyvenv.cfg"].some((name) => stat(`${folder}/${name}`)) &&
  !list(folder).some((name) => /\.py$|^pyproject\.toml$/.test(name));
