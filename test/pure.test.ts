// The parsers and rules that glovebox has of its own, by example and by seeded fuzzing.
import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { readGitIndex } from "../changes/git.ts";
import { isGranted, parseRequest } from "../common/hosts.ts";
import { clip, plain } from "../common/text.ts";
import { findEngine } from "../sandbox/engine.ts";
import { isPrivate } from "../sandbox/network/addresses.ts";
import { fuzz, soup } from "./fuzz.ts";
import { world } from "./world.ts";

describe("addresses", () => {
  const spelled = (host) => parseRequest(`CONNECT ${host}:80 HTTP/1.1`).host.replace(/[[\]]/g, "");
  test("private, loopback, link-local and metadata addresses are known however they are spelled", () => {
    const hosts =
      "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 224.0.0.1 255.255.255.255 [::1] [::] [::ffff:10.0.0.1] [::10.0.0.1] [fe80::1] [fd00:ec2::254] [64:ff9b::a9fe:a9fe] [2002:7f00:1::]";
    expect(hosts.split(" ").filter((host) => !isPrivate(spelled(host)))).toEqual([]);
  });
  test("public ones are not, unless they are this machine's", () => {
    expect(
      ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"].filter((address) =>
        isPrivate(address),
      ),
    ).toEqual([]);
    expect(isPrivate("2606:4700::1", ["2606:4700:0::1"])).toBe(true);
  });
  test.each([
    ["example.com", "example.com", 22, false, true],
    ["Example.COM.", "example.com", 443, false, true],
    ["example.com", "a.example.com", 443, false, false],
    ["example.com:443", "example.com", 80, false, false],
    ["*.example.com", "a.b.example.com", 443, false, true],
    ["*.example.com", "badexample.com", 443, false, false],
    ["example.com", "example.com", 443, true, false],
    ["*.example.com:443", "a.example.com", 443, true, false],
    ["example.com:443", "example.com", 443, true, true],
  ])("the grant %s for %s:%d (private: %p) is %p", (grant, host, port, isPrivate, granted) => {
    expect(isGranted([grant], { host, port }, isPrivate)).toBe(granted);
  });
});

describe("proxy requests", () => {
  test("a plain request is forwarded to the host that was asked about, and to no other", () => {
    const request = parseRequest(
      "GET http://user@Example.com:81?q HTTP/1.1\r\nHost: other\r\nProxy-Authorization: x\r\nAccept: */*",
    );
    expect(request).toEqual({
      host: "example.com",
      port: 81,
      forward: "GET /?q HTTP/1.1\r\nHost: Example.com:81\r\nAccept: */*\r\nConnection: close\r\n\r\n",
      length: 0,
    });
  });
  test("any head gives a plain host and a real port, or nothing", () => {
    fuzz(
      fc.tuple(
        fc.constantFrom("CONNECT ", "GET http://"),
        soup("a", ".", ":", "443", "0", "[", "]", "::1", "@", "/", "*.", "%2e", "\x1b"),
      ),
      ([start, rest]) => {
        const { host = "a", port = 1 } = parseRequest(`${start}${rest} HTTP/1.1`) ?? {};
        expect([/^[a-z\d_.:[\]-]+$/.test(host), port > 0 && port < 65_536]).toEqual([true, true]);
      },
    );
  });
});

test("any output becomes valid text without controls, within the cap", () => {
  fuzz(soup("😀".repeat(20), "\x1b[", "\x1b]0;", "\r", "\n", "\0", "m", "\ud83d"), (output) => {
    const text = clip(plain(output), 100);
    expect([text.isWellFormed(), /[^\P{Cc}\n\t]/u.test(text), Buffer.byteLength(text) <= 100]).toEqual([
      true,
      false,
      true,
    ]);
  });
});

test.each([2, 3, 4])("git's index, version %d, is read as git reads it", async (version) => {
  const w = world({ a: "", "dir/one": "", "dir/other": "", [`${"long/".repeat(40)}x`]: "", z: "" }, { git: true });
  w.sh(`${version > 2 ? "touch n; git add -N n;" : ""} git update-index --index-version ${version}`);
  const index = Buffer.from(await Bun.file(w.at(".git/index")).bytes());
  expect(readGitIndex(index).names).toEqual(w.sh("git ls-files").trim().split("\n"));
  fuzz(fc.tuple(fc.nat(index.length), fc.nat(255), fc.nat(index.length)), ([at, byte, length]) => {
    expect(
      readGitIndex(
        Buffer.from(index)
          .fill(byte, at, Math.min(at + 1, index.length))
          .subarray(0, length),
      )?.names ?? [],
    ).toBeArray();
  });
});

test("the engine is found as the docker command finds it", () => {
  const w = world();
  const context = (name, Host) =>
    w.write(
      `../.docker/contexts/meta/${Bun.SHA256.hash(name, "hex")}/meta.json`,
      JSON.stringify({ Endpoints: { docker: { Host } } }),
    );
  context("colima", "unix:///colima.sock");
  context("far", "ssh://me@far.invalid");
  w.write("../.docker/config.json", '{"currentContext":"colima"}');
  const found = (env) => findEngine(env, w.home);
  expect(found({ DOCKER_HOST: "" }).socket).toBe("/colima.sock");
  expect(found({ DOCKER_CONTEXT: "far" }).address).toBe("ssh://me@far.invalid");
  expect(found({ DOCKER_CONTEXT: "far", DOCKER_HOST: "far.invalid:2376", DOCKER_TLS_VERIFY: "1" })).toEqual({
    address: "tcp://far.invalid:2376",
    certificates: `${w.home}/.docker`,
  });
  expect(found({ DOCKER_HOST: "tcp://:2375" }).address).toBe("tcp://localhost:2375");
  expect(() => found({ DOCKER_CONTEXT: "typo" })).toThrow('context "typo" does not exist');
});
