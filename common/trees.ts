// Caches and dependency folders are "trees": they come and go whole, and writes in them stay in the sandbox.
import { nameOf } from "./paths.ts";

const CACHES = /^(__pycache__|\.(pytest_cache|mypy_cache|ruff_cache|hypothesis|parcel-cache|turbo|sass-cache|gradle))$/;
const DEPENDENCIES = /^(node_modules|bower_components|__pypackages__|\.(venv|tox|nox|pnpm-store|terraform))$/;

export const isCache = (path: string): boolean => CACHES.test(nameOf(path));
export const hasTreeName = (path: string): boolean => isCache(path) || DEPENDENCIES.test(nameOf(path));
export const TREE_MARKERS = ["CACHEDIR.TAG", "pyvenv.cfg"];
