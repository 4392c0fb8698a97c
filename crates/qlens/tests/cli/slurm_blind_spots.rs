//! Where the plan must agree with what `fit` and `why` see, or give no start.

use serde_json::Value;

use crate::fake_queue::{gpu_node, holding, planned_minutes, wanting};
use crate::fake_slurm::{CONFIG, Job, login_node, node, partition};
use crate::slurm_reasons::set_limits;
use crate::support::Sandbox;

#[track_caller]
fn assert_no_start(cluster: &Sandbox, command: &str, code: &str, phrase: &str) {
    let row = &cluster.rows(command)[0];
    let condition = &row["start_condition"];
    assert_eq!((&row["planned_start"], condition["code"].as_str()), (&Value::Null, Some(code)), "{row}");
    assert!(condition["text"].as_str().unwrap().contains(phrase), "{condition}");
}

fn accounted(job: Job) -> Job {
    job.with("Account", "vision").with("QOS", "normal")
}

#[test]
fn a_limit_for_each_node_is_held_against_the_nodes_that_a_job_really_takes() {
    let spread = Job::pending(1)
        .with("tres-per-job", "gres/gpu:12")
        .with("tres-alloc", "cpu=1,mem=1G,node=1,gres/gpu=12");
    let cluster =
        login_node(&[gpu_node("n1", 0), gpu_node("n2", 0)], &[spread, wanting(2, 8)].map(accounted));
    set_limits(&cluster, "", "MaxTRESPN=gres/gpu=8");
    assert_eq!(planned_minutes(&cluster.rows("why 1")[0]), Some(0));
    set_limits(&cluster, "", "MaxTRESPN=gres/gpu=4");
    assert_no_start(&cluster, "why 2", "never", "4 GPUs on a node");
}

#[test]
fn a_shape_has_no_start_at_a_limit_on_submissions_or_where_it_may_not_be_let_in() {
    let cluster = login_node(&[], &[accounted(Job::pending(1))]);
    set_limits(&cluster, "", "GrpSubmitJobs=1(1)");
    assert_no_start(&cluster, "fit -c1 -t5 -A vision -q normal", "after", "once there is room");

    let cluster = login_node(&[], &[]);
    cluster.write("replies/partition", partition("gpu", "AllowGroups=vip"));
    assert_no_start(&cluster, "fit -c1 -t5 -u zed", "unknown", "only for some groups");
}

#[test]
fn licences_held_elsewhere_and_blocked_nodes_are_not_counted_on() {
    let cluster = login_node(&[], &[Job::pending(1).with("Licenses", "m:1").with("Reason", "Licenses")]);
    cluster.write("replies/licenses", "LicenseName=m Total=2 Used=0 Free=0 Reserved=0 Remote=yes\n");
    for cluster in [cluster, login_node(&[node("n1", "State=IDLE+BLOCKED")], &[Job::pending(1)])] {
        let row = &cluster.rows("why 1")[0];
        assert!(row["planned_start"].is_null() && row["start_condition"]["code"] != "never", "{row}");
    }
}

fn starts_in_minutes(cluster: &Sandbox) -> Vec<Option<i64>> {
    cluster.rows("queue").iter().map(planned_minutes).collect()
}

#[test]
fn a_partitions_jobs_share_its_cpus_on_a_node() {
    let cpus = |job: Job, cpus: u32| {
        job.with("cpus-per-task", cpus.to_string()).with("tres-alloc", format!("cpu={cpus},mem=1G,node=1"))
    };
    let starts = |running_in: &str| {
        let running = cpus(holding(9, "n1", 0, 60), 6).with("Partition", running_in);
        let node = node("n1", "State=MIXED CPUAlloc=6 AllocMem=1024 Partitions=gpu,other");
        let cluster = login_node(&[node], &[running, cpus(Job::pending(1), 5), cpus(Job::pending(2), 5)]);
        cluster.write("replies/partition", partition("gpu", "MaxCPUsPerNode=8") + &partition("other", ""));
        starts_in_minutes(&cluster)
    };
    assert_eq!(starts("gpu"), [Some(60), Some(180)]);
    assert_eq!(starts("other"), [Some(0), Some(120)]);
}

#[test]
fn a_node_that_one_user_has_to_themselves_takes_no_other() {
    let of = |user: &str, id: u32| wanting(id, 1).with("UserName", user);
    let owned = gpu_node("n1", 1).replace("Gres=gpu:8", "Owner=bo(1001) Gres=gpu:8");
    let running = holding(9, "n1", 1, 300).with("UserName", "bo");
    let cluster = login_node(&[owned], &[running, of("ada", 1), of("bo", 2)]);
    assert_eq!(starts_in_minutes(&cluster), [Some(300), Some(0)]);

    let idle = [gpu_node("n1", 0)];
    for flag in ["Exclusive", "OverSubscribe"] {
        let cluster = login_node(&idle, &[of("ada", 1).with(flag, "USER"), of("bo", 2), of("ada", 3)]);
        assert_eq!(starts_in_minutes(&cluster), [Some(0), Some(120), Some(0)], "{flag}");
    }
    for setting in ["ExclusiveUser=YES", "Exclusive=USER"] {
        let cluster = login_node(&idle, &[of("ada", 1), of("bo", 2), of("ada", 3)]);
        cluster.write("replies/partition", partition("gpu", setting));
        assert_eq!(starts_in_minutes(&cluster), [Some(0), Some(120), Some(0)], "{setting}");
    }
}

#[test]
fn fit_ranks_a_job_last_only_where_its_priority_is_unknown() {
    let cluster = login_node(&[gpu_node("n1", 8)], &[holding(9, "n1", 8, 60), wanting(1, 8)]);
    assert_eq!(cluster.rows("fit --gres=gpu:8 -t 60")[0]["position"], 2);
    cluster.write("replies/config", CONFIG.replace("priority/basic", "priority/multifactor"));
    cluster.run("fit --gres=gpu:8 -t 60").says("taken to rank last");
    assert!(cluster.rows("fit --gres=gpu:8 -t 60")[0]["position"].is_null());
}

#[test]
fn fit_and_why_see_another_user_on_a_node_that_the_job_may_not_share() {
    let jobs = [holding(9, "n1", 1, 300).with("UserName", "bo"), wanting(1, 1)];
    let cluster = login_node(&[gpu_node("n1", 1)], &jobs);
    cluster.write("replies/partition", partition("gpu", "ExclusiveUser=YES"));
    cluster.run("why 1").shows("in use by another user");
    assert_eq!(
        ["ada", "bo"].map(|user| cluster.rows(&format!("fit --gres=gpu:1 -t5 -u {user}"))[0]["free"].clone()),
        [0, 7]
    );
}
