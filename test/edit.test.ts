// The search and replace behind the `edit` command.
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { applyBlocks, EditError, parseBlocks } from "../sandbox/guest/replace.ts";
import { fuzz, soup } from "./fuzz.ts";
import { ROOT, world } from "./world.ts";

const block = (search, replace) => `<<<<<<< SEARCH\n${search}=======\n${replace}>>>>>>> REPLACE\n`;
const edit = (text, blocks, encoding = "utf8") =>
  applyBlocks(Buffer.from(text, encoding), parseBlocks(blocks)).toString(encoding);

test.each([
  ["CRLF", "a\r\nb\r\nc\n", block("a\nb\n", "x\ny\nz\n"), "utf8", "x\r\ny\r\nz\r\nc\n"],
  ["a BOM and no final newline", "\ufeffa\nb", block("a\nb\n", "$&\n"), "utf8", "\ufeff$&"],
  ["Latin-1", "caf\xe9\n\xff\n", block("café\n", "thé\n"), "latin1", "th\xe9\n\xff\n"],
  ["the final newline", "a\n", block("a\n\n", "a\n\nb\n"), "utf8", "a\n\nb\n"],
  ["UTF-16", "\ufeffa\r\n", block("a\n", "é\nb\n"), "utf16le", "\ufeffé\r\nb\r\n"],
  ["the rest of a line", "let a = 1;\n", block("a = 1\n", "b = 2\n"), "utf8", "let b = 2;\n"],
  ["other lines when removing one", "a\r\nab\r\nc\r\n", block("a\n", "") + block("c\n", "d\n"), "utf8", "ab\r\nd\r\n"],
  [
    "markers, given longer ones",
    "T\n=======\n",
    "<<<<<<<< SEARCH\n=======\n========\n---\n>>>>>>>> REPLACE",
    "utf8",
    "T\n---\n",
  ],
])("keeps %s", (_, text, blocks, encoding, expected) => expect(edit(text, blocks, encoding)).toBe(expected));

test("does not match part of a word or number", () => {
  for (const text of ["max_retries = 1\n", "retries = 10\n"])
    expect(() => edit(text, block("retries = 1\n", "retries = 3\n"))).toThrow("matches nowhere");
});

test("sees a second match, however many parts of words come before it", () => {
  expect(() => edit(`(id)\n${"width\n".repeat(200)}[id]\n`, block("id\n", "key\n"))).toThrow("matches 2 places");
});

test("writes no character whose bytes in the file's encoding are unknown, and splits none", () => {
  const shiftJis = "\x95\x5c = 1\nsize\n";
  expect(() => edit(shiftJis, block("size\n", "2×3°\n"), "latin1")).toThrow('the bytes for "×" are not known');
  expect(() => edit(shiftJis, block("\\ = 1\n", "/ = 1\n"), "latin1")).toThrow("matches nowhere");
  expect(edit(shiftJis, block("size\n", "2x3\n"), "latin1")).toBe("\x95\x5c = 1\n2x3\n");
});

test("shows the candidates", () => {
  expect(() => edit("a\nx\nb\nx\n", block("x\n", "y\n"))).toThrow(/matches 2 places.*at line 2\na\nx.*at line 4/s);
  expect(() => edit("one\n\n\ncall(a, b)\n", block("call(a,c)\n", ""))).toThrow(
    /matches nowhere.*at line 4\n\ncall\(a, b\)/s,
  );
});

test("a unique run of lines is replaced and nothing else is", () => {
  fuzz(
    fc.tuple(fc.array(fc.string(), { minLength: 1 }), fc.nat(), fc.nat(2), fc.constantFrom("\n", "\r\n")),
    ([texts, start, more, ending]) => {
      const lines = texts.map((text, n) => `${n}:${text}\n`);
      const [from, file] = [start % lines.length, (lines) => lines.join("").replaceAll("\n", ending)];
      expect(edit(file(lines), block(lines.slice(from, from + 1 + more).join(""), "new\nlines\n"))).toBe(
        file(lines.toSpliced(from, 1 + more, "new\nlines\n")),
      );
    },
  );
});

test("any input edits or gives an edit error", () => {
  fuzz(
    fc.tuple(
      soup("a", "\n", "\r\n"),
      soup("<<<<<<< SEARCH\n", "=======\n", ">>>>>>> REPLACE\n", "a\n", block("a\n", "")),
    ),
    ([text, blocks]) => {
      try {
        expect(edit(text, blocks)).toBeString();
      } catch (error) {
        expect(error).toBeInstanceOf(EditError);
      }
    },
  );
});

test("a write that the disk cuts short leaves the file as it was", async () => {
  const w = world({ a: "one\ntwo\n" });
  w.write("../blocks", `<<<<<<< SEARCH\none\n=======\n${"long ".repeat(1000)}\n>>>>>>> REPLACE\n`);
  const edit = `${process.execPath} ${ROOT}/sandbox/guest/edit.ts a <../blocks 2>&1`;
  expect(w.sh(`trap '' XFSZ; ulimit -f 1; ! ${edit}`)).toContain("a is unchanged: EFBIG");
  expect(w.read("a")).toBe("one\ntwo\n");
});
