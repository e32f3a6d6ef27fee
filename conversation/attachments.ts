// The files that go with a task: those that it names as @path, those that an editor sends, and piped input.
import { existsSync, readFileSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { readAll } from "../changes/disk.ts";
import { messageOf } from "../common/errors.ts";
import { type ImageError, toImage } from "../common/image.ts";
import type { Image } from "../common/message.ts";
import { errorCode, fromText } from "../common/paths.ts";
import { brief, clip, plain, redact, size, some } from "../common/text.ts";
import { INPUT } from "../workspace/setup.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { isText, READ_LIMIT, textOf } from "./binary.ts";
import { findMentions, type Mention } from "./mentions.ts";

const LIMITS = { bytes: 2 ** 16, mentions: 200 };

export type Attachment = string | Image;

export interface FromEditor {
  /** An absolute path on the host. */
  file?: string;
  lines?: string;
  contents: string | Buffer;
}

/** Why something is not attached. */
class Refusal extends Error {}

function whyNotAttached(error: unknown): string {
  if (error instanceof Refusal) return error.message;
  const code = errorCode(error);
  if (code === "ENOENT" || code === "ENOTDIR") return "there is no such file";
  return code === "EACCES" ? "you cannot read it" : brief(messageOf(error), 80);
}

/** For bytes that are not text. */
const attachBinary = (name: string, bytes: Buffer): Promise<Image> =>
  toImage(name, bytes).catch((error: ImageError) => {
    throw new Refusal(error.isPicture ? error.message : "it is not UTF-8 text or a picture");
  });

function checkSize(bytes: number): void {
  if (bytes > READ_LIMIT) throw new Refusal(`it is over ${size(READ_LIMIT)}`);
}

export class Attachments {
  constructor(
    private readonly workspace: Workspace,
    private readonly apiKeys: string[],
    private readonly notice: (text: string) => void,
  ) {}

  /** The files that a task names. The user is told of each that cannot be attached. */
  async mentionedIn(task: string): Promise<Attachment[]> {
    const found = [...findMentions(task, (path) => this.#exists(path)).take(LIMITS.mentions + 1)];
    if (found.length > LIMITS.mentions) this.notice(`Only the first ${LIMITS.mentions} @paths of a task are attached.`);
    const refusals = new Map<string, string[]>();
    const attachments: Attachment[] = [];
    for (const mention of found.slice(0, LIMITS.mentions)) {
      try {
        attachments.push(await this.#attach(mention));
      } catch (error) {
        refusals.getOrInsert(whyNotAttached(error), []).push(`@${brief(mention.typed, 200)}`);
      }
    }
    // Pasted code is full of words after an @, so those with one reason share a notice.
    for (const [why, names] of refusals)
      this.notice(`${some(names)} ${names.length > 1 ? "are" : "is"} not attached: ${why}.`);
    return attachments;
  }

  /** An editor's open file, selection or picture. Editors send these unasked, so a secret is still left out. */
  async fromEditor({ file, lines, contents }: FromEditor): Promise<Attachment[]> {
    const name = file ?? "(not in the project)";
    try {
      if (file) this.#refuseSecret(fromText(file));
      const text = typeof contents === "string" ? contents : textOf(contents);
      return [text === undefined ? await attachBinary(name, Buffer.from(contents)) : this.#quote(name, text, lines)];
    } catch (error) {
      this.notice(`${file ?? "What the editor sent"} is not attached: ${whyNotAttached(error)}.`);
      return [];
    }
  }

  /** Saves all of it for the sandbox. The model gets a picture, or a text's head and tail in at most `cap` bytes. */
  async piped(given: Buffer, folder: string, cap: number): Promise<Attachment[]> {
    // Text in UTF-16 becomes UTF-8, in which secrets can be found. All other bytes stay as they are.
    const converted = isText(given) ? undefined : textOf(given);
    const input = converted === undefined ? given : Buffer.from(converted);
    // Latin-1 has one character for each byte, so every byte outside a secret comes back unchanged.
    const whole = input.toString("latin1");
    // Binary input loses only the API keys: it is never shown, and a mark would damage it.
    const redacted = isText(input) ? this.workspace.secrets.redact(whole) : redact(whole, ...this.apiKeys);
    const bytes = Buffer.from(redacted, "latin1");
    writeFileSync(join(folder, "input"), bytes, { mode: 0o600 });
    const heading = `Piped input (${size(bytes.length)}, all of it in ${INPUT}):`;
    if (!isText(bytes)) {
      try {
        return [heading, await attachBinary(INPUT, bytes)];
      } catch (error) {
        this.notice(`The piped input is not attached: ${whyNotAttached(error)}. Commands can read it at ${INPUT}.`);
        return [`${heading} binary, so it is not shown.`];
      }
    }
    const skipped = Math.max(0, bytes.length - 2 * cap);
    const [head, tail] = skipped ? [bytes.subarray(0, cap), bytes.subarray(-cap)] : [bytes, ""];
    return [`${heading}\n${clip({ head: plain(`${head}`), tail: plain(`${tail}`), skipped }, cap)}`];
  }

  async #attach({ path, lines }: Mention): Promise<Attachment> {
    const file = this.#absolute(path);
    const bytes = this.#read(file);
    const text = textOf(bytes);
    if (text === undefined) return attachBinary(file, bytes);
    if (!lines) return this.#quote(file, text);
    // Each line keeps its newline, so that the last newline starts no line of its own.
    const all = text.match(/[^\n]*\n|[^\n]+/g) ?? [];
    const part = all.slice(Math.max(lines[0] - 1, 0), lines[1]);
    if (!part.length) throw new Refusal("the file has no such lines");
    return this.#quote(file, part.join(""), lines.join("-"));
  }

  /** The file as the sandbox has it, which is with its waiting change. */
  #read(file: string): Buffer {
    const { shares } = this.workspace;
    const named = fromText(file);
    this.#refuseSecret(named);
    const waiting = this.#readWaiting(named);
    if (waiting) return waiting;
    const real = realpathSync(file);
    const target = fromText(real);
    this.#refuseSecret(target);
    // A link that came with a project may point anywhere, and the user named only the link.
    if (shares.of(named) && !shares.of(target))
      throw new Refusal(`it links out of the project, so name ${real} itself`);
    const stats = statSync(real);
    if (!stats.isFile()) throw new Refusal(stats.isDirectory() ? "it is a folder" : "it is not an ordinary file");
    checkSize(stats.size);
    return this.#readWaiting(target) ?? readFileSync(real);
  }

  #readWaiting(path: string): Buffer | undefined {
    const change = this.workspace.waiting.get(path);
    if (change && !change.after) throw new Refusal("its removal is waiting");
    if (change?.after?.kind !== "file") return;
    checkSize(change.after.size);
    return readAll(this.workspace.project.sourceOf(change));
  }

  #refuseSecret(path: string): void {
    const { hiding, secrets, shares } = this.workspace;
    if (hiding.isOwn(path)) throw new Refusal("it is one of glovebox's own files");
    // A file that a hidden link leads to is a secret too, and this finds those links.
    secrets.lookAhead();
    if (hiding.withholds(path))
      throw new Refusal(shares.of(path) ? "it is hidden as a secret (see --unhide)" : "it may hold a secret");
  }

  #exists(path: string): boolean {
    const file = this.#absolute(path);
    return existsSync(file) || !!this.workspace.waiting.get(fromText(file));
  }

  #absolute(path: string): string {
    const { root, start } = this.workspace.project;
    return resolve(root, start, path.replace(/^~(?=\/|$)/, homedir));
  }

  #quote(path: string, text: string, lines?: string): string {
    if (Buffer.byteLength(text) > LIMITS.bytes)
      this.notice(`${path} is over ${size(LIMITS.bytes)}, so only its start and end are attached.`);
    this.workspace.secrets.learnAttached(fromText(path));
    const attributes = `path=${JSON.stringify(path)}${lines ? ` lines="${lines}"` : ""}`;
    return `<file ${attributes}>\n${clip(this.workspace.secrets.redact(text), LIMITS.bytes).trimEnd()}\n</file>`;
  }
}
