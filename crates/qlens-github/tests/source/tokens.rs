//! Where the token and the repository come from.

use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use github_stand_in::{APP_TOKEN, TOKEN};
use qlens_github::App;
use qlens_model::{Needs, Source};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;

use crate::app_key;
use crate::lab::*;

fn token_sent(lab: &Lab) -> Option<String> {
    lab.capture();
    lab.api.take_requests().remove(0).token
}

fn install(lab: &mut Lab, program: &str, script: &str) {
    let path = lab.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    lab.set("PATH", &path.parent().unwrap().display().to_string());
}

#[test]
fn each_place_for_a_token_beats_the_one_before() {
    let mut lab = Lab::new();
    let host = lab.api.url().replace("http://", "");
    lab.set("GH_ENTERPRISE_TOKEN", "");
    lab.set("GH_TOKEN", "for-another-host");
    assert_eq!(token_sent(&lab), None);
    install(&mut lab, "gh", &format!("[ \"$*\" = 'auth token --hostname {host}' ] && echo from-gh"));
    assert_eq!(token_sent(&lab).unwrap(), "from-gh");
    lab.write(
        ".config/gh/hosts.yml",
        format!("github.com:\n  oauth_token: no\n'{host}':\n  oauth_token: from-hosts\n"),
    );
    assert_eq!(token_sent(&lab).unwrap(), "from-hosts");
    lab.set("GITHUB_API_URL", &lab.api.url());
    lab.set("GH_TOKEN", "from-workflow");
    assert_eq!(token_sent(&lab).unwrap(), "from-workflow");
    lab.set("GITHUB_ENTERPRISE_TOKEN", "from-variable");
    assert_eq!(token_sent(&lab).unwrap(), "from-variable");
    lab.settings.token_file = Some(lab.write("token", format!("\u{feff}{TOKEN}\r\n")));
    assert_eq!(token_sent(&lab).unwrap(), TOKEN);
    lab.write("token", "my token: secret");
    assert!(lab.error().contains("must be one word") && !lab.error().contains("secret"));

    lab.settings.token_file = None;
    lab.settings.repos = vec![".".into()];
    install(&mut lab, "git", "exit 128");
    assert_says(&lab.error(), "no checkout with a remote on GitHub");
    install(
        &mut lab,
        "git",
        "echo 'origin git@git.example:me/ml.git (fetch)'\necho 'upstream https://git.example/acme/ml (fetch)'",
    );
    assert_eq!(lab.capture().name, "acme/ml");
    lab.set("GH_REPO", "acme/web");
    assert_eq!(lab.capture().name, "acme/web");
}

#[test]
fn a_malformed_hosts_file_is_named_and_never_quoted() {
    let mut lab = Lab::new();
    lab.set("GH_ENTERPRISE_TOKEN", "");
    for text in ["github.com:\n  oauth_token: [hunter2\n", "- hunter2\n", "github.com: hunter2\n"] {
        lab.write(".config/gh/hosts.yml", text);
        assert!(lab.error().contains("hosts.yml is not gh's list") && !lab.error().contains("hunter2"));
    }
    for text in ["", "{}\n", "github.com:\n", "\u{feff}# none\r\n"] {
        lab.write(".config/gh/hosts.yml", text);
        assert_eq!(token_sent(&lab), None);
    }
}

#[test]
fn an_app_signs_for_a_token_and_keeps_it() {
    let (mut lab, pem) = (Lab::new(), app_key::generate());
    lab.settings.app = Some(App { id: 7, installation: 42, key_file: lab.write("key.pem", &pem) });
    let source = lab.source();
    let capture = source.fetch(&Needs::present()).unwrap();
    source.fetch(&Needs::present()).unwrap();
    assert!(!contents(&capture).contains(APP_TOKEN));

    let requests = lab.api.take_requests();
    assert_says(&requests[0].path, "/app/installations/42/access_tokens");
    assert!(requests[1..].iter().all(|request| request.token.as_deref() == Some(APP_TOKEN)));
    let (message, signature) = requests[0].token.as_ref().unwrap().rsplit_once('.').unwrap();
    let decode = |text| URL_SAFE_NO_PAD.decode(text).unwrap();
    let key =
        RsaKeyPair::from_der(PrivatePkcs1KeyDer::from_pem_slice(pem.as_bytes()).unwrap().secret_pkcs1_der())
            .unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public());
    public.verify(message.as_bytes(), &decode(signature)).unwrap();
    let claim: serde_json::Value =
        serde_json::from_slice(&decode(message.split_once('.').unwrap().1)).unwrap();
    assert_eq!(claim["iss"], "7");
    assert_eq!(claim["exp"].as_i64().unwrap() - claim["iat"].as_i64().unwrap(), 600);

    lab.write("key.pem", "not a key");
    assert_says(&lab.error(), "not an RSA private key");
}
