// What the sandbox takes over from the user's machine. Every connection goes to a loopback server that the test started.
import { expect, test } from "bun:test";
import { encodeLogins, loginsFor, proxyArguments } from "../sandbox/build-settings.ts";
import { pipSettings } from "../sandbox/network/registries.ts";
import { timeZone } from "../sandbox/surroundings.ts";
import { FULL, later, ROOT, serve, world } from "./world.ts";

const outputs = ({ results }) => results.map((result) => result.split("\n[exit status")[0]);

test("a refused download fails at once, and leaves its target alone", async () => {
  const url = `host.docker.internal:${serve(() => new Response("new")).port}/data.csv`;
  const w = world({ "data.csv": "old" });
  const run = [
    `curl -so data.csv http://${url}`,
    `curl -so data.csv https://${url}`,
    "curl -so data.csv --noproxy '*' http://files.example.test/",
    `wget -qN http://${url}`,
  ];
  const { results } = await w.run([{ run }], ["--yes", "--timeout", "20"]);
  expect(results).toEqual(run.map(() => expect.stringMatching(/^\[exit status [1-9].*was refused/s)));
  expect(w.tree()).toEqual({ "data.csv": "644 old" });
});

test("programs that ignore the proxy get the same gate, and leave the port free afterwards", async () => {
  const { port } = serve(async (request) => new Response(`got ${(await request.bytes()).length}`));
  const fetchOf = (url) =>
    `env -i "$(command -v node)" -e 'fetch("${url}", {method: "POST", body: "x".repeat(5e6)}).then(r => r.text()).then(console.log, e => console.log("failed"))'`;
  const run = [
    fetchOf(`http://host.docker.internal:${port}`),
    fetchOf("https://api.example.test"),
    `python -c 'import socket; socket.create_server(("", 443)); print("free")'`,
  ];
  const ran = await world().run([{ run }], ["--allow-host", `host.docker.internal:${port}`]);
  expect(outputs(ran)).toEqual(["got 5000000", "failed", "free"]);
  expect(ran.results[1]).toContain("--allow-host api.example.test");
});

test("a granted port of the user's answers on localhost, even to a client that waits to be greeted", async () => {
  const socket = { open: (peer) => void peer.write("hello\n"), data: (peer, bytes) => void peer.end(`echo ${bytes}`) };
  const [granted, other] = [1, 2].map(() => Bun.listen({ hostname: "127.0.0.1", port: 0, socket }));
  later(() => granted.stop(true) ?? other.stop(true));
  const talk = `exec 3<>/dev/tcp/localhost/${granted.port}; head -1 <&3; echo hi >&3; cat <&3; sleep 9 &`;
  const ran = await world().run(
    [{ run: [talk, `nc -z localhost ${other.port} || echo closed`] }],
    ["--allow-host", `host.docker.internal:${granted.port}`],
  );
  expect(outputs(ran)).toEqual(["hello\necho hi", "closed"]);
  expect(ran.requests[0].messages[0].content).toContain(`localhost:${granted.port}`);
  expect(ran.results.join()).not.toContain("is listening");
});

test.if(FULL)("the user's certificate authority is trusted, and its private key stays outside", async () => {
  const w = world();
  w.sh(
    `cd ..; openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=DNS:host.docker.internal 2>/dev/null; cat key cert >both`,
  );
  const { port } = serve(() => new Response("trusted"), { tls: { key: w.read("../key"), cert: w.read("../cert") } });
  const url = `https://host.docker.internal:${port}`;
  const run = [
    `curl -sS ${url}`,
    `wget -qO- ${url}`,
    `node --no-warnings -e 'fetch("${url}").then(r => r.text()).then(console.log)'`,
    `python -c 'import urllib.request as r; print(r.urlopen("${url}").read().decode())'`,
    "grep -rl PRIVATE /etc/ssl/certs/ca-certificates.crt /usr/local/share/ca-certificates | wc -l",
  ];
  const ran = await w.run([{ run }], ["--allow-host", url.slice(8)], { env: { SSL_CERT_FILE: w.at("../both") } });
  expect(outputs(ran)).toEqual([...Array(4).fill("trusted"), "0"]);
});

test.each([
  [".npmrc", "cafile=~/cert"],
  [".npmrc", `cafile=\${HOME}/cert`],
  [".config/pip/pip.conf", "[global]\ncert = ~/cert"],
])("the authority is trusted that %s names with %j", async (file, text) => {
  const w = world({ [`../${file}`]: text });
  w.sh("cd ..; openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test 2>/dev/null");
  const { stdout } = await w.cli("exec", "--", "cat $SSL_CERT_FILE");
  expect(stdout.includes(w.read("../cert"))).toBe(true);
});

test.each([
  "[global]\ntrusted-host = a.test\n    b.test:8080\ntimeout = 5\n",
  "[global]\r\ntrusted-host =\r\n\ta.test\r\n# old.test\r\n\tb.test:8080\r\n",
  "[global]\n  timeout = 5\n  trusted-host = a.test\n    b.test:8080\n  retries = 1\n",
])("a value of pip's goes on over its indented lines: %j", (text) => {
  process.env.PIP_CONFIG_FILE = world({ "pip.conf": text }).at("pip.conf");
  later(() => delete process.env.PIP_CONFIG_FILE);
  expect(pipSettings()["trusted-host"]).toBe("a.test b.test:8080");
});

test.each([
  ["linux", ".config/go/env"],
  ["darwin", "Library/Application Support/go/env"],
])("on %s, Go's settings are read from %s", (platform, file) => {
  const w = world({ [`../${file}`]: "GOPRIVATE=corp.test/*\n" });
  const script = `Object.defineProperty(process, "platform", { value: "${platform}" });
    console.log((await import("${ROOT}/sandbox/network/registries.ts")).registryVariables().GOPRIVATE)`;
  expect(`${Bun.spawnSync([process.execPath, "-e", script], { env: w.env }).stdout}`).toBe("corp.test/*\n");
});

test.if(FULL)("registries and git's mirrors carry over without their credentials", async () => {
  const w = world({
    "../.npmrc":
      "\ufeffregistry = https://npm.test/\r\n@co:registry=https://me:SECRET@co.test/\r\n//npm.test/:_authToken=SECRET\r\n",
    "../.config/pip/pip.conf":
      "[global]\nindex_url = https://me:SE@CRET@pip.test/simple\nextra-index-url =\n  https://a.test/?key=SECRET\n  https://b.test\n",
    "../.cargo/config.toml":
      '[source.crates-io]\nreplace-with = "co"\n[registries.co]\nindex = "sparse+https://c.test/"\ntoken = "SECRET"\n',
  });
  w.sh(`git config --global url.https://SECRET@git.test/.insteadOf git@git.test:
    git config --global url.git@hub.test:.insteadOf https://hub.test/`);
  const run = [
    "npm config get registry; npm config get @co:registry",
    "echo $PIP_INDEX_URL $PIP_EXTRA_INDEX_URL",
    "git ls-remote --get-url git@git.test:a; git ls-remote --get-url https://hub.test/a",
    "cat /.cargo/config.toml",
    "env | cat - $NPM_CONFIG_USERCONFIG | grep -c CRET",
  ];
  expect(outputs(await w.run([{ run }]))).toEqual([
    "https://npm.test/\nhttps://co.test/",
    "https://pip.test/simple https://a.test/ https://b.test",
    "https://git.test/a\nhttps://hub.test/a",
    'source."crates-io".replace-with = "co"\nregistries."co".index = "sparse+https://c.test/"',
    "0",
  ]);
});

test.if(FULL)("npm reads the sandbox's ~/.npmrc when no registry is carried over", async () => {
  const { stdout } = await world().cli("exec", "--", "echo tag=beta >~/.npmrc; npm config get tag");
  expect(stdout).toBe("beta\n");
});

test.if(FULL)("npm reads all of a ~/.npmrc that is shared", async () => {
  const w = world({ "../.npmrc": "registry=https://npm.test/\ntag=beta\n" });
  const { stdout } = await w.cli("exec", "--read", "~/.npmrc", "--unhide", "~/.npmrc", "--", "npm config get tag");
  expect(stdout).toBe("beta\n");
});

test("the image has a compiler and the everyday commands", async () => {
  const run = [
    "cd /tmp; echo 'int main() { return 0; }' >a.cc; make -s a && ./a && echo built",
    "for c in python cmake zip unzip xz 7z file patch wget rsync sqlite3 ssh xxd; do command -v $c >/dev/null || echo $c; done; echo all",
  ];
  expect(outputs(await world().run([{ run }]))).toEqual(["built", "all"]);
});

test("$USER names the account that commands run as", async () => {
  expect((await world().cli("exec", "--", "echo $USER $LOGNAME")).stdout).toBe("root root\n");
});

test("ssh reads its settings from $HOME", async () => {
  const line = "mkdir ~/.ssh; echo 'Port 2222' >~/.ssh/config; ssh -G a.invalid | grep '^port '";
  expect((await world().cli("exec", "--", line)).stdout).toBe("port 2222\n");
});

test("commands run in the user's time zone", async () => {
  const script = ["$ date -d @0 +%H; node -p 'new Date(0).getHours()'"];
  expect(outputs(await world().run(script, [], { env: { TZ: "Asia/Tokyo" } }))).toEqual(["09\n9"]);
});

test("a time zone is read from a name, a rule or a link", () => {
  const w = world({ "zoneinfo/America/Argentina/Salta": "" });
  w.sh("ln -s zoneinfo/America/Argentina/Salta localtime");
  expect([":Asia/Tokyo", "JST-9", "", `:${w.at("localtime")}`].map((value) => timeZone(value))).toEqual([
    "Asia/Tokyo",
    "JST-9",
    "UTC",
    "America/Argentina/Salta",
  ]);
});

test.each(["--local", "--global"])(
  "with %s commit.gpgsign, a commit is unsigned and the user is told",
  async (where) => {
    const w = world({ a: "" }, { git: true });
    w.sh(`git config ${where} commit.gpgsign true`);
    const { stderr } = await w.run(["$ echo b >a; git commit -qam second"], ["--yes"]);
    expect(w.sh("git log -1 --format='%s %G?'")).toBe("second N\n");
    expect(stderr).toContain("are unsigned");
  },
);

test("a build gets the docker command's proxies", () => {
  const proxies = { default: { httpProxy: "http://a.test" }, "tcp://far.test": { noProxy: "b" } };
  expect(proxyArguments({ proxies }, "unix:///s")).toEqual({
    http_proxy: "http://a.test",
    HTTP_PROXY: "http://a.test",
  });
  expect(proxyArguments({ proxies }, "tcp://far.test")).toEqual({ no_proxy: "b", NO_PROXY: "b" });
});

test("a build gets the logins of its own registries only", async () => {
  const w = world({ "docker-credential-fake": `#!/bin/sh\necho '{"Username":"<token>","Secret":"for '$(cat)'"}'` });
  w.sh("chmod +x docker-credential-fake");
  const { PATH } = process.env;
  process.env.PATH = `${w.root}:${PATH}`;
  later(() => Object.assign(process.env, { PATH }));
  const hub = "https://index.docker.io/v1/";
  const config = {
    auths: { [hub]: { auth: btoa("me:a:b") }, "other.test": { auth: btoa("x:y") } },
    credHelpers: { "co.test:5000": "fake", "gone.test": "missing" },
  };
  expect(await loginsFor(config, ["oven/bun", "co.test:5000/base:1", "gone.test/a"])).toEqual({
    [hub]: { username: "me", password: "a:b", serveraddress: hub },
    "co.test:5000": { identitytoken: "for co.test:5000", serveraddress: "co.test:5000" },
  });
});

test("logins are sent in padded base64 for URLs, whatever their passwords", () => {
  expect(encodeLogins({ a: { password: "~~~???" } })).toBe("eyJhIjp7InBhc3N3b3JkIjoifn5-Pz8_In19");
});
