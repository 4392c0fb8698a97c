// The page beside a cluster that changes, fails, and has users who type anything.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { loginNode, open, serve, shows } from "./support.js";

const queueOf = (length) => Array.from({ length }, (_, index) => ({ JobID: 100 + index, Name: `train-${index}` }));

test("a job's name stays text, under a policy that would stop it anyway", async (t) => {
  const names = ["<script>alert(1)</script>", '"><img src=x onerror=alert(2)>'];
  const { home } = loginNode(
    t,
    names.map((Name, index) => ({ JobID: index + 1, Name })),
  );
  const { url } = await serve(t, home);
  const page = await open(t, `${url}/#/queue`);
  assert.deepEqual(await page.locator("td.job .name").allInnerTexts(), names);
  await page.getByRole("searchbox").fill(names[0]);
  await shows(page, "h1", /^Queue1$/);
  await page.locator("td.job a").click();
  await shows(page, ".of-job h1", names[0]);
  assert.equal(await page.locator("main script, main img").count(), 0);

  const probe = await open(t, url, { expects: /Content Security Policy|TrustedHTML/ });
  await assert.rejects(
    probe.evaluate(() => (document.body.innerHTML = "<b>markup</b>")),
    /TrustedHTML/,
  );
  const policy = (await fetch(url)).headers.get("Content-Security-Policy");
  assert.match(policy, /default-src 'none'; script-src 'self';/);
  assert.doesNotMatch(policy, /unsafe/);
});

test("I see a source go stale, and recover", async (t) => {
  const { home, setQueue } = loginNode(t, queueOf(2));
  const page = await open(t, `${(await serve(t, home, "--interval", "1s")).url}/#/queue`);
  await shows(page, ".age", /Live · \d+s old/);
  setQueue(null);
  await shows(
    page,
    ".banner",
    /fake has stopped answering. Stale: .*Unable to contact slurm controller.*tell its operator/,
  );
  await shows(page, ".age", "Stale");
  assert.equal(await page.locator("td.job").count(), 2);
  setQueue(queueOf(3));
  await shows(page, "h1", /^Queue3$/);
  assert.equal(await page.locator(".banner").count(), 0);
});

test("a refresh keeps the scroll, and the focus stays on the same job", async (t) => {
  const { home, setQueue } = loginNode(t, queueOf(60));
  const page = await open(t, `${(await serve(t, home, "--interval", "1s")).url}/#/queue`);
  const link = page.getByRole("link", { name: "140 train-40" });
  await link.focus();
  const before = await link.boundingBox();
  assert.ok((await page.evaluate(() => scrollY)) > 1000);
  setQueue(queueOf(60).slice(3));
  await shows(page, "h1", /^Queue57$/);
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "140 train-40");
  assert.ok(Math.abs((await link.boundingBox()).y - before.y) < 2);
});

test("of 15,000 jobs, the page holds a hundred and finds any", async (t) => {
  const { home } = loginNode(t, queueOf(15_000));
  const page = await open(t, `${(await serve(t, home, "--interval", "1h")).url}/#/queue`);
  await page.getByRole("link", { name: "Later" }).click();
  await shows(page, ".pager", "101–200 of 15,000 jobs");
  assert.equal(await page.locator("td.job").count(), 100);
  await page.getByRole("searchbox").fill("train-14999");
  await shows(page, ".flap", "15,000");
});

test("the page asks who I am, and marks my jobs from then on", async (t) => {
  const { home } = loginNode(t, [{ JobID: 1 }, { JobID: 2, UserName: "bo" }]);
  const page = await open(t, `${(await serve(t, home)).url}/#/queue?mine=true`);
  await page.getByRole("button", { name: "Say who you are" }).click();
  await page.getByLabel("Slurm login").fill(" bo ");
  await page.keyboard.press("Enter");
  await shows(page, "h1", /^Queue1$/);
  await page.reload();
  await shows(page, "td.job", /^2 trainyoubo$/);
});

test("a source that was never read, and a server that is gone, are both told", async (t) => {
  const { home } = loginNode(t, queueOf(1));
  writeFileSync(
    join(home, "config.toml"),
    '[sources.near]\nkind = "slurm"\n[sources.far]\nkind = "slurm"\nssh = "login"\n',
  );
  const server = await serve(t, home, "--interval", "1s");
  const page = await open(t, `${server.url}/#/queue`, { expects: /net::ERR_/ });
  await shows(page, ".banner", /far could not be read.*qlens doctor/);
  server.stop();
  await shows(page, ".banner", /Not up to date.*cannot be reached/);
  await shows(page, ".age", "Offline");
  assert.equal(await page.locator("td.job").count(), 1);
});

test("a guarded server shows nothing until it is given its token", async (t) => {
  const { home } = loginNode(t, queueOf(1));
  writeFileSync(join(home, "token"), "0123456789abcdef-test");
  const page = await open(t, `${(await serve(t, home, "--token-file", "token")).url}/#/queue`, {
    expects: /status of 401/,
  });
  await page.getByLabel("Token").fill("0123456789abcdef-wrong");
  await page.keyboard.press("Enter");
  await shows(page, ".token", "That token was refused.");
  await page.getByLabel("Token").fill("0123456789abcdef-also-wrong");
  await page.keyboard.press("Enter");
  await shows(page, ".token", "That was try 2.");
  await page.getByLabel("Token").fill("0123456789abcdef-test");
  await page.keyboard.press("Enter");
  await shows(page, "td.job", "train-0");
  assert.doesNotMatch(page.url(), /0123/);
});

test("where the plan has no start I see the scheduler's, unless the job can never start", async (t) => {
  const StartTime = Math.floor(Date.now() / 1000) + 7200;
  const { home } = loginNode(t, [
    { JobID: 1, StartTime, Reason: "Dependency", Dependency: "afterok:99(unfulfilled)" },
    { JobID: 2, StartTime, Reason: "DependencyNeverSatisfied", Dependency: "afterok:98(failed)" },
  ]);
  const { url } = await serve(t, home);
  const page = await open(t, `${url}/#/queue`);
  await shows(page, "tr:has(a[href$='/1']) td.start", /\d\d:\d\dthe scheduler's estimate/);
  await shows(page, "tr:has(a[href$='/2']) td.start", /^✕ neveras submitted$/);
  await shows(await open(t, `${url}/#/job/1`), ".facts", /The scheduler's estimate.*\d\d:\d\d/);
  const never = await open(t, `${url}/#/job/2`);
  await shows(never, ".facts", "never");
  assert.doesNotMatch(await never.locator(".facts").innerText(), /scheduler/i);
});
