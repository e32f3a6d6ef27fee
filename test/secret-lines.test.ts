// A secret's value may take several lines, and a command may show any one of them alone.
import { expect, test } from "bun:test";
import { MARK } from "../common/redactor.ts";
import { secretsIn } from "../workspace/secret-values.ts";
import { world } from "./world.ts";

const LINES = ["mountain horse", "battery staple", "purple river"];
const valuesIn = (text) => [...secretsIn(text).keys()];

test.each([
  ["double quotes", `SECRET="${LINES.join("\n")}"\n`],
  ["single quotes, with a comment", `export SECRET='${LINES.join("\n")}' # old\n`],
  ["backticks", `SECRET=\`${LINES.join("\n")}\``],
  ["Windows line ends", `SECRET="${LINES.join("\r\n")}"\r\n`],
  ["continued lines", `SECRET="${LINES.join(" \\\n")}"\n`],
  ["TOML's three quotes", `secret = """\n${LINES.join("\n")}\n"""\n`],
  ["TOML's three single quotes", `secret = '''${LINES.join("\n")}'''\n`],
  ["a YAML block", `app:\n  secret: |-\n    ${LINES.join("\n\n    ")}\n  title: plain words\n`],
  ["an option", `deploy --password '${LINES.join("\n")}' --now\n`],
])("each line of a value is learned: %s", (_, text) => {
  expect(valuesIn(text)).toEqual(expect.arrayContaining(LINES));
  expect(valuesIn(text).join()).not.toContain("plain words");
});

test("a quote that is never closed takes no later setting with it", () => {
  const values = valuesIn('SECRET="mountain\n# plain words\nTOKEN="battery staple"\n');
  expect(values).toContain("battery staple");
  expect(values.join()).not.toContain("plain words");
});

test("settings and markers within a value are no secrets by themselves", () => {
  const text = `CREDENTIALS='-----BEGIN THING-----\n"type": "service_account",\n"password": "battery staple"\n'`;
  expect(valuesIn(text).filter((value) => !value.includes("\n") && !value.startsWith("'"))).toEqual(["battery staple"]);
});

test("a hidden CSV file's secret columns do not reach the model, and its others do", async () => {
  const w = world({
    "credentials.csv": `\ufeffUser name,Password,Secret access key,Console sign-in URL\r
bookshop-ci,"Zx9,""k!=2",wJalr/K7MD+bPx,https://r.example/console\r
\r
bookshop,bookshop,,\r
reader,,Zq8xk2LmPw`,
  });
  const ordinary = "bookshop-ci https://r.example/console";
  const { requests } = await w.run([], [], { task: `Zx9,"k!=2 wJalr/K7MD+bPx Zq8xk2LmPw ${ordinary}` });
  const marks = ["Password", "Secret_access_key", "Secret_access_key"].map((label) => `${MARK} ${label}]`);
  expect(JSON.stringify(requests[0])).toContain(`${marks.join(" ")} ${ordinary}`);
});

test("no line of a value reaches the model", async () => {
  const w = world({ ".env": `SECRET="${LINES.join("\n")}"\n` });
  const { seen } = await w.run([], [], { task: `try ${LINES.toReversed().join(" or ")}` });
  expect(LINES.filter((line) => seen[0].text.includes(line))).toEqual([]);
});
