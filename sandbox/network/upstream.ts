// The user's own proxy, by the variables that curl reads.
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { Transform } from "node:stream";
import { type Request, SERVICE_PORTS, type Target, withoutBrackets } from "../../common/hosts.ts";
import { isSuccess, readHead } from "../guest/head.ts";
import { isInRange } from "./addresses.ts";

const PATIENCE_MS = 30_000;

type Env = Record<string, string | undefined>;

function isExempt({ host, port }: Target, noProxy: string): boolean {
  return noProxy
    .toLowerCase()
    .split(/[\s,]+/)
    .some((entry) => {
      if (entry === "*" || isInRange(withoutBrackets(host), entry)) return true;
      const [, name, only = port] = /^(?:\*?\.)?(.+?)\.?(?::(\d+))?$/.exec(entry) ?? [];
      return !!name && Number(only) === port && (host === name || host.endsWith(`.${name}`));
    });
}

export function proxyFor(target: Target & { forward?: string }, env: Env = process.env): URL | undefined {
  const read = (name: string) => env[name] || env[name.toUpperCase()];
  // The user's own database and ssh clients do not use a web proxy either.
  if (SERVICE_PORTS.includes(target.port) || isExempt(target, read("no_proxy") ?? "")) return;
  const variable = [target.forward || target.port === 80 ? "http_proxy" : "https_proxy", "all_proxy"].find(read);
  const address = variable && read(variable);
  if (!address) return;
  const proxy = URL.parse(address.includes("://") ? address : `http://${address}`);
  // The value may hold a password, so it is not shown.
  if (!proxy || !/^https?:$/.test(proxy.protocol))
    throw new Error(`the user's ${variable} is not an http:// or https:// proxy, and glovebox can use no other kind`);
  return proxy;
}

/** Passes on a request's body, and drops what follows: that could be a request for a host that nobody allowed. */
export function firstBytes(count: number): Transform {
  let left = count;
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const part = chunk.subarray(0, left);
      left -= part.length;
      done(null, part.length ? part : undefined);
    },
  });
}

function authorization({ username, password }: URL): string {
  if (!username && !password) return "";
  const credentials = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64");
  return `Proxy-Authorization: Basic ${credentials}\r\n`;
}

async function connectTo(proxy: URL): Promise<Socket> {
  const secure = proxy.protocol === "https:";
  const host = withoutBrackets(proxy.hostname);
  const options = { host, port: Number(proxy.port || (secure ? 443 : 80)), allowHalfOpen: true, noDelay: true };
  const socket = secure
    ? (await import("node:tls")).connect({ ...options, servername: isIP(host) ? undefined : host })
    : connect(options);
  try {
    await once(socket, secure ? "secureConnect" : "connect", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return socket;
  } catch (error) {
    socket.destroy();
    throw new Error(`the user's proxy cannot be reached (${(error as NodeJS.ErrnoException).code})`);
  }
}

/** Sends the head of a plain HTTP request. Many proxies open tunnels only to port 443. */
export async function forwardThrough(proxy: URL, { host, port, forward = "" }: Request): Promise<Socket> {
  const socket = await connectTo(proxy);
  const origin = `http://${host}${port === 80 ? "" : `:${port}`}`;
  socket.write(forward.replace(" ", ` ${origin}`).replace("\r\n", `\r\n${authorization(proxy)}`), "latin1");
  return socket;
}

export async function tunnelThrough(proxy: URL, { host, port }: Target): Promise<Socket> {
  const socket = (await connectTo(proxy)).on("error", () => {});
  socket.write(`CONNECT ${host}:${port} HTTP/1.1\r\nHost: ${host}:${port}\r\n${authorization(proxy)}\r\n`);
  const timer = setTimeout(() => socket.destroy(), PATIENCE_MS);
  const head = await readHead(socket);
  clearTimeout(timer);
  if (isSuccess(head)) return socket;
  socket.destroy();
  const status = /^HTTP\/\S+ (\d{3})/.exec(head ?? "")?.[1];
  throw new Error(`the user's proxy ${status ? `answered with status ${status}` : "did not answer"}`);
}
