//! `qlens serve`: the flags, and what they allow.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use qlens_model::{Error, Person, Token};
use qlens_server::{ApiServer, Guard, Logins, PolledSource, Proxy, Sockets, Tls, Tokens};

use super::poller::{PollPolicy, Poller, Privacy};
use super::{Invocation, fit};
use crate::cli::ServeArgs;
use crate::output::say;
use crate::schedulers::{KIND_WITH_LOGINS, KIND_WITH_TOKENS};
use crate::sources::Input;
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

/// Through `id`, since a static build cannot load the modules that reach LDAP.
fn account(id_or_name: &str) -> Option<Person> {
    let id = |flag| {
        let output = Command::new("id").args([flag, "--", id_or_name]).output().ok();
        String::from_utf8(output.filter(|output| output.status.success())?.stdout).ok()
    };
    let groups = id("-znG").map(|names| names.split_terminator('\0').map(Into::into).collect());
    Some(Person { name: id("-nu")?.trim().into(), groups })
}

fn token_checker(inputs: &[Input]) -> Result<Tokens, Error> {
    let clusters = inputs.iter().filter(|input| input.is_live() && input.source.kind() == KIND_WITH_TOKENS);
    let [cluster] = Vec::from_iter(clusters)[..] else {
        return Err(Error::Usage("--kubernetes-tokens takes exactly one live Kueue source".into()));
    };
    let source = Arc::clone(&cluster.source);
    source.checks_tokens()?;
    Ok(Tokens {
        kind: KIND_WITH_TOKENS,
        check: Arc::new(move |token, claimed| source.clearance(token, claimed)),
    })
}

fn guard(args: &ServeArgs, inputs: &[Input]) -> Result<Guard, Error> {
    let token = token(args)?;
    // Or an empty variable, as from a secret that was not mounted, would leave the server open.
    if token.is_none() && !args.public && std::env::var_os("QLENS_TOKEN").is_some() {
        return Err(Error::Usage("QLENS_TOKEN is set, but empty".into()));
    }
    let proxy = args.proxy_header.clone().map(|header| Proxy { header, peers: args.proxy_peer.clone() });
    let tokens = args.kubernetes_tokens.then(|| token_checker(inputs)).transpose()?;
    let knows_callers = token.is_some() || proxy.is_some() || tokens.is_some();
    if !args.listen.ip().is_loopback() && !knows_callers && !args.public {
        let remedy =
            "give --token-file FILE, --proxy-header or --kubernetes-tokens, or --public to answer anyone";
        return Err(Error::Usage(format!("others can reach {}; {remedy}", args.listen)));
    }
    let logins = Logins { kind: KIND_WITH_LOGINS, find: Arc::new(account), proxy };
    Ok(Guard {
        is_open: args.public || !knows_callers,
        token,
        hosts: args.allow_host.clone(),
        logins,
        tokens,
    })
}

/// Anyone may connect. The file outlasts the server, so that clients can say that it is down.
fn unix_socket(path: &Path) -> std::io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err() {
        fs::remove_file(path)?;
    }
    let socket = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(socket)
}

fn sockets(args: &ServeArgs) -> Result<Sockets> {
    let tls = args
        .tls_cert
        .as_ref()
        .zip(args.tls_key.as_ref())
        .map(|(cert, key)| Tls::new(cert, key))
        .transpose()?;
    let tcp = TcpListener::bind(args.listen).with_context(|| format!("cannot listen on {}", args.listen))?;
    let unix =
        |path: &Path| unix_socket(path).with_context(|| format!("cannot listen on {}", path.display()));
    let unix = args.socket.as_deref().map(unix).transpose()?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    say("serving", &format!("{scheme}://{}{}", tcp.local_addr()?, args.base_path));
    Ok(Sockets { tcp, tls, unix, base_path: args.base_path.clone() })
}

pub(super) fn run(invocation: Invocation, args: &ServeArgs) -> Result<Outcome> {
    let Invocation { cli, config, sources, .. } = invocation;
    let guard = guard(args, &sources.inputs)?;
    let has_token = guard.token.is_some();
    let is_named = |name: &&String| config.sources.contains_key(*name);
    if let Some(unknown) = config.serve.intervals_s.keys().find(|name| !is_named(name)) {
        bail!(Error::Usage(format!("serve.intervals_s names {unknown:?}, which is not a source")));
    }
    let inboxes = sources.inputs.iter().filter(|input| input.is_live()).map(|input| input.source.inbox());
    let inboxes = inboxes.filter_map(Result::transpose).collect::<Result<_, _>>()?;
    let sockets = sockets(args)?;

    let history = history::path(cli, &config);
    let policy = PollPolicy {
        history: history.clone(),
        retention: config.history.retention(),
        has_token,
        privacy: match (args.show_private, args.show_own) {
            (true, _) => Privacy::ShowAll,
            (_, true) => Privacy::ShowOwn,
            _ => Privacy::Withhold,
        },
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
        shares_others: args.show_private,
        guard,
        classes: config.classes(),
        read_shape: Box::new(move |text| fit::read_submission(text, None, &plugin_options)),
        recall: Box::new(move |readings, needs| history::recall(recalled.as_ref(), readings, needs)),
        log: |text| say("source", text),
    };
    if !server.others.is_empty() && !has_token && !args.show_private {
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
    let served = server.run(sockets);
    children::end_all();
    served?;
    Ok(Outcome::Answered)
}
