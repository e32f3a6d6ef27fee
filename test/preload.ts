// Tests drive the built executable, so it is built afresh for each run.
import { afterAll, afterEach } from "bun:test";
import { cleanUp, removeAll } from "./world.ts";

await import("../scripts/build.ts");
afterEach(cleanUp);
afterAll(removeAll);
