// The wording of each question, and the keys that answer it.
import type { Question } from "../common/events.ts";
import { brief, some, visible } from "../common/text.ts";

export interface Wording {
  /** What to know before answering. */
  context?: string;
  title: string;
  /** The first letter of each is its key. */
  choices: string[];
}

/** A choice's first word is the answer that it gives. */
export const wordOf = (choice: string): string => choice.split(/[ ,]/)[0] ?? "";

/** One stray key must not grant something for good. */
export const CONFIRM_ALWAYS: Wording = { title: "Always, in every project?", choices: ["yes", "no"] };

export function wording(question: Question): Wording {
  switch (question.kind) {
    case "apply": {
      const pick = question.files.filter(({ held }) => !held).length > 1 ? ["pick"] : [];
      const choices = question.midTask
        ? ["tell it why not", "diff", ...pick, "all, for the rest of this task", "later, review at the end"]
        : ["diff", ...pick, "later"];
      return { title: "Apply?", choices: ["yes", "no", ...choices] };
    }
    case "undo":
      return { title: "Undo?", choices: ["yes", "no", "diff"] };
    case "discard":
      return { title: "Discard?", choices: ["yes", "no", "diff"] };
    case "keep":
      return {
        context: `This run installed ${some(question.names)}.${question.replaces ? " Keeping that replaces what was kept before." : ""}`,
        title: "Keep for this project's next runs?",
        choices: ["yes", "no"],
      };
    case "remove":
      return {
        context: question.cost,
        title: `Remove ${question.what}?`,
        choices: ["yes", "no", ...(question.several ? ["each, one by one"] : [])],
      };
    case "run":
      return { title: "Run?", choices: ["yes", "no", "tell it why not"] };
    case "install":
      return {
        context: "The packages are in the sandbox only. Installing them runs their scripts, and cannot be undone.",
        title: `Run \`${question.command}\` on your machine, in ${brief(question.where, 40)}?`,
        choices: ["yes", "no"],
      };
    case "continue":
      return { context: question.reason, title: "Continue?", choices: ["yes", "no"] };
    case "share": {
      const missing = question.missing.length ? ` Not there yet: ${question.missing.join(", ")}.` : "";
      return {
        context: `The model can read what you share, except secrets. Changes to it need your approval.${missing}`,
        title: `Share ${visible(question.paths.join(", ")).replaceAll("\n", "\\n")}?`,
        choices: ["yes", "read-only", "no"],
      };
    }
    case "publish":
      return {
        context: `A server in the sandbox listens on port ${question.port}.`,
        title: `Publish port ${question.port} on 127.0.0.1?`,
        choices: ["yes", "no"],
      };
    case "stop":
      return {
        context: `The task is over, and ${some(question.addresses)} is served until glovebox exits.`,
        title: "Stop serving and exit?",
        choices: ["yes"],
      };
    case "host": {
      const { grant, command } = question;
      const who = command ? `\`${brief(command, 52)}\`` : "A background job";
      const context = `${who} wants to connect${question.private ? " to your own machine or network" : ""}.`;
      return { context, title: `Allow ${grant}?`, choices: ["yes", "always", "no"] };
    }
  }
}
