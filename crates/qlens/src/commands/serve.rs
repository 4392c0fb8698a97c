//! `qlens serve`: the flags, and what they allow.

use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use qlens_model::{Error, Token};
use qlens_server::{ApiServer, Guard, PolledSource};

use super::poller::{PollPolicy, Poller};
use super::{Invocation, fit};
use crate::cli::ServeArgs;
use crate::output::say;
use crate::{Outcome, children, history};

const SHORTEST_TOKEN: usize = 16;

fn token(args: &ServeArgs) -> Result<Option<String>, Error> {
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

pub(super) fn run(invocation: Invocation, args: &ServeArgs) -> Result<Outcome> {
    let Invocation { cli, config, sources, .. } = invocation;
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
    let inboxes = sources.inputs.iter().filter(|input| input.is_live()).map(|input| input.source.inbox());
    let inboxes = inboxes.filter_map(Result::transpose).collect::<Result<_, _>>()?;
    let socket =
        TcpListener::bind(args.listen).with_context(|| format!("cannot listen on {}", args.listen))?;
    say("serving", &format!("http://{}", socket.local_addr()?));

    let history = history::path(cli, &config);
    let policy = PollPolicy {
        history: history.clone(),
        retention: config.history.retention(),
        shows_private: token.is_some() || args.show_private,
        hides_names: args.hide_names,
    };
    let mut polled_sources: Vec<PolledSource> = Vec::new();
    for input in sources.inputs {
        let own = input.name.as_ref().and_then(|name| config.serve.intervals_s.get(name));
        let interval = own.map_or(args.interval, |seconds| Duration::from_secs(seconds.get().into()));
        let mut polled = Poller::source(input, policy.clone(), interval);
        if polled_sources.iter().any(|other| other.name == polled.name) {
            polled.name = format!("{}-{}", polled.name, polled_sources.len() + 1);
        }
        polled_sources.push(polled);
    }
    // The history holds real names.
    let recalled = history.filter(|_| !args.hide_names);
    let plugin_options = config.fit.plugin_options.clone();
    let server = ApiServer {
        sources: polled_sources,
        others: sources.servers,
        inboxes,
        guard: Guard { token, hosts: args.allow_host.clone() },
        classes: config.classes(),
        read_shape: Box::new(move |text| fit::read_submission(text, None, &plugin_options)),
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
    let served = server.run(socket);
    children::end_all();
    served?;
    Ok(Outcome::Answered)
}
