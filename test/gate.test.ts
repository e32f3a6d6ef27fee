// The gate without Docker. Names are resolved from a table, and every connection goes to a server that the test started.
import { expect, spyOn, test } from "bun:test";
import { once } from "node:events";
import { createServer } from "node:net";
import * as fc from "fast-check";
import { parseRequest } from "../common/hosts.ts";
import { Channel } from "../sandbox/guest/channel.ts";
import { replyTo } from "../sandbox/guest/dns.ts";
import { isPrivateName } from "../sandbox/network/addresses.ts";
import { Gate } from "../sandbox/network/gate.ts";
import { Permissions } from "../sandbox/network/permissions.ts";
import { proxyFor } from "../sandbox/network/upstream.ts";
import { later } from "./world.ts";

const runs = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.FUZZ ?? 2000) };

/** Records what it is sent, and answers the first bytes of each connection. */
async function recorder(answer) {
  const heard = { text: "" };
  const server = createServer((socket) => {
    socket.on("error", () => {}).once("data", () => setTimeout(() => socket.end(answer), 30));
    socket.on("data", (chunk) => {
      heard.text += chunk;
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  later(() => server.close());
  return Object.assign(heard, { port: server.address().port });
}

function gateWith({ hosts = [], network = false, names = {}, ask = async () => undefined, env = {} }) {
  const before = { ...process.env };
  Object.assign(process.env, { http_proxy: "", https_proxy: "", no_proxy: "none.test" }, env);
  later(() => {
    for (const name of ["http_proxy", "https_proxy", "no_proxy"]) process.env[name] = before[name] ?? "";
  });
  const [notes, notices] = [[], []];
  const tell = (note, notice) => notes.push(note) && notices.push(notice);
  const lookUp = async (name) => {
    const address = { localhost: "127.0.0.1", ...names }[name];
    if (!address) throw new Error("ENOTFOUND");
    return [{ address, family: 4 }];
  };
  const grants = { hosts, network, remember: (host) => hosts.push(host) };
  const gate = new Gate(grants, ask, tell, [], lookUp);
  gate.during(new AbortController().signal);
  const inside = new Channel(2, (frame) => queueMicrotask(() => outside.feed(frame)), undefined);
  const outside = new Channel(
    1,
    (frame) => queueMicrotask(() => inside.feed(frame)),
    (_name, _args, line) => gate.serve(line),
  );
  const open = (text) => {
    const line = inside.open("proxy");
    line.write(text);
    return line;
  };
  const send = (text) =>
    new Promise((resolve) => {
      const chunks = [];
      const line = open(text).on("data", (chunk) => chunks.push(chunk));
      line.on("end", () => line.end() && resolve(chunks.join("")));
    });
  return { gate, notes, notices, open, send };
}

const get = (host) => `GET http://${host}/a HTTP/1.1\r\n\r\n`;
const tunnel = (target) => `CONNECT ${target} HTTP/1.1\r\n\r\n`;
const OK = "HTTP/1.1 200 OK\r\n\r\nhello";

test("the gate counts connections and bytes for each host", async () => {
  const site = await recorder("12345");
  const { gate, send } = gateWith({ hosts: [`localhost:${site.port}`] });
  for (const _ of [1, 2]) await send(`${tunnel(`localhost:${site.port}`)}abc`);
  await send(get("no.test"));
  expect(gate.traffic.list()).toEqual([
    { host: "localhost", port: site.port, reached: 2, refused: 0, failed: 0, sent: 6, received: 10 },
    { host: "no.test", port: 80, reached: 0, refused: 1, failed: 0, sent: 0, received: 0 },
  ]);
});

test.each([
  ["came back by itself is not told to run again, and its request is sent once", 1, []],
  ["gave up is told to run again, and its request is not sent", 0, [expect.stringContaining("run it again")]],
])("a client that %s", async (_, retries, expected) => {
  const site = await recorder(OK);
  const answer = Promise.withResolvers();
  const { gate, notes, open, send } = gateWith({ ask: () => answer.promise });
  open(get(`localhost:${site.port}`)).end();
  const retried = retries && send(get(`localhost:${site.port}`));
  await Bun.sleep(100);
  answer.resolve({ choice: "yes" });
  await gate.settled();
  await retried;
  expect([notes, site.text.split("GET").length - 1]).toEqual([expected, retries]);
});

test("one question covers a package manager's usual hosts, and no others", async () => {
  const [asked, hosts] = [[], []];
  const ask = async ({ grant }) => asked.push(grant) && { choice: "yes" };
  const permissions = new Permissions({ hosts, remember: (host) => hosts.push(host) }, ask, async () => {});
  permissions.during(new AbortController().signal);
  for (const host of ["pypi.org", "files.pythonhosted.org", "upload.pypi.org"])
    await permissions.require({ host, port: 443 }, "public");
  expect(asked).toEqual(["pypi.org and files.pythonhosted.org", "upload.pypi.org"]);
});

test.each([
  ["p%40ss", "p@ss"],
  ["100%sure", "100%sure"],
])("a tunnel goes through the user's proxy, with their password %s", async (written, password) => {
  const proxy = await recorder(OK);
  const env = { https_proxy: `http://me:${written}@127.0.0.1:${proxy.port}` };
  const { send } = gateWith({ hosts: ["a.test"], env });
  expect(await send(tunnel("a.test:443"))).toBe("HTTP/1.1 200 Connection established\r\n\r\nhello");
  expect(proxy.text).toBe(
    `CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\nProxy-Authorization: Basic ${btoa(`me:${password}`)}\r\n\r\n`,
  );
});

test("the user's proxy gets one plain request, and nothing that follows it", async () => {
  const proxy = await recorder(OK);
  const { send } = gateWith({ hosts: ["a.test"], env: { http_proxy: `127.0.0.1:${proxy.port}` } });
  expect(await send(`POST http://a.test/a HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi${get("b.test")}`)).toBe(OK);
  expect(proxy.text).toBe(
    "POST http://a.test/a HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi",
  );
});

test("a header that the user's proxy could read as a second request is refused", () => {
  expect(parseRequest("GET http://a.test/ HTTP/1.1\r\nA: b\n\nGET http://b.test/ HTTP/1.1")).toBeUndefined();
});

test("a server that does not answer is said not to", async () => {
  const site = await recorder(OK);
  const timeout = spyOn(AbortSignal, "timeout").mockReturnValue(AbortSignal.abort());
  later(() => timeout.mockRestore());
  const { send, notes } = gateWith({ hosts: [`localhost:${site.port}`] });
  await send(tunnel(`localhost:${site.port}`));
  expect(notes).toEqual([`The connection to localhost:${site.port} failed: no answer came in 20 s`]);
});

test("a refusal by the user's proxy is named", async () => {
  const proxy = await recorder("HTTP/1.1 407 Who\r\n\r\n");
  const { send, notes, notices } = gateWith({ hosts: ["a.test"], env: { https_proxy: `127.0.0.1:${proxy.port}` } });
  expect(await send(tunnel("a.test:443"))).toStartWith("HTTP/1.1 502");
  expect(notes).toEqual(["The connection to a.test:443 failed: the user's proxy answered with status 407"]);
  expect(notices).toEqual(["The connection to a.test:443 failed: your proxy answered with status 407"]);
});

test("the user's proxy is no way to a private address, or to a name that cannot be checked", async () => {
  const [proxy, site] = [await recorder(OK), await recorder(OK)];
  const env = { https_proxy: `127.0.0.1:${proxy.port}` };
  const { send } = gateWith({ network: true, hosts: ["wiki.test"], names: { "wiki.test": "127.0.0.1" }, env });
  for (const host of ["wiki.test", "127.0.0.1", "unknown.test"])
    expect(await send(tunnel(`${host}:${site.port}`))).toStartWith("HTTP/1.1 403");
  expect(proxy.text + site.text).toBe("");
});

test("a name that no public DNS serves is private", () => {
  expect(["db", "a.internal", "nas.local", "example.com", "::1"].filter(isPrivateName)).toEqual([
    "db",
    "a.internal",
    "nas.local",
  ]);
});

test.each([
  ["a.example.com", 443, "example.com", false],
  ["example.com", 443, "x, .example.com", false],
  ["badexample.com", 443, "example.com", true],
  ["example.com", 443, "example.com:8443", true],
  ["198.51.100.7", 443, "198.51.100.0/24", false],
  ["[2001:db8::1]", 443, "2001:db8::1", false],
  ["example.com", 443, "*", false],
  ["example.com", 5432, "", false],
  ["example.com", 80, "", false],
])("%s:%d with NO_PROXY=%s goes through HTTPS_PROXY: %p", (host, port, NO_PROXY, expected) => {
  expect(!!proxyFor({ host, port }, { HTTPS_PROXY: "proxy.test:3128", NO_PROXY })).toBe(expected);
});

test("a SOCKS proxy is neither used nor gone around", () => {
  expect(() => proxyFor({ host: "a.test", port: 443 }, { ALL_PROXY: "socks5://p.test" })).toThrow("all_proxy is not");
});

test("a SOCKS proxy does not keep a granted name from its private address", async () => {
  const site = await recorder("hello");
  const [wiki, env] = [`wiki.test:${site.port}`, { https_proxy: "socks5://p.test" }];
  const { send, notes } = gateWith({ hosts: [wiki, "a.test"], names: { "wiki.test": "127.0.0.1" }, env });
  expect(await send(`${tunnel(wiki)}hi`)).toEndWith("hello");
  expect(await send(tunnel("a.test:443"))).toStartWith("HTTP/1.1 502");
  expect(notes).toEqual([expect.stringContaining("https_proxy is not")]);
});

const query = (labels, type) =>
  Buffer.from([
    1,
    2,
    1,
    0,
    0,
    1,
    0,
    0,
    0,
    0,
    0,
    0,
    ...labels.flatMap((l) => [l.length, ...Buffer.from(l)]),
    0,
    0,
    type,
    0,
    1,
  ]);

test("the name server gives a name's address, no IPv6 address, and no false word on other records", () => {
  const ask = (labels, type) => replyTo(query(labels, type), (name) => (name === "a.test" ? "127.77.0.9" : undefined));
  expect(ask(["A", "test"], 1).toHex()).toBe(
    "010281800001000100000000" + "0141047465737400" + "00010001" + "c00c000100010000000000047f4d0009",
  );
  const codeAndAnswers = (reply) => [reply[3] & 15, reply[7]];
  const replies = [ask(["a", "test"], 28), ask(["b"], 1), ask(["a.test"], 1), ask(["a", "test"], 33)];
  expect(replies.map(codeAndAnswers)).toEqual([
    [0, 0],
    [3, 0],
    [3, 0],
    [4, 0],
  ]);
});

test("any bytes get a short reply or none, and only a plain host name is looked up", () => {
  const valid = fc.array(fc.oneof(fc.stringMatching(/^[\w-]{1,70}$/), fc.string()), { maxLength: 6 });
  const damaged = fc
    .tuple(valid, fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 }), fc.option(fc.nat(40), { freq: 2 }))
    .map(([labels, flips, cut]) => {
      const bytes = query(labels, 1);
      for (const [at, value] of flips) bytes[at % bytes.length] = value;
      return bytes.subarray(0, cut ?? undefined);
    });
  let answered = 0;
  const check = (bytes) => {
    const reply = replyTo(Buffer.from(bytes), (name) => {
      expect(name).toMatch(/^(?=.{1,253}$)[a-z\d_-]{1,63}(\.[a-z\d_-]{1,63})*$/);
      answered++;
      return "127.77.0.1";
    });
    if (!reply) return;
    expect([reply[0], reply[1], reply[2] >> 7]).toEqual([bytes[0], bytes[1], 1]);
    expect(reply.length).toBeLessThanOrEqual(Math.min(512, bytes.length + 16));
    expect(replyTo(reply, () => "127.77.0.1")).toBeUndefined();
  };
  fc.assert(fc.property(fc.oneof(damaged, fc.uint8Array({ maxLength: 300 })), check), runs);
  expect(answered).toBeGreaterThan(0);
});
