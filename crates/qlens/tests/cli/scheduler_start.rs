//! The scheduler's own estimate stands in where the plan has no start.

use crate::fake_slurm::{Job, NOW, login_node};
use crate::support::{Finish, Sandbox};

/// Slurm expects each at 10:00. The plan starts 1 now, has no time for 2, and rules out 3.
pub(crate) fn cluster() -> Sandbox {
    let job = |id| Job::pending(id).with("StartTime", (NOW + 7200).to_string());
    let jobs = [
        job(1),
        job(2).with("Reason", "Dependency").with("Dependency", "afterok:99(unfulfilled)"),
        job(3).with("Reason", "DependencyNeverSatisfied").with("Dependency", "afterok:98(failed)"),
    ];
    login_node(&[], &jobs)
}

#[test]
fn tables_show_it_under_the_schedulers_name() {
    let cluster = cluster();
    for (command, now) in [("queue", "priority now"), ("-u ada", "starts now")] {
        let table = cluster.command(command).finish();
        table.shows(now).shows("Slurm says 10:00").shows("never");
        assert_eq!(table.stdout.matches("Slurm says").count(), 1, "{}", table.stdout);
    }
}

#[test]
fn why_and_wait_give_it_unless_the_job_can_never_start() {
    let cluster = cluster();
    cluster.run("why 2").shows("The scheduler's own estimate is 10:00.");
    cluster.run("wait 2 --timeout 0s").exits(5).says("Slurm says 10:00");
    assert!(!cluster.run("why 3").shows("will never start").stdout.contains("10:00"));
}
