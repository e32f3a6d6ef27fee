// Every setting. A name serves as the flag, the GLOVEBOX_ variable and the key in config.toml.

import { parseGrant } from "../common/hosts.ts";
import { PROVIDER_NAMES } from "./providers.ts";

export interface Kind<T> {
  /** Nothing, if the text is not a valid value. */
  parse(text: string): T | undefined;
  expected: string;
  flag?: boolean;
  path?: boolean;
}

const kind = <T>(expected: string, parse: Kind<T>["parse"]): Kind<T> => ({ expected, parse });
const matching = (expected: string, pattern: RegExp) =>
  kind(expected, (text) => (pattern.test(text) ? text : undefined));
const oneOf = <T extends string>(...values: T[]) =>
  kind(`one of ${values.join(", ")}`, (text) => values.find((value) => value === text));
const atLeast = (least: number, whole = false, most = 2e6) =>
  kind(`a ${whole ? "whole " : ""}number from ${least} to ${most}`, (text) => {
    const value = /^[\d.]+$/.test(text) ? Number(text) : Number.NaN;
    return value >= least && value <= most && (!whole || Number.isInteger(value)) ? value : undefined;
  });

const name = matching("a name", /^\S+$/);
const flag = {
  ...kind("true or false", (text) =>
    /^(1|true|yes|on)$/i.test(text) ? true : /^(0|false|no|off)$/i.test(text) ? false : undefined,
  ),
  flag: true,
};
const url = kind("an http:// or https:// address without a password", (text) => {
  const parsed = URL.parse(text);
  if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.username || parsed.password) return;
  return parsed.origin + parsed.pathname.replace(/(\/chat\/completions|\/responses)?\/*$/, "") + parsed.search;
});
const bytes = kind("a size of 64m or more, such as 512m or 4g", (text) => {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([mgt])i?b?$/i.exec(text) ?? [];
  const value = Math.floor(Number(amount) * 1024 ** (2 + "mgt".indexOf(unit.toLowerCase())));
  return value >= 2 ** 26 ? value : undefined;
});
const host = kind("HOST or HOST:PORT, where HOST may start with *.", (text) => parseGrant(text) && text);

/** Never relative, or a project's links could redirect it. A path in a flag is made absolute before it is checked. */
const path = { ...matching("a path that starts with / or ~/", /^(\/|~\/|~$)/), path: true };

export interface Option<T> {
  kind: Kind<unknown>;
  otherwise: T;
  many?: boolean;
}

const one = <T>(kind: Kind<T>): Option<T | undefined> => ({ kind, otherwise: undefined });
const many = <T>(kind: Kind<T>): Option<T[]> => ({ kind, otherwise: [], many: true });
const withDefault = <T>(kind: Kind<T>, otherwise: NoInfer<T>): Option<T> => ({ kind, otherwise });
const off = withDefault(flag, false);

export const OPTIONS = {
  model: one(name),
  baseUrl: one(url),
  provider: one(oneOf(...PROVIDER_NAMES)),
  effort: one(oneOf("none", "minimal", "low", "medium", "high", "xhigh", "max")),
  showReasoning: off,
  summaryModel: one(name),
  contextWindow: one(atLeast(2048, true, 1e8)),
  idleTimeout: one(atLeast(0.1)),
  yes: off,
  review: off,
  scratch: off,
  confirm: off,
  noInput: off,
  json: off,
  check: one(matching("a command", /\S/)),
  share: many(path),
  read: many(path),
  allowHost: many(host),
  allowNetwork: off,
  publish: many(atLeast(1, true, 65_535)),
  maxSteps: withDefault(atLeast(1, true), 100),
  maxCost: withDefault(atLeast(0.0001), 5),
  timeout: withDefault(atLeast(0.1), 120),
  maxOutput: withDefault(atLeast(100, true, 1e7), 16_000),
  image: one(matching("an image name", /^\w[\w./:@-]*$/)),
  packages: many(matching("a Debian package name", /^[a-z\d][a-z\d.+:=~-]+$/)),
  memory: withDefault(bytes, 4 * 2 ** 30),
  cpus: one(atLeast(0.01, false, 1024)),
  disk: withDefault(bytes, 10 * 2 ** 30),
  env: many(matching("NAME or NAME=VALUE", /^[a-z_]\w*(=|$)/i)),
  keep: off,
  fresh: off,
  mount: withDefault(oneOf("auto", "mirror", "live"), "auto"),
  unhide: many(matching("a glob", /./)),
};

export type Options = { [Name in keyof typeof OPTIONS]: (typeof OPTIONS)[Name]["otherwise"] };
