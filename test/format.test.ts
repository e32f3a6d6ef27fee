// How a long set of changes is shortened.
import { expect, test } from "bun:test";
import { changeLines } from "../ui/format.ts";
import { styleFor } from "../ui/style.ts";

test("a long set that is held back shows the cause, and does not call removals additions", () => {
  const tied = { kind: "file", held: "it goes with .git" };
  const files = [
    { ...tied, status: "added", path: "new" },
    ...Array.from({ length: 20 }, (_, n) => ({ ...tied, status: "deleted", path: `old${n}` })),
    { kind: "git", status: "modified", path: ".git", held: "changed on the host meanwhile" },
  ];
  expect(changeLines(files, styleFor({}))).toEqual([
    "M 21 files changed  such as new",
    "  ! held back: it goes with .git",
    "M .git",
    "  ! held back: changed on the host meanwhile",
  ]);
});
