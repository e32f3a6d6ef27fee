import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { HostTree } from "../changes/host-tree.ts";
import { fuzz } from "./fuzz.ts";

const file = (n, extra = {}) => ({
  kind: "file",
  mode: 0o644,
  size: n,
  mtime: n + 0.125,
  ino: 2 ** 50 + n,
  ctime: n + 0.25,
  ...extra,
});

function surveyed(entries) {
  const tree = new HostTree(0);
  tree.updateFolder("/a", () => {
    for (const [name, entry] of Object.entries(entries)) tree.set(`/a/${name}`, entry);
  });
  return tree;
}

test("an entry that was asked for stays the same object through later surveys, and keeps its hash", () => {
  const tree = surveyed({ one: file(1), two: file(2) });
  const [one, two] = [tree.get("/a/one"), tree.get("/a/two")];
  tree.updateFolder("/a", () => tree.set("/a/three", file(3)));
  one.hash = "h";
  expect(tree.get("/a/one")).toEqual(file(1, { hash: "h" }));
  expect(tree.get("/a/two")).toBe(two);
});

test("the host's tree answers as a plain map does, whatever is packed", () => {
  const folder = fc.constantFrom("", "/a", "/a/b");
  const name = fc.constantFrom("x", "y z", "\xff\n", "0");
  const extra = fc.constantFrom({}, {}, { hash: "h" }, { linked: true }, { kind: "folder" }, { ctime: undefined });
  const entry = fc.option(
    fc.tuple(fc.nat(9), extra).map(([n, more]) => file(n, more)),
    { nil: undefined },
  );
  const step = fc.tuple(fc.constantFrom("survey", "survey", "set", "get"), folder, name, entry);
  const play = (steps) => {
    const [tree, plain] = [new HostTree(0), new Map()];
    for (const [action, folder, name, entry] of steps) {
      const path = `${folder}/${name}`;
      if (action === "get") expect(tree.get(path)).toEqual(plain.get(path));
      else if (action === "set") tree.set(path, entry);
      else tree.updateFolder(folder, () => tree.set(path, entry));
      if (action !== "get" && entry) plain.set(path, entry);
      else if (action !== "get") plain.delete(path);

      const held = [...plain.keys()].filter((other) => other.slice(0, other.lastIndexOf("/")) === folder);
      const small = [...plain.keys()].filter((other) => plain.get(other).size < 5);
      expect(tree.size).toBe(plain.size);
      expect(tree.children(folder).sort()).toEqual(held.sort());
      expect(tree.pathsWhere(({ size }) => size < 5).sort()).toEqual(small.sort());
    }
  };
  fuzz(fc.array(step, { maxLength: 30 }), play);
});
