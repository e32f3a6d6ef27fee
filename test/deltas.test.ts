// Building a reply from the deltas of Chat Completions.
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { isJsonObject } from "../providers/json.ts";
import { ReplyBuilder } from "../providers/reply.ts";
import { fuzz, soup } from "./fuzz.ts";

const build = (chunks) => {
  const builder = new ReplyBuilder(() => {});
  for (const chunk of chunks) builder.add(chunk);
  return builder.build(new Set());
};

test("calls come out as they went in, however they are split, numbered and named", () => {
  const style = fc.record({
    index: fc.constantFrom("own", "same", "none"),
    id: fc.constantFrom("own", "shared", "none"),
    later: fc.constantFrom(undefined, "", "repeat"),
    size: fc.integer({ min: 1, max: 30 }),
  });
  fuzz(
    fc.tuple(fc.array(soup("}", "{", '"', "ls"), { minLength: 1, maxLength: 4 }), style),
    ([commands, { index, id, later, size }]) => {
      const deltas = commands.flatMap((command, n) => {
        const call = { index: { own: n, same: 0 }[index], id: { own: `id${n}`, shared: "id" }[id] };
        const pieces = JSON.stringify({ command }).match(new RegExp(`.{1,${size}}`, "gs"));
        return [
          { ...call, function: { name: "bash", arguments: "" } },
          ...pieces.map((piece) => ({
            ...call,
            id: later === "repeat" ? call.id : later,
            function: { arguments: piece },
          })),
        ];
      });
      const calls = build(deltas.map((call) => ({ choices: [{ delta: { tool_calls: [call] } }] }))).message.tool_calls;
      expect(
        calls.map((call) => isJsonObject(call.function.arguments) && JSON.parse(call.function.arguments).command),
      ).toEqual(commands);
      expect(new Set(calls.map(({ id }) => id)).size).toBe(commands.length);
    },
  );
});

test("any JSON gives a well-formed message", () => {
  const any = fc.jsonValue({ maxDepth: 1 });
  const call = fc.record({ id: any, index: any, function: fc.oneof(any, fc.record({ name: any, arguments: any })) });
  const delta = fc.record({
    content: any,
    reasoning: any,
    reasoning_details: fc.oneof(any, fc.array(any)),
    tool_calls: fc.oneof(any, fc.array(call)),
  });
  fuzz(
    fc.array(fc.oneof(any, fc.record({ usage: any, choices: fc.tuple(fc.record({ delta })) })), { maxLength: 4 }),
    (chunks) => {
      for (const { id, function: f } of build(chunks).message.tool_calls ?? [])
        expect([id.length > 0, /^[\w-]+$/.test(f.name), typeof f.arguments]).toEqual([true, true, "string"]);
    },
  );
});
