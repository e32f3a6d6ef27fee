// Preloaded into glovebox: the machine has the host name in HOST_NAME, and its name is chosen as a Mac's is.
import { readFileSync } from "node:fs";

const RENAMED = `const hostname = () => ${JSON.stringify(process.env.HOST_NAME)};`;

Bun.plugin({
  name: "renamed host",
  setup(build) {
    build.onLoad({ filter: /\/sandbox\/(machine|mirror|environments|stored|leftovers)\.ts$/ }, ({ path }) => ({
      loader: "ts",
      contents: readFileSync(path, "utf8")
        .replace('import { hostname } from "node:os";', RENAMED)
        .replace("process.platform", '"darwin"'),
    }));
  },
});
