// The core without Docker: a host and a sandbox that are plain maps, driven through the real trees and `reconcile`.
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { PathMap } from "../changes/path-map.ts";
import { reconcile } from "../changes/reconcile.ts";
import { draft, record } from "../changes/record.ts";
import { Trees } from "../changes/trees.ts";

const ROOT = "/p";
const RULES = { roots: [ROOT], lookalikes: [], openFiles: new Set(), whyHidden: () => undefined };
const runs = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.FUZZ ?? 3000) };
const parentOf = (path) => path.slice(0, path.lastIndexOf("/"));
const inside = (disk, folder) => [...disk.keys()].filter((path) => path === folder || path.startsWith(`${folder}/`));

const name = fc.constantFrom("a", "b", "c");
const path = fc.array(name, { minLength: 1, maxLength: 3 }).map((names) => [ROOT, ...names].join("/"));
/** Few contents, so that both sides often make the same change, or change a file back. */
const edit = fc.record({
  kind: fc.constantFrom("file", "file", "link", "folder", "folder", "remove", "chmod", "move"),
  path,
  to: path,
  text: fc.constantFrom("x", "y", "z"),
});
const edits = fc.array(edit, { minLength: 1, maxLength: 4 });
const step = fc.record({ kind: fc.constantFrom("host", "command", "command", "no", "yes", "lost", "task"), edits });

/** What a person would see of a version. */
const gist = (entry) => entry && (entry.kind === "folder" ? "folder" : `${entry.kind} ${entry.mode} ${entry.hash}`);
const listing = (disk) => [...disk].map(([path, entry]) => `${path} ${gist(entry)}`).sort();

let clock = 0;

function perform(disk, { kind, path, to, text }) {
  const remove = (path) => inside(disk, path).map((gone) => disk.delete(gone));
  if (disk.get(parentOf(path))?.kind !== "folder") return;
  const old = disk.get(path);
  if (kind === "chmod" && old?.kind === "file") disk.set(path, { ...old, mode: old.mode ^ 0o111, ctime: ++clock });
  if (
    kind === "move" &&
    old &&
    disk.get(parentOf(to))?.kind === "folder" &&
    !to.startsWith(path) &&
    !path.startsWith(to)
  ) {
    const moving = inside(disk, path).map((from) => [to + from.slice(path.length), disk.get(from)]);
    remove(path);
    remove(to);
    for (const [place, entry] of moving) disk.set(place, entry);
  }
  if (kind === "chmod" || kind === "move") return;
  remove(path);
  const stamp = { size: 1, ino: ++clock, mtime: clock, ctime: clock };
  if (kind === "folder") disk.set(path, { kind, mode: 0o755, ...stamp });
  if (kind === "file") disk.set(path, { kind, mode: 0o644, hash: text, ...stamp });
  if (kind === "link") disk.set(path, { kind, mode: 0o777, hash: text, target: text, ...stamp });
}

const changedPaths = (before, after) =>
  [...new Set([...before.keys(), ...after.keys()])].filter((path) => before.get(path) !== after.get(path));

/** As the guest does it. */
function push(sandbox, items) {
  const aside = new Map(items.flatMap(({ renameFrom }) => (renameFrom ? [[renameFrom, sandbox.get(renameFrom)]] : [])));
  for (const source of aside.keys()) sandbox.delete(source);
  for (const { path, entry, renameFrom } of items) {
    expect(sandbox.get(parentOf(path))?.kind).toBe("folder");
    if (entry?.kind === "folder" && sandbox.get(path)?.kind === "folder") continue;
    for (const gone of inside(sandbox, path)) sandbox.delete(gone);
    if (entry) sandbox.set(path, renameFrom ? { ...aside.get(renameFrom), mode: entry.mode } : entry);
  }
}

function play(start, steps) {
  const host = new Map([[ROOT, { kind: "folder", mode: 0o755, size: 0, mtime: 0, ino: -1, ctime: 0 }]]);
  for (const edit of start) perform(host, edit);
  const mirror = new Map(host);
  const trees = new Trees(new PathMap());
  let [surveyed, sandbox] = [new Map(), new Map()];
  /** The test's own record: for each path that commands changed, what they started from and what they made of it. */
  const work = new Map();
  const editedInTask = new Set();

  const survey = () => {
    const found = new Map(changedPaths(surveyed, host).map((path) => [path, surveyed.get(path)]));
    for (const path of found.keys()) trees.setHost(path, host.get(path));
    surveyed = new Map(host);
    return found;
  };
  const mount = () => {
    sandbox = new Map(mirror);
    trees.mounted(
      [ROOT],
      changedPaths(mirror, host).map((path) => [path, mirror.get(path)]),
    );
  };
  survey();
  mount();

  for (const { kind, edits } of steps) {
    if (kind === "host") {
      for (const edit of edits) perform(host, edit);
      const found = survey();
      trees.noteEdits(found);
      for (const [path, old] of found) {
        const now = host.get(path);
        if (old?.kind !== now?.kind || old?.hash !== now?.hash) editedInTask.add(path);
      }
    }
    if (kind === "command") {
      const before = new Map(sandbox);
      for (const edit of edits) perform(sandbox, edit);
      const paths = changedPaths(before, sandbox);
      const shapeAt = (path) => sandbox.get(path) && { ...sandbox.get(path), ino: undefined, ctime: undefined };
      const reports = paths.map((path) => ({ path, shape: shapeAt(path) }));
      const drafts = draft(trees, reports, RULES);
      record(
        trees,
        drafts.values().map((change) => ({ ...change, data: { file: "stored" } })),
      );
      trees.save();
      for (const path of paths) {
        const { from, blocked } = work.get(path) ?? { from: before.get(path) };
        work.set(path, { from, made: sandbox.get(path), blocked: blocked || editedInTask.has(path) });
        if (gist(from) === gist(sandbox.get(path))) work.delete(path);
      }
      // A file that was only given a new time is of no interest here.
      trees.restore(
        new Map(trees.waiting.all().flatMap(({ path, incidental }) => (incidental ? [[path, undefined]] : []))),
      );
    }
    if (kind === "no") {
      trees.restore(new Map(trees.waiting.paths().map((path) => [path, undefined])));
      work.clear();
    }
    if (kind === "yes") {
      const { offer, conflicts, done } = trees.decide();
      const staysFull = ({ path }) => inside(host, path).some((held) => !work.has(held));
      if (!conflicts.size && !offer.some(staysFull)) {
        for (const { path, after } of offer) {
          if (after) host.set(path, { ...after, ino: ++clock, ctime: clock });
          else host.delete(path);
        }
        survey();
        trees.applied(offer.map((change) => ({ ...change, after: host.get(change.path) })));
        trees.restore(new Map(done.map(({ path }) => [path, undefined])));
        work.clear();
      }
    }
    if (kind === "lost") mount();
    if (kind === "task") {
      trees.beginTask();
      editedInTask.clear();
    }

    const decision = trees.decide();
    push(sandbox, decision.push);
    trees.pushed(decision);
    expect(trees.decide().push).toEqual([]);

    const expected = new Map([[ROOT, host.get(ROOT)]]);
    for (const path of [...new Set([...host.keys(), ...work.keys()])].sort()) {
      const entry = work.has(path) ? work.get(path).made : host.get(path);
      if (entry && expected.get(parentOf(path))?.kind === "folder") expected.set(path, entry);
    }
    expect(listing(sandbox)).toEqual(listing(expected));

    const fateOf = ([path, { from, made, blocked }]) => {
      const [now, parent] = [gist(host.get(path)), parentOf(path)];
      if (now === gist(made)) return `${path} done`;
      const hasFolder = !made || work.get(parent)?.made?.kind === "folder" || host.get(parent)?.kind === "folder";
      return `${path} ${!blocked && now === gist(from) && hasFolder ? "offer" : "conflict"}`;
    };
    const { offer, conflicts, done } = decision;
    const fates = Object.entries({ offer, conflict: [...conflicts.keys()], done }).flatMap(([fate, changes]) =>
      changes.map(({ path }) => `${path} ${fate}`),
    );
    expect(fates.sort()).toEqual([...work].map(fateOf).sort());
  }
}

test("after any commands, answers, host edits and lost containers, the view and every change's fate are right", () => {
  fc.assert(
    fc.property(fc.array(edit, { minLength: 8, maxLength: 25 }), fc.array(step, { minLength: 2, maxLength: 12 }), play),
    runs,
  );
});

test("two new names that differ only in case conflict, on a disk that ignores case", () => {
  const after = { kind: "file", mode: 0o644, size: 0, mtime: 0, hash: "" };
  const waiting = new PathMap();
  for (const path of ["/p/x", "/p/X", "/p/other"]) waiting.set(path, { path, after });
  const host = Object.assign(new PathMap(), { ignoresCase: () => true });
  host.set(ROOT, { kind: "folder" });
  expect([...reconcile({ host, waiting }).conflicts.keys()].map(({ path }) => path)).toEqual(["/p/x", "/p/X"]);
});

test("a dependency folder that the user has moved is renamed in the view only if it holds what it did", () => {
  const entry = (kind, ino) => ({ kind, mode: 0o755, size: 1, mtime: 1, ctime: 1, ino });
  const old = { "": entry("dependencies", 2), "/p": entry("folder", 3), "/p/i": entry("file", 4) };
  const pushesFor = (moved) => {
    const trees = new Trees(new PathMap());
    trees.setHost(ROOT, entry("folder", 1));
    for (const [name, version] of Object.entries(old)) trees.setHost(`/p/old${name}`, version);
    trees.mounted([ROOT], []);
    for (const name of Object.keys(old)) trees.setHost(`/p/old${name}`, undefined);
    for (const [name, version] of Object.entries(moved)) trees.setHost(`/p/new${name}`, version && { ...version });
    return trees.decide().push.map(({ path, renameFrom }) => (renameFrom ? `${renameFrom} > ${path}` : path));
  };
  expect(pushesFor(old)).toEqual(["/p/old > /p/new", "/p/old"]);
  expect(pushesFor({ ...old, "/p/i": entry("file", 5) })).toEqual(["/p/new", "/p/new/p", "/p/new/p/i", "/p/old"]);
  expect(pushesFor({ ...old, "/p/i": undefined })).toEqual(["/p/new", "/p/new/p", "/p/old"]);
  expect(pushesFor({ ...old, "/k": entry("file", 5) })).toContain("/p/new/k");
});

test.each([
  ["known-shm", "file", 32_768, false],
  ["known-shm", "file", 65_536, false],
  ["open-shm", "file", 32_768, false],
  ["absent-shm", "file", 32_768, true],
  ["known-shm", "file", 0, true],
  ["known-shm", "file", 16_040, true],
  ["known-shm", "folder", 32_768, true],
])("only SQLite's shared memory stays in the sandbox: %s, a %s of %d bytes", (name, kind, size, comesOut) => {
  const trees = new Trees(new PathMap());
  trees.setHost(ROOT, { kind: "folder" });
  trees.setHost("/p/known", { kind: "file" });
  const reports = [{ path: `/p/${name}`, shape: { kind, size, mode: 0o644, mtime: 1 } }];
  const drafts = draft(trees, reports, { ...RULES, openFiles: new Set(["/p/open"]) });
  expect(drafts.has(`/p/${name}`)).toBe(comesOut);
});
