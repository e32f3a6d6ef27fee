// Reaches an engine through the user's own ssh, so that their keys, settings and known hosts all apply.
import { spawn } from "node:child_process";
import { Agent } from "node:http";
import { Duplex } from "node:stream";

export function sshAgent({ username, hostname, port, pathname }: URL): Agent {
  const login = [...(username ? ["-l", decodeURIComponent(username)] : []), ...(port ? ["-p", port] : [])];
  const socket = /^\/[\w./-]+$/.test(pathname) ? [`--host=unix://${pathname}`] : [];
  const args = [
    "-T",
    "-o",
    "BatchMode=yes",
    ...login,
    "--",
    hostname.replace(/^\[|\]$/g, ""),
    "docker",
    ...socket,
    "system",
    "dial-stdio",
  ];
  const agent = new Agent({ keepAlive: true });
  agent.createConnection = () => {
    // In a group of its own, Ctrl-C at the terminal does not reach it.
    const ssh = spawn("ssh", args, { detached: true });
    const stream = new Duplex({
      read: () => ssh.stdout.resume(),
      write: (chunk, _, done) => ssh.stdin.write(chunk, done),
      final: (done) => ssh.stdin.end(done),
      destroy(error, done) {
        ssh.kill();
        done(error);
      },
    });
    let said = "";
    ssh.stdout.on("data", (chunk) => stream.push(chunk) || ssh.stdout.pause());
    ssh.stderr.on("data", (chunk) => {
      said = `${said}${chunk}`.slice(-500);
    });
    ssh.stdin.on("error", () => {});
    ssh.on("error", (error) => stream.destroy(error));
    ssh.on("close", (status) =>
      status ? stream.destroy(new Error(said.trim().split("\n").at(-1))) : stream.push(null),
    );
    const ignored = () => stream;
    return Object.assign(stream, {
      setKeepAlive: ignored,
      setNoDelay: ignored,
      setTimeout: ignored,
      ref: ignored,
      unref: ignored,
    });
  };
  return agent;
}
