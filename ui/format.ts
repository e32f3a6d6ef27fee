// Changes, commands and totals as lines of text.

import type { Event, FileChange, Result, Usage } from "../common/events.ts";
import { count, dollars, oneLine, visible } from "../common/text.ts";
import type { Style } from "./style.ts";

/** A change set is shown whole if its files, and then its diff, fit this many lines. */
const SHORT = { files: 14, diff: 40 };
/** The most lines for each part of a longer set. Deletions and warnings come last, next to the question. */
const SECTIONS = { added: 3, modified: 3, moved: 3, deleted: 8, tied: 4, held: 4, flagged: Infinity };
export const MARKS = { added: "A", modified: "M", deleted: "D", moved: "R" };

export const pathsOf = ({ from, path }: Pick<FileChange, "from" | "path">): string =>
  from ? `${from} → ${path}` : path;

const hunksOf = (file: FileChange): Bun.diff.Hunk[] | undefined => {
  const texts = file.texts?.();
  return texts && Bun.diff.hunks(texts.before, texts.after);
};

function fileLine(file: FileChange, hunks: Bun.diff.Hunk[] | undefined, style: Style): string[] {
  const { status, kind, detail, flag, held } = file;
  const lines = hunks?.flatMap((hunk) => hunk.lines) ?? [];
  const [added, removed] = ["+", "-"].map((sign) => lines.filter((line) => line.startsWith(sign)).length);
  const name = oneLine(pathsOf(file) + (kind === "folder" ? "/" : ""));
  const paint = { added: style.green, modified: style.yellow, moved: style.cyan, deleted: style.red }[status];
  const facts = [
    added && style.green(`+${added}`),
    removed && style.red(`−${removed}`),
    detail && style.dim(oneLine(detail)),
  ].filter((fact) => fact);
  const title = status === "deleted" ? style.bold(paint(`D ${name}`)) : `${paint(MARKS[status])} ${name}`;
  const warning = held ? `held back: ${held}` : flag && `careful: ${flag}`;
  return [
    [title, facts.join(" ")].join("  ").trimEnd(),
    ...(warning ? [`  ${style.bold(style.yellow(`! ${oneLine(warning)}`))}`] : []),
  ];
}

function diffLines(hunks: Bun.diff.Hunk[] | undefined, style: Style): string[] {
  const paint = (line: string) => ({ "+": style.green, "-": style.red })[line[0] ?? ""] ?? style.dim;
  return (hunks ?? []).flatMap(({ newStart, lines }, n) => [
    ...(n || newStart > 1 ? [`  ${style.cyan(`@@ line ${newStart}`)}`] : []),
    ...lines.map((line) => `  ${paint(line)(visible(line.replace(/\r$/, "␍")))}`),
  ]);
}

export function wholeDiff(files: FileChange[], style: Style): string[] {
  return files.flatMap((file) => {
    const hunks = hunksOf(file);
    return [
      ...fileLine(file, hunks, style),
      ...(file.texts && !hunks ? [style.dim("  binary, or too large to show")] : diffLines(hunks, style)),
    ];
  });
}

/** Groups files by folder, as deep as `most` lines allow. Every file is counted in some line. */
function grouped(files: FileChange[], most: number, style: Style): string[] {
  if (files.length <= most) return files.flatMap((file) => fileLine(file, undefined, style));
  const at = (depth: number) =>
    Map.groupBy(files, ({ path }) => path.split("/").slice(0, -1).slice(0, depth).join("/"));
  const groups = [3, 2, 1, 0].map(at).find((groups) => groups.size <= most) ?? at(0);
  return [...groups].flatMap(([folder, files]) => fileLine(standIn(files, folder), undefined, style));
}

/** One entry for all the files of a folder. */
function standIn(files: FileChange[], folder: string): FileChange {
  const first = files[0] as FileChange;
  if (files.length === 1) return first;
  const isAlike = files.every(({ status }) => status === first.status);
  const path = `${count(files.length, "file")} ${isAlike ? first.status : "changed"}${folder && ` in ${folder}/`}`;
  const status = isAlike ? first.status : "modified";
  return { ...first, status, kind: "file", from: undefined, path, detail: `such as ${pathsOf(first)}` };
}

/** A group shows one reason, so what waits only for another change is kept apart from the change that it waits for. */
function sectionOf({ held, flag, kind, status }: FileChange): string {
  if (held) return held.startsWith("it goes with ") ? "tied" : "held";
  return flag || kind === "git" ? "flagged" : status;
}

export function changeLines(files: FileChange[], style: Style): string[] {
  if (files.length > SHORT.files) {
    const sections = Map.groupBy(files, sectionOf);
    return Object.entries(SECTIONS).flatMap(([name, most]) => grouped(sections.get(name) ?? [], most, style));
  }
  const diffs = files.map((file) => ({ file, hunks: hunksOf(file) }));
  const shown = diffs.flatMap(({ file, hunks }) =>
    file.status === "deleted" ? [] : (hunks ?? []).flatMap(({ lines }) => lines),
  );
  const short = shown.length <= SHORT.diff && shown.every((line) => line.length < 400);
  return diffs.flatMap(({ file, hunks }) => [
    ...fileLine(file, hunks, style),
    ...(short && file.status !== "deleted" ? diffLines(hunks, style) : []),
  ]);
}

const duration = (ms: number): string => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`);

export const isClipped = (output: string): boolean => /^\[\d+ bytes omitted/m.test(output);

export function exitText({ status, stopped, output, ms }: Extract<Event, { type: "exit" }>): string {
  const words = {
    timeout: "timed out",
    memory: "out of memory",
    disk: "over the disk limit",
    interrupted: "interrupted",
    lost: "sandbox lost",
    declined: "not run",
  };
  const lines = output ? count(output.trimEnd().split("\n").length, "line") : undefined;
  return [
    stopped ? words[stopped] : status === 0 ? "ok" : `exit ${status ?? "unknown"}`,
    isClipped(output) ? "long output" : lines,
    stopped !== "declined" && ms !== undefined && duration(ms),
  ]
    .filter((part) => part)
    .join(", ");
}

export function usageText({ input, cached, output, cost }: Usage): string {
  const tokens = (n: number) => (n < 10_000 ? n.toLocaleString("en") : `${Math.round(n / 1000).toLocaleString("en")}k`);
  const share = cached ? ` (${Math.round((100 * cached) / Math.max(input, cached))}% cached)` : "";
  return `${tokens(input)} tokens in${share}, ${tokens(output)} out${cost === null ? "" : ` · ${dollars(cost)}`}`;
}

export function summaryLine({ steps, applied, waiting, usage, check }: Result): string {
  const hadModel = steps > 0 || usage.input > 0;
  return [
    ...(check ? [`check ${check.passed ? "passed" : "not passed"}`] : []),
    ...(hadModel ? [count(steps, "step")] : []),
    `${count(applied, "file")} changed${waiting ? `, ${waiting} waiting` : ""}`,
    ...(hadModel ? [usageText(usage)] : []),
  ].join(" · ");
}
