// An editor's chat panel: events become session updates, and questions become permission requests.
import { resolve } from "node:path";
import type * as acp from "@agentclientprotocol/sdk";
import { unlessAborted } from "../common/async.ts";
import type { Answer, Ask, Emit, Event, FileChange, Frontend } from "../common/events.ts";
import { brief, plain, visible } from "../common/text.ts";
import type { Recorded } from "../conversation/recorder.ts";
import { changeLines, exitText, summaryLine } from "./format.ts";
import { pickFiles } from "./pick.ts";
import { wording, wordOf } from "./questions.ts";
import type { Slash } from "./slash.ts";
import { styleFor } from "./style.ts";

/** Past these, changes are only listed. */
const DIFFS = { files: 100, bytes: 2 ** 22 };
/** By a choice's first word. The panel shows diffs anyway, and cannot take a reason. */
const KINDS: Record<string, acp.PermissionOptionKind> = {
  yes: "allow_once",
  pick: "allow_once",
  "read-only": "allow_once",
  always: "allow_always",
  all: "allow_always",
  no: "reject_once",
  later: "reject_once",
  skip: "reject_once",
};

const text = (text: string): acp.ContentBlock => ({ type: "text", text });

/** Editors render Markdown, so the fence is longer than any that the text holds. */
function fenced(code: string): acp.ToolCallContent {
  const fence = "`".repeat((code.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length + 1), 3));
  return { type: "content", content: text(`${fence}\n${code.trimEnd()}\n${fence}`) };
}

export class Panel implements Frontend {
  /** A client cannot take updates for a session before it has heard of it, so the reply that names it goes first. */
  readonly #announced = new Promise((resolve) => setTimeout(resolve));
  /** Resolves when every update so far has gone out. */
  #sent: Promise<unknown> = Promise.resolve();
  /** Ends a question that has no signal of its own, such as that of /undo. */
  #turn?: AbortSignal;
  #output = "";
  #command?: acp.ToolCall;
  #changes?: acp.ToolCall;
  #lastProgress = 0;

  constructor(
    private readonly client: acp.AgentContext,
    private readonly sessionId: string,
    private readonly root: string,
    private readonly settings: { noInput: boolean },
  ) {}

  readonly emit: Emit = (event) => {
    switch (event.type) {
      case "text":
        return this.#update({ sessionUpdate: "agent_message_chunk", content: text(event.text) });
      case "reasoning":
        return this.#update({ sessionUpdate: "agent_thought_chunk", content: text(event.text) });
      case "progress":
        if (Date.now() - this.#lastProgress < 10_000) return;
        this.#lastProgress = Date.now();
        return this.#remark(event.text);
      case "notice":
        return this.#remark(event.text);
      case "retry":
        return this.#remark(`${event.reason}. Retrying in ${event.seconds} s.`);
      case "command":
        return this.#startCommand(event, "in_progress");
      case "output":
        this.#output = (this.#output + event.text).slice(-4000);
        return this.#updateCall(event.id, { content: [fenced(plain(this.#output))] });
      case "exit": {
        const status = event.status === 0 && !event.stopped ? "completed" : "failed";
        const output = event.output && `${event.output.trimEnd()}\n`;
        return this.#updateCall(event.id, { status, content: [fenced(`${output}[${exitText(event)}]`)] });
      }
      case "changes":
        this.#settleChanges("completed");
        this.#changes = {
          toolCallId: crypto.randomUUID(),
          title: "Changes",
          kind: "edit",
          status: "pending",
          content: this.#diffs(event.files),
        };
        return this.#update({ sessionUpdate: "tool_call", ...this.#changes });
      case "outcome":
        return this.#settleChanges(event.outcome === "discarded" ? "failed" : "completed", event.outcome);
      case "result":
        this.#settleChanges("completed");
        return this.#remark(`${event.status === "limit" ? `${event.reason} ` : ""}${summaryLine(event)}`);
    }
  };

  readonly ask: Ask = async (question, signal = this.#turn) => {
    if (this.settings.noInput) return;
    const { title, context, choices } = wording(question);
    let choice: string | undefined;
    if ("files" in question && this.#changes) choice = await this.#choose({ ...this.#changes, title }, choices, signal);
    else if (question.kind === "run" && this.#command)
      choice = await this.#choose({ ...this.#command, title: `${title} ${this.#command.title}` }, choices, signal);
    else {
      const kind = question.kind === "host" ? "fetch" : "other";
      choice = await this.#chooseApart({ title, kind, content: [fenced(visible(context ?? ""))] }, choices, signal);
    }
    if (choice !== "pick" || !("files" in question)) return choice ? ({ choice } as Answer) : undefined;
    return pickFiles(question.files, (file, { title, choices }) =>
      this.#chooseApart({ title, kind: "edit", content: this.#diffs([file]) }, choices, signal),
    );
  };

  /** Runs one prompt's work. An editor shows a call as busy until it is settled, so none is left open. */
  async during<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    this.#turn = signal;
    try {
      return await work();
    } finally {
      this.#turn = undefined;
      this.#settleChanges("completed", "left as they were");
      await this.#sent;
    }
  }

  offerCommands(commands: Record<string, Slash>): void {
    const availableCommands = Object.entries(commands).map(([name, { description, hint }]) => ({
      name,
      description,
      input: hint ? { hint } : null,
    }));
    this.#update({ sessionUpdate: "available_commands_update", availableCommands });
  }

  /** Shows a saved conversation again. */
  replay(events: Recorded[]): Promise<unknown> {
    for (const event of events) {
      if (event.type === "task" || event.type === "said")
        this.#update({ sessionUpdate: "user_message_chunk", content: text(event.text) });
      // A command stays failed if glovebox was killed before its exit.
      else if (event.type === "command") this.#startCommand(event, "failed");
      else if (event.type === "text" || event.type === "exit") this.emit(event);
    }
    return this.#sent;
  }

  async #choose(toolCall: acp.ToolCall, choices: string[], signal?: AbortSignal): Promise<string | undefined> {
    const options = choices.flatMap((choice): acp.PermissionOption[] => {
      const kind = KINDS[wordOf(choice)];
      return kind
        ? [{ optionId: wordOf(choice), name: choice.replace(/^./, (first) => first.toUpperCase()), kind }]
        : [];
    });
    const request = this.#sent
      .then(() => this.client.request("session/request_permission", { sessionId: this.sessionId, toolCall, options }))
      .catch(() => undefined);
    const outcome = (await unlessAborted(request, signal))?.outcome;
    return options.find(({ optionId }) => outcome?.outcome === "selected" && optionId === outcome.optionId)?.optionId;
  }

  /** For a question that is about nothing that the panel shows yet. */
  async #chooseApart(
    about: Omit<acp.ToolCall, "toolCallId">,
    choices: string[],
    signal?: AbortSignal,
  ): Promise<string | undefined> {
    const toolCall: acp.ToolCall = { ...about, toolCallId: crypto.randomUUID(), status: "pending" };
    this.#update({ sessionUpdate: "tool_call", ...toolCall });
    const choice = await this.#choose(toolCall, choices, signal);
    const status = choice && KINDS[choice]?.startsWith("allow") ? "completed" : "failed";
    this.#updateCall(toolCall.toolCallId, { status });
    return choice;
  }

  #startCommand({ id, command, check }: Extract<Event, { type: "command" }>, status: acp.ToolCallStatus): void {
    const title = brief(command, 200);
    this.#settleChanges("completed");
    this.#output = "";
    this.#command = {
      toolCallId: id,
      title: check ? `Check: ${title}` : title,
      kind: "execute",
      status,
      rawInput: { command },
      content: title === command ? [] : [fenced(visible(command))],
    };
    this.#update({ sessionUpdate: "tool_call", ...this.#command });
  }

  /** A list of the files, and then their diffs. */
  #diffs(files: FileChange[]): acp.ToolCallContent[] {
    const withoutTexts = files.map((file) => ({ ...file, texts: undefined }));
    const content = [fenced(changeLines(withoutTexts, styleFor({})).join("\n"))];
    let bytes = 0;
    for (const file of files.slice(0, DIFFS.files)) {
      const texts = file.texts?.();
      if (!texts) continue;
      bytes += texts.before.length + texts.after.length;
      if (bytes >= DIFFS.bytes) break;
      const oldText = file.status === "added" ? null : texts.before;
      content.push({ type: "diff", path: resolve(this.root, file.path), oldText, newText: texts.after });
    }
    return content;
  }

  #settleChanges(status: acp.ToolCallStatus, outcome = "waiting"): void {
    if (this.#changes) this.#updateCall(this.#changes.toolCallId, { status, title: `Changes ${outcome}` });
    this.#changes = undefined;
  }

  /** glovebox's own words, set off from the model's. They may quote a name or a command, which must not become markup. */
  #remark(words: string): void {
    const escaped = visible(words).replace(/[[\]<\\`*_~]/g, "\\$&");
    this.emit({ type: "text", text: `\n\n${escaped.replace(/^/gm, "> ")}\n\n` });
  }

  #updateCall(toolCallId: string, fields: Partial<acp.ToolCall>): void {
    this.#update({ sessionUpdate: "tool_call_update", toolCallId, ...fields });
  }

  #update(update: acp.SessionUpdate): void {
    const send = () => this.client.notify("session/update", { sessionId: this.sessionId, update });
    this.#sent = this.#announced.then(send).catch(() => {});
  }
}
