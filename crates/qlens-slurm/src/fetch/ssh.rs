//! Slurm's commands on another machine: one `ssh` connection, feeding a plain shell.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::Stdio;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use qlens_http::RequestLog;
use qlens_model::words::shell_word;
use qlens_model::{Body, Error, Reply};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use super::{FIXED_VARIABLES, SlurmCommand, UNSET_PREFIXES, local, requests};
use crate::Settings;

/// Quoted so that any login shell passes it on. Some sites put Slurm on `PATH` only at login.
const REMOTE_SHELL: &str =
    "sh -c 'command -v squeue >/dev/null || { command -v bash >/dev/null && exec bash -l -s; }; exec sh -s'";
/// Time for a person to type a password or a one-time code.
const PROMPT_TIME: Duration = Duration::from_secs(120);

pub(super) struct Connection {
    host: String,
    /// Held so that `ssh` ends with the session.
    _child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    complaints: JoinHandle<io::Result<Vec<u8>>>,
    /// Begins the line that ends each part of the output.
    mark: String,
    timeout: Duration,
    deadline: Instant,
}

impl Connection {
    pub(super) async fn open(host: &str, settings: &Settings) -> Result<Self, Error> {
        let (env, limit) = (&settings.env, super::timeout(settings));
        let unavailable =
            |cause: &dyn ToString| Error::Unavailable(format!("cannot run ssh: {}", cause.to_string()));
        let mut command = Command::new("ssh");
        command.args(["-o", "BatchMode=yes"].iter().filter(|_| settings.is_unattended));
        command.args(["-T", "--", host, REMOTE_SHELL]).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut log = RequestLog::command(format!("ssh {host}"));
        let mut child = command.spawn().map_err(|cause| unavailable(&cause))?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).ok_or_else(|| unavailable(&"no pipes"))?;
        let stderr = child.stderr.take();
        let login_time = if io::stderr().is_terminal() && !settings.is_unattended {
            limit.max(PROMPT_TIME)
        } else {
            limit
        };
        let mut session = Self {
            host: host.to_owned(),
            complaints: tokio::spawn(async move { local::drain(stderr, &AtomicU64::new(0)).await }),
            _child: child,
            input,
            output: BufReader::new(output),
            mark: requests::delimiter(),
            timeout: limit,
            deadline: Instant::now() + login_time,
        };
        session.send(&preamble(env, &session.mark)).await?;
        // This part is whatever the login scripts print.
        let Some((greeting, status)) = session.part().await? else {
            return Err(Error::Unavailable(format!(
                "ssh {host} gave no shell within {} s",
                login_time.as_secs()
            )));
        };
        log.status(status);
        log.size(greeting.len());
        session.deadline = Instant::now() + limit;
        Ok(session)
    }

    async fn send(&mut self, script: &str) -> Result<(), Error> {
        match self.input.write_all(script.as_bytes()).await {
            Ok(()) => Ok(()),
            Err(cause) => Err(self.lost(&cause).await),
        }
    }

    /// The bytes up to the next mark, and the status that follows it; `None` past the deadline.
    async fn part(&mut self) -> Result<Option<(Vec<u8>, i32)>, Error> {
        let read = async {
            let mut bytes = Vec::new();
            let mut limited = (&mut self.output).take(Body::MAX_BYTES);
            loop {
                let start = bytes.len();
                if limited.read_until(b'\n', &mut bytes).await? == 0 {
                    let closed = || io::Error::other("the connection closed");
                    return Err(if limited.limit() == 0 { local::too_much() } else { closed() });
                }
                if let Some(status) = bytes[start..].strip_prefix(self.mark.as_bytes()) {
                    let status = String::from_utf8_lossy(status).trim().parse().unwrap_or(1);
                    // The line break before a mark is the script's own.
                    bytes.truncate(start.saturating_sub(1));
                    return Ok((bytes, status));
                }
            }
        };
        match timeout_at(self.deadline, read).await {
            Ok(Ok(part)) => Ok(Some(part)),
            Ok(Err(cause)) => Err(self.lost(&cause).await),
            Err(_) => Ok(None),
        }
    }

    /// What `ssh` itself said explains more than a broken pipe does.
    async fn lost(&mut self, cause: &io::Error) -> Error {
        let said = match timeout(Duration::from_secs(1), &mut self.complaints).await {
            Ok(Ok(Ok(bytes))) => String::from_utf8_lossy(&bytes).trim().lines().last().map(str::to_owned),
            _ => None,
        };
        Error::Unavailable(format!("ssh {} failed: {}", self.host, said.unwrap_or_else(|| cause.to_string())))
    }
}

impl Connection {
    pub(super) fn renew(&mut self) {
        self.deadline = Instant::now() + self.timeout;
    }

    pub(super) async fn run(&mut self, requests: &[SlurmCommand]) -> Result<Vec<Reply>, Error> {
        let script: String = requests.iter().map(|request| format!("ask {}\n", request.line())).collect();
        self.send(&script).await?;
        let mut replies = Vec::new();
        for request in requests {
            // The shell runs them one after another, so each begins as the last ends.
            let mut log = RequestLog::command(format!("ssh {} {}", self.host, request.line()));
            replies.push(match self.part().await?.zip(self.part().await?) {
                Some(((stdout, status), (stderr, _))) => {
                    log.status(status);
                    log.size(stdout.len());
                    request.reply(status, stdout, &String::from_utf8_lossy(&stderr))
                }
                None => request.timed_out(self.timeout),
            });
        }
        Ok(replies)
    }
}

/// Cleans the environment and defines `ask`, which prints a command's stdout and then its stderr.
fn preamble(env: &BTreeMap<String, String>, mark: &str) -> String {
    let unwanted = UNSET_PREFIXES.map(|prefix| format!("{prefix}*")).join("|");
    let variables = env.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(FIXED_VARIABLES);
    let exports: Vec<String> =
        variables.map(|(name, value)| shell_word(&format!("{name}={value}"))).collect();
    let exports = exports.join(" ");
    format!(
        r#"for name in $(env | sed -n 's/^\([A-Z0-9_]*\)=.*/\1/p'); do case $name in {unwanted}) unset "$name" ;; esac; done
export {exports}
ask() {{
  {{ said=$("$@" 2>&1 >&3 3>&- </dev/null); code=$?; }} 3>&1
  printf '\n{mark}%s\n%s\n{mark}0\n' "$code" "$said"
}}
printf '\n{mark}0\n'
"#
    )
}
