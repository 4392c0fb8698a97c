//! Asking accounting about just the work in question: the ended tasks of its arrays, and the jobs that it depends on.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{Needs, Reply, Topic, WorkOf};

use crate::accounting_query::AccountingQuery;
use crate::cluster::{Array, Phase, phase_of};
use crate::formats::Records;
use crate::formats::fields::JobField as F;
use crate::formats::record::Record;

/// How far back an ended job is found by its name.
const BY_NAME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// They must fit into one argument of a command.
const MOST_IDS: usize = 5000;
/// The second follows what the first has found.
const MOST_QUERIES: usize = 2;
/// How Slurm writes a dependency on a whole array that it has not judged yet.
const ON_OPEN_ARRAY: &str = "_*(unfulfilled)";

/// A job, as far as it tells what to ask next.
struct KnownJob {
    id: u64,
    array: Option<u64>,
    name: String,
    user: Option<String>,
    submitted: Option<Timestamp>,
    /// It is open, or accounting has told how it ended.
    is_settled: bool,
    is_open: bool,
    awaits: Vec<u64>,
}

impl KnownJob {
    fn new(record: &Record<F>, is_accounted: bool) -> Option<Self> {
        let is_open = !is_accounted && phase_of(record.raw(F::State)) != Some(Phase::Ended);
        Some(Self {
            id: record.count(F::RawId).or(record.count(F::Id))?,
            array: Array::written_in(record).map(|(id, _)| id),
            name: record.raw(F::Name).to_owned(),
            user: record.name(F::User),
            submitted: record.instant(F::Submitted, &TimeZone::UTC),
            is_settled: is_open || is_accounted,
            is_open,
            awaits: record.raw(F::Dependency).split(':').skip(1).filter_map(leading_number).collect(),
        })
    }

    fn whole(&self) -> u64 {
        self.array.unwrap_or(self.id)
    }
}

fn leading_number(text: &str) -> Option<u64> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The id in `12`, `12_3`, `12;cluster`, `JobId=12` or `Submitted batch job 12`.
fn id_in(typed: &str) -> Option<u64> {
    leading_number(typed.trim().rsplit([' ', '=', '#']).next()?)
}

pub(super) struct WorkQueries<'a> {
    needs: &'a Needs,
    viewer: Option<&'a str>,
    now: Timestamp,
    known: Vec<KnownJob>,
    asked: Vec<AccountingQuery>,
}

impl<'a> WorkQueries<'a> {
    /// `None` if nothing is to be asked, which spares reading the queue an extra time.
    pub(super) fn new(
        needs: &'a Needs,
        viewer: Option<&'a str>,
        now: Timestamp,
        queue: &Reply,
    ) -> Option<Self> {
        // A plan must know whether an array that jobs wait for has failed.
        let awaits_array = || {
            needs.any(&[Topic::Jobs])
                && needs.any(&[Topic::Plan])
                && queue.body.as_text().is_ok_and(|text| text.contains(ON_OPEN_ARRAY))
        };
        let is_wanted =
            if needs.any(&[Topic::Work]) { needs.work_of != WorkOf::NoOne } else { awaits_array() };
        let mut queries =
            is_wanted.then_some(Self { needs, viewer, now, known: Vec::new(), asked: Vec::new() })?;
        queries.learn(queue);
        Some(queries)
    }

    pub(super) fn learn(&mut self, reply: &Reply) {
        let Some(Records { jobs, accounted, .. }) = Records::of_reply(reply) else { return };
        for (list, is_accounted) in [(jobs, false), (accounted, true)] {
            self.known.extend(list.iter().flatten().filter_map(|record| KnownJob::new(record, is_accounted)));
        }
    }

    pub(super) fn next(&mut self) -> Option<AccountingQuery> {
        let query = (self.asked.len() < MOST_QUERIES).then(|| self.by_owner().or_else(|| self.by_id()))??;
        self.asked.push(query.clone());
        Some(query)
    }

    fn users(&self) -> Vec<String> {
        match &self.needs.work_of {
            WorkOf::Users(users) => users.clone(),
            _ => self.viewer.into_iter().map(Into::into).collect(),
        }
    }

    /// What has ended of late, or the ended jobs of a name.
    fn by_owner(&self) -> Option<AccountingQuery> {
        (self.asked.is_empty() && self.needs.any(&[Topic::Work])).then_some(())?;
        let (span, name) = match &self.needs.work_of {
            WorkOf::Viewer | WorkOf::Users(_) => (WorkOf::RECENT, None),
            WorkOf::Jobs(typed) => {
                let is_unknown = |name: &&String| {
                    id_in(name).is_none() && !self.known.iter().any(|job| job.name == **name)
                };
                match Vec::from_iter(typed.iter().filter(is_unknown))[..] {
                    [] => return None,
                    [name] if !name.contains(',') => (BY_NAME, Some(name.clone())),
                    _ => (WorkOf::RECENT, None),
                }
            }
            WorkOf::Everyone | WorkOf::NoOne => return None,
        };
        let users = Some(self.users()).filter(|users| !users.is_empty())?;
        Some(AccountingQuery { users, name, since: self.now.checked_sub(span).ok(), ids: Vec::new() })
    }

    fn by_id(&self) -> Option<AccountingQuery> {
        let wholes = self.wholes();
        let mut ids = BTreeSet::from_iter(wholes.iter().copied());
        let mut arrays = BTreeSet::new();
        for job in self.known.iter().filter(|job| wholes.contains(&job.whole())) {
            let covers = |query: &AccountingQuery| {
                query.covers(job.whole(), job.user.as_deref(), &job.name, job.submitted)
            };
            if job.is_settled {
                ids.remove(&job.whole());
            }
            arrays.extend(job.array.filter(|_| !self.asked.iter().any(covers)));
        }
        ids.retain(|id| !self.asked.iter().any(|query| query.ids.contains(id)));
        let ids = Vec::from_iter(arrays.union(&ids).copied().take(MOST_IDS));
        (!ids.is_empty()).then(|| AccountingQuery { ids, ..AccountingQuery::default() })
    }

    /// The ids of the jobs and arrays in question, listed or not.
    fn wholes(&self) -> HashSet<u64> {
        let open = self.known.iter().filter(|job| job.is_open);
        let with_awaited = |job: &KnownJob| [job.whole()].into_iter().chain(job.awaits.clone());
        match &self.needs.work_of {
            _ if !self.needs.any(&[Topic::Work]) => {
                let arrays: HashSet<u64> = open.clone().filter_map(|job| job.array).collect();
                open.flat_map(|job| &job.awaits).filter(|id| arrays.contains(id)).copied().collect()
            }
            WorkOf::Viewer | WorkOf::Users(_) => {
                let users = self.users();
                let own = self
                    .known
                    .iter()
                    .filter(|job| job.user.as_ref().is_some_and(|user| users.contains(user)));
                own.flat_map(with_awaited).collect()
            }
            WorkOf::Jobs(typed) => self.linked_to(typed),
            WorkOf::Everyone | WorkOf::NoOne => open.flat_map(with_awaited).collect(),
        }
    }

    /// Those that were named, and all that dependencies lead to from there, either way.
    fn linked_to(&self, typed: &[String]) -> HashSet<u64> {
        let ids: HashSet<u64> = typed.iter().filter_map(|typed| id_in(typed)).collect();
        let named = self.known.iter().filter(|job| ids.contains(&job.id) || typed.contains(&job.name));
        let mut due = Vec::from_iter(named.map(KnownJob::whole).chain(ids.iter().copied()));
        let mut links: HashMap<u64, Vec<u64>> = HashMap::default();
        for job in &self.known {
            for awaited in &job.awaits {
                links.entry(job.whole()).or_default().push(*awaited);
                links.entry(*awaited).or_default().push(job.whole());
            }
        }
        let mut found = HashSet::default();
        while let Some(id) = due.pop() {
            found.insert(id);
            due.extend(links.remove(&id).into_iter().flatten());
        }
        found
    }
}
