// One command's output: the two ends in memory, the whole in a log file once it is long or outlives the command.
import { closeSync, ftruncateSync, mkdirSync, openSync, rmSync, writeSync } from "node:fs";
import { list } from "../../common/paths.ts";
import { LOG_LIMIT, type Ran, SCRATCH } from "./protocol.ts";

const KEPT_LOGS = 20;
/** The oldest first, starting with those that an earlier guest left in this container. */
const finishedLogs: string[] = list(SCRATCH)
  .filter((name) => /^\d+\.log$/.test(name))
  .sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10))
  .map((name) => `${SCRATCH}/${name}`);

export class Output {
  readonly log: string;
  /** More than the cap is kept, since escapes and redrawn lines are removed later. */
  readonly #keep: number;
  #head: Buffer[] = [];
  #tail: Buffer[] = [];
  #tailSize = 0;
  #total = 0;
  #fd?: number;
  #logged = 0;
  #background = false;

  constructor(
    id: number,
    private readonly cap: number,
  ) {
    this.log = `${SCRATCH}/${id}.log`;
    this.#keep = cap + 2 ** 17;
  }

  add(chunk: Buffer): void {
    // The host spells out each control character in four, so output of a quarter of the cap may already be cut.
    if (this.#total + chunk.length > this.cap / 4) this.#startLog();
    this.#write(chunk);
    if (this.#background) return;
    if (this.#total < this.#keep) this.#head.push(chunk);
    else this.#addToTail(chunk);
    this.#total += chunk.length;
  }

  /** For when the command has ended. What its jobs write from now on goes to the log alone. */
  take(jobs: boolean): Pick<Ran, "head" | "tail" | "skipped" | "log"> {
    if (jobs) this.#startLog();
    const [head, tail] = [Buffer.concat(this.#head), Buffer.concat(this.#tail)];
    [this.#head, this.#tail, this.#background] = [[], [], true];
    const skipped = this.#total - head.length - tail.length;
    if (!skipped) return { head: Buffer.concat([head, tail]).toString(), tail: "", skipped, log: this.log };
    return { head: head.toString(), tail: tail.toString(), skipped, log: this.log };
  }

  close(): void {
    if (this.#fd === undefined) return;
    closeSync(this.#fd);
    finishedLogs.push(this.log);
    for (const old of finishedLogs.splice(0, finishedLogs.length - KEPT_LOGS)) rmSync(old, { force: true });
  }

  #addToTail(chunk: Buffer): void {
    this.#tail.push(chunk);
    this.#tailSize += chunk.length;
    while (this.#tailSize - (this.#tail[0]?.length ?? 0) >= this.#keep)
      this.#tailSize -= this.#tail.shift()?.length ?? 0;
  }

  #startLog(): void {
    if (this.#fd !== undefined) return;
    mkdirSync(SCRATCH, { recursive: true });
    this.#fd = openSync(this.log, "w");
    this.#write(Buffer.concat(this.#head));
  }

  /** A command's log keeps its start. A job's log starts afresh when full, since its newest lines matter most. */
  #write(chunk: Buffer): void {
    if (this.#fd === undefined) return;
    if (this.#logged >= LOG_LIMIT) {
      if (!this.#background) return;
      ftruncateSync(this.#fd);
      this.#logged = 0;
    }
    this.#logged += writeSync(this.#fd, chunk, 0, Math.min(chunk.length, LOG_LIMIT - this.#logged), this.#logged);
  }
}
