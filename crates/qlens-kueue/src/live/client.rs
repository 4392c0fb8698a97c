//! One connection to an API server: credentials, a deadline, retries and pages.

use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use qlens_model::{Body, Error, Reply, words};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use crate::Settings;
use crate::objects::{self, Listing};

const PAGE_SIZE: usize = 500;
const MOST_PAGES: usize = 1000;
const MOST_RETRIES: usize = 3;

pub(super) struct Client {
    inner: kube::Client,
    pub(super) context: String,
    pub(super) namespace: String,
    server: String,
    owner_label: Option<String>,
    timeout: Duration,
    deadline: Instant,
}

impl Client {
    /// `None` if there is neither a kubeconfig context nor an in-cluster account.
    pub(super) async fn connect(settings: &Settings, timeout: Duration) -> Result<Option<Self>, Error> {
        // An error only means that a provider is installed already.
        #[allow(deprecated, reason = "ring, unlike its successor, builds with a C compiler alone")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let Some((context, mut config)) = configuration(settings).await? else { return Ok(None) };
        // kube's own retries would outlast the deadline and hide the status.
        config.default_retry = false;
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Ok(Some(Self {
            server: format!("{}{port}", url.host().unwrap_or_default()),
            namespace: settings.namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            inner: kube::Client::try_from(config)
                .map_err(|cause| Error::Unavailable(format!("context {context}: {}", describe(&cause))))?,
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
        let mut reply = Reply::new(file, vec!["GET".into(), path.into()], Vec::new());
        match outcome {
            Ok((200..300, body)) => reply.body = body.into(),
            Ok((status, body)) => {
                reply.status = Some(status.into());
                // A proxy's error page could echo the request, so only Kubernetes' message is kept.
                let body: Value = Reply::new(file, Vec::new(), body).json().unwrap_or_default();
                if body["kind"] == "Status" && status != 401 {
                    reply.stderr = body["message"].as_str().unwrap_or_default().to_owned();
                }
            }
            Err(cause) => (reply.status, reply.stderr) = (Some(0), cause),
        }
        reply
    }

    async fn exchange(&self, path: &str) -> Result<(u16, Vec<u8>), String> {
        let mut retries = 0;
        loop {
            let request = http::Request::get(path).header("accept", "application/json");
            let request = request.body(Vec::new().into()).map_err(|cause| cause.to_string())?;
            let response = (self.inner.send(request).await)
                .map_err(|cause| format!("cannot reach {}: {}", self.server, describe(&cause)))?;
            let status = response.status().as_u16();
            let asked =
                response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            let pause = Duration::from_secs(asked.unwrap_or(1u32).into());
            if status == 429 && retries < MOST_RETRIES && Instant::now() + pause < self.deadline {
                retries += 1;
                sleep(pause).await;
                continue;
            }
            let body = Limited::new(response.into_body(), Body::MAX_BYTES as usize).collect().await;
            let body = body.map_err(|cause| match cause.is::<LengthLimitError>() {
                true => format!("a reply is larger than the limit of {} MiB", Body::MAX_BYTES >> 20),
                false => format!("the reply of {} broke off: {cause}", self.server),
            })?;
            return Ok((status, body.to_bytes().into()));
        }
    }

    /// All pages of a list as one reply, holding only the fields that qlens uses.
    pub(super) async fn list(&self, file: &str, path: &str) -> Result<(Reply, Listing), Error> {
        let mut all = Listing::default();
        let mut page_path =
            if path.contains('?') { path.to_owned() } else { format!("{path}?limit={PAGE_SIZE}") };
        for _ in 0..MOST_PAGES {
            let mut reply = self.get(file, &page_path).await;
            reply.request = vec!["GET".into(), path.into()];
            if reply.status == Some(410) && page_path != path {
                // The token expired between pages. A list that is not paged cannot expire.
                (all, page_path) = (Listing::default(), path.to_owned());
                continue;
            }
            if !reply.succeeded() {
                return Ok((reply, Listing::default()));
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
            page_path = format!("{path}?limit={PAGE_SIZE}&continue={token}");
        }
        let limit = format!("{} pages of {PAGE_SIZE}", words::grouped(MOST_PAGES as u64));
        Err(Error::unreadable(file, format!("the list goes on past the limit of {limit}")))
    }
}

/// As kubectl does, and kube does not, this passes over files that do not exist.
fn default_kubeconfig() -> Result<Kubeconfig, KubeconfigError> {
    let paths = match std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
        Some(paths) => std::env::split_paths(&paths).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    let mut present = paths.iter().filter(|path| path.exists());
    present.try_fold(Kubeconfig::default(), |merged, path| merged.merge(Kubeconfig::read_from(path)?))
}

async fn configuration(settings: &Settings) -> Result<Option<(String, kube::Config)>, Error> {
    let is_named = settings.kubeconfig.is_some() || settings.context.is_some();
    let in_cluster = || kube::Config::incluster().ok().map(|config| ("in-cluster".to_owned(), config));
    let kubeconfig = match settings.kubeconfig.as_ref().map_or_else(default_kubeconfig, Kubeconfig::read_from)
    {
        Ok(kubeconfig) => kubeconfig,
        // The parser quotes the lines around a fault, and those hold tokens.
        Err(KubeconfigError::Parse(_)) => {
            return Err(Error::Usage(
                "the kubeconfig is not valid; `kubectl config view` shows where".into(),
            ));
        }
        Err(cause) => return Err(Error::Usage(cause.to_string())),
    };
    let current = kubeconfig.current_context.clone().filter(|name| !name.is_empty());
    let Some(context) = settings.context.clone().or(current) else {
        return Ok(if is_named { None } else { in_cluster() });
    };
    let names: Vec<&str> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
    if !names.contains(&context.as_str()) {
        let known = if names.is_empty() { "none".into() } else { words::list(&names, 8) };
        return Err(Error::Usage(format!("the kubeconfig has no context {context:?}; it has {known}")));
    }
    let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
    let config = config.map_err(|cause| Error::Usage(format!("context {context}: {cause}")))?;
    Ok(Some((context, config)))
}

/// The innermost cause. kube's text for a failed credential plugin holds its environment and its
/// output, so that is never passed on.
fn describe(error: &kube::Error) -> String {
    use kube::client::AuthError;
    // Its text for this quotes the proxy's URL, password included.
    if matches!(
        error,
        kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. }
    ) {
        return "the proxy's URL must begin with http://, https:// or socks5://".into();
    }
    let mut cause: &(dyn std::error::Error + 'static) = error;
    loop {
        match (cause.downcast_ref::<AuthError>(), cause.source()) {
            (Some(AuthError::AuthExecStart(cause)), _) => {
                return format!("the kubeconfig's credential plugin cannot be run: {cause}");
            }
            (Some(AuthError::AuthExecRun { out, .. }), _) => {
                return format!("the kubeconfig's credential plugin failed ({}); log in again", out.status);
            }
            (Some(_), _) => {
                return "the kubeconfig's credentials cannot be used; try them with kubectl".into();
            }
            (None, Some(inner)) => cause = inner,
            (None, None) => return cause.to_string(),
        }
    }
}
