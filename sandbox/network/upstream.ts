// Opens a connection that the gate has admitted: directly, or through the user's proxy.
import type { LookupAddress } from "node:dns";
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { unescape as percentDecoded } from "node:querystring";
import { type Readable, Transform } from "node:stream";
import { messageOf } from "../../common/errors.ts";
import { type Request, SERVICE_PORTS, type Target, withoutBrackets } from "../../common/hosts.ts";
import { isSuccess, readHead } from "../guest/head.ts";
import { isInRange } from "./addresses.ts";

const PATIENCE_SECONDS = { connect: 20, tunnel: 30 };

/** The user's proxy, or else the addresses to connect to. */
export type Route = URL | LookupAddress[];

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

/** By the variables that curl reads. */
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
function firstBytes(count: number): Transform {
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
  const credentials = Buffer.from(percentDecoded(`${username}:${password}`)).toString("base64");
  return `Proxy-Authorization: Basic ${credentials}\r\n`;
}

async function connected(socket: Socket, event = "connect"): Promise<Socket> {
  const signal = AbortSignal.timeout(PATIENCE_SECONDS.connect * 1000);
  try {
    await once(socket, event, { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    if (signal.aborted) throw new Error(`no answer came in ${PATIENCE_SECONDS.connect} s`);
    throw error instanceof AggregateError ? error.errors[0] : error;
  }
}

/** Tries each address in turn. The name is a placeholder: nothing is looked up a second time. */
function dial(addresses: LookupAddress[], port: number): Promise<Socket> {
  const socket = connect({
    host: "checked.invalid",
    lookup: (_host, _options, found) => found(null, addresses),
    port,
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: 3000,
    allowHalfOpen: true,
    noDelay: true,
  });
  return connected(socket);
}

async function connectTo(proxy: URL): Promise<Socket> {
  const secure = proxy.protocol === "https:";
  const host = withoutBrackets(proxy.hostname);
  const options = { host, port: Number(proxy.port || (secure ? 443 : 80)), allowHalfOpen: true, noDelay: true };
  const socket = secure
    ? (await import("node:tls")).connect({ ...options, servername: isIP(host) ? undefined : host })
    : connect(options);
  return connected(socket, secure ? "secureConnect" : "connect").catch((error) => {
    // An error's own text may name the proxy, of which the model need know nothing.
    throw new Error(`the user's proxy cannot be reached (${error.code ?? messageOf(error)})`);
  });
}

/** Sends the head of a plain HTTP request. Many proxies open tunnels only to port 443. */
async function forwardThrough(proxy: URL, { host, port, forward = "" }: Request): Promise<Socket> {
  const socket = await connectTo(proxy);
  const origin = `http://${host}${port === 80 ? "" : `:${port}`}`;
  socket.write(forward.replace(" ", ` ${origin}`).replace("\r\n", `\r\n${authorization(proxy)}`), "latin1");
  return socket;
}

async function tunnelThrough(proxy: URL, { host, port }: Target): Promise<Socket> {
  const socket = (await connectTo(proxy)).on("error", () => {});
  socket.write(`CONNECT ${host}:${port} HTTP/1.1\r\nHost: ${host}:${port}\r\n${authorization(proxy)}\r\n`);
  const timer = setTimeout(() => socket.destroy(), PATIENCE_SECONDS.tunnel * 1000);
  const head = await readHead(socket);
  clearTimeout(timer);
  if (isSuccess(head)) return socket;
  socket.destroy();
  const status = /^HTTP\/\S+ (\d{3})/.exec(head ?? "")?.[1];
  throw new Error(`the user's proxy ${status ? `answered with status ${status}` : "did not answer"}`);
}

/** Sends a plain request's head too. `outgoing` is what to send after it, of all that the `client` writes. */
export async function open(
  route: Route,
  request: Request,
  client: Readable,
): Promise<{ socket: Socket; outgoing: Readable }> {
  const { forward, length } = request;
  if (route instanceof URL && forward && length !== undefined)
    return { socket: await forwardThrough(route, request), outgoing: client.pipe(firstBytes(length)) };
  const socket = await (route instanceof URL ? tunnelThrough(route, request) : dial(route, request.port));
  if (forward) socket.write(forward, "latin1");
  return { socket, outgoing: client };
}
