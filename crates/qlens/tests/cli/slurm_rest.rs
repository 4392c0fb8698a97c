//! slurmrestd, as a mock that serves recorded replies or misbehaves.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::http_mock::{Mock, response};
use crate::support::{Finish, Run, Sandbox, assert_has, fixture, row};

/// Its claims are `{"sun":"lab-ada"}`.
const TOKEN: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdW4iOiJsYWItYWRhIn0.c2VjcmV0LXNpZ25hdHVyZQ";

fn recorded(path: &str) -> Vec<u8> {
    match path.trim_start_matches("/slurm/v0.0.45/") {
        "/openapi/v3" => {
            response(200, &[], r#"{"paths": {"/slurm/v0.0.9/jobs": {}, "/slurm/v0.0.45/jobs": {}}}"#)
        }
        list @ ("jobs" | "nodes") => response(200, &[], fixture(&format!("slurm/26.05/rest-{list}.json.gz"))),
        "partitions?flags=ALL" => response(200, &[], fixture("slurm/26.05/rest-partitions.json.gz")),
        _ => response(404, &[], "Unable find requested URL."),
    }
}

/// Serves the recordings, but gives this for the jobs.
fn with_jobs(answer: impl Fn() -> Vec<u8> + Send + 'static) -> Mock {
    Mock::serve(move |path| if path.ends_with("/jobs") { answer() } else { recorded(path) })
}

/// Also asserts that the token is in no output.
fn run(sandbox: &Sandbox, mock: &Mock, command: &str) -> Run {
    let run =
        sandbox.command(&format!("{command} --slurmrestd {}", mock.url)).env("SLURM_JWT", TOKEN).finish();
    assert_no_token(&format!("{run:?}"));
    run
}

#[track_caller]
fn assert_no_token(text: &str) {
    assert!(!text.contains(TOKEN.rsplit('.').next().unwrap()), "the token is shown: {text:.2000}");
}

#[test]
fn the_newest_api_is_read_as_the_tokens_user() {
    let (sandbox, mock) = (Sandbox::new(), Mock::serve(recorded));
    let queue = run(&sandbox, &mock, "queue --me --json").rows();
    assert_has(row(&queue, json!({"name": "array"})), json!({"user": "lab-ada", "tasks": 50}));
    assert_has(&run(&sandbox, &mock, "status GPUQ --json").rows()[0], json!({"busy": 57, "free": 50}));
    for request in mock.requests() {
        assert!(request.starts_with("GET ") && request.contains(&format!("x-slurm-user-token: {TOKEN}")));
    }
}

#[test]
fn plain_http_needs_no_certificates() {
    let (sandbox, mock) = (Sandbox::new(), Mock::serve(recorded));
    let mut command =
        sandbox.write("none/empty.pem", "").command(&format!("nodes --slurmrestd {}", mock.url));
    command.envs([("SLURM_JWT", TOKEN), ("SSL_CERT_FILE", "none/empty.pem"), ("SSL_CERT_DIR", "none")]);
    command.finish().exits(0);
}

#[test]
fn a_token_file_may_hold_what_scontrol_printed() {
    let (sandbox, mock) = (Sandbox::new(), Mock::serve(recorded));
    sandbox.write("token", format!("SLURM_JWT={TOKEN}\n\n"));
    sandbox.configure(&format!(
        "[sources.far]\nkind = 'slurm'\nslurmrestd = '{}'\ntoken_file = '~/token'",
        mock.url
    ));
    assert_eq!(sandbox.rows("nodes").len(), 40);
    assert!(mock.requests()[0].contains(&format!(": {TOKEN}")));
}

#[test]
fn a_missing_or_refused_token_says_how_to_get_one() {
    let (sandbox, mock) = (Sandbox::new(), Mock::serve(|_| response(401, &[], "Authentication failure")));
    run(&sandbox, &mock, "queue").exits(1).says("scontrol token");
    sandbox.run(&format!("queue --slurmrestd {}", mock.url)).says("needs a token");
}

#[test]
fn a_bad_reply_is_an_error_and_never_an_empty_queue() {
    let error =
        r#"{"jobs": [], "last_update": 0, "errors": [{"error": "Unable to contact slurm controller"}]}"#;
    let whole = response(200, &[], fixture("slurm/26.05/rest-jobs.json.gz"));
    let faults = [
        (response(500, &[], error), "Unable to contact"),
        (response(200, &[], error), "Unable to contact"),
        (response(502, &[], "Bad Gateway"), "HTTP 502"),
        (response(200, &[], "<html>Please log in</html>"), "jobs.json"),
        (response(200, &[], ""), "empty"),
        (whole[..whole.len() / 2].to_vec(), "gave no answer"),
    ];
    for (reply, cause) in faults {
        run(&Sandbox::new(), &with_jobs(move || reply.clone()), "queue").exits(1).says(cause);
    }
}

#[test]
fn a_server_that_hangs_is_given_up_on() {
    let mock = Mock::serve(|_| {
        thread::sleep(Duration::from_secs(20));
        Vec::new()
    });
    run(&Sandbox::new(), &mock, "queue --source-timeout 1").exits(1).says("timed out");
}

#[test]
fn a_redirect_does_not_carry_the_token_away() {
    let elsewhere = Mock::serve(recorded);
    let location = format!("Location: {}/slurm/v0.0.45/jobs", elsewhere.url);
    run(&Sandbox::new(), &with_jobs(move || response(302, &[&location], "")), "queue").exits(1).says("302");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_proxy_that_quotes_the_token_does_not_get_it_shown_or_saved() {
    let (sandbox, mock) = (Sandbox::new(), with_jobs(|| response(400, &[], format!("Bad header: {TOKEN}"))));
    for command in ["queue", "queue --json", "doctor", "snapshot saved"] {
        run(&sandbox, &mock, command).exits(1);
    }
    assert_no_token(&sandbox.text_of("saved"));
}

#[test]
fn a_snapshot_holds_no_token_and_no_submit_line() {
    let (sandbox, mock) = (Sandbox::new(), Mock::serve(recorded));
    assert!(String::from_utf8_lossy(&recorded("/slurm/v0.0.45/jobs")).contains("--wrap"));
    run(&sandbox, &mock, "snapshot saved").exits(0);
    assert_no_token(&sandbox.text_of("saved"));
    assert!(!sandbox.text_of("saved").contains("--wrap"));
}

#[test]
fn a_password_in_the_url_is_refused_and_not_quoted() {
    let mock = Mock::serve(recorded);
    let run = Sandbox::new().run(&format!("queue --slurmrestd {}", mock.url.replace("//", "//ada:hunter2@")));
    assert!(!run.says("credentials").stderr.contains("hunter2") && mock.requests().is_empty());
}
