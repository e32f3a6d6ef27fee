// The `outline` command: the definitions under the current folder that best match some words, within a budget.
const BUDGET = 6000;
/** ctags reads only the likeliest files, so that a large repository is as quick as a small one. */
const FILES = 300;
const MINOR =
  /^(local|parameter|variable|constant|property|field|member|enumerator|label|alias|package|namespace|unknown|anonMember)$/;
const SKIPPED = "json,md,txt,lock,svg,yaml,yml,html,xml,css,csv,map,min.js,png,jpg";
const DEFINES = String.raw`\b(class|def|fn|func|function|interface|type|struct|enum|trait|const|module)\s+(\([^)]*\)\s*)?\w*`;

const MORE_ENDINGS = ["TypeScript=+.tsx", "TypeScript=+.mts", "TypeScript=+.cts", "JavaScript=+.cjs"].map(
  (map) => `--map-${map}`,
);

interface Tag {
  name: string;
  path: string;
  line: number;
  kind: string;
  pattern?: string;
  scope?: string;
  language?: string;
}

if (!Bun.which("rg") || !Bun.which("ctags")) {
  console.error("outline needs two packages that this image lacks: apt-get install ripgrep universal-ctags");
  process.exit(1);
}
const words: string[] =
  Bun.argv
    .slice(2)
    .join(" ")
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu) ?? [];
const lines = (command: string[], input?: string): string[] =>
  Bun.spawnSync(command, { stdin: input ? Buffer.from(input) : "ignore", stderr: "ignore" })
    .stdout.toString()
    .split("\n")
    .filter((line) => line);
const rg = (...args: string[]): string[] =>
  lines(["rg", "--max-filesize=1M", `--glob=!*.{${SKIPPED}}`, "--glob=!node_modules", ...args, "."]);

/** How many of the words a text holds. */
const hits = (text: string): number => words.filter((word) => text.toLowerCase().includes(word)).length;
/** Deep files rank lower, and so do tests and vendored code. */
const standing = (path: string): number =>
  -path.split("/").length / 10 - (/(^|[/._-])(tests?|spec|vendor|examples?|fixtures?)[/._-]/.test(path) ? 1 : 0);

/** The score of each file that may be worth reading. */
const files = new Map<string, number>();
for (const path of rg("--files")) if (!words.length || hits(path)) files.set(path, standing(path) + hits(path));
// One search finds every word, with the keyword before it where it is being defined.
const pattern = `(${DEFINES})?(${words.toSorted((a, b) => b.length - a.length).join("|")})`;
const found = (words.length ? rg("-io", "--null", "--max-count=500", "-e", pattern) : []).map(
  (line) => line.split("\0") as [string, string?],
);
for (const word of words) {
  const matches = found.filter(([, text]) => text?.toLowerCase().includes(word));
  const mentioning = new Set(matches.map(([path]) => path));
  // A file that defines the word must not be crowded out by the many that use it.
  const defining = new Set(matches.filter(([, text = ""]) => /\s/.test(text)).map(([path]) => path));
  const rarity = 1 + 2 / Math.log2(mentioning.size + 2);
  for (const path of [...mentioning, ...defining]) files.set(path, (files.get(path) ?? standing(path)) + rarity);
}
const chosen = [...files]
  .sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1))
  .slice(0, FILES)
  .map(([path]) => path);
const tags: Tag[] = chosen.length
  ? lines(
      ["ctags", "--options=NONE", ...MORE_ENDINGS, "--output-format=json", "--fields=+nl", "--sort=no", "-L", "-"],
      chosen.join("\n"),
    ).map((line) => JSON.parse(line))
  : [];

/** Zero for a definition that is not shown. */
function score({ name, path, kind, scope, pattern = "", language }: Tag): number {
  // To ctags, Python's methods are members, and an exported arrow function is a constant.
  const minor = MINOR.test(kind) && !(language === "Python" && kind === "member") && !/^\/\^export /.test(pattern);
  if (words.length ? !hits(`${name} ${scope ?? ""} ${minor ? "" : path}`) || (minor && !hits(name)) : minor) return 0;
  const exact = words.includes(name.toLowerCase()) || words.join("") === name.toLowerCase().replaceAll("_", "");
  return 100 + 4 * hits(name) + (exact ? 3 : 0) + hits(path) + standing(path) - (minor ? 4 : 0) - (scope ? 0.5 : 0);
}

const row = ({ line, pattern, name }: Tag): string =>
  `  ${line}: ${(pattern?.replace(/^\/\^|\$?\/$/g, "").replace(/\\(.)/g, "$1") ?? name)
    .trim()
    .replace(/\s*\{$/, "")
    .slice(0, 120)}`;

const ranked = tags
  .filter(({ line }) => line)
  .map((tag) => ({ tag, score: score(tag) }))
  .filter(({ score }) => score)
  .sort((a, b) => b.score - a.score);
const shown = new Map<string, Map<number, string>>();
let [used, left] = [0, ranked.length];
for (const { tag } of ranked) {
  used += row(tag).length + 1 + (shown.has(tag.path) ? 0 : tag.path.length);
  if (used > BUDGET) break;
  shown.getOrInsert(tag.path, new Map()).set(tag.line, row(tag));
  left--;
}
for (const [path, rows] of shown)
  console.log([path.replace(/^\.\//, ""), ...[...rows].sort((a, b) => a[0] - b[0]).map(([, text]) => text)].join("\n"));
if (!ranked.length) console.log("No definitions match. Try other words, or rg.");
else if (left || files.size > FILES) console.log("(There are more. Narrow it with words, or cd into a folder.)");

export {};
