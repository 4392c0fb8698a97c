//! A real etcd and kube-apiserver that serve a recording: `eval "$(lab/kueue/up.sh DIR)"`.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "the rules' tests use the rest")]
#[path = "rules/build.rs"]
mod build;
mod common;

use common::{Recording, has_note, parse, positions, shape};
use qlens_kueue::{Kueue, Settings};
use qlens_model::{Capture, Code, JobState, Key, Needs, Node, Rules, Source, Visibility};
use serde_json::json;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: see lab/kueue/up.sh"))
}

fn recording() -> Recording {
    Recording(variable("KUEUE_LAB_RECORDING").into())
}

fn source(account: &str) -> Kueue {
    Kueue::new(Settings {
        kubeconfig: Some(variable(&format!("KUEUE_LAB_{account}")).into()),
        ..Settings::default()
    })
}

fn read(account: &str) -> Box<dyn Rules> {
    let capture = source(account).fetch(&Needs::present()).unwrap();
    parse(&Capture { taken_at: recording().capture().taken_at, ..capture })
}

#[test]
fn an_administrator_and_an_observer_get_kueues_answers() {
    for account in ["ADMIN", "NODE_OBSERVER", "OBSERVER"] {
        assert_eq!(source(account).discover().unwrap().as_deref(), Some("local"));
        let rules = read(account);
        let snapshot = rules.snapshot();
        assert_eq!(snapshot.visibility, Visibility::All);
        assert_eq!(positions(snapshot), recording().positions());
        assert!(recording().check_shares(snapshot) > 0);
        // Only the nodes are beyond the plain observer.
        let refusals = snapshot.notes.iter().filter(|note| note.text.contains("403")).count();
        assert_eq!(refusals, usize::from(account == "OBSERVER"), "{:?}", snapshot.notes);
        let pools =
            |rules: &dyn Rules| Vec::from_iter(rules.snapshot().pools.iter().map(|pool| pool.capacity));
        assert_eq!(pools(&*rules), pools(&*recording().rules()));
    }
}

#[test]
fn a_user_of_one_namespace_gets_their_local_places_and_no_guesses() {
    let (rules, namespace) = (read("USER"), variable("KUEUE_LAB_NAMESPACE"));
    let snapshot = rules.snapshot();
    assert_eq!((snapshot.visibility, snapshot.me.as_ref()), (Visibility::Own, Some(&namespace)));
    assert!(
        has_note(snapshot, "is hidden")
            && has_note(snapshot, "your own LocalQueue")
            && snapshot.shares.is_none()
    );
    let own = recording().positions().into_iter().filter(|(id, _)| id.starts_with(&format!("{namespace}/")));
    let expected: Vec<_> = own.map(|(id, (_, local))| (id, None, Some(local))).collect();
    let waiting = snapshot.jobs.iter().filter(|job| job.state == JobState::Waiting);
    let found = waiting.map(|job| {
        (job.id.clone(), job.places[0].position, job.details.get(Key::<u64>::new("local_position")))
    });
    assert!(!expected.is_empty());
    assert_eq!(Vec::from_iter(found), expected);
    assert!(
        rules
            .fit(&shape("gpus=1"), &qlens_model::TimeLimits)
            .unwrap()
            .rows
            .iter()
            .all(|row| row.free.is_none())
    );
}

#[test]
fn each_role_reads_the_nodes_pods_and_configuration_that_it_may() {
    let nodes = |rules: &dyn Rules| {
        let row = |node: &Node| (node.name.clone(), node.state.clone(), node.gpus, node.gpus_used);
        rules.snapshot().nodes.as_ref().map(|nodes| Vec::from_iter(nodes.iter().map(row)))
    };
    let saved = nodes(&*Recording(recording().0.join("../../probes/tas-fit")).rules()).unwrap();
    for (account, reads_nodes, reads_own_pods, reads_configuration) in [
        ("ADMIN", true, true, true),
        ("NODE_OBSERVER", true, true, true),
        ("OBSERVER", false, false, true),
        ("USER", false, true, false),
    ] {
        let capture = source(account).fetch(&Needs::present()).unwrap();
        let text = |file: &str| {
            let reply = capture.replies.iter().find(|reply| reply.file == file && reply.succeeded());
            reply.map_or(String::new(), |reply| reply.json::<serde_json::Value>().unwrap().to_string())
        };
        let rules = parse(&capture);
        assert_eq!(nodes(&*rules), reads_nodes.then(|| saved.clone()), "{account}");
        assert_eq!(text("topologies.json").contains("topology-rack"), reads_nodes, "{account}");
        assert_eq!(
            text("configmaps.json").contains("kueue-manager-config"),
            reads_configuration,
            "{account}"
        );
        assert!(["Succeeded", "image"].iter().all(|word| !text("pods.json").contains(word)), "{account}");
        let mut reasons = rules.snapshot().jobs.iter().filter_map(|job| job.reason.as_ref());
        assert_eq!(reasons.any(|reason| reason.code == Code::PodsPending), reads_own_pods, "{account}");
    }
}

#[test]
fn a_wrong_token_is_named() {
    let admin = std::fs::read_to_string(variable("KUEUE_LAB_ADMIN")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, admin.replace("token: \"", "token: \"stale")).unwrap();
    let source = Kueue::new(Settings { kubeconfig: Some(file.path().into()), ..Settings::default() });
    let capture = source.fetch(&Needs::present()).unwrap();
    assert!(source.parse(&capture, &Needs::present()).err().unwrap().to_string().contains("401"));
}

/// No controller runs here, so this shows that the server takes each command, and no more.
#[test]
fn the_server_accepts_the_advised_commands() {
    let (rules, mut count) = (read("ADMIN"), 0);
    let cache = tempfile::tempdir().unwrap();
    let advice =
        (0..rules.snapshot().jobs.len()).flat_map(|job| rules.explain(job, &qlens_model::TimeLimits).advice);
    for advice in advice.filter(|advice| advice.command.starts_with("kubectl patch workload")).take(5) {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("{} --dry-run=server", advice.command)]);
        let output =
            shell.env("KUBECONFIG", variable("KUEUE_LAB_ADMIN")).env("HOME", cache.path()).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).trim_end().ends_with("patched"),
            "{advice:?}: {output:?}"
        );
        count += 1;
    }
    assert!(count > 0);
}

/// The lab has no Jobs, so this makes one, from a manifest that has neither a name nor a queue label.
#[test]
fn a_job_with_a_generated_name_is_replaced_as_advised() {
    let (folder, namespace) = (tempfile::tempdir().unwrap(), "default");
    let shell = |command: &str| {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", command]).current_dir(&folder).env("HOME", folder.path());
        let output = shell.env("KUBECONFIG", variable("KUEUE_LAB_ADMIN")).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let pod = json!({"restartPolicy": "Never", "nodeSelector": {"model": "a100"},
        "containers": [{"name": "main", "image": "none", "resources": {"limits": {build::GPU: 4}}}]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "train-"},
        "spec": {"suspend": true, "template": {"spec": pod}}});
    let manifest = folder.path().join("job.yaml");
    for (change, field, expected) in
        [("nodeSelector", "nodeSelector", ""), ("--requests", "containers[0].resources.limits.*", "2")]
    {
        std::fs::write(&manifest, job.to_string()).unwrap();
        let name =
            shell(&format!("kubectl create -n {namespace} -f job.yaml -o jsonpath={{.metadata.name}}"));
        let name = name.unwrap();
        let cluster =
            build::TestCluster::default().queue("q", 4).h100(4).running("r", 2).limit(600).pending("w", 4);
        let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": name}]);
        let rules = cluster
            .set("/metadata/ownerReferences", owner)
            .set("/spec/podSets/0/template/spec", pod.clone())
            .rules();
        let advice =
            rules.explain(common::index_of(rules.snapshot(), &name), &qlens_model::TimeLimits).advice;
        let command = &advice.iter().find(|advice| advice.command.contains(change)).unwrap().command;
        let exists = || shell(&format!("kubectl get job {name} -n {namespace}")).is_some();

        std::fs::remove_file(&manifest).unwrap();
        assert!(shell(command).is_none() && exists(), "without its manifest the Job must stay");
        std::fs::write(&manifest, job.to_string()).unwrap();
        let new = shell(&format!("{command} -o name")).unwrap();
        let new = format!("{} -n {namespace}", new.lines().last().unwrap());
        let fields = format!("{{.metadata.labels.*}} {{.spec.template.spec.{field}}}");
        let found =
            shell(&format!("kubectl get {new} -o 'jsonpath={fields}' && kubectl delete {new} >/dev/null"));
        assert_eq!((found.as_deref(), exists()), (Some(format!("q {expected}").trim()), false));
    }
}
