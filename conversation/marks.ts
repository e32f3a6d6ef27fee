// Explains redaction marks, to the model and to the user, when the first one appears.
import type { Message } from "../common/message.ts";
import { MARK } from "../common/redactor.ts";
import { note } from "../tools.ts";

const FOR_MODEL = note(
  'A "redacted by glovebox" mark stands for a secret that you may not see. Files hold the real value, so never write a mark to one: edit around it. Do not try to reveal the secret.',
);
const FOR_USER = "A secret was kept from the model, which sees a mark in its place.";

/** The explanation is given again if shortening the conversation has dropped it. */
export function explainMarks(text: string, earlier: Message[], notice: (text: string) => void): string {
  if (!text.includes(MARK) || text.includes(FOR_MODEL)) return text;
  if (earlier.some(({ content }) => content?.includes(FOR_MODEL))) return text;
  notice(FOR_USER);
  return `${text}\n${FOR_MODEL}`;
}
