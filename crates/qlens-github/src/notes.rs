//! What could not be read: an error where the question cannot do without it, and a note elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Error, JobState, Needs, Origin};

use crate::fetch::POLL_PERIOD;
use crate::fleet::Fleet;
use crate::read::{FailedRequest, ListingKind, Listings, OF_JOBS, OF_RUNNERS, wire};
use crate::status::hold_on_run;
use crate::wording::{Caveat, HeldRun, StatusReason, cause_and_remedy};

pub(crate) fn require(listings: &Listings, needs: &Needs) -> Result<(), Error> {
    let fatal = if needs.any(OF_JOBS) {
        listings.queue_failures().next().filter(|_| !listings.has_queue())
    } else if needs.any(OF_RUNNERS) {
        listings.failures.first().filter(|_| listings.runners.is_empty() && !listings.has_queue())
    } else {
        None
    };
    fatal.map_or(Ok(()), |failure| {
        Err(Error::Unavailable(cause_and_remedy(failure, listings.setup.anonymous)))
    })
}

/// Notes on the replies themselves.
pub(crate) fn on_reading(listings: &Listings) -> Vec<Caveat<'_>> {
    let causes = |failures: &mut dyn Iterator<Item = &FailedRequest>| -> BTreeSet<String> {
        failures.map(|failure| cause_and_remedy(failure, listings.setup.anonymous)).collect()
    };
    let missing = |kind| Some(listings.missing(kind)).filter(|missing| *missing > 0);
    let mut caveats = Vec::from_iter(listings.setup.synthetic.then_some(Caveat::Synthetic));
    caveats.extend((listings.saved_files && listings.has_queue()).then_some(Caveat::SavedFiles));
    caveats.extend(
        causes(&mut listings.queue_failures()).into_iter().map(|cause| Caveat::QueueFailed { cause }),
    );
    caveats.extend(
        listings.setup.whole_orgs.iter().filter(|org| org.active < org.repos).map(Caveat::ActiveOnly),
    );
    caveats.extend(listings.setup.relies_on_webhooks.then_some(Caveat::Webhooks(POLL_PERIOD)));
    caveats.extend(missing(ListingKind::Runs).map(Caveat::RunsMissing));
    caveats.extend(missing(ListingKind::Jobs).map(Caveat::JobsMissing));
    caveats.extend(missing(ListingKind::Runners).map(Caveat::RunnersMissing));
    caveats.extend(match listings.open_runs_unread() {
        0 => (!listings.has_queue()).then_some(Caveat::NoJobList),
        unread => Some(Caveat::OpenRunsUnread(unread)),
    });
    let causes = Vec::from_iter(causes(&mut listings.runner_failures()));
    caveats.extend(match (causes.is_empty(), listings.runners.is_empty()) {
        (false, true) => Some(Caveat::AllRunnersFailed { causes }),
        (false, false) => Some(Caveat::SomeRunnersFailed { causes }),
        _ if !listings.has(ListingKind::Runners) => Some(Caveat::NoRunnerList),
        (true, is_empty) => is_empty.then_some(Caveat::NoRunners),
    });
    let held = held_runs_without_jobs(listings);
    let links = held.iter().filter_map(|(run, _)| run.html_url.as_ref()).collect();
    caveats.extend((!held.is_empty()).then_some(Caveat::HeldRuns { runs: held.len() as u64, links }));
    caveats
}

/// The answer for each held run that has no jobs yet, by its id and by its URL.
pub(crate) fn held_runs_by_name(listings: &Listings) -> BTreeMap<String, String> {
    let named = |(run, hold): (&wire::Run, StatusReason)| {
        let text = HeldRun(run.id, hold).to_string();
        run.html_url.clone().into_iter().chain([run.id.to_string()]).map(move |name| (name, text.clone()))
    };
    held_runs_without_jobs(listings).into_iter().flat_map(named).collect()
}

fn held_runs_without_jobs(listings: &Listings) -> Vec<(&wire::Run, StatusReason)> {
    let with_jobs: BTreeSet<u64> = listings.jobs.values().map(|(job, _)| job.run_id).collect();
    let without_jobs = listings.runs.values().filter(|run| !with_jobs.contains(&run.id));
    without_jobs
        .filter_map(|run| Some((run, hold_on_run(run, listings.side.holds.get(&run.id), listings.now)?)))
        .collect()
}

/// Notes on how to take the answers.
pub(crate) fn on_fleet(fleet: &Fleet, origin: Origin) -> impl Iterator<Item = Caveat<'_>> {
    let by_priority = fleet.line.iter().any(|&job| fleet.jobs[job].priority.is_some());
    let has_stuck = fleet.jobs.iter().any(|job| job.state == JobState::Stuck);
    let unregistered: BTreeSet<&String> = fleet.pools.iter().flat_map(|pool| &pool.unregistered).collect();
    let caveats = [
        (!fleet.line.is_empty()).then_some(if by_priority {
            Caveat::RankByPriority
        } else {
            Caveat::RankByAge
        }),
        (has_stuck && origin == Origin::Files { dated: false }).then_some(Caveat::UndatedFiles),
        (fleet.unread_runners_for(None).is_none() && !unregistered.is_empty())
            .then(|| Caveat::Unregistered(Vec::from_iter(unregistered))),
    ];
    caveats.into_iter().flatten()
}
