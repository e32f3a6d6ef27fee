import { expect, test } from "bun:test";
import { reportLines } from "../ui/report.ts";
import { styleFor } from "../ui/style.ts";
import { groupChanges, installsIn, isByProduct } from "../workspace/system-groups.ts";
import { FULL, serve, world } from "./world.ts";

const reportIn = (stdout) =>
  stdout
    .trim()
    .split("\n")
    .map(JSON.parse)
    .find(({ type }) => type === "report");
const filesOf = ({ system }) => system.flatMap(({ files }) => files.map(({ status, path }) => `${status} ${path}`));
const added = (...paths) => ({ files: paths.map((path) => ({ path, status: "added" })), automatic: [] });

test("every kind of change outside the project is reported, even with its time set back", async () => {
  const line = `echo x >/usr/local/bin/tool; touch -d 2001-01-01 /usr/local/bin/tool; chmod 600 /etc/debian_version
    rm /usr/bin/xxd; rm -r /etc/skel; mkdir /srv/empty; echo '# x' >>/etc/hosts; echo >$'/srv/\\377'; echo x >~/.bashrc`;
  const w = world();
  const report = reportIn((await w.cli("exec", "--json", "--", line)).stdout);
  expect(filesOf(report).sort()).toEqual(
    [
      "added /srv/\\xff",
      "added /srv/empty/",
      `added ${w.home}/.bashrc`,
      "added /usr/local/bin/tool",
      ...[".bash_logout", ".bashrc", ".profile"].map((name) => `deleted /etc/skel/${name}`),
      "deleted /usr/bin/xxd",
      "modified /etc/debian_version",
      "modified /etc/hosts",
    ].sort(),
  );
});

test.if(FULL)("a change to /etc/hosts is still reported after a restart", async () => {
  const script = ["$ echo '127.0.0.1 app' >>/etc/hosts", "$ pkill -9 guest", "$ true"];
  expect((await world().run(script, ["--scratch"])).stderr).toContain("M /etc/hosts");
});

test("what is written in a view of the home folder, but is not shared, is reported", async () => {
  const w = world();
  const line = "echo x >~/.bashrc; mkdir -p ~/.local/lib; echo x >~/.local/lib/tool";
  const report = reportIn((await w.cli("-C", w.home, "exec", "--json", "--", line)).stdout);
  expect(filesOf(report)).toEqual([`added ${w.home}/.bashrc`, `added ${w.home}/.local/lib/tool`]);
});

test.if(FULL)("glovebox's own edits are not reported after the sandbox has restarted", async () => {
  const w = world({ "../other/a": "" });
  const screen = w.tty([`$ share ${w.home}/other`, "$ true"], ["--scratch", "go"]);
  await screen.see("[r]ead-only", "r");
  await screen.exit();
  expect(screen.text).toContain("Report: nothing changed");
});

test.if(FULL)("a Debian package is one line, and its cron job stands out", async () => {
  const line = `cd /tmp; mkdir -p p/{DEBIAN,usr/share/demo,etc/cron.d}; touch p/usr/share/demo/{1..50} p/etc/cron.d/demo
    printf 'Package: demo\\nVersion: 1\\nArchitecture: all\\nMaintainer: x\\nDescription: x\\n' >p/DEBIAN/control
    dpkg -b p p.deb && apt-get install -qy ./p.deb; rm -r p p.deb`;
  const { stderr } = await world().cli("exec", "--", line);
  expect(stderr).toMatch(/Elsewhere +! cron job: A \/etc\/cron.d\/demo\n +apt: installed demo \(\d\d files\)\n$/);
});

test.if(FULL)("a global npm install is one line, with the link to its program", async () => {
  const w = world({ "package.json": '{"name":"demo","version":"1.0.0","bin":{"demo":"demo.js"}}', "demo.js": "" });
  const { stderr } = await w.cli("exec", "--", "npm install --global --install-links --offline");
  expect(stderr).toMatch(/Elsewhere +npm: installed demo \(\d+ files\)\n$/);
});

test("hosts are reported, reached or refused", async () => {
  const [allowed, refused] = [1, 2].map(() => serve(() => new Response("x".repeat(5000))).port);
  const line = `curl -s localhost:${allowed} host.docker.internal:${refused} >/dev/null`;
  const { stdout } = await world().cli("exec", "--json", "--allow-host", `localhost:${allowed}`, "--", line);
  const { hosts } = reportIn(stdout);
  expect(hosts).toMatchObject([
    { port: allowed, reached: 1 },
    { port: refused, refused: 1, sent: 0 },
  ]);
  expect(hosts[0].received).toBeGreaterThan(5000);
});

test("what still runs is reported, with its ports", async () => {
  const line = "nc -lk 8123 & until nc -z localhost 8123; do sleep 0.05; done";
  const { ports, processes } = reportIn((await world().cli("exec", "--json", "--", line)).stdout);
  expect({ ports, processes }).toEqual({ ports: [8123], processes: ["nc -lk 8123"] });
});

test.if(FULL)("--scratch ends with the report, and other tasks do not", async () => {
  const script = ["$ echo 1 >a; echo 1 >/etc/cron.d/job"];
  const report = reportIn((await world().run(script, ["--scratch", "--json"])).stdout);
  expect([report.shared[0].path, ...filesOf(report)]).toEqual(["a", "added /etc/cron.d/job"]);
  expect(reportIn((await world().run(script, ["--yes", "--json"])).stdout)).toBeUndefined();
});

test("a report that could not be made whole says so", async () => {
  const { stderr } = await world().cli("exec", "--", "rm /.glovebox/listing");
  expect(stderr).toMatch(/Not known +! the sandbox's files could not be read/);
});

test.if(FULL)("why a sandbox was lost is said once", async () => {
  const { code, stderr } = await world().cli("exec", "--", "mv $HOME $HOME.old");
  expect([code, stderr.match(/cannot be moved|dropped/g)]).toEqual([1, ["cannot be moved", "dropped"]]);
});

test("what was asked for is named before what it needs", () => {
  const site = "/usr/local/lib/python3.13/dist-packages";
  const changes = added(
    `${site}/idna-3.1.dist-info/RECORD`,
    `${site}/requests-2.0.dist-info/RECORD`,
    `${site}/requests-2.0.dist-info/REQUESTED`,
    "/usr/local/lib/node_modules/@a/b/package.json",
    "/usr/local/lib/node_modules/@a/b/node_modules/c/package.json",
    "/var/lib/dpkg/info/libjq1:amd64.md5sums",
    "/var/lib/dpkg/info/jq.md5sums",
    "/home/me/.cargo/bin/just",
    "/tmp/build/bin/test",
    "/home/me/.npm/_npx/1/node_modules/cowsay/bin/cli.js",
    "/home/me/.cargo/registry/src/index/cc-1.0.0/src/bin/shim.rs",
  );
  const groups = groupChanges({ ...changes, automatic: ["libjq1"] }, "/home/me");
  expect(installsIn(groups, "/home/me")).toEqual(["requests", "idna", "@a/b", "jq", "libjq1", "just"]);
  expect(groups.flatMap(({ files }) => files)).toHaveLength(changes.files.length);
});

test("a Debian package that leaves its settings behind is removed, not updated", () => {
  const files = [
    { path: "/var/lib/dpkg/info/nano.list", status: "modified" },
    { path: "/var/lib/dpkg/info/nano.md5sums", status: "deleted" },
  ];
  expect(groupChanges({ files, automatic: [] }, "/home/me")).toMatchObject([{ updated: [], removed: ["nano"] }]);
});

test("a new venv is named by its folder", () => {
  const paths = ["v/pyvenv.cfg", "v/bin/activate.fish", "v/bin/python", ".local/bin/tool"];
  const files = paths.map((path) => ({ path: `/home/me/${path}`, status: "added" }));
  expect(installsIn(groupChanges({ files, automatic: [] }, "/home/me"), "/home/me")).toEqual(["v", "tool"]);
});

test("caches are by-products, and settings and data are not", () => {
  const caches = ["/home/me/.npm/_logs/a.log", "/usr/lib/python3/__pycache__/a.pyc", "/var/lib/apt/lists/a"];
  const others = ["/home/me/.toolrc", "/etc/apt/sources.list", "/var/lib/postgresql/a", "/usr/bin/xxd"];
  expect([...caches, ...others].filter(isByProduct)).toEqual(caches);
});

test("a huge report fits a screen, shows each notable kind, and is whole on request", () => {
  const many = (make) => Array.from({ length: 100 }, (_, n) => make(n));
  const paths = [
    ...many((n) => `/etc/cron.d/${n}`),
    ...many((n) => `/srv/${n}/${"long".repeat(30)}\x1b[2J\n`),
    ...many((n) => `/var/lib/dpkg/info/p${n}.md5sums`),
    "/root/.bashrc",
  ];
  const report = {
    conversation: "abc",
    shared: many((n) => ({ status: "added", path: `file${n}` })),
    system: groupChanges(added(...paths), "/root"),
    hosts: many((n) => ({ host: `host${n}`, port: 443, refused: 1 })),
    ports: many((n) => n),
    processes: many((n) => `process${n}`),
  };
  const [short, whole] = ["short", "whole"].map((length) =>
    reportLines(report, { style: styleFor({}), width: 80 }, length),
  );
  expect(short.length).toBeLessThan(23);
  expect(short.filter((line) => line.length > 80 || line.includes("\n") || line.includes("\x1b"))).toEqual([]);
  expect(short.join()).toMatch(/glovebox log abc.*shell start-up: A \/root\/.bashrc/);
  expect(whole.join()).toMatch(/file99.*cron.d\/99.*p99.*srv\/99.*host99.*process99/);
});
