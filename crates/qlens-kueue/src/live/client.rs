//! One connection to an API server: credentials, a deadline, retries and pages.

use std::io::IsTerminal;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use qlens_http::RequestLog;
use qlens_model::{Body, Error, Reply, words};
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout_at};

use super::kubeconfig::{configuration, describe};
use crate::Settings;
use crate::objects::{self, ObjectList};

const PAGE_SIZE: usize = 500;
const MOST_PAGES: usize = 1000;
const MOST_RETRIES: usize = 3;
const LOGIN_TIME: Duration = Duration::from_secs(120);

/// A credential plugin cannot be stopped, so a server would gather one that hangs with each poll.
const MOST_LOGINS: usize = 16;

/// Each login that is still under way holds a clone.
static LOGINS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

pub(super) struct Client {
    inner: kube::Client,
    pub(super) context: String,
    pub(super) namespace: String,
    server: String,
    /// The server's URL without any credentials or query, for the log.
    base: String,
    owner_label: Option<String>,
    timeout: Duration,
    deadline: Instant,
}

impl Client {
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
        // This runs any credential plugin, which may hang, or wait for a person to log in.
        let login_time = if std::io::stderr().is_terminal() && !settings.is_unattended {
            timeout.max(LOGIN_TIME)
        } else {
            timeout
        };
        let login = config.auth_info.exec.is_some().then(|| Arc::clone(&LOGINS));
        if login.is_some() && Arc::strong_count(&LOGINS) > MOST_LOGINS + 1 {
            return Err(Error::Unavailable(format!(
                "{MOST_LOGINS} earlier runs of a credential plugin have not ended"
            )));
        }
        let log_in = move || {
            let _under_way = login;
            kube::Client::try_from(config)
        };
        let inner = match tokio::time::timeout(login_time, spawn_blocking(log_in)).await {
            Ok(Ok(made)) => made.map_err(|cause| describe(&cause)),
            _ => Err(format!(
                "the kubeconfig's credential plugin did not finish within {} s",
                login_time.as_secs()
            )),
        };
        Ok(Some(Self {
            server,
            base,
            namespace,
            inner: inner.map_err(|cause| Error::Unavailable(format!("context {context}: {cause}")))?,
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
            Ok((status, body)) => {
                reply.status = Some(status.into());
                // A proxy's error page could echo the request, so only Kubernetes' message is kept.
                let body: Value = Body::from(body).json().unwrap_or_default();
                if body["kind"] == "Status" && status != 401 {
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
