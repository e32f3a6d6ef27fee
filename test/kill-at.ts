// Preloaded into glovebox: SIGKILLs it just before its Nth change to the disk.
const fs = require("node:fs");

let left = Number(process.env.KILL_AT);
for (const name of ["rename", "link", "symlink", "mkdir", "rmdir", "rm", "chmod", "utimes", "writeFile"]) {
  const real = fs[`${name}Sync`];
  fs[`${name}Sync`] = (...args) => (--left ? real(...args) : process.kill(process.pid, "SIGKILL"));
}
