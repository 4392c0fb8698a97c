//! `--deadline` and `--time-min`, which let Slurm cancel a job or start it early.

use serde_json::json;

use crate::fake_queue::{gpu_node, holding, in_minutes, planned_minutes, wanting};
use crate::fake_slurm::{Job, login_node};
use crate::support::{Sandbox, row};

/// Half of the node is free for an hour, until job 1 takes it all for two.
fn with_a_gap(jobs: &[Job]) -> Sandbox {
    login_node(&[gpu_node("n1", 4)], &[&[holding(9, "n1", 4, 60), wanting(1, 8)], jobs].concat())
}

fn start(cluster: &Sandbox, id: &str) -> Option<i64> {
    planned_minutes(row(&cluster.rows("queue"), json!({"id": id})))
}

#[test]
fn a_job_that_misses_its_deadline_has_no_start_and_takes_no_room() {
    let due = |minutes| with_a_gap(&[wanting(2, 8).with("Deadline", in_minutes(minutes)), wanting(3, 8)]);
    assert_eq!([start(&due(300), "2"), start(&due(300), "3")], [Some(180), Some(300)]);
    assert_eq!([start(&due(299), "2"), start(&due(299), "3")], [None, Some(180)]);
    due(299).run("why 2").shows("Slurm cancels it");
}

#[test]
fn a_least_time_that_fits_a_gap_leaves_the_start_open() {
    let follower = Job::pending(3).with("Reason", "Dependency").with("Dependency", "afterok:2(unfulfilled)");
    let least = |time| with_a_gap(&[wanting(2, 1).with("MinTime", time), follower.clone()]);
    assert_eq!([start(&least("1:30:00"), "2"), start(&least("1:30:00"), "3")], [Some(180), Some(300)]);
    assert_eq!([start(&least("30:00"), "2"), start(&least("30:00"), "3")], [None, None]);
    least("30:00").run("why 2").shows("as soon as now");
}
