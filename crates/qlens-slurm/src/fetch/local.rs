//! Slurm's commands on this machine, run side by side so that they see nearly one instant.

use std::collections::BTreeMap;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use qlens_model::{Body, Error, Reply};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::{Instant, timeout_at};

use super::{FIXED_VARIABLES, Request, Shell, UNSET_PREFIXES};

/// As a shell reports a command that it cannot start.
const NOT_FOUND: i32 = 127;

pub(super) struct Local {
    env: BTreeMap<String, String>,
    timeout: Duration,
    deadline: Instant,
}

impl Local {
    pub(super) fn new(env: &BTreeMap<String, String>, timeout: Duration) -> Self {
        Self { env: env.clone(), timeout, deadline: Instant::now() + timeout }
    }

    fn command(&self, request: &Request) -> Command {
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
}

impl Shell for Local {
    fn renew(&mut self) {
        self.deadline = Instant::now() + self.timeout;
    }

    async fn run(&mut self, requests: &[Request]) -> Result<Vec<Reply>, Error> {
        let start = |request| tokio::spawn(timeout_at(self.deadline, output(self.command(request))));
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

async fn output(mut command: Command) -> io::Result<(i32, Vec<u8>, Vec<u8>)> {
    let mut child = command.spawn()?;
    let (stdout, stderr) = tokio::try_join!(drain(child.stdout.take()), drain(child.stderr.take()))?;
    let status = child.wait().await?;
    let code = status.code().ok_or_else(|| io::Error::other(format!("ended by {status}")))?;
    Ok((code, stdout, stderr))
}

pub(super) async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(Body::MAX_BYTES + 1).read_to_end(&mut bytes).await? as u64 > Body::MAX_BYTES
    {
        return Err(io::Error::other(format!("it printed more than {} MiB", Body::MAX_BYTES >> 20)));
    }
    Ok(bytes)
}
