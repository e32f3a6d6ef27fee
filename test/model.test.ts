// One request, and the shortening of a conversation. None of this needs a sandbox.
import { expect, test } from "bun:test";
import { compact } from "../conversation/compact.ts";
import { Model } from "../model.ts";
import { toFault } from "../providers/faults.ts";
import { delta, frame, stream } from "../scripts/endpoint.ts";
import { model } from "./world.ts";

/** Asks a scripted endpoint once. */
function ask(script, settings = {}) {
  const endpoint = model(script);
  const notices = [];
  const emit = (event) => event.type === "notice" && notices.push(event.text);
  const asked = new Model({ baseUrl: endpoint.url, provider: "other", model: "m", ...settings }, emit);
  const request = { messages: [{ role: "user", content: "go" }], conversation: "c" };
  return { endpoint, notices, reply: asked.reply(request, new AbortController().signal) };
}

test("a reply that breaks off is asked for again, even if its text holds [DONE]", async () => {
  const { reply } = ask([stream(frame(delta({ content: "[DONE] Step 1\n[" }))), "Whole."]);
  expect((await reply).message.content).toBe("Whole.");
});

test("a complaint about earlier reasoning does not cost the user their --effort", async () => {
  const message = "Item 'rs_1' of type 'reasoning' was provided without its required following item.";
  const refuse = () => Response.json({ error: { message } }, { status: 400 });
  const { reply, endpoint, notices } = ask(refuse, { provider: "openai", effort: "high" });
  const fault = await reply.catch((error) => error);
  expect([notices, endpoint.requests.length, fault.action]).toEqual([[], 1, "dropReasoning"]);
});

test("a long task does not count against the results that follow it when a conversation is shortened", async () => {
  const step = (id, content) => [
    { role: "assistant", content: null, tool_calls: [{ id, function: { name: "bash", arguments: "{}" } }] },
    { role: "tool", tool_call_id: id, content },
  ];
  const task = { role: "user", content: "attached ".repeat(7000) };
  const unseen = "new ".repeat(500);
  const earlier = [...step("a", "old ".repeat(50_000)), { role: "assistant", content: "Done." }];
  const messages = [{ role: "system", content: "" }, ...earlier, task, ...step("b", unseen)];
  const shortened = await compact(messages, { target: 100_000, room: 100_000, task, summarise: async () => "" });
  expect(shortened.at(-1).content).toBe(unseen);
});

test.each([
  ["Invalid `signature` in `thinking` block", "dropReasoning"],
  ["Corrupted thought signature.", "dropReasoning"],
  ["Function call is missing a thought_signature in functionCall parts.", "stop"],
])("%j leads to the action %s", (message, action) => {
  const error = { type: "invalid_request_error", message };
  expect(toFault({ status: 400, error }, { baseUrl: "http://x", provider: "other", model: "m" }).action).toBe(action);
});
