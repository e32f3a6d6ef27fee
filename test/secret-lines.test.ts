// A secret's value may take several lines, and a command may show any one of them alone.
import { expect, test } from "bun:test";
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

test("no line of a value reaches the model", async () => {
  const w = world({ ".env": `SECRET="${LINES.join("\n")}"\n` });
  const { seen } = await w.run([], [], { task: `try ${LINES.toReversed().join(" or ")}` });
  expect(LINES.filter((line) => seen[0].text.includes(line))).toEqual([]);
});
