// Goes through a set of changes file by file, for any front end.
import type { Answer, FileChange } from "../common/events.ts";
import type { Wording } from "./questions.ts";

/** `choose` shows a file, and returns the first word of the choice that was made, or nothing if the wait was ended. */
export async function pickFiles(
  files: FileChange[],
  choose: (file: FileChange, wording: Wording) => Promise<string | undefined>,
): Promise<Answer | undefined> {
  const offered = files.filter(({ held }) => !held);
  const picked: FileChange[] = [];
  for (const [n, file] of offered.entries()) {
    const rest = n < offered.length - 1 ? ["all the rest", "skip the rest"] : [];
    const title = `Apply this one (${n + 1} of ${offered.length})?`;
    const word = await choose(file, { title, choices: ["yes", "no", "diff", ...rest] });
    if (word === undefined) return;
    if (word === "yes") picked.push(file);
    if (word === "all") return { choice: "pick", picked: picked.concat(offered.slice(n)) };
    if (word === "skip") break;
  }
  return { choice: "pick", picked };
}
