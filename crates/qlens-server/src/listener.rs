//! Accepting connections. `axum::serve` cannot bound the size of headers or the time that they take.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Redirect};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Request, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use qlens_model::Error;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use crate::callers::Remote;

const HEADER_TIME: Duration = Duration::from_secs(10);
/// For a client that has stopped reading its reply.
const STALL_TIME: Duration = Duration::from_secs(30);
const LARGEST_HEAD: usize = 32 << 10;
/// Longer than any answer may take, and shorter than the 30 s that Kubernetes allows.
const PARTING_TIME: Duration = Duration::from_secs(25);
/// Accepting fails while the process is out of file descriptors, which passes.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Where the server listens.
pub struct Sockets {
    pub tcp: std::net::TcpListener,
    /// For those of `tcp`.
    pub tls: Option<Tls>,
    pub unix: Option<std::os::unix::net::UnixListener>,
    /// What stands before each route, as `/qlens`; else empty.
    pub base_path: String,
}

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// Both are PEM, and the first may hold a chain.
    pub fn new(certificate: &Path, key: &Path) -> Result<Self, Error> {
        let bad = |path: &Path, cause: &dyn Display| Error::Usage(format!("{}: {cause}", path.display()));
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
        let chain = chain.map_err(|cause| bad(certificate, &cause))?;
        // The parser's own message can quote the file.
        let private = PrivateKeyDer::from_pem_file(key)
            .map_err(|_| bad(key, &"no private key in PEM can be read from it"))?;
        let config = rustls::ServerConfig::builder_with_provider(qlens_http::choose_cryptography())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private));
        Ok(Self(Arc::new(config.map_err(|cause| bad(certificate, &cause))?).into()))
    }
}

/// `start` is called once signals are caught, so that none can leave what it starts behind.
pub(crate) fn serve(sockets: Sockets, start: impl FnOnce() -> Router) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(accept(sockets, start));
    runtime.shutdown_background();
    served
}

/// All that one connection needs.
struct Connection {
    router: Router,
    base_path: Arc<str>,
    watcher: Watcher,
}

impl Connection {
    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Send + 'static, remote: Remote) {
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(STALL_TIME));
        let routes = TowerToHyperService::new(self.router);
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(remote);
            let reply = strip(&self.base_path, request.uri_mut()).map(|()| routes.call(request));
            async {
                match reply {
                    Ok(reply) => reply.await,
                    Err(redirect) => Ok(redirect.into_response()),
                }
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(LARGEST_HEAD);
        let _told_to_the_client =
            self.watcher.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service)).await;
    }
}

/// A path without the base stays as it is, for probes and for proxies that strip it. The page's links are relative,
/// so its address must end in a slash.
fn strip(base_path: &str, uri: &mut Uri) -> Result<(), Redirect> {
    match uri.path_and_query().and_then(|path| path.as_str().strip_prefix(base_path)) {
        Some("") => return Err(Redirect::permanent(&format!("{base_path}/"))),
        Some(rest) if rest.starts_with('/') => *uri = rest.parse().unwrap_or_default(),
        _ => {}
    }
    Ok(())
}

async fn accept(
    Sockets { tcp, tls, unix, base_path }: Sockets,
    start: impl FnOnce() -> Router,
) -> io::Result<()> {
    tcp.set_nonblocking(true)?;
    unix.iter().try_for_each(|unix| unix.set_nonblocking(true))?;
    let (tcp, unix) = (TcpListener::from_std(tcp)?, unix.map(UnixListener::from_std).transpose()?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (router, base_path, connections) = (start(), Arc::from(base_path), GracefulShutdown::new());
    let connection = || Connection {
        router: router.clone(),
        base_path: Arc::clone(&base_path),
        watcher: connections.watcher(),
    };
    loop {
        let accepted = tokio::select! {
            accepted = tcp.accept() => accepted.map(|(stream, address)| {
                let (connection, remote) = (connection(), Remote::Address(address.ip()));
                match tls.clone() {
                    None => tokio::spawn(connection.serve(stream, remote)),
                    Some(Tls(tls)) => tokio::spawn(async move {
                        if let Ok(Ok(stream)) = tokio::time::timeout(HEADER_TIME, tls.accept(stream)).await {
                            connection.serve(stream, remote).await;
                        }
                    }),
                }
            }),
            Some(accepted) = async { Some(unix.as_ref()?.accept().await) } => accepted.and_then(|(stream, _)| {
                let remote = Remote::Account(stream.peer_cred()?.uid());
                Ok(tokio::spawn(connection().serve(stream, remote)))
            }),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        };
        if accepted.is_err() {
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }
    drop((tcp, unix));
    tokio::select! {
        _ = tokio::time::timeout(PARTING_TIME, connections.shutdown()) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}
