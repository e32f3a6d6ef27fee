// Owners, ACLs and attributes, for tests.
import { expect } from "bun:test";
import * as fs from "node:fs";
import { cString, linux } from "../changes/libc.ts";
import { findEngine } from "../sandbox/engine.ts";
import { BIN } from "./world.ts";

export const ACCESS = "system.posix_acl_access";
/** user::rw- user:1234:rw- group::--- mask::rw- other::---, as the kernel stores it. */
export const ACL = "0200000001000600ffffffff02000600d204000004000000ffffffff10000600ffffffff20000000ffffffff";

export function setAttribute(w, path, name, hex) {
  const value = Buffer.from(hex, "hex");
  expect(linux().lsetxattr(cString(w.at(path)), cString(name), value, value.length, 0)).toBe(0);
}
export function attribute(w, path, name) {
  const value = Buffer.alloc(999);
  return value.toString("hex", 0, Math.max(0, linux().lgetxattr(cString(w.at(path)), cString(name), value, 999)));
}

/** Options that run glovebox as a user who is not root, and who is also in group 4321. */
export function asUser(w) {
  fs.copyFileSync(BIN, w.at("../glovebox"));
  w.sh("chown -R 65534:65534 ..");
  const groups = `--groups=4321,${fs.statSync(findEngine().socket).gid}`;
  return { bin: ["setpriv", "--reuid=65534", "--regid=65534", groups, w.at("../glovebox")] };
}
