// How a command asks something of glovebox. Its requests wait in a file, and go to the host with its result.
import { appendFileSync, existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { unlessAbsent } from "../../common/paths.ts";

/** Any command can write anything here, so the host checks each one: see sandbox/requests.ts. */
export type Request = { type: "image"; name: string; url: string } | { type: "share"; path: string };

/** For one command. */
export const MOST_REQUESTS = 16;

/** One JSON value a line. It is not in /tmp, which commands feel free to empty. */
const FILE = "/dev/shm/.requests";

const linesOf = (file: string): string[] => unlessAbsent(() => readFileSync(file, "utf8"))?.match(/[^\n]+/g) ?? [];

/** Set under `exec` and `shell`, where nothing reads requests. */
export const NO_MODEL = "GLOVEBOX_NO_MODEL";

export function leaveRequest(request: Request): void {
  const advice = request.type === "share" ? ". To show a folder here, start with --share" : "";
  if (process.env[NO_MODEL]) throw new Error(`this works only in a task${advice}`);
  if (linesOf(FILE).length >= MOST_REQUESTS) throw new Error(`one command may ask for at most ${MOST_REQUESTS}`);
  appendFileSync(FILE, `${JSON.stringify(request)}\n`);
}

/** As JSON texts. What a background job asks for goes with the next result. */
export function takeRequests(): string[] {
  if (!existsSync(FILE)) return [];
  renameSync(FILE, `${FILE}.taken`);
  const lines = linesOf(`${FILE}.taken`);
  rmSync(`${FILE}.taken`);
  return lines;
}
