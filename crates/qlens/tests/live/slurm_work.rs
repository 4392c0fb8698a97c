//! Arrays, what depends on them, and what binds their owner, while they really run.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::slurm_lab::{GUEST, Lab, PROBE, TRANSPORTS, until};
use crate::support::{assert_has, row};

fn array(lab: &Lab, tasks: &str, script: &str) -> String {
    lab.slurm(
        GUEST,
        &format!("sbatch --parsable -J {PROBE} -D / -o /dev/null -t 30 -a {tasks} --wrap '{script}'"),
    )
}

fn work(lab: &Lab, job: &str) -> Value {
    lab.rows(&format!("why {job}")).remove(0)["work"].take()
}

#[test]
fn a_failed_task_dooms_the_follower_at_once_and_outcomes_outlast_the_controllers_memory() {
    let lab = Lab::enter();
    let sweep =
        array(&lab, "1-8%2", "case $SLURM_ARRAY_TASK_ID in 1|3) ;; 2) exit 3 ;; *) exec sleep 1d ;; esac");
    let follower = lab.submit(GUEST, &format!("-d afterok:{sweep}"));
    let counts = json!({"kind": "array", "total": 8, "succeeded": 2, "failed": 1, "running": 2, "queued": 3, "failed_tasks": ["2"]});
    until("three tasks to end", || work(&lab, &sweep)["queued"] == 3 && lab.submitted_in("RUNNING") == 2);
    assert_eq!(lab.slurm("root", &format!("squeue -h -j {follower} -o %r")), "Dependency");
    for transport in TRANSPORTS {
        assert_has(&lab.rows(&format!("why {sweep} {transport}"))[0]["work"], counts.clone());
        row(
            &lab.rows(&format!("queue {transport}")),
            json!({"id": follower, "start_condition": {"code": "never"}}),
        );
    }
    lab.run("")
        .exits(0)
        .shows("1 task FAILED: 2.")
        .shows("2 done, 2 running, 3 to go")
        .shows("It will never start.");
    lab.run(&format!("wait {sweep} --until done --timeout 60s")).exits(6).shows("1 FAILED (2)");
    lab.run(&format!("wait {follower} --until done --timeout 60s")).exits(6);

    lab.cancel_submitted();
    lab.reconfigure("MinJobAge=2\n");
    until("the controller to forget them", || lab.submitted_in("all") == 0);
    for transport in TRANSPORTS {
        let task = &lab.rows(&format!("why {sweep}_2 {transport}"))[0];
        assert_has(
            task,
            json!({"state": "ended", "ending": "failed", "work": {"total": 8, "succeeded": 2, "failed": 6, "cancelled": 5}}),
        );
        assert_has(
            &lab.rows(&format!("why {follower} {transport}"))[0],
            json!({"ending": "cancelled", "started": null}),
        );
    }
    lab.run(&format!("why {sweep}_2")).shows("It ended as FAILED.").shows("with exit code 3");
}

#[test]
fn the_finish_that_is_given_after_a_quarter_of_the_tasks_holds() {
    let lab = Lab::enter();
    let sweep = array(&lab, "1-60%5", "sleep 8");
    until("a quarter of the tasks", || {
        lab.submitted_in("COMPLETED") >= 15 && work(&lab, &sweep)["succeeded"].as_u64() >= Some(15)
    });
    let early = lab.run(&format!("why {sweep} --json")).json();
    let last = lab.rows(&format!("wait {sweep} --until done --interval 2s --timeout 300s")).remove(0);
    let times = [&early["taken_at"], &early["rows"][0]["work"]["forecast"]["p50"], &last["work"]["finished"]];
    let [asked, likely, real] =
        times.map(|time| time.as_str().unwrap().parse::<Timestamp>().unwrap().as_second());
    println!("{} s were forecast, and {} s remained", likely - asked, real - asked);
    assert!(likely.abs_diff(real) as f64 <= 0.15 * (real - asked) as f64, "{times:?}");
}

/// Each limit of the user's QOS and accounts is in the controller's own list, with the same use.
#[test]
fn limits_are_those_that_the_controller_counts() {
    let lab = Lab::enter();
    let (rows, counted) =
        (lab.rows("limits"), lab.slurm(GUEST, "scontrol -o show assoc_mgr flags=assoc,qos"));
    let limits = [
        (
            "Account=students UserName= ",
            "GrpTRES=",
            json!({"scope": "account", "name": "students", "limit": "GrpTRES"}),
        ),
        ("QOS=high(", "MaxTRESPU=", json!({"scope": "qos", "name": "high", "limit": "MaxTRESPerUser"})),
    ];
    for (holder, setting, fields) in limits {
        let line = counted.lines().find(|line| line.contains(holder)).unwrap();
        let listed = line.split_once(setting).unwrap().1.split_once("gres/gpu=").unwrap().1;
        let [max, used] = ["max", "used"].map(|field| row(&rows, fields.clone())[field].as_f64().unwrap());
        assert!(
            used > 0.0 && listed.starts_with(&format!("{max}({used})")),
            "{max}({used}) against {listed:.20}"
        );
    }
}
