// The viewer's work as a whole, and their limits.

import assert from "node:assert/strict";
import { test } from "node:test";

import axe from "axe-core";

import { ODD, loginNode, open, sandbox, serve, shows } from "./support.js";

const now = Math.floor(Date.now() / 1000);
const task = (number, State, minutesAgo) => ({
  JobID: 10 + number,
  ArrayJobID: 1,
  ArrayTaskID: number,
  Name: "sweep",
  State,
  NodeList: "n1",
  StartTime: now - 60 * minutesAgo,
  EndTime: now - 60 * minutesAgo + (State === "RUNNING" ? 7200 : 600),
});

async function violations(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run({ runOnly: ["wcag2a", "wcag2aa"] }));
  return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
}

test("an array has a progress bar and a finish, and what it strands needs me", async (t) => {
  const { home } = loginNode(t, [
    { JobID: 1, ArrayJobID: 1, ArrayTaskID: "4-9%1", Name: "sweep", Reason: "JobArrayTaskLimit" },
    task(1, "COMPLETED", 25),
    task(2, "FAILED", 15),
    task(3, "RUNNING", 5),
    { JobID: 20, Name: "collect", Reason: "Dependency", Dependency: "afterok:1_*(unfulfilled)" },
  ]);
  const { url } = await serve(t, home);
  const page = await open(t, url);
  await page.getByRole("button", { name: "Say who you are" }).click();
  await page.locator("dialog input").first().fill("ada");
  await page.keyboard.press("Enter");
  await shows(page, ".work tr", /20 collect.*It will never start/s);
  await shows(page, ".work tr", /1 sweep.*at least 1 done, 1 FAILED, 1 running, 6 to go.*at 10m a task/s);
  assert.equal(await page.locator(".work tr", { hasText: "sweep" }).first().locator(".meter i").count(), 4);
  assert.deepEqual(await violations(page), []);

  await page.getByRole("link", { name: "1 sweep" }).click();
  await shows(page, ".fact", "Failed: 2.");
  await shows(page, ".items li", /20 collect.*It needs every task of 1 to succeed/s);
  await shows(page, ".command", "ArrayTaskThrottle=");
});

test("my limits, and the accounts that are over their share", async (t) => {
  const { url } = await serve(t, sandbox(t), ...ODD);
  const page = await open(t, `${url}/#/limits`);
  await shows(page, ".banner", "Account vision is over its share.");
  await shows(page, ".work tr", /queue half.*2 GPUs \(a100\).*2 of 2 used/s);
  await shows(page, ".items li", /partition short.*2h/s);
  assert.deepEqual(await violations(page), []);
});
