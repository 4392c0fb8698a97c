//! Each parser with the rules behind it, as a function of any bytes that must not panic.
//!
//! The tests in `mutations` and the targets under `fuzz/` both run these.

mod damage;
mod seeds;

use std::ops::ControlFlow;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_github::GitHub;
use qlens_kueue::{Kueue, tournament};
use qlens_model::{
    Capture, Classes, Delivery, Needs, Origin, Receipt, Reply, Rules, Shape, SiteChange, Source, TimeLimits,
    Topic,
};
use qlens_slurm::Slurm;

pub(crate) use damage::damage;

pub(crate) struct Parser {
    pub name: &'static str,
    /// Says whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that it accepts, cut from the recordings.
    pub seeds: fn() -> Vec<String>,
}

macro_rules! parsers {
    ($($name:ident),+) => { &[$(Parser { name: stringify!($name), run: $name, seeds: seeds::$name }),+] };
}

#[rustfmt::skip]
pub(crate) const PARSERS: &[Parser] = parsers![
    slurm_text, slurm_scontrol, slurm_json, slurm_values, script, kueue_objects, kueue_quantity, kueue_manifest,
    kueue_log, github_replies, github_pools, github_webhook, site_change, selection, swf, moment, snapshot_manifest
];

/// Divides an input into files.
const NEXT_FILE: char = '\u{1e}';
/// 2026-12-25T12:00:00Z, about when the recordings were made.
const NOW: Timestamp = Timestamp::constant(1_798_200_000, 0);
/// A plan takes a moment for each task, and a fuzzer soon finds the largest array.
const MOST_PLANNED_TASKS: u64 = 500;

/// A file whose first line is `$ COMMAND` is the reply to that command.
fn capture(source: &dyn Source, input: &[u8]) -> Capture {
    let reply = |file: &[u8]| match file.strip_prefix(b"$ ").zip(file.iter().position(|byte| *byte == b'\n'))
    {
        Some((rest, end)) => {
            let request = String::from_utf8_lossy(&rest[..end - 2]).split(' ').map(str::to_owned).collect();
            Reply::new("reply", request, &file[end + 1..])
        }
        None => Reply::new("file", Vec::new(), file),
    };
    Capture {
        user: Some("lab-ada".into()),
        origin: if input.starts_with(b"$ ") { Origin::Requested } else { Origin::Files { dated: false } },
        replies: input.split(|byte| *byte == NEXT_FILE as u8).map(reply).collect(),
        ..Capture::new(source.kind(), "fuzz", NOW)
    }
}

fn parse(source: &dyn Source, input: &[u8]) -> Option<Box<dyn Rules>> {
    let mut needs = Needs::present();
    needs.topics.push(Topic::Past);
    source.parse(&capture(source, input), &needs).ok()
}

fn ask_about(rules: &dyn Rules, shape: &Shape) {
    shape.size_in("pool");
    shape.flags();
    drop(rules.fit(shape, &TimeLimits));
}

fn answer(source: &dyn Source, input: &[u8]) -> bool {
    source.recognizes(&String::from_utf8_lossy(input));
    let Some(rules) = parse(source, input) else { return false };
    source.anonymize(&capture(source, input), &mut Default::default()).ok();
    rules.availability(&Classes::default(), None).ok();
    let jobs = &rules.snapshot().jobs;
    if jobs.iter().map(|job| job.tasks).sum::<u64>() <= MOST_PLANNED_TASKS {
        assert_eq!(rules.plan(qlens_model::Scenario::of(&TimeLimits)).starts.len(), jobs.len());
        ask_about(&*rules, &qlens_sbatch::read_script("#SBATCH --gres=gpu:1 -t 60").unwrap());
        for (index, _) in jobs.iter().enumerate().filter(|(_, job)| job.state.is_queued()).take(3) {
            rules.explain(index, &TimeLimits);
        }
    }
    true
}

/// Puts the input's lines in place of each `?` of a template, so that every mutation meets a value.
fn filled(template: &str, input: &[u8]) -> Vec<u8> {
    let values = String::from_utf8_lossy(input);
    let values = values.lines().chain(std::iter::repeat(""));
    let mut parts = template.split('?');
    let first = parts.next().unwrap_or_default();
    let rest = values.zip(parts).flat_map(|(value, part)| [value, part]);
    std::iter::once(first).chain(rest).collect::<String>().into()
}

fn slurm_text(input: &[u8]) -> bool {
    answer(&Slurm::default(), input)
}

use {slurm_text as slurm_json, slurm_text as slurm_scontrol};

/// Host lists, GRES, TRES, arrays, constraints and dependencies.
fn slurm_values(input: &[u8]) -> bool {
    slurm_text(&filled(seeds::SLURM_TEMPLATE, input))
}

thread_local! {
    static CLUSTERS: [Box<dyn Rules>; 3] = [
        parse(&Slurm::default(), &filled(seeds::SLURM_TEMPLATE, seeds::slurm_values()[0].as_bytes())).unwrap(),
        parse(&Kueue::default(), seeds::kueue_objects()[0].as_bytes()).unwrap(),
        parse(&github(None), seeds::github_replies()[0].as_bytes()).unwrap(),
    ];
}

/// A flag, a space, and its value.
fn site_change(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some(Ok(changes)) = text.split_once(' ').map(|(flag, value)| SiteChange::alternatives(flag, value))
    else {
        return false;
    };
    CLUSTERS.with(|clusters| {
        for changed in clusters.iter().filter_map(|rules| rules.changed(&changes[0]).ok()?) {
            changed.plan(qlens_model::Scenario::of(&TimeLimits));
        }
    });
    true
}

fn selection(input: &[u8]) -> bool {
    let fields = String::from_utf8_lossy(input).split(',').map(Into::into).collect();
    let mut answer = serde_json::json!({"rows": [{"id": 1, "reason": {"code": "a"}, "advice": [{"text": "b"}]}, {"reason": null}]});
    qlens_report::Selection { fields, limit: Some(1) }.apply(&mut answer).is_ok()
}

/// Each body is signed, or none would be read.
fn github_webhook(input: &[u8]) -> bool {
    let settings = qlens_github::Settings { repos: vec!["a/b".into()], ..Default::default() };
    let source = GitHub::with_environment(settings, [("QLENS_WEBHOOK_SECRET".into(), "secret".into())]);
    let signature = ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, b"secret"), input);
    let headers = [
        ("x-github-event", "workflow_job".into()),
        ("x-hub-signature-256", format!("sha256={}", hex::encode(signature))),
    ];
    let headers = headers.map(|(name, value)| (name.to_owned(), value)).into();
    let receipt = source.inbox().unwrap().unwrap().receive(&Delivery { headers: &headers, body: input });
    !matches!(receipt, Receipt::Malformed(_) | Receipt::Unverified)
}

fn script(input: &[u8]) -> bool {
    let Ok(shape) = qlens_sbatch::read_script(&String::from_utf8_lossy(input)) else { return false };
    CLUSTERS.with(|clusters| clusters.iter().for_each(|rules| ask_about(&**rules, &shape)));
    true
}

fn kueue_objects(input: &[u8]) -> bool {
    answer(&Kueue::default(), input)
}

fn kueue_quantity(input: &[u8]) -> bool {
    kueue_objects(&filled(seeds::KUEUE_TEMPLATE, input))
}

fn kueue_manifest(input: &[u8]) -> bool {
    thread_local! {
        static CLUSTER: Box<dyn Rules> =
            parse(&Kueue::default(), &filled(seeds::KUEUE_TEMPLATE, seeds::kueue_quantity()[0].as_bytes())).unwrap();
    }
    let Some(Ok(shape)) = Kueue::default().shape_in(&String::from_utf8_lossy(input)) else { return false };
    CLUSTER.with(|rules| ask_about(&**rules, &shape));
    true
}

fn kueue_log(input: &[u8]) -> bool {
    let mut has_rows = false;
    let read = tournament::read(input, &tournament::RoundFilter::default(), |_| {
        has_rows = true;
        ControlFlow::Continue(())
    });
    read.is_ok() && has_rows
}

fn github(pools_file: Option<std::path::PathBuf>) -> GitHub {
    GitHub::with_environment(qlens_github::Settings { pools_file, ..Default::default() }, [])
}

fn github_replies(input: &[u8]) -> bool {
    answer(&github(None), input)
}

fn github_pools(input: &[u8]) -> bool {
    thread_local!(static REPLIES: String = seeds::github_replies().remove(0));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    REPLIES.with(|replies| answer(&github(Some(file.path().to_owned())), replies.as_bytes()))
}

fn swf(input: &[u8]) -> bool {
    let Ok(trace) = qlens_forecast::parse_swf(&String::from_utf8_lossy(input)) else { return false };
    qlens_forecast::backtest(&trace.records, &trace.pools, |_, _| {}).ok();
    true
}

fn moment(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    qlens_report::parse_span(&text).ok();
    qlens_sbatch::parse_time_limit(&text);
    qlens_sbatch::parse_mebibytes(&text);
    let Ok(moment) = text.parse::<qlens_report::Moment>() else { return false };
    moment.instant(NOW, &TimeZone::UTC);
    true
}

fn snapshot_manifest(input: &[u8]) -> bool {
    let node = b"NodeName=n1 CPUTot=4 State=IDLE Partitions=gpu AllocTRES=\n".as_slice();
    let manifest = Reply::new(Capture::MANIFEST, Vec::new(), input);
    let body_of = |file: &str| Ok(file.starts_with("nodes").then(|| node.into()));
    let Ok(capture) = Capture::from_manifest(&manifest, body_of) else { return false };
    for source in [&Slurm::default() as &dyn Source, &Kueue::default(), &github(None)] {
        source
            .parse(&capture, &Needs::present())
            .map(|rules| rules.plan(qlens_model::Scenario::of(&TimeLimits)))
            .ok();
    }
    true
}
