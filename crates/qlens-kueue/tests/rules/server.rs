//! Fetching, from a mock API server on loopback.

use std::time::Duration;

use qlens_kueue::{Kueue, Settings};
use qlens_model::{Basis, Capture, Error, Needs, Rules, Source, Topic, Visibility};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use wiremock::matchers::{header, path, path_regex, query_param};
use wiremock::{Mock, MockBuilder, MockServer, ResponseTemplate};

use crate::build::{list, queue, workload};
use crate::common::{Recording, fixture, has_note, job, positions};

const API: &str = "/apis/kueue.x-k8s.io/v1beta2";
const VISIBILITY: &str = "/apis/visibility.kueue.x-k8s.io";
const TOKEN: &str = "s3cret-token";

/// The first mock that matches a request answers it; anything else is 404.
struct Server {
    mock: MockServer,
    runtime: Runtime,
    folder: TempDir,
}

fn ok(body: Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

fn refusal(status: u16) -> ResponseTemplate {
    ResponseTemplate::new(status)
        .insert_header("retry-after", "0")
        .set_body_json(json!({"kind": "Status", "message": "no"}))
}

fn at(route: &str) -> MockBuilder {
    Mock::given(path(route)).and(header("authorization", format!("Bearer {TOKEN}")))
}

fn workloads() -> MockBuilder {
    at(&format!("{API}/workloads"))
}

fn source_for(folder: &TempDir, url: &str, user: Value, timeout_s: u64) -> Kueue {
    let kubeconfig = folder.path().join("kubeconfig");
    let config = json!({"current-context": "lab", "clusters": [{"name": "c", "cluster": {"server": url}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "c", "user": "u", "namespace": "team-a"}}]});
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    Kueue::new(Settings { kubeconfig: Some(kubeconfig), timeout_s: Some(timeout_s), ..Settings::default() })
}

impl Server {
    fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self {
            mock: runtime.block_on(MockServer::builder().start()),
            runtime,
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn add(&self, mock: Mock) {
        self.runtime.block_on(mock.mount(&self.mock));
    }

    fn serve(&self, objects: &[Value]) {
        self.add(at("/apis/kueue.x-k8s.io").respond_with(ok(json!({"versions": [{"version": "v1beta2"}]}))));
        for kind in ["Workload", "ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor"] {
            let mut items: Vec<Value> =
                objects.iter().filter(|object| object["kind"] == kind).cloned().collect();
            let plural = kind.to_lowercase() + "s";
            self.add(at(&format!("{API}/{plural}")).respond_with(ok(list(&items))));
            items.retain(|item| item["metadata"]["namespace"] == "team-a");
            self.add(at(&format!("{API}/namespaces/team-a/{plural}")).respond_with(ok(list(&items))));
        }
    }

    fn replay(&self, recording: &Recording) {
        self.serve(recording.json("objects.json")["items"].as_array().unwrap());
        self.add(at(VISIBILITY).respond_with(ok(json!({"versions": [{"version": "v1beta2"}]}))));
        for (route, body) in recording.json("visibility.json").as_object().unwrap() {
            self.add(at(route).and(query_param("limit", "100000")).respond_with(ok(body.clone())));
        }
    }

    fn source(&self) -> Kueue {
        source_for(&self.folder, &self.mock.uri(), json!({"token": TOKEN}), 30)
    }

    /// Through a snapshot folder, so that whatever happened also replays.
    fn read(&self, needs: &Needs) -> Result<Box<dyn Rules>, Error> {
        let folder = tempfile::tempdir().unwrap();
        self.source().fetch(needs)?.save(folder.path()).unwrap();
        Kueue::default().parse(&Capture::load(folder.path())?, needs)
    }

    fn error(&self) -> String {
        self.read(&Needs::of(&[Topic::Jobs])).err().unwrap().to_string()
    }
}

#[test]
fn positions_come_from_the_visibility_api() {
    let (server, recording) = (Server::start(), fixture("admission-fair-sharing"));
    server.replay(&recording);
    let rules = server.read(&Needs::present()).unwrap();
    assert_eq!(positions(rules.snapshot()), recording.positions());
    assert!(
        rules
            .snapshot()
            .jobs
            .iter()
            .filter_map(|job| job.places[0].position)
            .all(|place| place.1 == Basis::Scheduler)
    );
}

#[test]
fn a_user_of_one_namespace_gets_true_positions() {
    let (server, recording) = (Server::start(), fixture("fifo-order"));
    server.add(Mock::given(path_regex("/v1(beta2)?/([a-z]+$|clusterqueues/)")).respond_with(refusal(403)));
    server.replay(&recording);
    let rules = server.read(&Needs::present()).unwrap();
    let mut own = recording.positions();
    own.retain(|id, _| id.starts_with("team-a/"));
    assert_eq!(positions(rules.snapshot()), own);
    assert_eq!(
        (rules.snapshot().visibility, rules.snapshot().me.as_deref()),
        (Visibility::Own, Some("team-a"))
    );
    assert!(has_note(rules.snapshot(), "only in namespace team-a"));
    assert_eq!(
        server.read(&Needs::of(&[Topic::Shares])).err().unwrap().to_string(),
        "cannot list ClusterQueues: 403, you lack the right to list clusterqueues.kueue.x-k8s.io"
    );
}

#[test]
fn a_broken_visibility_api_leaves_derived_positions() {
    let (server, recording) = (Server::start(), fixture("fifo-order"));
    server.add(at(VISIBILITY).respond_with(refusal(503)));
    server.replay(&recording);
    let rules = server.read(&Needs::present()).unwrap();
    assert_eq!(positions(rules.snapshot()), recording.positions());
    assert!(has_note(rules.snapshot(), "visibility API did not answer"));
}

#[test]
fn pages_are_joined_and_an_expired_token_starts_over() {
    for expires in [false, true] {
        let server = Server::start();
        let [a, b, gone] = ["a", "b", "gone"].map(|name| workload(name, "q", 1, None));
        let first = json!({"kind": "WorkloadList", "metadata": {"continue": "x+y=="}, "items": [if expires { &gone } else { &a }]});
        let second = if expires { refusal(410) } else { ok(list(std::slice::from_ref(&b))) };
        server.add(workloads().and(query_param("continue", "x+y==")).respond_with(second));
        server.add(workloads().and(query_param("limit", "500")).respond_with(ok(first)));
        server.serve(&if expires { vec![a, b] } else { Vec::new() });
        let rules = server.read(&Needs::present()).unwrap();
        assert_eq!(Vec::from_iter(rules.snapshot().jobs.iter().map(|job| &job.name)), ["a", "b"]);
    }
}

#[test]
fn throttling_is_waited_out_but_not_forever() {
    let server = Server::start();
    server.add(workloads().respond_with(refusal(429)).up_to_n_times(6));
    server.serve(&[workload("w", "q", 1, None)]);
    assert!(server.error().contains("429"));
    assert_eq!(server.read(&Needs::present()).unwrap().snapshot().jobs.len(), 1);
}

#[test]
fn refusals_name_their_cause() {
    for (status, cause) in
        [(401, "log in again"), (403, "forbidden"), (404, "does not serve Kueue"), (500, "500")]
    {
        let server = Server::start();
        server.add(Mock::given(path_regex(".")).respond_with(refusal(status)));
        assert!(server.error().contains(cause), "{}", server.error());
        assert_eq!(server.source().discover().ok(), (status == 404).then_some(None));
    }
}

#[test]
fn a_server_that_is_silent_or_hangs_up_is_named() {
    let server = Server::start();
    server.add(Mock::given(path_regex(".")).respond_with(ok(json!({})).set_delay(Duration::from_secs(60))));
    let error = |url: &str| {
        source_for(&server.folder, url, json!({}), 1).fetch(&Needs::present()).unwrap_err().to_string()
    };
    assert!(error(&server.mock.uri()).contains("did not answer within 1 s"));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || drop(listener.accept()));
    assert!(error(&format!("http://{address}")).contains(&format!("cannot reach {address}")));
}

#[test]
fn no_secret_is_kept() {
    let server = Server::start();
    let mut leaky = workload("w", "q", 1, None);
    leaky["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": "s3cret"});
    leaky["metadata"]["labels"] = json!({"key": "s3cret"});
    let template = &mut leaky["spec"]["podSets"][0]["template"];
    template["metadata"] = json!({"labels": {"key": "s3cret"}, "annotations": {"key": "s3cret"}});
    for field in ["command", "args", "env", "image"] {
        template["spec"]["containers"][0][field] = json!([{"value": "s3cret"}]);
    }
    server.add(at("/api/v1/limitranges").respond_with(ResponseTemplate::new(502).set_body_string(TOKEN)));
    server.serve(&[&queue("q", None, 1)[..], &[leaky]].concat());
    let capture = server.source().fetch(&Needs::present()).unwrap();
    let text: String = capture.replies.iter().map(|reply| reply.text().unwrap() + &reply.stderr).collect();
    assert!(text.contains("podSets") && !text.contains("s3cret"), "{text}");
    assert_eq!(job(server.read(&Needs::present()).unwrap().snapshot(), "w").gpus, Some(1));
}

#[test]
fn a_credential_plugin_is_run_and_never_quoted() {
    let server = Server::start();
    server.serve(&[]);
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": TOKEN}});
    let discover = |status: u8| {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "interactiveMode": "Never",
            "args": ["-c", format!("echo '{credential}'; exit {status}")]});
        source_for(&server.folder, &server.mock.uri(), json!({"exec": exec}), 30).discover()
    };
    assert_eq!(discover(0).unwrap().as_deref(), Some("lab"));
    let error = discover(1).unwrap_err().to_string();
    assert!(error.contains("credential plugin failed") && !error.contains(TOKEN), "{error}");
}

#[test]
fn a_credential_plugin_runs_again_only_when_its_token_has_expired_or_is_refused() {
    for (expiry, refusals, expected) in [
        (Some("2999-01-01T00:00:00Z"), 0, 1),
        (None, 0, 1),
        (None, 1, 2),
        (Some("2001-01-01T00:00:00Z"), 0, 3),
    ] {
        let server = Server::start();
        if refusals > 0 {
            server.add(Mock::given(path_regex(".")).respond_with(refusal(401)).up_to_n_times(refusals));
        }
        server.serve(&[]);
        let (runs, credential) = (
            server.folder.path().join("runs"),
            json!({"status": {"token": TOKEN, "expirationTimestamp": expiry}}),
        );
        let exec = json!({"command": "sh", "args": ["-c", format!("echo >>$RUNS; echo '{credential}'")],
            "env": [{"name": "RUNS", "value": runs}]});
        let source = source_for(&server.folder, &server.mock.uri(), json!({"exec": exec}), 30);
        assert_eq!(source.discover().is_ok(), refusals == 0);
        (0..2).for_each(|_| assert!(source.fetch(&Needs::present()).unwrap().replies[0].succeeded()));
        assert_eq!(std::fs::read_to_string(runs).unwrap().len(), expected, "{expiry:?}");
    }
}

#[test]
fn a_kubeconfig_may_have_many_comments_and_an_oidc_provider() {
    let server = Server::start();
    server.add(Mock::given(header("authorization", "Bearer old")).respond_with(refusal(401)));
    server.serve(&[]);
    let discover = |settings: &str| {
        let (source, comments) = (server.source(), "# an old cluster\n".repeat(5000));
        let text = format!(
            "{comments}current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
             clusters: [{{name: a, cluster: {{server: '{}'}}}}]\nusers:\n{comments}\
             - name: a\n  user:\n{comments}    auth-provider: {{name: oidc, config: {{{settings}}}}}\n",
            server.mock.uri()
        );
        std::fs::write(server.folder.path().join("kubeconfig"), text).unwrap();
        source.discover().map_err(|error| error.to_string())
    };
    for settings in
        [format!("id-token: {TOKEN}, client-id: 123"), format!("client-secret: , id-token: {TOKEN}")]
    {
        assert_eq!(discover(&settings), Ok(Some("a".into())));
    }
    for settings in ["refresh-token: r", "id-token: old"] {
        assert!(discover(settings).unwrap_err().contains("any kubectl command renews"));
    }
}

#[test]
fn shares_are_fetched_without_the_workloads() {
    let server = Server::start();
    server.serve(&queue("q", Some("all"), 1));
    let capture = server.source().fetch(&Needs::of(&[Topic::Shares])).unwrap();
    assert_eq!(
        Vec::from_iter(capture.replies.iter().map(|reply| &reply.file)),
        ["clusterqueues.json", "cohorts.json", "configmaps.json"]
    );
}

#[test]
fn hidden_cohorts_make_borrowing_unknown() {
    let server = Server::start();
    server.add(at(&format!("{API}/cohorts")).respond_with(refusal(403)));
    server.serve(&[&queue("q", Some("all"), 1)[..], &[workload("w", "q", 4, None)]].concat());
    let rules = server.read(&Needs::present()).unwrap();
    let snapshot = rules.snapshot();
    assert!(
        snapshot.shares.iter().flatten().any(|share| share.name == "all" && share.share.is_none())
            && snapshot.pools[0].capacity.free.is_none()
            && has_note(snapshot, "Without cohorts")
    );
    assert_ne!(job(snapshot, "w").reason.as_ref().unwrap().code.as_ref(), "exceeds_quota");
}

#[test]
fn with_an_owner_label_a_shape_still_goes_to_the_contexts_namespace() {
    let server = Server::start();
    server.replay(&fixture("fifo-order"));
    server.source();
    let kubeconfig = Some(server.folder.path().join("kubeconfig"));
    let labelled =
        Kueue::new(Settings { kubeconfig, owner_label: Some("owner".into()), ..Settings::default() });
    let submissions = |source: Kueue| {
        let folder = tempfile::tempdir().unwrap();
        source.fetch(&Needs::present()).unwrap().save(folder.path()).unwrap();
        let rules = source.parse(&Capture::load(folder.path()).unwrap(), &Needs::present()).unwrap();
        assert!(rules.snapshot().jobs.iter().all(|job| job.cpus.is_some()));
        let shape = qlens_sbatch::read_script("#SBATCH --gpus=1").unwrap();
        rules
            .fit(&shape, &qlens_model::TimeLimits)
            .unwrap()
            .rows
            .into_iter()
            .filter_map(|fit| fit.submit)
            .collect::<Vec<_>>()
    };
    let plain = submissions(server.source());
    assert!(plain[0].contains("-n team-a"));
    assert_eq!(submissions(labelled), plain);
}
