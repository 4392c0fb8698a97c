//! The changes that a job's owner could make, each with its command.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::SignedDuration;
use qlens_model::words::shell_word;
use qlens_model::{Classes, Code, Device, Memory, Per, Shape};

use super::resubmission::{self, on_each_node, written};
use crate::cluster::{Cluster, Job, Partition};
use crate::rules::candidate::Candidate;
use crate::rules::submitter::Submitter;
use crate::rules::{limits, new_job, priority};
use crate::wording::{Change, StateReason};

/// Limits in minutes that people use, longest first.
const USUAL_LIMITS: [i64; 19] =
    [20_160, 10_080, 7200, 4320, 2880, 2160, 1440, 1080, 720, 480, 360, 240, 180, 120, 90, 60, 30, 15, 5];

/// A job after a change.
pub(super) struct Changed {
    pub job: Job,
    pub change: Change,
    pub command: String,
    /// It is tried with the priority of a new job, and not at its present place.
    pub is_ranked_anew: bool,
    /// So drastic that it is offered only to a job with no start.
    pub is_last_resort: bool,
}

/// Each series varies one thing, from mild to drastic.
pub(super) fn series(cluster: &Cluster, job: &Job) -> Vec<Vec<Changed>> {
    let Some(partition) =
        job.partitions.first().and_then(|name| cluster.partition(name)).filter(|_| job.het.is_none())
    else {
        return Vec::new();
    };
    let editor = Editor { cluster, partition, job };
    let mut series = match job.reason_code() {
        Some(Code::Held | Code::LaunchFailed) => return vec![vec![editor.release()]],
        Some(Code::DependencyFailed) => {
            return vec![vec![
                editor.lifted(Change::NoDependency, "Dependency=", |job| job.dependency = None),
            ]];
        }
        // No change of size helps while something else keeps the job out of line.
        Some(Code::HeldByAdmin | Code::BurstBuffer | Code::NotAllowed | Code::BadConstraints) => {
            return Vec::new();
        }
        Some(Code::Budget) if !editor.has_known_budget() => return Vec::new(),
        Some(Code::Budget) if !cluster.guards_budgets() => return editor.other_payers().collect(),
        Some(Code::BeginTime) if job.dependency.is_none() => {
            vec![vec![editor.lifted(Change::NoBeginTime, "StartTime=now", |job| job.eligible = None)]]
        }
        _ => Vec::new(),
    };
    series.extend([editor.higher_throttle(), Vec::from_iter(editor.no_nice())]);
    series.extend(editor.other_payers());
    series.extend([
        editor.shorter(),
        editor.fewer_gpus(),
        editor.fewer_cpus(),
        editor.less_memory(),
        editor.any_node(),
    ]);
    let moves = cluster.partitions.iter().filter_map(|partition| editor.moved_to(partition));
    series.extend(editor.other_models().into_iter().chain(moves).map(|changed| vec![changed]));
    series
}

/// Three quarters, a half and a quarter.
fn fractions(amount: u64) -> impl Iterator<Item = u64> {
    let less: BTreeSet<u64> = (1..4).map(|quarters| (amount.saturating_mul(quarters) / 4).max(1)).collect();
    less.into_iter().rev().filter(move |less| *less < amount)
}

#[derive(Clone, Copy)]
struct Editor<'a> {
    cluster: &'a Cluster,
    /// The job's first.
    partition: &'a Partition,
    job: &'a Job,
}

impl Editor<'_> {
    fn has_known_budget(&self) -> bool {
        let limits = limits::binding(self.cluster, self.partition, Submitter::of(self.job));
        limits.iter().any(|limit| limit.is_budget() && limit.counted.is_some())
    }

    /// With what held it back undone.
    fn lifted(&self, change: Change, settings: &str, edit: impl Fn(&mut Job)) -> Changed {
        let mut job = Job { state_reason: Some(StateReason::of("None")), ..self.job.clone() };
        edit(&mut job);
        let command = format!("scontrol update JobId={} {settings}", shell_word(&job.id));
        Changed { job, change, command, is_ranked_anew: false, is_last_resort: false }
    }

    fn release(&self) -> Changed {
        let command = format!("scontrol release {}", shell_word(&self.job.id));
        self.ranked_anew(Changed { command, ..self.lifted(Change::Release, "", |_| ()) })
    }

    /// `None` if none of its partitions could hold it then.
    fn reshaped(&self, change: Change, settings: &str, edit: impl FnOnce(&mut Shape)) -> Option<Changed> {
        let (cluster, mut shape) = (self.cluster, self.job.request.shape.clone());
        edit(&mut shape);
        let reason = StateReason::of(if self.job.is_new { "None" } else { "Priority" });
        let changed = self.lifted(change, settings, |job| job.state_reason = Some(reason.clone()));
        let job = new_job::reshaped(cluster, self.partition, changed.job, shape).ok()?;
        let holds = |partition| {
            Candidate::new(cluster, &job, partition).is_ok_and(|candidate| candidate.size().is_ok())
        };
        job.partitions
            .iter()
            .filter_map(|name| cluster.partition(name))
            .any(holds)
            .then_some(Changed { job, ..changed })
    }

    /// With the same request, and whatever limit Slurm last named left for the engine to find again.
    fn resettled(&self, change: Change, setting: &str, edit: impl Fn(&mut Job)) -> Changed {
        let reason = StateReason::of(if self.job.is_new { "None" } else { "Priority" });
        self.lifted(change, &shell_word(setting), |job| {
            job.state_reason = Some(reason.clone());
            edit(job);
        })
    }

    fn higher_throttle(&self) -> Vec<Changed> {
        let Some(old) = self.job.array.as_ref().and_then(|array| array.throttle) else { return Vec::new() };
        let changed = |new: u64| {
            self.resettled(Change::Throttle { new, old }, &format!("ArrayTaskThrottle={new}"), |job| {
                job.array.iter_mut().for_each(|array| array.throttle = Some(new));
            })
        };
        [2, 3].map(|times| changed(old.saturating_mul(times))).into()
    }

    /// It keeps what it has gained by age, unless its nice has brought it down to the least priority.
    fn no_nice(&self) -> Option<Changed> {
        let listed = || self.job.priority_entry(&self.partition.name)?.nice();
        let nice = self.job.request.shape.nice.or_else(listed).filter(|nice| *nice > 0)?;
        let mut changed = self.ranked_anew(self.resettled(Change::NoNice(nice), "Nice=0", |job| {
            Arc::make_mut(&mut job.request).shape.nice = None;
        }));
        let own = self.job.priority_in(&self.partition.name).filter(|own| *own > priority::LOWEST);
        changed.job.priority = changed.job.priority.max(own.map(|own| own + nice));
        Some(changed)
    }

    /// Each other QOS and account that its user may have it run under, as a series of its own.
    fn other_payers(&self) -> impl Iterator<Item = Vec<Changed>> {
        let (cluster, own) = (self.cluster, Submitter::of(self.job));
        let granted =
            own.association(cluster, self.partition).into_iter().flat_map(|association| &association.qos);
        let other_qos = granted.filter(move |new| own.qos != Some(new)).filter_map(move |new| {
            let change = Change::Qos { new: new.clone(), old: own.qos?.into() };
            Some(self.resettled(change, &format!("QOS={new}"), |job| job.qos = Some(new.clone())))
        });
        let associations =
            cluster.accounting.iter().zip(own.user).flat_map(|(all, user)| all.associations_of(user));
        let accounts = BTreeSet::from_iter(associations.map(|association| &association.account));
        let other_accounts =
            accounts.into_iter().filter(move |new| own.account != Some(new)).filter_map(move |new| {
                let change = Change::Account { new: new.clone(), old: own.account?.into() };
                Some(self.resettled(change, &format!("Account={new}"), |job| job.account = Some(new.clone())))
            });
        // Slurm refuses the change if any of the job's partitions does, and a reservation may be one account's.
        let is_allowed = move |Changed { job, .. }: &Changed| {
            let (submitter, mut partitions) =
                (Submitter::of(job), job.partitions.iter().filter_map(|name| cluster.partition(name)));
            (job.account == self.job.account || job.request.shape.reservation.is_none())
                && partitions.all(|partition| {
                    submitter.association(cluster, partition).is_some()
                        && submitter.refusal(cluster, partition).is_none()
                })
        };
        other_qos.chain(other_accounts).filter(is_allowed).map(|changed| vec![self.ranked_anew(changed)])
    }

    fn shorter(&self) -> Vec<Changed> {
        let old = self.job.time_limit;
        let changed = |minutes: i64| {
            let (new, setting) = (
                SignedDuration::from_mins(minutes),
                format!("TimeLimit={}:{:02}:00", minutes / 60, minutes % 60),
            );
            let changed = self
                .reshaped(Change::TimeLimit { new, old }, &setting, |shape| shape.time_limit = Some(new))?;
            Some(Changed { is_last_resort: old.is_some_and(|old| minutes < old.as_mins() / 8), ..changed })
        };
        USUAL_LIMITS
            .into_iter()
            .filter(|minutes| old.is_none_or(|old| *minutes < old.as_mins()))
            .filter_map(changed)
            .collect()
    }

    /// The job's request for GPUs, if it has just one and `scontrol` can change it.
    fn gpus(&self) -> Option<&Device> {
        match self.job.request.shape.devices.iter().filter(|device| device.is_gpu()).collect::<Vec<_>>()[..] {
            [only] if matches!(only.per, Per::Node | Per::Job) => Some(only),
            _ => None,
        }
    }

    fn with_gpus(&self, gpus: &Device, change: Change) -> Option<Changed> {
        let mut shape = self.job.request.shape.clone();
        shape.devices.retain(|device| !device.is_gpu());
        shape.devices.insert(0, gpus.clone());
        let setting = match gpus.per {
            Per::Job => format!("TresPerJob={}{}", self.job.request.gres_prefix, written(gpus)),
            _ => format!("Gres={}", on_each_node(&shape)),
        };
        self.reshaped(change, &shell_word(&setting), |own| *own = shape)
    }

    fn fewer_gpus(&self) -> Vec<Changed> {
        let Some(gpus) = self.gpus() else { return Vec::new() };
        let on_each_node = gpus.per == Per::Node && self.job.request.shape.totals().nodes > 1;
        let changed = |new| {
            self.with_gpus(
                &Device { count: new, ..gpus.clone() },
                Change::Gpus { new, old: gpus.count, on_each_node },
            )
        };
        fractions(gpus.count).filter_map(changed).collect()
    }

    fn other_models(&self) -> Vec<Changed> {
        let Some((gpus, old)) = self.gpus().and_then(|gpus| Some((gpus, gpus.model.as_ref()?))) else {
            return Vec::new();
        };
        let nodes = self
            .cluster
            .nodes
            .iter()
            .filter(|node| node.partitions.iter().any(|name| self.job.partitions.contains(name)));
        let models: BTreeSet<&String> = nodes
            .flat_map(|node| &node.gres)
            .filter(|gres| gres.is_gpu())
            .filter_map(|gres| gres.model.as_ref())
            .collect();
        // Slurm 22.05 adds the new model to the old one, and the job then never starts.
        let is_new_job = !self.job.is_new && self.job.request.gres_prefix != "gres/";
        let changed = |new: &String| {
            let change = Change::Model { new: new.clone(), old: old.clone(), is_new_job };
            let changed = self.with_gpus(&Device { model: Some(new.clone()), ..gpus.clone() }, change)?;
            match is_new_job {
                true => Some(Changed {
                    command: resubmission::command(&changed.job)?,
                    ..self.ranked_anew(changed)
                }),
                false => Some(changed),
            }
        };
        // A slice is no stand-in for a whole GPU.
        models
            .into_iter()
            .filter(|new| *new != old && (Classes::is_slice(old) || !Classes::is_slice(new)))
            .filter_map(changed)
            .collect()
    }

    fn fewer_cpus(&self) -> Vec<Changed> {
        let request = &self.job.request;
        let old = request.shape.cpus_per_task.unwrap_or(1);
        let changed = |new: u64| {
            let [per_node, total] = [request.shape.min_cpus_per_node, request.tres.get("cpu")]
                .map(|cpus| (cpus.unwrap_or(1) / old * new).max(new));
            let settings = format!("CPUsPerTask={new} MinCPUsNode={per_node} NumCPUs={total}");
            self.reshaped(Change::Cpus { new, old }, &settings, |shape| {
                (shape.cpus_per_task, shape.min_cpus_per_node) = (Some(new), Some(per_node))
            })
        };
        fractions(old).filter_map(changed).collect()
    }

    fn less_memory(&self) -> Vec<Changed> {
        let (old, per_cpu) = match self.job.request.shape.memory {
            Some(Memory::PerNode(size)) => (size, false),
            Some(Memory::PerCpu(size)) => (size, true),
            Some(Memory::PerGpu(_)) | None => return Vec::new(),
        };
        let changed = |new: u64| {
            let (key, memory) = if per_cpu {
                ("MinMemoryCPU", Memory::PerCpu(new))
            } else {
                ("MinMemoryNode", Memory::PerNode(new))
            };
            self.reshaped(Change::Memory { new, old, per_cpu }, &format!("{key}={new}"), |shape| {
                shape.memory = Some(memory)
            })
        };
        fractions(old).filter_map(changed).collect()
    }

    fn any_node(&self) -> Vec<Changed> {
        let changed = |nodes: &String| {
            self.reshaped(Change::AnyNode(nodes.clone()), "ReqNodeList=", |shape| shape.required_nodes = None)
        };
        self.job.request.shape.required_nodes.iter().filter_map(changed).collect()
    }

    fn moved_to(&self, partition: &Partition) -> Option<Changed> {
        let (cluster, submitter) = (self.cluster, Submitter::of(self.job));
        // A job with no GPUs is not sent to take the CPUs of nodes that have them.
        let is_misplaced = self.job.request.shape.devices.is_empty()
            && partition.nodes.iter().all(|node| cluster.nodes[*node].has_gpu());
        let is_shut = partition.closed.is_some()
            || partition.needs_reservation
            || submitter.refusal(cluster, partition).is_some();
        if is_misplaced
            || is_shut
            || submitter.access_gap(cluster, partition).is_some()
            || self.job.partitions.contains(&partition.name)
        {
            return None;
        }
        let moved = Editor {
            cluster,
            partition,
            job: &Job { partitions: vec![partition.name.clone()], ..self.job.clone() },
        };
        let setting = shell_word(&format!("Partition={}", partition.name));
        Some(moved.ranked_anew(moved.reshaped(
            Change::Partition(partition.name.clone()),
            &setting,
            |_| (),
        )?))
    }

    /// What it has gained by age is left out, and where its priority is unknown it ranks last.
    fn ranked_anew(&self, changed: Changed) -> Changed {
        let priority =
            new_job::fresh_priority(self.cluster, self.partition, &changed.job).or(Some(priority::LOWEST));
        let is_new_job = matches!(changed.change, Change::Model { is_new_job: true, .. });
        let submitted = if is_new_job { Some(self.cluster.now) } else { changed.job.submitted };
        let job = Job { priority, priorities: Vec::new(), submitted, ..changed.job };
        Changed { is_ranked_anew: true, job, ..changed }
    }
}
