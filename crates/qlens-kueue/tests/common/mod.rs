//! Recordings, and the checks that hold qlens to the answers that Kueue gave in them.

#![allow(dead_code, reason = "each test target uses its own part")]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use qlens_kueue::{Kueue, Settings};
use qlens_model::{
    Body, Capture, Job, JobKind, JobState, Key, Needs, Origin, Reply, Rules, RunTimes, Shape, SimulatedJob,
    SimulatedStart, Simulation, Snapshot, Source, Start,
};
use serde_json::Value;

pub(crate) struct Recording(pub(crate) PathBuf);

pub(crate) fn fixture(name: &str) -> Recording {
    Recording(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name))
}

pub(crate) fn recordings() -> PathBuf {
    Path::new(&std::env::var("QLENS_CORPUS").expect("QLENS_CORPUS names the reference data"))
        .join("kueue/recordings")
}

impl Recording {
    pub(crate) fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.text(file)).unwrap()
    }

    pub(crate) fn text(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap()
    }

    /// The objects in a folder of the recording, as saved files, without Kueue's answers.
    pub(crate) fn capture_in(&self, folder: &str) -> Capture {
        let answers = ["scenario.json", "visibility.json", "then.json", "probes.json"];
        let paths = fs::read_dir(self.0.join(folder)).unwrap().map(|entry| entry.unwrap().path());
        let inputs = paths.filter(|path| path.extension().is_some_and(|end| end == "json"));
        let mut capture = saved(&[]);
        capture.taken_at = self.json("scenario.json")["recordedAt"].as_str().unwrap().parse().unwrap();
        for path in inputs.filter(|path| !answers.iter().any(|answer| path.ends_with(answer))) {
            capture.replies.push(Reply::new(path.display().to_string(), Vec::new(), Body::File(path)));
        }
        // A whole set of lists has an empty one wherever a kind has no objects.
        capture.replies.extend(saved(&[r#"{"apiVersion":"v1","kind":"List","items":[]}"#]).replies);
        capture
    }

    pub(crate) fn capture(&self) -> Capture {
        self.capture_in("")
    }

    pub(crate) fn rules(&self) -> Box<dyn Rules> {
        parse(&self.capture())
    }

    /// Kueue's place for each workload in its ClusterQueue and in its LocalQueue, from 1.
    pub(crate) fn positions(&self) -> BTreeMap<String, (u64, u64)> {
        let replies = self.json("visibility.json");
        let items =
            replies.as_object().unwrap().values().filter_map(|reply| reply["items"].as_array()).flatten();
        let place = |item: &Value, field| item[field].as_u64().unwrap() + 1;
        items
            .map(|item| {
                (id_of(item), (place(item, "positionInClusterQueue"), place(item, "positionInLocalQueue")))
            })
            .collect()
    }

    /// Compares every share in Kueue's metrics, to the bit, and returns how many there were.
    pub(crate) fn check_shares(&self, snapshot: &Snapshot) -> usize {
        let metrics = self.text("metrics.txt");
        let published =
            metrics.lines().filter_map(|line| line.strip_prefix("kueue_")?.split_once("_weighted_share{"));
        let mut count = 0;
        for (kind, rest) in published {
            let name = rest.split('"').nth(1).unwrap();
            let value: f64 = rest.rsplit(' ').next().unwrap().parse().unwrap();
            let ours = snapshot
                .shares
                .iter()
                .flatten()
                .find(|share| <&str>::from(share.kind) == kind && share.name == name)
                .unwrap();
            let expected = (value.is_finite().then_some(value.to_bits()), !value.is_finite());
            assert_eq!((ours.share.map(f64::to_bits), ours.unbounded), expected, "{name} in {:?}", self.0);
            assert_eq!(ours.details.get(Key::new("stale")), Some(false), "{name} in {:?}", self.0);
            count += 1;
        }
        count
    }
}

/// Holds the plan to what Kueue did next, given the order in which workloads finished: step N
/// happens N minutes on. Returns the number of steps.
pub(crate) fn check_steps(rules: &dyn Rules, steps: &Value) -> usize {
    struct Ends(BTreeMap<String, Timestamp>, BTreeMap<String, Timestamp>);
    impl RunTimes for Ends {
        fn reserved(&self, job: &Job) -> Option<SignedDuration> {
            Some(self.0.get(&job.id)?.duration_since(job.started.or(self.1.get(&job.id).copied())?))
        }
    }
    let (snapshot, steps) = (rules.snapshot(), steps.as_array().unwrap());
    let (mut ends, mut starts) = (BTreeMap::new(), BTreeMap::new());
    for (minutes, step) in (1..).zip(steps) {
        let instant = snapshot.taken_at + SignedDuration::from_mins(minutes);
        ends.insert(step["finish"].as_str().unwrap().to_owned(), instant);
        starts.extend(step["reserved"].as_object().unwrap().keys().map(|id| (id.clone(), instant)));
    }
    let plan = rules.plan(qlens_model::Scenario::of(&Ends(ends, starts.clone())));
    let timed = |(job, start): (&Job, Option<Start>)| match start? {
        Start::At(instant) => Some((job.id.clone(), instant)),
        _ => None,
    };
    assert_eq!(snapshot.jobs.iter().zip(plan.starts).filter_map(timed).collect::<BTreeMap<_, _>>(), starts);
    steps.len()
}

pub(crate) fn id_of(object: &Value) -> String {
    let text = |field: &str| object["metadata"][field].as_str().unwrap();
    format!("{}/{}", text("namespace"), text("name"))
}

pub(crate) fn saved(files: &[&str]) -> Capture {
    let mut capture = Capture::new("kueue", "test", "2026-12-25T12:00:00Z".parse().unwrap());
    capture.origin = Origin::Files { dated: true };
    capture.replies =
        files.iter().map(|text| Reply::new("saved.json", Vec::new(), text.as_bytes())).collect();
    capture
}

pub(crate) fn parse(capture: &Capture) -> Box<dyn Rules> {
    Kueue::default().parse(capture, &Needs::present()).unwrap()
}

/// With the resource weights of the admission-fair-sharing recording.
pub(crate) fn weighted() -> Kueue {
    let weights =
        [("nvidia.com/gpu", 10.0), ("cpu", 1.0), ("memory", 0.0)].map(|(name, weight)| (name.into(), weight));
    Kueue::new(Settings { resource_weights: Some(weights.into()), ..Settings::default() })
}

pub(crate) fn positions(snapshot: &Snapshot) -> BTreeMap<String, (u64, u64)> {
    let both =
        |job: &Job| Some((job.places[0].position?.0, job.details.get(Key::<u64>::new("local_position"))?));
    snapshot.jobs.iter().filter_map(|job| Some((job.id.clone(), both(job)?))).collect()
}

pub(crate) fn index_of(snapshot: &Snapshot, name: &str) -> usize {
    snapshot
        .jobs
        .iter()
        .position(|job| job.name == name || job.id == name)
        .unwrap_or_else(|| panic!("no job {name}"))
}

pub(crate) fn job<'a>(snapshot: &'a Snapshot, name: &str) -> &'a Job {
    &snapshot.jobs[index_of(snapshot, name)]
}

pub(crate) fn has_note(snapshot: &Snapshot, part: &str) -> bool {
    snapshot.notes.iter().any(|note| note.text.contains(part))
}

/// From flags such as `gpus=2 mem=8G`.
pub(crate) fn shape(flags: &str) -> Shape {
    let mut shape = Shape::default();
    for (long, value) in flags.split(' ').map(|flag| flag.split_once('=').unwrap()) {
        qlens_sbatch::set_option(&mut shape, long, value).unwrap();
    }
    shape
}

/// The same for a simulation, which is asked an hour later and is given the recording's finishes as run times.
pub(crate) fn check_simulated_steps(recording: &Recording) -> usize {
    let (mut capture, steps) = (recording.capture(), recording.json("then.json"));
    let (from, steps) = (capture.taken_at + SignedDuration::from_secs(1), steps.as_array().unwrap());
    capture.taken_at += SignedDuration::from_hours(1);
    let (mut ends, mut starts) = (BTreeMap::new(), BTreeMap::new());
    for (minutes, step) in (1..).zip(steps) {
        let instant = from + SignedDuration::from_mins(minutes);
        ends.insert(step["finish"].as_str().unwrap(), instant);
        starts.extend(step["reserved"].as_object().unwrap().keys().map(|id| (id.as_str(), instant)));
    }
    let rules = parse(&capture);
    let listed = &rules.snapshot().jobs;
    let open = listed
        .iter()
        .enumerate()
        .filter(|(_, job)| matches!(job.state, JobState::Waiting | JobState::Running));
    let jobs = Vec::from_iter(open.map(|(index, job)| {
        let started = job.started.or(starts.get(&*job.id).copied());
        let run = ends.get(&*job.id).zip(started).map(|(end, start)| end.duration_since(start));
        let (arrives, run_time) = (job.eligible.unwrap(), run.unwrap_or(SignedDuration::from_hours(100)));
        SimulatedJob { kind: 0, listed: Some(index), priority: None, arrives, started, run_time }
    }));
    let simulation = Simulation {
        from,
        until: capture.taken_at,
        kinds: &[JobKind::default()],
        jobs: &jobs,
        progress: &|_| true,
    };
    let admitted =
        jobs.iter().zip(rules.simulate(&simulation).unwrap().starts).filter_map(|(job, start)| match start {
            SimulatedStart::At(start) if start >= from => Some((&*listed[job.listed?].id, start)),
            _ => None,
        });
    assert_eq!(admitted.collect::<BTreeMap<_, _>>(), starts);
    steps.len()
}
