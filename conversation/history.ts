// A saved conversation: one JSON record a line, appended as things happen.
import { appendFileSync, readdirSync, readFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import type { Project } from "../changes/project.ts";
import { UsageError } from "../common/errors.ts";
import type { Usage } from "../common/events.ts";
import { tryLock } from "../common/locks.ts";
import { type Message, portable } from "../common/message.ts";
import { unlessAbsent } from "../common/paths.ts";
import { checkFormat, FORMAT, writeWhole } from "../common/state.ts";
import { newId } from "../common/text.ts";
import type { Model } from "../model.ts";

type Entry =
  | { format: number }
  /** `task` is what the user typed, without the context that the message adds. */
  | { message: Message; task?: string }
  /** Replaces all messages so far. */
  | { messages: Message[] }
  /** Format 1 lacks `servedBy`. */
  | { model: string; servedBy?: string }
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

export const folderOf = (project: Project, id = ""): string => join(project.state, "conversations", id);

export interface Saved {
  id: string;
  folder: string;
  time: Date;
}

/** This project's conversations, newest first. */
export function conversations(project: Project): Saved[] {
  const found = (unlessAbsent(() => readdirSync(folderOf(project))) ?? []).flatMap((id) => {
    const folder = folderOf(project, id);
    const time = unlessAbsent(() => statSync(join(folder, "history.jsonl")))?.mtime;
    return time ? { id, folder, time } : [];
  });
  return found.sort((a, b) => b.time.getTime() - a.time.getTime());
}

export function findConversation(project: Project, id: string): Saved {
  const [found, ...others] = conversations(project).filter((saved) => saved.id.startsWith(id));
  if (!found || others.length)
    throw new UsageError(
      `${found ? "Several conversations here start with" : "There is no conversation here with the id"} ${id}: see \`glovebox list\`.`,
    );
  return found;
}

export function own({ id, folder }: Pick<Saved, "id" | "folder">): Disposable {
  const lock = tryLock(folder);
  if (!lock) throw new Error(`Conversation ${id} is open in another glovebox: use that one, or end it first.`);
  return lock;
}

export class History {
  readonly folder: string;
  messages: Message[] = [];
  /** What the user typed for each task, by the contents of the message that carried it. */
  readonly tasks = new Map<string, string>();
  readonly hosts: string[] = [];
  readonly usage = noUsage();
  model?: string;
  #servedBy?: string;
  readonly #file: string;
  /** The length of the file without a line that a crash tore. */
  #whole = 0;
  #writing = false;

  constructor(
    project: Project,
    readonly id: string = newId(),
  ) {
    this.folder = folderOf(project, id);
    this.#file = join(this.folder, "history.jsonl");
    for (const entry of this.#entries()) this.#take(entry);
  }

  /** Also those that a shortening has replaced. */
  everyMessage(): Message[] {
    return this.#entries().flatMap((entry) => ("message" in entry ? entry.message : []));
  }

  add(entry: Exclude<Entry, { format: number }>): void {
    if (!this.#writing && this.#whole) truncateSync(this.#file, this.#whole);
    else if (!this.#writing) writeWhole(this.#file, `{"format":${FORMAT}}\n`);
    this.#writing = true;
    appendFileSync(this.#file, `${JSON.stringify(entry)}\n`);
    this.#take(entry);
  }

  useModel({ endpoint: { model }, servedBy }: Model): void {
    if (model !== this.model || servedBy !== this.#servedBy) this.add({ model, servedBy });
  }

  /** Every call needs a result, or the next request is invalid. */
  closeCalls(content: string): void {
    const at = this.messages.findLastIndex(({ role }) => role !== "tool");
    const last = this.messages[at];
    const open = last?.role === "assistant" ? (last.tool_calls ?? []).slice(this.messages.length - at - 1) : [];
    for (const { id } of open) this.add({ message: { role: "tool", tool_call_id: id, content } });
  }

  #entries(): Entry[] {
    const bytes = unlessAbsent(() => readFileSync(this.#file)) ?? Buffer.alloc(0);
    this.#whole = bytes.lastIndexOf("\n") + 1;
    return bytes
      .toString("utf8", 0, this.#whole)
      .split("\n")
      .slice(0, -1)
      .map((line, n) => {
        try {
          return JSON.parse(line);
        } catch {
          throw new Error(`${this.#file} is damaged at line ${n + 1}: repair or remove that line.`);
        }
      });
  }

  #take(entry: Entry): void {
    if ("format" in entry) checkFormat(this.#file, entry.format);
    else if ("messages" in entry) this.messages = entry.messages;
    else if ("usage" in entry) addUsage(this.usage, entry.usage);
    else if ("host" in entry) this.hosts.push(entry.host);
    else if ("model" in entry) {
      const isSame = entry.model === this.model && entry.servedBy === (this.#servedBy ?? entry.servedBy);
      if (!isSame) this.messages = this.messages.map(portable);
      [this.model, this.#servedBy] = [entry.model, entry.servedBy];
    } else {
      this.messages.push(entry.message);
      if (entry.task !== undefined) this.tasks.set(entry.message.content ?? "", entry.task);
    }
  }
}
