/** The command line or the settings are wrong: exit status 2. */
export class UsageError extends Error {}

export const ENGINE_FULL = "The engine's disk is full: make room there, for instance with `glovebox prune`.";

/** For an error from the engine's side. Its own words would not say which disk is meant, or would name a path inside it. */
export const explainFullEngine = <T>(error: T): T | Error =>
  /no space left on device/i.test(messageOf(error)) ? new Error(ENGINE_FULL) : error;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** A message without its full stop, to go inside another sentence. */
export const asClause = (message: string): string => message.replace(/\.$/, "");
