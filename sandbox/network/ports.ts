// Offers the sandbox's servers on the user's loopback, through the channel.
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import type { Ask } from "../../common/events.ts";
import { splice } from "../guest/channel.ts";
import type { Guest } from "../guest-client.ts";

/** The model gets every note. Where the user should know too, they get words of their own. */
export type Tell = (forModel: string, forUser?: string) => void;

export class Ports {
  /** By the port in the sandbox. A port that was declined has no server. */
  readonly #servers = new Map<number, Server | undefined>();

  constructor(
    private readonly guest: () => Guest | undefined,
    private readonly granted: number[],
    private readonly ask: Ask,
    private readonly tell: Tell,
  ) {}

  address(port: number): string | undefined {
    const bound = this.#servers.get(port)?.address() as AddressInfo | undefined;
    return bound && `http://127.0.0.1:${bound.port}`;
  }

  async openGranted(): Promise<void> {
    for (const port of this.granted) if (!this.#servers.has(port)) await this.#open(port);
  }

  /** Ports that were declined will be offered again. */
  forgetDeclined(): void {
    for (const [port, server] of this.#servers) if (!server) this.#servers.delete(port);
  }

  /** Asks once about each port that is listening. */
  async offer(listening: number[], signal?: AbortSignal): Promise<void> {
    for (const port of listening.filter((port) => !this.#servers.has(port)).slice(0, 5)) {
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
    const text = `The sandbox's port ${port} is at ${this.address(port)} outside the sandbox.`;
    this.tell(text, text);
  }
}
