//! A past job, submitted again.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::SignedDuration;
use qlens_model::{Device, JobKind, Memory, Per, Shape, Simulation};

use crate::cluster::{Bound, Cluster, Job, Request, Service};
use crate::limit::Limit;
use crate::rules::candidate::Candidate;
use crate::rules::demand::{Demand, charge};
use crate::rules::packing::{empty_rooms, place_one};
use crate::rules::space::Time;
use crate::rules::submitter::Submitter;
use crate::rules::{limits, priority};
use crate::tres::Tres;
use crate::wording::StateReason;

/// Backfill plans for so long a run where a job has no limit.
const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

pub(super) struct ArrivedJob {
    /// Its indexes in the simulation's jobs and kinds.
    pub index: usize,
    pub kind: usize,
    pub job: Job,
    pub partition: usize,
    pub limits: Rc<[Limit]>,
    /// Without age and fair share.
    pub fresh_priority: i64,
    pub run_left: Time,
}

/// What is slow to work out, and the same for many jobs.
#[derive(Default)]
pub(super) struct Submissions<'a> {
    /// `None` where the nodes in service could not hold it.
    sizes: HashMap<(usize, Demand), Option<Tres>>,
    limits: HashMap<(usize, Submitter<'a>), Rc<[Limit]>>,
}

impl<'a> Submissions<'a> {
    /// `None` if the site could never start it.
    pub(super) fn submit(
        &mut self,
        site: &Cluster,
        simulation: &Simulation<'a>,
        index: usize,
    ) -> Option<ArrivedJob> {
        let past = &simulation.jobs[index];
        let kind = &simulation.kinds[past.kind];
        let partition = site.partition(&kind.pool)?;
        let mut job = Job {
            id: index.to_string(),
            user: kind.user.clone(),
            account: kind.account.clone(),
            qos: kind.qos.clone(),
            partitions: vec![kind.pool.clone()],
            state_reason: Some(StateReason::of("Priority")),
            submitted: Some(past.arrives),
            eligible: Some(past.arrives),
            request: Arc::new(Request { shape: shape(site, kind), ..Request::default() }),
            ..Job::default()
        };
        let submitter = Submitter {
            user: kind.user.as_deref(),
            account: kind.account.as_deref(),
            qos: kind.qos.as_deref(),
            groups: None,
        };
        let limits = self.limits.entry((partition.index, submitter));
        let limits = Rc::clone(limits.or_insert_with(|| limits::binding(site, partition, submitter).into()));
        let candidate = Candidate::with_limits(site, &job, partition, Rc::clone(&limits)).ok()?;
        let size = self.sizes.entry((partition.index, candidate.demand.clone())).or_insert_with(|| {
            let rooms = empty_rooms(site, partition, Bound::Most).into_iter();
            let open = rooms.filter(|(node, _)| site.nodes[*node].state.service == Service::Open);
            Some(charge(site, partition, &place_one(site, &candidate.demand, open)?))
        });
        let size = size.clone()?;
        if submitter.partition_denial(site, partition).is_some() || candidate.objection_at(&size).is_some() {
            return None;
        }
        let fresh_priority = priority::at_submission(&candidate).ok().flatten().unwrap_or(priority::LOWEST);
        job.time_limit = Some(candidate.time_limit.min(YEAR));
        Arc::make_mut(&mut job.request).tres = size;
        let run_left = past.run_time.as_secs();
        Some(ArrivedJob {
            index,
            kind: past.kind,
            job,
            partition: partition.index,
            limits,
            fresh_priority,
            run_left,
        })
    }
}

/// It takes an even part of each of its nodes. One from a history that kept only its totals may spread over any number.
fn shape(site: &Cluster, kind: &JobKind) -> Shape {
    let gpus = |model: Option<&str>, count, per| {
        // A TRES spells the model in lower case.
        let kinds = || site.nodes.iter().flat_map(|node| &node.gres);
        let spelled =
            |model| kinds().find(|kind| kind.is("gpu", Some(model))).and_then(|kind| kind.model.clone());
        let model = model.and_then(|model| spelled(model).or(Some(model.into())));
        Vec::from_iter((count > 0).then(|| Device { name: "gpu".into(), model, count, per }))
    };
    let timed = Shape { time_limit: kind.time_limit, ..Shape::default() };
    let Some(requested) = &kind.requested else {
        let (count, cpus) = (kind.gpus.unwrap_or(0), kind.cpus.unwrap_or(1).max(1));
        return Shape {
            devices: gpus(kind.gpu_model.as_deref().filter(|models| !models.contains(',')), count, Per::Job),
            cpus_per_gpu: cpus.checked_div(count).map(|each| each.max(1)),
            tasks: (count == 0).then_some(cpus),
            memory: Some(Memory::PerCpu(1)),
            ..timed
        };
    };
    let (tres, constraint) =
        requested.split_once(' ').map_or((&**requested, None), |(tres, rest)| (tres, Some(rest)));
    let tres = Tres::parse(tres);
    let (nodes, count) = (tres.get("node").unwrap_or(1).max(1), tres.gpus().unwrap_or(0));
    let (each, per) =
        if count.is_multiple_of(nodes) { (count / nodes, Per::Node) } else { (count, Per::Job) };
    Shape {
        nodes: Some((nodes, nodes)),
        tasks_per_node: Some(1),
        cpus_per_task: Some((tres.get("cpu").unwrap_or(1) / nodes).max(1)),
        memory: Some(Memory::PerNode((tres.get("mem").unwrap_or(0) / nodes).max(1))),
        devices: gpus(tres.gpu_models().next().map(|(model, _)| model), each, per),
        constraint: constraint.map(Into::into),
        ..timed
    }
}
