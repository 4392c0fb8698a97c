//! `PrivateData=jobs`, under which Slurm lists only the caller's jobs and gives no warning.

use serde_json::json;

use crate::slurm_lab::{GUEST, Lab, TRANSPORTS};
use crate::support::{Finish, assert_has, row};

#[test]
fn hidden_jobs_make_positions_unknown_but_not_free_room() {
    let lab = Lab::enter();
    let fit = "fit -p GPUQ --gres=gpu:1 --mem=1G -t 30";
    let free = lab.rows(fit)[0]["free"].clone();
    lab.reconfigure("PrivateData=jobs\n");

    for transport in TRANSPORTS {
        let run = lab.run(&format!("queue --json {transport}"));
        assert_has(
            row(&run.says("PrivateData=jobs").rows(), json!({})),
            json!({"user": GUEST, "position": null}),
        );
        assert_has(&lab.rows(&format!("status GPUQ {transport}"))[0], json!({"waiting": null}));
        assert_has(&lab.rows(&format!("{fit} {transport}"))[0], json!({"free": free, "now": null}));
    }

    // An operator still sees every job.
    lab.slurm("root", "sacctmgr -i modify user lab-cy set adminlevel=operator");
    lab.await_backfill();
    let run = lab.qlens_as("lab-cy", "queue --json").finish();
    lab.slurm("root", "sacctmgr -i modify user lab-cy set adminlevel=none");
    assert_has(row(&run.rows(), json!({"name": "big"})), json!({"position": 1}));
}
