//! GitHub Actions as a source for qlens: runner pools, and the jobs that wait for them.
//!
//! GitHub keeps no queue that can be asked for. `fetch` collects runs, jobs and runners, `read`
//! merges the replies, `join` works out which runners can take which jobs, and `engine` plays the
//! queue on them. Rules return the values of `wording`, which holds their sentences.

mod advice;
mod anonymize;
mod backlog;
mod demo;
mod diagnosis;
mod engine;
mod explain;
mod fetch;
mod finish;
mod fit;
mod fleet;
mod groups;
mod handoff;
mod holds;
mod join;
mod labels;
mod notes;
mod policy;
mod pools;
mod pools_file;
mod precedents;
mod read;
mod rows;
mod rules;
mod runs;
mod settings;
mod sightings;
mod simulation;
mod status;
mod waits;
mod wording;

use std::sync::Arc;

use qlens_model::{Capture, Error, Inbox, Needs, Pseudonyms, Rules, Source};

pub use settings::{App, KueueLink, Settings, SlurmLink};

use fetch::{Environment, Fetcher};
use policy::{CaptureSetup, PoolPolicy};
use read::Listings;
use rules::Runners;

const KIND: &str = "github";

/// The repositories of one GitHub host, and the runners that serve them.
pub struct GitHub {
    settings: Settings,
    fetcher: Fetcher,
}

impl GitHub {
    /// A source that finds its host, token and cache through this process's environment.
    pub fn new(settings: Settings) -> Self {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self::with_environment(settings, variables)
    }

    /// A source that sees only these environment variables, as do `gh` and `git` when it runs them.
    pub fn with_environment(
        settings: Settings,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        Self { settings, fetcher: Fetcher::new(Environment::new(variables)) }
    }
}

impl Source for GitHub {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn fetch(&self, needs: &Needs) -> Result<Capture, Error> {
        self.fetcher.fetch(&self.settings, PoolPolicy::from_settings(&self.settings)?, needs)
    }

    fn recognizes(&self, head: &str) -> bool {
        read::recognizes(head)
    }

    fn parse(&self, capture: &Capture, needs: &Needs) -> Result<Box<dyn Rules>, Error> {
        let listings = Listings::read(capture)?;
        let policy = PoolPolicy::from_settings(&self.settings)?.or(listings.setup.policy.clone());
        notes::require(&listings, needs)?;
        Ok(Box::new(Runners::new(listings, &policy, capture, needs)?))
    }

    fn anonymize(&self, capture: &Capture, names: &mut Pseudonyms) -> Result<Capture, Error> {
        anonymize::anonymize(capture, names)
    }

    fn demo(&self) -> Capture {
        demo::capture()
    }

    fn second_queues(&self, recorded: Option<&Capture>) -> Vec<String> {
        let recorded = recorded.and_then(CaptureSetup::of).unwrap_or_default().policy;
        let slurm = self.settings.slurm.clone().or(recorded.slurm).map(|link| link.source);
        let kueue = self.settings.kueue.clone().or(recorded.kueue).map(|link| link.source);
        slurm.into_iter().chain(kueue).collect()
    }

    fn inbox(&self) -> Result<Option<Arc<dyn Inbox>>, Error> {
        self.fetcher.inbox(&self.settings)
    }
}
