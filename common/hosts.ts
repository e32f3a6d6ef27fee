// Host names, grants and proxy requests, as pure functions.

export interface Target {
  host: string;
  port: number;
}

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

export const isWebPort = (port: number): boolean => port === 80 || port === 443;

/** For plain HTTP, `forward` is the head to send on. It asks the server to close, as the next request may be for another. */
export function parseRequest(head: string): (Target & { forward?: string }) | undefined {
  const [first = "", ...headers] = head.split("\r\n");
  const [, method, uri = "", version] = /^([A-Z-]+) (\S+) (HTTP\/1\.[01])$/.exec(first) ?? [];
  const [, authority = "", path = ""] =
    method === "CONNECT" ? [uri, uri] : (/^http:\/\/(?:[^/?#@]*@)?([^/?#]*)(.*)$/i.exec(uri) ?? []);
  const target = authority.startsWith("*") ? undefined : parseGrant(authority);
  if (!target) return;
  if (method === "CONNECT") return target.port ? { host: target.host, port: target.port } : undefined;
  const upgrade = headers.some((header) => /^upgrade:/i.test(header));
  const kept = headers.filter((header) => !/^(proxy-[\w-]+|connection|keep-alive|host):/i.test(header));
  const lines = [
    `${method} ${path.startsWith("/") ? "" : "/"}${path} ${version}`,
    `Host: ${authority}`,
    ...kept,
    `Connection: ${upgrade ? "Upgrade" : "close"}`,
  ];
  return { host: target.host, port: target.port ?? 80, forward: `${lines.join("\r\n")}\r\n\r\n` };
}
