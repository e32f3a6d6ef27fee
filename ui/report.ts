// The report of a run as lines of text: short enough for a screen, or whole.
import type { FileChange, HostTraffic, Report, SystemGroup } from "../common/events.ts";
import { count, oneLine, size, some } from "../common/text.ts";
import { MARKS, pathsOf } from "./format.ts";
import type { Style } from "./style.ts";

type Length = "short" | "whole";
type File = Pick<FileChange, "path" | "status" | "from">;

/** The most rows of each part. With the headings they leave room for a question on a screen of 24. */
const ROWS = { shared: 3, notable: 5, folders: 4, hosts: 4 };
const LABEL_WIDTH = "Elsewhere  ".length;

const fileLine = (file: File): string => `${MARKS[file.status]} ${pathsOf(file)}`;

const totals = (files: File[]): string =>
  [...Map.groupBy(files, ({ status }) => status)]
    .map(([status, { length }]) => `${length.toLocaleString("en")} ${status}`)
    .join(", ");

export function hostLine({ host, port, reached, refused, failed, sent, received }: HostTraffic): string {
  const facts = [
    (reached || sent || received) && `reached, ${size(sent)} sent, ${size(received)} received`,
    refused && `refused ${count(refused, "time")}`,
    failed && `failed ${count(failed, "time")}`,
  ];
  return `${oneLine(host)}:${port}  ${facts.filter((fact) => fact).join("; ")}`;
}

export function reportLines(
  report: Report,
  { style, width }: { style: Style; width: number },
  length: Length,
): string[] {
  const isWhole = length === "whole";
  let isCut = false;
  /** One row for each item, or as many as fit and then one for the rest. */
  const rows = <T>(items: T[], most: number, row: (item: T) => string, rest: (items: T[]) => string): string[] => {
    if (isWhole || items.length <= most) return items.map(row);
    isCut = true;
    return [...items.slice(0, most - 1).map(row), rest(items.slice(most - 1))];
  };
  const names = (all: string[], most: number) => {
    isCut ||= !isWhole && all.length > most;
    return some(all, isWhole ? all.length : most);
  };
  const groups = <Kind extends SystemGroup["kind"]>(kind: Kind) =>
    report.system.filter((group): group is Extract<SystemGroup, { kind: Kind }> => group.kind === kind);
  const filesOf = (some: SystemGroup[]) => some.flatMap(({ files }) => files);

  const notable = groups("notable").flatMap(({ what, files }) => files.map((file, n) => ({ what, file, n })));
  // One of each kind comes first, so that many of one kind cannot hide another.
  const notableRows = rows(
    isWhole ? notable : notable.toSorted((a, b) => a.n - b.n),
    ROWS.notable,
    ({ what, file }) => `! ${what}: ${fileLine(file)}`,
    (rest) => `! ${rest.length} more: ${[...new Set(rest.map(({ what }) => what))].join(", ")}`,
  );
  const packageRows = groups("packages").map((group) => {
    const verbs = (["installed", "updated", "removed"] as const).filter((verb) => group[verb].length);
    const done = verbs.map((verb) => `${verb} ${names(group[verb], 3)}`);
    return `${group.manager}: ${done.join("; ")} (${count(group.files.length, "file")})`;
  });
  const folders = groups("folder");
  const folderRow = ({ folder, files }: (typeof folders)[number]) => {
    isCut ||= files.length > 1;
    return files.length > 1 ? `${folder}  ${totals(files)}` : fileLine(files[0] as File);
  };
  const isListed = isWhole || filesOf(folders).length <= ROWS.folders;
  const isTemporary = ({ folder }: { folder: string }) =>
    Number(/^\/(tmp|var\/(tmp|cache|log))\/|\/\.cache\//.test(folder));
  const folderRows = isListed
    ? filesOf(folders).map(fileLine)
    : rows(
        folders.toSorted((a, b) => isTemporary(a) - isTemporary(b)),
        ROWS.folders,
        folderRow,
        (rest) => `${count(rest.length, "more folder")}: ${totals(filesOf(rest))}`,
      );

  const parts: [label: string, rows: string[]][] = [
    ["Shared", rows(report.shared, ROWS.shared, fileLine, (rest) => `and ${totals(rest)}`)],
    ["Elsewhere", [...notableRows, ...packageRows, ...folderRows]],
    ["Not known", report.incomplete ? [`! ${report.incomplete}`] : []],
    ["Hosts", rows(report.hosts, ROWS.hosts, hostLine, (rest) => `and ${rest.length} more`)],
    ["Ports left", report.ports.length ? [names(report.ports.map(String), 8)] : []],
    ["Stopped", rows(report.processes, 2, String, (rest) => `and ${rest.length} more processes`)],
  ];
  const lines = parts.flatMap(([label, rows]) =>
    rows.map((row, n) => {
      const fitted = isWhole || label === "Not known" ? oneLine(row) : shortened(oneLine(row), width - LABEL_WIDTH - 3);
      isCut ||= fitted !== oneLine(row);
      const painted = row.startsWith("! ") ? style.bold(style.yellow(fitted)) : fitted;
      return `  ${style.dim((n ? "" : label).padEnd(LABEL_WIDTH))}${painted}`;
    }),
  );
  const heading = style.bold("Report:");
  if (!lines.length) return [`${heading} nothing changed, no host was contacted, and nothing was left running.`];
  return [
    isCut ? `${heading} ${style.dim(`\`glovebox log ${report.conversation}\` has all of it`)}` : heading,
    ...lines,
  ];
}

/** Without its middle, since a path's end says as much as its start. */
function shortened(text: string, width: number): string {
  const whole = Bun.stringWidth(text);
  if (whole <= width) return text;
  const half = (width - 1) >> 1;
  return `${Bun.sliceAnsi(text, 0, half)}…${Bun.sliceAnsi(text, whole - half)}`;
}
