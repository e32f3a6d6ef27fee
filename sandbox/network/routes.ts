// Tells the guest what it needs to lead every program to the gate: the grants, and whom the user trusts.
import { isLoopback, parseGrant, type Target } from "../../common/hosts.ts";
import type { Guest } from "../guest-client.ts";
import { usersAuthorities } from "./authorities.ts";

export class Routes {
  #guest?: Guest;

  constructor(
    private readonly grants: string[],
    /** The sandbox's own servers are to have these ports. */
    private readonly published: number[],
  ) {}

  /** Sets up a new guest. */
  async attach(guest: Guest): Promise<void> {
    this.#guest = guest;
    await this.update(await usersAuthorities());
  }

  /** The granted ports of the user's own loopback, which answer on the sandbox's localhost. */
  get loopback(): Target[] {
    return this.grants.flatMap((grant) => {
      const { host = "", port } = parseGrant(grant) ?? {};
      return port && isLoopback(host) && !this.published.includes(port) ? { host, port } : [];
    });
  }

  /** Returns the ports of the user's that have begun to answer on the sandbox's localhost. */
  async update(certificates: string[] = []): Promise<number[]> {
    const { grants, loopback } = this;
    // A guest that was lost is noticed, and replaced, by the next command.
    return (await this.#guest?.call("network", { grants, loopback, certificates }).catch(() => {})) ?? [];
  }
}
