// Which hosts the sandbox reached or was refused, and how many bytes went each way.
import type { Readable } from "node:stream";
import type { HostTraffic } from "../../common/events.ts";
import type { Request, Target } from "../../common/hosts.ts";

/** A job could try names without end. Those past this many share one row. */
const MAX_ROWS = 1000;
const OTHERS: Target = { host: "(others)", port: 0 };

export class Traffic {
  readonly #rows = new Map<string, HostTraffic>();

  /** So far, open connections included. */
  list(): HostTraffic[] {
    return [...this.#rows.values()].map((row) => ({ ...row }));
  }

  count(target: Target, outcome: "reached" | "refused" | "failed"): HostTraffic {
    const isFull = this.#rows.size >= MAX_ROWS && !this.#rows.has(`${target.host}:${target.port}`);
    const { host, port } = isFull ? OTHERS : target;
    const empty = { host, port, reached: 0, refused: 0, failed: 0, sent: 0, received: 0 };
    const row = this.#rows.getOrInsert(`${host}:${port}`, empty);
    row[outcome]++;
    return row;
  }

  watch(request: Request, outgoing: Readable, incoming: Readable): void {
    const row = this.count(request, "reached");
    row.sent += request.forward?.length ?? 0;
    outgoing.on("data", (chunk: Buffer) => {
      row.sent += chunk.length;
    });
    incoming.on("data", (chunk: Buffer) => {
      row.received += chunk.length;
    });
  }
}
