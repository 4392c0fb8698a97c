//! Accepting connections. `axum::serve` cannot bound the size of headers or the time that they take.

use std::io;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::signal::unix::{SignalKind, signal};
use tokio_io_timeout::TimeoutWriter;

const HEADER_TIME: Duration = Duration::from_secs(10);
/// For a client that has stopped reading its reply.
const STALL_TIME: Duration = Duration::from_secs(30);
const LARGEST_HEAD: usize = 32 << 10;
/// Longer than any answer may take, and shorter than the 30 s that Kubernetes allows.
const PARTING_TIME: Duration = Duration::from_secs(25);
/// Accepting fails while the process is out of file descriptors, which passes.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// `start` is called once signals are caught, so that none can leave what it starts behind.
pub(crate) fn serve(socket: std::net::TcpListener, start: impl FnOnce() -> Router) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(accept(socket, start));
    runtime.shutdown_background();
    served
}

async fn accept(socket: std::net::TcpListener, start: impl FnOnce() -> Router) -> io::Result<()> {
    let socket = tokio::net::TcpListener::from_std(socket)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let router = start();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(LARGEST_HEAD);
    let connections = GracefulShutdown::new();
    loop {
        tokio::select! {
            accepted = socket.accept() => match accepted {
                Ok((stream, _)) => {
                    let mut stream = TimeoutWriter::new(stream);
                    stream.set_timeout(Some(STALL_TIME));
                    let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router.clone()));
                    tokio::spawn(connections.watch(connection));
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    drop(socket);
    tokio::select! {
        _ = tokio::time::timeout(PARTING_TIME, connections.shutdown()) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}
