// Offers the sandbox's servers on the user's loopback, through the channel.
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import type { Ask } from "../../common/events.ts";
import { splice } from "../guest/channel.ts";
import type { Guest } from "../guest-client.ts";

export class Ports {
  /** By the port in the sandbox. A port that was declined has no server. */
  readonly #servers = new Map<number, Server | undefined>();

  constructor(
    private readonly guest: () => Guest | undefined,
    private readonly granted: number[],
    private readonly ask: Ask,
    private readonly tell: (note: string, both?: boolean) => void,
  ) {}

  address(port: number): string | undefined {
    const bound = this.#servers.get(port)?.address() as AddressInfo | undefined;
    return bound && `http://127.0.0.1:${bound.port}`;
  }

  async openGranted(): Promise<void> {
    for (const port of this.granted) if (!this.#servers.has(port)) await this.#open(port);
  }

  /** Asks once about each port that is listening, or `again` about those that were declined. */
  async offer(listening: number[], signal?: AbortSignal, again = false): Promise<void> {
    for (const port of listening
      .filter((port) => (again ? !this.#servers.get(port) : !this.#servers.has(port)))
      .slice(0, 5)) {
      this.#servers.set(port, undefined);
      const answer = await this.ask({ kind: "publish", port }, signal);
      if (answer?.choice === "yes") await this.#open(port);
      else
        this.tell(
          `Port ${port} is listening, inside the sandbox only${answer ? "" : ` (the user can pass --publish ${port})`}.`,
        );
    }
  }

  close(): void {
    for (const server of this.#servers.values()) server?.close();
  }

  async #open(port: number): Promise<void> {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
      const line = this.guest()?.open("connect", { port }).line;
      if (line) splice(socket, line);
      else socket.destroy();
    });
    const listen = (wanted: number) => once(server.listen(wanted, "127.0.0.1"), "listening");
    await listen(port).catch(() => listen(0));
    this.#servers.set(port, server);
    this.tell(`The sandbox's port ${port} is at ${this.address(port)} on the user's machine.`, true);
  }
}
