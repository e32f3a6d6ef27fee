// Preloaded into glovebox: SIGKILLs it just before its Nth change to the disk, or to the path in KILL_ON.
const fs = require("node:fs");

const { KILL_AT, KILL_ON } = process.env;
let left = Number(KILL_AT);
const counts = (args) => !KILL_ON || args.slice(0, 2).map(String).includes(KILL_ON);
for (const name of ["rename", "link", "symlink", "mkdir", "rmdir", "rm", "chmod", "utimes", "writeFile"]) {
  const real = fs[`${name}Sync`];
  fs[`${name}Sync`] = (...args) => (counts(args) && !--left ? process.kill(process.pid, "SIGKILL") : real(...args));
}
