// Leads programs that ignore proxy settings to the gate. Each name that is looked up gets a loopback address of its
// own, and a connection to that address becomes a CONNECT request for the name. No look-up leaves the sandbox.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { hostname } from "node:os";
import { grantedPorts, SERVICE_PORTS, type Target, WEB_PORTS } from "../../common/hosts.ts";
import { type Stream, splice } from "./channel.ts";
import { replyTo } from "./dns.ts";
import { isSuccess, readHead } from "./head.ts";

const NAME_SERVER = "127.0.0.53";
const MAX_NAMES = 2 ** 16;
const MAX_LISTENERS = 4096;
/** A listener keeps servers from binding its port on 0.0.0.0, so one that no client came to is soon closed. */
const UNUSED_MS = 10_000;

interface Listener {
  close(): void;
  /** Absent once a client has come: it may remember the address, and come again without a look-up. */
  expiry?: Timer;
}

export class Network {
  #grants: string[] = [];
  #nameServer?: Promise<void>;
  readonly #addresses = new Map<string, string>();
  /** By name and port, the oldest first. */
  readonly #listeners = new Map<string, Listener>();

  constructor(private readonly openProxy: () => Stream) {}

  /** Returns the ports that it has begun to forward. */
  async configure(grants: string[], loopback: Target[]): Promise<number[]> {
    this.#grants = grants;
    // On an engine that keeps port 53 for the privileged, only the proxy works.
    this.#nameServer ??= this.#serveNames().catch(() => {});
    await this.#nameServer;
    const opened: number[] = [];
    for (const target of loopback) {
      // This fails where the port is forwarded already, or a server in the sandbox has it.
      if (!(await this.#listen("127.0.0.1", target).listening)) continue;
      await this.#listen("::1", target).listening;
      opened.push(target.port);
    }
    return opened;
  }

  /** For when no process is left that could remember an address. */
  release(): void {
    for (const listener of this.#listeners.values()) listener.close();
  }

  async #serveNames(): Promise<void> {
    const socket = createSocket("udp4").on("error", () => {});
    socket.on("message", async (query, { port, address }) => {
      const listening: Promise<unknown>[] = [];
      const reply = replyTo(query, (name) => this.#resolve(name, listening));
      await Promise.all(listening);
      if (reply && port) socket.send(reply, port, address);
    });
    await once(socket.bind(53, NAME_SERVER), "listening");
    writeFileSync("/etc/resolv.conf", `nameserver ${NAME_SERVER}\n`);
  }

  /** A look-up does not say which port is wanted, so the usual ones and the granted ones are opened. */
  #resolve(host: string, listening: Promise<unknown>[]): string | undefined {
    if (host === hostname() || /(^|\.)localhost$/.test(host)) return "127.0.0.1";
    if (/(^|\.)invalid$/.test(host)) return;
    const { size } = this.#addresses;
    if (size === MAX_NAMES && !this.#addresses.has(host)) return;
    const address = this.#addresses.getOrInsert(host, `127.77.${size >> 8}.${size & 255}`);
    for (const port of new Set([...WEB_PORTS, ...SERVICE_PORTS, ...grantedPorts(this.#grants, host)]))
      listening.push(this.#expectClient(address, { host, port }));
    return address;
  }

  async #expectClient(address: string, target: Target): Promise<void> {
    const key = `${target.host}:${target.port}`;
    const known = this.#listeners.get(key);
    if (known) return void known.expiry?.refresh();
    if (this.#listeners.size === MAX_LISTENERS) this.#listeners.values().next().value?.close();
    const { server, listening } = this.#listen(address, target);
    const close = () => {
      clearTimeout(listener.expiry);
      this.#listeners.delete(key);
      server.close();
    };
    const listener: Listener = { close, expiry: setTimeout(close, UNUSED_MS) };
    this.#listeners.set(key, listener);
    server.once("connection", () => {
      clearTimeout(listener.expiry);
      listener.expiry = undefined;
    });
    if (!(await listening)) close();
  }

  /** `listening` is false if a server in the sandbox has the port. */
  #listen(address: string, target: Target) {
    const options = { allowHalfOpen: true, noDelay: true };
    const server = createServer(options, (socket) => this.#tunnel(socket, target)).on("error", () => {});
    const listening = once(server.listen(target.port, address), "listening").then(
      () => true,
      () => false,
    );
    return { server, listening };
  }

  async #tunnel(socket: Socket, { host, port }: Target): Promise<void> {
    const line = this.openProxy();
    line.write(`CONNECT ${host}:${port} HTTP/1.1\r\n\r\n`);
    // Piped from the start, so that the gate can tell if the client leaves while the user is asked.
    socket.on("error", (error) => line.destroy(error)).pipe(line);
    const head = await readHead(line);
    socket.unpipe(line);
    if (isSuccess(head)) return void splice(socket, line);
    // A plain close would look like an empty answer.
    socket.resetAndDestroy();
    line.destroy();
  }
}
