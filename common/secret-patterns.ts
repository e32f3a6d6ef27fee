// The secrets that show what they are, wherever they stand: credentials in URLs, and private keys.

export interface Span {
  start: number;
  end: number;
  /** What the mark in its place calls it. */
  label: string;
}

/** Defaults and stand-ins, which are all over a project's own files and protect nothing. */
const PLACEHOLDERS = [
  /^(my|db|test)?[_-]?(pass(word|wd)?|pwd?|user(name)?)$/i,
  /^(postgres(ql)?|mysql|mariadb|mongo(db)?|redis|rabbitmq|minioadmin|root|admin|guest|x-oauth-basic)$/i,
  /^(localhost|development|production|test(ing)?|(dis|en)abled|required|optional|undefined)$/i,
  /^(change[_-]?(me|this|it)|example|placeholder|redacted|glovebox|\[?your[_ -].*)$/i,
  /^(.)\1*$/,
  // A variable, or a blank in a template.
  /^(\$\{.*|\$\(.*|\$[A-Z_]+|\$[a-z_]+|\$[A-Z\d]+(_[A-Z\d]+)+|#?\{.*\}|<.*>|%[sv]|%\(\w+\)s|%\w+%)$/s,
];

export const isPlaceholder = (value: string): boolean => PLACEHOLDERS.some((pattern) => pattern.test(value));

export const hasLettersAndDigits = (word: string): boolean => /\d/.test(word) && /[a-z]/i.test(word);

const USER = /([^\s/:"'`<>?#[,|]{0,512})/.source;
/** An image's digest follows an @ too, as in `docker://node:24@sha256:…`. */
const BEFORE_HOST = /@(?=[\w[$%{])(?!sha256:)/.source;
/** With one of these after the colon, as in `//host:80/a@b` or `//host:$PORT?to=a@b`, there is no password. */
const PORT = /(?:\d{1,5}|\w{0,32}port|\*|\$\w{1,32}|[$#]?\{[^/]{0,64}\}|%[sd])[/?#,;|]/.source;
/** A URL that is complete before the next field of a list or a table, as in `//host:6379/0,a@b`, has none either. */
const PORT_TO_FIELD_END = /(?:\d{1,5}|\$[A-Z_]{1,32})(?:\/[\w.-]{0,64})?[,;|]/.source;
/** One character of a URL, short of the next URL in a list. */
const IN_URL = /(?!:\/\/)[^\s"'`<>]/.source;
const DATABASE = /\b(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|amqps?)(?:\+\w{1,20})?:\/\//.source;

/** A password may hold a slash, as base64 does. A URL's parser takes it for a path, and so may not be asked. */
export const SLASHED_USER_INFO = new RegExp(
  `://(?![a-z]:/|[^:/]{0,512}@)${USER}:(?!${PORT})((?:(?![@/])${IN_URL}){0,256}/(?:(?!@)${IN_URL}){0,256}(?:@[\\w@+=-]{0,256})?)${BEFORE_HOST}`,
  "gi",
);
/** Each captures a URL's user and password. */
const USER_INFO = [
  new RegExp(`://${USER}(?::(?!\\d+[?#,;|])((?:(?!/)${IN_URL}){1,4096}))?${BEFORE_HOST}`, "g"),
  SLASHED_USER_INFO,
  // A database's URL has no @ in its path, so the password reaches to the last one.
  new RegExp(`://(?<=${DATABASE})${USER}:(?!${PORT_TO_FIELD_END})((?:(?!\\?)${IN_URL}){1,512})${BEFORE_HOST}`, "gi"),
];
/**
 * HTML escapes the & between parameters, and so does Go's JSON. JDBC has a semicolon before its password.
 * A # that follows no URL starts a comment, and a semicolon before a call ends a statement.
 */
const PARAMETER_START = /[?&]|(?<=[\w/=-])#|;(?=(?:password|pwd)=(?![\w.]{1,100}\([^\n;]{0,200}\)))|&amp;|\\u0026/
  .source;
/** A token that says where a list goes on is no credential, and most keys are not. */
const SECRET_PARAMETER =
  /[\w-]{0,40}(?:(?<!(?:page|next|continuation|sync)[_-]?)token|secret|passw(?:or)?d|pwd|signature|(?:access|private|auth|api|app|client|secret|subscription)[_-]?key)|pass|key|sig|auth|jwt/
    .source;
/** A token may hold a slash, as base64 does, or an @ or a colon. After a bare "key", these are part of an object's name. */
const PARAMETER_VALUE = /(?<![?&#;]key=|\\u0026key=)(?![@:])(?:[\w%.~+!*/@-]|:(?=\w)){8,}|[\w%.~+!*-]{8,}/.source;
const IN_QUERY = new RegExp(`(?:${PARAMETER_START})(?:${SECRET_PARAMETER})=(${PARAMETER_VALUE})`, "gi");

export function* credentialsInUrls(text: string): Generator<Span> {
  const label = "credential";
  for (const { 1: user = "", 2: password = "", index } of USER_INFO.flatMap((pattern) => [...text.matchAll(pattern)])) {
    const start = index + "://".length;
    const end = start + user.length;
    // Many services take a token in place of the user's name.
    const isToken = user.length >= 20 && hasLettersAndDigits(user) && !/[@{;]|%40/.test(user);
    if (isToken) yield { start, end, label };
    if (password && !isPlaceholder(password)) yield { start: end + 1, end: end + 1 + password.length, label };
  }
  for (const { 0: whole, 1: value = "", index } of text.matchAll(IN_QUERY)) {
    const end = index + whole.length;
    if (hasLettersAndDigits(value) && !isPlaceholder(value)) yield { start: end - value.length, end, label };
  }
}

const KEY_MARKER = /-----(BEGIN|END) [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----/g;
export const KEY_LINE = /[A-Za-z0-9+/]{40,}={0,2}/g;
/** The most that may stand between two lines of a key: headers, quotes, or what grep puts before each line. */
const GAP = 240;
const LONGEST_KEY = 2 ** 14;

/** The bodies of private keys, also where only the start or the end of one is shown. Code that names a marker stays. */
export function* privateKeys(text: string): Generator<Span> {
  yield* looseKeyLines(text);
  const markers = [...text.matchAll(KEY_MARKER)];
  for (let n = 0; markers.length && n <= markers.length; n++) {
    const [before, after] = [markers[n - 1], markers[n]];
    const from = before ? before.index + before[0].length : 0;
    const to = after?.index ?? text.length;
    const [opens, closes] = [before?.[1] === "BEGIN", after?.[1] === "END"];
    const label = "private key";
    if (opens && closes && isOnlyBase64(text.slice(from, to))) {
      yield { start: from, end: to, label };
      continue;
    }
    const first = opens ? runsOfLines(text, from, Math.min(to, from + LONGEST_KEY))[0] : undefined;
    if (first && first.start - from <= GAP) yield { ...first, label };
    const last = closes ? runsOfLines(text, Math.max(from, to - LONGEST_KEY), to).at(-1) : undefined;
    if (last && to - last.end <= GAP) yield { start: last.start, end: to, label };
  }
}

/** PEM wraps base64 at 64 columns, and OpenSSH at 70. A diff's sign, or what grep prints, may come first. */
const WRAPPED_LINE = /(?<=^|[\s:"']|\\n|(?:^|-\d+)-|^\+)(?:[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{70})(?=$|["']|\\[rn])/gm;
const MARKER_OR_LINE = new RegExp(`-----(BEGIN|END) [A-Z0-9 ]{1,60}-----|${WRAPPED_LINE.source}`, "gm");

/** In random base64, about two letters in five are capitals. A path has few, and a hash in hex has one case. */
const isRandom = (line: string): boolean => /[a-z]/.test(line) && line.replace(/[^A-Z]/g, "").length >= 10;

/** Lines that are wrapped as a key's are, where no marker says what they are part of. */
function looseKeyLines(text: string): Span[] {
  const spans: Span[] = [];
  let [inBlock, end] = [false, 0];
  for (const { 0: found, 1: marker, index } of text.matchAll(MARKER_OR_LINE)) {
    if (index - end > GAP) inBlock = false;
    end = index + found.length;
    if (marker) inBlock = marker === "BEGIN";
    else if (!inBlock && isRandom(found)) spans.push({ start: index, end, label: "private key" });
    // The lines just before an END are of its block.
    for (let next = index; marker === "END" && next - (spans.at(-1)?.end ?? Number.NEGATIVE_INFINITY) <= GAP; )
      next = spans.pop()?.start ?? 0;
  }
  return spans;
}

function isOnlyBase64(body: string): boolean {
  return /[\w+/]{8}/.test(body) && !/[^\w\s+/=\\-]/.test(body);
}

/** Where lines of base64 follow one another. A shorter line belongs to them if the text ends with it. */
function runsOfLines(text: string, from: number, to: number): { start: number; end: number }[] {
  const runs: { start: number; end: number }[] = [];
  for (const { 0: line, index } of text.slice(from, to).matchAll(KEY_LINE)) {
    const [start, last] = [from + index, runs.at(-1)];
    if (last && start - last.end <= GAP) last.end = start + line.length;
    else runs.push({ start, end: start + line.length });
  }
  const last = runs.at(-1);
  if (last && text.length - last.end <= GAP && /^\s+[\w+/=]+$/.test(text.slice(last.end))) last.end = text.length;
  return runs;
}
