// Makes dist/glovebox: one executable, with the Dockerfile and the guest inside.
import { join } from "node:path";
import { HELD_BACK } from "../common/jit.ts";

process.chdir(join(import.meta.dir, ".."));
await Bun.build({
  entrypoints: ["./index.ts"],
  format: "esm",
  minify: true,
  bytecode: true,
  splitting: true,
  compile: {
    outfile: "dist/glovebox",
    assets: ["./Dockerfile", "./common", "./sandbox"],
    jitPolicy: HELD_BACK,
    autoloadDotenv: false,
    autoloadBunfig: false,
  },
  plugins: [
    {
      // dockerode loads these for its own ssh client and for BuildKit, neither of which glovebox uses.
      name: "unused",
      setup(build) {
        build.onResolve({ filter: /^(ssh2|@grpc\/.*|protobufjs)$/ }, ({ path }) => ({ path, namespace: "unused" }));
        build.onLoad({ filter: /./, namespace: "unused" }, () => ({ contents: "module.exports = {};", loader: "js" }));
      },
    },
  ],
});
console.log("Built dist/glovebox");
