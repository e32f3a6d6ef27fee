// The `share` command: asks the user for more of their folders or files. The answer comes with the command's result.
import { resolve } from "node:path";
import { messageOf } from "../../common/errors.ts";
import { leaveRequest } from "./requests.ts";

const paths = Bun.argv.slice(2);
if (!paths.length || paths.some((path) => !path || path.startsWith("-"))) {
  console.error("usage: share PATH...  (one question for all; they are there from the next command)");
  process.exit(2);
}
try {
  for (const path of paths) leaveRequest({ type: "share", path: /^~(\/|$)/.test(path) ? path : resolve(path) });
} catch (error) {
  console.error(`share: ${messageOf(error)}`);
  process.exit(1);
}
