//! The explanation for one job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use qlens_model::{Advice, Error, Explanation, Reason, words};
use serde::Serialize;

use crate::lookup::Found;
use crate::queue::{self, Entry};
use crate::survey::Answered;
use crate::{QueueRow, Report, Survey};

/// The job's row of the queue, with its explanation. A job in several pools has a row for each.
#[derive(Debug, Clone, Default, Serialize)]
pub struct WhyRow {
    #[serde(flatten)]
    pub job: QueueRow,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub ends_by: Option<Timestamp>,
    /// Whose jobs are ahead, most first.
    pub ahead_by_user: Vec<UserAhead>,
    /// If the job can never start, the first has the code `never`.
    pub obstacles: Vec<Reason>,
    pub advice: Vec<Advice>,
    pub plan_leaves_out: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct UserAhead {
    pub user: String,
    pub jobs: u64,
}

impl<'a> Survey<'a> {
    pub fn why(&self, typed: &str) -> Result<Report<WhyRow>, Error> {
        self.why_of(self.find(typed)?, true)
    }

    /// Without `in_depth` there are no obstacles or advice, which take several plans to find.
    pub(crate) fn why_of(&self, (home, index): Found<'a>, in_depth: bool) -> Result<Report<WhyRow>, Error> {
        let mut report = self.gather(|source, notes| {
            Ok(if source.name == home.name {
                self.rows_of(source, index, in_depth, notes)
            } else {
                Vec::new()
            })
        })?;
        // What other sources cannot show has no bearing on this job.
        report.sources.retain(|source| source.name == home.name || !source.ok);
        report.taken_at = home.snapshot.taken_at;
        Ok(report)
    }

    fn rows_of(
        &self,
        source: Answered,
        index: usize,
        in_depth: bool,
        notes: &mut Vec<String>,
    ) -> Vec<WhyRow> {
        let (snapshot, job) = (source.snapshot, &source.snapshot.jobs[index]);
        if !job.state.is_queued() {
            let second = self.second_queues(source, notes).remove(&index);
            let behind = second.as_ref().filter(|second| second.state.is_queued()).and_then(|second| {
                self.rows_of(self.source_named(&second.source).ok()?, second.index, in_depth, notes)
                    .into_iter()
                    .next()
            });
            let row = queue::row_out_of_line(snapshot, index, second);
            return vec![WhyRow {
                job: row,
                started: job.started,
                ended: job.ended,
                ends_by: job.ends_by,
                ..behind.unwrap_or_default()
            }];
        }
        let (plan, entries) = (self.plan(source), queue::entries(snapshot));
        let Explanation { obstacles, advice } =
            if in_depth { source.rules.explain(index, source.run_times) } else { Explanation::default() };
        let row = |entry: &Entry| {
            let is_ahead = |other: &&Entry| {
                other.place.pool == entry.place.pool
                    && other.position().is_some()
                    && other.position() < entry.position()
            };
            let ahead: Vec<&Entry> = entries.iter().filter(is_ahead).collect();
            let job = queue::row(snapshot, &plan, entry);
            let mut obstacles = obstacles.clone();
            if let Some(never) = job.outlook.start_condition.clone().filter(|_| job.outlook.is_never()) {
                obstacles.retain(|obstacle| obstacle.text != never.text);
                obstacles.insert(0, never);
            } else if obstacles.iter().any(|obstacle| ["queue", "priority"].contains(&obstacle.code)) {
                obstacles.extend(priority_gap(entry, &ahead));
            }
            let ahead_by_user = by_user(&ahead);
            WhyRow {
                job,
                ahead_by_user,
                obstacles,
                advice: advice.clone(),
                plan_leaves_out: plan.leaves_out.clone(),
                ..WhyRow::default()
            }
        };
        let mut rows: Vec<WhyRow> = entries.iter().filter(|entry| entry.index == index).map(row).collect();
        rows.sort_by_key(|row| row.job.position.unwrap_or(u64::MAX));
        rows
    }
}

fn by_user(ahead: &[&Entry]) -> Vec<UserAhead> {
    let mut counts: BTreeMap<&String, u64> = BTreeMap::new();
    for (user, tasks) in ahead.iter().filter_map(|entry| Some((entry.job.user.as_ref()?, entry.job.tasks))) {
        *counts.entry(user).or_default() += tasks;
    }
    let mut users: Vec<UserAhead> =
        counts.into_iter().map(|(user, jobs)| UserAhead { user: user.clone(), jobs }).collect();
    users.sort_by_key(|user| Reverse(user.jobs));
    users
}

/// The factor on which the jobs of higher priority lead it most, on average.
fn priority_gap(entry: &Entry, ahead: &[&Entry]) -> Option<Reason> {
    let own = entry.place.priority?;
    let higher: Vec<&&Entry> = ahead
        .iter()
        .filter(|other| other.place.priority > Some(own) && !other.place.factors.is_empty())
        .collect();
    let mean = |value: &dyn Fn(&Entry) -> f64| {
        higher.iter().map(|other| value(other)).sum::<f64>() / higher.len() as f64
    };
    let theirs = |name: &String| {
        mean(&|other| {
            other.place.factors.iter().find(|(known, _)| known == name).map_or(0.0, |(_, value)| *value)
        })
    };
    let gaps = entry
        .place
        .factors
        .iter()
        .filter(|_| !higher.is_empty() && entry.place.factors.len() > 1)
        .map(|(name, value)| (name, *value, theirs(name)));
    let (name, value, theirs) = gaps.max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)))?;
    let lead = mean(&|other| (other.place.priority.unwrap_or(own) - own) as f64);
    let text = format!(
        "Its priority, {}, trails {} by {} on average, mostly on {}: {value:.0} against {theirs:.0}.",
        words::grouped(own.unsigned_abs()),
        words::count(higher.len() as u64, "job"),
        words::grouped(lead.round() as u64),
        name.replace('_', " "),
    );
    Some(Reason::new("priority_factor", text))
}
