//! `simulate`. How well it predicts a real Slurm is for the corpus's own check.

use github_stand_in::{Job, Runner, StandIn};
use serde_json::{Value, json};

use crate::support::serving::Serving;
use crate::support::{FIXTURES, Finish, Sandbox, assert_has, ci, row};

fn busy(command: &str) -> String {
    format!("{command} --from {FIXTURES}/slurm/busy")
}

fn mean(row: &Value, course: &str) -> f64 {
    row[course]["mean_s"].as_f64().unwrap()
}

#[test]
fn each_count_of_a_list_is_a_variant_and_more_nodes_shorten_the_waits() {
    let run = Sandbox::new().run(&busy("simulate --add-nodes h100-01:1,4 --json"));
    run.says("users would have submitted differently");
    let [one, four] = &run.rows()[..] else { panic!("{run:?}") };
    assert_has(four, json!({"variant": "4 more nodes like h100-01", "jobs": 780, "trusted": true}));
    assert!(mean(four, "changed") < mean(one, "changed") && mean(one, "changed") < mean(one, "replayed"));
    assert!(four["changed"]["utilization"].as_f64() < four["replayed"]["utilization"].as_f64());
}

#[test]
fn without_fair_share_the_heavy_user_gains_and_the_light_one_loses() {
    let run = Sandbox::new().run(&busy("simulate --by user --set PriorityWeightFairshare=0"));
    run.shows("Waiting less: lab-ada (-");
    assert!(run.stdout.split_once("longer:").unwrap().1.contains("lab-cy"), "{run:?}");
}

#[test]
fn jobs_that_a_new_limit_shuts_out_are_counted_apart() {
    let run =
        Sandbox::new().run(&busy("simulate --by size --set qos/normal/MaxTRESPerUser=gres/gpu=8 --json"));
    for row in run.rows() {
        assert_eq!(row["refused"] == row["jobs"], row["group"] == "9-16 GPUs", "{row}");
    }
    assert!(row(&run.rows(), json!({"group": "9-16 GPUs"}))["changed"]["mean_s"].is_null());
}

#[test]
fn a_period_begins_with_the_jobs_that_then_ran_and_waited() {
    let rows =
        Sandbox::new().rows(&busy("simulate --since 2026-12-29T01:20:00Z --until 2026-12-29T01:35:00Z"));
    assert!((200..400).contains(&rows[0]["jobs"].as_u64().unwrap()), "{rows:?}");
    assert_has(&rows[0], json!({"trusted": true, "changed": null}));
}

#[test]
fn the_history_alone_gives_what_accounting_gives() {
    let sandbox = Sandbox::new();
    // Only accounting shows that this recording had such limits.
    let command =
        "simulate --set qos/normal/MaxTRESPerUser=gres/gpu=24 --set qos/urgent/MaxTRESPerUser=gres/gpu=4";
    let direct = sandbox.rows(&busy(command));
    sandbox.run(&busy("sync --history h.db")).exits(0);
    for file in std::fs::read_dir(format!("{FIXTURES}/slurm/busy")).unwrap().map(Result::unwrap) {
        sandbox.write(&format!("site/{}", file.file_name().display()), std::fs::read(file.path()).unwrap());
    }
    let mut manifest: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("site/manifest.json")).unwrap()).unwrap();
    manifest["replies"].as_array_mut().unwrap().retain(|reply| reply["file"] != "sacct.txt.gz");
    sandbox.write("site/manifest.json", manifest.to_string());
    let recalled = sandbox.rows(&format!("{command} --from site --history h.db"));
    assert_eq!([&recalled[0]["changed"], &direct[0]["changed"]], [&direct[0]["replayed"]; 2]);
}

#[test]
fn what_it_cannot_play_is_refused() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&busy("simulate --set qos/normal/MaxSubmitJobsPerUser=5"))
        .exits(2)
        .says("a simulation does not model it");
    sandbox
        .run(&busy("simulate --add-nodes h100-01:1,2,3,4 --add-nodes a100-01:1,2,3,4"))
        .exits(2)
        .says("at most 12");
    sandbox
        .run(&format!("simulate --from {FIXTURES}/slurm/busy/sacct.txt.gz --since all"))
        .exits(1)
        .says("list of nodes");
}

#[test]
fn a_server_gives_the_same_answer() {
    let sandbox = Sandbox::new();
    let server = Serving::ready(sandbox.command(&busy("serve")));
    let served = server.json("simulate?since=all&add-nodes=h100-01:2");
    assert_eq!(served["rows"], json!(sandbox.rows(&busy("simulate --since all --add-nodes h100-01:2"))));
    assert_eq!(server.get("/api/v1/waits?add-nodes=h100-01:2").0, 400);
}

/// Four jobs of ten minutes were queued together for one runner, which began each `pause_s` after the last.
fn runners(pause_s: i64, command: &str) -> crate::support::Run {
    let api = StandIn::start();
    api.add_runner(ci::REPO, Runner::new("r1", &["self-hosted", "gpu"]));
    for turn in 0..4 {
        let began_ago = 20_000 - turn * (600 + pause_s);
        let job = Job::new("test", &["gpu"], api.ago(20_000)).running("r1", api.ago(began_ago));
        ci::add(&api, job.ended("success", api.ago(began_ago - 600)));
    }
    ci::on(&api, &mut Sandbox::new().command(&format!("{command} --repo {}", ci::REPO))).finish()
}

#[test]
fn runners_are_added_to_a_pool() {
    let rows = runners(0, "simulate --add-runners gpu:1,3 --json").rows();
    assert_has(
        &rows[0],
        json!({"real": {"mean_s": 900.0}, "replayed": {"mean_s": 900.0}, "changed": {"p90_s": 600}}),
    );
    assert_has(&rows[1], json!({"changed": {"p90_s": 0}}));
    let used = runners(0, "usage --by pool --json").rows();
    assert!((used[0]["runner_hours"].as_f64().unwrap() - 4.0 / 6.0).abs() < 1e-9, "{used:?}");
}

#[test]
fn a_replay_that_is_far_from_what_happened_concludes_nothing() {
    let run = runners(1800, "simulate --add-runners gpu:1");
    run.shows("the mean wait is 15m, and it really was 1h. That gap is too wide to conclude anything.");
    assert!(!run.stdout.contains("With 1 more"), "{run:?}");
}
