// Groups the changes outside the shared folders, so that an install is one line and what outlives it stands out.
import { join } from "node:path";
import type { SystemGroup } from "../common/events.ts";
import { ancestors } from "../common/paths.ts";
import type { Installs } from "../sandbox/environments.ts";
import { isToolStore, type SystemChanges, type SystemFile } from "../sandbox/guest/protocol.ts";

/** Files that make something run later, or give someone a way in. They stand out even when a package brings them. */
const NOTABLE: [what: string, paths: RegExp][] = [
  ["cron job", /^\/etc\/(ana)?crontab$|^\/(etc\/cron\.\w+|var\/spool\/(cron|at))\/./],
  ["service", /\/systemd\/(system|user)\/.|^\/etc\/(init\.d\/.|rc\.local$|supervisor\/conf\.d\/.)|\/autostart\/./],
  ["shell start-up", /\/\.(bashrc|bash_(profile|login|logout|aliases)|profile|z(shrc|shenv|profile|login))$/],
  ["shell start-up", /^\/etc\/(profile$|bash\.bashrc$|environment$|(profile\.d|zsh|fish)\/.)|\/\.config\/fish\/./],
  ["ssh access", /\/\.ssh\/.|^\/etc\/ssh\/sshd_config/],
  ["users and rights", /^\/etc\/(passwd$|shadow$|group$|sudoers|pam\.d\/.)/],
  ["loaded into every program", /^\/etc\/ld\.so\.preload$/],
  ["package source", /^\/etc\/apt\/(sources\.list|trusted\.gpg|keyrings\/.)/],
  ["certificate authority", /^\/usr\/local\/share\/ca-certificates\/./],
  ["host names", /^\/etc\/hosts$/],
  ["glovebox's own program", /^\/opt\/glovebox\//],
];

interface Manager {
  name: string;
  /** The file that each installed package has. Its first group is the package's name. */
  record: RegExp;
  /** What the manager writes besides the files that its packages list. */
  housekeeping: RegExp;
}

const MANAGERS: Manager[] = [
  {
    name: "pip",
    record: /\/([^/]+)-[^/-]+\.dist-info\/RECORD$/,
    housekeeping: /\/(site|dist)-packages\/|\/\.cache\/(pip|uv)\//,
  },
  {
    name: "npm",
    record: /^(?:(?!\/node_modules\/).)*\/lib\/node_modules\/((?:@[^/]+\/)?[^/]+)\/package\.json$/,
    housekeeping: /\/lib\/node_modules\/|\/\.npm\/|^\/tmp\/node-compile-cache\//,
  },
  { name: "gem", record: /\/specifications\/([^/]+?)-\d[^/]*\.gemspec$/, housekeeping: /\/gems?\// },
  {
    name: "apt",
    // A package's .list outlives its removal, for as long as its settings do.
    record: /^\/var\/lib\/dpkg\/info\/([^/:]+)(?::\w+)?\.md5sums$/,
    housekeeping:
      /^\/var\/(lib|cache|log)\/(dpkg|apt|debconf|ldconfig|alternatives|ucf|man|systemd)\b|^\/etc\/(alternatives\/|ld\.so\.cache$)|^\/usr\/(lib|share)\/.*\.pyc$/,
  },
];

const VERBS = { added: "installed", modified: "updated", deleted: "removed" };
/** How many names deep a folder's group goes. */
const DEPTH = 3;

const bare = (files: SystemFile[]) => files.map(({ path, status }) => ({ path, status }));

function folderOf(path: string, home: string): string {
  const top = path.startsWith(`${home}/`) ? home : "";
  const names = path.slice(top.length).replace(/\/$/, "").split("/").slice(1, -1);
  return `${[top, ...names.slice(0, top || path.startsWith("/tmp/") ? DEPTH - 1 : DEPTH)].join("/")}/`;
}

/** What was asked for comes before what it depends on. */
function packagesOf({ name, record }: Manager, { files, automatic }: SystemChanges) {
  const requested = new Set(files.flatMap(({ path }) => path.match(/.*\/(?=REQUESTED$)/)?.[0].concat("RECORD") ?? []));
  const found = files.flatMap(({ path, status, manager = name }) => {
    // A Debian package may hold a package of another manager's.
    const named = manager === name ? record.exec(path)?.[1] : undefined;
    const isDependency = name === "pip" ? !requested.has(path) : automatic.includes(named ?? "");
    return named ? { name: named, status, isDependency } : [];
  });
  return found.sort((a, b) => Number(a.isDependency) - Number(b.isDependency));
}

/** Each file is in exactly one group. */
export function groupChanges(changes: SystemChanges, home: string): SystemGroup[] {
  const packages = new Map(MANAGERS.map((manager) => [manager, packagesOf(manager, changes)]));
  const active = MANAGERS.filter((manager) => packages.get(manager)?.length);
  const managerOf = ({ path, manager }: SystemFile) =>
    active.find(({ name, housekeeping }) => (manager ? name === manager : housekeeping.test(path)));
  const whatIs = ({ path }: SystemFile) => NOTABLE.find(([, paths]) => paths.test(path))?.[0];

  const notable = Map.groupBy(changes.files, whatIs);
  const managed = Map.groupBy(notable.get(undefined) ?? [], managerOf);
  const loose = Map.groupBy(managed.get(undefined) ?? [], ({ path }) => folderOf(path, home));
  return [
    ...[...notable].flatMap(([what, files]): SystemGroup[] =>
      what ? [{ kind: "notable", what, files: bare(files) }] : [],
    ),
    ...active.map((manager): SystemGroup => {
      const byStatus = Object.groupBy(packages.get(manager) ?? [], ({ status }) => VERBS[status]);
      const names = (verb: string) => [...new Set(byStatus[verb]?.map(({ name }) => name))];
      const lists = { installed: names("installed"), updated: names("updated"), removed: names("removed") };
      return { kind: "packages", manager: manager.name, ...lists, files: bare(managed.get(manager) ?? []) };
    }),
    ...[...loose].map(([folder, files]): SystemGroup => ({ kind: "folder", folder, files: bare(files) })),
  ];
}

/** A program that no package manager knows of, a folder of one in /opt, or a Python venv. */
const PROGRAM = /^\/opt\/([^/]+)\/.|^(?!\/(?:var\/)?tmp\/).*\/(?:s?bin\/([^/]+)|([^/]+)\/pyvenv\.cfg)$/;
/** A package that was only downloaded may have a bin folder too. */
const DOWNLOADS = /\/(\.npm|\.bun\/install\/cache|\.cache\/yarn|\.cargo\/(registry|git)|go\/pkg\/mod)\//;

function programAt(path: string, home: string): string | undefined {
  if (DOWNLOADS.test(path)) return;
  // The home folder may itself be in /tmp.
  const found = PROGRAM.exec(path.startsWith(`${home}/`) ? `/~${path.slice(home.length)}` : path);
  return found?.[1] ?? found?.[2] ?? found?.[3];
}

/** What a run has installed, by name. */
export function installsIn(groups: SystemGroup[], home: string): string[] {
  const packages = groups.flatMap((group) => (group.kind === "packages" ? [...group.installed, ...group.updated] : []));
  const loose = groups.flatMap((group) => (group.kind === "folder" ? group.files : []));
  const added = new Set(loose.flatMap(({ path, status }) => (status === "added" ? path : [])));
  // A new venv goes by its folder's name, and not by those of its scripts.
  const isInNewVenv = (path: string) => added.has(join(path, "../../pyvenv.cfg"));
  const programs = [...added].flatMap((path) => (!isInNewVenv(path) && programAt(path, home)) || []);
  return [...new Set([...packages, ...programs])];
}

const SYSTEM_STORES = /^\/(run|var\/(cache|log|lib\/apt))\/|\/__pycache__\//;

/** What tools write merely by being run: caches, logs, histories and empty folders. */
export const isByProduct = (path: string): boolean =>
  path.endsWith("/") || SYSTEM_STORES.test(path) || [...ancestors(path), path].some(isToolStore);

/** Those of the named installs that are still among these paths, with one path of each. */
export function installsAmong(known: string[], paths: string[], home: string): Installs {
  const namesAt = (path: string) => [programAt(path, home), ...MANAGERS.map(({ record }) => record.exec(path)?.[1])];
  const present = new Map(paths.flatMap((path) => namesAt(path).map((name) => [name, path] as const)));
  const names = [...new Set(known)].filter((name) => present.has(name));
  return { names, paths: Object.fromEntries(names.map((name) => [name, present.get(name) as string])) };
}
