//! The order of each line: Kueue's own where it told us, else by its rules.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use qlens_model::{Basis, Note, Topic, words};

use crate::cluster::{Cluster, Entry, Standing};
use crate::objects::{LocalQueue, Workload};

/// Sorts as Kueue does inside one ClusterQueue.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// The bits of a float that is not negative, which sort as it does.
    usage: u64,
    sticky: Reverse<bool>,
    pub(crate) priority: Reverse<i64>,
    pub(crate) queued_at: Option<Timestamp>,
    uid: Option<String>,
}

impl Cluster {
    pub(crate) fn rank(&self, workload: &Workload, queue: Option<usize>) -> Rank {
        let queue = queue.map(|queue| &self.queues[queue].object);
        let local = queue.filter(|queue| queue.orders_by_usage()).and_then(|_| self.local_queue(workload));
        Rank {
            usage: local.map_or(0, |local| self.recent_usage(local).to_bits()),
            sticky: Reverse(workload.is_preempting() && !queue.is_some_and(|queue| queue.is_strict())),
            priority: Reverse(self.priority(workload)),
            queued_at: self.queued_at(workload),
            uid: workload.metadata.uid.clone(),
        }
    }

    pub(crate) fn priority(&self, workload: &Workload) -> i64 {
        let boost =
            workload.metadata.annotations.priority_boost.as_ref().filter(|_| self.settings.priority_boost);
        workload.spec.priority.saturating_add(boost.and_then(|boost| boost.parse().ok()).unwrap_or(0))
    }

    /// Two kinds of eviction send a workload to the back. Preemption keeps its place.
    fn queued_at(&self, workload: &Workload) -> Option<Timestamp> {
        let sent_back = workload.that_is("Evicted").filter(|eviction| match eviction.reason.as_str() {
            "PodsReadyTimeout" => !self.settings.requeue_by_creation,
            reason => reason == "AdmissionCheck",
        });
        sent_back.and_then(|eviction| eviction.last_transition_time).or(workload.metadata.creation_timestamp)
    }

    /// The key of admission fair sharing: lower goes first, and weight 0 last.
    pub(crate) fn recent_usage(&self, local: &LocalQueue) -> f64 {
        let status = local
            .status
            .fair_sharing
            .as_ref()
            .and_then(|status| status.admission_fair_sharing_status.as_ref());
        let weight_of = |resource| self.settings.resource_weights.as_ref()?.get(resource).copied();
        let consumed = status.into_iter().flat_map(|status| &status.consumed_resources);
        let sum = consumed
            .fold(0.0, |sum, (resource, used)| sum + weight_of(resource).unwrap_or(1.0) * used.to_f64());
        match local.spec.fair_sharing.weight() {
            0.0 => f64::INFINITY,
            weight => sum / weight,
        }
    }

    pub(crate) fn form_lines(&mut self) {
        let mut lines: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, entry) in
            self.entries.iter().enumerate().filter(|(_, entry)| entry.standing == Standing::InLine)
        {
            lines.entry(entry.pool.clone()).or_default().push(index);
        }
        for line in lines.values_mut() {
            line.sort_by_cached_key(|index| {
                self.rank(&self.entries[*index].workload, self.entries[*index].queue)
            });
            self.number(line);
        }
        self.lines = lines;
        self.note_uncertain_order();
    }

    /// Gives a line that is sorted by the rules its positions, and sorts it by those.
    fn number(&mut self, line: &mut [usize]) {
        let pending = |entry: &Entry| self.inventory.pending.get(&entry.workload.metadata.id());
        let told: Vec<Option<(u64, u64)>> = (line.iter())
            .map(|index| pending(&self.entries[*index]))
            .map(|told| told.map(|told| (told.position_in_cluster_queue, told.position_in_local_queue)))
            .map(|told| told.map(|(overall, local)| (u64::from(overall) + 1, u64::from(local) + 1)))
            .collect();
        let sees_all = self.sees_all_workloads();
        let taken: HashSet<u64> = told.iter().flatten().map(|told| told.0).collect();
        // Kueue's list can be cut, or a moment apart from the objects. Where the rules give its
        // order and the objects leave no gap in it, they also place the workloads that it lacks.
        let rules_hold = sees_all
            && told.contains(&None)
            && told.iter().flatten().is_sorted()
            && taken.iter().all(|position| *position <= line.len() as u64);
        let mut vacant = (1..).filter(|position| !taken.contains(position));
        for (derived, (index, told)) in (1..).zip(line.iter().zip(&told)) {
            let entry = &mut self.entries[*index];
            (entry.position, entry.local_position) = match *told {
                Some((overall, local)) if !rules_hold || overall == derived => {
                    (Some((overall, Basis::Scheduler)), Some(local))
                }
                _ if rules_hold => (Some((derived, Basis::Derived)), None),
                _ if sees_all => (vacant.next().map(|position| (position, Basis::Derived)), None),
                _ => (None, None),
            };
        }
        line.sort_by_key(|index| self.entries[*index].position.map_or(u64::MAX, |(position, _)| position));
        let mut counts: HashMap<String, u64> = HashMap::new();
        for index in line {
            let entry = &mut self.entries[*index];
            let count = counts.entry(entry.workload.local_queue_id()).or_default();
            *count += 1;
            entry.local_position.get_or_insert(*count);
        }
    }

    fn note_uncertain_order(&mut self) {
        let entries = &self.entries;
        let with = |test: fn(&Entry) -> bool| {
            let lines =
                self.lines.iter().filter(move |(_, line)| line.iter().any(|index| test(&entries[*index])));
            lines.map(|(pool, _)| pool.as_str())
        };
        let mut notes = Vec::new();
        let by_usage: Vec<&str> = with(|entry| matches!(entry.position, Some((_, Basis::Derived))))
            .filter(|pool| {
                self.queue_named(pool).is_some_and(|queue| self.queues[queue].object.orders_by_usage())
            })
            .collect();
        if !by_usage.is_empty() && self.settings.resource_weights.is_none() {
            notes.push(format!(
                "The order in {} is uncertain: it follows each LocalQueue's recent usage, weighted by \
                 Kueue's configuration. Copy its resourceWeights to this source's resource_weights.",
                words::list(&by_usage, 4)
            ));
        }
        if with(|entry| entry.position.is_none()).next().is_some() {
            notes.push(
                "Without the visibility API only the place in your own LocalQueue is known, not the one \
                 in the ClusterQueue."
                    .into(),
            );
        }
        self.inventory
            .notes
            .extend(notes.into_iter().map(|text| Note::on(&[Topic::Order, Topic::Plan], text)));
    }
}
