//! Choosing the running servers to ask.

use std::path::PathBuf;

use qlens_model::Error;
use qlens_server::{ClientSettings, ServerClient};

use crate::cli::{Cli, Command, is_kubectl_plugin};
use crate::config::ConfigFile;
use crate::schedulers::{KIND_WITH_LOGINS, KIND_WITH_TOKENS};

/// A server must have given up on another well before its own askers give up on it.
const PEER_TIMEOUT_S: u64 = 8;

const SITE_SOCKET: &str = "/run/qlens/qlens.sock";

/// The server on this machine's socket, or why it cannot answer. `None` if there is none, or the user has named
/// sources or a history of their own, or the command needs a scheduler's own replies.
pub(crate) fn of_site(cli: &Cli, config: &ConfigFile) -> Option<Result<ServerClient, String>> {
    use Command::{Fit, Report, Top, Wait};
    let only_asks = matches!(cli.command, None | Some(Report(_) | Fit(_) | Wait(_) | Top(_)));
    let is_own = cli.sources.names_any() || cli.reading.history.is_some() || config.has_own_sources();
    let path = std::env::var_os("QLENS_SOCKET").map_or(SITE_SOCKET.into(), PathBuf::from);
    (only_asks && !is_own && !is_kubectl_plugin() && path.exists()).then_some(())?;
    let url = format!("{}{}", ServerClient::UNIX, path.display());
    let settings = ClientSettings { url, timeout_s: cli.reading.source_timeout, ..ClientSettings::default() };
    let server = ServerClient::new(None, settings).map_err(|error| error.to_string());
    Some(server.and_then(|server| server.check().map(|()| server)))
}

/// `uses_config` is false where flags name the sources.
pub(crate) fn choose(cli: &Cli, config: &ConfigFile, uses_config: bool) -> Result<Vec<ServerClient>, Error> {
    let is_serving = matches!(cli.command, Some(Command::Serve(_)));
    let flagged = cli.sources.server.iter().map(|url| {
        let same = config.servers.values().find(|server| server.url == *url).cloned();
        (None, same.unwrap_or(ClientSettings { url: url.clone(), ..ClientSettings::default() }))
    });
    let configured = config
        .servers
        .iter()
        .filter(|_| uses_config)
        .map(|(name, server)| (Some(name.as_str()), server.clone()));
    let client = |(name, mut settings): (Option<&str>, ClientSettings)| {
        settings.timeout_s =
            cli.reading.source_timeout.or(settings.timeout_s).or(is_serving.then_some(PEER_TIMEOUT_S));
        if let Ok(login) = std::env::var("USER").or_else(|_| std::env::var("LOGNAME")) {
            settings.me.entry(KIND_WITH_LOGINS.into()).or_insert(login);
        }
        settings
            .me
            .extend(cli.sources.namespace.clone().map(|namespace| (KIND_WITH_TOKENS.into(), namespace)));
        ServerClient::new(name, settings)
    };
    flagged.chain(configured).map(client).collect()
}
