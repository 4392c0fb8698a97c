//! Input past a limit of docs/limits.md is refused, within a cap on memory.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::ODD_SLURM;
use crate::fake_slurm::{login_node, node, partition};
use crate::http_mock::{Mock, response};
use crate::support::{BINARY, Finish, Run, Sandbox};
use crate::transports::{SOURCES, Transport};

const CAP_KIB: u64 = 1 << 20;

/// `arguments` can end in a shell's redirection.
fn capped(sandbox: &Sandbox, arguments: &str) -> Run {
    let mut shell = sandbox.program("/bin/sh", "-c");
    // Or glibc sets aside 64 MiB of addresses for each thread.
    shell.env("MALLOC_ARENA_MAX", "1");
    shell.arg(format!("ulimit -v {CAP_KIB} && exec \"$0\" {arguments}")).arg(BINARY).finish()
}

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, cause: &str) {
    capped(Sandbox::new().write("saved", file), "status --from saved").exits(1).says(cause);
}

/// `start`, and then 1 GiB of `filler`.
fn gzip_bomb(start: &str, filler: &str) -> Vec<u8> {
    let member = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
    };
    [member(start), member(&filler.repeat((1 << 20) / filler.len())).repeat(1024)].concat()
}

/// Answers each request with status 200, and a body that `part` writes over and over.
fn endless_server(part: fn(&mut TcpStream) -> io::Result<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut sent = stream.peek(&mut [0]).and_then(|_| stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n"));
            while sent.is_ok() {
                sent = part(&mut stream);
            }
        }
    });
    url
}

fn job(id: u32, settings: &str) -> String {
    format!(
        "JobId={id} JobName=a UserId=ada GroupId=a {settings} JobState=PENDING Partition=gpu OverSubscribe=OK\n"
    )
}

#[test]
fn lists_and_counts_that_expand_without_bound_are_refused() {
    let hosts = "the limit of 250,000 hosts";
    assert_refused(node("n[1-999999999]", ""), hosts);
    assert_refused(partition("gpu", "Nodes=r[1-9999]n[1-9999]"), hosts);
    assert_refused(job(1, "NodeList=n[1-999999999]"), hosts);
    assert_refused(node("n[1-250000]", "").repeat(5), "1,000,000 rows of nodes");
    assert_refused(job(1, "ExcNodeList=n[1-250000]").repeat(401), "hosts in all jobs' lists");
    assert_refused(job(1, "ArrayJobId=1 ArrayTaskId=1-999999999"), "the limit of 4,000,001");
    assert_refused(job(1, "ArrayJobId=1 ArrayTaskId=1-4000000").repeat(99), "tasks in all arrays");
    assert_refused(node("n1", "CPUEfctv=4000000000"), "65,535 CPUs");
    assert_refused(
        node("n[1-250000]", &format!("AvailableFeatures={}", "x".repeat(1 << 20))),
        "descriptions",
    );
    for shape in
        ["-w 'n[1-999999999]'", "-x 'n[1-999999999]'", "-N 99999999999", &format!("-C '{}'", "(".repeat(99))]
    {
        let run = capped(&Sandbox::new(), &format!("fit {shape} {ODD_SLURM}"));
        assert!(matches!(run.status, Some(1 | 2)) && run.stdout.is_empty(), "{run:?}");
    }
}

#[test]
fn gzip_bombs_are_refused() {
    let entry = "larger than the limit of 4 MiB";
    assert_refused(gzip_bomb(r#"{"last_update": 1, "jobs": [{"name": ""#, "x"), entry);
    assert_refused(gzip_bomb(r#"{"last_update": 1, "jobs": ["#, "{},"), "1,000,000 entries");
    assert_refused(gzip_bomb(r#"{"apiVersion": "v1", "items": [{"a": ["#, "0,"), entry);
    assert_refused(gzip_bomb(r#"{"total_count": 1, "jobs": ["#, " "), entry);
    assert_refused(gzip_bomb("apiVersion: v1\nitems:\n- ", "x"), entry);
    assert_refused(gzip_bomb("NodeName=", "x"), "500 times its size");
}

#[test]
fn yaml_bombs_and_deep_nesting_are_refused() {
    let level = |at: usize| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9));
    let laughs = format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>());
    assert_refused(format!("apiVersion: v1\nkind: List\n{laughs}"), "limit of 100,000 values");
    let echoes = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(2000));
    assert_refused(format!("apiVersion: v1\nkind: List\n{echoes}"), "limit of 256 MiB");
    capped(Sandbox::new().write("pools", laughs), "status --from odd --pools pools").says("pools file");

    let deep = "[".repeat(100_000);
    assert_refused(format!("apiVersion: v1\nitems: {deep}"), "limit of 64 levels");
    for start in
        [r#"{"last_update": "#, r#"{"apiVersion": "v1", "items": "#, r#"{"workflow_runs": [], "body": "#]
    {
        assert_refused(format!("{start}{deep}"), "limit of 128 levels");
    }
    capped(Sandbox::new().configure(&format!("a = {deep}")), "status").exits(2).says("line 1");
    let cohort = |at| {
        format!(
            "---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: Cohort\nmetadata: {{name: c{at}}}\nspec: {{parentName: c{}}}\n",
            at + 1
        )
    };
    assert_refused((0..101).map(cohort).collect::<String>(), "100 levels of cohorts");
}

#[test]
fn an_endless_file_or_standard_input_is_refused() {
    let sandbox = Sandbox::new();
    for (arguments, limit) in [
        ("queue --from - </dev/zero", "256 MiB"),
        ("tournament </dev/zero", "256 MiB"),
        ("fit --from odd /dev/zero", "256 MiB"),
        ("backtest /dev/zero", "256 MiB"),
        ("status --config /dev/zero", "1 MiB"),
        ("status --from odd --pools /dev/zero", "4 MiB"),
        (
            "collect pools --from odd --once --sink webhook -o url=http://127.0.0.1:0 -o token_file=/dev/zero",
            "1 MiB",
        ),
    ] {
        capped(&sandbox, arguments).says(&format!("larger than the limit of {limit}"));
    }
}

#[test]
fn commands_that_print_without_end_are_refused() {
    let cluster = login_node(&[], &[]);
    cluster.fake("squeue", "exec cat /dev/zero").fake("ssh", r#"PATH=$HOME/bin:$PATH exec sh -c "$4""#);
    capped(&cluster, "queue --ssh login").exits(1).says("the limit of 256 MiB");
    cluster.fake("scontrol", "exec cat /dev/zero");
    capped(&cluster, "queue --slurm").exits(1).says("the limit of 256 MiB");
}

#[test]
fn an_endless_reply_is_refused() {
    for transport in SOURCES {
        let (sandbox, arguments) = transport.to(&endless_server(|stream| stream.write_all(&[b' '; 1 << 16])));
        capped(&sandbox, &arguments).exits(1).says("larger than the limit of");
    }
}

#[test]
fn a_reply_that_drips_does_not_outlast_the_timeout() {
    let drip = |stream: &mut TcpStream| {
        thread::sleep(Duration::from_millis(100));
        stream.write_all(b" ")
    };
    thread::scope(|scope| {
        for transport in SOURCES {
            scope.spawn(move || {
                let (sandbox, arguments) = transport.to(&endless_server(drip));
                sandbox.run(&format!("{arguments} --source-timeout 1")).exits(1);
            });
        }
        let (sandbox, arguments) = Transport::Webhook.to(&endless_server(drip));
        sandbox.run(&format!("{arguments} -o timeout=1")).exits(0);
    });
}

#[test]
fn a_list_with_no_last_page_is_refused() {
    let kubernetes = Mock::serve(|_| {
        response(
            200,
            &[],
            r#"{"kind": "List", "metadata": {"continue": "a"}, "versions": [{"version": "v1beta2"}]}"#,
        )
    });
    let (sandbox, arguments) = Transport::Kubernetes.to(&kubernetes.url);
    capped(&sandbox, &arguments).exits(1).says("1,000 pages");

    let (origin, ids) = (Arc::new(OnceLock::new()), AtomicU64::new(0));
    let own = Arc::clone(&origin);
    let github = Mock::serve(move |_| {
        let id = ids.fetch_add(1, Ordering::Relaxed);
        let link = format!("Link: <{}/next>; rel=\"next\"", own.wait());
        response(200, &[&link], format!(r#"{{"workflow_runs": [{{"id": {id}, "status": "completed"}}]}}"#))
    });
    origin.set(github.url.clone()).unwrap();
    let (sandbox, arguments) = Transport::GitHub.to(&github.url);
    capped(&sandbox, &arguments).says("1,000 pages");
}

#[test]
fn a_snapshot_reaches_only_the_plain_files_of_its_folder() {
    let manifest = |files: &[&str]| {
        let replies: Vec<_> = files.iter().map(|file| serde_json::json!({"file": file})).collect();
        serde_json::json!({"format": 1, "kind": "slurm", "name": "a", "taken_at": "2026-01-01T00:00:00Z", "replies": replies})
            .to_string()
    };
    let sandbox = Sandbox::new();
    sandbox.write("outside", node("n1", "")).write("snap/inside", node("n1", ""));
    symlink("../outside", sandbox.path("snap/link")).unwrap();
    sandbox.program("/bin/sh", "-c 'PATH=/usr/bin:/bin mkfifo snap/pipe'").finish().exits(0);
    let read = |files: &[&str]| sandbox.write("snap/manifest.json", manifest(files)).run("nodes --from snap");
    read(&["inside"]).exits(0);
    read(&["inside", "./inside"]).exits(1).says("twice");
    for file in ["../outside", sandbox.path("outside").to_str().unwrap(), "link", "pipe", "/dev/zero"] {
        read(&[file]).exits(1).says("not a file inside the folder");
    }
    sandbox.write("other/keep", "");
    symlink("../snap/manifest.json", sandbox.path("other/manifest.json")).unwrap();
    sandbox.run("nodes --from other").exits(1).says("not a file inside the folder");
}
