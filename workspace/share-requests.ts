// Puts what a command asked for with `share` to the user. Nothing but their answer grants it.
import { readable } from "../changes/project.ts";
import { messageOf } from "../common/errors.ts";
import type { Ask } from "../common/events.ts";
import { fromText, stat, within } from "../common/paths.ts";
import { checkShareable } from "./shared-folders.ts";
import { type Share, shareFor } from "./shares.ts";
import { describeShares } from "./sharing.ts";
import { quoted } from "./tool-setup.ts";
import type { View } from "./view.ts";

/** The shares that these paths lack. The model is told of each path that cannot be shared, or need not be. */
function lacking({ workspace, sandbox }: View, paths: string[]): Share[] {
  const shares = paths.flatMap((given) => {
    try {
      const share = shareFor(given);
      checkShareable(share, workspace.hiding);
      const had = workspace.shares.of(share.path);
      if (given.startsWith("/") && !within(fromText(given), share.path))
        sandbox.tellModel(`${given} is a link. Use the path that it leads to: ${readable(share.path)}.`);
      if (!had || had.readOnly) return share;
      sandbox.tellModel(`${given} is shared already.`);
    } catch (error) {
      sandbox.tellUserAndModel(messageOf(error));
    }
    return [];
  });
  return [...new Map(shares.map((share) => [share.path, share])).values()];
}

/** With `yes`, the user has said not to be asked, and that grants no share. */
export async function askToShare(
  view: View,
  paths: string[],
  ask: Ask,
  { yes }: { yes?: boolean },
  signal: AbortSignal,
) {
  const { workspace, sandbox } = view;
  const wanted = lacking(view, paths);
  if (!wanted.length) return;
  const names = wanted.map(({ path }) => readable(path));
  const missing = wanted.filter(({ path }) => !stat(path)).map(({ path }) => readable(path));
  const answer = yes ? undefined : await ask({ kind: "share", paths: names, missing }, signal);
  if (signal.aborted) return;
  if (!answer) {
    const flags = names.map((name) => `--share ${/^[\w/.-]+$/.test(name) ? name : quoted(name)}`).join(" ");
    const why = yes ? "--yes does not share more" : "nobody could be asked";
    const first = missing.length ? `make ${missing.join(", ")} and then ` : "";
    return sandbox.tellUserAndModel(
      `Not shared, as ${why}. The user can ${first}allow it with ${flags}, or with --read to show it read-only.`,
    );
  }
  if (answer.choice === "no")
    return sandbox.tellModel(`The user declined to share ${names.join(", ")}. Do not ask again unless told to.`);

  const granted = wanted.map((share) => ({ ...share, readOnly: answer.choice === "read-only" }));
  try {
    for (const share of granted) checkShareable(share, workspace.hiding);
    await view.share(granted);
    const absent = missing.length ? ` Not there yet, and yours to make: ${missing.join(", ")}.` : "";
    sandbox.tellModel(`Now shared, from the next command: ${describeShares(workspace, granted)}.${absent}`);
  } catch (error) {
    sandbox.tellUserAndModel(`${names.join(", ")} could not be shared. ${messageOf(error)}`);
  }
}
