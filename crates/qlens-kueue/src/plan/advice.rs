//! Changes to a waiting workload, kept only if the plan shows that it then starts sooner.
//!
//! Kueue does not backfill, so a shorter time limit never helps and is not tried.

use std::collections::BTreeSet;
use std::sync::Arc;

use qlens_model::words::{self, shell_word};
use qlens_model::{Advice, Start};
use serde_json::{Value, json};

use super::Planner;
use crate::ask::Mismatch;
use crate::cluster::{Entry, Standing};
use crate::objects::{PodSpec, QUEUE_LABEL, Toleration, Workload};
use crate::quantity::{Amount, CPU, MEBIBYTE, MEMORY, Quantity, phrase};
use crate::scheduler::Candidate;
use crate::size::Size;

/// Each trial replays a cohort, so only this many other queues are tried.
const MOST_QUEUES: usize = 8;
/// Each change takes a replay. One that has not started the workload by this much effort is not offered.
const EFFORT_PER_CHANGE: u64 = 3_000_000;

struct Change {
    text: String,
    command: String,
    workload: Workload,
    resizes: bool,
}

/// The object that a user edits: the workload's owner, or else the workload.
struct Subject<'a> {
    workload: &'a Workload,
    kind: String,
}

impl<'a> Subject<'a> {
    fn of(workload: &'a Workload) -> Option<Self> {
        let kind = match workload.metadata.owner_references.as_slice() {
            [] => "workload".into(),
            [owner] => match owner.api_version.split_once('/') {
                Some(("batch", _)) | None => owner.kind.to_lowercase(),
                Some((group, _)) => format!("{}.{group}", owner.kind.to_lowercase()),
            },
            _ => return None,
        };
        Some(Self { workload, kind })
    }

    fn command(&self, verb: &str, rest: &str) -> String {
        let [kind, name, namespace] =
            [&self.kind, self.workload.known_name(), self.workload.metadata.namespace()].map(shell_word);
        format!("kubectl {verb} {kind} {name} -n {namespace} {rest}")
    }

    fn set(&self, path: &str, value: Value) -> String {
        let patch = json!([{"op": "add", "path": path, "value": value}]);
        self.command("patch", &format!("--type json -p {}", shell_word(&patch.to_string())))
    }

    /// The path of its only pod spec, for the kinds whose layout is known.
    fn pod_path(&self) -> Option<&'static str> {
        match (self.kind.as_str(), self.workload.spec.pod_sets.len()) {
            ("job", 1) => Some("/spec/template/spec"),
            ("workload", 1) => Some("/spec/podSets/0/template/spec"),
            _ => None,
        }
    }

    fn change(&self, text: String, command: String, edit: impl FnOnce(&mut Workload)) -> Change {
        let mut workload = self.workload.clone();
        workload.status.conditions.retain(|condition| condition.r#type != "QuotaReserved");
        edit(&mut workload);
        Change { text, command, workload, resizes: false }
    }
}

fn pod(workload: &mut Workload) -> &mut PodSpec {
    &mut workload.spec.pod_sets[0].template.spec
}

impl Planner<'_> {
    pub(super) fn advice(&self, id: usize, start: &Start) -> Vec<Advice> {
        let entry = &self.cluster.entries[id];
        let can_improve = !matches!(start, Start::Unknown(_)) && *start != Start::At(self.cluster.now);
        let is_movable = entry.standing.wants_quota() && !entry.size.sets.is_empty();
        let Some(subject) = Subject::of(&entry.workload).filter(|_| can_improve && is_movable) else {
            return Vec::new();
        };
        let judge = |change: Change| {
            let Start::At(sooner) = self.start_after(id, &change)? else { return None };
            let gain_s = match start {
                Start::At(planned) => {
                    Some(Some(planned.duration_since(sooner).as_secs()).filter(|gain| *gain > 0)?)
                }
                // A workload that waits for ends with no time could start before any later instant.
                Start::After(_)
                    if entry.standing == Standing::InLine
                        && self.is_playable(entry)
                        && sooner > self.cluster.now =>
                {
                    return None;
                }
                _ => None,
            };
            Some(Advice {
                text: change.text,
                command: change.command,
                gain_s,
                planned_start: Some(sooner),
                size: None,
            })
        };
        let plain = [reactivation(&subject), self.other_queues(&subject), other_flavors(&subject, entry)];
        let mut advice: Vec<Advice> = plain.into_iter().flatten().filter_map(judge).collect();
        // Of the cuts to one resource, the smallest that helps.
        advice.extend(
            self.cuts(&subject, entry).into_iter().filter_map(|cuts| cuts.into_iter().find_map(judge)),
        );
        advice.sort_by_key(|advice| advice.planned_start);
        advice
    }

    fn is_playable(&self, entry: &Entry) -> bool {
        self.outside_the_plan(&self.cluster.obstacles(entry)).is_none()
    }

    fn start_after(&self, id: usize, Change { workload, resizes, .. }: &Change) -> Option<Start> {
        let cluster = self.cluster;
        let pool = cluster.local_queue(workload)?.spec.cluster_queue.clone();
        let queue = cluster.queue_named(&pool)?;
        let size = match resizes {
            true => Size::computed(workload, &cluster.inventory, &cluster.settings),
            false => cluster.entries[id].size.clone(),
        };
        let ask = Arc::new(cluster.ask(workload, &size, queue));
        let (standing, workload) = (cluster.standing(workload, &pool), workload.clone());
        let (position, local_position) = (None, None);
        let entry = Entry {
            workload,
            standing,
            pool,
            queue: Some(queue),
            size,
            ask: Some(Arc::clone(&ask)),
            position,
            local_position,
        };
        let joins = if let Standing::BackingOff(until) = standing { Some(until) } else { None };
        let candidate =
            Candidate { id, ask: Some(&ask), rank: cluster.rank(&entry.workload, Some(queue)), joins };
        self.is_playable(&entry).then(|| self.start_with(queue, candidate, Some(EFFORT_PER_CHANGE)))
    }

    fn other_queues(&self, subject: &Subject) -> Vec<Change> {
        let (cluster, workload) = (self.cluster, subject.workload);
        let namespace = workload.metadata.namespace();
        let mut pools = BTreeSet::new();
        let others = cluster.open_local_queues(namespace).filter(|local| {
            let queue = cluster.queue_named(&local.spec.cluster_queue);
            local.metadata.name != workload.spec.queue_name
                && queue.is_some_and(|queue| {
                    cluster.queues[queue].fault.is_none()
                        && cluster.admits_namespace(queue, namespace) == Some(true)
                })
                && pools.insert(queue)
        });
        let moves = others.take(MOST_QUEUES).map(|local| {
            let name = &local.metadata.name;
            let command = match subject.kind.as_str() {
                "workload" => subject.set("/spec/queueName", json!(name)),
                _ => subject.command(
                    "label",
                    &format!("--overwrite {}", shell_word(&format!("{QUEUE_LABEL}={name}"))),
                ),
            };
            let text = format!("Move it to LocalQueue {name}, which feeds {}.", local.spec.cluster_queue);
            subject.change(text, command, |workload| workload.spec.queue_name.clone_from(name))
        });
        moves.collect()
    }

    /// For the pod count and for each resource that is short, smaller values to try, largest first.
    fn cuts(&self, subject: &Subject, entry: &Entry) -> Vec<Vec<Change>> {
        let (Some(path), Some(ask), [set]) = (subject.pod_path(), &entry.ask, &entry.size.sets[..]) else {
            return Vec::new();
        };
        // Where Kueue's size is not the one that we compute, that of a smaller request is unknown.
        if Size::computed(subject.workload, &self.cluster.inventory, &self.cluster.settings).sets
            != entry.size.sets
        {
            return Vec::new();
        }
        let (tree, pods) = (&self.cluster.tree, Amount::from(set.pods.max(1)));
        let (mut all, mut counts) = (Vec::new(), BTreeSet::from([pods / 2]));
        for (resource, total) in set.totals.iter().filter(|(_, total)| **total >= pods) {
            let cells = self.cluster.cells(ask.queue, |name| name == resource);
            let free = |cell| self.usage.free(tree, ask.queue, cell);
            let rooms = cells.iter().flat_map(|cell| [free(*cell), tree.quota(ask.queue, *cell).reach]);
            let rooms: Vec<Amount> = rooms.filter(|room| room < total).collect();
            counts.extend(rooms.iter().map(|room| room / (total / pods)));
            if rooms.is_empty() || !is_adjustable(subject.workload, resource) {
                continue;
            }
            let step = match resource.as_str() {
                CPU => 1000,
                MEMORY => 1024 * MEBIBYTE,
                _ => 1,
            };
            let each: BTreeSet<Amount> =
                rooms.iter().chain([&(total / 2)]).map(|room| room / pods / step * step).collect();
            let smaller = each.into_iter().rev().filter(|each| *each > 0);
            all.push(smaller.map(|each| self.cut(subject, path, resource, each)).collect());
        }
        let fewer = counts.into_iter().rev().filter_map(|count| u32::try_from(count).ok());
        let fewer = fewer.filter(|count| (1..set.pods).contains(count) && set.min_pods == set.pods);
        let path = if subject.kind == "job" { "/spec/parallelism" } else { "/spec/podSets/0/count" };
        let with_pods = |count: u32| {
            let text = format!("Run {} at a time instead of {pods}.", words::count(count.into(), "pod"));
            let edit = |workload: &mut Workload| workload.spec.pod_sets[0].count = Some(count);
            Change { resizes: true, ..subject.change(text, subject.set(path, json!(count)), edit) }
        };
        all.push(fewer.map(with_pods).collect());
        all
    }

    fn cut(&self, subject: &Subject, path: &str, resource: &str, each: Amount) -> Change {
        let quantity = Quantity::from_amount(resource, each);
        let mut resources = subject.workload.spec.pod_sets[0].template.spec.containers[0].resources.clone();
        resources.requests.insert(resource.into(), quantity);
        resources.limits.entry(resource.into()).and_modify(|limit| *limit = quantity);
        let size = phrase(resource, each);
        let is_job = subject.kind == "job";
        let (text, command) = if is_job {
            // A Job's resources are immutable, so it has to be created again, at the back of the line.
            let value = shell_word(&format!("{resource}={}", json!(quantity).as_str().unwrap_or_default()));
            let limit = if resources.limits.contains_key(resource) {
                format!(" --limits {value}")
            } else {
                String::new()
            };
            let namespace = shell_word(subject.workload.metadata.namespace());
            (
                format!("Submit it again with {size} per pod; job.yaml stands for its manifest."),
                format!(
                    "kubectl set resources --local -f job.yaml --requests {value}{limit} -o yaml | kubectl replace --force -n {namespace} -f -"
                ),
            )
        } else {
            (
                format!("Ask for {size} per pod."),
                subject.set(&format!("{path}/containers/0/resources"), json!(resources)),
            )
        };
        let edit = |workload: &mut Workload| {
            pod(workload).containers[0].resources = resources;
            if is_job {
                (workload.metadata.creation_timestamp, workload.metadata.uid) =
                    (Some(self.cluster.now), Some("~".into()));
                (workload.status, workload.spec.active) = Default::default();
            }
        };
        Change { resizes: true, ..subject.change(text, command, edit) }
    }
}

/// Whether one container alone states the request, so that one command can change it.
fn is_adjustable(workload: &Workload, resource: &str) -> bool {
    let pod = &workload.spec.pod_sets[0].template.spec;
    matches!(&pod.containers[..], [only] if only.resources.requests.contains_key(resource) || only.resources.limits.contains_key(resource))
}

fn reactivation(subject: &Subject) -> Vec<Change> {
    let metadata = &subject.workload.metadata;
    let (name, namespace) = (shell_word(&metadata.name), shell_word(metadata.namespace()));
    let command = format!(
        r#"kubectl patch workload {name} -n {namespace} --type merge -p '{{"spec":{{"active":true}}}}'"#
    );
    let change = subject.change("Reactivate it.".into(), command, |workload| workload.spec.active = None);
    Vec::from_iter((subject.workload.spec.active == Some(false)).then_some(change))
}

/// Opens the flavors that the pod's own selector or a taint closes to it.
fn other_flavors(subject: &Subject, entry: &Entry) -> Vec<Change> {
    let (Some(path), Some(ask)) = (subject.pod_path(), &entry.ask) else { return Vec::new() };
    let spec = &subject.workload.spec.pod_sets[0].template.spec;
    let (mut changes, mut selected_out) = (Vec::new(), Vec::new());
    for choice in ask.parts.iter().flat_map(|part| &part.choices) {
        match &choice.mismatch {
            Some(Mismatch::Labels) => selected_out.push(&choice.flavor),
            Some(Mismatch::Taint(taint)) => {
                let value = json!({"key": taint.key, "operator": "Exists"});
                let command = match spec.tolerations.is_empty() {
                    true => subject.set(&format!("{path}/tolerations"), json!([value])),
                    false => subject.set(&format!("{path}/tolerations/-"), value),
                };
                let toleration =
                    Toleration { key: taint.key.clone(), operator: "Exists".into(), ..Toleration::default() };
                let text = format!("Tolerate the taint {}, to use flavor {}.", taint.key, choice.flavor);
                changes.push(
                    subject.change(text, command, |workload| pod(workload).tolerations.push(toleration)),
                );
            }
            None => {}
        }
    }
    if !selected_out.is_empty() && !spec.node_selector.is_empty() {
        let text = format!("Drop its node selector, to allow flavor {}.", words::list(&selected_out, 3));
        let command = subject.set(&format!("{path}/nodeSelector"), json!({}));
        changes.push(subject.change(text, command, |workload| pod(workload).node_selector.clear()));
    }
    changes
}
