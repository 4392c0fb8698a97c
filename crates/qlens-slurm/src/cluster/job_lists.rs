//! The queue and accounting's records as one list, with each job once.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use jiff::tz::TimeZone;
use qlens_model::{Capture, Needs, Reply, Topic, Visibility};

use super::Cluster;
use super::bounds::InputLimit;
use super::job::{Job, Phase, phase_of};
use super::request::Requests;
use crate::accounting_query::AccountingQuery;
use crate::formats::Records;
use crate::formats::fields::JobField as F;
use crate::formats::record::Record;
use crate::wording::Caveat;

/// The columns of `sacct` that a wait takes, and that a record lacks.
fn missing_columns(record: &Record<F>) -> Vec<&'static str> {
    let has_beginning = record.has(F::Submitted) || record.has(F::Eligible);
    let needed =
        [("Partition", record.has(F::Partition)), ("Submit", has_beginning), ("Start", record.has(F::Start))];
    needed.into_iter().filter(|(_, is_there)| !is_there).map(|(name, _)| name).collect()
}

impl Cluster {
    /// Leaves out the records that tell of no wait, or refuses them if the question is about the past.
    pub(super) fn check_columns(
        &mut self,
        records: &mut Records,
        needs: &Needs,
        zone: &TimeZone,
    ) -> Result<(), String> {
        let Some(accounted) = records.accounted.as_mut() else { return Ok(()) };
        if let Some(missing) = accounted.iter().map(missing_columns).find(|missing| !missing.is_empty()) {
            let caveat = Caveat::MissingColumns(missing);
            if needs.any(&[Topic::Past]) && !needs.any(&[Topic::Plan]) {
                return Err(caveat.to_string());
            }
            self.caveats.push(caveat);
            accounted.retain(|record| {
                missing_columns(record).is_empty() || phase_of(record.raw(F::State)) != Some(Phase::Ended)
            });
        }
        let is_repeated = |record: &Record<F>| {
            [F::Submitted, F::Eligible, F::Start]
                .iter()
                .any(|field| record.instants(*field, zone).is_some_and(|[first, last]| first != last))
        };
        self.caveats.extend(
            accounted.iter().any(|record| !record.has(F::Eligible)).then_some(Caveat::NoEligibleColumn),
        );
        self.caveats
            .extend((self.is_saved && accounted.iter().any(is_repeated)).then_some(Caveat::RepeatedHour));
        Ok(())
    }

    /// A file that someone saved is taken to be whole, as a note says.
    pub(super) fn note_queries(&mut self, capture: &Capture, has_past: bool) {
        let asked = capture.replies.iter().filter_map(AccountingQuery::of);
        let is_saved = has_past && asked.clone().next().is_none();
        self.accounted_for
            .extend(asked.chain(is_saved.then(AccountingQuery::default)).filter(|_| !self.lost_past));
        let lists_ended = |reply: &Reply| reply.request.windows(2).any(|pair| pair == ["-t", "all"]);
        let remembered =
            self.config.as_ref().and_then(|config| self.now.checked_sub(config.min_job_age?).ok());
        if remembered.is_some() && capture.replies.iter().any(lists_ended) {
            self.accounted_for.push(AccountingQuery { since: remembered, ..AccountingQuery::default() });
        }
    }

    pub(super) fn add_jobs(&mut self, records: &mut Records, zone: &TimeZone) -> Result<(), String> {
        let (queued, accounted) = (records.jobs.take(), records.accounted.take());
        if queued.is_some() || accounted.is_some() {
            self.visibility = Visibility::All;
        }
        let has_past = accounted.is_some();
        self.is_accounting = queued.is_none() && has_past;
        let mut requests = Requests::among(queued.as_deref().unwrap_or_default());
        let clusters = queued.iter().chain(&accounted).flatten().filter_map(|record| record.get(F::Cluster));
        let clusters: Vec<String> = BTreeSet::from_iter(clusters).into_iter().map(Into::into).collect();
        let mut seen = HashMap::default();
        let (mut tasks, mut steps, mut odd_time) = (0, 0, None);
        for (list, is_accounted) in [(queued, false), (accounted, true)] {
            let mut list = list.unwrap_or_default();
            // squeue and slurmrestd list jobs in different orders.
            list.sort_by_cached_key(|record| record.count(F::RawId).or(record.count(F::Id)));
            self.jobs.reserve(list.len());
            seen.reserve(list.len());
            for record in list {
                if [F::Id, F::RawId].iter().any(|field| record.raw(*field).contains('.')) {
                    steps += 1;
                    continue;
                }
                let mut job = Job::new(&record, zone, is_accounted, &mut requests)?;
                tasks += job.array.as_ref().map_or(0, |array| array.tasks.len() as u64);
                InputLimit::TASKS.check(tasks)?;
                if job.submitted.is_none() && odd_time.is_none() {
                    odd_time = record.string(F::Submitted).filter(|time| time != "0");
                }
                job.partitions.shrink_to_fit();
                job.state_reason = (job.phase == Phase::Pending)
                    .then(|| job.find_state_reason(self.now, !self.is_accounting));
                // The queue's own word on an open job is newer than accounting's.
                let is_stale = is_accounted && !self.is_accounting && job.phase != Phase::Ended;
                // Ids come round again, and each cluster has its own.
                let cluster =
                    clusters.binary_search_by(|name| name.as_str().cmp(record.raw(F::Cluster))).unwrap_or(0);
                match seen.entry((job.id.clone(), job.submitted, job.phase == Phase::Ended, cluster)) {
                    _ if is_stale => {}
                    Entry::Vacant(place) => {
                        place.insert(self.jobs.len());
                        self.jobs.push(job);
                    }
                    // The queue's columns have no exit code.
                    Entry::Occupied(place) => {
                        let known = &mut self.jobs[*place.get()].exit_code;
                        *known = known.or(job.exit_code);
                    }
                }
            }
        }
        if steps > 0 && self.jobs.is_empty() {
            return Err("every id has a point in it, as a step's has, so no job is listed".into());
        }
        self.caveats.extend((clusters.len() > 1).then_some(Caveat::SeveralClusters(clusters)));
        self.caveats.extend(odd_time.map(Caveat::UnreadableTime));
        if has_past {
            self.jobs.sort_by_cached_key(|job| job.id.parse::<u64>().ok());
        }

        let unknown = self.jobs.iter().map(|job| &job.state).filter(|state| phase_of(state).is_none());
        let unknown: BTreeSet<String> = unknown.cloned().collect();
        let is_cut = self.jobs.iter().any(|job| job.array.as_ref().is_some_and(|array| array.is_cut));
        self.caveats.extend((!unknown.is_empty()).then(|| Caveat::JobStates(Vec::from_iter(unknown))));
        self.caveats.extend(is_cut.then_some(Caveat::CutArrays));
        self.caveats.extend(self.is_accounting.then_some(Caveat::OnlyAccounting));
        Ok(())
    }
}
