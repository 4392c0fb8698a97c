//! Why a workload waits, worked out from the objects: Kueue's message is often missing or stale.

mod room;

use qlens_model::{Code, Reason, words};

use crate::cluster::{Cluster, Entry, Standing};
use crate::objects::{Labels, NAME_LABEL, Workload};

/// What Kueue's messages contain, and our code for each. The first match counts.
pub(crate) const KNOWN_MESSAGES: [(&str, &str); 12] = [
    ("Pending the preemption of", "preempting"),
    ("insufficient unused quota", "quota"),
    ("insufficient quota", "exceeds_quota"),
    ("unavailable in ClusterQueue", "uncovered_resource"),
    ("node affinity", "no_matching_flavor"),
    ("untolerated taint", "no_matching_flavor"),
    ("ClusterQueue selector", "namespace_not_allowed"),
    ("resources validation failed", "invalid_request"),
    ("LimitRange constraints", "invalid_request"),
    ("is inactive", "queue_inactive"),
    ("doesn't exist", "queue_inactive"),
    ("no longer fits", "quota"),
];

#[derive(Debug, Clone)]
pub(crate) struct Obstacle {
    pub(crate) reason: Reason,
    pub(crate) lasts: Lasts,
}

/// What ends an obstacle.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Lasts {
    Forever,
    /// Someone has to act. The text follows "after".
    Until(String),
    /// qlens cannot tell.
    Unknown,
    /// The queue has to move, which the plan plays out.
    ItsTurn,
}

impl Obstacle {
    fn new(code: &'static str, text: impl Into<String>, lasts: Lasts) -> Self {
        Self { reason: Reason::new(code, text), lasts }
    }
}

fn sentence(text: &str) -> &str {
    text.trim().trim_end_matches('.')
}

impl Cluster {
    /// Everything that holds a queued workload back, the gravest first.
    pub(crate) fn obstacles(&self, entry: &Entry) -> Vec<Obstacle> {
        let workload = &entry.workload;
        if entry.standing == Standing::Reserved {
            return vec![awaited_checks(workload)];
        }
        let mut all = self.bars(workload, &entry.pool);
        if let Standing::BackingOff(until) = entry.standing {
            let cause = workload.that_is("Evicted").map(|evicted| format!(" ({})", evicted.reason));
            let wait = words::duration(until.duration_since(self.now));
            let text = format!("It was evicted{} and rejoins the line in {wait}.", cause.unwrap_or_default());
            all.push(Obstacle::new("backoff", text, Lasts::ItsTurn));
        }
        all.extend(self.invalid_request(workload));
        let ask = entry.ask.as_deref().filter(|ask| self.knows_room(ask.queue));
        if let Some(queue) = entry.queue {
            all.extend(self.namespace_refusal(workload, queue));
            all.extend(self.queue_fault(queue));
        }
        if let Some(ask) = ask {
            if workload.is_preempting() {
                let text = "It has preempted other workloads, and waits for their pods to stop.";
                all.push(Obstacle::new("preempting", text, Lasts::ItsTurn));
            }
            all.extend(self.strict_head_before(entry));
            all.extend(self.room_obstacles(ask, Some(entry)));
        }
        if entry.standing == Standing::InLine && all.iter().all(|obstacle| obstacle.lasts == Lasts::ItsTurn) {
            // Kueue's word is all there is without the quota, and for a cause that quota does not show.
            all.extend(
                self.last_word(workload).filter(|word| ask.is_none() || word.reason.code == Code::Scheduler),
            );
        }
        if all.is_empty() {
            all.push(match ask {
                Some(_) => Obstacle::new(
                    "admissible",
                    "There is quota for it now; it waits for its turn.",
                    Lasts::ItsTurn,
                ),
                None => {
                    let text = "Kueue has recorded no reason, and the quota or the size behind it is hidden.";
                    Obstacle::new("unknown", text, Lasts::Unknown)
                }
            });
        }
        all.sort_by_key(|obstacle| obstacle.lasts != Lasts::Forever);
        all
    }

    pub(crate) fn queue_fault(&self, queue: usize) -> Option<Obstacle> {
        let reason = self.queues[queue].fault.clone()?;
        let event = format!("ClusterQueue {} admits workloads again", self.tree.nodes[queue].name);
        Some(Obstacle { reason, lasts: Lasts::Until(event) })
    }

    /// A saved list may be filtered, so there Kueue has to agree that the object is missing.
    fn is_missing(&self, workload: &Workload, kind: &str, is_listed: bool) -> bool {
        let said = workload.refusal().map_or("", |refusal| refusal.message.as_str());
        let says_so = said.starts_with(kind) && said.contains("doesn't exist");
        if is_listed && !self.inventory.seen.in_files { true } else { says_so }
    }

    pub(crate) fn lacks_local_queue(&self, workload: &Workload) -> bool {
        let is_listed = self.inventory.seen.local_queues_in(workload.metadata.namespace());
        self.local_queue(workload).is_none() && self.is_missing(workload, "LocalQueue", is_listed)
    }

    /// What keeps a workload out of the line.
    pub(crate) fn bars(&self, workload: &Workload, pool: &str) -> Vec<Obstacle> {
        let mut bars = Vec::new();
        let (local, namespace) = (&workload.spec.queue_name, workload.metadata.namespace());
        if self.lacks_local_queue(workload) {
            let text = match local.as_str() {
                "" => "It names no LocalQueue.".into(),
                _ => format!("LocalQueue {local} does not exist in namespace {namespace}."),
            };
            bars.push(Obstacle::new("no_local_queue", text, Lasts::Forever));
        } else if self.queue_named(pool).is_none()
            && self.is_missing(
                workload,
                "ClusterQueue",
                self.inventory.seen.cluster_queues && !pool.contains('/'),
            )
        {
            let text = format!("LocalQueue {local} feeds a ClusterQueue, {pool}, that does not exist.");
            bars.push(Obstacle::new("no_cluster_queue", text, Lasts::Forever));
        }
        let mut until =
            |code, text: String, event: String| bars.push(Obstacle::new(code, text, Lasts::Until(event)));
        if workload.spec.active == Some(false) {
            let said = workload.that_is("Evicted").map_or("", |evicted| sentence(&evicted.message));
            let cause = said.strip_prefix("The workload is deactivated").unwrap_or_default();
            until("deactivated", format!("It is deactivated{cause}."), "it is reactivated".into());
        }
        if let Some(gates) = workload.metadata.annotations.gated_by.as_ref().filter(|gates| !gates.is_empty())
        {
            until("gated", format!("Its admission is gated by {gates}."), format!("{gates} lifts its gate"));
        }
        if self.local_queue(workload).is_some_and(|local| local.is_stopped()) {
            let event = format!("LocalQueue {local} is resumed");
            until("local_queue_stopped", format!("LocalQueue {local} is stopped."), event);
        }
        if workload.refusal().is_some_and(|refusal| refusal.reason == "OnHold") {
            until("on_hold", "Its owner has put it on hold.".into(), "its owner releases it".into());
        }
        if workload.that_is("WaitingForReplacementPods").is_some() {
            let text = "Some pods of its group have failed and are not yet replaced.";
            until("replacement_pods", text.into(), "its failed pods are replaced".into());
        }
        bars
    }

    fn invalid_request(&self, workload: &Workload) -> Option<Obstacle> {
        let pods = workload.spec.pod_sets.iter().map(|set| &set.template.spec);
        let mut containers = pods.flat_map(|pod| pod.containers.iter().chain(&pod.init_containers));
        let resource = containers.find_map(|container| {
            let limits = &container.resources.limits;
            let mut requests = container.resources.requests.iter();
            requests.find(|(name, request)| limits.get(*name).is_some_and(|limit| *request > limit))
        });
        let Some((resource, _)) = resource else {
            // LimitRanges can refuse a pod too, and can be changed, so that is not known to be final.
            return self.last_word(workload).filter(|word| word.reason.code == Code::InvalidRequest);
        };
        let text = format!("A container requests more {resource} than its own limit.");
        Some(Obstacle::new("invalid_request", text, Lasts::Forever))
    }

    /// Whether a queue takes workloads from a namespace; `None` if its labels were not read.
    pub(crate) fn admits_namespace(&self, queue: usize, namespace: &str) -> Option<bool> {
        let Some(selector) = &self.queues[queue].object.spec.namespace_selector else { return Some(false) };
        if let Some(labels) = self.inventory.namespaces.get(namespace) {
            return Some(selector.matches(labels));
        }
        let mut keys =
            selector.match_labels.keys().chain(selector.match_expressions.iter().map(|rule| &rule.key));
        keys.all(|key| key == NAME_LABEL)
            .then(|| selector.matches(&Labels::from([(NAME_LABEL.into(), namespace.into())])))
    }

    fn namespace_refusal(&self, workload: &Workload, queue: usize) -> Option<Obstacle> {
        let namespace = workload.metadata.namespace();
        let said_so =
            || self.last_word(workload).is_some_and(|word| word.reason.code == Code::NamespaceNotAllowed);
        let is_refused = self.admits_namespace(queue, namespace).map_or_else(said_so, |admits| !admits);
        is_refused
            .then(|| Obstacle { reason: self.unmatched_namespace(queue, namespace), lasts: Lasts::Forever })
    }

    pub(crate) fn unmatched_namespace(&self, queue: usize, namespace: &str) -> Reason {
        let name = &self.tree.nodes[queue].name;
        let text = format!("The namespace selector of ClusterQueue {name} does not match {namespace}.");
        Reason::new(Code::NamespaceNotAllowed, text)
    }

    fn strict_head_before(&self, entry: &Entry) -> Option<Obstacle> {
        let (position, _) = entry.position.filter(|(position, _)| *position > 1)?;
        self.queues[entry.queue?].object.is_strict().then_some(())?;
        let head = self.entries[*self.line(&entry.pool).first()?].workload.known_name();
        let ahead = words::count(position - 1, "workload");
        let text = format!(
            "{} admits strictly in order: {ahead} must start first, beginning with {head}.",
            entry.pool
        );
        Some(Obstacle::new("strict_order", text, Lasts::ItsTurn))
    }

    /// Kueue's message from its last attempt, as it wrote it.
    fn last_word(&self, workload: &Workload) -> Option<Obstacle> {
        let refusal = workload.refusal().filter(|refusal| !refusal.message.is_empty())?;
        let known = KNOWN_MESSAGES.iter().find(|(part, _)| refusal.message.contains(part));
        let repeats_eviction =
            workload.condition("Evicted").is_some_and(|evicted| evicted.message == refusal.message);
        let is_outdated =
            ["PendingEvaluation", "AdmissionGated", "Deactivated"].contains(&refusal.reason.as_str());
        if known.is_none() && (repeats_eviction || is_outdated) {
            return None;
        }
        let text = format!("At its last attempt Kueue said: {}.", sentence(&refusal.message));
        Some(Obstacle::new(known.map_or("scheduler", |(_, code)| code), text, Lasts::Unknown))
    }
}

fn awaited_checks(workload: &Workload) -> Obstacle {
    let open: Vec<_> =
        workload.status.admission_checks.iter().filter(|check| check.state != "Ready").collect();
    if open.is_empty() {
        let text = "It holds quota, and Kueue has yet to admit it.";
        return Obstacle::new("admission_check", text, Lasts::Until("Kueue admits it".into()));
    }
    let states: Vec<String> = (open.iter())
        .map(|check| match sentence(&check.message) {
            "" => format!("{} is {}", check.name, check.state),
            message => format!("{} is {} ({message})", check.name, check.state),
        })
        .collect();
    let names: Vec<&str> = open.iter().map(|check| check.name.as_str()).collect();
    Obstacle::new(
        "admission_check",
        format!("It holds quota, but admission check {}.", words::list(&states, 4)),
        Lasts::Until(format!("it passes admission check {}", words::list(&names, 4))),
    )
}
