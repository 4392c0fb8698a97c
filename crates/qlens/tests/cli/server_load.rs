//! One slow thing delays nothing else, and the server leaves nothing behind.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fake_slurm::{Job, login_node};
use crate::support::serving::Serving;
use crate::support::{Sandbox, assert_has};

#[test]
fn a_hung_peer_holds_no_worker_and_is_waited_for_once() {
    let (cluster, hung) = (login_node(&[], &[Job::pending(7)]), TcpListener::bind("127.0.0.1:0").unwrap());
    let east = format!("{{ kind = 'qlens', url = '{}', timeout_s = 5 }}", hung.local_addr().unwrap());
    cluster.configure(&format!("[sources]\nlab.kind = 'slurm'\neast = {east}\n"));
    let server = &Serving::ready(cluster.command("serve --show-private"));
    let east = |viewer: u32| server.json(&format!("status?me={viewer}"))["sources"][1].clone();
    thread::scope(|threads| {
        let viewers: Vec<_> = (0..30).map(|viewer| threads.spawn(move || east(viewer))).collect();
        let _passed_on: Vec<_> = hung.incoming().take(10).collect();
        assert_eq!(server.json("status?source=lab")["rows"][0]["waiting"], 1);
        assert!(viewers.iter().all(|viewer| !viewer.is_finished()));
        for viewer in viewers {
            assert_has(&viewer.join().unwrap(), json!({"name": "east", "ok": false}));
        }
    });
    let began = Instant::now();
    assert!(east(30).to_string().contains("timed out") && began.elapsed() < Duration::from_secs(4));
    drop(hung);
    server.until("it is asked again", || east(31).to_string().contains("refused"));
}

#[test]
fn sigterm_finishes_a_slow_request() {
    let (sandbox, hung) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.configure(&format!("[sources.east]\nkind = 'qlens'\nurl = '{}'\n", hung.local_addr().unwrap()));
    let server = Serving::ready(sandbox.command("serve --show-private"));
    let mut client = TcpStream::connect(&server.address).unwrap();
    write!(client, "GET /api/v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let _passed_on = hung.accept().unwrap();
    assert_eq!(server.terminate(), Some(0));
    let mut reply = String::new();
    client.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("gave no answer"), "{reply}");
}

#[test]
fn sigterm_ends_a_command_that_hangs() {
    let cluster = login_node(&[], &[]);
    cluster.fake("squeue", "echo $$ >\"$HOME/pid\"; exec /bin/sleep 60");
    let server = Serving::start(cluster.command("serve"));
    let pid = || std::fs::read_to_string(cluster.path("pid")).unwrap_or_default();
    server.until("squeue runs", || pid().ends_with('\n'));
    assert_eq!(server.terminate(), Some(0));
    let has_ended = || {
        thread::sleep(Duration::from_millis(100));
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid().trim()]).output().unwrap().stdout;
        matches!(state.trim_ascii(), [] | [b'Z', ..])
    };
    assert!((0..100).any(|_| has_ended()));
}
