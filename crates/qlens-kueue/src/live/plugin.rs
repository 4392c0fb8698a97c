//! Credential plugins. kube would run one three times for each connection, so qlens runs it itself,
//! and keeps what it gives, in memory, for as long as that lasts.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;

/// A plugin that hangs is left to run, so a server would gather one with each poll.
const MOST_LOGINS: usize = 16;

/// Each login that is still under way holds a clone.
static LOGINS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
/// By [`CredentialPlugin::key`], with the instant at which each was given.
static CREDENTIALS: Mutex<BTreeMap<String, (Credential, Timestamp)>> = Mutex::new(BTreeMap::new());

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

pub(super) struct CredentialPlugin {
    exec: ExecConfig,
    /// The server and all that the plugin is told.
    key: String,
}

fn credentials() -> MutexGuard<'static, BTreeMap<String, (Credential, Timestamp)>> {
    CREDENTIALS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CredentialPlugin {
    /// Takes it out of the configuration. It is not used beside other credentials.
    pub(super) fn take_from(config: &mut kube::Config) -> Option<Self> {
        let AuthInfo { exec, token, password, auth_provider, .. } = &mut config.auth_info;
        let exec =
            exec.take().filter(|_| token.is_none() && password.is_none() && auth_provider.is_none())?;
        let variables = Vec::from_iter(variables(&exec));
        let key = json!([config.cluster_url.to_string(), exec.command, exec.args, variables, exec.cluster]);
        Some(Self { key: key.to_string(), exec })
    }

    /// Gives the user a credential for requests that take up to `needed`. The plugin may hang, or wait for a
    /// person, for `patience`.
    pub(super) async fn log_in(
        &self,
        user: &mut AuthInfo,
        needed: Duration,
        patience: Duration,
    ) -> Result<(), String> {
        let kept = credentials().get(&self.key).cloned();
        let credential = match kept.filter(|(credential, given)| credential.lasts(*given, needed)) {
            Some((credential, _)) => credential,
            None => self.renew(patience).await?,
        };
        user.token = credential.token.filter(|token| !token.is_empty()).map(Into::into);
        let identity = credential.client_certificate_data.zip(credential.client_key_data);
        if let Some((certificate, key)) = identity.filter(|(certificate, _)| !certificate.is_empty()) {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        Ok(())
    }

    /// For when the server has refused the credential.
    pub(super) fn forget(&self) {
        credentials().remove(&self.key);
    }

    async fn renew(&self, patience: Duration) -> Result<Credential, String> {
        let (login, exec) = (Arc::clone(&LOGINS), self.exec.clone());
        if Arc::strong_count(&LOGINS) > MOST_LOGINS + 1 {
            return Err(format!("{MOST_LOGINS} earlier runs of a credential plugin have not ended"));
        }
        let running = spawn_blocking(move || {
            let _under_way = login;
            run(&exec)
        });
        let outcome = match tokio::time::timeout(patience, running).await {
            Ok(Ok(outcome)) => outcome,
            _ => Err(format!("did not finish within {} s", patience.as_secs())),
        };
        let credential = outcome.map_err(|cause| format!("the kubeconfig's credential plugin {cause}"))?;
        credentials().insert(self.key.clone(), (credential.clone(), Timestamp::now()));
        Ok(credential)
    }
}

impl Credential {
    /// One that never had so long to live is kept for half of its life.
    fn lasts(&self, given: Timestamp, needed: Duration) -> bool {
        self.expiration_timestamp.is_none_or(|end| {
            let least = needed.as_secs_f64().min(end.duration_since(given).as_secs_f64() / 2.0);
            end.duration_since(Timestamp::now()).as_secs_f64() > least.max(0.0)
        })
    }
}

fn variables(exec: &ExecConfig) -> impl Iterator<Item = (&String, &String)> {
    exec.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value")))
}

/// What it prints is a secret, so no error quotes that.
fn run(exec: &ExecConfig) -> Result<Credential, String> {
    let is_interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = &exec.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let terminal = || if is_interactive { Stdio::inherit() } else { Stdio::null() };
    let mut command = Command::new(exec.command.as_deref().ok_or("has no command")?);
    command
        .args(exec.args.iter().flatten())
        .envs(variables(exec))
        .env("KUBERNETES_EXEC_INFO", request.to_string());
    let output = command
        .stdin(terminal())
        .stderr(terminal())
        .output()
        .map_err(|cause| format!("cannot be run: {cause}"))?;
    if !output.status.success() {
        return Err(format!("failed ({}); log in again", output.status));
    }
    let reply = serde_saphyr::from_slice::<ExecCredential>(&output.stdout);
    Ok(reply.map_err(|_| "printed no credential; try it with kubectl")?.status)
}
