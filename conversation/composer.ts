// Writes the user's side of the conversation: the system prompt, each task with its notes and files, and steering.
import { namesOf } from "../changes/describe.ts";
import { type Image, type Message, withoutReasoning } from "../common/message.ts";
import type { Settings } from "../config/settings.ts";
import { type CommandResult, note } from "../tools.ts";
import { describeShares } from "../workspace/sharing.ts";
import type { View } from "../workspace/view.ts";
import type { Attachment, Attachments, FromEditor } from "./attachments.ts";
import type { History } from "./history.ts";
import { Instructions } from "./instructions.ts";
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
  /** Whether this run has had a task. The conversation may have begun in an earlier one. */
  #hasBegun = false;

  constructor(
    private readonly history: History,
    private readonly view: View,
    private readonly settings: Settings,
    private readonly attachments: Attachments,
    /** What the model has yet to be told. These are taken out, to go with the next task or result. */
    private readonly notes: string[],
    private readonly notice: (text: string) => void,
  ) {}

  /** `rule` says when the task counts as done. */
  async addTask(task: Task, rule?: string): Promise<void> {
    const { history, view } = this;
    const attached = await this.#attachedTo(task);
    const sinceLastRun = this.#hasBegun ? [] : this.#sinceLastRun();
    if (!this.#hasBegun) this.#writeSystemPrompt(task);
    this.#hasBegun = true;
    const news = new Set([...takeNotes(history.folder), ...this.notes.splice(0), ...sinceLastRun]);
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

  /** A resumed conversation gets a new one only if the instructions differ, as that costs its cache and reasoning. */
  #writeSystemPrompt({ piped }: Task): void {
    const { history, view } = this;
    const instructions = new Instructions(view.workspace, this.notice).all();
    const hash = Bun.SHA256.hash(JSON.stringify(instructions), "hex");
    if (hash === history.instructions) return;
    // Format 1 stored no hash, so only a later difference can be known.
    if (history.instructions || !history.messages.length) {
      const rest = history.messages.slice(1).map(withoutReasoning);
      const content = this.#forModel(systemPrompt(view, { ...this.settings, piped }, instructions), rest);
      history.add({ messages: [{ role: "system", content }, ...rest] });
    }
    history.add({ instructions: hash });
  }

  /** The last step for all that is said to the model. */
  #forModel(text: string, earlier = this.history.messages): string {
    return explainMarks(this.view.workspace.secrets.redactor.redact(text), earlier, this.notice);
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
    const [system] = this.history.messages;
    if (!system) return [];
    const { workspace } = this.view;
    const root = sandboxRoot(workspace);
    const waiting = namesOf(workspace.project, workspace.waiting.all());
    const { added } = workspace.shares;
    const notes = [
      `It is now ${today()}. The container is new: installs that were not kept, background jobs, /tmp and shell variables are gone.${waiting && ` Your waiting changes are back in it: ${waiting}.`} You start in ${startFolder(workspace)}.`,
    ];
    if (added.length) notes.push(`Shared: ${describeShares(workspace, added)}.`);
    if (!system.content?.includes(`at ${root}.`))
      notes.push(`The project is now at ${root}, the same path as on the user's machine. Its old path is gone.`);
    return notes;
  }
}
