// The real binary, cut off from the machine, and a real Chromium that may reach nothing else.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

const BINARY = resolve(process.env.QLENS_BINARY ?? join(import.meta.dirname, "../../../target/debug/qlens"));
/** Recordings with each awkward case once. */
export const ODD = ["--from", join(import.meta.dirname, "../../qlens/tests/fixtures/odd")];
const PATIENCE_MS = 60_000;

const browser = await chromium.launch({
  executablePath:
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
after(() => browser.close());

/** A folder that is qlens's home, and whose `bin` is all of its PATH. */
export function sandbox(test) {
  const home = mkdtempSync(join(tmpdir(), "qlens-page-"));
  test.after(() => rmSync(home, { recursive: true, force: true, maxRetries: 5 }));
  mkdirSync(join(home, "bin"));
  writeFileSync(join(home, "config.toml"), "");
  return home;
}

/** A login node with these waiting jobs. Calling `setQueue(null)` takes its controller down. */
export function loginNode(test, jobs) {
  const home = sandbox(test);
  for (const command of ["squeue", "scontrol", "id", "date"]) {
    symlinkSync(join(import.meta.dirname, "fake-slurm.js"), join(home, "bin", command));
  }
  symlinkSync(process.execPath, join(home, "bin", "node"));
  const setQueue = (jobs) => {
    writeFileSync(join(home, "next.json"), JSON.stringify(jobs));
    execFileSync("mv", ["next.json", "queue.json"], { cwd: home });
  };
  setQueue(jobs);
  return { home, setQueue };
}

export async function serve(test, home, ...flags) {
  const env = {
    HOME: home,
    PATH: join(home, "bin"),
    TZ: "UTC",
    QLENS_CONFIG: join(home, "config.toml"),
    KUBECONFIG: join(home, "kubeconfig"),
    SLURM_CONF: "/dev/null",
    GITHUB_API_URL: "http://127.0.0.1:0",
  };
  const child = spawn(BINARY, ["serve", "--listen", "127.0.0.1:0", ...flags], {
    env,
    cwd: home,
    stdio: ["ignore", "ignore", "pipe"],
  });
  test.after(() => child.kill("SIGKILL"));
  const [lines, log] = [createInterface(child.stderr), []];
  lines.on("line", (line) => log.push(line));
  const [first] = await once(lines, "line");
  const url = first.replace("serving: ", "");
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await fetch(`${url}/readyz`)).ok) {
    assert.ok(Date.now() < deadline, `the server never became ready:\n${log.join("\n")}`);
    await sleep(100);
  }
  return { url, stop: () => child.kill("SIGKILL") };
}

/** The test fails on any console error but those that match `expects`, and on any dialog or outside request. */
export async function open(test, url, { expects = /$^/, ...options } = {}) {
  const context = await browser.newContext({ timezoneId: "UTC", viewport: { width: 1280, height: 800 }, ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  page.on("console", (message) => expects.test(message.text()) || faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()));
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  await page.locator(".page").waitFor();
  return page;
}

/** Waits until the first element that matches holds the text. */
export function shows(page, selector, hasText) {
  return page.locator(selector, { hasText }).first().waitFor();
}

/** What the tests put into the form of "What fits", by its labels. */
export const SHAPES = [
  { "GPUs per node": "4", "GPU model": "A100", "Time limit": "4h" },
  { "GPUs per node": "8", "GPU model": "any", Nodes: "2", "Memory per node": "64G" },
  { "CPUs per node": "2" },
  { "A batch script": "#!/bin/sh\n#SBATCH --gres=gpu:v100:2\n" },
  { "A batch script": "#!/bin/sh\r\n#SBATCH --gpus-per-task=1 -n 2 --mail-type=END\r\n", "GPUs per node": "2" },
];

/** Fills the form in a new page, and waits for the ranking. */
export async function rank(test, url, shape, options = {}) {
  const page = await open(test, `${url}/#/fit`, options);
  await page.getByText("a whole script").click();
  for (const [label, text] of Object.entries(shape))
    await page
      .getByLabel(new RegExp(`^${label}`))
      .first()
      .fill(text);
  await page.getByRole("button", { name: "Rank the pools" }).click();
  await page.locator(".ranked, .result .banner").first().waitFor();
  return page;
}
