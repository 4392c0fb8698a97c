//! Nodes with room that Slurm still keeps a job off. The plan must not say "now".

use jiff::Timestamp;

use crate::slurm_lab::{GUEST, Lab, TRANSPORTS, until};

/// A job of 90 minutes starts, and then one of the guest's is planned for its end.
#[track_caller]
fn waits_for_the_first(lab: &Lab, first: &str, second: &str) {
    lab.submit("lab-bo", &format!("{first} -t 90"));
    until("the first job to start", || lab.submitted_in("RUNNING") == 1);
    let id = lab.submit(GUEST, &format!("{second} -t 30"));
    lab.await_backfill();
    assert_eq!(lab.submitted_in("PENDING"), 1);
    for transport in TRANSPORTS {
        let job = &lab.rows(&format!("why {id} {transport}"))[0];
        let start: Timestamp =
            job["planned_start"].as_str().unwrap_or_else(|| panic!("{job}")).parse().unwrap();
        assert!((85..=90).contains(&start.duration_since(Timestamp::now()).as_mins()), "{transport}: {job}");
    }
}

#[test]
fn a_node_that_another_user_has_to_themselves() {
    waits_for_the_first(&Lab::enter(), "-p bigmem -c2 --exclusive=user", "-p bigmem -c2");
}

#[test]
fn a_job_that_shares_no_node_with_another_user() {
    waits_for_the_first(&Lab::enter(), "-p bigmem -c2", "-p bigmem -c2 --exclusive=user");
}

#[test]
fn a_partition_that_keeps_users_apart() {
    let lab = Lab::enter();
    lab.reconfigure("PartitionName=apart Nodes=cpu-04 ExclusiveUser=YES\n");
    waits_for_the_first(&lab, "-p bigmem -c2", "-p apart -c2");
}

#[test]
fn a_partition_at_its_cpus_for_a_node() {
    let lab = Lab::enter();
    lab.reconfigure("PartitionName=capped Nodes=cpu-04 MaxCPUsPerNode=8\n");
    waits_for_the_first(&lab, "-p capped -c6", "-p capped -c4");
}
