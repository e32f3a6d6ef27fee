import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { Recorder } from "../conversation/recorder.ts";
import { world } from "./world.ts";

const TASK = { type: "task", conversation: "abc", text: "the task" };

function recording() {
  const { root, state } = world();
  const shown = [];
  const frontend = { emit: (event) => shown.push(event), ask: async () => ({ choice: "no" }) };
  const recorder = new Recorder({ root, state }, "abc", frontend, (text) => text.replaceAll("hunter2", "[secret]"));
  const file = `${state}/conversations/abc/events.jsonl`;
  const stored = () => Bun.JSONL.parse(fs.readFileSync(file, "utf8")).filter(({ type }) => type);
  return { recorder, shown, stored, state };
}

test("a reply is stored whole, without the pieces before a retry", () => {
  const { recorder, shown, stored } = recording();
  const retry = { type: "retry", reason: "busy", seconds: 1 };
  const notice = { type: "notice", text: "n" };
  const pieces = (...texts) => texts.map((text) => ({ type: "text", text }));
  const events = [TASK, ...pieces("lost"), retry, ...pieces("it is hun", "ter2"), notice];
  for (const event of events) recorder.emit(event);
  expect(shown).toEqual(events);
  expect(stored()).toEqual([TASK, retry, { type: "text", text: "it is [secret]" }, notice]);
});

test("neither the contents of files nor live output are stored", () => {
  const { recorder, stored } = recording();
  const file = { status: "modified", kind: "file", path: "a" };
  recorder.emit(TASK);
  recorder.emit({ type: "output", id: "1", text: "unsent" });
  recorder.emit({ type: "changes", files: [{ ...file, texts: () => ({ before: "unsent", after: "" }) }] });
  expect(stored()).toEqual([TASK, { type: "changes", files: [file] }]);
});

test("nothing is stored until a task begins", () => {
  const { recorder, state } = recording();
  recorder.emit({ type: "notice", text: "n" });
  expect(fs.existsSync(state)).toBe(false);
});

test("a log that cannot be written is reported once, and the run goes on", () => {
  const { recorder, shown, state } = recording();
  fs.mkdirSync(`${state}/conversations/abc/events.jsonl`, { recursive: true });
  recorder.emit(TASK);
  recorder.emit(TASK);
  expect(shown.map(({ type }) => type)).toEqual(["notice", "task", "task"]);
});
