//! `qlens serve`: the flags, and what they allow.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use qlens_model::{Error, Token};
use qlens_server::{Feed, Guard, Server};

use super::{Session, collect, fit};
use crate::feed::{Policy, Poller};
use crate::output::say;
use crate::{Outcome, history};

const SHORTEST_TOKEN: usize = 16;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Any address but loopback needs a token, or --public
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9466", value_parser = address)]
    listen: SocketAddr,
    /// Answer only requests that bear the token in this file [default: the one in QLENS_TOKEN, if any]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Answer anyone who can reach the address, with no token
    #[arg(long, conflicts_with = "token_file")]
    public: bool,
    /// With no token, also serve what only this account may see: Kueue, GitHub, Slurm under PrivateData
    #[arg(long)]
    show_private: bool,
    /// Replace the names of users, accounts and jobs
    #[arg(long)]
    hide_names: bool,
    /// A name that clients reach this server by, besides localhost and addresses
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Time between two polls of a source, unless the configuration gives it its own
    #[arg(long, value_name = "SPAN", default_value = "60s", value_parser = collect::interval)]
    interval: Duration,
}

/// `9466` and `:9466` are on loopback.
fn address(text: &str) -> Result<SocketAddr, String> {
    let whole = text
        .trim_start_matches(':')
        .parse::<u16>()
        .map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    whole
        .to_socket_addrs()
        .ok()
        .and_then(|mut found| found.next())
        .ok_or_else(|| "give an address and a port, such as 127.0.0.1:9466".into())
}

fn token(args: &Args) -> Result<Option<String>, Error> {
    let token = match &args.token_file {
        Some(path) => Some(Token::from_file(path)?),
        None if args.public => None,
        None => Token::from_variable("QLENS_TOKEN")?,
    };
    match token.as_ref().map(Token::expose) {
        Some(token) if token.len() < SHORTEST_TOKEN => Err(Error::Usage(format!(
            "a token has at least {SHORTEST_TOKEN} characters, as from `openssl rand -hex 16`"
        ))),
        token => Ok(token.map(str::to_owned)),
    }
}

pub(super) fn run(session: Session, args: &Args) -> Result<Outcome> {
    let Session { cli, config, sources, .. } = session;
    let token = token(args)?;
    // Or an empty variable, as from a secret that was not mounted, would leave the server open.
    if token.is_none() && !args.public && std::env::var_os("QLENS_TOKEN").is_some() {
        bail!(Error::Usage("QLENS_TOKEN is set, but empty".into()));
    }
    if !args.listen.ip().is_loopback() && token.is_none() && !args.public {
        bail!(Error::Usage(format!(
            "others can reach {}; give --token-file FILE, or --public to answer anyone",
            args.listen
        )));
    }
    let is_named = |name: &&String| config.sources.contains_key(*name);
    if let Some(unknown) = config.serve.intervals_s.keys().find(|name| !is_named(name)) {
        bail!(Error::Usage(format!("serve.intervals_s names {unknown:?}, which is not a source")));
    }
    let socket =
        TcpListener::bind(args.listen).with_context(|| format!("cannot listen on {}", args.listen))?;
    say("serving", &format!("http://{}", socket.local_addr()?));

    let history = history::path(cli, &config);
    let policy = Policy {
        history: history.clone(),
        retention: config.history.retention(),
        shows_private: token.is_some() || args.show_private,
        hides_names: args.hide_names,
    };
    let mut feeds: Vec<Feed> = Vec::new();
    for input in sources.inputs {
        let own = input.name.as_ref().and_then(|name| config.serve.intervals_s.get(name));
        let interval = own.map_or(args.interval, |seconds| Duration::from_secs(seconds.get().into()));
        let mut feed = Poller::feed(input, policy.clone(), interval);
        if feeds.iter().any(|other| other.name == feed.name) {
            feed.name = format!("{}-{}", feed.name, feeds.len() + 1);
        }
        feeds.push(feed);
    }
    // The history holds real names.
    let recalled = history.filter(|_| !args.hide_names);
    let server = Server {
        feeds,
        others: sources.servers,
        guard: Guard { token, hosts: args.allow_host.clone() },
        classes: config.classes(),
        read_shape: fit::read_shape,
        recall: Box::new(move |readings, needs| history::recall(recalled.as_ref(), readings, needs)),
        log: |text| say("source", text),
    };
    if !server.others.is_empty() && !policy.shows_private {
        bail!(Error::Usage(
            "passing on another server's answers takes a token or --show-private, since they may be private"
                .into()
        ));
    }
    if !server.others.is_empty() && args.hide_names {
        bail!(Error::Usage(
            "--hide-names cannot hide those in another server's answers; set it on that server".into()
        ));
    }
    server.run(socket)?;
    Ok(Outcome::Answered)
}
