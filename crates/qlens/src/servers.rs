//! Choosing the running servers to ask.

use qlens_model::Error;
use qlens_server::{ClientSettings, ServerClient};

use crate::cli::{Cli, Command};
use crate::config::ConfigFile;

/// A server must have given up on another well before its own askers give up on it.
const PEER_TIMEOUT_S: u64 = 8;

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
            settings.me.entry("slurm".into()).or_insert(login);
        }
        settings.me.extend(cli.sources.namespace.clone().map(|namespace| ("kueue".into(), namespace)));
        ServerClient::new(name, settings)
    };
    flagged.chain(configured).map(client).collect()
}
