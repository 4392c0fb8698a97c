//! Pools and shares over time, and the other answers that the web page draws.

use serde_json::{Value, json};

use crate::fake_queue::wanting;
use crate::fake_slurm::{Job, NOW, login_node};
use crate::support::serving::Serving;
use crate::support::{Sandbox, assert_has, columns};

fn rows(server: &Serving, route: &str) -> Vec<Value> {
    server.json(route)["rows"].as_array().unwrap().clone()
}

/// The cluster as it was so many hours ago, with so many jobs waiting and so much of the usage `ada`'s.
fn set_past(cluster: &Sandbox, hours_ago: u64, waiting: u32, usage: f64) {
    let then = login_node(&[], &(1..=waiting).map(Job::pending).collect::<Vec<_>>());
    let tree = format!(
        "Account|User|Partition|RawShares|NormShares|RawUsage|EffectvUsage|FairShare|LevelFS\n\
         root||||0.0|100|1.0||\n root|ada||1|0.5|50|{usage}|0.5|1.0\n"
    );
    cluster
        .write("bin/squeue.sh", std::fs::read(then.path("bin/squeue.sh")).unwrap())
        .fake("date", format!("echo {}", NOW - hours_ago * 3600))
        .fake("sshare", format!("printf '{tree}'"));
}

#[test]
fn a_trend_is_what_the_server_saw_and_nothing_where_it_did_not_look() {
    let cluster = login_node(&[], &[]);
    for (hours_ago, waiting, usage) in [(30, 9, 0.9), (3, 5, 0.25), (0, 2, 0.5)] {
        set_past(&cluster, hours_ago, waiting, usage);
        assert_eq!(Serving::ready(cluster.command("serve")).terminate(), Some(0));
    }
    let server = Serving::ready(cluster.command("serve"));
    let points = |route| rows(&server, route)[0]["points"].as_array().unwrap().clone();
    assert_eq!(
        columns(&points("trends?since=24h"), &["at", "waiting"]),
        [[json!("2027-01-15T05:00:00Z"), json!(5.0)], [json!("2027-01-15T08:00:00Z"), json!(2.0)]]
    );
    assert_eq!(columns(&points("share-trends?parent=root&since=all"), &["used"]), [[0.9], [0.25], [0.5]]);

    assert_eq!(cluster.rows("trends"), rows(&server, "trends?since=24h"));
    cluster.run("trends").exits(0).shows("gpu · · 0 █ ▄ 5").shows("The 3h up to 08:00.");
    cluster.run("trends --shares root --since 2d").exits(0).shows("ada █ ▃ ▅ 0.900");

    let hiding = Serving::ready(cluster.command("serve --hide-names"));
    assert!(!hiding.json("share-trends?parent=root").to_string().contains("ada"));
}

#[test]
fn the_demos_past_is_labelled_wherever_it_is_used() {
    let server = Serving::ready(Sandbox::new().command("serve --from odd"));
    for route in ["trends", "share-trends", "waits", "queue", "why?job=48"] {
        for source in server.json(route)["sources"].as_array().unwrap() {
            assert!(source["notes"].to_string().contains("made-up"), "{route}: {source}");
        }
    }
    Sandbox::new().run("trends --from odd --since 1h -p cloud").shows(&format!("cloud {} 0", "·".repeat(24)));
    Sandbox::new().run("trends --from odd").exits(0).shows("GPUQ").says("made-up");
    let week = &rows(&server, "trends?pool=GPUQ&since=7d")[0];
    assert!((80..=97).contains(&week["points"].as_array().unwrap().len()), "{week}");
    assert_eq!(week["points"].as_array().unwrap().last().unwrap()["waiting"], 160.0);
    assert!(rows(&server, "waits?pool=GPUQ")[0]["track_record"]["samples"].as_u64() > Some(200));
    // GitHub cannot say whether a runner has the GPUs, so its past says nothing of such a job.
    assert!(rows(&server, "fit?gpus=4&source=github").iter().all(|row| row["forecast"].is_null()));
}

#[test]
fn the_server_searches_and_sorts_before_it_pages() {
    let sandbox = Sandbox::new();
    let server = Serving::ready(sandbox.command("serve --from odd --history none.db"));
    assert_eq!(
        columns(&rows(&server, "queue?search=SWEEP-12+lab-ada"), &["id", "position"]),
        [[json!("48"), json!(33)]]
    );
    assert_eq!(server.json("running?search=finetune&limit=1")["page"]["total"], 1);
    let starts = columns(&rows(&server, "queue?sort=start"), &["planned_start"]).concat();
    let known: Vec<&str> = starts.iter().map_while(Value::as_str).collect();
    assert!(known.len() > 100 && known.is_sorted() && starts[known.len()..].iter().all(Value::is_null));
}

#[test]
fn a_timeline_holds_the_turns_that_end_before_the_jobs_own() {
    let jobs = [1, 2, 3].map(|id| wanting(id, 4));
    let timeline = &login_node(&[], &jobs).rows("why 2")[0]["timeline"];
    assert_eq!(
        columns(timeline["before"].as_array().unwrap(), &["id", "ends"]),
        [["1", "2027-01-15T10:00:00Z"]]
    );
    assert_has(
        timeline,
        json!({"earlier": 0, "own": {"starts": "2027-01-15T10:00:00Z", "ends": "2027-01-15T12:00:00Z"}}),
    );
}
