// --json: one event a line on stdout. Questions still go to the terminal, if there is one.

import type { Event, Frontend } from "../common/events.ts";
import { CONTROLS, plain, visible } from "../common/text.ts";
import { noUsage } from "../conversation/history.ts";
import type { Terminal } from "./terminal.ts";

let ended = false;

export function printJson<Line extends { type: string }>(event: Line): void {
  // JSON leaves some as they are, and a terminal would act on them.
  const line = JSON.stringify(event).replace(
    CONTROLS,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  process.stdout.write(`${line}\n`);
}

function print(event: Event): void {
  ended = event.type === "result";
  printJson(event.type === "output" ? { ...event, text: plain(event.text) } : event);
}

export function withJson(terminal: Terminal): Frontend {
  return {
    emit(event) {
      print(event);
      if (event.type === "changes" && terminal.canAsk) terminal.emit(event);
    },
    ask: terminal.ask,
  };
}

/** For a failure outside any task. */
export function printFailure(reason: string, exitCode: number, json: boolean): void {
  process.stderr.write(`glovebox: ${visible(reason)}\n`);
  if (json && !ended)
    print({
      type: "result",
      status: "failed",
      reason,
      conversation: null,
      steps: 0,
      applied: 0,
      waiting: 0,
      usage: noUsage(),
      exitCode,
    });
}
