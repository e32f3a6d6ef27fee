// The `edit` command: edit FILE, with SEARCH/REPLACE blocks on stdin. All blocks apply, or none.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "../../common/errors.ts";
import { attempt, unlessAbsent } from "../../common/paths.ts";
import { applyBlocks, EditError, parseBlocks } from "./replace.ts";

const USAGE = "usage: edit FILE <<'EOF'\n<<<<<<< SEARCH\nold text\n=======\nnew text\n>>>>>>> REPLACE\nEOF";
const [file, ...rest] = Bun.argv.slice(2);
if (!file || rest.length || file === "--help") {
  console.error(USAGE);
  process.exit(2);
}

/** A full disk can cut a write short. The old contents then fit in the room that they had. */
function save(file: string, edited: Buffer, old?: Buffer): void {
  mkdirSync(dirname(file), { recursive: true });
  try {
    writeFileSync(file, edited);
  } catch (error) {
    attempt(() => (old ? writeFileSync(file, old) : rmSync(file)));
    if (!old || readFileSync(file).equals(old)) throw error;
    console.error(`edit: ${file} was cut short: ${messageOf(error)}`);
    process.exit(1);
  }
}

try {
  const blocks = parseBlocks(await Bun.stdin.text());
  const old = unlessAbsent(() => readFileSync(file));
  if (!old && blocks[0]?.search) throw new EditError("there is no such file");
  save(file, applyBlocks(old ?? Buffer.alloc(0), blocks), old);
  console.log(`Edited ${file}: ${blocks.length} ${blocks.length === 1 ? "block" : "blocks"}`);
} catch (error) {
  console.error(`edit: ${file} is unchanged: ${messageOf(error)}`);
  process.exit(1);
}
