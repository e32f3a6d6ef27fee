// Which versions of its tools a project asks for, by the files that version managers read.

export interface Wanted {
  tool: string;
  version: string;
  file: string;
}

const ALIASES: Record<string, string> = { nodejs: "node", golang: "go" };
export const toolName = (name: string): string => ALIASES[name] ?? name;

type Pairs = (string | undefined)[][];
const firstWord = (text: string) => /^[ \t]*([^\s#]+)/m.exec(text)?.[1];
const pairs = (text: string, pattern: RegExp): Pairs => [...text.matchAll(pattern)].map((match) => match.slice(1));

const mise = (text: string): Pairs =>
  Object.entries((Bun.TOML.parse(text) as { tools?: object }).tools ?? {}).map(([tool, value]) => {
    const first = [value].flat()[0];
    return [tool, `${first?.version ?? first}`];
  });
const rust = (text: string): Pairs => [["rust", /^\s*channel\s*=\s*["'](.*?)["']/m.exec(text)?.[1] ?? firstWord(text)]];
const devcontainer = (text: string): Pairs => [["image", /^[\s{]*"image"\s*:\s*"(.*?)"/m.exec(text)?.[1]]];

/** The first file that names a tool decides. */
const READERS: Record<string, (text: string) => Pairs> = {
  ".nvmrc": (text) => [["node", firstWord(text)]],
  ".node-version": (text) => [["node", firstWord(text)]],
  ".python-version": (text) => [["python", firstWord(text)]],
  ".ruby-version": (text) => [["ruby", firstWord(text)]],
  "rust-toolchain": rust,
  "rust-toolchain.toml": rust,
  ".sdkmanrc": (text) => pairs(text, /^(\w+)=(\S+)/gm),
  "mise.toml": mise,
  ".mise.toml": mise,
  ".config/mise/config.toml": mise,
  ".tool-versions": (text) => pairs(text, /^([\w-]+)[ \t]+([^\s#]+)/gm),
  "package.json": (text) => pairs(text, /"packageManager"\s*:\s*"(\w+)@([\w.-]+)/g),
  // Another major version of pnpm refuses this node_modules, or rewrites the lock file.
  "node_modules/.modules.yaml": (text) => pairs(text, /^\s*"?packageManager"?: ["']?(pnpm)@([\w.-]+)/gm),
  ".devcontainer/devcontainer.json": devcontainer,
  ".devcontainer.json": devcontainer,
};

/** `read` gives the text of a file in one folder, which is empty if there is none. */
export function wantedVersions(read: (file: string) => string): Wanted[] {
  const found = Object.entries(READERS).flatMap(([file, reader]) => {
    try {
      return reader(read(file).replace(/^\ufeff/, "")).map(([tool = "", version = ""]) => ({
        tool: toolName(tool),
        version,
        file,
      }));
    } catch {
      // A damaged file is for its own tool to report.
      return [];
    }
  });
  // The model is shown these, so they may be only what a name or a version looks like.
  return found.filter(({ tool, version }) => [tool, version].every((text) => /^[\w.+*/:@-]{1,120}$/.test(text)));
}

/** Tools that the image lacks, by a file that only their projects have. */
const NEEDED = {
  "pnpm-lock.yaml": "pnpm",
  "yarn.lock": "yarn",
  "uv.lock": "uv",
  "poetry.lock": "poetry",
  "Cargo.toml": "rust",
  "go.mod": "go",
  Gemfile: "ruby",
};

/** What a project needs in some version, whether or not it names one. */
export const neededTools = (exists: (file: string) => boolean): Wanted[] =>
  Object.entries(NEEDED).flatMap(([file, tool]) => (exists(file) ? { tool, version: "", file } : []));

const bare = (version: string): string => version.replace(/^(v|go|cpython-|ruby-)(?=\d)/, "");
/** A preview or a special build, such as 3.14.0rc1, 3.13.1t, 3.13.1+freethreaded or 3.4.0-preview1. */
const VARIANT = /^[\d.]+([a-z]|\+[a-z]|-(dev|rc|preview|alpha|beta))/;

/** The newest of the installed versions that is the wanted one, or begins with it. A plain release comes first. */
export function bestMatch(installed: string[], wanted: string): string | undefined {
  if (installed.includes(wanted)) return wanted;
  const matches = (version: string) => [".", "-"].some((next) => `${bare(version)}.`.startsWith(bare(wanted) + next));
  const newestFirst = installed.filter(matches).sort((a, b) => bare(b).localeCompare(bare(a), "en", { numeric: true }));
  return newestFirst.find((version) => !VARIANT.test(bare(version))) ?? newestFirst[0];
}
