//! The flags that change a site, for a what-if or a simulation.

use std::path::PathBuf;

use clap::Args;
use qlens_model::{Error, SiteChange};

use crate::saved;

const MOST_APPLIED_BYTES: u64 = 1 << 20;

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "What if")]
pub(crate) struct ChangeFlags {
    /// N more nodes like this one; on `simulate`, a list such as 2,4,8 compares them
    #[arg(long, value_name = "NODE:N")]
    add_nodes: Vec<String>,
    /// These nodes are drained
    #[arg(long, value_name = "HOSTLIST")]
    remove_nodes: Vec<String>,
    /// N more runners in this pool; on `simulate`, a list such as 2,4,8 compares them
    #[arg(long, value_name = "POOL:N")]
    add_runners: Vec<String>,
    /// Kueue's objects, as for `kubectl apply`; - is stdin
    #[arg(long, value_name = "FILE")]
    apply: Vec<PathBuf>,
    /// A key of slurm.conf, or partition/NAME/KEY, qos/NAME/KEY or account/NAME/KEY
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ChangeFlags {
    /// Each with its alternatives. Nodes are added first, so that the other changes can name them.
    pub(crate) fn read(&self) -> Result<Vec<Vec<SiteChange>>, Error> {
        let document = |path: &PathBuf| {
            let (name, body) = saved::body(path)?;
            body.text_within(MOST_APPLIED_BYTES).map_err(|cause| Error::unreadable(name, cause))
        };
        let documents = self.apply.iter().map(document).collect::<Result<Vec<_>, _>>();
        let documents = documents.map_err(|error| Error::Usage(error.to_string()))?;
        let given = [&self.add_nodes, &self.remove_nodes, &self.add_runners, &documents, &self.set];
        let each = SiteChange::FLAGS.into_iter().zip(given).flat_map(|(flag, texts)| {
            let refused = move |cause| Error::Usage(format!("--{flag}: {cause}"));
            texts.iter().map(move |text| SiteChange::alternatives(flag, text).map_err(refused))
        });
        each.collect()
    }
}
