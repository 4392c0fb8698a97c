// What people come to the page for, on the built-in recordings.

import assert from "node:assert/strict";
import { test } from "node:test";

import axe from "axe-core";

import { ODD, open, sandbox, serve, shows } from "./support.js";

const PAGES = ["overview", "queue", "queue?state=running", "job/demo/48", "fit?gpus=4&time=4h", "shares", "waits"];

test("the demo", async (suite) => {
  const { url } = await serve(suite, sandbox(suite), ...ODD);
  const api = async (route) => (await (await fetch(`${url}/api/v1/${route}`)).json()).rows;

  await suite.test("the overview shows trouble, trends, and that the past is simulated", async (t) => {
    const page = await open(t, url);
    await shows(page, ".banner", "simulated");
    await shows(page, ".trouble li", "down: mi300x");
    const pool = page.locator(".pools tr", { has: page.getByRole("link", { name: "GPUQ", exact: true }) });
    assert.match(await pool.innerText(), /50 free · 57 busy · 25 unusable.*85.*160 tasks.*unwanted model/s);
    assert.equal(await pool.locator("svg.area").count(), 2);
  });

  await suite.test("by keyboard, I find my job, read why it waits, and send the link", async (t) => {
    const page = await open(t, `${url}/#/queue`, { permissions: ["clipboard-read", "clipboard-write"] });
    await page.getByLabel("My jobs").press("Space");
    await page.getByLabel("My jobs").blur();
    await page.keyboard.press("/");
    await page.keyboard.type("SWEEP-12");
    await shows(page, "h1", /^Queue1$/);
    assert.equal(new URL(page.url()).hash, "#/queue?user=lab-ada%2Cteam-half&search=SWEEP-12");
    assert.equal(await page.locator(".flap").innerText(), "33");
    assert.equal(await page.locator(".waiting .range, .waiting .planned").count(), 2);

    await page.getByRole("link", { name: "48 sweep-12" }).press("Enter");
    const [why] = await api("why?job=48");
    for (const { text } of why.obstacles) await shows(page, ".obstacles p", text);
    for (const { command } of why.advice) await shows(page, ".command", command);
    await shows(page, ".fact", "33 of 85");
    await shows(page, ".factors tr", /fair share4,4446,667/);
    await shows(page, ".timeline tr", /This job.*Wed 04:59 → Wed 14:59/);

    await page.getByRole("button", { name: "Copy link" }).click();
    await shows(page, "button", "Copied");
    const colleague = await open(t, await page.evaluate(() => navigator.clipboard.readText()));
    await shows(colleague, "h1", "48 sweep-12");
    await page.goBack();
    assert.equal(await page.getByRole("searchbox").inputValue(), "SWEEP-12");
  });

  await suite.test("a workload's row and page count the pods ahead", async (t) => {
    const page = await open(t, `${url}/#/queue?search=w-1013`);
    await shows(page, "td.reason", "11 GPUs in 5 pods ahead");
    await page.getByRole("link", { name: "w-1013" }).click();
    await shows(page, ".fact", "11 GPUs in 5 pods ahead");
  });

  await suite.test("every job has a page, whatever its scheduler, state or id", async (t) => {
    const page = await open(t, url);
    const jobs = [...(await api("queue")), ...(await api("running"))];
    const kinds = new Map(
      jobs.map((job) => [`${job.source} ${job.state} ${job.start_condition?.code} ${job.tasks > 1}`, job]),
    );
    assert.ok(kinds.size >= 10);
    for (const { source, id, label, tasks } of kinds.values()) {
      await page.goto(`${url}/#/job/${source}/${encodeURIComponent(id)}`);
      await shows(page, ".of-job h1", tasks > 1 ? id : label);
      assert.doesNotMatch(await page.locator(".page").innerText(), /undefined|null|NaN|false/);
    }
  });

  await suite.test("I try a shape, and the pools come ranked as the API has them", async (t) => {
    const page = await open(t, `${url}/#/fit`);
    await page.getByLabel("GPUs per node").fill("4");
    await page.getByLabel("GPU model").fill("a100");
    await page.getByLabel("Time limit").fill("4h");
    await page.keyboard.press("Enter");
    await shows(page, ".ranking .command", "--gpus-per-node=a100:4");
    const fits = (await api("fit?gpus-per-node=a100:4&time=4h&me=slurm:lab-ada&me=kueue:team-half")).filter(
      (fit) => fit.exists > 0 && fit.start_condition?.code !== "never",
    );
    assert.deepEqual(
      await page.locator(".ranking td.pool a").allInnerTexts(),
      fits.map((fit) => fit.pool),
    );
    assert.deepEqual(await page.locator(".node.fitting .id").allInnerTexts(), Object.keys(fits[0].nodes));
    await page.reload();
    assert.equal(await page.getByLabel("GPU model").inputValue(), "a100");
    await shows(page, ".shapes tr", /^h1002\/32/);
  });

  await suite.test("a pasted script is a shape, and a mistake in a field is named beside it", async (t) => {
    const page = await open(t, `${url}/#/fit?mem=lots`, { expects: /status of 400/ });
    await shows(page, ".result", "--mem");
    await page.getByLabel("Memory per node").fill("");
    await page.getByText("a whole script").click();
    await page.getByLabel("A batch script").fill("#!/bin/sh\n#SBATCH --gres=gpu:v100:2\n");
    await page.getByRole("button", { name: "Rank the pools" }).click();
    await shows(page, ".ranking .command", "v100:2");
    await page.locator(".ranking td.pool a").first().click();
    await shows(page, ".node.fitting", "v100");
    await page.goBack();
    await page.goBack();
    await shows(page, ".result", "--mem");
    assert.equal(await page.getByLabel("A batch script").inputValue(), "");
  });

  await suite.test("shares and waits have their charts", async (t) => {
    const page = await open(t, `${url}/#/shares`);
    await page.getByRole("link", { name: "nlp" }).click();
    await shows(page, "h3", "Usage within nlp");
    assert.equal(await page.locator("section", { hasText: "within nlp" }).locator("svg.area").count(), 4);
    await page.getByRole("link", { name: "Waits" }).click();
    await shows(page, ".records .fact", "Median error");
    await page.getByLabel("Pool", { exact: true }).selectOption({ label: "GPUQ" });
    await page.getByRole("link", { name: "Size" }).click();
    await shows(page, ".waits td", "5-8 GPUs");
    assert.equal(new URL(page.url()).hash, "#/waits?source=demo&pool=GPUQ&by=size");
  });

  await suite.test("an empty list, a missing job and a cut link each say what to do", async (t) => {
    const page = await open(t, `${url}/#/queue?search=nothing-like-it`, { expects: /status of 40[04]/ });
    await page.getByRole("link", { name: "Clear the filters" }).click();
    await shows(page, ".pager", "1–100 of");
    for (const [hash, advice] of [
      ["job/99999", "Search the queue"],
      ["queue?pool=GPUX", "did you mean GPUQ"],
      ["no%E0page", "Go to the overview"],
    ]) {
      await page.goto(`${url}/#/${hash}`);
      await shows(page, ".refusal", advice);
    }
  });

  for (const [width, colorScheme] of [
    [1280, "light"],
    [360, "dark"],
  ]) {
    await suite.test(
      `at ${width} pixels and ${colorScheme}, each page fits and passes the accessibility rules`,
      async (t) => {
        for (const hash of PAGES) {
          const page = await open(t, `${url}/#/${hash}`, { viewport: { width, height: 800 }, colorScheme });
          assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, hash);
          // The rest of a long table only repeats its first rows.
          await page.evaluate(() =>
            document.querySelectorAll("tbody tr:nth-child(n+8), .node:nth-child(n+8)").forEach((row) => row.remove()),
          );
          await page.evaluate(axe.source);
          const { violations } = await page.evaluate(() =>
            window.axe.run({ preload: false, runOnly: ["wcag2a", "wcag2aa", "wcag21aa"] }),
          );
          assert.deepEqual(
            violations.map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary]),
            [],
            hash,
          );
          await page.close();
        }
      },
    );
  }
});
