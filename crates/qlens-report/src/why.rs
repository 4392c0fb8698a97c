//! The explanation for one job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use qlens_forecast::{Forecast, Model};
use qlens_model::{Advice, Code, Error, Explanation, Job, Reason, words};
use serde::{Deserialize, Serialize};

use crate::lookup::Found;
use crate::queue::{self, Entry};
use crate::reading::Answered;
use crate::timeline::Timeline;
use crate::{QueueRow, Report, Survey};

/// The job's row of the queue, with its explanation. A job in several pools has a row for each.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
    pub advice: Vec<AdviceRow>,
    /// How the forecasts have fared at this site.
    pub track_record: Option<TrackRecord>,
    pub plan_leaves_out: Vec<String>,
    pub timeline: Option<Timeline>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AdviceRow {
    #[serde(flatten)]
    pub advice: Advice,
    /// For the changed job.
    pub forecast: Option<Forecast>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TrackRecord {
    pub samples: u64,
    pub median_error_s: i64,
    /// The share of jobs that started by their p90.
    pub within_p90: Option<f64>,
}

impl TrackRecord {
    pub fn of(model: &Model) -> Self {
        let own = model.track_record();
        Self { samples: own.samples, median_error_s: own.median_error.as_secs(), within_p90: own.within_p90 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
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
            let row = queue::row_out_of_line(source, index, second);
            return vec![WhyRow {
                job: row,
                started: job.started,
                ended: job.ended,
                ends_by: job.ends_by,
                ..behind.unwrap_or_default()
            }];
        }
        let Explanation { obstacles, advice } =
            if in_depth { self.explanation(source, index) } else { Explanation::default() };
        let (prospects, entries) = (self.prospects(source), queue::entries(snapshot));
        let advice = ranked(source, job, advice);
        let row = |entry: &Entry| {
            let is_ahead = |other: &&Entry| {
                other.place.pool == entry.place.pool
                    && other.position().is_some()
                    && other.position() < entry.position()
            };
            let ahead: Vec<&Entry> = entries.iter().filter(is_ahead).collect();
            let job = queue::row(source, prospects, entry);
            notes.extend(prospects.lack(source, index, entry.place_index));
            let track_record =
                job.outlook.forecast.and(source.hindsight.model.as_deref()).map(TrackRecord::of);
            let mut obstacles = obstacles.clone();
            if let Some(never) = job.outlook.start_condition.clone().filter(|_| job.outlook.is_never()) {
                obstacles.retain(|obstacle| obstacle.text != never.text);
                obstacles.insert(0, never);
            } else if obstacles.iter().any(|obstacle| matches!(obstacle.code, Code::Queue | Code::Priority)) {
                obstacles.extend(priority_gap(entry, &ahead));
            }
            let ahead_by_user = by_user(&ahead);
            WhyRow {
                job,
                ahead_by_user,
                obstacles,
                advice: advice.clone(),
                plan_leaves_out: prospects.plan.leaves_out.iter().map(|note| note.text.clone()).collect(),
                track_record,
                timeline: in_depth.then(|| Timeline::of(source, &prospects.plan, index, &entry.place.pool)),
                ..WhyRow::default()
            }
        };
        let mut rows: Vec<WhyRow> = entries.iter().filter(|entry| entry.index == index).map(row).collect();
        rows.sort_by_key(|row| row.job.position.unwrap_or(u64::MAX));
        rows
    }
}

/// By the likely start of the changed job: its forecast, unless even the plan has it start sooner.
fn ranked(source: Answered, job: &Job, advice: Vec<Advice>) -> Vec<AdviceRow> {
    let row = |advice: Advice| {
        let forecast = advice
            .size
            .as_ref()
            .and_then(|request| source.hindsight.forecast_new(source.snapshot, request, job)?.ok());
        AdviceRow {
            forecast: forecast
                .filter(|forecast| advice.planned_start.is_none_or(|start| forecast.p50 < start)),
            advice,
        }
    };
    let mut rows: Vec<AdviceRow> = advice.into_iter().map(row).collect();
    rows.sort_by_key(|row| {
        row.forecast.map(|forecast| forecast.p50).or(row.advice.planned_start).unwrap_or(Timestamp::MAX)
    });
    rows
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
    // Where the priority is a factor itself, the source has already said so.
    if name == "priority" {
        return None;
    }
    let lead = mean(&|other| (other.place.priority.unwrap_or(own) - own) as f64);
    let text = format!(
        "Its priority, {}, trails {} by {} on average, mostly on {}: {value:.0} against {theirs:.0}.",
        words::grouped(own.unsigned_abs()),
        words::count(higher.len() as u64, "job"),
        words::grouped(lead.round() as u64),
        name.trim_start_matches("tres:").replace("gres/gpu", "GPUs").replace('_', " "),
    );
    Some(Reason::new(Code::PriorityFactor, text))
}
