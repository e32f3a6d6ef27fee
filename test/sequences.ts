// Random file operations, answers and host edits, checked against the same commands run on a plain copy.
// The copy lives in the sandbox's /tmp, so no generated command ever runs on the host.
import { expect } from "bun:test";
import * as fs from "node:fs";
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
];
const operation = fc.tuple(fc.nat(OPERATIONS.length - 1), path, path);
const hostEdit = fc.tuple(fc.constantFrom("write", "replace", "remove", "move", "folder", "folder"), path);
export const sequence = fc.record({
  edits: fc.array(hostEdit, { maxLength: 2 }),
  steps: fc.array(
    fc.record({
      operations: fc.array(operation, { minLength: 1, maxLength: 3 }),
      answer: fc.constantFrom("yes", "yes", "no", "later"),
    }),
    { minLength: 1, maxLength: 4 },
  ),
  contested: fc.nat(5).map((n) => n === 0),
  last: fc.constantFrom("yes", "yes", "no"),
  undo: fc.boolean(),
  job: fc.nat(3).map((n) => n === 0),
  dropCaches: fc.nat(7).map((n) => n === 0),
});

const LIST =
  "find . -mindepth 1 -printf '%p %y %m %l' -type f \\( ! -newermt 2010-01-01 -printf ' %Ts' , -printf '\\n' -exec cksum {} + \\) -o -printf '\\n' | tr -d '\\377' | LC_ALL=C sort";

export function player() {
  const w = world({ "a/a": "1", "a/b/c": "2", b: "3" });
  Object.assign(process.env, { XDG_STATE_HOME: w.at("../state"), XDG_CONFIG_HOME: w.at("../config") });
  const never = new AbortController().signal;
  const counts = { sequences: 0, commands: 0, questions: 0, undos: 0, conflicts: 0, cacheDrops: 0 };
  let [answer, script, session, unique, aside] = ["yes", undefined, undefined, 0, 0];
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
  // Only old times are compared, since the copy is written a moment later than the view.
  const backdate = (file) => fs.lutimesSync(file, 1e9, 1e9 + ++unique + 0.123456);
  const dropCaches = (wanted) =>
    wanted && isRoot && ++counts.cacheDrops && fs.writeFileSync("/proc/sys/vm/drop_caches", "2");

  function editOnHost(kind, path) {
    const [at, text] = [w.at(path), `host ${++unique}`];
    try {
      if (fs.realpathSync(w.at(`${path}/..`)) !== w.at(`${path}/..`)) return;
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

  async function play({ edits, steps, contested, last, undo, job, dropCaches: drop }) {
    // The user edits the very path that the last command starts with.
    const rival = contested && steps.at(-1).operations[0][1];
    for (const [kind, path] of edits) editOnHost(kind, path);
    const original = project();
    let [view, failure, rivalText] = [original, undefined, undefined];
    async function* task() {
      try {
        expect(await box(`rm -rf /tmp/copy; cp -a . /tmp/copy; ${LIST}`)).toBe(original);
        for (const step of steps) {
          if (rival && step === steps.at(-1)) rivalText = editOnHost("replace", rival);
          const command = `exec 2>/dev/null; ${step.operations.map(([n, p, q]) => `rm -rf t; ${OPERATIONS[n](p, q, ++unique)}`).join("\n")}; echo ${unique}`;
          const [before, waited, asked] = [project(), session.workspace.waiting.size, counts.questions];
          answer = step.answer;
          counts.commands++;
          yield { run: command };
          if (rivalText) break;
          dropCaches(drop);
          const declined = answer === "no" && counts.questions > asked;
          const [seen, expected] = (
            await box(`${LIST}; echo ===; (cd /tmp/copy; ${declined ? "" : `(${command}) >/dev/null;`} ${LIST})`)
          ).split("===\n");
          expect(seen).toBe(expected);
          view = expected;
          if (answer !== "yes") expect(project()).toBe(before);
          else if (!waited) expect(project()).toBe(view);
        }
      } catch (error) {
        failure = error;
      }
      answer = last;
    }
    script = task();
    const result = await session.task({ text: "go" }, never);
    if (failure) throw failure;
    expect(result.status).toBe("done");
    answer = "yes";
    if (rivalText) {
      expect(w.read(rival)).toBe(rivalText);
      counts.conflicts += Number(result.waiting > 0);
      if (result.waiting) await session.review.discard(() => session.workspace.waiting.all(), { yes: true });
    } else {
      expect(result.waiting).toBe(0);
      if (last === "yes") expect(project()).toBe(view);
      if (undo && session.review.applied.length) {
        counts.undos++;
        await session.review.undo();
        expect(project()).toBe(original);
      }
    }
    session.view.beginTask();
    await session.view.prepare();
    dropCaches(drop);
    // With a job running, the next sequence's edits and refusals are written through the view, not reset.
    if (!job) await session.view.stopJobs();
    expect(await box(`${job ? "sleep 999 &>/dev/null &" : ""} ${LIST}`)).toBe(project());
    expect(notices.filter((text) => /Nothing was applied|sandbox was lost/.test(text))).toEqual([]);
    session.history.add({ messages: [] });
    counts.sequences++;
  }

  return {
    counts,
    async play(sequence) {
      const settings = loadSettings({ baseUrl: endpoint.url, maxOutput: 1e6 });
      session ??= new Session(new Project(w.root), settings, await findEndpoint(settings), frontend);
      const start = project();
      await play(sequence).catch((error) => {
        throw new Error(`${error.message}\nFrom:\n${start}\nNotices: ${notices.slice(-5).join("\n")}`, {
          cause: error,
        });
      });
    },
  };
}
