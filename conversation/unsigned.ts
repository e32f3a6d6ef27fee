// The user's signing key never enters the sandbox. A user who signs hears of that before they approve a commit.
import type { Event, Frontend } from "../common/events.ts";
import type { Git } from "../sandbox/surroundings.ts";

const NOTICE =
  "Your git settings sign commits or tags, but those made in the sandbox are unsigned. `git commit --amend --no-edit` signs the last commit.";

const showsCommitOrTag = (event: Event): boolean =>
  event.type === "changes" &&
  event.files.some(({ kind, detail }) => kind === "git" && /\b(commit|tag)/.test(`${detail}`));

/** The same front end, which gets the notice once. */
export function withUnsignedNotice({ emit, ask }: Frontend, git: Git): Frontend {
  let checked = false;
  const signs = (key: string) => git(["config", "--type=bool", key]).trim() === "true";
  return {
    ask,
    emit(event) {
      emit(event);
      if (checked || !showsCommitOrTag(event)) return;
      checked = true;
      if (signs("commit.gpgsign") || signs("tag.gpgsign")) emit({ type: "notice", text: NOTICE });
    },
  };
}
