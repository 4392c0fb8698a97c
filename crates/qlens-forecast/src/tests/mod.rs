//! The forecaster as a whole, on small simulated sites. A small network keeps debug builds quick.

mod simulation;

use std::sync::LazyLock;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{
    Device, Fit, Job, JobFacts, JobRecord, JobState, Per, Rules, Scenario, Shape, Snapshot, TimeLimits,
    Visibility,
};

use self::simulation::{FirstCome, history, job, known_at, pools};
use crate::backtest::backtest_with;
use crate::learner::Hyperparameters;
use crate::training::train_with;
use crate::walk::Effort;
use crate::{
    Backtest, Forecast, ForecastParts, Forecaster, JobForecast, LoadError, Model, NoForecast, PastForecast,
    TooLittleHistory,
};

const SMALL: Effort = Effort {
    arriving: Hyperparameters { widths: [12, 12], batch: 16, reviews: 2.0, ..Effort::FULL.arriving },
    waiting: Hyperparameters { widths: [12, 12], batch: 16, ..Effort::FULL.waiting },
    learns: true,
};
static HISTORY: LazyLock<Vec<JobRecord>> = LazyLock::new(|| history(7, 1600));
static BACKTEST: LazyLock<Backtest> = LazyLock::new(|| backtest(&HISTORY));
/// A model, and the site at the instant of its training, when several jobs wait for GPUs.
static LIVE: LazyLock<(Model, FirstCome)> = LazyLock::new(|| {
    let instants = HISTORY[1400..].iter().map(|record| record.eligible + SignedDuration::from_secs(1));
    let mut sites = instants.map(|now| FirstCome::at(&HISTORY, now, now));
    let site =
        sites.find(|site| waiting(&site.0).filter(|(_, job)| job.gpus.is_some()).count() >= 5).unwrap();
    (train(&HISTORY, site.0.taken_at), site)
});

fn train(records: &[JobRecord], now: Timestamp) -> Model {
    let mut model = train_with(records, &pools(), now, SMALL).unwrap();
    model.expect_more_like(&Vec::from_iter(
        records.iter().map(|record| (record.clone(), JobFacts::default())),
    ));
    model
}

fn forecasts(model: &Model, site: &FirstCome) -> Vec<Result<JobForecast, NoForecast>> {
    Forecaster::new(model, site).unwrap().of_queue(&site.plan(Scenario::of(&TimeLimits))).concat()
}

fn on_arrival(model: &Model, site: &FirstCome, record: &JobRecord) -> Result<Forecast, NoForecast> {
    let gpus = record.gpus.map(|count| Device { name: "gpu".into(), model: None, count, per: Per::Job });
    let shape = Shape { devices: Vec::from_iter(gpus), time_limit: record.time_limit, ..Shape::default() };
    let fit = Fit { pool: record.pool.clone(), exists: Some(1), ..Fit::default() };
    Forecaster::new(model, site)?.of_shape(&shape, &job(record), &[fit]).remove(0)
}

fn backtest(records: &[JobRecord]) -> Backtest {
    backtest_with(records, &pools(), |_, _| (), SMALL).unwrap()
}

fn waiting(snapshot: &Snapshot) -> impl Iterator<Item = (usize, &Job)> {
    snapshot.jobs.iter().enumerate().filter(|(_, job)| job.state == JobState::Waiting)
}

fn quantiles(backtest: &Backtest) -> Vec<[i64; 3]> {
    backtest.predictions.iter().map(|job| [job.p10_s, job.p50_s, job.p90_s]).collect()
}

/// The history, with other outcomes and requests wherever they were not known on the arrival of job `cut`.
fn scrambled(cut: usize) -> Vec<JobRecord> {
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
    scrambled
}

#[test]
fn scrambling_the_future_changes_no_earlier_forecast() {
    for cut in [480, 1220] {
        let (before, after) = (quantiles(&BACKTEST), quantiles(&backtest(&scrambled(cut))));
        let known = cut + 1 - HISTORY.len() / 5;
        assert_eq!(before[..known], after[..known]);
        assert_ne!(before[known..], after[known..]);
    }
}

/// The bytes hold the networks, their calibration, the run times, the arrivals, the track record and the blend.
#[test]
fn nothing_that_a_model_stores_depends_on_the_future() {
    for cut in [480, 1220] {
        let now = HISTORY[cut].eligible;
        let stored = |records: &[JobRecord]| {
            let given = |record: &JobRecord| PastForecast {
                user: record.user.clone(),
                at: record.eligible,
                parts: ForecastParts { learned: [0.0, 600.0, 9000.0], played: [60.0, 90.0, 4000.0] },
                started: record.started,
            };
            let mut model = train(records, now);
            model.weigh_plays(&Vec::from_iter(records[..cut].iter().map(given)));
            model.to_bytes()
        };
        assert!(stored(&HISTORY) == stored(&scrambled(cut)));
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
        let model = Model::from_bytes(&train(&known_at(&HISTORY, now), now).to_bytes()).unwrap();
        let given = on_arrival(&model, &FirstCome::at(&HISTORY[..index], now, now), record).unwrap();
        let waits = [given.p10, given.p50, given.p90].map(|at| at.duration_since(now).as_secs());
        assert_eq!(waits, [predicted.p10_s, predicted.p50_s, predicted.p90_s]);
    }
}

#[test]
fn the_jobs_that_ended_since_training_are_taken_in_as_training_would() {
    let (model, site) = &*LIVE;
    let (synced, now) = (site.0.taken_at, site.0.taken_at + SignedDuration::from_hours(6));
    let (later, fresh) = (FirstCome::at(&HISTORY, synced, now), train(&HISTORY, now));
    let caught_up = model.stats_after(&later.0);
    assert!(caught_up.all_starts > model.stats.all_starts + 20);
    for key in HISTORY.iter().flat_map(|record| model.encoder.encode(record).keys) {
        assert_eq!(caught_up.of(key), fresh.stats.of(key));
    }
}

#[test]
fn forecasts_for_jobs_that_have_waited_never_lie_in_the_past() {
    let (model, site) = &*LIVE;
    for hours in [0, 1, 30] {
        let mut later = site.clone();
        later.0.taken_at += SignedDuration::from_hours(hours);
        let forecasts = forecasts(model, &later);
        for (index, _) in waiting(&later.0) {
            let Forecast { p10, p50, p90, .. } = forecasts[index].unwrap().forecast;
            assert!([later.0.taken_at, p10, p50, p90].is_sorted(), "{p10} {p50} {p90}");
        }
    }
}

#[test]
fn plays_go_by_learned_run_times_and_not_by_limits() {
    let (model, site) = &*LIVE;
    let (index, last) = waiting(&site.0).filter(|(_, job)| job.gpus.is_some()).last().unwrap();
    let until = |start: Timestamp| start.duration_since(site.0.taken_at).as_secs_f32();
    let played = forecasts(model, site)[index].unwrap().parts.unwrap().played;
    let Some(qlens_model::Start::At(planned)) = site.plan(Scenario::of(&TimeLimits)).starts[index] else {
        panic!()
    };
    assert!(
        played[0] < played[2] && (0.2..0.6).contains(&(played[1] / until(planned))),
        "{played:?} for {last:?}"
    );
}

#[test]
fn the_half_that_has_been_right_is_trusted() {
    let (model, site) = &*LIVE;
    let (right, wrong) = ([500.0, 600.0, 700.0], [0.0, 10.0, 20.0]);
    let weight = |parts: ForecastParts, count: i64| {
        let given = |hours: i64| {
            let at = site.0.taken_at - SignedDuration::from_hours(hours);
            PastForecast { user: None, at, parts, started: Some(at + SignedDuration::from_secs(600)) }
        };
        let mut model = model.clone();
        model.weigh_plays(&Vec::from_iter((1..=count).map(given)));
        model.blend.weight(&site.0, true)
    };
    assert_eq!(weight(ForecastParts { learned: wrong, played: right }, 40), 1.0);
    assert_eq!(weight(ForecastParts { learned: right, played: wrong }, 40), 0.0);
    assert!((0.3..0.6).contains(&weight(ForecastParts { learned: right, played: wrong }, 1)));
}

#[test]
fn it_beats_recent_waits_on_arrival_and_in_use() {
    assert!(
        BACKTEST.forecast.loss.unwrap() < 0.8 * BACKTEST.rolling.loss.unwrap(),
        "{:?}",
        BACKTEST.forecast
    );
    let record = LIVE.0.comparison();
    assert!(record.favours_learned() && record.user_days < record.looks, "{record:?}");
    assert!((0.8..1.0).contains(&record.learned.within_p90.unwrap()), "{record:?}");
}

#[test]
fn networks_that_have_not_proved_better_give_way_to_recent_waits() {
    let (model, site) = &*LIVE;
    let (index, job) = waiting(&site.0).find(|(_, job)| job.gpus.is_some()).unwrap();
    let encoded = model.encoder.encode(&JobRecord::from_job(job).unwrap());
    let age = (site.0.taken_at.as_second() - encoded.eligible) as f32;
    let baseline =
        model.stats.recent_waits(encoded.keys[crate::encoding::MACHINE]).remaining_s(age).map(f32::round);
    let learned = |change: fn(&mut crate::Comparison)| {
        let mut model = model.clone();
        change(&mut model.comparison);
        forecasts(&model, site)[index].unwrap().parts.unwrap().learned
    };
    assert_ne!(learned(|_| ()), baseline);
    assert_eq!(learned(|record| record.user_days = 29), baseline);
    assert_eq!(learned(|record| record.learned.loss = record.baseline.loss), baseline);
}

#[test]
fn it_says_why_it_has_no_forecast() {
    let (model, site) = &*LIVE;
    let running = site.0.jobs.iter().position(|job| job.state == JobState::Running).unwrap();
    assert_eq!(forecasts(model, site)[running], Err(NoForecast::NotInLine));
    let elsewhere = JobRecord { pool: "new".into(), ..HISTORY[0].clone() };
    assert_eq!(on_arrival(model, site, &elsewhere), Err(NoForecast::NewPool { started: 0, needed: 20 }));

    let refusal = |snapshot| Forecaster::new(model, &FirstCome(snapshot)).err();
    let taken_at = site.0.taken_at + SignedDuration::from_hours(24 * 40);
    assert_eq!(
        refusal(Snapshot { visibility: Visibility::Nothing, ..site.0.clone() }),
        Some(NoForecast::QueueUnseen)
    );
    assert_eq!(refusal(Snapshot { taken_at, ..site.0.clone() }), Some(NoForecast::Stale { days: 40 }));

    assert_eq!(crate::train(&[], &[], taken_at).err(), Some(TooLittleHistory { started: 0, needed: 200 }));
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
    assert_eq!(Model::from_bytes(&bytes).err(), Some(LoadError::Format { found: 9, expected: 3 }));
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
    let (model, site) = &*LIVE;
    let mut young = model.clone();
    young.reach_s = 60;
    let large = HISTORY.iter().find(|record| record.gpus == Some(8)).unwrap();
    assert!(on_arrival(model, site, large).is_ok());
    assert_eq!(on_arrival(&young, site, large), Err(NoForecast::BeyondHistory));
}

#[test]
fn plays_that_lack_a_rule_put_a_p90_off_and_never_hasten_it() {
    let p90 = |played| {
        crate::ForecastParts { learned: [60.0, 600.0, 6000.0], played }.only_delaying().blended(0.5)[2]
    };
    assert!((p90([0.0; 3]) - 6000.0).abs() < 1.0 && p90([9000.0; 3]) > 7000.0);
}
