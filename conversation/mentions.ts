// The files that go with a task: those that it names as @path, and those that an editor sends.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { readAll } from "../changes/disk.ts";
import { messageOf } from "../common/errors.ts";
import { errorCode, fromText } from "../common/paths.ts";
import { brief, clip, size, some } from "../common/text.ts";
import { firstWord, unquote } from "../common/words.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { type Attachment, attachBinary } from "./attachments.ts";
import { textOf } from "./binary.ts";
import { READ_LIMIT } from "./context.ts";

const LIMITS = { bytes: 2 ** 16, mentions: 200, pathLength: 1024, readings: 24 };
const MISSING = "there is no such file";

/** Scripts in which a word may follow a path, or come before an @, with no space between. */
const UNSPACED = "[\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Hangul}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}]";
/** An @ that is no part of an address, a path or a shell variable. */
const AT = new RegExp(`(?:(?<![\\p{L}\\p{N}_/\\\\$@])|(?<=${UNSPACED}))@(?=[^\\s@])`, "gu");
/** Where a sentence may take over from a path. A dot or dash with more of a name after it is no such place. */
const PATH_END = new RegExp(
  `(?=[\\p{P}\\p{S}]{1,8}(?:$|[^\\0-~])|[,;'")\\]]|(?![\\0-~])[\\p{P}\\p{S}])|(?<=\\w)(?=${UNSPACED})|$`,
  "gu",
);

/** One way to read what follows an @. */
export interface Mention {
  /** As it was typed, without the @. */
  typed: string;
  path: string;
  lines?: [from: number, to: number];
}

/** The ways to read the start of a text as a path, longest first. Only the disk can tell `a!` from `a` and `!`. */
function readings(text: string): Mention[] {
  const { quoted, bare } = firstWord(text);
  const ends = bare
    .matchAll(PATH_END)
    .take(LIMITS.readings)
    .map(({ index }) => index);
  const words = [...new Set([...(quoted ? [0] : []), ...ends])].reverse().map((end) => quoted + bare.slice(0, end));
  return words.flatMap((typed) => {
    const [, name, from, to = from] = /^(.+):(\d+)(?:-(\d+))?$/.exec(typed) ?? [];
    const whole: Mention = { typed, path: unquote(typed) };
    if (name) return [whole, { typed, path: unquote(name), lines: [Number(from), Number(to)] }];
    // What is left of `@../nowhere` or `@{}` names nothing that the user meant.
    return /[\p{L}\p{N}\p{So}]/u.test(typed) ? [whole] : [];
  });
}

/** Each @path, @"a path" or @path:10-40 of a task, once. One that names nothing is given in its shortest reading. */
export function* findMentions(task: string, exists: (path: string) => boolean): Generator<Mention> {
  const seen = new Set<string>();
  let end = 0;
  for (const { index } of task.matchAll(AT)) {
    if (index < end) continue;
    const all = readings(task.slice(index + 1, index + 1 + LIMITS.pathLength));
    const mention = all.find(({ path }) => exists(path)) ?? all.at(-1);
    if (!mention) continue;
    end = index + 1 + mention.typed.length;
    if (!seen.has(mention.typed)) yield mention;
    seen.add(mention.typed);
  }
}

export interface FromEditor {
  /** An absolute path on the host. */
  file?: string;
  lines?: string;
  contents: string | Buffer;
}

type Contents = { size: number; read(): Buffer } | { refused: string };

/** All that this file knows of the workspace. `file` is an absolute path on the host. */
function locate(workspace: Workspace, file: string): { isShared?: boolean; secret?: string; waiting?: Contents } {
  const { project, hiding, waiting } = workspace;
  const path = fromText(file);
  const isShared = !!workspace.shares.of(path);
  const change = waiting.get(path);
  if (change && !change.after) return { isShared, waiting: { refused: "its removal is waiting" } };
  if (hiding.isOwn(path)) return { isShared, secret: "it is one of glovebox's own files" };
  const why = isShared ? "it is hidden as a secret (see --unhide)" : "it may hold a secret";
  // Only then is it known which files a hidden link leads to.
  workspace.secrets.lookAhead();
  const secret = hiding.withholds(path) ? why : undefined;
  if (change?.after?.kind !== "file") return { isShared, secret };
  return { isShared, secret, waiting: { size: change.after.size, read: () => readAll(project.sourceOf(change)) } };
}

export class Mentions {
  constructor(
    private readonly workspace: Workspace,
    private readonly notice: (text: string) => void,
  ) {}

  /** The files that a task names. The user is told of each that cannot be attached. */
  async in(task: string): Promise<Attachment[]> {
    const found = [...findMentions(task, (path) => this.#exists(path)).take(LIMITS.mentions + 1)];
    if (found.length > LIMITS.mentions) this.notice(`Only the first ${LIMITS.mentions} @paths of a task are attached.`);
    const refusals = new Map<string, string[]>();
    const attachments: Attachment[] = [];
    for (const mention of found.slice(0, LIMITS.mentions)) {
      const refuse = (why: string) => refusals.getOrInsert(why, []).push(`@${brief(mention.typed, 200)}`);
      attachments.push(...(await this.#attach(mention, refuse)));
    }
    // Pasted code is full of words after an @, so those with one reason share a notice.
    for (const [why, names] of refusals)
      this.notice(`${some(names)} ${names.length > 1 ? "are" : "is"} not attached: ${why}.`);
    return attachments;
  }

  /** An editor's open file, selection or picture. Editors send these unasked, so a secret is still left out. */
  async fromEditor({ file, lines, contents }: FromEditor): Promise<Attachment[]> {
    const shownAs = file ?? "(not in the project)";
    const { secret } = file ? locate(this.workspace, file) : {};
    const refuse = (why: string) => this.notice(`${file ?? "What the editor sent"} is not attached: ${why}.`);
    if (secret) {
      refuse(secret);
      return [];
    }
    const text = typeof contents === "string" ? contents : textOf(contents);
    if (text === undefined) return attachBinary(shownAs, Buffer.from(contents), refuse);
    return [this.#attachment(shownAs, lines, text)];
  }

  async #attach({ path, lines }: Mention, refuse: (why: string) => void): Promise<Attachment[]> {
    const file = this.#absolute(path);
    let bytes: Buffer | undefined;
    try {
      const contents = this.#open(file);
      if ("refused" in contents) refuse(contents.refused);
      else if (contents.size > READ_LIMIT) refuse(`it is over ${size(READ_LIMIT)}`);
      else bytes = contents.read();
    } catch (error) {
      const reasons: Record<string, string> = { EACCES: "you cannot read it", ENOENT: MISSING, ENOTDIR: MISSING };
      refuse(reasons[errorCode(error) ?? ""] ?? brief(messageOf(error), 80));
    }
    if (!bytes) return [];
    const text = textOf(bytes);
    if (text === undefined) return attachBinary(file, bytes, refuse);
    if (!lines) return [this.#attachment(file, undefined, text)];
    const part = text.split("\n").slice(Math.max(lines[0] - 1, 0), lines[1]);
    if (part.length) return [this.#attachment(file, lines.join("-"), part.join("\n"))];
    refuse("the file has no such lines");
    return [];
  }

  /** With what waits at that path, as the sandbox has it. */
  #open(file: string): Contents {
    const named = locate(this.workspace, file);
    if (named.secret) return { refused: named.secret };
    if (named.waiting) return named.waiting;
    const real = realpathSync(file);
    const target = locate(this.workspace, real);
    if (target.secret) return { refused: target.secret };
    // A link that came with a project may point anywhere, and the user named only the link.
    if (named.isShared && !target.isShared) return { refused: `it links out of the project, so name ${real} itself` };
    if (target.waiting) return target.waiting;
    const stats = statSync(real);
    if (stats.isFile()) return { size: stats.size, read: () => readFileSync(real) };
    return { refused: stats.isDirectory() ? "it is a folder" : "it is not an ordinary file" };
  }

  #exists(path: string): boolean {
    const file = this.#absolute(path);
    return existsSync(file) || !!this.workspace.waiting.get(fromText(file));
  }

  #absolute(path: string): string {
    const { root, start } = this.workspace.project;
    return resolve(root, start, path.replace(/^~(?=\/|$)/, homedir));
  }

  #attachment(path: string, lines: string | undefined, text: string): string {
    if (Buffer.byteLength(text) > LIMITS.bytes)
      this.notice(`${path} is over ${size(LIMITS.bytes)}, so only its start and end are attached.`);
    const attributes = `path=${JSON.stringify(path)}${lines ? ` lines="${lines}"` : ""}`;
    return `<file ${attributes}>\n${clip(this.workspace.secrets.redact(text), LIMITS.bytes).trimEnd()}\n</file>`;
  }
}
