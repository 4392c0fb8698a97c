// What an operator comes to the page for, on the built-in recordings.

import assert from "node:assert/strict";
import { test } from "node:test";

import axe from "axe-core";

import { ODD, open, sandbox, serve, shows } from "./support.js";

test("operating the demo", async (suite) => {
  const { url } = await serve(suite, sandbox(suite), ...ODD, "--source", "slurm");
  const api = async (route) => (await fetch(`${url}/api/v1/${route}`)).json();
  const faults = async (page) => {
    await page.evaluate(axe.source);
    return (await page.evaluate("axe.run()")).violations.map(({ id }) => id);
  };

  await suite.test("usage has each account's hours, and each idle GPU's cause", async (t) => {
    const page = await open(t, `${url}/#/usage`);
    const [largest] = (await api("usage?by=account")).rows;
    await shows(
      page,
      ".usage tr",
      new RegExp(`${largest.group}.*${Math.round(largest.gpu_hours).toLocaleString("en")} GPU-hours`),
    );
    for (const { text } of (await api("status?pool=GPUQ")).rows[0].idle) await shows(page, ".idle small", text);
    assert.deepEqual(await faults(page), []);
  });

  await suite.test("a drain is marked as hypothetical, and charted before and after", async (t) => {
    const page = await open(t, `${url}/#/what-if`, { expects: /400/ });
    await page.getByLabel("Drain nodes").fill("h100-01");
    await page.getByRole("button", { name: "Compare" }).click();
    await shows(page, ".banner", /Hypothetical.*h100-01 drained/);
    await shows(page, ".figures tr", /GPUQ · h100.*later.*before.*after/);
    assert.deepEqual(await faults(page), []);

    await page.getByRole("link", { name: "The last day" }).click();
    await shows(page, ".figures tr", /All jobs.*real.*replayed.*changed/);
    await page.getByLabel("A setting or limit").fill("KillWait=5");
    await page.getByRole("button", { name: "Compare" }).click();
    await shows(page, ".banner", 'does not model "KillWait"');
  });

  await suite.test("I find an account, and read whether it is over its share", async (t) => {
    const page = await open(t, `${url}/#/shares`);
    const account = (await api("shares")).rows.find(
      (row) => row.kind === "account" && row.effective_usage > row.share && row.parent,
    );
    await page.getByLabel("Find an account or user").fill(account.name);
    await page.getByRole("link", { name: account.name, exact: true }).click();
    await shows(page, ".standing h3", new RegExp(`${account.name} is over its share, (at least )?since `));
    assert.equal(await page.locator(".standing path.level").count(), 1);
    await page.getByLabel("Find an account or user").fill("no-such-name");
    await shows(page, ".empty", "no shares to show");
  });

  await suite.test("waits can be those of one exact size", async (t) => {
    const page = await open(t, `${url}/#/waits?pool=GPUQ`);
    await page.getByLabel("Exact GPUs").fill("4");
    const [{ jobs }] = (await api("waits?pool=GPUQ&size=4")).rows;
    assert.ok(jobs < (await api("waits?pool=GPUQ")).rows[0].jobs);
    await shows(page, ".waits small", new RegExp(`^${jobs.toLocaleString("en")} started`));
  });
});
