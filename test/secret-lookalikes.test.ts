// What only looks like a secret costs no question, and takes no everyday text out of the output.
import { expect, test } from "bun:test";
import { MARK } from "../common/redactor.ts";
import { secretsIn } from "../workspace/secret-values.ts";
import { world } from "./world.ts";

test("a package's own test key does not hold up the removal of its folder, and a later secret there does", async () => {
  const w = world({
    "node_modules/ssh2/package.json": "{}",
    "node_modules/ssh2/test/id_rsa": "key",
    "svc/node_modules/a/package.json": "{}",
    "svc/node_modules/a/.env": "PASSWORD=mountainhorse",
  });
  w.sh("touch -d yesterday svc/node_modules/a/package.json");
  await w.run(["$ rm -r node_modules svc/node_modules"], ["--yes"]);
  expect(["node_modules", "svc/node_modules"].map(w.has)).toEqual([false, true]);
});

test("the words of a package's example .env stay, and its tokens go", async () => {
  const w = world({
    "node_modules/a/package.json": "{}",
    "node_modules/a/.env": "DB_PASSWORD=database\nAPI_TOKEN=k3J9x7Qm2Zp8",
  });
  const { seen } = await w.run([], [], { task: "open the database with k3J9x7Qm2Zp8" });
  expect(seen[0].text).toContain(`open the database with ${MARK} API_TOKEN]`);
});

test("code stays although an editor's history has a copy of it, and an old secret there goes", async () => {
  const code = "password: formData.password,";
  const w = world({
    ".history/src/form_20240101120000.js": code,
    ".history/.env_20240101120000": "PASSWORD=mountainhorse",
  });
  const { seen } = await w.run([], [], { task: `${code} mountainhorse` });
  expect(seen[0].text).toContain(`${code} ${MARK} PASSWORD]`);
});

test("the -p of another command on a line that names mongo gives no password", () => {
  const lines = [
    "docker run --name mongodb -p 27017:27017 mongo",
    "cd mongo-app && mkdir -p src/components",
    "cd app && mongosh -u me -p mountainhorse",
  ];
  expect([...secretsIn(lines.join("\n")).keys()]).toEqual(["mountainhorse"]);
});

test("the name of an object in a bucket is no secret, although it is called a key", async () => {
  const state = (config) => JSON.stringify({ backend: { config } }, null, 2);
  const w = world({
    ".terraform/terraform.tfstate": state({ key: "eu1/terraform.tfstate", secret_key: "mountain.horse" }),
    "terraform.tfstate": state([{ key: "index.html" }, { key: "3fa9c1d2.k3j9x7qm2zp8" }]),
  });
  const { seen } = await w.run([], [], {
    task: "eu1/terraform.tfstate index.html mountain.horse 3fa9c1d2.k3j9x7qm2zp8",
  });
  expect(seen[0].text).toContain(`eu1/terraform.tfstate index.html ${MARK} secret_key] ${MARK} key]`);
});

test("a value that only repeats its key is no secret", () => {
  expect([...secretsIn("SECRET_KEY=SECRET_KEY\n")]).toEqual([]);
});
