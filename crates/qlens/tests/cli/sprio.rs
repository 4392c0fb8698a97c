//! `qlens sprio`, against a fake `sprio`.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::collect::terminate;
use crate::fake_slurm::login_node;
use crate::receiver::{self, Receiver};
use crate::support::{Finish, Sandbox, assert_has};

/// The empty file keeps the machine's own configuration of GCM from being read.
const SPRIO: &str = "sprio --gcm-config /dev/null";
const ROWS: &str = "7|gpu|ada|vision|1500|0|0.2500000|250|900|50|200|high|100|0\n7|short|ada|vision|1290|0|0.2500000|250|900|50|0|high|100|10\n";
const FIRST: &str = r#"{"JOBID":7.0,"PARTITION":"gpu","USER":"ada","ACCOUNT":"vision","PRIORITY":1500.0,"SITE":0.0,"AGE":0.25,"ASSOC":250.0,"FAIRSHARE":900.0,"JOBSIZE":50.0,"PARTITION_PRIO":200.0,"QOSNAME":"high","QOS":"100","NICE":0.0}"#;

fn cluster(rows: &str) -> Sandbox {
    let sandbox = login_node(&[], &[]);
    sandbox.write("rows", rows).fake("sprio", r#"cat "$HOME/rows""#);
    sandbox
}

#[test]
fn the_command_the_fields_and_the_envelope_are_gcms() {
    let sandbox = cluster(ROWS);
    let run = sandbox.run(&format!("{SPRIO} --sink stdout --once"));
    let records = run.exits(0).json();
    assert_eq!(sandbox.calls("sprio"), ["-h --sort=r,-y -o %i|%r|%u|%o|%Y|%S|%a|%A|%F|%J|%P|%n|%Q|%N"]);
    assert!(sandbox.calls("squeue").is_empty());
    let (ds, time) = (&records[0]["ds"], records[0]["collection_unixtime"].as_u64().unwrap());
    let first = format!(
        r#"[{{"derived_cluster":"fake","ds":{ds},"collection_unixtime":{time},"cluster":"fake","sprio":{FIRST}}},"#
    );
    assert!(run.stdout.starts_with(&first), "{}", run.stdout);
    assert_eq!(records[1]["sprio"]["NICE"], json!(10.0));
}

#[test]
fn a_named_cluster_is_not_looked_up_and_can_be_split() {
    let sandbox = cluster(ROWS);
    let records = sandbox.run(&format!("{SPRIO} --once --cluster c1 --heterogeneous-cluster-v1")).json();
    assert_has(&records[1], json!({"cluster": "c1", "derived_cluster": "c1.short"}));
    assert!(sandbox.calls("scontrol").is_empty());
}

#[test]
fn an_old_sprio_gets_its_account_and_qos_from_squeue() {
    let sandbox = cluster("7|gpu|ada|1500|0|0.2500000|250|900|50|200|100|0\n8|gpu|bo|9|0|0|0|0|0|9|0|0\n");
    let old = r#"for code in o n; do echo "sprio: error: Invalid job format specification: $code" >&2; done; cat "$HOME/rows""#;
    sandbox.fake("sprio", old).fake("squeue", "echo '7|vision|high'");
    let records = sandbox.run(&format!("{SPRIO} --once")).json();
    assert_eq!(records[0]["sprio"].to_string(), FIRST);
    let gone = records[1]["sprio"].as_object().unwrap();
    assert!(gone.len() == 12 && !gone.contains_key("ACCOUNT") && gone["PRIORITY"] == 9.0);
}

#[test]
fn an_empty_queue_differs_from_a_failure() {
    let sandbox = cluster("");
    assert_eq!(sandbox.run(&format!("{SPRIO} --once")).exits(0).stdout, "");
    assert_eq!(sandbox.run(&format!("{SPRIO} --once --chunk-size 0")).exits(0).stdout, "[]\n");
    sandbox.fake("sprio", "echo 'not running a supported priority plugin' >&2; exit 1");
    assert_eq!(
        sandbox.run(&format!("{SPRIO} --once --chunk-size 0")).exits(1).says("priority plugin").stdout,
        ""
    );
}

#[test]
fn otlp_is_mapped_as_gcm_maps_it() {
    let (sandbox, receiver) = (cluster(ROWS), Receiver::accepting());
    let send = |options: &str| {
        let mut command = sandbox.command(&format!("{SPRIO} --once --sink otel {options}"));
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url).env("OTEL_EXPORTER_OTLP_TIMEOUT", "60");
        command.finish().exits(0);
        receiver.next_post()
    };
    let post = send("");
    let scope = &post.logs().scope_logs[0];
    assert_eq!([&*post.path, &scope.scope.as_ref().unwrap().name], ["/v1/logs", "gcm"]);
    assert_eq!(post.resource(), json!({}));
    assert_eq!(scope.log_records[0].severity_number, 9);
    assert_eq!(receiver::json(scope.log_records[0].body.as_ref().unwrap()), "");
    let record = &post.log_records()[0];
    let time = record["collection_unixtime"].as_u64().unwrap();
    let mut expected = json!({"derived_cluster": "fake", "ds": record["ds"], "cluster": "fake", "collection_unixtime": time, "time": time});
    for (name, value) in serde_json::from_str::<Value>(FIRST).unwrap().as_object().unwrap() {
        expected[format!("sprio.{name}")] = value.clone();
    }
    assert_eq!(*record, expected);
    for options in [
        r#"-o "log_resource_attributes={'a': 'b', 'rack': 2}""#,
        "--sink-opts log_resource_attributes.a=b --sink-opt log_resource_attributes.rack=2",
    ] {
        assert_eq!(send(options).resource(), json!({"a": "b", "rack": 2, "service.name": "gcm"}));
    }
}

#[test]
fn gcms_configuration_gives_defaults_that_flags_beat() {
    let (sandbox, receiver) = (cluster(ROWS), Receiver::accepting());
    let options = format!("sink_opts = ['url={}', 'bearer_token=0123', 'verify_ssl=False']", receiver.url);
    let settings = "sink = 'webhook'\ncluster = 'c1'\nonce = true\ninterval = 60\nlog_folder = 'logs'\nlog_level = 'INFO'";
    sandbox
        .write("gcm.toml", format!("[gcm.sshare]\nsink = 'graph_api'\n[gcm.sprio]\n{settings}\n{options}\n"));
    assert_eq!(sandbox.run("--config gcm.toml sprio --cluster c2").exits(0).stderr, "");
    let post = receiver.next_post();
    assert_eq!(post.records()[0]["cluster"], "c2");
    assert_eq!(post.headers["authorization"], "Bearer 0123");
    assert!(
        fs::read_to_string(sandbox.path("logs/sprio_logs/sprio.log"))
            .unwrap()
            .contains("INFO sent 2 records")
    );

    assert_eq!(sandbox.run("--config gcm.toml sprio -n").json()[0]["cluster"], "c1");
    assert!(receiver.posts().is_empty());
    sandbox
        .run("--config gone.toml sprio --once --stdout")
        .exits(0)
        .says("does not exist")
        .shows("INFO sent");
    sandbox
        .write("gcm.toml", "[gcm.sprio]\nsink = 'graph_api'")
        .run("--config gcm.toml sprio")
        .exits(2)
        .says("the sinks are");
}

#[test]
fn the_cluster_can_be_one_of_qlenss_own_configuration() {
    let sandbox = cluster(ROWS);
    sandbox.fake("sprio", r#"echo "1|$SITE""#);
    let source = |name| format!("[sources.{name}]\nkind = 'slurm'\nenv = {{ SITE = '{name}' }}\n");
    sandbox.write("own.toml", source("east") + &source("west"));
    let run = |flags| sandbox.run(&format!("--config own.toml {SPRIO} --once {flags}"));
    assert_eq!(run("--source west").json()[0]["sprio"], json!({"JOBID": 1.0, "PARTITION": "west"}));
    run("").exits(2).says("one Slurm cluster");
    run("--from odd").exits(2).says("collect priority");
    run("--slurmrestd http://127.0.0.1:0").exits(2).says("has no sprio");
}

#[test]
fn sigterm_ends_the_wait_for_the_next_round() {
    let (sandbox, receiver) = (cluster(ROWS), Receiver::accepting());
    let mut command =
        sandbox.command(&format!("{SPRIO} --interval 3600 --sink webhook -o url={}", receiver.url));
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    receiver.next_post();
    let (status, said) = terminate(child);
    assert!(status == Some(0) && said.contains("sent 2 records"), "{status:?} {said}");
}
