//! The ways that sites describe their nodes, each of which has misled some tool.

use serde_json::{Value, json};

use crate::fake_slurm::{Job, login_node, node, partition};
use crate::support::{Sandbox, assert_has, columns, row, sum};

fn read_node(settings: &str) -> Value {
    login_node(&[node("n1", settings)], &[]).rows("nodes").remove(0)
}

#[test]
fn a_bracket_lists_sockets_and_not_a_type() {
    assert_has(&read_node("Gres=gpu:8(S:0-3)"), json!({"gpus": 8, "gpu_models": []}));
}

#[test]
fn two_types_on_a_node_are_each_counted() {
    let cluster = login_node(&[node("n1", "Gres=gpu:turing:1,gpu:ampere:3")], &[]);
    for (gres, free) in [("gpu:1", 4), ("gpu:turing:1", 1), ("gpu:ampere:1", 3)] {
        assert_has(&cluster.rows(&format!("fit --gres={gres}"))[0], json!({"free": free}));
    }
}

#[test]
fn mig_slices_are_counted_apart_from_whole_gpus() {
    assert_has(
        &read_node("Gres=gpu:ampere:6(S:0-1),gpu:1g.10gb:28(S:0-1)"),
        json!({"gpus": 6, "mig_slices": 28}),
    );
}

#[test]
fn a_comma_inside_brackets_separates_nothing() {
    let node = read_node("Gres=gpu:a100:8(S:1,3,5,7) GresUsed=gpu:a100:2(IDX:0,3) CPUAlloc=2");
    assert_has(&node, json!({"gpus": 8, "gpus_used": 2, "gpus_usable": 6}));
}

#[test]
fn use_of_type_null_counts_against_untyped_gpus() {
    let node = read_node("Gres=gpu:4(S:0-1) GresUsed=gpu:(null):4(IDX:0-3) CPUAlloc=4");
    assert_has(&node, json!({"gpus": 4, "gpus_used": 4, "gpus_usable": 0}));
}

#[test]
fn gpus_need_not_be_tracked_as_tres() {
    let node = read_node("Gres=gpu:h100:8 GresUsed=gpu:h100:5(IDX:0-4) CPUAlloc=5");
    assert_has(&node, json!({"gpus_used": 5, "gpus_usable": 3}));
}

#[test]
fn other_generic_resources_are_not_gpus() {
    assert_has(&read_node("Gres=tmp:1533G,gpfs:scratch:no_consume:1,gpu:2"), json!({"gpus": 2}));
}

#[test]
fn a_gpu_lent_as_shards_is_taken() {
    let node = read_node(
        "Gres=gpu:a100:2,shard:a100:8 GresUsed=gpu:a100:0(IDX:N/A),shard:a100:3(3/4,0/4) CPUAlloc=1",
    );
    assert_has(&node, json!({"gpus_usable": 1, "shards_used": 3}));
}

#[test]
fn a_gpu_with_no_cpu_or_memory_beside_it_is_not_usable() {
    for spent in ["CPUAlloc=32", "CPUAlloc=1 AllocMem=256000"] {
        let node = read_node(&format!("Gres=gpu:4 GresUsed=gpu:1 {spent}"));
        assert_has(&node, json!({"gpus_used": 1, "gpus_usable": 0}));
    }
}

#[test]
fn a_long_host_name_stays_whole() {
    let name = "gpu-node-01.cluster.example.org";
    let cluster = login_node(&[node(name, "Gres=gpu:4")], &[]);
    assert_has(&cluster.rows("nodes")[0], json!({"name": name, "gpus": 4}));
    cluster.run("nodes").shows(&format!("{name} idle"));
}

#[test]
fn a_node_in_three_partitions_is_one_node() {
    let listing = |partition| {
        json!({"nodes": {"nodes": ["n1"]}, "node": {"state": ["MIXED"]}, "partition": {"name": partition},
            "cpus": {"allocated": 16, "minimum": 32, "maximum": 32}, "memory": {"maximum": 1000, "allocated": 1}})
    };
    let sandbox = Sandbox::new();
    sandbox.write("sinfo.json", json!({"sinfo": (["a", "b", "c"].map(listing))}).to_string());
    let nodes = sandbox.rows("nodes --from sinfo.json");
    assert_eq!((sum(&nodes, "cpus_used"), &nodes[0]["pools"]), (16, &json!(["a", "b", "c"])));
}

#[test]
fn an_unreachable_node_offers_nothing_and_a_planned_one_says_so() {
    assert_has(&read_node("Gres=gpu:4 State=idle*"), json!({"state": "not_responding", "gpus_usable": 0}));
    assert_has(&read_node("Gres=gpu:4 State=mixed-"), json!({"state_flags": ["mixed", "planned"]}));
}

#[test]
fn a_draining_node_offers_nothing_in_any_spelling() {
    assert_has(&read_node("Gres=gpu:4 State=draining"), json!({"gpus_usable": 0}));
    for state in [r#""state": "idle", "state_flags": ["DRAIN"]"#, r#""state": ["IDLE", "DRAIN"]"#] {
        let sandbox = Sandbox::new();
        let fields = r#""name": "n1", "cpus": 8, "alloc_cpus": 0, "real_memory": 1000, "gres": "gpu:4""#;
        sandbox.write("nodes.json", format!(r#"{{"nodes": [{{{fields}, {state}}}]}}"#));
        assert_has(&sandbox.rows("nodes --from nodes.json")[0], json!({"gpus": 4, "gpus_usable": 0}));
    }
}

#[test]
fn a_node_list_keeps_its_padding() {
    let nodes = ["b04-09", "b04-9", "b04-10", "b04-010"].map(|name| node(name, "Gres=gpu:1"));
    let fits = login_node(&nodes, &[]).rows("fit --gres=gpu:1 -x b04-[09-10]");
    assert_eq!(fits[0]["nodes"], json!({"b04-010": 1, "b04-9": 1}));
}

#[test]
fn hidden_partitions_are_asked_for_and_counted() {
    let busy = node("n1", "Gres=gpu:4 GresUsed=gpu:3 CPUAlloc=1 Partitions=gpu,staff");
    let cluster = login_node(&[busy], &[Job::running(1, "n1").with("Partition", "staff")]);
    cluster.write("replies/partition", partition("gpu", "") + &partition("staff", "Hidden=YES"));
    let pools = cluster.rows("status");
    assert_has(row(&pools, json!({"pool": "gpu"})), json!({"busy": 3, "free": 1, "running": 0}));
    assert_has(row(&pools, json!({"pool": "staff"})), json!({"running": 1}));
    let lists = [cluster.calls("squeue"), cluster.calls("scontrol")].concat();
    let lists =
        lists.iter().filter(|call| ["-O", "node", "partition"].iter().any(|word| call.contains(word)));
    assert_eq!(lists.map(|call| call.starts_with("-a ")).collect::<Vec<_>>(), [true; 3]);
}

#[test]
fn reserved_cores_leave_the_rest_of_a_node_whether_or_not_they_are_listed() {
    for (cores, usable) in [("CoreCnt=6 NodeName=n1 CoreIDs=0-5", 26), ("CoreCnt=6", 26), ("CoreCnt=32", 0)] {
        let cluster = login_node(&[], &[]);
        let line =
            format!("ReservationName=r StartTime=1 EndTime=1900000000 Nodes=n1 {cores} Accounts=ops\n");
        assert_eq!(
            cluster.write("replies/reservation", line).rows("nodes")[0]["cpus_usable"],
            usable,
            "{cores}"
        );
    }
}

#[test]
fn an_unknown_node_state_costs_a_note_and_that_node() {
    let nodes = [node("n1", "Gres=gpu:4 State=IDLE+QUARANTINED Novelty=1"), node("n2", "Gres=gpu:4")];
    let run = login_node(&nodes, &[]).run("nodes --json");
    assert_eq!(columns(&run.says("QUARANTINED").rows(), &["gpus_usable"]), [[0], [4]]);
}
