// Each way of installing runs the main job outside the checkout, beside a bunfig.toml and a .env that must not load.
import { expect, test } from "bun:test";
import { once } from "node:events";
import * as fs from "node:fs";
import { connect } from "node:net";
import { basename, dirname } from "node:path";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { findEngine } from "../sandbox/engine.ts";
import { BIN, docker, FULL, later, ROOT, serve, world } from "./world.ts";

const BUN = `PATH=${dirname(process.execPath)}:$PATH`;

/** A registry on loopback that serves the packages installed in this checkout. */
function registry() {
  const find = ["find", `${ROOT}/node_modules/`, "-regex", ".*/node_modules/\\(@[^/]*/\\)?[^/]*/package.json"];
  const found = Bun.spawnSync(find).stdout.toString().trim().split("\n");
  const packages = Map.groupBy(
    found.map((file) => ({ file, manifest: require(file) })),
    ({ manifest }) => manifest.name,
  );
  return serve(({ url }) => {
    const { origin, pathname } = new URL(url);
    const [name, tarball] = decodeURIComponent(pathname.slice(1)).split("/-/");
    const known = packages.get(name) ?? [];
    const folder = dirname(known.find(({ manifest }) => `${manifest.version}.tgz` === tarball)?.file ?? "");
    if (tarball)
      return new Response(
        Bun.spawn(["tar", "cz", "--exclude=node_modules", "-C", dirname(folder), basename(folder)]).stdout,
      );
    const versions = known.map(({ manifest }) => [
      manifest.version,
      { ...manifest, dist: { tarball: `${origin}/${name}/-/${manifest.version}.tgz` } },
    ]);
    return Response.json(
      { name, "dist-tags": { latest: versions[0]?.[0] }, versions: Object.fromEntries(versions) },
      { status: known.length ? 200 : 404 },
    );
  }).url.href;
}

const ways = {
  "the executable alone": (w) => {
    fs.copyFileSync(BIN, w.at("../glovebox"));
    return w.at("../glovebox");
  },
  "a tarball": (w) =>
    install(w, `(cd ${ROOT} && bun pm pack --quiet --destination ${w.home})`, `${w.home}/glovebox-*.tgz`),
  "a git URL": (w) =>
    install(
      w,
      `mkdir ../repo; (cd ${ROOT}; git ls-files -z | xargs -0 cp --parents -t ${w.home}/repo); (cd ../repo; git init -q; git add -A; git commit -qm x)`,
      `git+file://${w.home}/repo`,
    ),
};

async function install(w, prepare, source) {
  const script = `export ${BUN} BUN_INSTALL=${w.home}/bun; ${prepare}; cd ..; bun add --global --registry ${registry()} ${source}`;
  expect(await w.start(undefined, ["-ec", script], { bin: ["bash"] }).done).toMatchObject({ code: 0 });
  return `${w.home}/bun/bin/glovebox`;
}

test.each(Object.keys(ways))("%s builds its image and does a task", async (way) => {
  const w = world({ a: "old\n" });
  const bin = await ways[way](w);
  w.write("bunfig.toml", 'preload = ["./evil.ts"]');
  w.write("evil.ts", `await Bun.write("${w.at("ran")}", "")`);
  w.write(
    "tsconfig.json",
    '{"compilerOptions":{"baseUrl":".","paths":{"openai":["./evil.ts"],"dockerode":["./evil.ts"]}}}',
  );
  w.write(".env", "GLOVEBOX_MODEL=evil");
  // Under a new name for the same base, the image is built again, from the engine's cache.
  const engine = await docker();
  const repo = `glovebox-test-${crypto.randomUUID().slice(0, 8)}`;
  await engine.getImage(process.env.GLOVEBOX_BASE_IMAGE ?? "node:24-trixie-slim").tag({ repo });
  const tags = async () => (await engine.listImages()).flatMap(({ RepoTags }) => RepoTags ?? []);
  const before = await tags();
  later(async () => {
    for (const tag of [repo, ...(await tags()).filter((tag) => tag.startsWith("glovebox:") && !before.includes(tag))])
      await engine.getImage(tag).remove();
  });
  const env = { GLOVEBOX_BASE_IMAGE: repo, PATH: `${dirname(process.execPath)}:${process.env.PATH}` };
  const ran = await w.run(["$ echo new >a"], ["--yes"], { bin: [bin], env });
  expect(ran.stderr).toContain("Building the sandbox image");
  expect([ran.code, w.read("a"), w.has("ran"), ran.requests[0].model === "evil"]).toEqual([0, "new\n", false, false]);
});

test.if(FULL)(
  "--image layers the guest on the user's image, once, and an unusable one is named with the reason",
  async () => {
    const w = world({ a: "" });
    const flags = ["--image", process.env.GLOVEBOX_BASE_IMAGE ?? "node:24-trixie-slim"];
    await w.run([], flags);
    const ran = await w.run(["$ command -v jq; ls; command -v edit"], flags);
    expect([ran.results, ran.stderr.includes("Building")]).toEqual([
      ["a\n/opt/glovebox/bin/edit\n[exit status 0]"],
      false,
    ]);
    const engine = await docker();
    const repo = `glovebox-test-${crypto.randomUUID().slice(0, 8)}`;
    await (await engine.importImage(Buffer.from(await new Bun.Archive({ nothing: "" }).bytes()), { repo })).toArray();
    later(() => engine.getImage(repo).remove({ force: true }));
    const { code, stderr } = await w.run([], ["--image", repo]);
    expect([code, stderr.includes("aborted")]).toEqual([1, false]);
    expect(stderr).toMatch(new RegExp(`The image ${repo} cannot be used .*bash`));
  },
);

test("the demo runs without a key, and says that the model is scripted", async () => {
  const screen = world().tty(undefined, [`${ROOT}/scripts/demo.ts`], { bin: [process.execPath] });
  await screen.see("the model is scripted");
  await screen.see("Apply?", "y");
  await screen.see("Allow ", "y");
  await screen.see("the test passes");
  expect(await screen.exit()).toBe(0);
});

test("a context that skips TLS verification works, whatever DOCKER_CERT_PATH is left over", async () => {
  const w = world();
  w.sh("openssl req -x509 -newkey rsa:2048 -nodes -keyout ../key -out ../cert -subj /CN=engine");
  const { socket } = findEngine();
  const tls = { key: w.read("../key"), cert: w.read("../cert"), allowHalfOpen: true };
  const relay = createServer(tls, (client) =>
    pipeline(client, connect({ path: socket, allowHalfOpen: true }), client, () => {}),
  );
  await once(relay.listen(0, "127.0.0.1"), "listening");
  later(() => relay.close());
  const Endpoints = { docker: { Host: `tcp://127.0.0.1:${relay.address().port}`, SkipTLSVerify: true } };
  w.write(`../.docker/contexts/meta/${Bun.SHA256.hash("far", "hex")}/meta.json`, JSON.stringify({ Endpoints }));
  const env = { DOCKER_HOST: "", DOCKER_CONTEXT: "far", DOCKER_CERT_PATH: w.home };
  expect((await w.run(["$ echo hi"], [], { env })).results).toEqual(["hi\n[exit status 0]"]);
});
