// Every connection here goes to a loopback server that the test started.
import { expect, test } from "bun:test";
import { FULL, serve, until, world } from "./world.ts";

function site(options) {
  const hits = [];
  const server = serve(
    async (request) => hits.push(request) && new Response(`hello ${await request.text()}\n`),
    options,
  );
  return { hits, host: `host.docker.internal:${server.port}` };
}

test("a connection is held while the user thinks, and the command's clock stands still", async () => {
  const [w, yes, no] = [world(), site(), site()];
  const screen = w.tty(
    [`$ curl -sS -d x ${yes.host}/ ${yes.host}/again`, `$ curl -sSf ${no.host}; curl -sSf ${no.host}`],
    ["--timeout", "1.5", "go"],
  );
  await screen.see("`curl -sS -d x");
  await screen.see(`Allow ${yes.host}?`);
  await Bun.sleep(2000);
  expect(yes.hits).toEqual([]);
  screen.type("y");
  await screen.see(`Allow ${no.host}?`, "\r");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.results[0]).toMatch(
    /^hello x\nhello x\n\[exit status 0\]\n\[glovebox: localhost:\d+ now leads to the user's own server[^\n]*$/,
  );
  expect(screen.endpoint.results[1]).toContain("the user said no. Do without it.");
  expect(screen.text).toContain(`The connection to ${no.host} was refused: you said no`);
  expect(screen.text).not.toMatch(/the user|Do without/);
  expect([no.hits.length, screen.text.match(/Allow /g).length]).toEqual([0, 2]);
});

test("a yes holds for its conversation, and for no other", async () => {
  const [w, { host }] = [world(), site()];
  const screen = w.tty([`$ curl -sS ${host}`], ["go"]);
  await screen.see("Allow ", "y");
  await screen.exit();
  expect((await w.run([`$ curl -sS ${host}`], ["--continue"])).results.at(-1)).toStartWith("hello");
  expect((await w.run([`$ curl -sS ${host}`])).results[0]).toContain(`--allow-host ${host}`);
});

test("'always' outlives the conversation", async () => {
  const [w, { host }] = [world(), site()];
  const screen = w.tty([`$ curl -sS ${host}`], ["go"]);
  await screen.see("Allow ", "a");
  await screen.see("Always, in every project?", "y");
  await screen.exit();
  expect((await w.run([`$ curl -sS ${host}`])).results[0]).toStartWith("hello");
});

test.if(FULL)("a client that gave up before the yes is told to try again", async () => {
  const screen = world().tty([`$ curl -sS -m 0.3 ${site().host}`], ["go"]);
  await screen.see("Allow ");
  await Bun.sleep(1000);
  screen.type("y");
  await screen.exit();
  expect(screen.endpoint.results[0]).toContain("run it again");
});

test("--yes, --allow-network and a bare host name do not open the user's own machine", async () => {
  const { host, hits } = site();
  const port = host.split(":")[1];
  const spellings = [host, `127.0.0.1:${port}`, `localhost:${port}`, `0x7f.1:${port}`].map(
    (where) => `curl -sf --noproxy '' http://${where}/`,
  );
  const { results } = await world().run(
    [{ run: spellings }],
    ["--yes", "--allow-network", "--allow-host", "host.docker.internal"],
  );
  expect(results).toEqual(Array(4).fill(expect.stringContaining("was refused")));
  expect(hits).toEqual([]);
});

test("curl to a closed port of localhost gets the hint about the user's own servers", async () => {
  const { results } = await world().run(["$ curl -sS localhost:7001"]);
  expect(results[0]).toContain("localhost is the sandbox's own");
});

test.if(FULL)("a port that the gate does not listen on gets a reason", async () => {
  const { results } = await world().run([`$ node -e 'net.connect(7001, "db.example.test")'`]);
  expect(results[0]).toContain("`curl HOST:PORT` asks the user");
});

test.each(["localhost", "$HOSTNAME"])("the sandbox's own server at %s needs no question", async (host) => {
  const { results } = await world().run([
    `$ python3 -m http.server 8000 2>/dev/null & curl -sSI --retry 9 --retry-connrefused --retry-delay 1 ${host}:8000 | head -1`,
  ]);
  expect(results[0]).toContain("200 OK");
});

test("curl, git over HTTPS, apt, pip and npm work through the gate", async () => {
  const [w, mirror] = [
    world(),
    world({
      "npm/package/package.json": '{"name":"tiny","version":"1.0.0"}',
      "npm/package/index.js": "console.log('from npm')",
    }),
  ];
  const info = "tiny-1.0.dist-info";
  mirror.write("wheel/tiny.py", "print('from pip')");
  mirror.write(`wheel/${info}/METADATA`, "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n");
  mirror.write(`wheel/${info}/WHEEL`, "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
  mirror.write(`wheel/${info}/RECORD`, "");
  mirror.write(
    "deb/DEBIAN/control",
    "Package: tiny\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: tiny\n",
  );
  mirror.write("deb/usr/share/tiny", "from apt\n");
  mirror.sh(`openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=DNS:host.docker.internal 2>/dev/null
    git init -q src; git -C src commit -qm 'from git' --allow-empty; git clone -q --bare src repo; git -C repo update-server-info
    tar czf tiny.tgz -C npm package; (cd wheel; python3 -m zipfile -c ../tiny-1.0-py3-none-any.whl *)
    dpkg-deb -b deb tiny.deb; { cat deb/DEBIAN/control; echo "Filename: tiny.deb"; echo "Size: $(wc -c <tiny.deb)"; echo "SHA256: $(sha256sum <tiny.deb | cut -c-64)"; } >Packages`);
  w.write("cert", mirror.read("cert"));
  const files = ({ url }) => {
    const path = new URL(url).pathname.slice(1);
    return mirror.has(path) ? new Response(Bun.file(mirror.at(path))) : new Response("", { status: 404 });
  };
  const hosts = [serve(files, { tls: { key: mirror.read("key"), cert: mirror.read("cert") } }), serve(files)].map(
    ({ port }) => `host.docker.internal:${port}`,
  );
  const run = [
    `export C=$PWD/cert U=https://${hosts[0]}; cd /tmp; curl -sS --cacert $C $U/deb/usr/share/tiny`,
    "GIT_SSL_CAINFO=$C git clone -q $U/repo && git -C repo log --format=%s",
    `rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://${hosts[1]} ./' >/etc/apt/sources.list; (apt-get update && apt-get install tiny) >log 2>&1 && cat /usr/share/tiny || cat log`,
    "pip install -q --cert $C --no-index $U/tiny-1.0-py3-none-any.whl && python3 -m tiny",
    "npm install --silent --no-audit --cafile $C $U/tiny.tgz && node -e 'require(\"tiny\")'",
  ];
  const { results } = await w.run(
    [{ run }],
    hosts.flatMap((host) => ["--allow-host", host]),
  );
  expect(results).toEqual(["apt", "git", "apt", "pip", "npm"].map((tool) => `from ${tool}\n[exit status 0]`));
});

test.if(FULL)("a large download passes whole, also to a slow reader", async () => {
  const bytes = Buffer.alloc(60e6, crypto.randomUUID());
  const host = `host.docker.internal:${serve(() => new Response(bytes)).port}`;
  const { results } = await world().run(
    [`$ curl -sS ${host} | (sleep 1; sha256sum)`, `$ curl -s ${host} | head -c 1 | wc -c`],
    ["--allow-host", host],
  );
  expect(results).toEqual([`${Bun.SHA256.hash(bytes, "hex")}  -\n[exit status 0]`, "1\n[exit status 0]"]);
});

test.if(FULL)(
  "a server in the sandbox is offered on loopback, WebSockets included, and a taken port gets another",
  async () => {
    const { port } = serve(() => new Response("the user's own"));
    const app = `Bun.serve({ port: ${port}, fetch: (r, s) => s.upgrade(r) ? undefined : new Response('sandboxed'), websocket: { message: (ws, m) => ws.send('echo ' + m) } })`;
    const screen = world().tty([`$ bun -e "${app}" & until curl -s localhost:${port}; do sleep .1; done`], []);
    await screen.task("serve");
    await screen.see(`Publish port ${port}`, "y");
    await screen.task("/jobs");
    await screen.see(`port ${port}  http`);
    const address = /is at http:\/\/(\S+)/.exec(screen.text)[1];
    expect(address).not.toEndWith(`:${port}`);
    expect(await (await fetch(`http://${address}`)).text()).toBe("sandboxed");
    const socket = new WebSocket(`ws://${address}`);
    socket.onopen = () => socket.send("hi");
    expect((await new Promise((resolve) => socket.addEventListener("message", resolve))).data).toBe("echo hi");
    await screen.task("/jobs stop");
    await screen.see("Nothing runs");
    await until(() => socket.readyState === WebSocket.CLOSED);
    await screen.task("/exit");
    expect(await screen.exit()).toBe(0);
  },
);

test.if(FULL)("--publish grants a port ahead", async () => {
  const spare = serve(() => new Response(""));
  const { port } = spare;
  await spare.stop();
  const start = `$ python3 -m http.server ${port} 2>/dev/null & until curl -s localhost:${port}/a; do sleep .1; done`;
  const ran = await world({ a: "served" }).run(
    [start, async () => (await fetch(`http://127.0.0.1:${port}/a`)).text()],
    ["--publish", `${port}`],
  );
  expect(ran.stdout).toBe("served\n");
});
