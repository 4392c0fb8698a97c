//! The factors of each priority, and what puts one job before the next.

use qlens_model::{Error, Snapshot, words};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::queue::{self, Entry};
use crate::{Report, Survey};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
    pub factors: Vec<(String, f64)>,
    /// Only when one job is asked about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_ahead: Option<Box<Rival>>,
}

/// The job just ahead in the same pool.
#[derive(Debug, Clone, Serialize, Deserialize)]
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
    fn new(entry: &Entry) -> Self {
        let Entry { job, place, .. } = *entry;
        Self {
            pool: place.pool.clone(),
            id: job.id.clone(),
            label: job.label.clone(),
            name: job.name.clone(),
            user: job.user.clone(),
            account: job.account.clone(),
            position: entry.position(),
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
pub(crate) fn rival<'a>(entries: &[Entry<'a>], entry: &Entry) -> Option<Entry<'a>> {
    let before = entry.position()?.checked_sub(1);
    entries.iter().find(|other| other.place.pool == entry.place.pool && other.position() == before).copied()
}

pub(crate) fn why_ahead(rival: &Entry, entry: &Entry) -> String {
    let label = &rival.job.label;
    let lead = rival.place.priority.zip(entry.place.priority).map(|(theirs, ours)| theirs - ours);
    if let Some(precedence) =
        rival.place.precedence.filter(|_| rival.place.precedence != entry.place.precedence)
    {
        return format!("Job {label} goes first whatever its priority, because it has {precedence}.");
    }
    let own = PriorityRow::new(entry);
    let gaps =
        rival.place.factors.iter().map(|(name, value)| (name, value - own.factor(name).unwrap_or(0.0)));
    match (lead, gaps.filter(|(name, _)| *name != "rounding").max_by(|a, b| a.1.total_cmp(&b.1))) {
        (Some(lead @ 1..), Some((name, gap))) if gap > 0.0 && !own.factors.is_empty() => {
            format!(
                "Job {label} leads by {}, mostly on {} ({gap:+.0}).",
                words::count(lead as u64, "point"),
                name.replace('_', " ")
            )
        }
        (Some(lead @ 1..), _) => {
            format!("Job {label} has a priority higher by {}.", words::grouped(lead as u64))
        }
        (Some(0) | None, _) => format!("Job {label} has no higher priority, but came first."),
        (Some(_), _) => format!("Job {label} goes first by a rule that comes before priority."),
    }
}

fn has_factors(snapshot: &Snapshot) -> bool {
    snapshot.jobs.iter().flat_map(|job| &job.places).any(|place| !place.factors.is_empty())
}

impl Survey<'_> {
    pub fn priorities(&self) -> Result<Report<PriorityRow>, Error> {
        self.gather(|source, notes| {
            let snapshot = source.snapshot;
            queue::require_jobs(snapshot)?;
            self.filter.owner.check(source)?;
            let mut entries = queue::entries(snapshot);
            entries.retain(|entry| self.filter.shows_pool(&entry.place.pool) && self.filter.owner.owns(source, entry.job));
            let all = entries.len();
            let has_factors = has_factors(snapshot);
            entries.retain(|entry| if has_factors { !entry.place.factors.is_empty() } else { entry.place.priority.is_some() });
            if entries.len() < all {
                let left_out = words::count((all - entries.len()) as u64, "job");
                notes.push(format!("Not listed: {left_out} whose priority the scheduler does not work out, such as held ones."));
            }
            Ok(entries.iter().map(PriorityRow::new).collect())
        })
    }

    /// One job in each of its pools, beside the job ahead.
    pub fn priority_of(&self, typed: &str) -> Result<Report<PriorityRow>, Error> {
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
                notes.push(format!("Job {} is not in line. {}", job.label, reason.text));
            }
            let entries = queue::entries(source.snapshot);
            let compared = |entry: &Entry| {
                let rival = rival(&entries, entry)
                    .map(|rival| Rival { job: PriorityRow::new(&rival), because: why_ahead(&rival, entry) });
                PriorityRow { job_ahead: rival.map(Box::new), ..PriorityRow::new(entry) }
            };
            Ok(entries
                .iter()
                .filter(|entry| entry.index == index && self.filter.shows_pool(&entry.place.pool))
                .map(compared)
                .collect())
        })
    }
}
