//! Who is asking: the kernel, a trusted proxy or a scheduler says so, and never the asker alone.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, HeaderName};
use qlens_model::{Audience, Clearance, Error, Person};
use tokio::sync::Semaphore;

use crate::locked;

/// A right that is taken away holds for no longer.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const MOST_REMEMBERED: usize = 4096;
const MOST_LOOK_UPS_AT_ONCE: usize = 8;

/// The other end of a connection.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Remote {
    Address(IpAddr),
    /// Through the Unix socket, by user id.
    Account(u32),
}

#[derive(Debug, Clone, Default)]
pub(crate) enum Caller {
    #[default]
    Unknown,
    /// They bear the server's own token.
    Operator,
    /// Who they are in sources of this kind.
    Known { kind: &'static str, person: Person },
    /// Sources of this kind would show them everything.
    Cleared { kind: &'static str },
}

impl Caller {
    /// `None` if they may see all of such a source.
    pub(crate) fn audience_in(&self, source_kind: &str) -> Option<Audience> {
        match self {
            Self::Operator => None,
            Self::Cleared { kind } if *kind == source_kind => None,
            Self::Known { kind, person } if *kind == source_kind => Some(Audience::Member(person.clone())),
            _ => Some(Audience::Visitor),
        }
    }
}

/// A proxy that has logged the caller in, and names them in a header.
pub struct Proxy {
    pub header: HeaderName,
    /// Its addresses, or the accounts under which it connects to the Unix socket.
    pub peers: Vec<String>,
}

/// Finds an account by its user id or its name.
type AccountFinder = Arc<dyn Fn(&str) -> Option<Person> + Send + Sync>;
/// As [`qlens_model::Source::clearance`].
type TokenChecker = Arc<dyn Fn(&str, Option<&str>) -> Result<Clearance, Error> + Send + Sync>;

pub struct Logins {
    /// The kind of source whose users are this machine's accounts.
    pub kind: &'static str,
    pub find: AccountFinder,
    pub proxy: Option<Proxy>,
}

pub struct Tokens {
    /// The kind of source that checks them.
    pub kind: &'static str,
    pub check: TokenChecker,
}

pub(crate) struct Identifier {
    logins: Logins,
    pub tokens: Option<Tokens>,
    accounts: Remembered<String, Option<Person>>,
    clearances: Remembered<(String, Option<String>), Clearance>,
}

impl Identifier {
    pub(crate) fn new(logins: Logins, tokens: Option<Tokens>) -> Self {
        Self { logins, tokens, accounts: Remembered::new(), clearances: Remembered::new() }
    }

    async fn account(&self, id_or_name: String) -> Option<Person> {
        let find = Arc::clone(&self.logins.find);
        self.accounts.get(id_or_name, move |id_or_name| Ok(find(id_or_name))).await.ok()?
    }

    /// Whom the socket or the proxy names. A proxy that names no one does not pass for the caller itself.
    pub(crate) async fn login(&self, remote: Remote, headers: &HeaderMap) -> Option<Caller> {
        let own = if let Remote::Account(id) = remote { self.account(id.to_string()).await } else { None };
        let is_remote = |peer: &String| match remote {
            Remote::Address(address) => peer.parse() == Ok(address.to_canonical()),
            Remote::Account(_) => own.as_ref().is_some_and(|own| own.name == *peer),
        };
        let person = match self.logins.proxy.as_ref().filter(|proxy| proxy.peers.iter().any(is_remote)) {
            Some(proxy) => {
                // A second value is the asker's own, which the proxy has passed on.
                let [value] = Vec::from_iter(headers.get_all(&proxy.header))[..] else { return None };
                let name = value.to_str().ok().map(str::trim).filter(|name| !name.is_empty())?.to_owned();
                let account = self.account(name.clone()).await.filter(|account| account.name == name);
                account.unwrap_or(Person { name, groups: None })
            }
            None => own?,
        };
        Some(Caller::Known { kind: self.logins.kind, person })
    }

    /// `None` if tokens are not checked, or this one is not valid. `query` may claim a name, as `me`.
    pub(crate) async fn holder(&self, token: &str, query: &str) -> Result<Option<Caller>, Error> {
        let Some(Tokens { kind, check }) = &self.tokens else { return Ok(None) };
        let claims = form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "me");
        let own = |text: &str| match text.split_once(':') {
            Some((its_kind, name)) => (its_kind == *kind).then(|| name.to_owned()),
            None => Some(text.to_owned()),
        };
        let claimed = claims.filter_map(|(_, text)| own(&text)).filter(|name| !name.is_empty()).last();
        let (check, key) = (Arc::clone(check), (token.to_owned(), claimed.clone()));
        Ok(match self.clearances.get(key, move |(token, claimed)| check(token, claimed.as_deref())).await? {
            Clearance::Invalid => None,
            Clearance::Unnamed => Some(Caller::Unknown),
            Clearance::Own(name) => Some(Caller::Known { kind, person: Person { name, groups: None } }),
            Clearance::All => Some(Caller::Cleared { kind }),
            Clearance::Denied => {
                let name = claimed.unwrap_or_default();
                return Err(Error::Unauthorized(format!("your token may not list the jobs of {name:?}")));
            }
        })
    }
}

/// The latest answers of a slow look-up.
struct Remembered<Key, Answer> {
    answers: Mutex<HashMap<Key, (Instant, Answer)>>,
    turns: Semaphore,
}

impl<Key: Hash + Eq + Clone + Send + 'static, Answer: Clone + Send + 'static> Remembered<Key, Answer> {
    fn new() -> Self {
        Self { answers: Mutex::default(), turns: Semaphore::new(MOST_LOOK_UPS_AT_ONCE) }
    }

    async fn get(
        &self,
        key: Key,
        look_up: impl FnOnce(&Key) -> Result<Answer, Error> + Send + 'static,
    ) -> Result<Answer, Error> {
        if let Some((_, answer)) =
            locked(&self.answers).get(&key).filter(|(at, _)| at.elapsed() < REMEMBERED_FOR)
        {
            return Ok(answer.clone());
        }
        let (_turn, asked) = (self.turns.acquire().await, key.clone());
        let answer = tokio::task::spawn_blocking(move || look_up(&asked)).await;
        let answer = answer.map_err(|cause| Error::Unavailable(cause.to_string()))??;
        let mut answers = locked(&self.answers);
        if answers.len() >= MOST_REMEMBERED {
            answers.clear();
        }
        answers.insert(key, (Instant::now(), answer.clone()));
        Ok(answer)
    }
}
