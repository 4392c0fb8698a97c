//! Finding the context and its credentials, and telling of their faults without quoting them.

use std::io::IsTerminal;
use std::net::IpAddr;
use std::path::Path;

use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig, KubeconfigError};
use qlens_model::{Body, Error, Token, secret_file, words};

use crate::{Settings, objects};

const MOST_BYTES: u64 = 64 << 20;

fn kubeconfig(settings: &Settings) -> Result<Kubeconfig, Error> {
    let mut paths = match std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
        Some(paths) => std::env::split_paths(&paths).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    // As kubectl does, and kube does not, this passes over files that do not exist.
    paths.retain(|path| path.exists());
    let mut merged = Kubeconfig::default();
    for path in settings.kubeconfig.clone().map_or(paths, |only| vec![only]) {
        for mut document in documents_in(&path)? {
            resolve_paths(&mut document, path.parent().unwrap_or(&path));
            merged = merged.merge(document).map_err(|cause| Error::Usage(cause.to_string()))?;
        }
    }
    Ok(merged)
}

/// kube's own reader refuses a long run of comments, and a field that is left empty.
fn documents_in(path: &Path) -> Result<Vec<Kubeconfig>, Error> {
    let text = Body::File(path.to_owned()).text_within(MOST_BYTES);
    let text = text
        .map_err(|cause| Error::Usage(format!("cannot read the kubeconfig {}: {cause}", path.display())))?;
    let options = serde_saphyr::options! { emit_comments: false };
    let as_written = serde_saphyr::from_multiple_with_options(&text, options).ok();
    let without_empty_fields = || {
        let values = objects::values_in(&text).ok()?.into_iter();
        values.map(|value| serde_json::from_value(value).ok()).collect()
    };
    // The parser quotes the lines around a fault, and those hold tokens.
    (as_written.or_else(without_empty_fields))
        .ok_or_else(|| Error::Usage("the kubeconfig is not valid; `kubectl config view` shows where".into()))
}

/// A relative path is from the file's folder. A bare command is looked for on `PATH`.
fn resolve_paths(kubeconfig: &mut Kubeconfig, folder: &Path) {
    let clusters = kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let users = kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut());
    let of_users = users.flat_map(|user| {
        let command =
            user.exec.as_mut().and_then(|exec| exec.command.as_mut()).filter(|name| name.contains('/'));
        [user.client_certificate.as_mut(), user.client_key.as_mut(), user.token_file.as_mut(), command]
    });
    for path in clusters.map(|cluster| cluster.certificate_authority.as_mut()).chain(of_users).flatten() {
        *path = folder.join(&*path).to_string_lossy().into_owned();
    }
}

/// Whether there is a cluster to ask, which takes no request to tell.
pub(crate) fn has_context(settings: &Settings) -> bool {
    kubeconfig(settings)
        .is_ok_and(|kubeconfig| kubeconfig.current_context.is_some_and(|name| !name.is_empty()))
        || kube::Config::incluster().is_ok()
}

pub(super) async fn configuration(settings: &Settings) -> Result<Option<(String, kube::Config)>, Error> {
    let is_named = settings.kubeconfig.is_some() || settings.context.is_some();
    let in_cluster = || kube::Config::incluster().ok().map(|config| ("in-cluster".to_owned(), config));
    let kubeconfig = kubeconfig(settings)?;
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
    let own_proxies: Vec<String> =
        kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref()?.proxy_url.clone()).collect();
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
    let mut config = config.map_err(|cause| match cause {
        KubeconfigError::ParseNoProxy(_) => {
            Error::Usage("NO_PROXY cannot be read; look for a stray comma".into())
        }
        cause => Error::Usage(format!("context {context}: {cause}")),
    })?;
    follow_kubectl(&mut config, &own_proxies)?;
    if let Some(plugin) = &mut config.auth_info.exec
        && (settings.is_unattended || !std::io::stdin().is_terminal())
    {
        plugin.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    Ok(Some((context, config)))
}

/// kube differs in three ways: it keeps a token file's line end, sends loopback through the
/// environment's proxy, and wants that proxy's scheme.
fn follow_kubectl(config: &mut kube::Config, own_proxies: &[String]) -> Result<(), Error> {
    if let Some(file) = config.auth_info.token_file.take() {
        match secret_file("the kubeconfig's tokenFile", file.as_ref()) {
            Ok(text) => config.auth_info.token = Some(Token::new(&text, &file)?.expose().into()),
            Err(unread) if config.auth_info.token.is_none() => return Err(unread),
            Err(_) => {}
        }
    }
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let is_own = |proxy: &http::Uri| {
        own_proxies.iter().any(|own| own.parse().is_ok_and(|own: http::Uri| own == *proxy))
    };
    let with_scheme = |proxy: http::Uri| match proxy.scheme() {
        Some(_) => proxy,
        None => format!("http://{proxy}").parse().unwrap_or(proxy),
    };
    config.proxy_url = config.proxy_url.take().filter(|proxy| !is_loopback || is_own(proxy)).map(with_scheme);
    Ok(())
}

/// The innermost cause. kube's text for a failed credential plugin holds its environment and its
/// output, so that is never passed on.
pub(super) fn describe(error: &kube::Error) -> String {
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
