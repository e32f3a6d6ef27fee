// The network gate. It holds each connection while it asks, and only then resolves and connects.
import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { networkInterfaces } from "node:os";
import { messageOf } from "../../common/errors.ts";
import type { Ask } from "../../common/events.ts";
import { isLoopback, parseRequest, type Request, USERS_LOOPBACK, withoutBrackets } from "../../common/hosts.ts";
import { type Stream, splice } from "../guest/channel.ts";
import { readHead } from "../guest/head.ts";
import { type Grants, Permissions, type Reach, Refused } from "./permissions.ts";
import type { Tell } from "./ports.ts";
import { Routes } from "./routes.ts";
import { Traffic } from "./traffic.ts";
import type { Route } from "./upstream.ts";

export type { Grants };

/**
 * The body is promised and never comes. So a client fails even if it ignores the status, and has nothing to save.
 * A bare reset would do as much, but wget and pip retry after one for minutes.
 */
const failure = (status: string): string =>
  `HTTP/1.1 ${status}\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n`;

/** The client left while its connection was held. */
class Abandoned extends Error {}

const resolve = (name: string): Promise<LookupAddress[]> => lookup(name, { all: true, order: "ipv4first" });

export class Gate {
  readonly traffic = new Traffic();
  readonly routes: Routes;
  readonly #permissions: Permissions;
  readonly #told = new Set<string>();
  /** Hosts that were allowed after their client had gone, and that no client has come back for. */
  readonly #missed = new Set<string>();

  constructor(
    grants: Grants,
    ask: Ask,
    readonly tell: Tell,
    published: number[] = [],
    private readonly lookUp = resolve,
  ) {
    this.routes = new Routes(grants.hosts, published);
    this.#permissions = new Permissions(grants, ask, () => this.#openRoutes());
  }

  async #openRoutes(): Promise<void> {
    for (const port of await this.routes.update())
      this.tell(
        `localhost:${port} now leads to the user's own server, for every client. What is done there has no undo.`,
      );
  }

  /** The command that is running, if any. */
  set command(command: string | undefined) {
    this.#permissions.command = command;
  }

  during(task: AbortSignal | undefined): void {
    this.#permissions.during(task);
    this.#told.clear();
  }

  /** For the end of a command. Resolves when no question is open. */
  async settled(): Promise<void> {
    await this.#permissions.answered();
    // Lets the connections that were held act on their answers.
    await new Promise(setImmediate);
    for (const host of this.#missed) this.tell(`${host} is now allowed. If the client gave up waiting, run it again.`);
    this.#missed.clear();
    this.#told.clear();
  }

  async serve(line: Stream): Promise<null> {
    const fail = (status: string) => {
      line.resume().write(failure(status));
      return null;
    };
    const request = parseRequest((await readHead(line)) ?? "");
    if (!request) return fail("400 glovebox takes only CONNECT and http:// requests");
    try {
      const upstream = await import("./upstream.ts");
      const route = await this.#admit(request, line, () => upstream.proxyFor(request));
      const { socket, outgoing } = await upstream.open(route, request, line);
      if (!request.forward) line.write("HTTP/1.1 200 Connection established\r\n\r\n");
      const done = splice(socket, line, outgoing);
      this.traffic.watch(request, outgoing, socket);
      return done;
    } catch (error) {
      if (error instanceof Abandoned) return null;
      const refused = error instanceof Refused;
      this.traffic.count(request, refused ? "refused" : "failed");
      const what = `The connection to ${request.host}:${request.port} ${refused ? "was refused" : "failed"}`;
      const note = `${what}: ${messageOf(error)}`;
      // The client sees only a status, and `exec` has no model to pass the cause on.
      const cause = refused ? error.forUser : messageOf(error).replace("the user's", "your");
      const forUser = this.#permissions.task && `${what}: ${cause}`;
      // A job that keeps trying between commands is not reported each time.
      if (!this.#told.has(note) && this.#told.size < 5) this.tell(note, forUser);
      this.#told.add(note);
      return fail(refused ? "403 Refused by glovebox" : "502 Bad Gateway");
    }
  }

  /** The addresses of a direct route are the very ones that were checked. */
  async #admit(request: Request, line: Stream, findProxy: () => URL | undefined): Promise<Route> {
    const { isPrivate, isPrivateName } = await import("./addresses.ts");
    const own = Object.values(networkInterfaces()).flatMap((list) => list?.map(({ address }) => address) ?? []);
    const name = request.host === USERS_LOOPBACK ? "localhost" : withoutBrackets(request.host);
    const plainlyPrivate = isLoopback(request.host) || (isIP(name) > 0 && isPrivate(name, own));
    // Even a look-up can carry data out, so it comes after the question.
    await this.#permit(request, plainlyPrivate ? "private" : "public", line);
    const addresses = await this.lookUp(name).catch((error) => {
      // Behind some proxies, only the proxy can resolve outside names.
      if (plainlyPrivate || !findProxy()) throw error;
      return [];
    });
    if (plainlyPrivate) return addresses;
    if (addresses.some(({ address }) => isPrivate(address, own))) {
      await this.#permit(request, "private", line);
      return addresses;
    }
    if (!addresses.length) await this.#permit(request, isPrivateName(name) ? "private" : "unknown", line);
    return findProxy() ?? addresses;
  }

  async #permit(request: Request, reach: Reach, line: Stream): Promise<void> {
    const waited = await this.#permissions.require(request, reach);
    if (!line.heardAll) this.#missed.delete(request.host);
    if (!waited || !line.heardAll) return;
    this.#missed.add(request.host);
    // Sent now, the request would take effect twice once the command is run again.
    if (request.forward) throw new Abandoned();
  }
}
