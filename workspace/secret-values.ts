// Picks the secrets out of a hidden file. One loose reading serves .env, INI, YAML, TOML, JSON, XML and shell lines.
import { unescape as decodeUrl } from "node:querystring";
import { attempt } from "../common/paths.ts";
import {
  credentialsInUrls,
  hasLettersAndDigits,
  isPlaceholder,
  KEY_LINE,
  privateKeys,
} from "../common/secret-patterns.ts";

const KEY = /(?<![\w.-])([\w.-]{1,100})["']?[ \t]*(?:=>|:=|[=:>])[ \t]*/g;
const VALUE = /"((?:[^"\\\n]|\\.){0,4096})"|'((?:[^'\n]|''){0,4096})'|([^\s]{1,4096})/y;
/** A space or a separator must follow the closing quote. Any other quote opens a later value. */
const QUOTED_LINES = /("""|'''|["'`])((?:(?!\1)[^\\]|\\.){0,65536})\1(?![^\s,;)\]}])/sy;
const YAML_BLOCK = /[|>][+-]?[ \t]*\r?\n( +)(.*(?:[\r\n]+\1.*){0,1000})/y;
/** Within a value, a setting is judged by its own key, and a PEM marker is in any code that reads keys. */
const SETTING_OR_MARKER = /^["']?[\w.-]{1,100}["']?(?::\s|[ \t]*=[ \t]*[^=\s])|^-----/;
/** All up to the next key, with the indented lines that follow: a list, a block of text, a part of a longer setting. */
const UP_TO_NEXT_KEY =
  /(?:(?!(?<![\w.-])[\w.-]{1,100}["']?[ \t]*(?::[\s"{[/]|=[ \t]*[^=\s,]|>)|(?<=\s)#)(?:.|\r?\n(?=[ \t-]))){0,4096}/y;
const TOKEN = /(?<![\w${])[\w/.~][\w+/.~-]{11,}/g;
const REST_OF_LINE = /.{0,4096}/y;
/** The value of a key such as "auth" may have keys of its own. */
const TABLE = /[{[]+["\s]|<\w+>/y;
const WORD = /["']?([a-z_-]{1,32})(?![^\s"',])/y;
const NAME = /["']?([\w.-]{1,100})/y;
const NAMING_KEY = /(user|name|db|database|host)$/i;

/** Each ends where a secret begins that has no `=` or `:` to tie it to a key. */
const BEFORE_SECRET = [
  // An option. Many that only sound secret take a name, or nothing: --secret-id, --sort-keys, --ask-pass.
  /(?<![\w-])--?(?!(?:no|ask|with|show|use)-)(?<key>(?:\w[\w-]{0,40})?(?:token|passw(?:or)?d|passphrase|secret|(?:\b|store|key)pass|(?:api|access|secret|private|account|auth)[_-]?key))(?:[ \t]|\\\r?\n){1,64}/gi,
  // As in fish, csh, `npm set` and `aws configure set`.
  /\bset(?:env|x)? (?:-\w+ ){0,4}(?<key>(?![a-z]+ )[\w./:-]{0,100}(?:[tT]oken|TOKEN|password|PASSWORD|secret|SECRET|_key|_KEY)) /g,
  /\b(?:mysql|mariadb)[^\n|;]{0,200}? -p/g,
  /\b(?:sshpass|(?:(?:docker|podman|az|oc) login|mongo\w*)(?:(?! && )[^\n|;]){0,200}?) -p ?/g,
  /\bredis-cli[^\n|;]{0,200}? -a /g,
  /\bcurl[^\n|;]{0,400}? (?:-[a-zA-Z]{0,8}u ?|--user[ =])["']?[^\s:]{0,100}:/g,
  // SQL, and then .netrc and its like. In a sentence, the word after "password" is an ordinary one.
  /\b(?:password|identified by) (?=')/gi,
  /(?:^[ \t]*|\b(?:machine|login|user|port)[ \t]+\S{1,200}[ \t]+)password[ \t]+(?![\s=:])/gm,
];
/** The next option, the shell's syntax, a container's ports, or a file that holds the key. */
const NO_ARGUMENT = /^[-<>|&;]|^([\d.]+:)?\d{1,5}:\d{1,5}$|\.key$/;

const SECRET_KEY =
  /secret|token(?!iz)|pass(w|phrase|code)|mnemonic|seed_phrase|credential|webhook|(^|_)(pass|pwd?|keys?|auth|authorization|salt|pepper|dsn|pat|cookie|jwt|sk)([_\d]|$)|[a-z](pass|pwd)$|(api|app|access|priv(ate)?|secret|master|signing|encryption)key/;
/** `TOKEN_URL` and `KEY_FILE` only say something about a secret. A public key is none, nor is the key of a table. */
const ABOUT_A_SECRET =
  /(^|_)(public|publishable)_|^(partition|sort|range|index|foreign)_key$|(?<!webhook)_(ur[li]|endpoint)$|_(file|path|dir|name|alias|type|host|domain|port|user(name)?|email|header|prefix|alg(orithm)?|method|mode|usage|driver|backend|strategy|provider|region|issuer|audience|scopes?|ttl|timeout|lifetime|expir[a-z]*(_[a-z]+)?|version|model)$/;
/** A value that says where something is, whatever its key. */
const PLACES = [
  /^(~|\.{1,2}|\/Users)\//,
  // Base64 may start with a slash too, but hardly with two words.
  /^(\/[a-z_.-]+\d*){2}(\/|$)/,
  /^\/[a-z_-]+\/?$/,
  /^[\w./-]+\.(pem|crt|p8|p12|pfx|jks|json|txt|ya?ml|log)$/,
  /^[\w./-]*\/[\w.-]+\.key$/,
  /^https?:\/\/(localhost|127\.0\.0\.1)(:\d+)?(\/[a-z_-]*)*$/,
];
/** What a bare "key" is in a bucket, as in Terraform's state: a path or a file's name, which ends in a plain word. */
const OBJECT_NAME = /^[a-z\d_./-]+[./][a-z_-]{2,12}$/;
/** In a header, or given to curl in place of a user's name. */
const CREDENTIALS = [/\b(?:bearer|basic) ([\w+/=.~-]{12,})/gi, / (?:-u ?|--user[ =])["']?([\w-]{20,4096}):/g];
const PGPASS_LINE = /^[^:\s]+:(?:\d+|\*):[^:\s]+:[^:\s]+:(.+)$/gm;
/** A shell's or Compose's default for a variable. It may be another variable with a default. */
const WITH_DEFAULT = /\$\{(\w{1,100}):[-=](?:\$\{\w{1,100}:[-=]){0,4}(["']?)([^{}\n]{1,256}?)\2\}+/g;
/** A path may start with one of these, as in an .envrc. */
const FOLDER_VARIABLE = /\$(?:HOME|PWD|XDG_\w{1,20})(?=\/)/g;
/** A cell of a CSV file, with quotes or without, and what ends it. */
const CELL = /(?:"((?:[^"]|""){0,4096})"|([^,\r\n]*))(,|[\r\n]+|$)/g;

const matchAt = (pattern: RegExp, text: string, lastIndex: number): RegExpExecArray | null =>
  Object.assign(pattern, { lastIndex }).exec(text);

/** What a mark calls a key's value. What reads as a key may be a token itself, as in `curl -u sk_live_…: URL`. */
const labelFor = (key: string): string =>
  key.split(/[_.-]/).some((word) => word.length >= 12 && hasLettersAndDigits(word)) ? "secret" : key;

function looksSecret(key: string): boolean {
  const words = key.replace(/(?<=[a-z])(?=[A-Z])|[.-]/g, "_").toLowerCase();
  return SECRET_KEY.test(words) && !ABOUT_A_SECRET.test(words);
}

/** Whether a value can be removed wherever it stands, without taking everyday words and numbers along. */
function isDistinctive(value: string): boolean {
  const isWordOrNumber = /^([a-z]+|[\d.]+)$/i.test(value);
  if (value.length < (isWordOrNumber ? 8 : 6) || value.length > 4096) return false;
  return !isPlaceholder(value) && !PLACES.some((place) => place.test(value));
}

/** For a value over several lines: the whole of it, and each line, since a command may show one alone. */
function readLines(text: string, start: number): string[] {
  const whole = (matchAt(QUOTED_LINES, text, start) ?? matchAt(YAML_BLOCK, text, start))?.[2] ?? "";
  const lines = whole.split("\n").map((line) => line.replace(/\\\r?$/, "").trim());
  return [whole.trim(), ...lines.filter((line) => !SETTING_OR_MARKER.test(line))];
}

/** The ways to read the value that starts at a place, within its line. The first is what it takes up in the text. */
function readValue(text: string, start: number, { toLineEnd }: { toLineEnd: boolean }): string[] {
  const [written = "", double, single] = matchAt(VALUE, text, start) ?? [];
  if (single !== undefined) return [single, single.replaceAll("''", "'")];
  if (double !== undefined) return [double, attempt(() => JSON.parse(written)) ?? double.replace(/\\(.)/g, "$1")];
  const line = toLineEnd ? (matchAt(REST_OF_LINE, text, start)?.[0] ?? "") : written;
  const value = line.replace(/(^#\s|\s#).*|<\/.*|\s\\$/, "").trim();
  // The first word of a sentence is an ordinary one, but a token may have a command after it.
  const word = written.replace(/<\/.*|["',;]$/, "");
  const isSentence = /^[a-z]+ /i.test(value) && !value.includes(" -");
  // A semicolon may be part of a password, or end it, as in a connection string.
  return isSentence ? [value] : [word, word.replace(/;.*/, ""), value];
}

/** Whatever the syntax around them, words of letters and digits that belong to a secret's key are secrets. */
const tokensAt = (text: string, start: number): string[] =>
  (matchAt(UP_TO_NEXT_KEY, text, start)?.[0].match(TOKEN) ?? []).filter(hasLettersAndDigits);

/** The values of secret-looking keys, each with its key. */
function secretSettings(text: string): Map<string, string> {
  const secrets = new Map<string, string>();
  const words = new Set<string>();
  const verdicts = new Map<string, boolean>();
  /** What a key called "value" is the value of: the name given just before it, or the table that it opens. */
  let subject = "";
  for (let found = matchAt(KEY, text, 0); found; ) {
    const { 0: whole, 1: written = "", index } = found;
    const start = index + whole.length;
    const key = /^value$/i.test(written) ? subject : written;
    subject = /^(name|key)$/i.test(written) ? (matchAt(NAME, text, start)?.[1] ?? "") : written;
    let length = 0;
    if (verdicts.getOrInsertComputed(key, looksSecret)) {
      // Only a setting that has a line to itself can have spaces in a value without quotes.
      const toLineEnd = /(^|\n)[ \t]*$/.test(text.slice(Math.max(index - 32, 0), index));
      const values = matchAt(TABLE, text, start) ? [] : readValue(text, start, { toLineEnd });
      for (const value of [...values, ...readLines(text, start), ...tokensAt(text, start)])
        if (key !== "key" || !OBJECT_NAME.test(value)) secrets.set(value, labelFor(key));
      // JSON within quotes has keys of its own too.
      const unquoted = values.at(-1) ?? "";
      if (matchAt(TABLE, unquoted, 0)) for (const [value, label] of secretSettings(unquoted)) secrets.set(value, label);
      length = values[0]?.length ?? 0;
    }
    if (NAMING_KEY.test(key)) words.add(matchAt(WORD, text, start)?.[1] ?? "");
    found = matchAt(KEY, text, start + length);
  }
  // A password that is also the name of the user or the database is a word of the project.
  for (const word of words) secrets.delete(word);
  return secrets;
}

export const asSetting = (key: string, value: string): string => `\n${key}=${JSON.stringify(value)}`;

function* rowsOf(csv: string): Generator<string[], undefined> {
  const row: string[] = [];
  for (const [, quoted, bare = "", end] of csv.matchAll(CELL)) {
    row.push(quoted?.replaceAll('""', '"') ?? bare.trim());
    if (end !== ",") yield row.splice(0);
  }
}

/** Each cell as a setting with its column's name, if any column looks secret. */
export function csvAsSettings(csv: string): string {
  const rows = rowsOf(csv);
  const keys = rows.next().value?.map((name) => name.replace(/\W+/g, "_").slice(0, 100)) ?? [];
  if (!keys.some(looksSecret)) return "";
  const settings = rows.flatMap((row) => row.slice(0, keys.length).map((cell, n) => asSetting(keys[n] ?? "", cell)));
  return settings.toArray().join("");
}

/** The values that must not reach the model, each with what it is called. */
export function secretsIn(written: string): Map<string, string> {
  const withPaths = written.replace(FOLDER_VARIABLE, "~");
  // A default is the value of its variable, and of whatever the variable stands in.
  const text = withPaths.replace(WITH_DEFAULT, "$3");
  const defaults = [...withPaths.matchAll(WITH_DEFAULT)].map(([, key = "", , value = ""]) => asSetting(key, value));
  const secrets = secretSettings(text + defaults.join(""));
  for (const pattern of BEFORE_SECRET)
    for (const { 0: before, index, groups } of text.matchAll(pattern)) {
      const start = index + before.length;
      for (const value of [...readValue(text, start, { toLineEnd: false }), ...readLines(text, start)])
        if (!NO_ARGUMENT.test(value)) secrets.getOrInsert(value, groups?.key ?? "password");
    }
  for (const [, value = ""] of CREDENTIALS.flatMap((pattern) => [...text.matchAll(pattern)]))
    if (hasLettersAndDigits(value)) secrets.getOrInsert(value, "credential");
  for (const [, value = ""] of text.matchAll(PGPASS_LINE)) secrets.getOrInsert(value, "password");
  for (const { start, end, label } of credentialsInUrls(text))
    for (const value of [text.slice(start, end), decodeUrl(text.slice(start, end))]) secrets.getOrInsert(value, label);
  for (const { start, end, label } of privateKeys(text))
    for (const [line] of text.slice(start, end).matchAll(KEY_LINE)) secrets.set(line, label);
  // Such as .vault_pass, or Rails' master.key.
  if (/^[^\s=:]+=*$/.test(text.trim()) && !/^[A-Z_]+=$/.test(text.trim())) secrets.set(text.trim(), "password");
  // `API_KEY=API_KEY` is a blank that has yet to be filled in.
  return new Map(secrets.entries().filter(([value, key]) => isDistinctive(value) && value !== key));
}
