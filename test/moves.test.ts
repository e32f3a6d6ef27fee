// Finding and applying moves takes time in step with their number.
import { expect, test } from "bun:test";
import { departuresIn, moveDependencyFolders } from "../changes/moves.ts";
import { PathMap } from "../changes/path-map.ts";
import { Trees } from "../changes/trees.ts";

const entry = (kind) => ({ kind, mode: 0o755, size: 0, mtime: 0, ctime: 1 });

test("each of 5,000 caches in a moved tree follows its own folder, in seconds", () => {
  const changes = Array.from({ length: 5000 }, (_, n) => [
    { path: `/p/a/${n}`, before: entry("folder") },
    { path: `/p/a/${n}/__pycache__`, before: entry("dependencies") },
    { path: `/p/b/${n}`, after: entry("folder") },
    ...[..."0123456789"].map((name) => ({
      path: `/p/b/${n}/${name}`,
      after: entry("file"),
      from: { path: `/p/a/${n}/${name}`, entry: entry("file") },
    })),
  ]).flat();
  const trees = new Trees(new PathMap());
  trees.mounted(
    ["/p"],
    changes.map(({ path, before }) => [path, before]),
  );
  const departures = departuresIn(trees, changes);
  for (const change of changes) trees.record(change.path, change.after, change);
  const start = process.cpuUsage();
  moveDependencyFolders(trees, changes, new Map(), departures);
  expect(trees.waiting.get("/p/b/4321/__pycache__").from.path).toBe("/p/a/4321/__pycache__");
  trees.applied(trees.waiting.all());
  expect(process.cpuUsage(start).user / 1e6).toBeLessThan(3);
});
