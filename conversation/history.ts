// A saved conversation: one JSON record a line, appended as things happen.
import { appendFileSync, readdirSync, readFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import type { Project } from "../changes/project.ts";
import { UsageError } from "../common/errors.ts";
import type { Usage } from "../common/events.ts";
import { tryLock } from "../common/locks.ts";
import { bytesOf, type Message, portable } from "../common/message.ts";
import { unlessAbsent } from "../common/paths.ts";
import { checkFormat, FORMAT } from "../common/state.ts";
import type { Endpoint, ProviderName } from "../config/providers.ts";

/** Format 1 has only `model`. */
type ModelEntry = { model: string; provider?: ProviderName; baseUrl?: string };

export type Entry =
  | { format: number }
  /** `task` is what the user typed, without the context that the message adds. `said` is the same, during a task. */
  | { message: Message; task?: string; said?: string }
  /** Replaces all messages so far. */
  | { messages: Message[] }
  | ModelEntry
  /** A hash of the instructions that the system prompt holds. */
  | { instructions: string }
  /** The --check command that has yet to pass, or null once it has. */
  | { check: string | null }
  | { usage: Usage }
  | { host: string };

/** An id, or its start. */
export const ID = /^[\da-f]{3,8}$/;
export const noUsage = (): Usage => ({ input: 0, cached: 0, output: 0, cost: null });

export function addUsage(total: Usage, { input, cached, output, cost }: Usage): void {
  total.input += input;
  total.cached += cached;
  total.output += output;
  if (cost !== null) total.cost = (total.cost ?? 0) + cost;
}

export const folderOf = (project: Pick<Project, "state">, id = ""): string => join(project.state, "conversations", id);

const HISTORY_FILE = "history.jsonl";
export const EVENTS_FILE = "events.jsonl";

const statIn = (folder: string, name: string) => unlessAbsent(() => statSync(join(folder, name)));
export const historySize = (folder: string): number => statIn(folder, HISTORY_FILE)?.size ?? 0;

/** When a run last stored anything. One without a model has only events, and one of format 1 only a history. */
export const lastActive = (folder: string): Date | undefined =>
  (statIn(folder, HISTORY_FILE) ?? statIn(folder, EVENTS_FILE))?.mtime;

export interface Saved {
  id: string;
  folder: string;
  time: Date;
}

export const newestFirst = (a: Saved, b: Saved): number => b.time.getTime() - a.time.getTime();

/** This project's runs, newest first. */
export function runs(project: Pick<Project, "state">): Saved[] {
  const found = (unlessAbsent(() => readdirSync(folderOf(project))) ?? []).flatMap((id) => {
    const folder = folderOf(project, id);
    const time = lastActive(folder);
    return time ? { id, folder, time } : [];
  });
  return found.sort(newestFirst);
}

/** The runs that a model took part in. */
export const conversations = (project: Project): Saved[] => runs(project).filter(({ folder }) => historySize(folder));

/** `hint` is added to the error if no id matches. */
export function findConversation(project: Project, id: string, hint = ""): Saved {
  const [found, ...others] = runs(project).filter((saved) => saved.id.startsWith(id));
  if (!found || others.length)
    throw new UsageError(
      `${found ? "Several conversations here start with" : "There is no conversation here with the id"} ${id}: see \`glovebox list\`.${found ? "" : hint}`,
    );
  return found;
}

const contentsOf = (file: string): Buffer => unlessAbsent(() => readFileSync(file)) ?? Buffer.alloc(0);

/** The entries between two offsets, without a last line that a crash tore. */
export function readEntries(folder: string, { from, to }: { from?: number; to?: number } = {}): Entry[] {
  const file = join(folder, HISTORY_FILE);
  return parse(file, contentsOf(file).subarray(from, to));
}

/** The endpoint and model with which a conversation was last held. */
export const lastEndpoint = (project: Project, id: string): Partial<Endpoint> | undefined =>
  readEntries(folderOf(project, id)).findLast((entry) => "model" in entry);

function parse(file: string, bytes: Buffer): Entry[] {
  const lines = bytes.toString().split("\n").slice(0, -1);
  return lines.map((line, n) => {
    let entry: Entry;
    try {
      entry = JSON.parse(line);
    } catch {
      throw new Error(`${file} is damaged at line ${n + 1}: repair or remove that line.`);
    }
    if ("format" in entry) checkFormat(file, entry.format);
    return entry;
  });
}

export function own({ id, folder }: Pick<Saved, "id" | "folder">): Disposable {
  const lock = tryLock(folder);
  if (!lock) throw new Error(`Conversation ${id} is open in another glovebox: use that one, or end it first.`);
  return lock;
}

/** Reasoning is signed, and only the same model at the same provider and host accepts it. */
function acceptsReasoningOf(earlier: ModelEntry | undefined, next: ModelEntry): boolean {
  const server = ({ provider, baseUrl = "" }: ModelEntry) => `${provider} ${URL.parse(baseUrl)?.hostname}`;
  return earlier?.model === next.model && (!earlier.baseUrl || server(earlier) === server(next));
}

/** Whoever opens one must `own` its folder first. */
export class History {
  readonly folder: string;
  messages: Message[] = [];
  /** How much of the model's window the messages take. It is kept up as they come, since each step asks for it. */
  bytes: number;
  /** The content of the message that began the last task. */
  task?: string | null;
  check: string | null = null;
  instructions?: string;
  readonly hosts: string[] = [];
  readonly usage = noUsage();
  #model?: ModelEntry;
  readonly #file: string;
  #isEmpty = true;

  constructor(
    project: Project,
    readonly id: string,
  ) {
    this.folder = folderOf(project, id);
    this.#file = join(this.folder, HISTORY_FILE);
    for (const entry of parse(this.#file, this.#dropTornLine())) this.#take(entry);
    this.bytes = bytesOf(this.messages);
  }

  add(entry: Exclude<Entry, { format: number }>): void {
    const header = this.#isEmpty ? `{"format":${FORMAT}}\n` : "";
    try {
      appendFileSync(this.#file, `${header}${JSON.stringify(entry)}\n`, { mode: 0o600 });
    } catch (error) {
      this.#dropTornLine();
      throw error;
    }
    this.#isEmpty = false;
    const before = this.messages;
    this.#take(entry);
    if (this.messages !== before) this.bytes = bytesOf(this.messages);
    else if ("message" in entry) this.bytes += bytesOf([entry.message]);
  }

  useModel({ model, provider, baseUrl }: Endpoint): void {
    const entry = { model, provider, baseUrl };
    if (!Bun.deepEquals(entry, this.#model)) this.add(entry);
  }

  /** Every call needs a result, or the next request is invalid. */
  closeCalls(content: string): void {
    const at = this.messages.findLastIndex(({ role }) => role !== "tool");
    const last = this.messages[at];
    const open = last?.role === "assistant" ? (last.tool_calls ?? []).slice(this.messages.length - at - 1) : [];
    for (const { id } of open) this.add({ message: { role: "tool", tool_call_id: id, content } });
  }

  /** A crash or a full disk may leave part of a line, which would damage the next one. Returns what was in the file. */
  #dropTornLine(): Buffer {
    const contents = contentsOf(this.#file);
    const end = contents.lastIndexOf("\n") + 1;
    if (end < contents.length) truncateSync(this.#file, end);
    this.#isEmpty = end === 0;
    return contents;
  }

  #take(entry: Entry): void {
    if ("messages" in entry) this.messages = entry.messages;
    else if ("usage" in entry) addUsage(this.usage, entry.usage);
    else if ("host" in entry) this.hosts.push(entry.host);
    else if ("check" in entry) this.check = entry.check;
    else if ("instructions" in entry) this.instructions = entry.instructions;
    else if ("model" in entry) {
      if (!acceptsReasoningOf(this.#model, entry)) this.messages = this.messages.map(portable);
      this.#model = entry;
    } else if ("message" in entry) {
      this.messages.push(entry.message);
      if (entry.task !== undefined) this.task = entry.message.content;
    }
  }
}
