//! `qlens collect`, and the sinks.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsPartialSuccess, ExportLogsServiceResponse};
use prost::Message;
use serde_json::{Value, json};

use crate::ODD_SLURM;
use crate::fake_slurm::login_node;
use crate::receiver::Receiver;
use crate::support::{Finish, Sandbox, assert_has, row};

/// Six records.
const POOLS: &str = "--from odd --source slurm collect pools";

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Sends SIGTERM, and gives the exit status and stderr.
pub(crate) fn terminate(child: Child) -> (Option<i32>, String) {
    assert!(
        Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success()
    );
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_record_is_a_row_of_its_report_behind_a_stamp() {
    let sandbox = Sandbox::new();
    for (kind, report) in [
        ("priority", "priority"),
        ("queue", "queue"),
        ("pools", "status --all"),
        ("shares", "shares"),
        ("nodes", "nodes"),
    ] {
        let records = lines(&sandbox.run(&format!("{ODD_SLURM} collect {kind} --once")).exits(0).stdout);
        let rows = sandbox.rows(&format!("{ODD_SLURM} {report}"));
        assert_eq!(records.len(), rows.len());
        let round = records[0]["collection_unixtime"].as_u64().unwrap();
        for (record, row) in records.iter().zip(rows) {
            assert_has(record, row);
            assert_has(record, json!({"record": kind, "source_kind": "slurm", "collection_unixtime": round}));
        }
    }
}

#[test]
fn the_file_gains_whole_lines_each_run() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        assert_eq!(
            sandbox.run(&format!("{POOLS} --once --sink file -o file_path=out.jsonl")).exits(0).stdout,
            ""
        );
    }
    assert_eq!(lines(&fs::read_to_string(sandbox.path("out.jsonl")).unwrap()).len(), 12);
}

#[test]
fn a_webhook_gets_chunks_within_the_size_and_the_token() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    sandbox.write("token", "\u{feff}s3cret\r\n");
    let sink = format!("--sink webhook -o url={}/in -o token_file=token --chunk-size 5k", receiver.url);
    sandbox.run(&format!("{ODD_SLURM} collect nodes --once {sink}")).exits(0);
    let posts = receiver.posts();
    assert!(posts.len() > 2 && posts.iter().all(|post| post.body.len() <= 5000 && post.path == "/in"));
    assert_eq!(posts[0].headers["authorization"], "Bearer s3cret");
    let sent: usize = posts.iter().map(|post| post.records().len()).sum();
    assert_eq!(sent, sandbox.rows(&format!("{ODD_SLURM} nodes")).len());
}

#[test]
fn a_receiver_that_comes_back_loses_nothing() {
    let receiver = Receiver::answering(|number| (if number == 0 { 503 } else { 200 }, Vec::new()));
    Sandbox::new()
        .run(&format!("{POOLS} --once --sink webhook -o url={}", receiver.url))
        .exits(0)
        .says("trying again");
    let posts = receiver.posts();
    assert!(posts.len() == 2 && posts[0].body == posts[1].body);
}

#[test]
fn a_receiver_that_is_down_costs_one_chunks_retries_and_no_secret() {
    let receiver = Receiver::answering(|_| (503, Vec::new()));
    let sink = format!("--sink webhook -o url={}/s3cret --chunk-size 1 --retries 1", receiver.url);
    let run = Sandbox::new()
        .command(&format!("{POOLS} --once {sink}"))
        .env("QLENS_WEBHOOK_TOKEN", "s3cret")
        .finish();
    run.exits(1).says("dropped 6 of 6 records").says("503");
    assert!(!run.stderr.contains("s3cret"));
    assert_eq!(receiver.posts().len(), 2);
}

#[test]
fn a_receiver_that_hangs_is_given_up_on() {
    let receiver = Receiver::answering(|_| {
        std::thread::sleep(Duration::from_secs(600));
        (200, Vec::new())
    });
    let sink = format!("--sink webhook -o url={} -o timeout=0.2 --retries 0", receiver.url);
    Sandbox::new().run(&format!("{POOLS} --once {sink}")).exits(1).says("dropped 6 of 6").says("no reply");
}

#[test]
fn a_refusal_or_a_redirect_drops_only_its_chunk() {
    let receiver = Receiver::answering(|number| ([400, 302].get(number).copied().unwrap_or(200), Vec::new()));
    let sink = format!("--sink webhook -o url={} --chunk-size 1", receiver.url);
    Sandbox::new().run(&format!("{POOLS} --once {sink}")).exits(1).says("dropped 2 of 6");
    assert_eq!(receiver.posts().len(), 6);
}

#[test]
fn a_reply_that_does_not_confirm_the_records_counts_as_a_loss() {
    let page = "\n<!DOCTYPE html><html>Please sign in</html>";
    let otel = "otel -o otel_endpoint";
    for (sink, reply, loss) in [
        ("webhook -o url", page, Some("web page")),
        ("webhook -o url", "OK", None),
        (otel, page, Some("web page")),
        (otel, "Welcome", Some("is not OTLP")),
        (otel, r#"{"partialSuccess":{"rejectedLogRecords":"2"}}"#, Some("dropped 2 of 6")),
        (otel, r#"{"partialSuccess":{}}"#, None),
    ] {
        let receiver = Receiver::answering(move |_| (200, reply.into()));
        let run = Sandbox::new().run(&format!("{POOLS} --once --sink {sink}={}", receiver.url));
        run.exits(loss.is_some().into()).says(loss.unwrap_or_default());
        assert_eq!(receiver.posts().len(), 1);
    }
}

#[test]
fn otlp_follows_the_standard_variables() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::accepting());
    let mut command = sandbox.command(&format!("{ODD_SLURM} collect priority --once --sink otel"));
    command.envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("{}/base/", receiver.url)),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b=, x-team=ml"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_RESOURCE_ATTRIBUTES", "site=oslo,service.name=loses"),
        ("OTEL_SERVICE_NAME", "queues"),
    ]);
    command.finish().exits(0);
    let post = receiver.next_post();
    assert_eq!(
        [&*post.path, &post.headers["x-key"], &post.headers["content-encoding"]],
        ["/base/v1/logs", "a b=", "gzip"]
    );
    assert_eq!(post.resource(), json!({"service.name": "queues", "site": "oslo"}));
    assert_has(
        row(&post.log_records(), json!({"id": "99"})),
        json!({"source": "demo", "total": 9000, "factors.age": 62.0, "factors.association": 250.0, "factors.tres:cpu": 312.0}),
    );
    command.env("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", format!("{}/exact", receiver.url)).finish().exits(0);
    assert_eq!(receiver.next_post().path, "/exact");
    command.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").finish().exits(2).says("only http/protobuf");
}

#[test]
fn records_that_otlp_rejects_count_as_dropped() {
    let partial = ExportLogsPartialSuccess { rejected_log_records: 2, error_message: "too old".into() };
    let reply = ExportLogsServiceResponse { partial_success: Some(partial) }.encode_to_vec();
    let receiver = Receiver::answering(move |_| (200, reply.clone()));
    let run = Sandbox::new().run(&format!("{POOLS} --once --sink otel -o otel_endpoint={}", receiver.url));
    run.exits(1).says("dropped 2 of 6").says("too old");
}

#[test]
fn a_source_that_fails_sends_nothing_and_says_so() {
    let sandbox = login_node(&[], &[]);
    sandbox.fake("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1");
    assert_eq!(
        sandbox.run("--slurm collect queue --once --chunk-size 0").exits(1).says("Unable to contact").stdout,
        ""
    );
}

#[test]
fn rounds_go_on_after_a_loss_until_sigterm() {
    let (sandbox, receiver) =
        (Sandbox::new(), Receiver::answering(|number| (if number == 0 { 500 } else { 200 }, Vec::new())));
    let arguments = format!("{POOLS} --interval 1 --retries 0 --sink webhook -o url={}", receiver.url);
    let child = sandbox.command(&arguments).stderr(Stdio::piped()).spawn().unwrap();
    let rounds = [(); 2].map(|()| receiver.next_post().records()[0]["collection_unixtime"].as_u64());
    let (status, said) = terminate(child);
    assert!(rounds[0] < rounds[1]);
    assert_eq!(status, Some(0), "{said}");
    assert_eq!((said.matches("dropped").count(), said.matches("This is the demo").count()), (1, 1), "{said}");
}

#[test]
fn bad_options_are_usage_errors_that_repeat_no_value() {
    for (flags, cause) in [
        ("--sink kafka", "the sinks are"),
        ("--sink file", "file_path"),
        ("--sink file -o file_path=no/folder", "No such file"),
        ("--sink otel", "OTEL_EXPORTER_OTLP_ENDPOINT"),
        ("--sink webhook -o url=s3cret", "http://"),
        ("--sink webhook -o s3cret", "KEY=VALUE"),
        ("--sink webhook -o url=http://127.0.0.1:0 -o bearer_token=s3cret", "token_file"),
        ("--sink webhook -o url=http://127.0.0.1:0 -o timeout=1e99", "at most a day"),
        ("--chunk-size 1GB", "500k"),
        ("--interval 0", "1 second"),
        ("-p nowhere", "no pool is named"),
    ] {
        let run = Sandbox::new().run(&format!("{POOLS} --once {flags}"));
        assert!(!run.exits(2).says(cause).stderr.contains("s3cret"));
    }
}
