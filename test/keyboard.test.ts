// The keyboard's logic, with no terminal.
import { afterEach, beforeEach, expect, jest, test } from "bun:test";
import * as fc from "fast-check";
import { escapeWord, splitWords } from "../common/words.ts";
import { AnswerReader } from "../ui/answer-reader.ts";
import { certainPart, completer } from "../ui/complete.ts";
import { KeyDecoder } from "../ui/keys.ts";
import { parseSlash } from "../ui/slash-line.ts";
import { Typeahead } from "../ui/typeahead.ts";
import { world } from "./world.ts";

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

const keysOf = (text) => new KeyDecoder().decode(text);
const ASK = Symbol("the question appears");

/** Text is typed with `gap` milliseconds between keys, and a number is a wait. */
function play(steps, gap = 120) {
  const typeahead = new Typeahead();
  let [reader, answer] = [];
  for (const step of [...steps, 5000]) {
    if (step === ASK) reader = new AnswerReader(["yes", "always", "no"], typeahead, (word) => (answer = word));
    else if (typeof step === "number") jest.advanceTimersByTime(step);
    else
      for (const key of keysOf(step)) {
        (reader && !answer ? reader : typeahead).press(key);
        jest.advanceTimersByTime(gap);
      }
  }
  return { answer, text: [...typeahead.takeForModel(), typeahead.draft].join("\n") };
}

test.each([
  ["a key at once", [ASK, "y"], "yes", ""],
  ["a capital", [ASK, "N"], "no", ""],
  ["a full-width letter", [ASK, "ｙ"], "yes", ""],
  ["Enter alone", [ASK, "\r"], "no", ""],
  ["a key and Enter", [ASK, "y\r"], "yes", ""],
  ["the word and Enter", [ASK, "Yes\r"], "yes", ""],
  ["a wrong key, then the right one", [ASK, "x", 1000, "y"], "yes", ""],
  ["an answer that came too early", ["y", 1000, ASK], undefined, "y"],
  ["an answer after half a sentence", ["use tabs", 1000, ASK, "n"], "no", "use tabs"],
  ["a sentence across the question", ["ple", ASK, "ase say why\r"], undefined, "please say why\n"],
  ["a sentence begun at the question", [ASK, "and not yet"], undefined, "and not yet"],
  ["a sentence taken up again", ["write ", 3000, ASK, "a", 600, " note"], undefined, "write a note"],
  ["a sentence that ends in an answer", ["I said ", 3000, ASK, "yes\r"], undefined, "I said yes\n"],
  ["Enter after a pause in a sentence", ["go on", 3000, ASK, "\r"], undefined, "go on\n"],
  ["a second Enter", ["go on\r", ASK, "\r"], undefined, "go on\n"],
  ["a paste", [ASK, "\x1b[200~y\x1b[201~"], undefined, "y"],
  ["an arrow key", [ASK, "\x1b[A"], undefined, ""],
])("at a question: %s", (_, steps, answer, text) => {
  expect(play(steps)).toEqual({ answer, text });
});

test("no letter of a sentence answers or is lost, wherever in it the question appears", () => {
  const sentence = fc.stringMatching(/^[any]{1,3}( [any]{1,3}){1,4}$/);
  fc.assert(
    fc.property(sentence, fc.nat(12), fc.integer({ min: 0, max: 650 }), (text, at, gap) => {
      expect(play([text.slice(0, at), ASK, text.slice(at)], gap)).toEqual({ answer: undefined, text });
    }),
    { seed: 1 },
  );
});

test("a line can be corrected, and commands wait for the prompt", () => {
  const typeahead = new Typeahead();
  for (const key of keysOf("junk\x15one twoo\x17two👍🏽\x7f\\\rthree\r/cost\r/etc/hosts too\r")) typeahead.press(key);
  expect([typeahead.takeForModel(), typeahead.takeLine()]).toEqual([["one two\nthree", "/etc/hosts too"], "/cost"]);
});

test("a line that starts with a path is for the model, unless that is a command's name", () => {
  const typeahead = new Typeahead();
  for (const key of keysOf("/tmp is full\r/apply src\r")) typeahead.press(key);
  expect([typeahead.takeForModel(), typeahead.takeLine()]).toEqual([["/tmp is full"], "/apply src"]);
});

test("a misspelt command is not a task, and a path that is somewhat like a command is one", () => {
  const typos = ["/aply src", "/modle gpt", "/job stop", '/disscard "a b"'];
  const tasks = ["/app crashes", "/login fails", "/edit hangs", "/models returns 500"];
  expect([...typos, ...tasks].filter(parseSlash)).toEqual(typos);
});

test("keys read the same wherever the input is cut", () => {
  const input = "a\x1b[13;2u\x1b[200~x\r\n\x03y\x1b[201~\x1b[1;5D\x1bOA\x1b\r\x03";
  const expected = [
    { name: "character", text: "a" },
    { name: "text", text: "\n" },
    { name: "text", text: "x\ny" },
    { name: "other", sequence: "\x1b[1;5D" },
    { name: "other", sequence: "\x1bOA" },
    { name: "text", text: "\n" },
    { name: "interrupt" },
  ];
  for (let at = 0; at < input.length; at++) {
    const decoder = new KeyDecoder();
    expect([...decoder.decode(input.slice(0, at)), ...decoder.decode(input.slice(at))]).toEqual(expected);
  }
});

test.each([
  ["/co", ""],
  ["/com", "pact "],
  ["see @sr", "c/"],
  ["see @src/", "ma"],
  ["看@src/mai", "n.ts "],
  ["@my", "\\ notes.txt "],
  ["@my\\ n", "otes.txt "],
  ['@"my n', 'otes.txt" '],
  ["/apply src/map", ".ts "],
  ["@nowhere/x", ""],
  ["me@sr", ""],
  ["sr", ""],
])("Tab after %j adds %j", (line, added) => {
  const { root } = world({ "src/main.ts": "", "src/map.ts": "", "src/.hidden": "", "my notes.txt": "" });
  expect(certainPart(completer(root, ["cost", "compact"])(line))).toBe(added);
});

test("an escaped word reads back as it was", () => {
  const word = fc.string({ unit: fc.constantFrom(..."a '\"\\“é"), minLength: 1 });
  fc.assert(
    fc.property(fc.array(word), (words) => {
      expect(splitWords(words.map(escapeWord).join(" "))).toEqual(words);
    }),
    { seed: 1 },
  );
});
