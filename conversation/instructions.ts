// The instruction files and skills that go into the system prompt.
import { readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { errorCode, fromText, within } from "../common/paths.ts";
import { configFolder } from "../common/state.ts";
import { brief, clip, size } from "../common/text.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { READ_LIMIT, textOf } from "./binary.ts";

const INSTRUCTIONS_LIMIT = 2 ** 15;
/** Of one folder's files, only the first that can be read counts. */
const NAMES = ["AGENTS.md", "CLAUDE.md"];

interface Source {
  /** What the model and the user call it. */
  name: string;
  file: string;
  /** The user's own files may be anywhere. A project's must be ones that the sandbox could read too. */
  owner: "user" | "project";
}

function descriptionOf(skill: string): string {
  const frontMatter = /^---\r?\n(.*?)\n---/s.exec(skill)?.[1] ?? "";
  try {
    return String((Bun.YAML.parse(frontMatter) as { description?: unknown } | null)?.description ?? "");
  } catch {
    // People write a bare colon in a description, which YAML forbids.
    return /^description:(.*)/m.exec(frontMatter)?.[1] ?? "";
  }
}

export class Instructions {
  constructor(
    private readonly workspace: Workspace,
    private readonly notice: (text: string) => void,
  ) {}

  /** The user's own, then the project's from its root down to the current folder, then the list of skills. */
  all(): string[] {
    const { empty, start } = this.workspace.project;
    const own = this.#firstOf(
      NAMES.map((name) => ({ name: `the user's ${name}`, file: join(configFolder(), name), owner: "user" })),
    );
    if (empty) return own;
    const parts = start.split("/").filter((part) => part);
    const folders = ["", ...parts.map((_, n) => join(...parts.slice(0, n + 1)))];
    const inFolder = (folder: string) => this.#firstOf(NAMES.map((name) => this.#inProject(join(folder, name))));
    return [...own, ...folders.flatMap(inFolder), ...this.#skills()];
  }

  #firstOf(sources: Source[]): string[] {
    const { redact } = this.workspace.secrets;
    for (const source of sources) {
      const text = this.#read(source)?.replaceAll("\r\n", "\n").trim();
      if (text === undefined) continue;
      if (Buffer.byteLength(text) > INSTRUCTIONS_LIMIT)
        this.notice(`${source.name} is over ${size(INSTRUCTIONS_LIMIT)}, so the model sees only its start and end.`);
      return [`Instructions from ${source.name}:\n${clip(redact(text), INSTRUCTIONS_LIMIT)}`];
    }
    return [];
  }

  #skills(): string[] {
    const { project, secrets } = this.workspace;
    const paths = new Bun.Glob(".agents/skills/*/SKILL.md").scanSync({
      cwd: project.root,
      dot: true,
      followSymlinks: true,
    });
    const lines = [...paths].sort().flatMap((path) => {
      const text = this.#read(this.#inProject(path));
      return text === undefined ? [] : `- ${path.split("/")[2]}: ${brief(secrets.redact(descriptionOf(text)), 300)}`;
    });
    if (!lines.length) return [];
    return [`Skills. When one fits, first read ${project.root}/.agents/skills/NAME/SKILL.md:\n${lines.join("\n")}`];
  }

  #inProject(path: string): Source {
    return { name: path, file: join(this.workspace.project.root, path), owner: "project" };
  }

  /** The user is told of a file that is there but cannot be given to the model. */
  #read({ name, file, owner }: Source): string | undefined {
    const leaveOut = (why: string) => void this.notice(`The model is not given ${name}: ${why}.`);
    try {
      const real = realpathSync(file);
      const withheld = owner === "project" && this.#whyWithheld(fromText(real));
      if (withheld) return leaveOut(withheld);
      const stats = statSync(real);
      if (!stats.isFile()) return;
      if (stats.size > READ_LIMIT) return leaveOut(`it is over ${size(READ_LIMIT)}`);
      return textOf(readFileSync(real)) ?? leaveOut("it is not UTF-8 text");
    } catch (error) {
      // Most projects have none of the files that are looked for.
      if (errorCode(error) === "EACCES") leaveOut("you cannot read it");
    }
  }

  #whyWithheld(path: string): string | undefined {
    const { project, secrets, hiding } = this.workspace;
    if (!within(path, project.path)) return "it is outside the project";
    // A file that a hidden link leads to is a secret too, and this finds those links.
    secrets.lookAhead();
    if (hiding.withholds(path)) return "it is hidden as a secret (see --unhide)";
  }
}
