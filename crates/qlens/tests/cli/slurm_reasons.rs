//! `why` for each of Slurm's pending reasons, and for jobs that cannot be told apart or found.

use serde_json::{Value, json};

use crate::ODD_SLURM;
use crate::fake_queue::{gpu_node, holding, in_minutes, planned_minutes, wanting};
use crate::fake_slurm::{CONFIG, Job, login_node, node, partition};
use crate::support::{Sandbox, assert_has};

const NEVER: &str = "This will never start as submitted.";

/// The recorded job, Slurm's reason, words of the explanation, and whether it can never start.
#[rustfmt::skip]
const RECORDED: [(&str, &str, &str, bool); 19] = [
    ("99", "Resources", "Fewer than 5 nodes have room", false),
    ("100", "Priority", "Its nodes are full, and 4 jobs get them first", false),
    ("124", "Dependency", "job 6 of the same name to end", false),
    ("125", "DependencyNeverSatisfied", "afterok:4(failed)", true),
    ("120", "JobHeldUser", "scontrol release 120", false),
    ("121", "JobHeldAdmin", "once an administrator releases it", false),
    ("126", "BeginTime", "still to come: in 4h 59m", false),
    ("117", "Reservation", "Its reservation, tonight, begins in 5h 59m", false),
    ("25", "JobArrayTaskLimit", "2 tasks at once, all taken by jobs 25_0 and 25_1", false),
    ("127", "QOSMaxGRESPerUser", "QOS high allows lab-cy 4 GPUs. All taken by job 17; enough is back within 5h 59m", false),
    ("128", "QOSMaxJobsPerUserLimit", "QOS low allows lab-di 1 running job. All taken by job 29", false),
    ("132", "AssocMaxJobsLimit", "Account ops allows lab-fay 2 running jobs", false),
    ("130", "QOSGrpGRES", "QOS course allows 1 GPU in all. All taken by job 21 (lab-bo)", false),
    ("131", "AssocGrpGRES", "Account students allows 3 GPUs in all", false),
    ("129", "QOSMaxWallDurationPerJobLimit", "QOS low allows one job 1d, and it asks for 3d", true),
    ("136", "PartitionTimeLimit", "short takes jobs of at most 2h", true),
    ("135", "PartitionDown", "Partition closed is down", false),
    ("134", "Licenses", "1 matlab licence; 2 of 2 are taken by job 28", false),
    ("137", "ReqNodeNotAvail, UnavailableNodes:a100-05", "once nodes return to service: a100-05", false),
];

fn why(cluster: &Sandbox) -> Value {
    cluster.rows("why 1").remove(0)
}

/// Job 1 waits for this reason, while job 9 of the same user holds 4 of 8 GPUs for an hour.
fn beside_a_holder(job: Job, reason: &str) -> Sandbox {
    let jobs = [job.with("Reason", reason), holding(9, "n1", 4, 60)];
    login_node(&[gpu_node("n1", 4)], &jobs.map(|job| job.with("Account", "vision").with("QOS", "normal")))
}

/// `parent` is the limits of the account above the job's, and `qos` those of its QOS.
pub(crate) fn set_limits(cluster: &Sandbox, parent: &str, qos: &str) {
    let accounting =
        "AccountingStorageType = accounting_storage/slurmdbd\nAccountingStorageEnforce = limits\n";
    let limits = format!(
        "Current Association Manager state\nAssociation Records\n\
         ClusterName=fake Account=science UserName= Partition= ParentAccount= GrpTRES={parent}\n\
         ClusterName=fake Account=vision UserName= Partition= ParentAccount=science(2) GrpTRES=\n\
         ClusterName=fake Account=vision UserName=ada(1000) Partition= ParentAccount= GrpTRES=\n\
         QOS Records\nQOS=normal(1) UsageRaw=0 GrpTRES= {qos}\n"
    );
    cluster.write("replies/config", format!("{CONFIG}{accounting}"));
    cluster.write("replies/assoc_mgr flags=assoc,qos", limits);
}

#[test]
fn each_recorded_reason_is_explained() {
    let sandbox = Sandbox::new();
    for (job, reason, words, is_hopeless) in RECORDED {
        assert_eq!(sandbox.rows(&format!("{ODD_SLURM} why {job}"))[0]["scheduler_reason"], reason);
        let run = sandbox.run(&format!("{ODD_SLURM} why {job}"));
        run.exits(0).shows(words);
        assert_eq!(run.stdout.contains(NEVER), is_hopeless, "{}", run.stdout);
        assert!(run.stdout.lines().count() <= 24, "more than one screen:\n{}", run.stdout);
    }
}

#[test]
fn a_limit_is_named_with_its_holder_and_end() {
    for (reason, parent, qos, words) in [
        ("AssocGrpCpuLimit", "cpu=1(1)", "", "Account science allows 1 CPU in all"),
        (
            "QOSMaxCpuPerUserLimit",
            "",
            "Account Limits= User Limits= ada(1000)={MaxTRESPU=cpu=1(1)}",
            "QOS normal allows ada 1 CPU",
        ),
        (
            "MaxGRESPerAccount",
            "",
            "Account Limits= vision={MaxTRESPA=gres/gpu=4(4)}",
            "allows each account 4 GPUs",
        ),
    ] {
        let cluster = beside_a_holder(wanting(1, 1), reason);
        set_limits(&cluster, parent, qos);
        cluster.run("why 1").shows(words).shows("All taken by job 9; enough is back within 1h");
        assert_eq!(planned_minutes(&why(&cluster)), Some(60), "{reason}");
    }
}

#[test]
fn a_limit_that_is_not_seen_gives_neither_a_start_nor_advice() {
    let no_guess = json!({"planned_start": null, "start_condition": {"code": "unknown"}, "advice": []});
    let cluster = beside_a_holder(wanting(1, 4), "QOSGrpGRES");
    assert_has(&why(&cluster), no_guess.clone());
    set_limits(&cluster, "cpu=100(1)", "");
    assert_has(&why(&cluster), no_guess);
    cluster.run("why 1").shows("a limit that qlens does not see (QOSGrpGRES)");
}

#[test]
fn what_no_waiting_cures_is_said_first() {
    let wide = beside_a_holder(wanting(1, 1).with("NumNodes", "2"), "PartitionNodeLimit");
    wide.write("replies/partition", partition("gpu", "MaxNodes=1"));
    wide.run("why 1").shows(&format!("{NEVER} gpu takes jobs of at most 1 node"));

    let picky = beside_a_holder(wanting(1, 1).with("Feature", "quantum"), "BadConstraints");
    picky.run("why 1").shows(&format!("{NEVER} No node can meet its constraints"));

    // The limit was not read, so nothing shows which change would meet it.
    let long = beside_a_holder(wanting(1, 4), "QOSMaxWallDurationPerJobLimit");
    assert_has(&why(&long), json!({"start_condition": {"code": "never"}, "advice": []}));
}

#[test]
fn a_vague_reason_gives_way_to_what_the_nodes_lack() {
    for reason in [
        "None",
        "ReqNodeNotAvail, May be reserved for other job",
        "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
    ] {
        let cluster = beside_a_holder(wanting(1, 6), reason);
        cluster.run("why 1").shows("n1: 4 of 6 GPUs free").shows("scontrol update JobId=1 Gres=gpu:4");
        assert_eq!(planned_minutes(&why(&cluster)), Some(60), "{reason}");
    }
}

#[test]
fn an_unknown_reason_is_shown_as_written_and_gets_no_start() {
    let cluster = beside_a_holder(wanting(1, 1), "MoonPhase");
    let obstacles = json!([{"code": "other", "text": "MoonPhase"}]);
    assert_has(&why(&cluster), json!({"planned_start": null, "obstacles": obstacles, "advice": []}));
}

#[test]
fn a_started_job_tells_how_long_it_waited() {
    let job = holding(1, "n1", 1, 60).with("StartTime", in_minutes(-20));
    login_node(&[node("n1", "")], &[job]).run("why 1").shows("started at 07:40 in gpu after waiting 40m");
}

#[test]
fn an_unknown_or_ambiguous_job_gets_the_candidates() {
    let cluster =
        login_node(&[], &[Job::pending(11), Job::pending(12), Job::pending(13).with("Name", "eval")]);
    cluster.run("why 99").exits(1).says("no job \"99\" is listed").says("11, 12 and 13");
    cluster.run("why train").exits(1).says("could be 2 jobs: 11 and 12");
    cluster.run("why evall").exits(1).says("did you mean \"eval\"?");
    assert_eq!(cluster.rows("why eval")[0]["id"], "13");
}
