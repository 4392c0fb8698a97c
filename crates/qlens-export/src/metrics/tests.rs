use qlens_model::{Job, JobState, Place, Source};

use super::*;

const DOCS: &str = include_str!("../../../../docs/metrics.md");
const DASHBOARD: &str = include_str!("../../../../contrib/grafana/qlens.json");
const ALERTS: &str = include_str!("../../../../contrib/prometheus/alerts.yml");

fn reading(name: &str, source: &dyn Source, change: impl Fn(&mut qlens_model::Capture)) -> Reading {
    let folders =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../qlens/tests/fixtures/odd")).unwrap();
    let mut captures = folders.map(|folder| qlens_model::Capture::load(&folder.unwrap().path()).unwrap());
    let mut capture = captures.find(|capture| capture.kind == source.kind()).unwrap();
    change(&mut capture);
    let outcome = source.parse(&capture, &Needs::present());
    Reading::new(name, source.kind(), outcome)
}

fn demo() -> Vec<Reading> {
    vec![
        reading("hpc", &qlens_slurm::Slurm::default(), |_| {}),
        reading("k8s", &qlens_kueue::Kueue::default(), |_| {}),
        reading("ci", &qlens_github::GitHub::new(Default::default()), |_| {}),
    ]
}

fn scrape(readings: &[Reading], health: &[Health]) -> String {
    let now = Timestamp::from_second(1000).unwrap();
    Metrics::new(readings, &Classes::default(), &Metrics::default()).render(health, now)
}

fn health(source: &str) -> Health {
    Health {
        source: source.into(),
        kind: "github".into(),
        is_up: true,
        poll_duration: Some(Duration::from_millis(250)),
        last_success: Timestamp::from_second(940).ok(),
        rate_limit_remaining: Some(4321),
    }
}

/// The values of the series whose text begins so.
fn values(text: &str, start: &str) -> Vec<f64> {
    let lines = text.lines().filter(|line| line.starts_with(start));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

fn names_in(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("qlens_")).collect()
}

#[test]
fn the_demo_has_the_figures_of_its_reports() {
    let text = scrape(&demo(), &[health("ci")]);
    for (series, value) in [
        (r#"qlens_pool_free_units{source="hpc",pool="GPUQ",unit="gpu"}"#, 50.0),
        (r#"qlens_pool_free_units{source="hpc",pool="GPUQ",unit="slice"}"#, 3.0),
        (r#"qlens_pool_usable_gpus{source="hpc",pool="GPUQ",model="h100"}"#, 2.0),
        (r#"qlens_pool_jobs{source="hpc",pool="GPUQ",state="waiting"}"#, 160.0),
        (r#"qlens_pool_oldest_wait_seconds{source="hpc",pool="cloud"}"#, 0.0),
        (r#"qlens_pool_diagnosis{source="ci",pool="mi300x",code="down"}"#, 1.0),
        (r#"qlens_fit_free_jobs{source="hpc",pool="cloud",class="any",unit="gpu",size="4"}"#, 2.0),
        (r#"qlens_shape_startable_jobs{source="hpc",pool="cloud",shape="1gpu"}"#, 8.0),
        (r#"qlens_shape_planned_wait_seconds{source="hpc",pool="cloud",shape="1gpu"}"#, 0.0),
        (r#"qlens_source_age_seconds{source="ci",kind="github"}"#, 60.0),
        (r#"qlens_source_rate_limit_remaining_requests{source="ci",kind="github"}"#, 4321.0),
    ] {
        assert_eq!(values(&text, series), [value], "{series}");
    }
}

#[test]
fn reasons_add_up_to_the_jobs_of_each_state() {
    let text = scrape(&demo(), &[]);
    let queued = text.lines().filter(|line| !line.contains("running"));
    let totals: Vec<_> =
        queued.filter_map(|line| line.strip_prefix("qlens_pool_jobs")?.split_once("} ")).collect();
    assert!(totals.len() > 50);
    for (labels, total) in totals {
        let by_reason: f64 = values(&text, &format!("qlens_pool_queued_jobs{labels},")).iter().sum();
        assert_eq!(by_reason, total.parse::<f64>().unwrap(), "{labels}");
    }
}

#[test]
fn shares_are_exact_and_nan_when_unbounded() {
    let text = scrape(&demo(), &[]);
    let share = |queue| {
        values(&text, &format!(r#"{}{{source="k8s",cluster_queue="{queue}","#, Metric::QueueShare.name()))[0]
    };
    assert!(share("zero-borrowing").is_nan());
    assert_eq!(share("zero-within"), 0.0);
    assert!(share("one").fract() > 0.0, "Kueue's own status rounds it up");
}

#[test]
fn what_is_unknown_has_no_series() {
    let failed = reading("hpc", &qlens_slurm::Slurm::default(), |capture| {
        capture.replies.iter_mut().for_each(|reply| reply.status = Some(1));
    });
    let down = Health { source: "hpc".into(), kind: "slurm".into(), ..Health::default() };
    let text = scrape(&[failed, demo().remove(2)], &[down]);
    let of_failed: Vec<_> = text.lines().filter(|line| line.contains("\"hpc\"")).collect();
    assert_eq!(of_failed, [r#"qlens_source_up{source="hpc",kind="slurm"} 0.0"#]);
    assert!(values(&text, r#"qlens_pool_free_units{source="ci",pool="ubuntu-latest""#).is_empty());
    assert!(values(&text, "qlens_source_gpus").is_empty());
}

#[test]
fn a_pool_that_is_closed_to_the_poller_is_not_shown_as_full() {
    let text = scrape(&demo(), &[]);
    assert_eq!(values(&text, r#"qlens_pool_free_units{source="k8s",pool="lender""#), [7.0]);
    assert!(values(&text, r#"qlens_fit_free_jobs{source="k8s",pool="lender""#).is_empty());
}

#[test]
fn no_job_or_user_is_a_label() {
    let readings = demo();
    let text = scrape(&readings, &[]);
    for job in readings.iter().flat_map(|reading| &reading.outcome.as_ref().unwrap().snapshot().jobs) {
        // A short number may be a size or a bucket's bound.
        for word in job.user.iter().chain([&job.id]).filter(|word| word.len() > 3) {
            assert!(!text.contains(&format!("\"{word}\"")), "{word}");
        }
    }
}

#[test]
fn a_name_stays_inside_its_label() {
    let text = scrape(&[], &[health("a\"} 1\nb\\")]);
    assert_eq!(values(&text, r#"qlens_source_up{source="a\"} 1\nb\\",kind="github"}"#), [1.0]);
}

#[test]
fn the_manual_lists_every_metric() {
    let documented = names_in(DOCS);
    for metric in Metric::ALL {
        assert!(documented.contains(&metric.name()), "{}", metric.name());
    }
}

#[test]
fn every_query_names_only_metrics_that_exist() {
    let dashboard: serde_json::Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let targets = panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries: Vec<&str> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 10 && queries.iter().all(|query| !names_in(query).is_empty()));
    let of_histogram = ["bucket", "count", "sum"].map(|part| format!("{}_{part}", Metric::Waits.name()));
    for name in [DASHBOARD, ALERTS, DOCS].into_iter().flat_map(names_in) {
        let exists = Metric::ALL.iter().any(|metric| metric.name() == name)
            || of_histogram.iter().any(|part| part == name);
        assert!(exists, "{name}");
    }
}

#[test]
fn a_forecast_is_the_reports_own_as_a_wait() {
    let mut readings = [demo().remove(0)];
    let now = readings[0].outcome.as_ref().unwrap().snapshot().taken_at;
    let at = |seconds_ago: i64| Timestamp::from_second(now.as_second() - seconds_ago).ok();
    let past = |number: i64| {
        qlens_model::JobRecord::from_job(&Job {
            id: format!("past-{number}"),
            state: JobState::Ended,
            places: vec![Place { pool: "short".into(), ..Place::default() }],
            tasks: 1,
            eligible: at(number * 3600),
            started: at(number * 3600 - 600),
            ended: at(number * 3600 - 1800),
            ..Job::default()
        })
    };
    let records: Vec<_> = (1..=250).filter_map(past).collect();
    readings[0].history.model = Some(qlens_forecast::train(&records, &[], now).unwrap().into());
    let scope = ReportScope { readings: &readings, needs: &Needs::present(), filter: &RowFilter::default() };
    let fits =
        scope.fit(&qlens_sbatch::read_script("#!/bin/sh\n#SBATCH -p short --gres=gpu:4 -t 60\n").unwrap());
    let forecast = fits.unwrap().rows[0].estimate.forecast.unwrap();

    let text = scrape(&readings, &[]);
    let of_shape = |metric: Metric| {
        values(&text, &format!(r#"{}{{source="hpc",pool="short",shape="4gpu""#, metric.name()))
    };
    let waits =
        [forecast.p10, forecast.p50, forecast.p90].map(|start| (start.as_second() - now.as_second()) as f64);
    assert_eq!(of_shape(Metric::ForecastWait), waits);
    assert_eq!(of_shape(Metric::ForecastSamples), [250.0]);
}
