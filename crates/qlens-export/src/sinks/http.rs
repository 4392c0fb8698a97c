//! POSTing to a receiver. Messages give only its origin, since a webhook's path is often its secret.

use std::io::{self, Read};
use std::time::Duration;

use qlens_http::root_cause;
use qlens_model::{Error, Token};
use reqwest::Url;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};

use super::options::Options;
use super::{Dialect, WriteError};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_REPLY_BYTES: u64 = 64 << 10;

pub(super) struct Endpoint {
    client: Client,
    url: Url,
    /// Set on each request, since one on the client would begin anew with each part of a reply.
    timeout: Duration,
    /// Whether an HTTP status is worth another try.
    may_pass: fn(u16) -> bool,
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) fn url(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::Usage("a receiver's URL begins with http:// or https:// and a host".into()))
}

pub(super) fn secret(value: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::from_str(value)
        .map_err(|_| Error::Usage("a token or header has a character that HTTP does not allow".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

pub(super) fn webhook(options: &mut Options, dialect: Dialect) -> Result<Endpoint, Error> {
    let address =
        options.text("url").ok_or_else(|| Error::Usage("the webhook sink needs -o url=URL".into()))?;
    // Anyone can read a command line, so only the drop-in takes a token there.
    let typed = (dialect == Dialect::Gcm).then(|| options.text("bearer_token")).flatten();
    let token = match (options.text("token_file"), typed) {
        (Some(path), _) => Some(Token::from_file(path.as_ref())?),
        (None, Some(typed)) => Some(Token::new(&typed, "bearer_token")?),
        (None, None) => Token::from_variable("QLENS_WEBHOOK_TOKEN")?,
    };
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    if let Some(token) = token {
        headers.insert(AUTHORIZATION, secret(&format!("Bearer {}", token.expose()))?);
    }
    let timeout = options.seconds("timeout")?.unwrap_or(WEBHOOK_TIMEOUT);
    let client = Client::builder()
        .default_headers(headers)
        .tls_danger_accept_invalid_certs(options.switch("verify_ssl")? == Some(false));
    Endpoint::new(url(&address)?, client, timeout, |status| matches!(status, 408 | 429 | 500..))
}

/// The body decides, since many receivers label a plain "OK" as HTML.
fn is_web_page(reply: &[u8]) -> bool {
    let text = String::from_utf8_lossy(reply).to_ascii_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    text.starts_with('<') && ["<!doctype html", "<html"].iter().any(|tag| text.contains(tag))
}

impl Endpoint {
    pub(super) fn new(
        url: Url,
        client: ClientBuilder,
        timeout: Duration,
        may_pass: fn(u16) -> bool,
    ) -> Result<Self, Error> {
        Ok(Self {
            client: qlens_http::confine(client, &url)
                .build()
                .map_err(|cause| Error::Usage(root_cause(&cause)))?,
            url,
            timeout,
            may_pass,
        })
    }

    pub(super) fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Sends a body that holds so many `records`, and gives the reply's, or why that was cut short.
    pub(super) fn post(&self, body: Vec<u8>, records: u64) -> Result<io::Result<Vec<u8>>, WriteError> {
        let response =
            self.client.post(self.url.clone()).timeout(self.timeout).body(body).send().map_err(|cause| {
                WriteError::Unreachable {
                    why: format!("no reply from {} ({})", self.origin(), root_cause(&cause.without_url())),
                    retry_after: None,
                }
            })?;
        let status = response.status();
        if status.is_success() {
            let mut reply = Vec::new();
            let read = response.take(MOST_REPLY_BYTES).read_to_end(&mut reply);
            if is_web_page(&reply) {
                let why = format!("{} answered with a web page, as a login proxy does", self.origin());
                return Err(WriteError::Refused { records, why });
            }
            return Ok(read.map(|_| reply));
        }
        let why = format!("{} answered {status}", self.origin());
        if !(self.may_pass)(status.as_u16()) {
            return Err(WriteError::Refused { records, why });
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(WriteError::Unreachable { why, retry_after: seconds.map(Duration::from_secs) })
    }
}
