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
  "a.txt\nb.txt",
  "make \\\ninstall",
])("%s is shown as it was written", (text) => {
  expect(shown(text)).toBe(text);
});

test.each([
  ["**bold *it* more**", "bold it more"],
  ["**bold *it***", "bold it"],
  ["**Cause:** x \n**Fix:** y", "Cause: x\nFix: y"],
  ["**COUNT(*)** and **all *.ts files**", "COUNT(*) and all *.ts files"],
  ["**a**/**b**/**c**, **src/** and **lib/**", "a/b/c, src/ and lib/"],
  [String.raw`**C:\dir\** a\_b\_c \$5`, "C:\\dir\\ a_b_c $5"],
])("%s loses only its markup", (text, expected) => {
  expect(shown(text)).toBe(expected);
});

test("a string in fenced code keeps one colour past an escaped quote", () => {
  expect(shown('```js\nx = "a\\"b";\n```', { colours: true })).toContain('"a\\"b"');
});

test.each(["```sh\nmake \\\n\n# all\n```\n", "~~~\nmake \\\nall\n~~~\n", "    make \\\n    all\n"])(
  "the lines of the code %j end as they were written",
  (text) => {
    const lines = Bun.stripANSI(shown(text, { colours: true })).split("\n");
    expect(lines.filter((line) => /make|all/.test(line)).map((line) => line.at(-1))).toEqual(["\\", "l"]);
  },
);
