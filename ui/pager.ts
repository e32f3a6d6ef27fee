// Shows a long text in the user's pager.
import type { Screen } from "./screen.ts";

/** Returns false where there is no pager to be had. The caller must have let go of the keyboard. */
export async function runPager(text: string, { stream, animated }: Screen): Promise<boolean> {
  const pager = process.env.PAGER || (Bun.which("less") && "less");
  if (!pager || !animated) return false;
  // Ctrl-C in the pager reaches this process too.
  const handlers = process.listeners("SIGINT");
  process.removeAllListeners("SIGINT").on("SIGINT", () => {});
  await Bun.spawn(["sh", "-c", pager], {
    stdin: Buffer.from(text),
    stdout: stream === process.stdout ? 1 : 2,
    env: { ...process.env, LESS: `${process.env.LESS ?? ""} -R` },
  }).exited;
  process.removeAllListeners("SIGINT");
  for (const handler of handlers) process.on("SIGINT", handler);
  return true;
}
