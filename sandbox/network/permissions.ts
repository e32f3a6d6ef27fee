// Decides whether a connection may leave, and asks the user where no grant covers it.
import { Queue } from "../../common/async.ts";
import type { Ask } from "../../common/events.ts";
import { isGranted, type Target, WEB_PORTS } from "../../common/hosts.ts";

/** The hosts that one package manager needs for an ordinary install. One question covers them all. */
const USUAL_HOSTS = [
  ["registry.npmjs.org", "registry.yarnpkg.com"],
  ["pypi.org", "files.pythonhosted.org"],
  ["index.crates.io", "static.crates.io"],
  ["proxy.golang.org", "sum.golang.org"],
  ["deb.debian.org", "security.debian.org"],
  ["archive.ubuntu.com", "security.ubuntu.com"],
  ["repo.maven.apache.org", "repo1.maven.org"],
  ["plugins.gradle.org", "plugins-artifacts.gradle.org"],
  ["rubygems.org", "index.rubygems.org"],
  ["conda.anaconda.org", "repo.anaconda.com"],
];

export interface Grants {
  /** Every public host. */
  network: boolean;
  hosts: string[];
  remember(grant: string, always: boolean): void;
}

/** "unknown" is a name that only the user's proxy can resolve. It needs a grant, as it may not be public. */
export type Reach = "public" | "unknown" | "private";

/** Its message is for the model. */
export class Refused extends Error {
  constructor(
    forModel: string,
    readonly forUser: string,
  ) {
    super(forModel);
  }
}

/** What a yes allows. */
function grantsFor({ host, port }: Target, reach: Reach): string[] {
  if (reach === "private" || !WEB_PORTS.includes(port)) return [`${host}:${port}`];
  return USUAL_HOSTS.find((hosts) => hosts.includes(host)) ?? [host];
}

export class Permissions {
  /** The command that is running, if any. */
  command?: string;
  task?: AbortSignal;
  readonly #questions = new Queue();
  /** By what was asked for. */
  readonly #refused = new Map<string, Refused>();

  constructor(
    private readonly grants: Grants,
    private readonly ask: Ask,
    private readonly onGrant: () => Promise<void>,
  ) {}

  /** Questions are asked only during a task, and a no holds until it ends. */
  during(task: AbortSignal | undefined): void {
    this.task = task;
    this.#refused.clear();
  }

  /** Throws unless the connection is allowed. Returns whether it had to wait for an answer. */
  async require(target: Target, reach: Reach): Promise<boolean> {
    if (this.#isGranted(target, reach)) return false;
    await this.#questions.run(() => this.#decide(target, reach));
    return true;
  }

  answered(): Promise<unknown> {
    return this.#questions.idle;
  }

  #isGranted(target: Target, reach: Reach): boolean {
    return (this.grants.network && reach === "public") || isGranted(this.grants.hosts, target, reach === "private");
  }

  async #decide(target: Target, reach: Reach): Promise<void> {
    // The question before this one may have settled it.
    if (this.#isGranted(target, reach)) return;
    const wanted = grantsFor(target, reach);
    const grant = wanted.join(" and ");
    if (this.#refused.has(grant)) throw this.#refused.get(grant);
    const { command, task } = this;
    const answer = task && (await this.ask({ kind: "host", grant, private: reach === "private", command }, task));
    if (answer?.choice === "yes" || answer?.choice === "always") {
      for (const host of wanted) this.grants.remember(host, answer.choice === "always");
      return this.onGrant();
    }
    const flags = wanted.map((host) => `--allow-host ${host}`).join(" ");
    const refusal = answer
      ? new Refused("the user said no. Do without it.", "you said no, which holds until this task ends.")
      : new Refused(
          `nobody could be asked. The user can allow it with ${flags}`,
          `glovebox could not ask you. To allow it, pass ${flags}`,
        );
    this.#refused.set(grant, refusal);
    throw refusal;
  }
}
