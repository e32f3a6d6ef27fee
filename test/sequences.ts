// Random file and git operations, answers and host edits, checked against the same commands run on a plain copy.
// The copy lives in the sandbox's /tmp, so no generated command ever runs on the host.
import { expect } from "bun:test";
import * as fs from "node:fs";
import { dirname } from "node:path";
import * as fc from "fast-check";
import { Project } from "../changes/project.ts";
import { findEndpoint } from "../config/keys.ts";
import { loadSettings } from "../config/settings.ts";
import { Session } from "../conversation/session.ts";
import { isRoot, later, model, world } from "./world.ts";

const name = fc.constantFrom("a", "b", "c");
const path = fc
  .tuple(name, name, name, fc.constantFrom(1, 1, 2, 2, 3))
  .map((parts) => parts.slice(0, parts[3]).join("/"));
// With fixed dates, the view and the copy make the same commits.
const git = (n, command) =>
  `(export GIT_{AUTHOR,COMMITTER}_DATE='${1e9 + n} +0000'; git update-index -q --refresh; ${command}) >/dev/null`;
const OPERATIONS = [
  (p, _, n) => `echo ${n} >${p}`,
  (p, _, n) => `mkdir -p $(dirname ${p}); echo ${n} >>${p}`,
  (p, _, n) => `echo ${n} >t; mv -T t ${p}`,
  (p, _, n) => `printf '\\0\\377${n}' >${p}$'\\n\\377'`,
  (p, _, n) => `echo ${n} >>${p} && touch -d @${1e9 + n} ${p}`,
  (p, _, n) => `yes ${n} | head -c 1100000 >${p}`,
  (p) => `test -f ${p} && touch ${p}`,
  (p) => `mkdir -p ${p}`,
  (p) => `rm -rf ${p}`,
  (p) => `rm -rf ${p}; mkdir ${p}`,
  (p, _, n) => `rm -rf ${p}; echo ${n} >${p}`,
  (p, _, n) => `chmod ${["700", "755", "750"][n % 3]} ${p}`,
  (p, q) => `ln -sT ${q[0]} ${p}`,
  (p, q) => `mv -T ${p} ${q}`,
  (p, q) => `test -e ${q} && mv -T ${p} t && { mv -T ${q} ${p}; mv -T t ${q}; }`,
  (p, q) => `case ${q} in ${p}*) ;; *) cp -aT ${p} t && rm -rf ${q} && mv -T t ${q};; esac`,
  (_, __, n) => git(n, `git add -A; git commit -m ${n}`),
  (p, _, n) => git(n, `git add ${p}`),
  (_, __, n) => git(n, n % 2 ? "git stash -u" : "git stash pop"),
  (_, __, n) => git(n, ["git reset --hard", "git checkout -B side", "git checkout -B main HEAD~"][n % 3]),
  (p, _, n) => `mkdir -p ${p}/node_modules/m && echo ${n} >${p}/node_modules/m/i`,
  (p, q, n) => (n % 2 ? `rm -rf ${p}/node_modules` : `test -d ${p}/node_modules && mv -T ${q} ${p}/node_modules/${n}`),
];
const operation = fc.tuple(fc.nat(OPERATIONS.length - 1), path, path);
const HOST_EDITS = ["write", "replace", "remove", "move", "folder", "folder", "secret", "install", "commit"];
const hostEdit = fc.tuple(fc.constantFrom(...HOST_EDITS), path);
const oneIn = (n) => fc.nat(n - 1).map((value) => value === 0);
export const sequence = fc.record({
  edits: fc.array(hostEdit, { maxLength: 3 }),
  steps: fc.array(
    fc.record({
      operations: fc.array(operation, { minLength: 1, maxLength: 3 }),
      answer: fc.constantFrom("yes", "yes", "yes", "no", "later"),
    }),
    { minLength: 1, maxLength: 4 },
  ),
  /** The user edits the very path that the last command starts with: before it, or so many milliseconds into it. */
  rival: fc.constantFrom(...Array(8).fill(undefined), "before", 2, 6, 15),
  last: fc.constantFrom("yes", "yes", "no"),
  undo: fc.boolean(),
  job: oneIn(4),
  dropCaches: oneIn(16),
  /** The next sequence is a new run, on the mirror that this one leaves. */
  restart: oneIn(12),
});

const SECRET = "hunter2";
const find = (skipped) =>
  `find . -mindepth 1 \\( ${skipped.map((name) => `-name ${name}`).join(" -o ")} \\) -prune -o -printf '%p %y %m %l' -type f \\( ! -newermt 2010-01-01 -printf ' @%Ts' , -printf '\\n' -exec cksum {} + \\) -o -printf '\\n' | tr -d '\\377' | LC_ALL=C sort`;
const REPOSITORY = "git symbolic-ref HEAD; git for-each-ref; git stash list --format=%H; git ls-files -s";
/** What the view and the host must agree on. */
const LIST = `${find([".git", "node_modules", ".env"])}; ${REPOSITORY}`;
/** What an undo must bring back. */
const EVERYTHING = `${find([".git"])}; ${REPOSITORY}`;

const withoutTimes = (listing) => listing.replace(/ @\d+$/gm, "");

/** Only old times are listed. A file whose contents were taken back has the present time instead of its old one. */
function expectSameButNewer(listing, expected) {
  expect(withoutTimes(listing)).toBe(withoutTimes(expected));
  expect(listing.split("\n").filter((line) => / @\d+$/.test(line) && !expected.includes(line))).toEqual([]);
}

export function player(mount) {
  const w = world({ "a/a": "1", "a/b/c": "2", b: "3" }, { git: true });
  w.write(".git/info/exclude", ".env\nnode_modules\n");
  Object.assign(process.env, { XDG_STATE_HOME: w.at("../state"), XDG_CONFIG_HOME: w.at("../config") });
  later(() => fs.rmSync(w.at("../state"), { recursive: true, force: true }));
  const never = new AbortController().signal;
  const counts = { sequences: 0, commands: 0, questions: 0, undos: 0, conflicts: 0, restarts: 0, cacheDrops: 0 };
  let [answer, script, session, unique, aside] = ["yes", undefined, undefined, 0, 0];
  let trace = [];
  const endpoint = model(async () => (await script.next()).value ?? "done");
  const notices = [];
  const frontend = {
    emit: (event) => event.type === "notice" && notices.push(event.text),
    ask: async () => ++counts.questions && { choice: answer },
  };
  later(() => session?.close());

  async function box(command) {
    const { output } = await session.view.run(command, 60, never, () => {});
    expect([...session.workspace.trees.takeTouched().keys()]).toEqual([]);
    return output;
  }
  const project = () => w.sh(LIST);
  const onHost = (name) => w.sh(`find . -name ${name} -prune`).split("\n").filter(Boolean).sort();
  const backdate = (file) => fs.lutimesSync(file, 1e9, 1e9 + ++unique + 0.123456);
  const dropCaches = (wanted) =>
    wanted && isRoot && ++counts.cacheDrops && fs.writeFileSync("/proc/sys/vm/drop_caches", "2");

  /** Returns the text that it wrote. */
  function editOnHost(kind, path) {
    const [at, text] = [w.at(path), `host ${++unique}`];
    trace.push(`host: ${kind} ${path}`);
    try {
      if (kind === "commit") return void w.sh(`git add -A; git commit -qm ${unique}`);
      const folder = kind === "secret" || kind === "install" ? at : dirname(at);
      if (fs.realpathSync(folder) !== folder) return;
      if (kind === "secret") return void w.write(`${path}/.env`, SECRET);
      if (kind === "install") {
        w.write(`${path}/node_modules/h${unique}/.env`, SECRET);
        w.write(`${path}/node_modules/h${unique}/i`, text);
        return text;
      }
      if (kind === "write" && !fs.lstatSync(at, { throwIfNoEntry: false })?.isSymbolicLink())
        fs.writeFileSync(at, text);
      if (kind === "replace") {
        w.write("../t", text);
        fs.renameSync(w.at("../t"), at);
      }
      if (kind === "remove" || (kind === "folder" && w.has(path))) fs.renameSync(at, w.at(`../aside${aside++}`));
      if (kind === "folder") {
        for (const name of ["a", "b/c"]) w.write(`${path}/${name}`, `${text} ${name}`);
        fs.mkdirSync(`${at}/c`);
      }
      if (kind === "move") fs.renameSync(at, w.at("c"));
      else if (kind !== "remove")
        for (const file of kind === "folder" ? [`${at}/a`, `${at}/b/c`] : [at]) backdate(file);
      return text;
    } catch {
      // The path is not there, or is of another kind.
    }
  }

  async function play({ edits, steps, rival, last, undo, job, dropCaches: drop, restart }) {
    const rivalPath = steps.at(-1).operations[0][1];
    for (const [kind, path] of edits) editOnHost(kind, path);
    const [original, everything] = [project(), w.sh(EVERYTHING)];
    const secrets = onHost(".env").filter((path) => !path.includes("node_modules"));
    const installed = w.sh(`find . -path '*/node_modules/h${unique}/i'`);
    /** Changes when a folder that holds a secret on the host is removed or moved. The host then keeps that folder. */
    const holders = `stat -c '%i %w' . ${secrets.map(dirname).join(" ")} 2>&1`;
    let [view, failure, rivalText] = [original, undefined, undefined];
    // Whether the host is no longer expected to end up as the copy does, or to have the view's times.
    let [diverged, retimed, postponed] = [false, false, false];
    const expectHostToBe = (listing) =>
      retimed ? expectSameButNewer(listing, project()) : expect(project()).toBe(listing);

    async function* task() {
      try {
        const check = `grep -rs ${SECRET} . /.glovebox/base --exclude-dir=.git; ls ${installed.trim() || "."} >/dev/null`;
        expect(await box(`rm -rf /tmp/copy; cp -a . /tmp/copy; ${check}; ${LIST}`)).toBe(original);
        for (const step of steps) {
          const operations = step.operations.map(([n, p, q]) => `rm -rf t; ${OPERATIONS[n](p, q, ++unique)}`);
          const command = `exec 2>/dev/null; ${operations.join("\n")}; echo ${unique}`;
          const isContested = rival !== undefined && step === steps.at(-1);
          if (isContested && rival === "before") rivalText = editOnHost("replace", rivalPath);
          const [before, asked, dependencies] = [project(), counts.questions, onHost("node_modules")];
          const editing =
            isContested && rival !== "before" && Bun.sleep(rival).then(() => editOnHost("replace", rivalPath));
          answer = step.answer;
          retimed ||= command.includes("git ");
          counts.commands++;
          trace.push(`${answer}: ${operations.join("\n")}`);
          yield { run: command };
          rivalText ||= await editing;
          diverged = isContested;
          if (diverged) break;

          dropCaches(drop);
          const wasAsked = counts.questions > asked;
          const declined = answer === "no" && wasAsked;
          postponed ||= answer === "later" && wasAsked;
          const onCopy = `${holders}; echo ===; ${declined ? "" : `(${command}) >/dev/null;`} ${holders}; echo ===; ${LIST}`;
          // What a declined command wrote in dependency folders stays, so the copy is made again.
          const again = declined ? "rm -rf /tmp/copy; cp -a . /tmp/copy" : "";
          const [seen, held, stillHeld, expected] = (
            await box(`${LIST}; echo ===; (cd /tmp/copy; ${onCopy}); ${again}`)
          ).split("===\n");
          diverged = held !== stillHeld;
          if (diverged) break;
          retimed ||= declined;
          if (declined) expectSameButNewer(seen, expected);
          else expect(seen).toBe(expected);
          view = seen;
          // The removal of a dependency folder waits for the end of the task, and so does that of its folder.
          const mayDefer = dependencies.length > 0 || session.workspace.waiting.size > 0;
          if (answer !== "yes" || postponed) expect(project()).toBe(before);
          else if (!mayDefer) expectHostToBe(view);
        }
      } catch (error) {
        failure = error;
      }
      answer = last;
      trace.push(`at the end: ${last}`);
    }
    script = task();
    const result = await session.task({ text: "go" }, never);
    if (failure) throw failure;
    expect(result).toMatchObject({ status: "done" });
    answer = "yes";
    for (const path of secrets) expect(w.read(path)).toBe(SECRET);
    if (rivalText && rival === "before") expect(w.read(rivalPath)).toBe(rivalText);
    // An edit that came just after the command's changes were applied may have had its folder moved under it.
    else if (rivalText) expect(w.sh(`grep -rlxs '${rivalText}' . --exclude-dir=.git || true`)).not.toBe("");
    if (diverged) {
      counts.conflicts += Number(result.waiting > 0);
      const { review, workspace } = session;
      if (workspace.waiting.size) await review.discard(() => workspace.waiting.all(), { yes: true });
    } else {
      expect(session.workspace.waiting.paths()).toEqual([]);
      if (last === "yes") expectHostToBe(view);
      if (undo && session.review.applied.length) {
        counts.undos++;
        trace.push("undo");
        await session.review.undo();
        expectSameButNewer(w.sh(EVERYTHING), everything);
      }
    }

    session.view.beginTask();
    await session.view.prepare();
    dropCaches(drop);
    if (!job) await session.view.stopJobs();
    const shown = await box(`${job ? "sleep 999 &>/dev/null &" : ""} ${LIST}`);
    expectSameButNewer(shown, project());
    // The next sequence starts with the same times on both sides.
    if (shown !== project()) w.sh("find . -name .git -prune -o -type f ! -newermt 2010-01-01 -exec touch {} +");
    expect(notices.filter((text) => /Nothing was applied|sandbox was lost/.test(text))).toEqual([]);
    session.history.add({ messages: [] });
    counts.sequences++;
    if (!restart) return;
    counts.restarts++;
    await session.close();
    session = undefined;
  }

  return {
    counts,
    async play(sequence) {
      const settings = loadSettings({ baseUrl: endpoint.url, maxOutput: 1e6, mount });
      session ??= new Session(new Project(w.root), settings, await findEndpoint(settings), frontend);
      const start = w.sh(EVERYTHING);
      trace = [];
      await play(sequence).catch((error) => {
        const context = `From:\n${start}\nSteps:\n${trace.join("\n")}\nNotices: ${notices.slice(-5).join("\n")}`;
        throw new Error(`${error.message}\n${context}`, { cause: error });
      });
    },
  };
}
