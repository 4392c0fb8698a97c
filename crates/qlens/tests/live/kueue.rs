//! A real API server that serves the recording `fair-flat`: see `lab/kueue/up.sh`.

use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Finish, Run, Sandbox, assert_has, row};

pub(crate) fn variable(name: &str) -> String {
    env::var(format!("KUEUE_LAB_{name}"))
        .unwrap_or_else(|_| panic!("no KUEUE_LAB_{name}: see lab/kueue/up.sh"))
}

/// No source is named, so qlens has to find the cluster.
fn run_as(account: &str, arguments: &str) -> Run {
    Sandbox::new().command(arguments).env("KUBECONFIG", variable(account)).finish()
}

/// Each pending workload's id, and Kueue's own entry for it.
fn pending() -> Vec<(String, Value)> {
    let replies: Value =
        serde_json::from_slice(&fs::read(variable("RECORDING") + "/visibility.json").unwrap()).unwrap();
    let items = replies.as_object().unwrap().values().filter_map(|reply| reply["items"].as_array()).flatten();
    let id =
        |item: &Value| ["namespace", "name"].map(|field| item["metadata"][field].as_str().unwrap()).join("/");
    items.map(|item| (id(item), item.clone())).collect()
}

fn place(item: &Value, field: &str) -> u64 {
    item[field].as_u64().unwrap() + 1
}

#[test]
fn an_administrator_gets_places_shares_and_reasons() {
    let queue = run_as("ADMIN", "queue --json").rows();
    // One has its quota, and waits for its pod.
    assert_eq!(queue.len(), 26 + 1);
    for (id, item) in pending() {
        assert_eq!(row(&queue, json!({"id": id}))["position"], place(&item, "positionInClusterQueue"));
    }
    let shares = run_as("ADMIN", "shares --json").rows();
    assert_eq!(row(&shares, json!({"name": "capped"}))["share"], 2000.0 / 29.0);
    run_as("ADMIN", "why w-a63a").shows("This will never start").shows("can never get more than 3");
    let fit = run_as("ADMIN", "fit --gres=gpu:1 --namespace team-lender --json").rows();
    assert_has(&fit[0], json!({"pool": "lender", "free": 7}));
}

#[test]
fn a_user_of_one_namespace_gets_local_places_and_is_told_what_is_hidden() {
    let queue = run_as("USER", "queue --json").says("how big they are, is hidden").rows();
    assert_eq!(queue.len(), 8 + 1);
    for (id, item) in pending().iter().filter(|(id, _)| id.starts_with(&(variable("NAMESPACE") + "/"))) {
        let local = place(item, "positionInLocalQueue");
        let expected =
            json!({"local_position": local, "position": null, "planned_start": null, "mine": true});
        assert_has(row(&queue, json!({"id": id})), expected);
    }
    run_as("USER", "shares").exits(1).says("cannot list ClusterQueues: 403");
    run_as("USER", "fit --gres=gpu:1 --wait --timeout 60s").exits(1).shows("its quota is unknown");
}
