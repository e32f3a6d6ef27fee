// Reaches an engine through the user's own ssh, so that their keys, settings and known hosts all apply.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { Agent } from "node:http";
import { Duplex } from "node:stream";
import { withoutBrackets } from "../common/hosts.ts";

/** sshd drops new connections at random while more than ten are logging in (MaxStartups). */
const DROPPED = /kex_exchange_identification/;
const RETRIES = 6;

/** One connection to the engine, which http.Agent can take for a socket. */
class Tunnel extends Duplex {
  #ssh: ChildProcessWithoutNullStreams;
  /** What has been written, until an answer shows that the login worked. */
  #unanswered?: Buffer[] = [];

  constructor(private readonly args: string[]) {
    super();
    this.#ssh = this.#logIn(0);
  }

  #logIn(retries: number): ChildProcessWithoutNullStreams {
    // In a group of its own, Ctrl-C at the terminal does not reach it.
    const ssh = spawn("ssh", this.args, { detached: true });
    let said = "";
    ssh.stdin.on("error", () => {});
    for (const chunk of this.#unanswered ?? []) ssh.stdin.write(chunk);
    ssh.stdout.on("data", (chunk) => {
      this.#unanswered = undefined;
      if (!this.push(chunk)) ssh.stdout.pause();
    });
    ssh.stderr.on("data", (chunk) => {
      said = `${said}${chunk}`.slice(-500);
    });
    ssh.on("error", (error) => this.destroy(error));
    ssh.on("close", async (status) => {
      if (!status) return this.push(null);
      if (!DROPPED.test(said) || retries === RETRIES) return this.destroy(new Error(said.trim().split("\n").at(-1)));
      await Bun.sleep(250 * 2 ** retries * (0.5 + Math.random()));
      if (!this.destroyed) this.#ssh = this.#logIn(retries + 1);
    });
    return ssh;
  }

  override _read(): void {
    this.#ssh.stdout.resume();
  }

  override _write(chunk: Buffer, _: BufferEncoding, done: () => void): void {
    this.#unanswered?.push(chunk);
    // A failure is reported when ssh exits.
    this.#ssh.stdin.write(chunk, () => done());
  }

  override _final(done: () => void): void {
    this.#ssh.stdin.end(done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#ssh.kill();
    done(error);
  }

  setKeepAlive = (): this => this;
  setNoDelay = (): this => this;
  setTimeout = (): this => this;
  ref = (): this => this;
  unref = (): this => this;
}

export function sshAgent({ username, hostname, port, pathname }: URL): Agent {
  const login = [...(username ? ["-l", decodeURIComponent(username)] : []), ...(port ? ["-p", port] : [])];
  const socket = /^\/[\w./-]+$/.test(pathname) ? [`--host=unix://${pathname}`] : [];
  const command = ["docker", ...socket, "system", "dial-stdio"];
  const args = ["-T", "-o", "BatchMode=yes", ...login, "--", withoutBrackets(hostname), ...command];
  // A login costs far more than a request, so requests take turns. A copy between containers needs two at once.
  const agent = new Agent({ keepAlive: true, maxSockets: 2 });
  agent.createConnection = () => new Tunnel(args);
  return agent;
}
