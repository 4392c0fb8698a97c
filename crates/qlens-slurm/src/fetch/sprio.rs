//! `sprio` in a caller's own columns, for records that must match another tool's.

use std::collections::HashMap;

use qlens_model::{Error, Reply};

use super::{Shell, SlurmCommand};
use crate::formats::fields::ConfigField;
use crate::{Slurm, formats};

const JOB_ID: &str = "%i";
/// The account and the QOS, which `sprio` lacks before 23.02, in the order of [`STAND_IN_FORMAT`].
const NEWER_CODES: [&str; 2] = ["%o", "%n"];
/// For `squeue`: the raw job id, then those two.
const STAND_IN_FORMAT: &str = "%A|%a|%q";

impl Slurm {
    /// The cluster's own name.
    pub fn cluster_name(&self) -> Result<String, Error> {
        let config = formats::config(&self.run(&["scontrol", "show", "config"])?.text()?);
        let name = config.get(ConfigField::Cluster).map(str::to_owned);
        name.ok_or_else(|| Error::Unavailable("`scontrol show config` gives no ClusterName".into()))
    }

    /// One row for each pending job and partition, sorted by partition and then by priority. It has
    /// a cell for each of `codes`, such as `%i`: the text as printed, or `None` if there is none.
    pub fn sprio(&self, codes: &[&str]) -> Result<Vec<Vec<Option<String>>>, Error> {
        let reply = self.run(&["sprio", "-h", "--sort=r,-y", "-o", &codes.join("|")])?;
        // sprio complains of a code that it lacks, and prints neither its column nor its bar.
        let is_refused = |code: &str| {
            let complaint = format!("format specification: {}", code.trim_start_matches('%'));
            reply.stderr.lines().any(|line| line.trim_end().ends_with(&complaint))
        };
        let refused: Vec<bool> = codes.iter().map(|code| is_refused(code)).collect();
        let row = |line: &str| {
            let mut cells = line.split('|').map(str::to_owned);
            refused.iter().map(|is_refused| if *is_refused { None } else { cells.next() }).collect()
        };
        let mut rows: Vec<Vec<Option<String>>> = lines(&reply.text()?).map(row).collect();
        if refused.contains(&true) && !rows.is_empty() {
            self.fill_from_squeue(codes, &mut rows)?;
        }
        Ok(rows)
    }

    fn fill_from_squeue(&self, codes: &[&str], rows: &mut [Vec<Option<String>>]) -> Result<(), Error> {
        let column = |code| codes.iter().position(|asked| *asked == code);
        let Some(id) = column(JOB_ID) else { return Ok(()) };
        // All states, since a job may have started since sprio listed it.
        let text = self.run(&["squeue", "-a", "-h", "-t", "all", "-o", STAND_IN_FORMAT])?.text()?;
        let jobs: HashMap<&str, &str> = lines(&text).filter_map(|line| line.split_once('|')).collect();
        for row in rows {
            let Some(values) = row[id].as_deref().and_then(|id| jobs.get(id.trim())) else { continue };
            for (code, value) in NEWER_CODES.into_iter().zip(values.split('|')) {
                if let Some(at) = column(code) {
                    row[at].get_or_insert_with(|| value.to_owned());
                }
            }
        }
        Ok(())
    }

    /// One command, which must succeed.
    pub(super) fn run(&self, arguments: &[&str]) -> Result<Reply, Error> {
        let settings = &self.settings;
        if settings.slurmrestd.is_some() {
            return Err(Error::Usage("slurmrestd has no sprio; use --slurm or --ssh HOST".into()));
        }
        let request =
            [SlurmCommand { file: "output", arguments: arguments.iter().map(|&word| word.into()).collect() }];
        let mut replies = Shell::with(settings, async |mut shell| shell.run(&request).await)?;
        let reply = replies.remove(0);
        match reply.status {
            None => Ok(reply),
            Some(status) => {
                let cause =
                    reply.stderr.lines().last().map_or(format!("exit status {status}"), str::to_owned);
                Err(Error::Unavailable(format!("`{}` failed: {cause}", arguments[0])))
            }
        }
    }
}

/// With `SLURM_CLUSTERS` set, a line of the output names the cluster.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("CLUSTER: "))
}
