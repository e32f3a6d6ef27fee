// Writes the user's side of the conversation: the system prompt, each task with its notes and files, and steering.
import { namesOf } from "../changes/describe.ts";
import type { Image, Message } from "../common/message.ts";
import type { Settings } from "../config/settings.ts";
import { type CommandResult, note } from "../tools.ts";
import { describeShares } from "../workspace/sharing.ts";
import type { View } from "../workspace/view.ts";
import type { Attachment, Attachments, FromEditor } from "./attachments.ts";
import type { History } from "./history.ts";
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

export class Composer {
  /** From the user's own commands. These go with the next task. */
  readonly #images: Image[] = [];
  /** Until the first task of a conversation that began in an earlier run. */
  #isJustResumed: boolean;

  constructor(
    private readonly history: History,
    private readonly view: View,
    private readonly settings: Settings,
    private readonly attachments: Attachments,
    /** What the model has yet to be told. These are taken out, to go with the next task or result. */
    private readonly notes: string[],
    private readonly notice: (text: string) => void,
  ) {
    this.#isJustResumed = history.messages.length > 0;
  }

  /** `rule` says when the task counts as done. */
  async addTask(task: Task, rule?: string): Promise<void> {
    const { history, view } = this;
    const attached = await this.#attachedTo(task);
    if (!history.messages.length) {
      const content = this.#forModel(systemPrompt(view, { ...this.settings, piped: task.piped }, this.notice));
      history.add({ message: { role: "system", content } });
    }
    const news = new Set([...takeNotes(history.folder), ...this.notes.splice(0), ...this.#sinceLastRun()]);
    const notes = [...news, ...changeOfReader(history.messages, task.piped), ...(rule ? [rule] : [])];
    const text = view.workspace.secrets.redact(task.text);
    const message = this.#userMessage([...notes.map(note), ...this.#images.splice(0), text, ...attached]);
    history.add({ message, task: text });
  }

  /** For what the user typed during a task. Calls that have yet to run are passed over. */
  async addSteering(text: string): Promise<void> {
    const said = this.view.workspace.secrets.redact(text);
    const message = this.#userMessage([said, ...(await this.attachments.mentionedIn(text))]);
    this.history.closeCalls(note("Not run, as the user has spoken since. Read that first."));
    this.history.add({ message, said });
  }

  /** Keeps a command of the user's own for the next task. It comes before the notes of what it led to. */
  async noteCommand(command: string, run: () => Promise<CommandResult>): Promise<void> {
    const at = this.notes.length;
    const { content, images = [] } = await run();
    this.notes.splice(at, 0, `The user ran \`${command}\`:\n${content}`);
    this.#images.push(...images);
  }

  /** A command's result as the model gets it, with the notes that wait. */
  withNotes(result: string): string {
    return this.#forModel([result, ...this.notes.splice(0).map(note)].join("\n"));
  }

  /** The last step for all that is said to the model. */
  #forModel(text: string): string {
    return explainMarks(this.view.workspace.secrets.redactor.redact(text), this.history.messages, this.notice);
  }

  /** The text names each image, in their order, so that the model can tell them apart. */
  #userMessage(parts: Attachment[]): Message {
    const images = parts.filter((part) => typeof part !== "string");
    const texts = parts.map((part) => (typeof part === "string" ? part : `<image name=${JSON.stringify(part.name)}/>`));
    return { role: "user", content: this.#forModel(texts.join("\n\n")), ...(images.length > 0 && { images }) };
  }

  async #attachedTo({ text, fromEditor = [], input }: Task): Promise<Attachment[]> {
    const { attachments } = this;
    const piped = input?.length ? await attachments.piped(input, this.history.folder, this.settings.maxOutput) : [];
    const sent = await Promise.all(fromEditor.map((item) => attachments.fromEditor(item)));
    return [...(await attachments.mentionedIn(text)), ...new Set(sent.flat()), ...piped];
  }

  /** What a resumed model would otherwise get wrong. */
  #sinceLastRun(): string[] {
    if (!this.#isJustResumed) return [];
    this.#isJustResumed = false;
    const { workspace } = this.view;
    const [system] = this.history.messages;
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
