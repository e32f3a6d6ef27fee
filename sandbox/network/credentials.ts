// Takes the credentials out of the URLs in a user's settings, before those enter the sandbox.
import { SLASHED_USER_INFO } from "../../common/secret-patterns.ts";

/** Such as "simple", "MyTeam", "v3", "k8s" or a project's number. Random letters and digits hardly ever look so. */
const WORD = /^(.{0,3}|\d{1,10}|([A-Z]?[a-z]{1,20}([A-Z][a-z]{2,20})*|[A-Z]{1,10})\d{0,4})$/;
const SHORTEST_TOKEN = 10;
/** The URL stays, and fails. Without it, a private package's name would be looked up in the public registry. */
const IN_PLACE_OF_TOKEN = "TOKEN-WITHHELD-BY-GLOVEBOX";

/** Cloudsmith, Gemfury, MyGet and others put a token in the path, with nothing to mark it. */
function mayBeToken(segment: string): boolean {
  const words = segment.split(/%[\dA-F]{2}|[^a-z\d]/i);
  return segment.length >= SHORTEST_TOKEN && !words.every((word) => WORD.test(word));
}

const withoutTokens = (path: string): string =>
  path.replace(/[^/]+/g, (segment) => (mayBeToken(segment) ? IN_PLACE_OF_TOKEN : segment));

/** Drops the user, password, query and tokens of each URL in a list. A password may hold an unescaped @. */
export const withoutCredentials = (urls: string): string =>
  urls
    .replace(SLASHED_USER_INFO, "://")
    .replace(/(?<=:\/\/)[^\s/]*@/g, "")
    .replace(/\?[^\s,|]*/g, "")
    .replace(/(https?:\/\/[^\s/,|]*)([^\s,|]*)/gi, (_, origin, path) => origin + withoutTokens(path));
