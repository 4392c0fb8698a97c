//! Who the server answers, and what it withholds.

use serde_json::json;

use crate::fake_slurm::{CONFIG, Job, login_node};
use crate::support::serving::Serving;
use crate::support::{Finish, Sandbox, columns};

const TOKEN: &str = "0123456789abcdef-test";

#[test]
fn only_loopback_is_open_without_the_operators_word() {
    // The flags are refused before anything is bound.
    Sandbox::new().run("serve --from odd --listen 0.0.0.0:0").exits(2).says("--token-file").says("--public");
    Sandbox::new()
        .write("token", "short")
        .run("serve --from odd --token-file token")
        .exits(2)
        .says("at least 16");
}

#[test]
fn a_token_guards_everything_but_health_and_the_pages_own_files() {
    let sandbox = Sandbox::new();
    let server = Serving::ready(
        sandbox.write("token", format!("{TOKEN}\n")).command("serve --from odd --token-file token"),
    );
    assert_eq!(
        ["/healthz", "/", "/metrics", "/api/v1/queue", "/api/v1/about", "/api/v1/openapi.json"]
            .map(|path| server.get(path).0),
        [200, 200, 401, 401, 401, 401]
    );
    let status = |token| {
        sandbox.command(&format!("status --server {}", server.address)).env("QLENS_TOKEN", token).finish()
    };
    status(TOKEN).exits(0).shows("GPUQ");
    assert!(!status("0123456789abcdef-tesT").exits(1).says("QLENS_TOKEN").stderr.contains("0123456789"));
    assert!(!server.log().contains(TOKEN));
}

#[test]
fn an_unknown_host_name_is_refused() {
    let server = Serving::ready(Sandbox::new().command("serve --from odd --allow-host queue.example.org"));
    let status = |host| server.send(&format!("GET /api/v1/status HTTP/1.1\r\nHost: {host}"), "").0;
    assert_eq!(
        ["localhost:9466", "[::1]:9466", "QUEUE.example.org", "other.example.org", "localhost.example.org"]
            .map(status),
        [200, 200, 200, 421, 421]
    );
}

#[test]
fn requests_are_bounded_in_size() {
    let server = Serving::ready(Sandbox::new().command("serve --from odd"));
    let post = |script: &str| server.send("POST /api/v1/fit HTTP/1.1\r\nHost: localhost", script).0;
    assert_eq!([post("#SBATCH --gres=gpu:1"), post(&"#".repeat(300_000))], [200, 413]);
    assert_eq!(
        server.send(&format!("GET /healthz HTTP/1.1\r\nHost: localhost\r\nX: {}", "x".repeat(40_000)), "").0,
        431
    );
}

#[test]
fn what_only_its_own_account_may_see_is_withheld_even_on_loopback() {
    let cluster = login_node(&[], &[Job::pending(7).with("Name", "secret-project")]);
    cluster.write("replies/config", format!("{CONFIG}PrivateData = jobs\n")).write("token", TOKEN);
    let open = Serving::start(cluster.command("serve"));
    open.until("it has polled", || open.log().contains("withheld"));
    open.until("it says so", || open.get("/api/v1/queue").1.contains("withheld"));
    for path in ["/api/v1/queue", "/api/v1/why?job=7", "/api/v1/waits", "/metrics"] {
        let body = open.get(path).1;
        assert!(!body.contains("secret") && !body.contains("gpu\""), "{path}: {body}");
    }
    assert!(
        Serving::ready(cluster.command("serve --show-private"))
            .get("/api/v1/queue")
            .1
            .contains("secret-project")
    );
    let guarded = Serving::ready(cluster.command("serve --token-file token"));
    cluster
        .command(&format!("queue --server {}", guarded.address))
        .env("QLENS_TOKEN", TOKEN)
        .finish()
        .exits(0)
        .shows("secret-project");
}

#[test]
fn names_can_be_hidden_while_people_still_find_their_jobs() {
    let hiding = Serving::ready(Sandbox::new().command("serve --from odd --hide-names"));
    for route in
        ["queue", "running", "why?job=48", "shares", "priority?job=48", "waits?by=user", "fit?gpus=64"]
    {
        let answer = hiding.json(route).to_string();
        for name in ["lab-ada", "lab-cy", "vision", "vit-", "team-half"] {
            assert!(!answer.contains(name), "{route} shows {name}");
        }
    }
    let open = Serving::ready(Sandbox::new().command("serve --from odd"));
    let mine = |server: &Serving| {
        columns(
            server.json("queue?source=slurm&mine=true&me=lab-ada")["rows"].as_array().unwrap(),
            &["id", "position"],
        )
    };
    assert!(mine(&hiding).contains(&vec![json!("48"), json!(33)]));
    assert_eq!(mine(&hiding), mine(&open));
}

#[test]
fn a_viewer_whose_jobs_are_hidden_from_the_server_is_not_told_that_there_are_none() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    cluster.write("replies/config", format!("{CONFIG}PrivateData = jobs\n"));
    let server = Serving::ready(cluster.command("serve --show-private"));
    let own = server.json("queue?mine=true&me=ada");
    assert_eq!((&own["rows"][0]["id"], &own["sources"][0]["own_jobs_only"]), (&json!("7"), &json!(true)));
    let (status, body) = server.get("/api/v1/queue?mine=true&me=bo");
    assert!(status == 404 && body.contains("hides your jobs"), "{body}");
}

#[test]
fn an_empty_token_does_not_leave_the_server_open() {
    Sandbox::new()
        .command("serve --from odd --listen 0")
        .env("QLENS_TOKEN", "")
        .finish()
        .exits(2)
        .says("empty");
}
