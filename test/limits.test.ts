import { expect, test } from "bun:test";
import { noUsage } from "../conversation/history.ts";
import { Budget } from "../conversation/limits.ts";
import { FULL, world } from "./world.ts";

/** The warnings that the model gets, by the step that they follow. */
function spend(limits, price) {
  const usage = noUsage();
  const budget = new Budget({ maxSteps: 100, maxCost: 5, ...limits }, usage);
  const warnings = {};
  while (!budget.exceeded()) {
    budget.beginStep();
    usage.cost = price && price * budget.steps;
    const warning = budget.warning();
    if (warning) warnings[budget.steps] = warning;
  }
  return { budget, warnings };
}
const holding = expect.stringContaining;
const resultOf = ({ stdout }) => JSON.parse(stdout.trimEnd().split("\n").at(-1));
const untilTold = (answer) => (body, step) =>
  body.messages.at(-1).content.includes("what remains") ? answer : { run: `echo ${step}` };

test("the model is warned near the step limit, and before its last step", () => {
  expect(spend({}, null).warnings).toEqual({ 85: holding("15 steps"), 99: holding("what remains") });
});

test("the model is warned near the cost limit, and before the step that would pass it", () => {
  expect(spend({ maxCost: 4 }, 0.125).warnings).toEqual({ 28: holding("$0.50"), 31: holding("what remains") });
});

test("a task that stops short of its cost limit is not said to have reached it", () => {
  const budget = new Budget({ maxSteps: 100, maxCost: 5 }, { ...noUsage(), cost: 2.1 });
  expect(budget.warning()).toContain("what remains");
  budget.judge("The tests remain.");
  expect(budget.exceeded()).toContain("has cost $2.10, and more steps might pass");
});

test("a last step that is granted anew is not taken for a forced answer", () => {
  const { budget } = spend({ maxSteps: 2 }, null);
  expect(budget.renew()).toContain("raised the limit");
  expect(budget.judge("Here it is.")).toEqual({ answer: "Here it is.", finished: true });
});

test.each([
  ["Done: a. Remaining: b.", false, "Done: a. Remaining: b."],
  ["Done\n- a\n\nNot done", false, "Done\n- a\n\nNot done"],
  ["42\n\n**DONE**\n", true, "42"],
  ["done", true, "done"],
])("the forced answer %j is finished: %p", (text, finished, answer) => {
  expect(spend({ maxSteps: 2 }, null).budget.judge(text)).toEqual({ answer, finished });
});

test.if(FULL)("by default a task is cut off after 100 steps, and says what remains", async () => {
  const ran = await world().run(untilTold("The tests remain."), ["--json"]);
  expect([ran.code, ran.requests.length]).toEqual([3, 100]);
  expect(resultOf(ran)).toMatchObject({ status: "limit", steps: 100, answer: "The tests remain." });
});

test("a task that finishes on its last step is done", async () => {
  const { code, stdout } = await world().run(untilTold("42\nDONE"), ["--max-steps", "2"]);
  expect([code, stdout]).toEqual([0, "42\n"]);
});

test.if(FULL)("on a terminal, the account of what remains comes before the question, and a yes goes on", async () => {
  const screen = world().tty(["$ true", "The tests remain.", "All of it works."], ["--max-steps", "2", "go"]);
  await screen.see("The tests remain.");
  await screen.see("Continue?", "y");
  expect(await screen.exit()).toBe(0);
  expect(screen.endpoint.requests[2].messages.at(-1).content).toContain("raised the limit");
});

test("a cost under a cent is not shown as nothing", () => {
  expect(spend({ maxCost: 0.003 }, 0.004).budget.exceeded()).toContain("$0.0040");
});
