//! One connection to an API server: credentials, a deadline, retries and pages.

use std::io::IsTerminal;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use qlens_http::RequestLog;
use qlens_model::{Body, Error, Reply, words};
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout_at};

use super::kubeconfig::{configuration, describe};
use super::plugin::CredentialPlugin;
use crate::Settings;
use crate::objects::{self, ObjectList};

const PAGE_SIZE: usize = 500;
const MOST_PAGES: usize = 1000;
const MOST_RETRIES: usize = 3;
const LOGIN_TIME: Duration = Duration::from_secs(120);
const OIDC_REMEDY: &str = "any kubectl command renews the kubeconfig's OIDC token";

pub(super) struct ApiConnection {
    inner: kube::Client,
    pub(super) context: String,
    pub(super) namespace: String,
    server: String,
    /// The server's URL without any credentials or query, for the log.
    base: String,
    plugin: Option<CredentialPlugin>,
    uses_oidc: bool,
    owner_label: Option<String>,
    timeout: Duration,
    deadline: Instant,
}

impl ApiConnection {
    /// `None` if there is neither a kubeconfig context nor an in-cluster account.
    pub(super) async fn connect(settings: &Settings, timeout: Duration) -> Result<Option<Self>, Error> {
        qlens_http::choose_cryptography();
        let Some((context, mut config)) = configuration(settings).await? else { return Ok(None) };
        // kube's own retries would outlast the deadline and hide the status.
        config.default_retry = false;
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let server = format!("{}{port}", url.host().unwrap_or_default());
        let base =
            format!("{}://{server}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'));
        let namespace = settings.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        // A person may have to log in.
        let login_time = if std::io::stderr().is_terminal() && !settings.is_unattended {
            timeout.max(LOGIN_TIME)
        } else {
            timeout
        };
        let unavailable = |cause: String| Error::Unavailable(format!("context {context}: {cause}"));
        let plugin = CredentialPlugin::take_from(&mut config);
        if let Some(plugin) = &plugin {
            plugin.log_in(&mut config.auth_info, timeout, login_time).await.map_err(unavailable)?;
        }
        // qlens does not renew the token: an issuer may then withdraw the refresh token that kubectl has stored.
        let oidc = config.auth_info.auth_provider.as_ref().filter(|provider| provider.name == "oidc");
        if oidc.is_some_and(|provider| !provider.config.contains_key("id-token")) {
            return Err(unavailable(format!("its user has no id-token; {OIDC_REMEDY}")));
        }
        let uses_oidc = oidc.is_some();
        // The provider `gcp` runs a command here.
        let inner = match tokio::time::timeout(login_time, spawn_blocking(|| kube::Client::try_from(config)))
            .await
        {
            Ok(Ok(made)) => made.map_err(|cause| describe(&cause)),
            _ => {
                Err(format!("the kubeconfig's credentials were not ready within {} s", login_time.as_secs()))
            }
        };
        Ok(Some(Self {
            server,
            base,
            namespace,
            inner: inner.map_err(unavailable)?,
            plugin,
            uses_oidc,
            context,
            owner_label: settings.owner_label.clone(),
            timeout,
            deadline: Instant::now() + timeout,
        }))
    }

    /// The reply as received. One that never came has status 0.
    pub(super) async fn get(&self, file: &str, path: &str) -> Reply {
        let late = format!("{} did not answer within {} s", self.server, self.timeout.as_secs());
        let outcome = timeout_at(self.deadline, self.exchange(path)).await.unwrap_or(Err(late));
        let mut reply = Reply::to_get(file, path, Vec::new());
        match outcome {
            Ok((200..300, body)) => reply.body = body.into(),
            Ok((401, _)) => {
                self.plugin.iter().for_each(CredentialPlugin::forget);
                (reply.status, reply.stderr) =
                    (Some(401), if self.uses_oidc { OIDC_REMEDY } else { "" }.into());
            }
            Ok((status, body)) => {
                reply.status = Some(status.into());
                // A proxy's error page could echo the request, so only Kubernetes' message is kept.
                let body: Value = Body::from(body).json().unwrap_or_default();
                if body["kind"] == "Status" {
                    reply.stderr = body["message"].as_str().unwrap_or_default().to_owned();
                }
            }
            Err(cause) => (reply.status, reply.stderr) = (Some(0), cause),
        }
        reply
    }

    async fn exchange(&self, path: &str) -> Result<(u16, Vec<u8>), String> {
        // A page's token is long, and means nothing to a reader.
        let shown = path.split_inclusive("&continue").next().unwrap_or(path);
        let mut retries = 0;
        loop {
            let mut log = RequestLog::http("GET", &format!("{}{shown}", self.base));
            let request = http::Request::get(path).header("accept", "application/json");
            let request = request.body(Vec::new().into()).map_err(|cause| cause.to_string())?;
            let response = (self.inner.send(request).await)
                .map_err(|cause| format!("cannot reach {}: {}", self.server, describe(&cause)))?;
            let status = response.status().as_u16();
            log.status(status);
            let asked =
                response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            let pause = Duration::from_secs(asked.unwrap_or(1u32).into());
            if status == 429 && retries < MOST_RETRIES && Instant::now() + pause < self.deadline {
                retries += 1;
                drop(log);
                sleep(pause).await;
                continue;
            }
            let body = Limited::new(response.into_body(), Body::MAX_BYTES as usize).collect().await;
            let body = body.map_err(|cause| match cause.is::<LengthLimitError>() {
                true => format!("a reply is larger than the limit of {} MiB", Body::MAX_BYTES >> 20),
                false => format!("the reply of {} broke off: {cause}", self.server),
            })?;
            let body = body.to_bytes();
            log.size(body.len());
            return Ok((status, body.into()));
        }
    }

    /// The `status` of a review. Its error never quotes the server, which could repeat a token.
    pub(super) async fn review(&self, group: &str, kind: &str, spec: Value) -> Result<Value, Error> {
        let version = format!("{group}.k8s.io/v1");
        let path = format!("/apis/{version}/{}s", kind.to_lowercase());
        let mut log = RequestLog::http("POST", &format!("{}{path}", self.base));
        let body = serde_json::json!({"apiVersion": version, "kind": kind, "spec": spec}).to_string();
        let request = http::Request::post(path).header("content-type", "application/json");
        let exchange = async {
            let response = self.inner.send(request.body(body.into_bytes().into()).ok()?).await.ok()?;
            let status = response.status();
            Some((status, Limited::new(response.into_body(), 1 << 20).collect().await.ok()?.to_bytes()))
        };
        let failed = |cause: String| Error::Unavailable(format!("a {kind} failed: {} {cause}", self.server));
        let answer = timeout_at(self.deadline, exchange).await.ok().flatten();
        let (status, body) = answer.ok_or_else(|| failed("did not answer".into()))?;
        log.status(status.as_u16());
        let review = serde_json::from_slice::<Value>(&body).ok().filter(|_| status.is_success());
        let review =
            review.ok_or_else(|| failed(format!("answered {status}; it takes system:auth-delegator")));
        Ok(review?["status"].take())
    }

    /// All pages of a list as one reply, holding only the fields that qlens uses.
    pub(super) async fn list(&self, file: &str, path: &str) -> Result<(Reply, ObjectList), Error> {
        let mut all = ObjectList::default();
        let paged = format!("{path}{}limit={PAGE_SIZE}", if path.contains('?') { '&' } else { '?' });
        let mut page_path = if path.contains("?limit=") { path.to_owned() } else { paged.clone() };
        for _ in 0..MOST_PAGES {
            let mut reply = self.get(file, &page_path).await;
            reply.request = vec!["GET".into(), path.into()];
            if reply.status == Some(410) && page_path != path {
                // The token expired between pages. A list that is not paged cannot expire.
                (all, page_path) = (ObjectList::default(), path.to_owned());
                continue;
            }
            if !reply.succeeded() {
                return Ok((reply, ObjectList::default()));
            }
            let page = objects::read(&reply, self.owner_label.as_deref())?;
            all.objects.extend(page.objects);
            let Some(token) = page.next_page else {
                reply.body = all.to_json().into();
                return Ok((reply, all));
            };
            if all.objects.len() >= MOST_PAGES * PAGE_SIZE {
                break;
            }
            let token: String = form_urlencoded::byte_serialize(token.as_bytes()).collect();
            page_path = format!("{paged}&continue={token}");
        }
        let limit = format!("{} pages of {PAGE_SIZE}", words::grouped(MOST_PAGES as u64));
        Err(Error::unreadable(file, format!("the list goes on past the limit of {limit}")))
    }
}
