//! A CI job that has a runner, and waits again in Slurm.

use github_stand_in::StandIn;
use jiff::Timestamp;
use serde_json::json;

use crate::fake_queue::{break_squeue, gpu_node, holding, in_minutes, in_stages, planned_minutes, wanting};
use crate::fake_slurm::{Job, NOW, login_node};
use crate::support::ci::{linked_to_slurm, occupy, on};
use crate::support::{Finish, Run, Sandbox, assert_has, row};

const RUNNER: &str = "login_00";

/// The CI job waited 5 minutes for its runner, and began 20 minutes ago.
struct Site {
    api: StandIn,
    cluster: Sandbox,
    ci_job: String,
}

fn slurm_with(jobs: &[Job]) -> Sandbox {
    login_node(&[gpu_node("n1", 8)], &[jobs, &[holding(9, "n1", 8, 60), wanting(8, 8)]].concat())
}

fn submitted(job: Job, minutes_ago: i64) -> Job {
    let time = in_minutes(-minutes_ago);
    job.with("Name", RUNNER).with("SubmitTime", &time).with("EligibleTime", &time)
}

impl Site {
    fn with(jobs: &[Job]) -> Self {
        let api = StandIn::start_at(Timestamp::from_second(NOW.cast_signed()).unwrap());
        let (ci_job, cluster) = (occupy(&api, RUNNER, "h100", 1200), slurm_with(jobs));
        cluster.configure(&linked_to_slurm());
        Self { api, cluster, ci_job }
    }

    fn run(&self, arguments: &str) -> Run {
        on(&self.api, &mut self.cluster.command(arguments)).finish()
    }
}

#[test]
fn it_waits_with_its_place_in_slurm_and_both_waits() {
    let site = Site::with(&[submitted(wanting(1, 8), 19)]);
    for sources in ["", "--source ci", "--repo acme/ml"] {
        let queue = site.run(&format!("{sources} queue --json")).rows();
        let job = row(&queue, json!({"id": site.ci_job}));
        let there =
            json!({"source": "hpc", "id": "1", "position": 2, "waited_s": 1140, "total_wait_s": 1440});
        assert_has(
            job,
            json!({"state": "waiting", "reason": {"code": "second_queue"}, "second_queue": there}),
        );
        assert_eq!(planned_minutes(job), Some(180));
        assert_eq!(queue.len(), if sources.is_empty() { 3 } else { 1 });
    }
    site.run("--source ci running").shows("#2 in hpc");
    assert_eq!(site.run("--source ci status --json").rows()[0]["in_second_queue"], 1);
    site.run(&format!("why {}", site.ci_job))
        .shows("waits in hpc as job 1, number 2 in gpu")
        .shows("No node has room");
}

#[test]
fn what_the_runner_submitted_for_an_earlier_job_is_not_this_ones() {
    let site = Site::with(&[submitted(wanting(1, 8), 21)]);
    assert!(site.run("--source ci queue --json").rows().is_empty());
    assert_eq!(site.run("--source ci running --json").rows().len(), 1);
}

#[test]
fn jobs_that_waited_side_by_side_count_once() {
    let site = Site::with(&[1, 2, 3].map(|id| submitted(holding(id, "n1", 1, 60), 19)));
    site.run(&format!("why {}", site.ci_job)).shows("waited 9m in hpc").shows("14m in all");
}

#[test]
fn wait_does_not_take_a_failed_read_of_slurm_for_a_start() {
    let (site, failing) = (Site::with(&[]), slurm_with(&[]));
    break_squeue(&failing);
    in_stages(&site.cluster, &[failing, slurm_with(&[submitted(holding(1, "n1", 8, 60), 19)])]);
    let run = site.run(&format!("wait {} --interval 1s --timeout 60s --json", site.ci_job));
    assert_has(
        &run.says("Will try again: Its work may still wait in hpc").rows()[0],
        json!({"second_queue": {"state": "running"}}),
    );
}

#[test]
fn a_link_that_leads_nowhere_is_named() {
    let site = Site::with(&[]);
    break_squeue(&site.cluster);
    site.run("--source ci queue").says("may still wait in hpc");
    site.cluster.configure(&linked_to_slurm().replace("[sources.hpc]", "[sources.other]"));
    site.run("queue").exits(2).says("links to a source \"hpc\"");
}
