// Writes the user's side of the conversation: the system prompt, each task with its notes and files, and steering.
import { namesOf } from "../changes/describe.ts";
import type { Image, Message } from "../common/message.ts";
import type { Settings } from "../config/settings.ts";
import { note } from "../tools.ts";
import { describeShares } from "../workspace/sharing.ts";
import type { View } from "../workspace/view.ts";
import { type Attachment, Attachments, type FromEditor } from "./attachments.ts";
import type { History } from "./history.ts";
import { attachInput } from "./input.ts";
import { explainMarks } from "./marks.ts";
import { takeNotes } from "./notes.ts";
import { changeOfReader, sandboxRoot, startFolder, systemPrompt, today } from "./prompt.ts";

export interface Task {
  text: string;
  fromEditor?: FromEditor[];
  input?: Buffer;
  /** No task follows, so background jobs end with this one. */
  last?: boolean;
  /** The answer goes to a pipe or a file. */
  piped?: boolean;
}

/** What the model has yet to be told. */
export interface Pending {
  /** These go with the next task or result. */
  notes: string[];
  /** From the user's own commands. These go with the next task. */
  images: Image[];
}

interface Parts {
  history: History;
  view: View;
  settings: Settings;
  pending: Pending;
  /** The API keys. */
  keys: string[];
  notice(text: string): void;
}

export class Composer {
  readonly #attachments: Attachments;
  /** Until the first task of a conversation that began in an earlier run. */
  #isJustResumed: boolean;

  constructor(private readonly parts: Parts) {
    this.#attachments = new Attachments(parts.view.workspace, parts.notice);
    this.#isJustResumed = parts.history.messages.length > 0;
  }

  /** `rule` says when the task counts as done. */
  async addTask(task: Task, rule?: string): Promise<void> {
    const { history, view, settings, pending, notice } = this.parts;
    const { redact } = view.workspace.secrets;
    const attached = await this.#attachedTo(task);
    if (!history.messages.length) {
      const content = this.forModel(systemPrompt(view, { ...settings, piped: task.piped }, notice));
      history.add({ message: { role: "system", content } });
    }
    const news = new Set([...takeNotes(history.folder), ...pending.notes.splice(0), ...this.#sinceLastRun()]);
    const notes = [...news, ...changeOfReader(history.messages, task.piped), ...(rule ? [redact(rule)] : [])];
    const text = redact(task.text);
    const message = this.#userMessage([...notes.map(note), ...pending.images.splice(0), text, ...attached]);
    history.add({ message, task: text });
  }

  /** For what the user typed during a task. Calls that have yet to run are passed over. */
  async addSteering(text: string): Promise<void> {
    const { history, view } = this.parts;
    const said = view.workspace.secrets.redact(text);
    const message = this.#userMessage([said, ...(await this.#attachments.mentionedIn(text))]);
    history.closeCalls(note("Not run, as the user has spoken since. Read that first."));
    history.add({ message, said });
  }

  /** The last step for all that is said to the model. */
  forModel(text: string): string {
    const { view, history, notice } = this.parts;
    return explainMarks(view.workspace.secrets.redactor.redact(text), history.messages, notice);
  }

  /** The text names each image, in their order, so that the model can tell them apart. */
  #userMessage(parts: Attachment[]): Message {
    const images = parts.filter((part) => typeof part !== "string");
    const texts = parts.map((part) => (typeof part === "string" ? part : `<image name=${JSON.stringify(part.name)}/>`));
    return { role: "user", content: this.forModel(texts.join("\n\n")), ...(images.length > 0 && { images }) };
  }

  async #attachedTo({ text, fromEditor = [], input }: Task): Promise<Attachment[]> {
    const { history, view, settings, keys, notice } = this.parts;
    const { redact } = view.workspace.secrets;
    const options = { folder: history.folder, cap: settings.maxOutput, redact, keys, notice };
    const piped = input?.length ? await attachInput(input, options) : [];
    const sent = await Promise.all(fromEditor.map((item) => this.#attachments.fromEditor(item)));
    return [...(await this.#attachments.mentionedIn(text)), ...new Set(sent.flat()), ...piped];
  }

  /** What a resumed model would otherwise get wrong. */
  #sinceLastRun(): string[] {
    if (!this.#isJustResumed) return [];
    this.#isJustResumed = false;
    const { workspace } = this.parts.view;
    const [system] = this.parts.history.messages;
    const root = sandboxRoot(workspace);
    const waiting = namesOf(workspace.project, workspace.waiting.all());
    const { added } = workspace.shares;
    const notes = [
      `It is now ${today()}. The container is new: installs that were not kept, background jobs, /tmp and shell variables are gone.${waiting && ` Your waiting changes are back in it: ${waiting}.`} You start in ${startFolder(workspace)}.`,
    ];
    if (added.length) notes.push(`Shared: ${describeShares(workspace, added)}.`);
    if (!system?.content?.includes(`at ${root}.`))
      notes.push(`The project is now at ${root}, the same path as on the user's machine. Its old path is gone.`);
    return notes;
  }
}
