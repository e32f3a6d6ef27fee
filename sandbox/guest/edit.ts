// The `edit` command: edit FILE, with SEARCH/REPLACE blocks on stdin. All blocks apply, or none.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { unlessAbsent } from "../../common/paths.ts";
import { applyBlocks, EditError, parseBlocks } from "./replace.ts";

const USAGE = "usage: edit FILE <<'EOF'\n<<<<<<< SEARCH\nold text\n=======\nnew text\n>>>>>>> REPLACE\nEOF";
const [file, ...rest] = Bun.argv.slice(2);
if (!file || rest.length || file === "--help") {
  console.error(USAGE);
  process.exit(2);
}
try {
  const blocks = parseBlocks(await Bun.stdin.text());
  const old = unlessAbsent(() => readFileSync(file));
  if (!old && blocks[0]?.search) throw new EditError("there is no such file");
  const edited = applyBlocks(old ?? Buffer.alloc(0), blocks);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, edited);
  console.log(`Edited ${file}: ${blocks.length} ${blocks.length === 1 ? "block" : "blocks"}`);
} catch (error) {
  console.error(`edit: ${file} is unchanged: ${(error as Error).message}`);
  process.exit(1);
}
