// How the page behaves towards someone who types loosely, shares a link, or has a slow line or a small screen.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { ODD, SHAPES, loginNode, open, rank, sandbox, serve, shows } from "./support.js";

test("on the demo", async (suite) => {
  const { url } = await serve(suite, sandbox(suite), ...ODD, "--source", "slurm");

  await suite.test("each shape gets a whole command, and a CPU job a pool without GPUs first", async (t) => {
    const lines = [];
    for (const shape of SHAPES)
      lines.push(await (await rank(t, url, shape)).locator(".ranking code").first().innerText());
    assert.match(lines[0], /^sbatch .*--gpus-per-node=a100:4 .*job.sbatch$/);
    assert.match(lines[1], /--gpus-per-node=8 /);
    assert.match(lines[2], /--partition=CPUQ /);
    assert.ok(lines.every((line) => line.includes(" job.sbatch")));
  });

  await suite.test("a word for a number and an empty form each get a message", async (t) => {
    await shows(await rank(t, url, { "GPUs per node": "two" }), ".result", '"GPUs per node" in digits');
    await shows(await rank(t, url, {}), ".result", "Say what the job needs");
  });

  await suite.test("a script is sent as it was pasted, and on a phone its answer comes into view", async (t) => {
    const script = "#!/bin/sh\n#SBATCH --gres=gpu:1\n\n";
    const page = await rank(t, url, { "A batch script": script }, { viewport: { width: 360, height: 640 } });
    assert.equal(await page.getByLabel("A batch script").inputValue(), script);
    const { y } = await page.locator(".ranked h2").boundingBox();
    assert.ok(y >= 0 && y < 520, `it is at ${y}`);
  });

  await suite.test("the node map follows the best pool, can be searched, and says what strands a node", async (t) => {
    const page = await open(t, `${url}/#/fit?source=demo&pool=CPUQ`);
    await page.getByLabel("GPU model").fill("v100");
    await page.keyboard.press("Enter");
    await shows(page, ".node:first-child.fitting", "v100");
    await page.getByRole("searchbox").fill("stranded");
    await shows(page, ".node:first-child", /a100-03.*no CPU left/);
    await shows(page, ".node", /a100-04.*no memory left/);
    await page.getByRole("link", { name: "With room" }).click();
    await shows(page, ".pool-detail", "No node matches.");
  });

  await suite.test("a section that I close stays closed", async (t) => {
    const page = await open(t, `${url}/#/fit?gpus=1&qos=normal`);
    await page.getByText("a whole script").click();
    await page.getByRole("link", { name: "With room" }).click();
    await shows(page, "[aria-current]", "With room");
    assert.equal(await page.locator(".shape details").getAttribute("open"), null);
  });

  await suite.test("a colleague sees whose jobs a link means; search finds Slurm's own reason", async (t) => {
    const page = await open(t, `${url}/#/queue?user=lab-di`);
    await shows(page, ".toggle", "Only the jobs of lab-di");
    assert.deepEqual(new Set(await page.locator("td.job small").allInnerTexts()), new Set(["lab-di"]));
    await page.goto(`${url}/#/queue?search=DependencyNeverSatisfied`);
    await shows(page, "td.start", "never");
    await page.goto(`${url}/#/job/demo/34`);
    await shows(page, ".fact", "On cpu-03");
  });

  await suite.test("a slow page says that it is loading, and does not show the last one", async (t) => {
    const page = await open(t, url);
    await page.route("**/api/v1/queue?*", () => {});
    await page.getByRole("link", { name: "Queue", exact: true }).click();
    await shows(page, ".loading", "Loading");
    assert.deepEqual([await page.locator(".page").count(), await page.locator(".age").innerText()], [0, "Loading…"]);
  });
});

test("forgetting the token clears the screen even with the server gone", async (t) => {
  const { home } = loginNode(t, [{ JobID: 1 }]);
  writeFileSync(join(home, "token"), "0123456789abcdef-test");
  const { url, stop } = await serve(t, home, "--token-file", "token");
  const page = await open(t, url, { expects: /status of 401|ERR_/ });
  await page.getByLabel("Token").fill("0123456789abcdef-test");
  await page.keyboard.press("Enter");
  await shows(page, ".no-chart", /history/);
  stop();
  await page.locator("button.who").click();
  await page.getByRole("button", { name: "Forget the token" }).click();
  await shows(page, "h1", "No connection");
  assert.equal(await page.locator(".pools").count(), 0);
});

test("behind a proxy, the page knows who I am without asking", async (t) => {
  const { home } = loginNode(t, [{ JobID: 1 }]);
  const { url } = await serve(t, home, "--proxy-header", "X-User", "--proxy-peer", "127.0.0.1", "--base-path", "/q");
  const page = await open(t, url, { extraHTTPHeaders: { "X-User": "ada" } });
  await shows(page, "button.who", "ada");
  await shows(page, ".own-jobs", "train");
});
