// What every subcommand is given.
import type { Project } from "../changes/project.ts";
import type { Frontend } from "../common/events.ts";
import type { Settings } from "../config/settings.ts";
import type { Terminal } from "../ui/terminal.ts";
import type { Args } from "./args.ts";

export interface Context {
  args: Args;
  settings: Settings;
  project: Project;
  terminal: Terminal;
  /** The terminal, or under --json the writer of events. */
  frontend: Frontend;
  notice(text: string): void;
}

/** Scripts read the last line, and a sandbox that is still starting may have more to say after the result. */
export function endingWithResult({ emit, ask, steering }: Frontend): Frontend {
  let isOver = false;
  return {
    ask,
    steering,
    emit(event) {
      if (!isOver) emit(event);
      isOver ||= event.type === "result";
    },
  };
}
