// Tests drive the built executable, so it is built afresh for each run.
import { afterAll, afterEach } from "bun:test";
import { cleanUp, removeAll } from "./world.ts";

// Workers that run side by side share the one that scripts/test has built.
if (!process.env.BUN_TEST_WORKER_ID) await import("../scripts/build.ts");
afterEach(cleanUp);
afterAll(removeAll);
