//! No token reaches an error, a snapshot, a cache or another host.

use std::fs;
use std::path::Path;

use crate::http_mock::{Mock, response};
use crate::support::{Finish, Run, Sandbox};
use crate::transports::{ALL, SOURCES, TOKEN};

#[track_caller]
fn run(sandbox: &Sandbox, arguments: &str) -> Run {
    let headers = format!("authorization=Bearer%20{TOKEN}");
    let run = sandbox.command(arguments).env("OTEL_EXPORTER_OTLP_HEADERS", headers).finish();
    assert!(!run.stdout.contains("hunter2") && !run.stderr.contains("hunter2"), "{run:?}");
    run
}

fn assert_not_stored(path: &Path) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| assert_not_stored(&entry.unwrap().path())),
        Err(_) => {
            let bytes = fs::read(path).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{}", path.display());
        }
    }
}

#[test]
fn a_reply_that_quotes_the_token_is_neither_shown_nor_stored() {
    let page = format!("Log in. Your header was: {TOKEN}");
    let json = format!(r#"{{"message": "{page}", "error": "{page}"}}"#);
    for (status, body) in [(200, page.clone()), (200, json.clone()), (400, json), (502, page)] {
        for transport in ALL {
            let reply = response(status, &[], &body);
            let mock = Mock::serve(move |_| reply.clone());
            let (sandbox, arguments) = transport.to(&mock.url);
            run(&sandbox, &arguments);
            assert!(mock.requests()[0].contains(&format!(" {TOKEN}")), "{transport:?} sent no token");
            if SOURCES.contains(&transport) {
                run(&sandbox, "doctor");
                run(&sandbox, "snapshot saved");
            }
            ["saved", ".cache", ".local"].iter().for_each(|folder| assert_not_stored(&sandbox.path(folder)));
        }
    }
}

#[test]
fn no_redirect_to_another_origin_is_followed() {
    let elsewhere = Mock::serve(|_| response(200, &[], "{}"));
    for transport in ALL {
        let reply = response(307, &[&format!("Location: {}/", elsewhere.url)], "");
        let mock = Mock::serve(move |_| reply.clone());
        let (sandbox, arguments) = transport.to(&mock.url);
        run(&sandbox, &arguments).exits(1);
        assert!(!mock.requests().is_empty() && elsewhere.requests().is_empty(), "{transport:?}");
    }
}

#[test]
fn a_secret_in_a_url_is_not_shown() {
    let mock = Mock::serve(|_| response(500, &[], ""));
    for url in [mock.url.replace("//", "//ada:hunter2@"), format!("{}/?token=hunter2", mock.url)] {
        for transport in ALL {
            let (sandbox, arguments) = transport.to(&url);
            assert_ne!(run(&sandbox, &arguments).status, Some(0), "{transport:?}");
        }
    }
}

#[test]
fn a_token_pasted_in_the_wrong_place_is_not_shown() {
    let sandbox = Sandbox::new();
    for table in [
        "kind = 'slurm'\nenv = 'SLURM_JWT=hunter2'",
        "kind = 'github'\nrepos = ['a/b']\ntoken_file = 'hunter2'",
        "kind = 'github'\nrepos = ['a/b']\napp = { id = 1, installation = 2, key_file = 'hunter2' }",
        "kind = 'github'\nrepos = ['https://hunter2@127.0.0.1:0/a']",
        "kind = 'qlens'\nurl = '127.0.0.1:0'\ntoken = 'hunter2'",
    ] {
        let run = run(sandbox.configure(&format!("[sources.a]\n{table}")), "queue");
        assert_ne!(run.status, Some(0), "{table}");
    }
}

#[test]
fn the_password_of_a_kubeconfigs_proxy_is_not_shown() {
    let kubeconfig = "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\nclusters:\n\
        - {name: a, cluster: {server: 'http://127.0.0.1:0', proxy-url: 'ftp://ada:hunter2@127.0.0.1:0'}}";
    run(Sandbox::new().write("kubeconfig", kubeconfig), "queue --kueue").exits(1).says("proxy's URL");
}

#[test]
fn a_request_to_loopback_passes_no_proxy() {
    let proxy = Mock::serve(|_| response(502, &[], ""));
    // kube takes its proxy from the kubeconfig and HTTPS_PROXY, and not from these.
    for transport in ALL {
        let mock = Mock::serve(|_| response(500, &[], ""));
        let (sandbox, arguments) = transport.to(&mock.url);
        sandbox.command(&arguments).env("HTTP_PROXY", &proxy.url).env("ALL_PROXY", &proxy.url).finish();
        assert!(!mock.requests().is_empty() && proxy.requests().is_empty(), "{transport:?}");
    }
}

#[test]
fn the_variables_token_goes_only_to_the_server_that_the_flag_names() {
    let mock = Mock::serve(|_| response(500, &[], ""));
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("[sources.peer]\nkind = 'qlens'\nurl = '{}'\n", mock.url));
    for arguments in ["status".to_owned(), format!("status --server {}", mock.url)] {
        sandbox.command(&arguments).env("QLENS_TOKEN", TOKEN).finish().exits(1);
    }
    assert_eq!(mock.requests().iter().map(|head| head.contains(TOKEN)).collect::<Vec<_>>(), [false, true]);
}
