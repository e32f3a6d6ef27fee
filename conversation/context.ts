// What the model is told of the project: its shape, instructions and skills.
import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { readSmall } from "../changes/disk.ts";
import type { Project } from "../changes/project.ts";
import { errorCode, fromText, toText, unlessAbsent, within } from "../common/paths.ts";
import { configFolder } from "../common/state.ts";
import { brief, clip, size, some } from "../common/text.ts";
import { describeShares } from "../workspace/sharing.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { textOf } from "./binary.ts";

const INSTRUCTIONS_LIMIT = 2 ** 15;
export const READ_LIMIT = 2 ** 26;

type Refuse = (why: string) => void;

function readWithin(bytes: number, read: () => Buffer, refuse: Refuse): string | undefined {
  const contents = bytes > READ_LIMIT ? undefined : read();
  const text = contents && textOf(contents);
  if (text !== undefined) return text;
  refuse(contents ? "it is not UTF-8 text" : `it is over ${size(READ_LIMIT)}`);
}

export class Context {
  constructor(
    private readonly project: Project,
    private readonly workspace: Workspace,
    private readonly notice: (text: string) => void,
  ) {}

  get root(): string {
    return toText(this.workspace.folders[0]?.path ?? "");
  }

  shape(): string {
    const { project } = this;
    const { added } = this.workspace.shares;
    const shared = added.length ? `Shared: ${describeShares(this.workspace, added)}` : "";
    if (project.empty)
      return (
        shared ||
        "The project folder looks empty, as nothing is shared yet. First `share` all that the task needs, in one call."
      );
    const top = readdirSync(project.root, { withFileTypes: true }).filter(({ name }) => !name.startsWith("."));
    const names = top.map((entry) => brief(entry.name, 28) + (entry.isDirectory() ? "/" : "")).sort();
    const branch = /refs\/heads\/(.*)/.exec(readSmall(`${project.path}/.git/HEAD`))?.[1];
    const facts = [
      `Top level: ${some(names, 24) || "empty"}`,
      branch && `Git branch: ${branch}`,
      project.start && `You start in ${join(project.root, project.start)}`,
      shared,
    ];
    return facts.filter((fact) => fact).join("\n");
  }

  /** The user's own, then the project's from its root down to the current folder. */
  instructions(): string[] {
    const parts = this.project.start.split("/").filter((part) => part);
    const folders = this.project.empty
      ? []
      : Array.from({ length: parts.length + 1 }, (_, depth) => parts.slice(0, depth).join("/"));
    const first = (read: (name: string, refuse: Refuse) => string | undefined, where: (name: string) => string) => {
      for (const name of ["AGENTS.md", "CLAUDE.md"]) {
        const text = read(name, this.#leftOut(where(name)))
          ?.replaceAll("\r\n", "\n")
          .trim();
        if (text === undefined) continue;
        if (Buffer.byteLength(text) > INSTRUCTIONS_LIMIT)
          this.notice(`${where(name)} is over ${size(INSTRUCTIONS_LIMIT)}, so the model sees only its start and end.`);
        return `Instructions from ${where(name)}:\n${clip(this.workspace.secrets.redact(text), INSTRUCTIONS_LIMIT)}`;
      }
      return [];
    };
    return [
      first(
        (name, refuse) => {
          const bytes = unlessAbsent(() => readFileSync(join(configFolder(), name)));
          return bytes && readWithin(bytes.length, () => bytes, refuse);
        },
        (name) => `the user's ${name}`,
      ),
      ...folders.map((folder) =>
        first(
          (name, refuse) => this.#read(join(folder, name), refuse),
          (name) => join(folder, name),
        ),
      ),
    ].flat();
  }

  skills(): string[] {
    const paths = this.project.empty
      ? []
      : [
          ...new Bun.Glob(".agents/skills/*/SKILL.md").scanSync({
            cwd: this.project.root,
            dot: true,
            followSymlinks: true,
          }),
        ];
    const lines = paths.sort().flatMap((path) => {
      const text = this.#read(path, this.#leftOut(path));
      if (text === undefined) return [];
      let description: unknown;
      try {
        description = (Bun.YAML.parse(/^---\r?\n(.*?)\n---/s.exec(text)?.[1] ?? "") as { description?: unknown } | null)
          ?.description;
      } catch {
        // People write a bare colon in a description, which YAML forbids.
        description = /^description:(.*)/m.exec(text)?.[1];
      }
      return `- ${path.split("/")[2]}: ${brief(this.workspace.secrets.redact(String(description ?? "")), 300)}`;
    });
    return lines.length
      ? [`Skills. When one fits, first read ${this.project.root}/.agents/skills/NAME/SKILL.md:\n${lines.join("\n")}`]
      : [];
  }

  #leftOut(name: string): Refuse {
    return (why) => this.notice(`The model is not given ${name}: ${why}.`);
  }

  /** Only text that the sandbox could read too. */
  #read(path: string, refuse: Refuse): string | undefined {
    try {
      return this.#readReal(realpathSync(join(this.project.root, path)), refuse);
    } catch (error) {
      // Most projects have none of the files that are looked for.
      if (errorCode(error) === "EACCES") refuse("you cannot read it");
    }
  }

  #readReal(real: string, refuse: Refuse): string | undefined {
    const inside = fromText(real);
    const stats = statSync(real);
    // Only then is it known which files a hidden link leads to.
    this.workspace.secrets.lookAhead();
    if (this.project.empty || !within(inside, this.project.path)) refuse("it is outside the project");
    else if (this.workspace.hiding.withholds(inside)) refuse("it is hidden as a secret (see --unhide)");
    else if (stats.isFile()) return readWithin(stats.size, () => readFileSync(real), refuse);
  }
}
