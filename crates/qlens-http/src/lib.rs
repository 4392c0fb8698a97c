//! How every HTTP client of qlens is set up, so that a token goes only where it is meant to, and how
//! requests are logged.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod log;

use std::error::Error;
use std::net::IpAddr;

use reqwest::Url;
use reqwest::blocking::ClientBuilder;
use reqwest::redirect::Policy;

pub use log::{LOG_TARGET, RequestLog};

/// For a client that talks only to `url`.
pub fn confine(builder: ClientBuilder, url: &Url) -> ClientBuilder {
    choose_cryptography();
    // A redirect could carry a token to another host, or turn a POST into a GET that seems to succeed.
    let builder = builder.user_agent(concat!("qlens/", env!("CARGO_PKG_VERSION"))).redirect(Policy::none());
    // The system's certificates are slow to load, and a small container has none.
    let builder = if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) };
    // A proxy would read the token, and then ask its own loopback.
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// Must come before any TLS connection.
pub fn choose_cryptography() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let provider = rustls::crypto::ring::default_provider();
    let _already_installed = provider.clone().install_default();
    provider.into()
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// The outer layers of an error only say that a request failed.
pub fn root_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
