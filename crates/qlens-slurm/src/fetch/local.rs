//! Slurm's commands on this machine, run side by side so that they see nearly one instant.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use qlens_http::RequestLog;
use qlens_model::{Body, Error, Reply};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::{Instant, timeout_at};

use super::{FIXED_VARIABLES, SlurmCommand, UNSET_PREFIXES};

/// As a shell reports a command that it cannot start.
const NOT_FOUND: i32 = 127;
const CHUNK_BYTES: u64 = 1 << 20;
const LONG_QUEUE_BYTES: usize = 15 << 20;

pub(super) struct Local {
    env: BTreeMap<String, String>,
    timeout: Duration,
    deadline: Instant,
}

impl Local {
    pub(super) fn new(env: &BTreeMap<String, String>, timeout: Duration) -> Self {
        Self { env: env.clone(), timeout, deadline: Instant::now() + timeout }
    }

    fn command(&self, request: &SlurmCommand) -> Command {
        let mut command = Command::new(&request.arguments[0]);
        for (name, _) in std::env::vars_os() {
            if UNSET_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.args(&request.arguments[1..]).envs(&self.env).envs(FIXED_VARIABLES);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    pub(super) fn renew(&mut self) {
        self.deadline = Instant::now() + self.timeout;
    }

    pub(super) async fn run(&mut self, requests: &[SlurmCommand]) -> Result<Vec<Reply>, Error> {
        let held = Arc::default();
        let start = |request: &SlurmCommand| {
            let log = RequestLog::command(request.line());
            tokio::spawn(timeout_at(self.deadline, output(self.command(request), Arc::clone(&held), log)))
        };
        let running: Vec<_> = requests.iter().map(start).collect();
        let mut replies = Vec::new();
        for (request, task) in requests.iter().zip(running) {
            replies.push(match task.await.map_err(|cause| Error::Unavailable(cause.to_string()))? {
                Ok(Ok((status, stdout, stderr))) => {
                    request.reply(status, stdout, &String::from_utf8_lossy(&stderr))
                }
                Ok(Err(cause)) if cause.kind() == io::ErrorKind::NotFound => {
                    request.reply(NOT_FOUND, Vec::new(), &format!("{} is not on PATH", request.arguments[0]))
                }
                Ok(Err(cause)) => request.reply(NOT_FOUND, Vec::new(), &cause.to_string()),
                Err(_) => request.timed_out(self.timeout),
            });
        }
        Ok(replies)
    }
}

async fn output(
    mut command: Command,
    held: Arc<AtomicU64>,
    mut log: RequestLog,
) -> io::Result<(i32, Vec<u8>, Vec<u8>)> {
    let mut child = command.spawn()?;
    let (stdout, stderr) =
        tokio::try_join!(drain(child.stdout.take(), &held), drain(child.stderr.take(), &held))?;
    let status = child.wait().await?;
    let code = status.code().ok_or_else(|| io::Error::other(format!("ended by {status}")))?;
    log.status(code);
    log.size(stdout.len());
    Ok((code, stdout, stderr))
}

/// `held` counts the bytes of all the pipes that are read side by side, which share one limit.
pub(super) async fn drain(pipe: Option<impl AsyncRead + Unpin>, held: &AtomicU64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let Some(mut pipe) = pipe else { return Ok(bytes) };
    loop {
        let count = (&mut pipe).take(CHUNK_BYTES).read_to_end(&mut bytes).await? as u64;
        if count == 0 {
            return Ok(bytes);
        }
        // A long queue would otherwise be copied at each doubling.
        bytes.reserve(if bytes.len() as u64 == CHUNK_BYTES { LONG_QUEUE_BYTES } else { 0 });
        if held.fetch_add(count, Ordering::Relaxed) + count > Body::MAX_BYTES {
            // What is dropped here is room for the other commands again.
            held.fetch_sub(bytes.len() as u64, Ordering::Relaxed);
            return Err(too_much());
        }
    }
}

pub(super) fn too_much() -> io::Error {
    io::Error::other(format!("it printed more than the limit of {} MiB", Body::MAX_BYTES >> 20))
}
