// Reads a failed request: whether to try again, shorten the conversation, or tell the user what to fix.
import { messageOf } from "../common/errors.ts";
import { brief, redact } from "../common/text.ts";
import { type Endpoint, PROVIDERS, providerAt } from "../config/providers.ts";

const OVERFLOW =
  /context_length_exceeded|maximum context length|exceeds the (maximum allowed input|context window|available context)|exceed context limit|prompt (is )?too long|request_too_large|input token count.*exceeds|exceed_context_size|(longer|greater) than the context length/i;
const WINDOW = /(?:context length is|"n_ctx":|tokens allowed \(|tokens > |input length of|\(TPM\): Limit) ?(\d+)/;
/** The endpoint no longer accepts the signed reasoning of earlier replies. */
const STALE_REASONING =
  /bound to a different conversation|(invalid|corrupted).{0,20}signature|signature is not valid|invalid_encrypted_content|required (following|.reasoning.) item/i;
/** No credit is left, or a spending limit that the user set is reached. These come with status 400, 403 or 429. */
const SPENT =
  /insufficient_quota|credit balance is too low|key limit exceeded|reached your specified API usage limits/i;
const NO_TOOLS = /support(s)? tool|--jinja|--enable-auto-tool-choice|tools with reasoning_effort/i;
/** Servers such as llama.cpp report these with status 500, though the same request can never pass. */
const UNFIT = /roles must alternate|unexpected role|image input is not supported|required for image input/i;
const SECONDS: Record<string, number> = { h: 3600, m: 60, s: 1, ms: 0.001 };

export class Fault extends Error {
  /** Everything that the endpoint said. */
  detail = "";
  /** Its message alone, shortened and without the key. */
  said = "";
  /** The HTTP status, or 0 if nothing answered. */
  status?: number;
  action: "retry" | "shorten" | "dropReasoning" | "stop" = "stop";
  /** Seconds that the endpoint asked for. */
  wait?: number;
  /** The model's window in tokens, if the endpoint named it. */
  window?: number;
}

/** Whether the endpoint objects to what this request holds, and so may well take another. */
export const isAboutContents = (error: unknown): boolean =>
  error instanceof Fault && (error.action === "shorten" || [400, 403, 422].includes(error.status ?? 0));

/** The statuses for a path or a method that a server does not have. */
export const isNotServed = (status = 0): boolean => [404, 405, 501].includes(status);

export const transient = (reason: string): Fault => Object.assign(new Fault(reason), { action: "retry" });

interface Failure {
  status?: number;
  headers?: Headers;
  error?: unknown;
  code?: unknown;
  cause?: Failure;
}

/** Seconds, from the header, else from Gemini's `retryDelay`, else from words such as "try again in 1m30s". */
function waitOf(headers: Headers | undefined, detail: string): number | undefined {
  const after = headers?.get("retry-after") || Number.NaN;
  const seconds = Number.isNaN(Number(after)) ? (Date.parse(`${after}`) - Date.now()) / 1000 : Number(after);
  if (!Number.isNaN(seconds)) return Math.max(0, seconds);
  const [, duration] =
    /retryDelay\W+([\d.]+s)/.exec(detail) ??
    /(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|h|m(?!illi)|s))+)/i.exec(detail) ??
    [];
  return duration
    ?.matchAll(/([\d.]+) ?(ms|h|m|s)/g)
    .reduce((sum, [, amount, unit = ""]) => sum + (Number(amount) || 0) * (SECONDS[unit] ?? 0), 0);
}

/** An error in mid-stream comes without a status, but its code may stand for one. */
function statusOf({ code, type }: { code?: unknown; type?: unknown } = {}): number | undefined {
  if (Number(code) >= 400) return Number(code);
  if (/\binvalid_|policy|image/.test(`${code} ${type}`)) return 400;
}

export function toFault(thrown: unknown, { baseUrl, provider, model, key, keyVariable }: Endpoint): Fault {
  if (thrown instanceof Fault) return thrown;
  const failure = thrown as Failure;
  // Gemini wraps its errors in an array.
  const body = (Array.isArray(failure.error) ? failure.error[0]?.error : failure.error) as
    | { message?: unknown; code?: unknown; metadata?: { raw?: unknown } }
    | undefined;
  const status = failure.status ?? statusOf(body ?? undefined);
  const words = [
    body?.message ?? (typeof body === "string" ? body : messageOf(failure.cause ?? thrown)),
    body?.metadata?.raw ?? [],
  ]
    .flat()
    .join(": ");
  const said = brief(redact(words, key).replace(/\.$/, ""), 400);
  // The client starts its own message with the status, for a body that has none.
  const statusAndSaid = !status || said.startsWith(`${status} `) ? said : `${status} ${said}`;
  const detail = `${words} ${JSON.stringify(failure.error ?? "")}`;
  const { host } = new URL(baseUrl);
  const fault = (message: string, more: Partial<Fault> = {}) =>
    Object.assign(new Fault(message), { status, detail, said }, more);

  const retry = () => fault(`${host}: ${statusAndSaid}`, { action: "retry", wait: waitOf(failure.headers, detail) });

  if (detail.includes("openrouter_in_flight_budget")) return retry();
  if (status === 402 || SPENT.test(detail))
    return fault(
      `${host} says that the credit is spent (${said}): add credit or raise your limit, then go on with --continue.`,
      { status: 402 },
    );
  // A request that is larger than a minute's allowance is marked as a rate limit, but no wait would let it pass.
  const tooLarge = status === 413 || /request too large/i.test(detail);
  if (!tooLarge && (status === 429 || /rate.?limit/i.test(detail))) return retry();
  if (tooLarge || OVERFLOW.test(detail)) {
    return fault(
      `The request is too long for ${model} (${said}): give it less, or pick a model with a larger window.`,
      { action: "shorten", window: Number(WINDOW.exec(detail)?.[1]) || undefined },
    );
  }
  if (status === 401 || /API_KEY_INVALID|valid API key/i.test(detail)) {
    const problem = key ? "did not accept the API key" : "needs an API key, and none was sent";
    const login = "run `glovebox login`";
    const fix = keyVariable ? `correct ${keyVariable}, or unset it and ${login}` : `${login}, or set GLOVEBOX_API_KEY`;
    return fault(`${host} ${problem} (${said}): ${fix}.`, { status: 401 });
  }
  if (NO_TOOLS.test(detail))
    return fault(
      `${model} cannot call tools at ${host} (${said}): pick another with --model, or turn tool calls on in the server.`,
    );
  const isProxied = PROVIDERS[provider].wire === "responses" && providerAt(baseUrl) !== provider;
  if (isProxied && isNotServed(status))
    return fault(
      `${host} does not serve ${model} by the Responses API (${said}): if it speaks only Chat Completions, use --provider other.`,
    );
  if (
    status === 404 ||
    (status === 400 && /not a valid model|model.*(not found|not exist)|(invalid|unknown) model/i.test(detail))
  ) {
    return fault(`${host} does not know the model ${model} (${said}): check --model and --base-url.`);
  }
  if (UNFIT.test(detail) || (status && status < 500 && status !== 408 && status !== 409)) {
    const action = STALE_REASONING.test(detail) ? "dropReasoning" : "stop";
    return fault(`${host} refused the request (${statusAndSaid}).`, { action });
  }
  const code = String(failure.cause?.code ?? failure.code);
  if (!status && /CERT|TLS|SELF_SIGNED|UNABLE_TO_VERIFY/.test(code))
    return fault(`${host} has a certificate that cannot be trusted (${said}): check --base-url.`);
  if (/ConnectionRefused|ECONNREFUSED|ENOTFOUND/.test(code))
    return fault(`Nothing answers at ${baseUrl}: check --base-url, and that the server is running.`, {
      action: "retry",
      status: 0,
    });
  // Bun's own words for this give advice that is meant for a programmer.
  if (code === "ECONNRESET") return fault(`The connection to ${host} broke off`, { action: "retry" });
  return retry();
}
