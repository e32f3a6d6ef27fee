// Puts a reply's tool calls together from their pieces, in a form that every provider will take back.
import type { ToolCall } from "../common/message.ts";
import { newId } from "../common/text.ts";
import { isJsonObject, type Json, object, text } from "./json.ts";

interface Draft {
  index: unknown;
  id: string;
  name: string;
  arguments: string;
  /** Gemini's thought signature. */
  signature?: unknown;
  /** Some servers repeat a call's name after its end. That is a new call only if arguments follow. */
  mayBeRepeat?: boolean;
}

const isComplete = (draft: Draft): boolean =>
  draft.name !== "" && draft.arguments.trimEnd().endsWith("}") && isJsonObject(draft.arguments);

export class CallBuilder {
  readonly #drafts: Draft[] = [];

  add({ index, id, function: part, extra_content: signature }: Json): void {
    const { name, arguments: given } = object(part);
    const args = given && typeof given === "object" ? JSON.stringify(given) : text(given);
    let draft = this.#continued(index, text(id));
    const isLateSignature = signature && !args;
    if (!draft || (text(name) && !isLateSignature && isComplete(draft))) {
      draft = { index, id: "", name: "", arguments: "", mayBeRepeat: !!draft };
      this.#drafts.push(draft);
    }
    draft.id ||= text(id);
    draft.name ||= text(name);
    draft.arguments += args;
    if (signature) draft.signature = signature;
  }

  /** `used`: the call ids in the conversation so far. */
  build(used: Set<string>): ToolCall[] {
    const drafts = this.#drafts.filter((draft) => draft.arguments || (draft.name && !draft.mayBeRepeat));
    return drafts.map((draft) => {
      const id = draft.id && !used.has(draft.id) ? draft.id : `call_${newId()}`;
      used.add(id);
      // Providers reject a history with any other name or arguments.
      const name = draft.name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";
      const args = isJsonObject(draft.arguments) ? draft.arguments : "{}";
      const call: ToolCall = { id, type: "function", function: { name, arguments: args } };
      return draft.signature ? { ...call, extra_content: draft.signature } : call;
    });
  }

  /** The call that a piece belongs to. An index may be missing or the same for all, and an id may be empty or shared. */
  #continued(index: unknown, id: string): Draft | undefined {
    return this.#drafts.findLast(
      (draft) => (typeof index !== "number" || draft.index === index) && (!id || !draft.id || draft.id === id),
    );
  }
}
