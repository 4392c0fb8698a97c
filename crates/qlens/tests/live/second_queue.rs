//! A CI job on the stand-in, whose runner submits to the real Slurm.

use github_stand_in::StandIn;
use serde_json::json;

use crate::slurm_lab::{GUEST, Lab, until};
use crate::support::ci::{linked_to_slurm, occupy, on};
use crate::support::{Finish, assert_has, row};

#[test]
fn a_ci_job_is_followed_into_slurm_until_its_work_starts() {
    let (lab, api) = (Lab::enter(), StandIn::start());
    // The lab gives each job this name.
    let ci_job = occupy(&api, "probe", "h100", 60);
    let job = lab.submit(GUEST, "-p GPUQ --gres=gpu:h100:4");
    lab.await_backfill();
    lab.configure(&linked_to_slurm());
    let run = |arguments: &str| on(&api, &mut lab.qlens_as(GUEST, arguments)).finish();

    let queue = run("queue --json").rows();
    let (first, second) = (row(&queue, json!({"id": ci_job})), row(&queue, json!({"id": job})));
    assert!(second["position"].as_u64() > Some(1) && second["planned_start"].is_string());
    let total = 300 + second["waited_s"].as_u64().unwrap();
    let there = json!({"id": job, "position": second["position"], "total_wait_s": total});
    assert_has(
        first,
        json!({"state": "waiting", "planned_start": second["planned_start"], "second_queue": there}),
    );

    let fewer = format!("scontrol update JobId={job} Gres=gpu:h100:3");
    run(&format!("why {ci_job}")).shows(&fewer);
    lab.slurm(GUEST, &fewer);
    until("the job to start", || lab.submitted_in("RUNNING") == 1);
    run(&format!("wait {ci_job} --timeout 60s")).exits(0).shows(&format!("in hpc as job {job}"));
}
