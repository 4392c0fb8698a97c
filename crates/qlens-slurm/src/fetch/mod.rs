//! Getting raw replies: from commands here or over SSH, or from slurmrestd.

mod clusters;
mod local;
mod requests;
mod rest;
mod sprio;
mod ssh;
mod work;

use std::time::Duration;

use jiff::Timestamp;
use qlens_model::words::shell_word;
use qlens_model::{Body, Capture, Error, Needs, Reply};
use requests::SlurmCommand;
use work::WorkQueries;

use crate::formats::fields::ConfigField;
use crate::{KIND, Settings, formats};

const DEFAULT_TIMEOUT_S: u64 = 30;
/// The status of a command that was given up on, as `timeout` has it.
const TIMED_OUT: i32 = 124;
/// The last lines give the cause.
const KEPT_STDERR_BYTES: usize = 64 << 10;
/// Variables with these prefixes silently filter or reshape a command's output.
const UNSET_PREFIXES: [&str; 7] = ["SQUEUE_", "SINFO_", "SPRIO_", "SACCT", "SCONTROL_", "SSHARE_", "SDIAG_"];
/// Times come as epoch seconds and go as UTC, whatever the two machines' zones. Task lists come uncut.
const FIXED_VARIABLES: [(&str, &str); 4] =
    [("SLURM_TIME_FORMAT", "%s"), ("TZ", "UTC0"), ("SLURM_BITSTR_LEN", "0"), ("LC_ALL", "C")];

/// Turns `scontrol`, `squeue`, `sprio` and `sdiag` to another cluster.
const CLUSTER_VARIABLE: &str = "SLURM_CLUSTERS";
/// These ignore it, and take `-M`. The requests to `sacctmgr` name the cluster themselves.
const NEED_CLUSTER_FLAG: [&str; 2] = ["sshare", "sacct"];

impl Settings {
    /// The one that the commands are turned to, if they are.
    pub(crate) fn cluster(&self) -> Option<&str> {
        self.env.get(CLUSTER_VARIABLE).map(String::as_str).filter(|name| !name.is_empty())
    }
}

/// Somewhere to run Slurm's commands.
enum Shell {
    Local(local::Local),
    Ssh(Box<ssh::Connection>),
}

impl Shell {
    fn with<T>(settings: &Settings, work: impl AsyncFnOnce(Self) -> Result<T, Error>) -> Result<T, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|cause| Error::Unavailable(cause.to_string()))?.block_on(async {
            let shell = match &settings.ssh {
                Some(host) => Self::Ssh(Box::new(ssh::Connection::open(host, settings).await?)),
                None => Self::Local(local::Local::new(&settings.env, timeout(settings))),
            };
            work(shell).await
        })
    }

    /// One reply for each request, in order.
    async fn run(&mut self, requests: &[SlurmCommand]) -> Result<Vec<Reply>, Error> {
        match self {
            Self::Local(local) => local.run(requests).await,
            Self::Ssh(session) => session.run(requests).await,
        }
    }

    /// The same for one cluster's data, with the replies as that cluster's own commands would give them.
    async fn run_on(
        &mut self,
        cluster: Option<&str>,
        mut requests: Vec<SlurmCommand>,
    ) -> Result<Vec<Reply>, Error> {
        let Some(cluster) = cluster else { return self.run(&requests).await };
        for request in
            requests.iter_mut().filter(|request| NEED_CLUSTER_FLAG.contains(&&*request.arguments[0]))
        {
            request.arguments.extend(["-M".into(), cluster.into()]);
        }
        let mut replies = self.run(&requests).await?;
        let heading = format!("CLUSTER: {cluster}\n");
        for reply in &mut replies {
            if let Body::Memory(bytes) = &mut reply.body
                && bytes
                    .get(..heading.len())
                    .is_some_and(|first| first.eq_ignore_ascii_case(heading.as_bytes()))
            {
                *bytes = bytes.slice(heading.len()..);
            }
        }
        Ok(replies)
    }

    /// Asks again, for less, where `sacct` refuses a column.
    async fn ask_accounting(
        &mut self,
        cluster: Option<&str>,
        request: SlurmCommand,
    ) -> Result<Vec<Reply>, Error> {
        let answer = self.run_on(cluster, vec![request.clone()]).await?;
        match answer.first().and_then(|reply| requests::after_refusal(&request, reply)) {
            Some(plainer) => self.run_on(cluster, vec![plainer]).await,
            None => Ok(answer),
        }
    }

    /// Begins the timeout anew.
    fn renew(&mut self) {
        match self {
            Self::Local(local) => local.renew(),
            Self::Ssh(session) => session.renew(),
        }
    }
}

fn timeout(settings: &Settings) -> Duration {
    Duration::from_secs(settings.timeout_s.unwrap_or(DEFAULT_TIMEOUT_S))
}

pub(crate) fn fetch(settings: &Settings, needs: &Needs) -> Result<Capture, Error> {
    match (&settings.slurmrestd, &settings.ssh) {
        (Some(_), Some(_)) => {
            Err(Error::Usage("a Slurm source takes `ssh` or `slurmrestd`, not both".into()))
        }
        (Some(url), None) => rest::fetch(url, settings, needs, timeout(settings)),
        (None, _) => Shell::with(settings, async |shell| ask(shell, settings.cluster(), needs).await),
    }
}

/// Where `SLURM_CONF` names no file, some releases wait a minute for one.
pub(crate) fn is_unconfigured() -> bool {
    const COMPLAINTS: [&str; 2] = ["establish a configuration source", "process configuration file"];
    let settings = Settings { timeout_s: Some(3), ..Settings::default() };
    let replies =
        Shell::with(&settings, async |mut shell| shell.run(&[requests::configuration_check()]).await);
    replies.iter().flatten().any(|reply| match reply.status {
        Some(TIMED_OUT) => {
            std::env::var_os("SLURM_CONF").is_some_and(|path| !std::path::Path::new(&path).exists())
        }
        _ => !reply.succeeded() && COMPLAINTS.iter().any(|complaint| reply.stderr.contains(complaint)),
    })
}

/// The configuration comes first, because it tells which other questions are worth asking.
async fn ask(mut shell: Shell, cluster: Option<&str>, needs: &Needs) -> Result<Capture, Error> {
    let mut replies = shell.run_on(cluster, requests::opening()).await?;
    let output = |file: &str| {
        let reply = replies.iter().find(|reply| reply.file == file && reply.succeeded())?;
        Some(reply.text().ok()?.trim().to_owned()).filter(|text| !text.is_empty())
    };
    let config = output(requests::CONFIG).map(|text| formats::config(&text));
    let name = config.as_ref().and_then(|config| config.get(ConfigField::Cluster)).unwrap_or(KIND);
    // The scheduler's side tells the time, since waits are differences from its instants.
    let now = output(requests::NOW).and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
    let mut capture = Capture::new(KIND, name, now.unwrap_or_else(Timestamp::now));
    capture.user = output(requests::USER).or_else(|| std::env::var("USER").ok());
    capture.groups = output(requests::GROUPS).map(|names| names.split(' ').map(str::to_owned).collect());

    replies.retain(|reply| reply.file == requests::CONFIG);
    // Without another cluster's configuration, `sacctmgr` could not be told whose accounts to list.
    if let Some(failed) = replies
        .iter()
        .find(|reply| reply.status == Some(TIMED_OUT) || (cluster.is_some() && !reply.succeeded()))
    {
        return Err(Error::Unavailable(format!("`scontrol show config` failed: {}", failed.stderr)));
    }
    replies.extend(
        shell.run_on(cluster, requests::for_needs(needs, config.as_ref(), capture.user.as_deref())).await?,
    );
    let following = requests::following(needs, config.as_ref(), &replies);
    if !following.is_empty() && replies.iter().all(|reply| reply.status != Some(TIMED_OUT)) {
        replies.extend(shell.run_on(cluster, following).await?);
    }
    let queue = replies.iter().find(|reply| reply.file == requests::JOBS && reply.succeeded());
    let queue = queue.filter(|_| requests::has_accounting(config.as_ref()));
    let mut work =
        queue.and_then(|queue| WorkQueries::new(needs, capture.user.as_deref(), capture.taken_at, queue));
    while let Some(work) =
        work.as_mut().filter(|_| replies.iter().all(|reply| reply.status != Some(TIMED_OUT)))
        && let Some(query) = work.next()
    {
        let answer = shell.ask_accounting(cluster, requests::for_work(&query)).await?;
        answer.iter().for_each(|reply| work.learn(reply));
        replies.extend(answer);
    }
    // One at a time, each with the whole timeout: accounting is a database that many share.
    for window in requests::for_past(needs, config.as_ref(), capture.taken_at) {
        if replies
            .iter()
            .any(|reply| reply.status == Some(TIMED_OUT) || (reply.file == window.file && !reply.succeeded()))
        {
            replies.push(window.reply(TIMED_OUT, Vec::new(), "not asked, after an earlier command failed"));
            break;
        }
        shell.renew();
        replies.extend(shell.ask_accounting(cluster, window).await?);
    }
    capture.replies = replies;
    Ok(capture)
}

/// Whether the configuration was asked for, and failed or was cut before the end of the cluster's name.
pub(crate) fn lacks_name(capture: &Capture) -> bool {
    let has_name = |text: String| {
        let whole_lines = text.rsplit_once('\n').map_or("", |(lines, _)| lines);
        formats::config(whole_lines).get(ConfigField::Cluster).is_some()
    };
    let config = capture.replies.iter().find(|reply| reply.file == requests::CONFIG);
    config.is_some_and(|reply| !(reply.succeeded() && reply.text().is_ok_and(has_name)))
}

impl SlurmCommand {
    /// As it is typed in a shell.
    fn line(&self) -> String {
        self.arguments.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
    }

    fn reply(&self, status: i32, stdout: Vec<u8>, stderr: &str) -> Reply {
        let mut reply = Reply::new(self.file, self.arguments.clone(), stdout);
        reply.status = Some(status).filter(|status| *status != 0);
        let stderr = stderr.trim();
        reply.stderr =
            stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(KEPT_STDERR_BYTES))..].to_owned();
        reply
    }

    fn timed_out(&self, timeout: Duration) -> Reply {
        self.reply(
            TIMED_OUT,
            Vec::new(),
            &format!("no answer within {} s (see --source-timeout)", timeout.as_secs()),
        )
    }
}
