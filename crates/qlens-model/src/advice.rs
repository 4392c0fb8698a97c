//! Why one job waits, and the one policy by which every scheduler's advice is chosen and ranked.

use std::cmp::Reverse;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::zone::Rfc3339;
use crate::{Reason, Start};

const MOST_ADVICE: usize = 5;
/// A change must save this much, and a twentieth of the wait, to be worth making.
const LEAST_GAIN_S: i64 = 60;

#[derive(Debug, Clone, Default)]
pub struct Explanation {
    /// Everything that holds the job back, not only what the scheduler met first.
    pub obstacles: Vec<Reason>,
    /// Only changes that the plan shows to help, best first.
    pub advice: Vec<Advice>,
}

/// What a piece of advice changes. A site can switch each kind off.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AdviceKind {
    /// Lifting a hold, a begin time or a dependency, or approving a deployment.
    Release,
    Qos,
    Account,
    Nice,
    /// How many of an array's tasks run at once.
    Throttle,
    /// Another partition or queue.
    Pool,
    /// Other GPUs or nodes.
    Hardware,
    TimeLimit,
    /// Fewer GPUs, CPUs or pods, or less memory.
    Size,
    /// Cancelling runs that a newer one has made needless.
    Cancel,
    /// Also any kind of a later release.
    #[default]
    #[serde(other)]
    Other,
}

impl AdviceKind {
    /// Whether the job then runs just as it would have.
    pub fn keeps_job(self) -> bool {
        matches!(self, Self::Release | Self::Qos | Self::Account | Self::Nice | Self::Throttle)
    }
}

/// One change to a job, with the start that the engine gives the changed job.
#[derive(Debug, Clone)]
pub struct Trial {
    pub kind: AdviceKind,
    pub text: String,
    pub command: String,
    pub start: Start,
    /// For work of many tasks, when all are done without the change, and with it.
    pub finishes: Option<[Timestamp; 2]>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    #[serde(default)]
    pub kind: AdviceKind,
    /// It says what the change costs, if anything.
    pub text: String,
    /// What makes the change, quoted for a shell. qlens never runs it.
    pub command: String,
    /// How much sooner the job starts; `None` if it has no planned start as it stands.
    pub gain_s: Option<i64>,
    /// Its planned start after the change; `None` if the change only clears its way to the queue.
    #[schemars(with = "Option<Rfc3339>")]
    pub planned_start: Option<Timestamp>,
    /// For an array, when it is done after the change: at the pace of its ended tasks, else by their limits.
    #[serde(default)]
    #[schemars(with = "Option<Rfc3339>")]
    pub finish: Option<Timestamp>,
    /// How much sooner that is.
    #[serde(default)]
    pub finish_gain_s: Option<i64>,
}

impl Advice {
    /// Each series varies one thing, from mild to drastic, and gives at most one piece of advice.
    pub fn choose(
        now: Timestamp,
        present: &Start,
        series: impl IntoIterator<Item = Vec<Trial>>,
    ) -> Vec<Self> {
        let gain = |advice: &Self| Reverse(advice.finish_gain_s.or(advice.gain_s));
        let best = |trials: Vec<Trial>| {
            // With no start to beat there is no gain, so the mildest is taken.
            trials.into_iter().filter_map(|trial| Self::if_helpful(now, present, trial)).min_by_key(gain)
        };
        let mut advice: Vec<Self> = series.into_iter().filter_map(best).collect();
        advice.sort_by_key(|one| {
            (gain(one), one.planned_start.unwrap_or(Timestamp::MAX), !one.kind.keeps_job())
        });
        advice
    }

    /// The few to show. Those that change what the job runs on are the first to go.
    pub fn shortlist(mut advice: Vec<Self>, switched_off: &[AdviceKind]) -> Vec<Self> {
        advice.retain(|one| !switched_off.contains(&one.kind));
        while advice.len() > MOST_ADVICE {
            let drastic = advice[1..].iter().rposition(|one| !one.kind.keeps_job());
            advice.remove(drastic.map_or(advice.len() - 1, |place| place + 1));
        }
        advice
    }

    fn if_helpful(now: Timestamp, present: &Start, trial: Trial) -> Option<Self> {
        let Trial { kind, text, command, start, finishes } = trial;
        let planned_start = if let Start::At(instant) = start { Some(instant) } else { None };
        let worthwhile = |before: Timestamp, after: Timestamp| {
            let least = LEAST_GAIN_S.max(before.duration_since(now).as_secs() / 20);
            Some(before.duration_since(after).as_secs()).filter(|gain| *gain >= least)
        };
        let (gain_s, finish_gain_s) = match (present, finishes) {
            (Start::At(present), Some([before, after])) => {
                (Some(present.duration_since(planned_start?).as_secs()), Some(worthwhile(before, after)?))
            }
            (Start::At(present), None) => (Some(worthwhile(*present, planned_start?)?), None),
            _ if present.needs_action() && !start.needs_action() => (None, None),
            // The jobs that it waits for may end at any moment, so only "now" is surely sooner.
            (Start::After(_), _) if planned_start == Some(now) => (None, None),
            _ => return None,
        };
        let finish = finishes.filter(|_| finish_gain_s.is_some()).map(|[_, after]| after);
        Some(Self { kind, text, command, gain_s, planned_start, finish, finish_gain_s })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Awaited;

    fn at(seconds: i64) -> Start {
        Start::At(Timestamp::from_second(seconds).unwrap())
    }

    /// Each trial is named by its series and its place there.
    fn chosen(present: Start, series: &[&[Start]]) -> Vec<String> {
        let trials = |(name, starts): (char, &&[Start])| {
            let trial = |(place, start): (usize, &Start)| Trial {
                kind: AdviceKind::Size,
                finishes: None,
                text: format!("{name}{place}"),
                command: String::new(),
                start: start.clone(),
            };
            starts.iter().enumerate().map(trial).collect()
        };
        let advice = Advice::choose(Timestamp::UNIX_EPOCH, &present, ('a'..).zip(series).map(trials));
        advice.into_iter().map(|advice| advice.text).collect()
    }

    #[test]
    fn the_mildest_of_the_soonest_is_taken_if_it_gains_enough() {
        let series: &[&[Start]] = &[&[at(900), at(500), at(500)], &[at(9600)], &[at(0)]];
        assert_eq!(chosen(at(10_000), series), ["c0", "a1"]);
    }

    #[test]
    fn what_keeps_the_job_stays_on_a_full_list_unless_it_is_switched_off() {
        let kinds = [[AdviceKind::Size; 6].as_slice(), &[AdviceKind::Qos]].concat();
        let all = Vec::from_iter(kinds.into_iter().map(|kind| Advice { kind, ..Advice::default() }));
        let last = |off: &[AdviceKind]| Advice::shortlist(all.clone(), off)[MOST_ADVICE - 1].kind;
        assert_eq!([last(&[]), last(&[AdviceKind::Qos])], [AdviceKind::Qos, AdviceKind::Size]);
    }

    #[test]
    fn with_no_start_to_beat_only_what_surely_helps_is_taken() {
        let (held, unknown) = (Start::After(Awaited::Action(String::new())), Start::Unknown(String::new()));
        let series: &[&[Start]] = &[&[held.clone(), unknown.clone()], &[at(900), at(0)]];
        assert_eq!(chosen(held, series), ["b0", "a1"]);
        assert_eq!(chosen(Start::After(Awaited::Jobs(String::new())), series), ["b1"]);
        assert_eq!(chosen(unknown, series), [""; 0]);
    }
}
