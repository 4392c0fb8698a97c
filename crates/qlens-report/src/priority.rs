//! The factors of each priority, and what puts one job before the next.

use qlens_model::{Error, ShareStanding, Snapshot};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::position::{self, JobInPool};
use crate::wording::{Caveat, WhyAhead};
use crate::{Report, ReportScope, Sourced};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PriorityRow {
    pub pool: String,
    pub id: String,
    pub label: String,
    pub name: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub position: Option<u64>,
    pub total: Option<i64>,
    #[serde(serialize_with = "as_map", deserialize_with = "from_map")]
    #[schemars(with = "std::collections::BTreeMap<String, f64>")]
    pub factors: Vec<(String, f64)>,
    /// Only when one job is asked about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_ahead: Option<Box<Rival>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Priorities {
    #[serde(flatten)]
    pub report: Report<PriorityRow>,
    /// How the accounts stand against their shares, for the users who were named, or the one job's.
    #[serde(default)]
    pub standings: Vec<Sourced<ShareStanding>>,
}

/// The job just ahead in the same pool.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Rival {
    #[serde(flatten)]
    pub job: PriorityRow,
    /// What puts it first, as a sentence.
    pub because: String,
}

fn as_map<S: Serializer>(factors: &[(String, f64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(factors.iter().map(|(name, value)| (name, value)))
}

fn from_map<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, f64)>, D::Error> {
    let factors = serde_json::Map::deserialize(deserializer)?;
    Ok(factors.into_iter().filter_map(|(name, value)| Some((name, value.as_f64()?))).collect())
}

impl PriorityRow {
    fn new(queued: &JobInPool) -> Self {
        let JobInPool { job, place, .. } = *queued;
        Self {
            pool: place.pool.clone(),
            id: job.id.clone(),
            label: job.label.clone(),
            name: job.name.clone(),
            user: job.user.clone(),
            account: job.account.clone(),
            position: queued.position(),
            total: place.priority,
            factors: place.factors.clone(),
            job_ahead: None,
        }
    }

    pub fn factor(&self, name: &str) -> Option<f64> {
        self.factors.iter().find(|(known, _)| known == name).map(|(_, value)| *value)
    }
}

/// The visible job just before this one.
fn rival<'a>(all_queued: &[JobInPool<'a>], queued: &JobInPool) -> Option<JobInPool<'a>> {
    let before = queued.position()?.checked_sub(1);
    all_queued
        .iter()
        .find(|other| other.place.pool == queued.place.pool && other.position() == before)
        .copied()
}

fn why_ahead<'a>(rival: &JobInPool<'a>, queued: &JobInPool) -> WhyAhead<'a> {
    let label = &rival.job.label;
    let lead = rival.place.priority.zip(queued.place.priority).map(|(theirs, ours)| theirs - ours);
    if let Some(precedence) =
        rival.place.precedence.filter(|_| rival.place.precedence != queued.place.precedence)
    {
        return WhyAhead::Precedence { label, what: precedence };
    }
    let own = PriorityRow::new(queued);
    let gaps =
        rival.place.factors.iter().map(|(name, value)| (name, value - own.factor(name).unwrap_or(0.0)));
    match (lead, gaps.filter(|(name, _)| *name != "rounding").max_by(|a, b| a.1.total_cmp(&b.1))) {
        (Some(lead @ 1..), Some((factor, gap))) if gap > 0.0 && !own.factors.is_empty() => {
            WhyAhead::Factor { label, lead: lead as u64, factor, gap }
        }
        (Some(lead @ 1..), _) => WhyAhead::Priority { label, lead: lead as u64 },
        (Some(0) | None, _) => WhyAhead::Age { label },
        (Some(_), _) => WhyAhead::OtherRule { label },
    }
}

fn has_factors(snapshot: &Snapshot) -> bool {
    snapshot.jobs.iter().flat_map(|job| &job.places).any(|place| !place.factors.is_empty())
}

impl ReportScope<'_> {
    pub fn priorities(&self, job: Option<&str>) -> Result<Priorities, Error> {
        let report = job.map_or_else(|| self.all_priorities(), |job| self.priority_of(job))?;
        let mut standings = Vec::new();
        for source in self.answered() {
            let of_job =
                report.rows.iter().find(|row| row.source == source.name).and_then(|row| row.user.as_deref());
            let users = if job.is_some() { Vec::from_iter(of_job) } else { source.users(&self.filter.owner) };
            let own = users.into_iter().flat_map(|user| source.rules.standings(user));
            standings.extend(own.map(|row| Sourced { source: source.name.to_owned(), row }));
        }
        Ok(Priorities { report, standings })
    }

    fn all_priorities(&self) -> Result<Report<PriorityRow>, Error> {
        self.gather(|source, notes| {
            let snapshot = source.snapshot;
            source.check_jobs(&self.filter.owner)?;
            let mut all_queued = position::jobs_in_pools(snapshot);
            all_queued.retain(|queued| {
                self.filter.shows_pool(&queued.place.pool) && source.is_of(&self.filter.owner, queued.job)
            });
            let all = all_queued.len();
            let has_factors = has_factors(snapshot);
            all_queued.retain(|queued| {
                if has_factors { !queued.place.factors.is_empty() } else { queued.place.priority.is_some() }
            });
            if all_queued.len() < all {
                notes.push(Caveat::WithoutPriority { jobs: (all - all_queued.len()) as u64 }.into());
            }
            Ok(all_queued.iter().map(PriorityRow::new).collect())
        })
    }

    /// One job in each of its pools, beside the job ahead.
    fn priority_of(&self, typed: &str) -> Result<Report<PriorityRow>, Error> {
        let (home, index) = self.find(typed)?;
        let job = &home.snapshot.jobs[index];
        if !job.state.is_queued() {
            return Err(Error::Unavailable(format!(
                "job {} has left the queue, and only waiting jobs have factors",
                job.label
            )));
        }
        self.gather(|source, notes| {
            if source.name != home.name {
                return Ok(Vec::new());
            }
            if let Some(reason) = job.reason.as_ref().filter(|_| job.places.iter().all(|place| place.barred))
            {
                notes.push(Caveat::NotInLine { label: &job.label, reason }.into());
            }
            let all_queued = position::jobs_in_pools(source.snapshot);
            let compared = |queued: &JobInPool| {
                let rival = rival(&all_queued, queued).filter(|_| !source.is_confined).map(|rival| Rival {
                    job: PriorityRow::new(&rival),
                    because: why_ahead(&rival, queued).to_string(),
                });
                PriorityRow { job_ahead: rival.map(Box::new), ..PriorityRow::new(queued) }
            };
            Ok(all_queued
                .iter()
                .filter(|queued| queued.index == index && self.filter.shows_pool(&queued.place.pool))
                .map(compared)
                .collect())
        })
    }
}
