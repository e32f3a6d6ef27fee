// Host names, grants and proxy requests, as pure functions.

export interface Target {
  host: string;
  port: number;
}

export interface Request extends Target {
  /** For plain HTTP, the head to send on. It asks the server to close, as the next request may be for another. */
  forward?: string;
  /** For plain HTTP, how many bytes of the request follow the head, if the head says. */
  length?: number;
}

export const WEB_PORTS = [80, 443];
/** ssh, mail, SQL Server, Oracle, MySQL, Postgres, AMQP, Redis, Kafka, git and MongoDB. */
export const SERVICE_PORTS = [22, 465, 587, 993, 1433, 1521, 3306, 5432, 5672, 6379, 9092, 9418, 27_017];
export const USERS_LOOPBACK = "host.docker.internal";

export const isLoopback = (host: string): boolean => [USERS_LOOPBACK, "localhost", "127.0.0.1", "[::1]"].includes(host);
export const withoutBrackets = (host: string): string => host.replace(/^\[|\]$/g, "");

/** One spelling for each host: lower case, punycode, and every form of an IP address made plain. */
function canonical(host: string): string | undefined {
  const name = /[/?#@\\\s]/.test(host) ? undefined : URL.parse(`http://${host}`)?.hostname.replace(/\.$/, "");
  return name && /^([\w-]+(\.[\w-]+)*|\[[\da-f:]+\])$/.test(name) && name.length < 254 ? name : undefined;
}

/** HOST or HOST:PORT, where HOST may start with "*.". */
export function parseGrant(text: string): { host: string; port?: number } | undefined {
  const [, star = "", name = "", port] = /^(\*\.)?(\[.*\]|[^:]*)(?::(\d{1,5}))?$/.exec(text) ?? [];
  const host = canonical(name);
  if (host && (!port || (Number(port) > 0 && Number(port) < 65_536)))
    return { host: star + host, port: port ? Number(port) : undefined };
}

/** A private address needs a grant that names exactly its host and port. */
export function isGranted(grants: string[], { host, port }: Target, isPrivate: boolean): boolean {
  return grants.map(parseGrant).some((grant) => {
    if (isPrivate || !grant) return grant?.host === host && grant.port === port;
    return (
      (grant.port ?? port) === port &&
      (grant.host === host || (grant.host.startsWith("*.") && host.endsWith(grant.host.slice(1))))
    );
  });
}

/** The ports that grants name for this host. */
export const grantedPorts = (grants: string[], host: string): number[] =>
  grants.flatMap((grant) => {
    const port = parseGrant(grant)?.port;
    return port && isGranted([grant], { host, port }, false) ? port : [];
  });

/** A looser header could be read by the user's proxy as the start of a second request. */
const HEADER = /^[\w!#$%&'*+.^`|~-]+:[^\r\n\0]*$/;

function bodyLength(headers: string[]): number | undefined {
  const [only, another] = headers.filter((header) => /^(content-length|transfer-encoding|upgrade):/i.test(header));
  if (!only) return 0;
  const digits = /^content-length:[ \t]*(\d{1,15})[ \t]*$/i.exec(only)?.[1];
  return digits && !another ? Number(digits) : undefined;
}

export function parseRequest(head: string): Request | undefined {
  const [first = "", ...headers] = head.split("\r\n");
  const [, method, uri = "", version] = /^([A-Z-]+) (\S+) (HTTP\/1\.[01])$/.exec(first) ?? [];
  const [, authority = "", path = ""] =
    method === "CONNECT" ? [uri, uri] : (/^http:\/\/(?:[^/?#@]*@)?([^/?#]*)(.*)$/i.exec(uri) ?? []);
  const target = authority.startsWith("*") ? undefined : parseGrant(authority);
  if (!target || !headers.every((header) => HEADER.test(header))) return;
  if (method === "CONNECT") return target.port ? { host: target.host, port: target.port } : undefined;
  const upgrade = headers.some((header) => /^upgrade:/i.test(header));
  const kept = headers.filter((header) => !/^(proxy-[\w-]+|connection|keep-alive|host):/i.test(header));
  const lines = [
    `${method} ${path.startsWith("/") ? "" : "/"}${path} ${version}`,
    `Host: ${authority}`,
    ...kept,
    `Connection: ${upgrade ? "Upgrade" : "close"}`,
  ];
  return {
    host: target.host,
    port: target.port ?? 80,
    forward: `${lines.join("\r\n")}\r\n\r\n`,
    length: bodyLength(kept),
  };
}
