//! Of the copies that there is room for, how many would really start: behind the queue, and
//! within the applicant's limits.

use std::collections::HashSet;

use jiff::Timestamp;
use qlens_model::{Code, Reason, Visibility, words};

use super::applicant::Admission;
use super::ask::Ask;
use super::caps::Cap;
use super::demand;
use super::licenses;
use super::line::{Line, Turn};
use super::packing::pack;
use crate::cluster::{Bound, Phase, Quota, Room, Tres};

/// The count, with why it is unknown or less than `free`.
pub(super) fn count(
    ask: &Ask,
    line: &Line,
    size: &Tres,
    free: u64,
    admission: Admission,
) -> (Option<u64>, Option<Reason>) {
    if let Some(cap) = ask.caps.iter().find(|cap| cap.forbids(size, ask.time_limit)) {
        return (Some(0), Some(Reason::new(Code::Limit, format!("{cap}."))));
    }
    let queue = Queue::ahead_of(ask, line);
    let mut rooms = ask.claim().rooms(&ask.partition.nodes, Bound::Most);
    rooms.retain(|(index, _)| !queue.promised.contains(index));
    let mut ledger = Ledger::new(ask);
    let now = pack(ask.cluster, &ask.demand, Bound::Most, rooms, |parts| ledger.admits(parts));

    let admission = if let Admission::Unknown(doubt) = admission { Some(doubt) } else { None };
    match queue.doubt.clone().or(ledger.doubt.take()).or(admission) {
        Some(doubt) if now > 0 => {
            (None, Some(Reason::new(Code::Unknown, format!("How many start now is unknown: {doubt}."))))
        }
        _ if now < free => (Some(now), Some(ledger.refusal.unwrap_or_else(|| queue.reason(ask)))),
        _ => (Some(now), None),
    }
}

/// What the jobs ahead keep from a new one, which is taken to rank last in its partition's tier.
struct Queue {
    promised: HashSet<usize>,
    /// When the first of them is planned to start on a node that suits the new job.
    first_start: Option<Timestamp>,
    doubt: Option<String>,
}

impl Queue {
    fn ahead_of(ask: &Ask, line: &Line) -> Self {
        let cluster = ask.cluster;
        let is_ahead = |turn: &&Turn| {
            let has_reservation = cluster.jobs[turn.job].request.shape.reservation.is_some();
            (has_reservation, cluster.partitions[turn.partition].tier)
                >= (ask.reservation.is_some(), ask.partition.tier)
        };
        let ahead: Vec<&Turn> = line.turns.iter().filter(is_ahead).collect();
        let wants_nodes = |turn: &&&Turn| {
            let code = line.meanings[turn.job].as_ref().map(|meaning| meaning.code);
            matches!(code, Some("resources" | "priority"))
        };
        let rivals: HashSet<usize> = ahead.iter().filter(wants_nodes).map(|turn| turn.partition).collect();
        let contested: HashSet<usize> =
            rivals.iter().flat_map(|rival| cluster.partitions[*rival].nodes.iter().copied()).collect();
        let is_contested = ask.partition.nodes.iter().any(|index| contested.contains(index));
        let depth = cluster.backfill_depth();

        let mut queue = Self { promised: HashSet::new(), first_start: None, doubt: None };
        let claim = ask.claim();
        let has_room = |index: usize| {
            let node = &cluster.nodes[index];
            let fits = |room| ask.demand.capacity(node, node.total(Bound::Most), &room) > 0;
            node.partitions.contains(&ask.partition.name)
                && ask.demand.accepts(index, node)
                && claim.room(index, Bound::Most).is_ok_and(fits)
        };
        // Backfill keeps a whole node for a planned job, unless the new one would end before then.
        for job in
            ahead.iter().map(|turn| &cluster.jobs[turn.job]).filter(|job| !job.planned_nodes.is_empty())
        {
            let Some(start) = job.start.filter(|start| start.duration_since(cluster.now) < ask.time_limit)
            else {
                continue;
            };
            for index in cluster.nodes_in(&job.planned_nodes).into_iter().filter(|index| has_room(*index)) {
                queue.promised.insert(index);
                queue.first_start = Some(queue.first_start.map_or(start, |first| first.min(start)));
            }
        }
        match depth {
            _ if cluster.visibility == Visibility::Nothing || cluster.is_accounting => {
                queue.doubt = Some("the queue was not read".into())
            }
            _ if cluster.visibility == Visibility::Own => {
                queue.doubt = Some("other people's jobs are hidden".into())
            }
            _ if !is_contested => {}
            // Without backfill, nothing passes a job that waits for the same nodes.
            None => (queue.promised, queue.first_start) = (contested, None),
            Some(_) if !cluster.shows_backfill => {
                queue.doubt = Some("this reply omits the nodes kept for waiting jobs".into())
            }
            Some(depth) if ahead.len() as u64 >= depth => {
                let waiting = words::count(ahead.len() as u64, "job");
                queue.doubt = Some(format!(
                    "{waiting} wait and backfill tries only the first {depth}, so it depends on your priority"
                ));
            }
            Some(_) => {}
        }
        queue
    }

    fn reason(&self, ask: &Ask) -> Reason {
        let wait = self
            .first_start
            .map(|start| start.duration_since(ask.cluster.now))
            .filter(|wait| wait.as_mins() > 0);
        let remedy =
            wait.map(|wait| format!(" A job shorter than {} could use them.", words::duration(wait)));
        Reason::new(
            Code::Queue,
            format!(
                "Nodes are kept for waiting jobs, unless yours outranks them.{}",
                remedy.unwrap_or_default()
            ),
        )
    }
}

/// Counts copies against the limits and licences that they share.
struct Ledger<'a> {
    ask: &'a Ask<'a>,
    /// Each with what was held before, and what is held with the copies so far.
    caps: Vec<(&'a Cap<'a>, u64, u64)>,
    licensed_copies: Option<(u64, Reason)>,
    /// A node counts once against a limit, however many jobs share it.
    nodes: HashSet<usize>,
    refusal: Option<Reason>,
    doubt: Option<String>,
}

impl<'a> Ledger<'a> {
    fn new(ask: &'a Ask<'a>) -> Self {
        let cluster = ask.cluster;
        let mut ledger = Self {
            ask,
            caps: Vec::new(),
            licensed_copies: None,
            nodes: HashSet::new(),
            refusal: None,
            doubt: None,
        };
        for cap in ask.caps.iter().filter(|cap| cap.is_shared()) {
            match cap.used(cluster) {
                Some(used) => ledger.caps.push((cap, used, used)),
                None => ledger.doubt = Some(format!("{cap}, and its use is not visible")),
            }
            if cap.resource == "node" {
                let holders =
                    cluster.jobs.iter().filter(|job| job.phase == Phase::Running && cap.counts(cluster, job));
                ledger.nodes.extend(holders.flat_map(|job| cluster.nodes_in(&job.nodes)));
            }
        }
        for (name, count) in licenses::asked(ask.shape).filter(|(_, count)| *count > 0) {
            let Some(licenses) = &cluster.licenses else {
                ledger.doubt = Some("the licences were not read".into());
                continue;
            };
            if ask.shape.licenses.as_ref().is_some_and(|asked| asked.contains('|')) {
                ledger.doubt = Some("qlens does not follow a choice between licences".into());
                continue;
            }
            let (total, free) = licenses.get(name).copied().unwrap_or_default();
            if ledger.licensed_copies.as_ref().is_none_or(|(copies, _)| free / count < *copies) {
                let text = format!("{free} of {} are free.", licenses::worded(name, total));
                ledger.licensed_copies = Some((free / count, Reason::new(Code::Licenses, text)));
            }
        }
        if cluster.config.as_ref().is_none_or(|config| config.enforces_limits) {
            let is_whole =
                cluster.limits.as_ref().is_some_and(|limits| limits.is_whole && !limits.qos.is_empty());
            match ask.applicant.user {
                _ if !is_whole => ledger.doubt = Some("account and QOS limits were not read".into()),
                None => ledger.doubt = Some("limits depend on who asks; name them with --user".into()),
                Some(user) if cluster.hides("usage") || cluster.hides("users") => {
                    let sees_accounts = ask.applicant.accounts(cluster).len() > 1;
                    let hidden = || format!("the limits of the accounts above {user} are hidden");
                    ledger.doubt = ledger.doubt.or((!sees_accounts).then(hidden));
                }
                Some(_) => {}
            }
        }
        ledger
    }

    fn admits(&mut self, parts: &[(usize, Room)]) -> bool {
        let Ask { cluster, partition, time_limit, .. } = *self.ask;
        match &mut self.licensed_copies {
            Some((0, reason)) => self.refusal = Some(reason.clone()),
            Some((copies, _)) => *copies -= 1,
            None => {}
        }
        if self.caps.is_empty() {
            return self.refusal.is_none();
        }
        let size = demand::charge(cluster, partition, parts);
        let new_nodes = parts.iter().filter(|(index, _)| self.nodes.insert(*index)).count() as u64;
        let guards_budgets = cluster.config.as_ref().is_some_and(|config| config.guards_budgets);
        for (cap, before, held) in &mut self.caps {
            let is_spent = cap.is_budget() && *before >= cap.limit;
            *held = held.saturating_add(match cap.resource {
                "node" => new_nodes,
                // Unless limits are `safe`, a job starts on whatever is left of a budget.
                _ if cap.is_budget() && !guards_budgets => 0,
                _ => cap.cost(&size, time_limit),
            });
            if (*held > cap.limit && held > before) || is_spent {
                let verb = if cap.resource.starts_with(Quota::BUDGET) { "spent" } else { "in use" };
                self.refusal.get_or_insert(Reason::new(
                    Code::Limit,
                    format!("{cap}; {verb}: {}.", cap.amount(*before)),
                ));
            }
        }
        self.refusal.is_none()
    }
}
