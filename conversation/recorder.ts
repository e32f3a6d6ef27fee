// Stores what a front end is shown, for `glovebox log` and `list`. It needs no model and no session.
import { closeSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Project } from "../changes/project.ts";
import { markFolder } from "../changes/renamed.ts";
import { messageOf } from "../common/errors.ts";
import type { Answer, Ask, Emit, Event, Frontend, HostTraffic, Question } from "../common/events.ts";
import { FORMAT, privateFolder } from "../common/state.ts";
import { EVENTS_FILE, folderOf, historySize } from "./history.ts";
import { noteEnd, noteStart } from "./summary.ts";

/** A stored run also holds the user's answers, what was typed during a task, and the hosts that a task tried. */
export type Recorded =
  | Event
  | { type: "question"; question: Question; answer?: Answer }
  | { type: "said"; text: string }
  | { type: "hosts"; hosts: HostTraffic[] };

const COUNTS = ["reached", "refused", "failed", "sent", "received"] as const;

/** Comes before all that one process stores. `historySize` is how much of the history was there by then. */
export interface Header {
  format: number;
  historySize: number;
}

/**
 * A run starts with a `task` event and ends with a `result`. Whoever emits them must `own` the run's folder, or the
 * run is listed as killed while it runs.
 *
 * The contents of files and the live samples of output are never stored: they may hold what the model was not sent.
 */
export class Recorder implements Frontend, Disposable {
  readonly #folder: string;
  #file?: number;
  #stopped = false;
  #traffic = new Map<string, HostTraffic>();
  /** The pieces of a reply so far, which are stored as one. */
  #reply?: { type: "text" | "reasoning"; text: string };

  constructor(
    private readonly project: Project,
    id: string,
    private readonly frontend: Frontend,
    private readonly redact: (text: string) => string,
  ) {
    this.#folder = folderOf(project, id);
  }

  readonly emit: Emit = (event) => {
    if (event.type === "text" || event.type === "reasoning") {
      if (this.#reply?.type !== event.type) this.#flushReply();
      this.#reply = { type: event.type, text: (this.#reply?.text ?? "") + event.text };
    } else if (event.type !== "output" && event.type !== "progress") {
      if (event.type === "retry") this.#reply = undefined;
      this.record(event);
    }
    this.frontend.emit(event);
  };

  readonly ask: Ask = async (question, signal) => {
    const answer = await this.frontend.ask(question, signal);
    // The files are in the `changes` event before it.
    this.record({ type: "question", question: "files" in question ? { ...question, files: [] } : question, answer });
    return answer;
  };

  readonly steering = (): string[] => this.frontend.steering?.() ?? [];

  /** Stores an event without showing it. */
  record(event: Recorded): void {
    this.#flushReply();
    this.#store(event);
  }

  /** Takes the sandbox's totals, and stores what they have gained since the last call. */
  recordHosts(totals: HostTraffic[]): void {
    const nameOf = ({ host, port }: HostTraffic) => `${host}:${port}`;
    const gains = totals.map((now) => {
      const before = this.#traffic.get(nameOf(now));
      return { ...now, ...Object.fromEntries(COUNTS.map((key) => [key, now[key] - (before?.[key] ?? 0)])) };
    });
    this.#traffic = new Map(totals.map((now) => [nameOf(now), now]));
    const hosts = gains.filter((gain) => COUNTS.some((key) => gain[key]));
    if (hosts.length) this.record({ type: "hosts", hosts });
  }

  [Symbol.dispose](): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
    this.#stopped = true;
  }

  #flushReply(): void {
    const reply = this.#reply;
    this.#reply = undefined;
    if (reply) this.#store(reply);
  }

  #store(event: Recorded): void {
    // A prompt that is opened and left again leaves nothing behind.
    const hasBegun = this.#file !== undefined || event.type === "task" || event.type === "command";
    if (this.#stopped || !hasBegun) return;
    try {
      this.#file ??= this.#open();
      const line = JSON.stringify(event, (_, value) => (typeof value === "string" ? this.redact(value) : value));
      writeFileSync(this.#file, `${line}\n`);
      if (event.type === "task") noteStart(this.project, this.#folder, this.redact(event.text));
      if (event.type === "result") noteEnd(this.#folder, event);
    } catch (error) {
      this[Symbol.dispose]();
      this.frontend.emit({ type: "notice", text: `The rest of this run will not be in its log: ${messageOf(error)}` });
    }
  }

  #open(): number {
    markFolder(this.project);
    const file = openSync(join(privateFolder(this.#folder), EVENTS_FILE), "a", 0o600);
    const header: Header = { format: FORMAT, historySize: historySize(this.#folder) };
    // The first newline ends a line that a crash may have torn.
    writeFileSync(file, `\n${JSON.stringify(header)}\n`);
    return file;
  }
}
