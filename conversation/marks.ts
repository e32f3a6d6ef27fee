// Redaction marks in a conversation: puts them in earlier messages, and explains the first one to model and user.
import { type Message, withoutReasoning } from "../common/message.ts";
import { MARK } from "../common/redactor.ts";
import { isJsonObject } from "../providers/json.ts";
import { note } from "../tools.ts";

const FOR_MODEL = note(
  'A "redacted by glovebox" mark stands for a secret that you may not see. Files hold the real value, so never write a mark to one: edit around it. Do not try to reveal the secret.',
);
const FOR_USER = "A secret was kept from the model, which sees a mark in its place.";

/** The fields of a message that a mark would only break. A password may well be "function" or "assistant". */
const NOT_TEXT = new Set(["role", "type", "id", "tool_call_id", "url"]);

const isExplained = (messages: Message[]): boolean => messages.some(({ content }) => content?.includes(FOR_MODEL));

/** Nothing, if the messages hold no secret. Otherwise the reasoning goes too, as it is signed for them as they were. */
export function withoutSecrets(messages: Message[], redact: (text: string) => string): Message[] | undefined {
  let found = false;
  function inField(key: string, value: unknown): unknown {
    if (typeof value !== "string" || NOT_TEXT.has(key)) return value;
    // A mark could cut through an escape in a call's JSON, so it goes into the values.
    if (key === "arguments" && isJsonObject(value)) return JSON.stringify(JSON.parse(value, inField));
    const result = redact(value);
    found ||= result !== value;
    return result;
  }
  const result: Message[] = JSON.parse(JSON.stringify(messages), inField);
  if (!found) return;
  const [system] = result;
  if (system && !isExplained(result)) system.content += `\n\n${FOR_MODEL}`;
  return result.map(withoutReasoning);
}

/** The explanation is given again if shortening the conversation has dropped it. */
export function explainMarks(text: string, earlier: Message[], notice: (text: string) => void): string {
  if (!text.includes(MARK) || text.includes(FOR_MODEL)) return text;
  if (isExplained(earlier)) return text;
  notice(FOR_USER);
  return `${text}\n${FOR_MODEL}`;
}
