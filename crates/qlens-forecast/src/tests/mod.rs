//! The forecaster as a whole, on small simulated sites. A small network keeps debug builds quick.

mod simulation;

use std::sync::LazyLock;

use fastrand::Rng;
use jiff::SignedDuration;
use qlens_model::{Job, JobRecord, JobState, Snapshot, Visibility};

use self::simulation::{history, job, known_at, pools, snapshot};
use crate::backtest::backtest_with;
use crate::learner::Effort;
use crate::training::train_with;
use crate::{Backtest, LoadError, Model, NoForecast, TooLittleHistory};

const SMALL: Effort = Effort { widths: [12, 12], batch: 16, reviews: 2.0 };

static HISTORY: LazyLock<Vec<JobRecord>> = LazyLock::new(|| history(7, 500));
static BACKTEST: LazyLock<Backtest> = LazyLock::new(|| backtest(&HISTORY));
/// A model, and the site at the instant of its training, when several jobs wait.
static LIVE: LazyLock<(Model, Snapshot)> = LazyLock::new(|| {
    let mut snapshots = HISTORY[400..].iter().map(|record| snapshot(&HISTORY, record.eligible));
    let snapshot = snapshots.find(|snapshot| waiting(snapshot).count() >= 5).unwrap();
    (train_with(&HISTORY, &pools(), snapshot.taken_at, SMALL).unwrap(), snapshot)
});

fn backtest(records: &[JobRecord]) -> Backtest {
    backtest_with(records, &pools(), |_, _| (), SMALL).unwrap()
}

fn waiting(snapshot: &Snapshot) -> impl Iterator<Item = (usize, &Job)> {
    snapshot.jobs.iter().enumerate().filter(|(_, job)| job.state == JobState::Waiting)
}

fn quantiles(backtest: &Backtest) -> Vec<[i64; 3]> {
    backtest.predictions.iter().map(|job| [job.p10_s, job.p50_s, job.p90_s]).collect()
}

#[test]
fn scrambling_the_future_changes_no_earlier_forecast() {
    for cut in [180, 420] {
        let now = HISTORY[cut].eligible;
        let mut rng = Rng::with_seed(cut as u64);
        let mut scrambled = HISTORY.clone();
        for (index, record) in scrambled.iter_mut().enumerate() {
            let mut after = |from| from + SignedDuration::from_secs(rng.i64(0..3) * rng.i64(0..5000));
            if record.started.or(record.ended).unwrap() >= now {
                record.started = Some(after(now.max(record.eligible))).filter(|_| index % 5 != 0);
            }
            if record.ended.unwrap() >= now {
                record.ended = Some(after(record.started.unwrap_or(record.eligible).max(now)));
            }
            if index > cut {
                record.gpus = Some(rng.u64(1..8));
            }
        }
        let (before, after) = (quantiles(&BACKTEST), quantiles(&backtest(&scrambled)));
        let known = cut + 1 - HISTORY.len() / 5;
        assert_eq!(before[..known], after[..known]);
        assert_ne!(before[known..], after[known..]);
    }
}

#[test]
fn a_stored_model_and_a_snapshot_give_the_forecast_of_the_backtest() {
    let long_waits = BACKTEST.predictions.iter().filter(|job| job.p50_s > 60);
    let predictions: Vec<_> = long_waits.rev().step_by(17).take(2).collect();
    assert_eq!(predictions.len(), 2);
    for predicted in predictions {
        let index = HISTORY.iter().position(|record| record.id == predicted.id).unwrap();
        let (record, now) = (&HISTORY[index], HISTORY[index].eligible);
        let trained = train_with(&known_at(&HISTORY, now), &pools(), now, SMALL).unwrap();
        let model = Model::from_bytes(&trained.to_bytes()).unwrap();

        let listed = model.forecasts(&snapshot(&HISTORY[..=index], now)).pop().unwrap()[0].unwrap();
        let waits = [listed.p10, listed.p50, listed.p90].map(|at| at.duration_since(now).as_secs());
        assert_eq!(waits, [predicted.p10_s, predicted.p50_s, predicted.p90_s]);
        assert_eq!(
            model.forecast_new(&snapshot(&HISTORY[..index], now), &record.pool, &job(record)),
            Ok(listed)
        );
    }
}

#[test]
fn forecasts_for_jobs_that_have_waited_never_lie_in_the_past() {
    let (model, snapshot) = &*LIVE;
    for hours in [0, 1, 30] {
        let later =
            Snapshot { taken_at: snapshot.taken_at + SignedDuration::from_hours(hours), ..snapshot.clone() };
        let forecasts = model.forecasts(&later);
        for (index, _) in waiting(&later) {
            let forecast = forecasts[index][0].unwrap();
            assert!([later.taken_at, forecast.p10, forecast.p50, forecast.p90].is_sorted(), "{forecast:?}");
        }
    }
}

#[test]
fn it_beats_rolling_quantiles_and_keeps_a_track_record() {
    assert!(
        BACKTEST.forecast.loss.unwrap() < 0.8 * BACKTEST.rolling.loss.unwrap(),
        "{:?}",
        BACKTEST.forecast
    );
    let record = LIVE.0.track_record();
    assert!((200..400).contains(&record.samples), "{record:?}");
    assert!((0.8..1.0).contains(&record.within_p90.unwrap()), "{record:?}");
}

#[test]
fn it_says_why_it_has_no_forecast() {
    let (model, snapshot) = &*LIVE;
    let new = job(&HISTORY[0]);
    let running = snapshot.jobs.iter().position(|job| job.state == JobState::Running).unwrap();
    assert_eq!(model.forecasts(snapshot)[running], [Err(NoForecast::NotInLine)]);
    assert_eq!(
        model.forecast_new(snapshot, "new", &new),
        Err(NoForecast::NewPool { started: 0, needed: 20 })
    );

    let unseen = Snapshot { visibility: Visibility::Nothing, ..snapshot.clone() };
    assert_eq!(model.forecast_new(&unseen, "gpu", &new), Err(NoForecast::QueueUnseen));
    let late =
        Snapshot { taken_at: snapshot.taken_at + SignedDuration::from_hours(24 * 40), ..snapshot.clone() };
    assert_eq!(model.forecasts(&late)[0], [Err(NoForecast::Stale { days: 40 })]);

    let refusal = crate::train(&[], &[], snapshot.taken_at).err();
    assert_eq!(refusal, Some(TooLittleHistory { started: 0, needed: 200 }));
    assert!(crate::train(&HISTORY, &pools(), HISTORY[150].eligible).is_err());
}

#[test]
fn damaged_or_foreign_bytes_are_refused() {
    let mut bytes = LIVE.0.to_bytes();
    assert_eq!(Model::from_bytes(&[]).err(), Some(LoadError::Damaged));
    assert_eq!(Model::from_bytes(&bytes[..bytes.len() - 1]).err(), Some(LoadError::Damaged));
    bytes[5000] ^= 1;
    assert_eq!(Model::from_bytes(&bytes).err(), Some(LoadError::Damaged));
    bytes[0] = 9;
    assert_eq!(Model::from_bytes(&bytes).err(), Some(LoadError::Format { found: 9, expected: 2 }));
}

#[test]
fn run_times_are_learned_by_name_where_there_are_no_limits() {
    let run = |name: &str, pool: &str| {
        let record = JobRecord { name: name.into(), pool: pool.into(), tasks: 1, ..JobRecord::default() };
        LIVE.0.likely_run_time(&job(&record)).map(|run| run.as_secs())
    };
    assert!((240..=360).contains(&run("lint", "ci").unwrap()));
    assert!((1200..=1800).contains(&run("build", "ci").unwrap()));
    assert_eq!(run("lint", "new"), None);

    let lint = job(&JobRecord { name: "lint".into(), pool: "ci".into(), tasks: 1, ..JobRecord::default() });
    let after = |seconds| LIVE.0.run_quantiles(&lint, SignedDuration::from_secs(seconds));
    let (fresh, late) = (after(0).unwrap(), after(320).unwrap());
    let seconds = [fresh.p10, fresh.p50, fresh.p90].map(|run| run.as_secs());
    assert!(240 <= seconds[0] && seconds.is_sorted() && seconds[2] <= 360, "{fresh:?}");
    assert!(late.p10.as_secs() >= 320 && late.samples < fresh.samples);
    assert_eq!(after(400), None);
}

#[test]
fn held_jobs_leave_no_record_and_the_rest_convert_without_loss() {
    let record = &HISTORY[3];
    assert_eq!(JobRecord::from_job(&job(record)).as_ref(), Some(record));
    assert_eq!(JobRecord::from_job(&Job { state: JobState::Blocked, ..job(record) }), None);
    let cancelled_while_held = Job { submitted: record.ended, eligible: None, started: None, ..job(record) };
    assert_eq!(JobRecord::from_job(&cancelled_while_held), None);
}

#[test]
fn absurd_records_do_not_spoil_the_model() {
    let mut records = HISTORY[..260].to_vec();
    records[20].started = Some(jiff::Timestamp::MIN);
    records[21].eligible = jiff::Timestamp::MIN;
    records[22].ended = Some(jiff::Timestamp::MAX);
    records[23].time_limit = Some(SignedDuration::MAX);
    for record in &mut records[30..34] {
        (record.gpus, record.tasks) = (Some(u64::MAX), u64::MAX);
    }
    records[35].gpus = None;
    let backtest = backtest(&records);
    assert!(
        backtest.forecast.loss.unwrap() < 1.5 * backtest.rolling.loss.unwrap(),
        "{:?}",
        backtest.forecast
    );
}

#[test]
fn a_wait_longer_than_the_history_is_not_forecast() {
    let (model, snapshot) = &*LIVE;
    let mut young = model.clone();
    young.reach_s = 60;
    let large = job(HISTORY.iter().find(|record| record.gpus == Some(8)).unwrap());
    assert!(model.forecast_new(snapshot, "gpu", &large).is_ok());
    assert_eq!(young.forecast_new(snapshot, "gpu", &large), Err(NoForecast::BeyondHistory));
}
