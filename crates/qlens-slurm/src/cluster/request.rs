//! What a queued job asked for, recovered from the many fields that Slurm spreads it over.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::SignedDuration;
use qlens_model::{Device, Memory, Per, Shape};

use super::gres;
use crate::formats::fields::JobField as F;
use crate::formats::record::Record;
use crate::tres::Tres;

/// All that a request is read from.
#[rustfmt::skip]
const FIELDS: [F; 32] = [
    F::TimeLimit, F::Nodes, F::MaxNodes, F::Cpus, F::Tasks, F::TasksPerNode, F::CpusPerTask, F::MinCpus, F::SomeMemory,
    F::NodeMemory, F::CpuMemory, F::Tres, F::RequestedTres, F::HeldGres, F::PerJob, F::PerNode, F::PerSocket, F::PerTask,
    F::CpusPerGpu, F::MemoryPerGpu, F::OverSubscribe, F::Exclusive, F::Features, F::Licenses, F::Reservation,
    F::RequiredNodes, F::ExcludedNodes, F::Sockets, F::Threads, F::Switches, F::SwitchWait, F::Segment,
];
/// Bounds what is kept of a long past, in which few jobs are alike.
const MOST_KEPT: usize = 20_000;

#[derive(Debug, Clone, Default)]
pub(crate) struct Request {
    pub shape: Shape,
    /// What the job holds or, while it is pending, what it asks for.
    pub tres: Tres,
    /// GPUs and MIG slices, by model where that is known.
    pub gpus: Vec<(Option<String>, u64)>,
    /// The one model that it asked for by name, whatever it was given.
    pub named_model: Option<String>,
    /// From `--exclusive=user`: it shares its nodes with its user's jobs alone.
    pub shuts_out_others: bool,
    /// How this release begins a request for GPUs: `gres:` before 23.11, and then `gres/`.
    pub gres_prefix: &'static str,
}

/// The jobs of a sweep ask for the same, so each different request is parsed and kept once.
pub(super) struct Requests {
    no_means_exclusive: bool,
    /// By whether the job is pending, and its fields.
    known: HashMap<(bool, Record<F>), Arc<Request>>,
    key: (bool, Record<F>),
}

impl Requests {
    pub(super) fn among(queued: &[Record<F>]) -> Self {
        Self {
            no_means_exclusive: no_means_exclusive(queued),
            known: HashMap::default(),
            key: Default::default(),
        }
    }

    pub(super) fn of(&mut self, job: &Record<F>, is_pending: bool) -> Arc<Request> {
        self.key.0 = is_pending;
        self.key.1.excerpt(job, &FIELDS);
        if let Some(known) = self.known.get(&self.key) {
            return Arc::clone(known);
        }
        let request = Arc::new(Request::new(&self.key.1, is_pending, self.no_means_exclusive));
        if self.known.len() == MOST_KEPT {
            self.known.clear();
        }
        self.known.insert(self.key.clone(), Arc::clone(&request));
        request
    }
}

impl Request {
    /// Its request for shards or MPS, if it has one.
    pub(crate) fn gpu_share(&self) -> Option<&Device> {
        self.shape.devices.iter().find(|device| device.name == "shard" || device.name == "mps")
    }

    /// What a history keeps to make the job again: its TRES and then, after a space, any constraint.
    pub(crate) fn summary(&self) -> Option<String> {
        let amount = |name| self.tres.get(name);
        let mut text = format!("cpu={},node={}", amount("cpu")?, amount("node").unwrap_or(1));
        text.extend(amount("mem").map(|size| format!(",mem={size}M")));
        let gpus = self.gpus.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
        let model = self.named_model.as_ref().map(|model| format!(":{model}")).unwrap_or_default();
        text.extend((gpus > 0).then(|| format!(",gres/gpu{model}={gpus}")));
        text.extend(self.shape.constraint.as_ref().map(|constraint| format!(" {constraint}")));
        Some(text)
    }

    fn new(record: &Record<F>, is_pending: bool, no_means_exclusive: bool) -> Self {
        let held = record.get(F::Tres).filter(|_| !is_pending || !record.has(F::RequestedTres));
        let tres = Tres::parse(held.or(record.get(F::RequestedTres)).unwrap_or_default());
        let shape = shape(record, &tres, no_means_exclusive);
        let has_slash = [F::PerJob, F::PerNode].iter().any(|field| record.raw(*field).contains("gres/"));
        let asked =
            shape.devices.iter().filter(|device| device.is_gpu()).find_map(|device| device.model.clone());
        let accounted = || Some(Tres::parse(record.get(F::RequestedTres)?).gpu_models().next()?.0.to_owned());
        Self {
            named_model: asked.or_else(accounted),
            gpus: gpus(record, &shape, &tres, is_pending),
            shuts_out_others: record.lists(F::Exclusive, "USER") || record.lists(F::OverSubscribe, "USER"),
            gres_prefix: if has_slash { "gres/" } else { "gres:" },
            shape,
            tres,
        }
    }
}

/// Before 26.05, `OverSubscribe=NO` marks an exclusive job and others say `OK`. From then on every
/// job says `NO`, and `Exclusive` has that meaning.
fn no_means_exclusive(jobs: &[Record<F>]) -> bool {
    let says_no = |job: &Record<F>| job.lists(F::OverSubscribe, "NO");
    !jobs.iter().any(|job| job.get(F::Exclusive).is_some()) && !jobs.iter().all(says_no)
}

fn shape(record: &Record<F>, tres: &Tres, no_means_exclusive: bool) -> Shape {
    let mut devices = Vec::new();
    for (field, per) in
        [(F::PerJob, Per::Job), (F::PerNode, Per::Node), (F::PerSocket, Per::Socket), (F::PerTask, Per::Task)]
    {
        let entries = record.get(field).unwrap_or_default().split(',');
        devices.extend(
            entries
                .filter_map(|entry| qlens_sbatch::parse_device(entry, per))
                .filter(|device| device.name != "cpu" && device.count > 0),
        );
    }
    // GPUs that follow from `--ntasks-per-gpu` are listed only in the job's total.
    if let Some(count) = tres.gpus().filter(|count| *count > 0 && devices.is_empty()) {
        devices.push(Device { name: "gpu".into(), model: None, count, per: Per::Job });
    }
    let number = |text: &str| text.parse::<u32>().ok().filter(|number| *number > 0).map(u64::from);
    let (least, most) = record.raw(F::Nodes).split_once('-').unwrap_or((record.raw(F::Nodes), ""));
    let least = number(least).or(tres.get("node")).unwrap_or(1);
    let cpus = record.positive(F::Cpus).or(tres.get("cpu")).unwrap_or(1);
    let min_cpus = record.positive(F::MinCpus).unwrap_or(1);

    // A pending job's node count is only a minimum, unless the user gave one. Where the reply does
    // not say, a job is taken to spread only if it names a total that need not fit each node.
    let can_spread = devices.iter().any(|device| device.per == Per::Job) || min_cpus * least < cpus;
    let is_open_ended =
        if record.has(F::MaxNodes) { record.positive(F::MaxNodes).is_none() } else { can_spread };
    let most =
        number(most).or(record.positive(F::MaxNodes)).unwrap_or(if is_open_ended { u64::MAX } else { least });
    let per_gpu = |field| qlens_sbatch::parse_device(record.get(field)?, Per::Job).map(|device| device.count);
    let cpus_per_gpu = per_gpu(F::CpusPerGpu);
    let is_unshared = record.lists(F::OverSubscribe, "NO") || record.lists(F::OverSubscribe, "none");
    // Slurm's 16-bit "no value" is printed as a number.
    let small = |text: &str| number(text).filter(|number| *number < 65_534);
    let (switches, wait) = record.raw(F::Switches).split_once('@').unwrap_or((record.raw(F::Switches), ""));
    let wait = qlens_sbatch::parse_time_limit(wait)
        .or(record.count(F::SwitchWait).map(|wait| SignedDuration::from_secs(wait as i64)));
    Shape {
        sockets_per_node: small(record.raw(F::Sockets)),
        threads_per_core: record.raw(F::Threads).rsplit(':').next().and_then(small),
        switches: small(switches).map(|most| (most, wait)),
        segment: small(record.raw(F::Segment)),
        nodes: Some((least, most.max(least))),
        // With no task count given, Slurm shows one for each node.
        tasks: record.positive(F::Tasks).filter(|tasks| *tasks > least),
        tasks_per_node: record.raw(F::TasksPerNode).split(':').next().and_then(number),
        cpus_per_task: record.positive(F::CpusPerTask).filter(|_| cpus_per_gpu.is_none()),
        cpus_per_gpu,
        min_cpus_per_node: Some(min_cpus),
        devices,
        memory: per_gpu(F::MemoryPerGpu).map(Memory::PerGpu).or_else(|| memory(record, tres, least, cpus)),
        time_limit: record.get(F::TimeLimit).and_then(qlens_sbatch::parse_time_limit),
        constraint: record.string(F::Features),
        exclusive: record.get(F::Exclusive).is_some_and(|scope| !["NO", "USER"].contains(&scope))
            || (no_means_exclusive && is_unshared),
        required_nodes: record.string(F::RequiredNodes),
        excluded_nodes: record.string(F::ExcludedNodes),
        reservation: record.string(F::Reservation),
        licenses: record.string(F::Licenses),
        ..Shape::default()
    }
}

fn memory(record: &Record<F>, tres: &Tres, nodes: u64, cpus: u64) -> Option<Memory> {
    let Some(size) = record.mebibytes(F::SomeMemory) else {
        let per_cpu = record.mebibytes(F::CpuMemory).filter(|size| *size > 0).map(Memory::PerCpu);
        return per_cpu.or(record.mebibytes(F::NodeMemory).map(Memory::PerNode));
    };
    // squeue does not say what its figure is for, but the job's total does.
    let distance = |count: u64| size.saturating_mul(count).abs_diff(tres.get("mem").unwrap_or(0));
    Some(if distance(cpus) < distance(nodes) { Memory::PerCpu(size) } else { Memory::PerNode(size) })
}

/// A job that has started is counted by what it holds, which an exclusive job's request understates.
fn gpus(record: &Record<F>, shape: &Shape, tres: &Tres, is_pending: bool) -> Vec<(Option<String>, u64)> {
    let mut listed: Vec<(Option<String>, u64)> = Vec::new();
    let mut add =
        |model: Option<String>, count: u64| match listed.iter_mut().find(|(known, _)| *known == model) {
            Some((_, total)) => *total = total.saturating_add(count),
            None => listed.push((model, count)),
        };
    let held = gres::entries(record.get(F::HeldGres).unwrap_or_default());
    if !is_pending && !held.is_empty() {
        held.into_iter()
            .filter(|held| held.kind.is_gpu() && held.count > 0)
            .for_each(|held| add(held.kind.model, held.count));
        return listed;
    }

    let totals = shape.totals();
    let asked = || shape.devices.iter().filter(|device| device.is_gpu());
    let has_total = asked().any(|device| device.per == Per::Job);
    for device in asked().filter(|device| !has_total || device.per == Per::Job) {
        add(device.model.clone(), totals.of(device));
    }
    let Some(total) = tres.gpus().filter(|_| !is_pending || listed.is_empty()) else {
        return listed;
    };
    // A TRES spells the model in lower case.
    let spelled = |model: &str| {
        let mut named = listed.iter().filter_map(|(named, _)| named.as_deref());
        named.find(|named| named.eq_ignore_ascii_case(model)).unwrap_or(model).to_owned()
    };
    let mut tracked: Vec<_> = tres.gpu_models().map(|(model, count)| (Some(spelled(model)), count)).collect();
    let untyped = tracked.iter().fold(total, |left, (_, count)| left.saturating_sub(*count));
    if untyped > 0 {
        let asked_model = if let [(model, _)] = &listed[..] { model.clone() } else { None };
        tracked.push((asked_model, untyped));
    }
    tracked
}
