//! Why one job waits, and the one policy by which every scheduler's advice is chosen and ranked.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::zone::Rfc3339;
use crate::{JobSize, Reason, Start};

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

/// One change to a job, with the start that the engine gives the changed job.
#[derive(Debug, Clone)]
pub struct Trial {
    pub text: String,
    pub command: String,
    pub start: Start,
    pub size: Option<JobSize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    pub text: String,
    /// What makes the change, quoted for a shell. qlens never runs it.
    pub command: String,
    /// How much sooner the job starts; `None` if it has no planned start as it stands.
    pub gain_s: Option<i64>,
    /// Its planned start after the change; `None` if the change only clears its way to the queue.
    #[schemars(with = "Option<Rfc3339>")]
    pub planned_start: Option<Timestamp>,
    /// The job after the change, if the change is to what a forecast goes by.
    #[serde(skip)]
    pub size: Option<JobSize>,
}

impl Advice {
    /// Each series varies one thing, from mild to drastic, and gives at most one piece of advice.
    pub fn choose(
        now: Timestamp,
        present: &Start,
        series: impl IntoIterator<Item = Vec<Trial>>,
    ) -> Vec<Self> {
        let best = |trials: Vec<Trial>| {
            let helpful = trials.into_iter().filter_map(|trial| Self::if_helpful(now, present, trial));
            // With no start to beat there is no gain, so the mildest is taken.
            helpful.min_by_key(|advice| std::cmp::Reverse(advice.gain_s))
        };
        let mut advice: Vec<Self> = series.into_iter().filter_map(best).collect();
        advice.sort_by_key(|advice| advice.planned_start.unwrap_or(Timestamp::MAX));
        advice.truncate(MOST_ADVICE);
        advice
    }

    fn if_helpful(now: Timestamp, present: &Start, trial: Trial) -> Option<Self> {
        let Trial { text, command, start, size } = trial;
        let planned_start = if let Start::At(instant) = start { Some(instant) } else { None };
        let gain_s = match present {
            Start::At(present) => {
                let least = LEAST_GAIN_S.max(present.duration_since(now).as_secs() / 20);
                Some(Some(present.duration_since(planned_start?).as_secs()).filter(|gain| *gain >= least)?)
            }
            _ if present.needs_action() && !start.needs_action() => None,
            // The jobs that it waits for may end at any moment, so only "now" is surely sooner.
            Start::After(_) if planned_start == Some(now) => None,
            _ => return None,
        };
        Some(Self { text, command, gain_s, planned_start, size })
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
                text: format!("{name}{place}"),
                command: String::new(),
                start: start.clone(),
                size: None,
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
    fn with_no_start_to_beat_only_what_surely_helps_is_taken() {
        let (held, unknown) = (Start::After(Awaited::Action(String::new())), Start::Unknown(String::new()));
        let series: &[&[Start]] = &[&[held.clone(), unknown.clone()], &[at(900), at(0)]];
        assert_eq!(chosen(held, series), ["b0", "a1"]);
        assert_eq!(chosen(Start::After(Awaited::Jobs(String::new())), series), ["b1"]);
        assert_eq!(chosen(unknown, series), [""; 0]);
    }
}
