//! How the server learns who is asking, and what each caller then sees.

use serde_json::{Value, json};

use crate::fake_slurm::{CONFIG, Job, login_node};
use crate::support::serving::{Serving, every_path};
use crate::support::{Finish, Sandbox, assert_has, columns};

const PROXY: &str = "--proxy-header X-Forwarded-User --proxy-peer";

/// Its login is `ada`, who is second in line.
fn private_site() -> Sandbox {
    let of_bo = |job: Job| {
        job.with("UserName", "secret-bo").with("Name", "secret-plan").with("Account", "secret-lab")
    };
    let jobs = [
        of_bo(Job::running(5, "n1")),
        of_bo(Job::pending(6)).with("PriorityLong", "900"),
        Job::pending(7).with("Name", "own-work"),
    ];
    let cluster = login_node(&[], &jobs);
    cluster.write("replies/config", format!("{CONFIG}PrivateData = jobs\n"));
    // The server runs as root, and finds a caller's name with `id -- UID`.
    cluster.fake("id", "case $* in *--*) echo ada ;; *) echo root ;; esac");
    cluster
}

#[test]
fn qlens_finds_the_socket_and_reads_directly_once_the_server_is_down() {
    let cluster = private_site();
    let server = Serving::ready(cluster.command("serve --socket qlens.sock --show-own --interval 1h"));
    server.until("the history is filled", || server.log().contains("up to date"));
    cluster.calls("squeue");
    let run = cluster.run("queue --json");
    assert_eq!(
        columns(&run.says("only your own jobs").rows(), &["name", "position"]),
        [[json!("own-work"), json!(2)]]
    );
    cluster.run("queue -u secret-bo").exits(1).says("only their own jobs");
    assert_eq!(cluster.calls("squeue"), [""; 0]);

    assert_eq!(server.terminate(), Some(0));
    cluster.run("queue").exits(0).shows("own-work").says("read directly");
    let again = Serving::ready(cluster.command("serve --socket qlens.sock --show-own"));
    cluster
        .run("serve --listen 127.0.0.1:0 --socket qlens.sock")
        .exits(1)
        .says("cannot listen on qlens.sock");
    assert_eq!(again.terminate(), Some(0));
}

#[test]
fn a_proxys_header_counts_only_from_its_peers_and_no_route_shows_anothers_name() {
    let cluster = private_site();
    let behind = |peer| Serving::ready(cluster.command(&format!("serve --show-own {PROXY} {peer}")));
    let (trusted, as_ada) = (behind("127.0.0.1"), "X-Forwarded-User: ada");
    let why: Value =
        serde_json::from_str(&trusted.get_with("/api/v1/why?job=7&me=secret-bo", as_ada).1).unwrap();
    assert_has(&why["rows"][0], json!({"name": "own-work", "position": 2, "mine": true}));
    assert_eq!(trusted.get_with("/api/v1/why?job=6", as_ada).0, 404);
    assert!(trusted.get_with("/api/v1/progress?id=6", as_ada).1.contains(r#""rows":[]"#));
    for path in every_path(&["5", "6", "7"]) {
        let (_, body) = trusted.get_with(&path, as_ada);
        assert!(!body.contains("secret-"), "{path}: {body}");
    }
    assert!(trusted.get_with("/api/v1/queue", "X-Forwarded-User: secret-bo").1.contains("secret-plan"));

    let twice = format!("X-Forwarded-User: secret-bo\r\n{as_ada}");
    let refusals = [
        trusted.get("/api/v1/queue"),
        trusted.get_with("/api/v1/queue", &twice),
        behind("192.0.2.1").get_with("/api/v1/queue", as_ada),
    ];
    assert_eq!(refusals.map(|(status, _)| status), [401; 3]);
}

#[test]
fn a_visitor_to_a_private_site_gets_counts_and_no_jobs_whatever_they_claim() {
    let server = Serving::ready(private_site().command("serve --show-own"));
    assert_has(&server.json("status")["rows"][0], json!({"waiting": 2, "running": 1}));
    for path in every_path(&["7"]) {
        let (_, body) = server.get_with(&format!("{path}&me=ada"), "X-Forwarded-User: ada");
        assert!(!body.contains("secret-") && !body.contains("own-work"), "{path}: {body}");
    }
}

#[test]
fn the_servers_own_account_is_never_taken_for_the_asker() {
    let server = Serving::ready(Sandbox::new().command("serve --from odd --source slurm"));
    let notes = |route: &str| server.json(route)["sources"][0]["notes"].to_string();
    assert!(notes("fit?gres=gpu:1").contains("No one's limits apply"));
    assert!(!notes("fit?gres=gpu:1&me=lab-ada").contains("No one's limits apply"));
    assert!(notes("queue?mine=true&me=lab-adda").contains("did you mean lab-ada?"));
}

#[test]
fn it_serves_under_a_base_path_with_or_without_the_proxy_stripping_it() {
    let sandbox = Sandbox::new();
    let server = Serving::ready(sandbox.command("serve --from odd --base-path /node/login1/9466/"));
    let paths = [
        "/node/login1/9466",
        "/node/login1/9466/",
        "/node/login1/9466/main.js",
        "/main.js",
        "/node/login1/94660/",
    ];
    assert_eq!(paths.map(|path| server.get(path).0), [308, 200, 200, 200, 404]);
    sandbox
        .run(&format!("status --server http://{}/node/login1/9466", server.address))
        .exits(0)
        .shows("GPUQ");
}

#[test]
fn it_speaks_tls_from_a_certificate_and_its_key() {
    let (sandbox, made) = (Sandbox::new(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    sandbox.write("cert.pem", made.cert.pem()).write("key.pem", made.signing_key.serialize_pem());
    let server = Serving::start(sandbox.command("serve --from odd --tls-cert cert.pem --tls-key key.pem"));
    let status = || sandbox.command(&format!("status --server https://{}", server.address));
    server.until("it answers", || status().env("SSL_CERT_FILE", "cert.pem").finish().stdout.contains("GPUQ"));
    status().finish().exits(1);
    sandbox.run("serve --from odd --tls-cert cert.pem --tls-key cert.pem").exits(2).says("no private key");
}
