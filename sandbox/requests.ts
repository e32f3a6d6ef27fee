// Checks what a command asked of glovebox. Nothing in a request is trusted.
import * as z from "zod/mini";
import { attempt } from "../common/paths.ts";
import { count } from "../common/text.ts";
import { MOST_REQUESTS, type Request } from "./guest/requests.ts";

/** Anthropic's limit on one image, which is the lowest. */
const LONGEST_URL = 5 * 2 ** 20;

const REQUEST: z.ZodMiniType<Request> = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("image"),
    name: z.string().check(z.maxLength(4095)),
    // Any other address would have the provider fetch it, which is a way out of the sandbox.
    url: z.string().check(z.maxLength(LONGEST_URL), z.regex(/^data:image\/(png|jpeg);base64,[A-Za-z\d+/]+={0,2}$/)),
  }),
  z.object({ type: z.literal("share"), path: z.string().check(z.maxLength(4095), z.regex(/^[/~][^\0]*$/)) }),
]);

export function checkRequests(texts: string[], tell: (note: string) => void): Request[] {
  const requests = texts
    .slice(0, MOST_REQUESTS)
    .flatMap((json) => attempt(() => REQUEST.parse(JSON.parse(json))) ?? []);
  const ignored = texts.length - requests.length;
  if (ignored) tell(`Ignored ${count(ignored, "request")} from the command: malformed, too large or too many.`);
  return requests;
}
