//! Finding a token: in a file, where `gh` finds one, or from a GitHub App.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use qlens_http::RequestLog;
use qlens_model::{Body, Error, Token, secret_file};
use reqwest::Method;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Environment;
use super::client::{Http, describe};
use super::target::{Target, is_cloud};
use crate::{App, Settings};

const MAX_HOSTS_FILE_BYTES: u64 = 1 << 20;

/// The user's token for the target's host, and never one that is meant for another host.
pub(super) fn find(
    settings: &Settings,
    target: &Target,
    environment: &Environment,
) -> Result<Option<Token>, Error> {
    if let Some(path) = &settings.token_file {
        return Token::from_file(path).map(Some);
    }
    let text = match in_variables(target, environment) {
        None => in_hosts_file(target.host(), environment)?,
        found => found,
    };
    let from_gh =
        || environment.output("gh", &["auth", "token", "--hostname", target.host()], settings.timeout());
    text.or_else(from_gh).map(|text| Token::new(&text, "the environment or gh's login")).transpose()
}

fn in_variables(target: &Target, environment: &Environment) -> Option<String> {
    let first = |names: [&str; 2]| names.into_iter().find_map(|name| environment.get(name));
    let cloud = is_cloud(target.host());
    // In a workflow, GITHUB_TOKEN belongs to the server in GITHUB_API_URL, of whichever kind.
    let in_workflow =
        environment.get("GITHUB_API_URL").is_some_and(|url| url.trim_end_matches('/') == target.url(""));
    let enterprise = first(["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]).filter(|_| !cloud);
    enterprise.or(first(["GH_TOKEN", "GITHUB_TOKEN"]).filter(|_| cloud || in_workflow)).map(str::to_owned)
}

fn in_hosts_file(host: &str, environment: &Environment) -> Result<Option<String>, Error> {
    #[derive(Deserialize)]
    struct Login {
        oauth_token: Option<String>,
    }
    let usual = || Some(environment.folder("XDG_CONFIG_HOME", ".config")?.join("gh"));
    let folder = environment.get("GH_CONFIG_DIR").map(PathBuf::from).or_else(usual);
    let Some(path) = folder.map(|folder| folder.join("hosts.yml")).filter(|path| path.exists()) else {
        return Ok(None);
    };
    let wrong = |fault: String| {
        Error::Usage(format!("{} {fault}. Mend it, or remove it and run `gh auth login`", path.display()))
    };
    let text = Body::File(path.clone()).text_within(MAX_HOSTS_FILE_BYTES);
    let text = text.map_err(|cause| wrong(format!("cannot be read: {cause}")))?;
    // The parser's own message could quote a token.
    let hosts: Option<BTreeMap<String, Option<Login>>> = serde_saphyr::from_str(&text).map_err(|cause| {
        let line = cause.location().map(|at| format!(" (line {})", at.line())).unwrap_or_default();
        wrong(format!("is not gh's list of hosts in YAML{line}"))
    })?;
    let login = hosts.unwrap_or_default().remove(host).flatten();
    Ok(login.and_then(|login| login.oauth_token).filter(|token| !token.is_empty()))
}

/// An App installation's token, which lasts an hour.
#[derive(Clone, Deserialize)]
pub(super) struct InstallationToken {
    pub token: String,
    expires_at: Timestamp,
}

impl InstallationToken {
    pub(super) fn outlasts_a_read(&self) -> bool {
        self.expires_at.duration_since(Timestamp::now()) > SignedDuration::from_mins(15)
    }

    pub(super) fn request(app: &App, target: &Target, http: &Http) -> Result<Self, Error> {
        let url = target.url(&format!("/app/installations/{}/access_tokens", app.installation));
        let failed = |cause: &dyn std::error::Error| Error::Unavailable(describe(target, cause));
        let claim = Token::new(&signed_claim(app)?, "the App's claim")?;
        let request = http.request(Method::POST, &url).bearer_auth(claim.expose());
        let mut log = RequestLog::http("POST", &url);
        let response = request.send().map_err(|cause| failed(&cause))?;
        let status = response.status().as_u16();
        log.status(status);
        let text = Body::read(response).and_then(|body| body.text()).map_err(|cause| failed(&cause))?;
        log.size(text.len());
        let body: Value = Body::from(claim.hidden_in(text, false)).json().unwrap_or_default();
        Self::deserialize(&body).map_err(|_| {
            Error::Unavailable(format!(
                "GitHub gave App {} no token for installation {} (HTTP {status}: {}). \
                 Check both ids, the key, and this machine's clock",
                app.id,
                app.installation,
                body["message"].as_str().unwrap_or("no message"),
            ))
        })
    }
}

/// The JWT by which an App proves itself. It is dated a minute back, for clocks that differ.
fn signed_claim(app: &App) -> Result<String, Error> {
    let wrong =
        || Error::Usage(format!("app.key_file {} is not an RSA private key in PEM", app.key_file.display()));
    let key = match PrivateKeyDer::from_pem_slice(secret_file("app.key_file", &app.key_file)?.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()),
        _ => return Err(wrong()),
    };
    let key = key.map_err(|_| wrong())?;
    let now = Timestamp::now().as_second();
    let claim = json!({"iat": now - 60, "exp": now + 540, "iss": app.id.to_string()});
    let message =
        [json!({"alg": "RS256", "typ": "JWT"}), claim].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    let message = message.join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
        .map_err(|_| wrong())?;
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
}
