// The real loop, sandbox and questions on a small temporary project, with a scripted model.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { serveScript } from "./endpoint.ts";

const home = mkdtempSync(join(tmpdir(), "glovebox-demo-"));
const project = join(home, "shop");
mkdirSync(project);
writeFileSync(join(project, "price.js"), "exports.total = (price, count) => price + count;\n");
writeFileSync(
  join(project, "test.js"),
  'const total = require("./price").total(4, 3);\nconsole.log(total === 12 ? "PASS" : "FAIL: 3 at 4 each make 12, not " + total);\nprocess.exitCode = +(total !== 12);\n',
);
writeFileSync(join(project, ".env"), "PAYMENT_KEY=not-for-the-model\n");

const service = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response("The shop's API is up.\n") });
const steps = [
  { say: "First the test, and what is here. The project's `.env` is hidden from me.", run: "ls -A; node test.js" },
  { say: "`total` adds where it should multiply.", run: "sed -i 's/price + count/price * count/' price.js" },
  {
    say: "Now a connection, to a server that this demo runs on your machine.",
    run: `curl -sS http://host.docker.internal:${service.port}/`,
  },
  { run: "node test.js" },
];
const endpoint = serveScript(({ messages }, step) => {
  const passes = messages.at(-1)?.content?.startsWith("PASS");
  return {
    ...(steps[step] ?? {
      run: [],
      say: passes
        ? "Fixed: `total` now multiplies, and the test **passes**."
        : "The fix was declined, so the test still fails.",
    }),
    cost: 0,
  };
});

process.stderr.write(
  `Demo: the model is scripted.\nThe sandbox and the questions are real, on a temporary project.\n\n> fix the failing test\n`,
);
const command = [
  process.execPath,
  "--no-env-file",
  "--config=/dev/null",
  join(import.meta.dir, "../index.ts"),
  "--base-url",
  endpoint.url,
  ...Bun.argv.slice(2),
  "fix the failing test",
];
const env = { ...process.env, XDG_STATE_HOME: home, XDG_CONFIG_HOME: join(home, "config"), GLOVEBOX_API_KEY: "" };
process.on("SIGINT", () => {});
const status = await Bun.spawn(command, {
  cwd: project,
  env,
  stdio: [process.stdin.isTTY ? "inherit" : "ignore", "inherit", "inherit"],
}).exited;
rmSync(home, { recursive: true, force: true });
process.stderr.write("\nThe demo is over, and its project has been removed.\n");
process.exit(status === 4 ? 0 : status);
