use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{Code, Reason, words};

use super::priority::PartitionPriority;
use super::request::{Request, Requests};
use crate::formats::fields::JobField as F;
use crate::formats::record::Record;
use crate::wording::{FailedDependency, ReasonFacts, StateReason};

/// Slurm's own ceiling on `MaxArraySize`.
const MAX_ARRAY_TASKS: u32 = 4_000_001;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Pending,
    /// Holds resources, even if suspended or completing.
    Running,
    Ended,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Job {
    pub id: String,
    pub array: Option<Box<Array>>,
    /// The leader's id and this component's offset.
    pub het: Option<(u64, u64)>,
    pub name: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    pub partitions: Vec<String>,
    pub phase: Phase,
    /// As Slurm wrote it, flags included.
    pub state: String,
    /// As Slurm wrote it.
    pub reason: String,
    /// What keeps it pending.
    pub state_reason: Option<StateReason>,
    pub priority: Option<i64>,
    /// From `sprio` or the JSON, for each partition that they cover.
    pub priorities: Vec<PartitionPriority>,
    pub submitted: Option<Timestamp>,
    pub eligible: Option<Timestamp>,
    /// Since when its priority grows with age.
    pub accrued: Option<Timestamp>,
    /// It has been preempted, and its end brought forward to that of its grace time.
    pub is_preempted: bool,
    /// It was submitted with `--no-requeue`, so preemption cancels it.
    pub is_never_requeued: bool,
    /// For a running job, when something other than its time limit ends it.
    pub early_end: Option<Timestamp>,
    /// For a pending job, the start and the end are Slurm's estimates.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// As a shell has it: 128 more than a signal that ended it.
    pub exit_code: Option<u32>,
    /// `None` for no limit.
    pub time_limit: Option<SignedDuration>,
    /// From `--time-min`: backfill may cut the limit down to this, to start the job sooner.
    pub least_time: Option<SignedDuration>,
    /// Slurm cancels the job once it can no longer end by then.
    pub deadline: Option<Timestamp>,
    pub request: Arc<Request>,
    pub dependency: Option<String>,
    /// Why that can no longer be met, where the jobs that it names show so.
    pub failed_dependency: Option<Box<FailedDependency>>,
    pub nodes: String,
    /// Backfill's `SchedNodes`; `None` if the reply has no such field.
    pub planned_nodes: Option<String>,
    /// It is only imagined, so the controller has not accepted it.
    pub is_new: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Array {
    pub id: u64,
    /// As Slurm wrote them: `1-99:2%4`.
    pub written: String,
    pub tasks: Vec<u32>,
    pub throttle: Option<u64>,
    /// Without `SLURM_BITSTR_LEN=0`, Slurm ends a long list with dots.
    pub is_cut: bool,
}

impl Array {
    /// Its id and its tasks.
    pub(crate) fn written_in(record: &Record<F>) -> Option<(u64, &str)> {
        // sacct gives both only inside its own id, as `111_[1-99]`.
        let in_id = || {
            record
                .raw(F::Id)
                .split_once('_')
                .and_then(|(id, tasks)| Some((id.parse().ok()?, tasks.trim_matches(['[', ']']))))
        };
        let in_fields =
            record.positive(F::ArrayId).zip(record.get(F::ArrayTasks).or(record.get(F::ArrayTask)));
        in_fields.or_else(in_id)
    }

    fn new(record: &Record<F>) -> Result<Option<Self>, String> {
        let Some((id, written)) = Self::written_in(record) else { return Ok(None) };
        let (list, throttle) = written.split_once('%').unwrap_or((written, ""));
        let is_cut = list.ends_with("...") || list.ends_with('+');
        let list = if is_cut { list.rsplit_once(',').map_or("", |(whole, _)| whole) } else { list };
        let tasks = task_numbers(list).ok_or_else(|| {
            let most = words::grouped(MAX_ARRAY_TASKS.into());
            format!("the tasks of array {id} are unreadable, or past the limit of {most}")
        })?;
        let throttle = throttle.parse().ok().or(record.positive(F::ArrayThrottle));
        Ok(Some(Self { id, written: written.to_owned(), tasks, throttle, is_cut }))
    }
}

/// `1,3,7-9`, `1-99:2`, or accounting's bit mask `0x1F`.
pub(crate) fn task_numbers(list: &str) -> Option<Vec<u32>> {
    let mut tasks = Vec::new();
    if let Some(mask) = list.strip_prefix("0x") {
        (mask.len() <= MAX_ARRAY_TASKS.div_ceil(4) as usize).then_some(())?;
        for (place, digit) in (0..).zip(mask.chars().rev()) {
            let bits = digit.to_digit(16)?;
            tasks.extend((0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| place * 4 + bit));
        }
        return Some(tasks);
    }
    for item in list.split(',').filter(|item| !item.is_empty()) {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let last: u32 = last.parse().ok().filter(|last| *last <= MAX_ARRAY_TASKS)?;
        tasks.extend((first.parse().ok()?..=last).step_by(step.parse().ok().filter(|step| *step > 0)?));
        if tasks.len() > MAX_ARRAY_TASKS as usize {
            return None;
        }
    }
    Some(tasks)
}

/// A state can be a base with flags, such as `CANCELLED,COMPLETING`, or `CANCELLED by 1002`.
pub(crate) fn phase_of(state: &str) -> Option<Phase> {
    if state.contains("COMPLETING") {
        return Some(Phase::Running);
    }
    Some(match state.split([',', ' ', '+']).next()? {
        "PENDING" | "REQUEUED" | "REQUEUE_HOLD" | "REQUEUE_FED" | "RESV_DEL_HOLD" | "SPECIAL_EXIT"
        | "EXPEDITING" => Phase::Pending,
        "RUNNING" | "CONFIGURING" | "SUSPENDED" | "STOPPED" | "RESIZING" | "SIGNALING" | "STAGE_OUT"
        | "POWER_UP_NODE" => Phase::Running,
        "COMPLETED" | "CANCELLED" | "FAILED" | "TIMEOUT" | "NODE_FAIL" | "PREEMPTED" | "BOOT_FAIL"
        | "DEADLINE" | "OUT_OF_MEMORY" | "REVOKED" | "LAUNCH_FAILED" | "RECONFIG_FAIL" => Phase::Ended,
        _ => return None,
    })
}

/// When it was submitted, became eligible, started and ended. A repeated time of day is the first that keeps that order.
fn course(record: &Record<F>, zone: &TimeZone) -> [Option<Timestamp>; 4] {
    let mut last = None;
    [F::Submitted, F::Eligible, F::Start, F::End].map(|field| {
        let [first, second] = record.instants(field, zone)?;
        last = Some(if Some(first) < last { second } else { first });
        last
    })
}

/// Text has both parts in one field, as `0:9`.
fn exit_code(record: &Record<F>) -> Option<u32> {
    let written = record.raw(F::ExitCode);
    let (code, signal) = written.split_once(':').unwrap_or((written, record.raw(F::ExitSignal)));
    match signal.parse::<u8>() {
        Ok(signal @ 1..) => Some(128 + u32::from(signal)),
        _ => code.parse::<u8>().ok().map(u32::from),
    }
}

impl Job {
    pub(super) fn new(
        record: &Record<F>,
        zone: &TimeZone,
        is_accounted: bool,
        requests: &mut Requests,
    ) -> Result<Self, String> {
        let id = record.string(F::RawId).or(record.string(F::Id)).ok_or("a job has no id")?;
        let state =
            record.get(F::State).or(record.get(F::AccountedState)).unwrap_or("UNKNOWN").to_ascii_uppercase();
        let nodes =
            record.get(F::NodeList).filter(|nodes| *nodes != "None assigned").unwrap_or_default().to_owned();
        let [submitted, eligible, start, end] = course(record, zone);
        let phase = match phase_of(&state) {
            // To accounting, a requeued run is one that is over.
            _ if is_accounted && end.is_some() => Phase::Ended,
            Some(phase) => phase,
            None if nodes.is_empty() => Phase::Pending,
            None => Phase::Running,
        };
        // A job that is cancelled in the queue is given that moment as its start.
        let has_run = if record.has(F::NodeList) {
            !nodes.is_empty()
        } else {
            start != end || !state.starts_with("CANCELLED")
        };
        let request = requests.of(record, phase == Phase::Pending);
        Ok(Self {
            array: Array::new(record)?.map(Box::new),
            het: record.positive(F::HetId).map(|leader| (leader, record.count(F::HetOffset).unwrap_or(0))),
            name: record.raw(F::Name).to_owned(),
            user: record.name(F::User).or(record.string(F::Uid)),
            account: record.string(F::Account),
            qos: record.string(F::Qos),
            partitions: record.list(F::Partition),
            reason: record.get(F::Reason).unwrap_or("None").to_owned(),
            priority: record.count(F::Priority).map(|priority| priority as i64),
            state_reason: None,
            priorities: PartitionPriority::listed(record.raw(F::PartitionPriorities)),
            submitted: submitted.or(eligible.filter(|_| !record.has(F::Submitted))),
            eligible: if is_accounted && !record.has(F::Eligible) { submitted } else { eligible },
            accrued: record.instant(F::Accrued, zone),
            is_preempted: phase == Phase::Running && record.instant(F::Preempted, zone).is_some(),
            is_never_requeued: [F::Requeue, F::Batch]
                .iter()
                .any(|field| record.lists(*field, "0") || record.lists(*field, "false")),
            early_end: None,
            start: start.filter(|_| phase != Phase::Ended || has_run),
            exit_code: (phase == Phase::Ended).then(|| exit_code(record)).flatten(),
            time_limit: request.shape.time_limit.filter(|limit| *limit != SignedDuration::MAX),
            least_time: record.time_limit(F::LeastTime).filter(|least| least.is_positive()),
            deadline: record.instant(F::Deadline, zone),
            dependency: record.string(F::Dependency),
            planned_nodes: record
                .has(F::PlannedNodes)
                .then(|| record.string(F::PlannedNodes).unwrap_or_default()),
            failed_dependency: None,
            is_new: false,
            id,
            phase,
            state,
            end,
            request,
            nodes,
        })
    }

    /// How many jobs the record stands for.
    pub(crate) fn tasks(&self) -> u64 {
        self.array.as_ref().map_or(1, |array| array.tasks.len().max(1) as u64)
    }

    /// The state without its flags, once it has ended.
    pub(crate) fn outcome(&self) -> Option<&str> {
        self.state.split([',', ' ', '+']).next().filter(|_| self.phase == Phase::Ended)
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.state.starts_with("SUSPENDED")
    }

    pub(crate) fn is_completing(&self) -> bool {
        self.state.contains("COMPLETING")
    }

    pub(crate) fn is_in_array(&self, id: u64) -> bool {
        self.array.as_ref().is_some_and(|array| array.id == id)
    }

    /// The reason that Slurm shows can lag, so what the job itself shows comes first.
    pub(super) fn find_state_reason(&self, now: Timestamp, has_priority: bool) -> StateReason {
        let told = StateReason::of(&self.reason);
        let is_due = self.eligible.is_some_and(|eligible| eligible <= now);
        match told {
            _ if phase_of(&self.state).is_none() => StateReason::UNKNOWN_STATE,
            StateReason { code: Code::BeginTime, .. } if is_due => StateReason::of("None"),
            StateReason { is_in_line: false, .. } => told,
            _ if has_priority && self.priority == Some(0) => StateReason::PRIORITY_ZERO,
            _ if self.dependency.as_ref().is_some_and(|text| text.contains("(unfulfilled)")) => {
                StateReason::of("Dependency")
            }
            _ if self.eligible.is_some() && !is_due && self.eligible > self.submitted => {
                StateReason::of("BeginTime")
            }
            _ => told,
        }
    }

    pub(crate) fn reported_reason(&self, reason: &StateReason, now: Timestamp) -> Reason {
        if let Some(cause) = self.failed_dependency.as_ref().filter(|_| reason.code == Code::DependencyFailed)
        {
            return Reason::new(Code::DependencyFailed, cause.to_string());
        }
        reason.worded(&ReasonFacts {
            as_written: &self.reason,
            state: &self.state,
            dependency: self.dependency.as_deref(),
            reservation: self.request.shape.reservation.as_deref(),
            licenses: self.request.shape.licenses.as_deref(),
            eligible_in: self.eligible.map(|due| due.duration_since(now)),
        })
    }

    pub(crate) fn reason_code(&self) -> Option<&Code> {
        self.state_reason.as_ref().map(|reason| &reason.code)
    }

    pub(crate) fn priority_entry(&self, partition: &str) -> Option<&PartitionPriority> {
        self.priorities.iter().find(|entry| entry.partition.eq_ignore_ascii_case(partition))
    }

    /// The queue's own figure is the one that the controller sorts on, but it has only one for a
    /// job in several partitions.
    pub(crate) fn priority_in(&self, partition: &str) -> Option<i64> {
        let own =
            self.priority_entry(partition).filter(|_| self.partitions.len() > 1 && self.priority != Some(0));
        own.map(|entry| entry.total).or(self.priority)
    }

    pub(super) fn lacks_partition_priorities(&self) -> bool {
        self.phase == Phase::Pending
            && self.partitions.len() > 1
            && self.priorities.is_empty()
            && self.eligible.is_some()
    }

    /// Slurm gives a job with no limit an end one year on.
    pub(crate) fn end_by_limit(&self) -> Option<Timestamp> {
        let limit = self.time_limit.filter(|_| self.phase == Phase::Running)?;
        self.end.or_else(|| self.start?.checked_add(limit).ok())
    }

    pub(crate) fn ends_by(&self) -> Option<Timestamp> {
        self.early_end.or_else(|| self.end_by_limit())
    }

    /// As `squeue` shows it.
    pub(crate) fn label(&self) -> String {
        match (self.array.as_deref(), self.het) {
            (Some(Array { id, written, .. }), _) if written.parse::<u32>().is_ok() => {
                format!("{id}_{written}")
            }
            (Some(Array { id, written, .. }), _) => format!("{id}_[{written}]"),
            (None, Some((leader, offset))) => format!("{leader}+{offset}"),
            (None, None) => self.id.clone(),
        }
    }
}
