// What a terminal shows of a reply's Markdown.
import { expect, test } from "bun:test";
import { MarkdownStream } from "../ui/markdown.ts";

function shown(text, { colours = false } = {}) {
  const rows = [];
  const screen = { style: { on: colours }, width: 100, stream: { isTTY: true }, lines: (more) => rows.push(...more) };
  const markdown = new MarkdownStream(screen);
  markdown.add(text);
  markdown.flush();
  return rows.join("\n").trim();
}

test.each([
  String.raw`C:\Users\me\.config`,
  String.raw`C:\src\__pycache__\*.pyc`,
  String.raw`\\server\share and ~\.ssh`,
  String.raw`grep '\.ts$'`,
  "[[a|b]]",
  "if [[ -f a || -f b ]]; then",
  "src/**, test/**",
  '"**/dist", "**/build"',
  "**/test_*.py and src/**",
  "f(*a, **)",
])("%s is shown as it was written", (text) => {
  expect(shown(text)).toBe(text);
});

test.each([
  ["**bold *it* more**", "bold it more"],
  ["**bold *it***", "bold it"],
  ["**COUNT(*)** and **all *.ts files**", "COUNT(*) and all *.ts files"],
  ["**a**/**b**/**c**, **src/** and **lib/**", "a/b/c, src/ and lib/"],
  [String.raw`**C:\dir\** a\_b\_c \$5`, "C:\\dir\\ a_b_c $5"],
])("%s loses only its markup", (text, expected) => {
  expect(shown(text)).toBe(expected);
});

test("a string in fenced code keeps one colour past an escaped quote", () => {
  expect(shown('```js\nx = "a\\"b";\n```', { colours: true })).toContain('"a\\"b"');
});
