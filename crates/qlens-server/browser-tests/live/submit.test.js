// The page's submit lines, given to the real sbatch of the lab that the page shows.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { SHAPES, rank, sandbox, serve } from "../support.js";

const lab = process.env.QLENS_SLURM_LAB;
assert.ok(lab, "QLENS_SLURM_LAB must name a lab: see lab/slurm/lab.sh");

test("sbatch takes every line that the page offers", async (t) => {
  const home = sandbox(t);
  chmodSync(home, 0o755);
  const id = (flag) => Number(execFileSync("id", [flag, "lab-ada"]));
  const env = { PATH: `${lab}/bin:/usr/bin:/bin`, SLURM_CONF: join(lab, "slurm.conf") };
  const shell = (line) =>
    execFileSync("sh", ["-c", line], { cwd: home, env, uid: id("-u"), gid: id("-g"), encoding: "utf8" });
  for (const command of ["squeue", "scontrol", "sacct", "sacctmgr", "sshare", "sprio", "sdiag", "id", "date"]) {
    writeFileSync(
      join(home, "bin", command),
      `#!/bin/sh
SLURM_CONF=${env.SLURM_CONF} exec /usr/bin/${command} "$@"
`,
      { mode: 0o755 },
    );
  }
  const { url } = await serve(t, home, "--slurm", "--proxy-header", "X-User", "--proxy-peer", "127.0.0.1");
  const asAda = { extraHTTPHeaders: { "X-User": "lab-ada" } };
  for (const shape of SHAPES) {
    writeFileSync(join(home, "job.sbatch"), `${shape["A batch script"]?.replaceAll("\r", "") ?? "#!/bin/sh\n"}true\n`);
    const lines = await (await rank(t, url, shape, asAda)).locator(".ranked .command code").allTextContents();
    assert.ok(lines.length > 0);
    for (const line of lines) {
      const job = shell(`sbatch() { command sbatch --hold --parsable "$@"; }; ${line}`);
      assert.match(job, /^\d+\n$/, line);
      shell(`scancel ${job}`);
    }
  }
});
