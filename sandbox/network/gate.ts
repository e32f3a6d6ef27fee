// The network gate. It holds each connection while it asks, and only then resolves and connects.
import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { Queue } from "../../common/async.ts";
import { messageOf } from "../../common/errors.ts";
import type { Ask } from "../../common/events.ts";
import { isGranted, isWebPort, parseRequest, type Target } from "../../common/hosts.ts";
import { type Stream, splice } from "../guest/channel.ts";

const HEAD_LIMIT = 2 ** 16;
const USERS_LOOPBACK = "host.docker.internal";

export interface Grants {
  /** Every public host. */
  network: boolean;
  hosts: string[];
  remember(grant: string, always: boolean): void;
}

class Refused extends Error {}

/** Leaves what follows the head on the line. */
function readHead(line: Stream): Promise<string | undefined> {
  return new Promise((resolve) => {
    let bytes = Buffer.alloc(0);
    const take = (chunk: Buffer) => {
      bytes = Buffer.concat([bytes, chunk]);
      const end = bytes.indexOf("\r\n\r\n");
      if (end < 0 && bytes.length < HEAD_LIMIT) return;
      line.off("data", take).pause();
      line.unshift(bytes.subarray(end + 4));
      resolve(end < 0 ? undefined : bytes.toString("latin1", 0, end));
    };
    line
      .on("data", take)
      .on("end", () => resolve(undefined))
      .on("close", () => resolve(undefined));
  });
}

/** Tries each address in turn. The name is a placeholder: nothing is looked up a second time. */
async function dial(addresses: LookupAddress[], port: number): Promise<Socket> {
  const socket = connect({
    host: "checked.invalid",
    lookup: (_host, _options, found) => found(null, addresses),
    port,
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: 3000,
    allowHalfOpen: true,
    noDelay: true,
  });
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(20_000) });
    return socket;
  } catch (error) {
    socket.destroy();
    throw error instanceof AggregateError ? error.errors[0] : error;
  }
}

export class Gate {
  /** The command that is running, if any. */
  command?: string;
  #task?: AbortSignal;
  readonly #questions = new Queue();
  readonly #refused = new Map<string, string>();
  readonly #told = new Set<string>();

  constructor(
    private readonly grants: Grants,
    private readonly ask: Ask,
    readonly tell: (note: string, both?: boolean) => void,
  ) {}

  /** Questions are asked only during a task, and a no holds until it ends. */
  during(task: AbortSignal | undefined): void {
    this.#task = task;
    this.#refused.clear();
    this.#told.clear();
  }

  /** Resolves when no question is open. */
  async settled(): Promise<void> {
    await this.#questions.idle;
    this.#told.clear();
  }

  async serve(line: Stream): Promise<null> {
    const reply = (status: string, text: string) => {
      line
        .resume()
        .write(`HTTP/1.1 ${status}\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nglovebox: ${text}\n`);
      return null;
    };
    const request = parseRequest((await readHead(line)) ?? "");
    if (!request) return reply("400 Bad Request", "this proxy takes CONNECT and http:// requests");
    let socket: Socket;
    try {
      socket = await dial(await this.#admit(request, line), request.port);
    } catch (error) {
      const refused = error instanceof Refused;
      const note = `The connection to ${request.host}:${request.port} ${refused ? "was refused" : "failed"}: ${messageOf(error)}`;
      // A job that keeps trying between commands is not reported each time.
      if (!this.#told.has(note) && this.#told.size < 5) this.tell(note, refused && this.#task !== undefined);
      this.#told.add(note);
      return reply(refused ? "403 Forbidden" : "502 Bad Gateway", refused ? "connection refused" : messageOf(error));
    }
    if (request.forward) socket.write(request.forward, "latin1");
    else line.write("HTTP/1.1 200 Connection established\r\n\r\n");
    return splice(socket, line);
  }

  /** Returns the addresses to connect to: the very ones that were checked. */
  async #admit(target: Target, line: Stream): Promise<LookupAddress[]> {
    const { isPrivate } = await import("./addresses.ts");
    const own = Object.values(networkInterfaces()).flatMap((list) => list?.map(({ address }) => address) ?? []);
    const name = target.host === USERS_LOOPBACK ? "localhost" : target.host.replace(/^\[|\]$/g, "");
    const plainlyPrivate = name === "localhost" || (isIP(name) > 0 && isPrivate(name, own));
    // Even a look-up can carry data out, so it comes after the question.
    await this.#permit(target, plainlyPrivate, line);
    const addresses = await lookup(name, { all: true, order: "ipv4first" });
    if (addresses.some(({ address }) => isPrivate(address, own))) await this.#permit(target, true, line);
    return addresses;
  }

  async #permit(target: Target, isPrivate: boolean, line: Stream): Promise<void> {
    const { host, port } = target;
    const granted = () => (this.grants.network && !isPrivate) || isGranted(this.grants.hosts, target, isPrivate);
    const grant = isPrivate || !isWebPort(port) ? `${host}:${port}` : host;
    const decide = async () => {
      if (granted()) return;
      if (!this.#refused.has(grant)) {
        const answer =
          this.#task &&
          (await this.ask({ kind: "host", grant, private: isPrivate, command: this.command }, this.#task));
        if (answer?.choice === "yes" || answer?.choice === "always") {
          this.grants.remember(grant, answer.choice === "always");
          if (line.heardAll) this.tell(`${grant} is now allowed, but the client gave up waiting: run it again.`);
          return;
        }
        this.#refused.set(
          grant,
          answer
            ? "the user said no. Do without it."
            : `nobody could be asked. The user can allow it with --allow-host ${grant}`,
        );
      }
      throw new Refused(this.#refused.get(grant));
    };
    if (!granted()) await this.#questions.run(decide);
  }
}
