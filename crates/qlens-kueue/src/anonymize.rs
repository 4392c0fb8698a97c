//! Replaces names and free text, and keeps all that decides an order or a share.

use qlens_model::{Capture, Error, Pseudonyms, Reply};

use crate::Settings;
use crate::objects::{
    self, HOSTNAME_LABEL, Labels, Metadata, NAME_LABEL, Object, PRIORITY_LABEL, PodSpec, QUEUE_LABEL,
    Requirement, Selector, StatusCondition, TopologyAssignment, Workload,
};
use crate::reasons::KNOWN_MESSAGES;

/// The kinds of names that describe the site, and no team.
const SITE_KINDS: [&str; 9] =
    ["node", "label", "value", "class", "set", "topology", "check", "runtime", "cluster"];

pub(crate) fn anonymize(
    capture: &Capture,
    names: &mut Pseudonyms,
    settings: &Settings,
) -> Result<Capture, Error> {
    let read =
        |reply: &Reply| reply.succeeded().then(|| objects::read(reply, settings.owner_label.as_deref()));
    let listings =
        capture.replies.iter().map(|reply| read(reply).transpose()).collect::<Result<Vec<_>, _>>()?;
    names.keep_for_insiders(&SITE_KINDS);
    if let Some(namespace) = names.audience().person().map(|person| person.name.clone()) {
        names.keep("namespace", &namespace);
        listings
            .iter()
            .flatten()
            .flat_map(|list| &list.objects)
            .for_each(|one| keep_own(one, &namespace, names));
    }
    let mut names = Names(names);
    let mut replies = Vec::new();
    for (index, (reply, listing)) in capture.replies.iter().zip(listings).enumerate() {
        let path = reply.path().map(|path| names.path(path));
        let plural = path.as_deref().and_then(|path| path.split('?').next()?.rsplit('/').next());
        let file = format!("{index}-{}.json", plural.unwrap_or("objects"));
        let request = path.map_or_else(Vec::new, |path| vec!["GET".into(), path]);
        let mut copy = Reply { status: reply.status, ..Reply::new(file, request, Vec::new()) };
        if let Some(mut listing) = listing {
            if listing.objects.is_empty() && listing.foreign > 0 {
                continue;
            }
            listing.objects.iter_mut().for_each(|object| names.object(object));
            copy.body = listing.to_json().into();
        } else if reply.status == Some(0) {
            copy.stderr = "the server did not answer".into();
        }
        replies.push(copy);
    }
    let kind = if settings.owner_label.is_some() { "user" } else { "namespace" };
    let user = capture.user.as_ref().map(|user| names.0.of(kind, user));
    let namespace = capture.namespace.as_ref().map(|namespace| names.0.of("namespace", namespace));
    Ok(Capture { name: crate::KIND.into(), user, namespace, groups: None, replies, ..capture.clone() })
}

/// The names of what is in the namespace, and of the ClusterQueues that it submits to.
fn keep_own(object: &Object, namespace: &str, names: &mut Pseudonyms) {
    let (kind, metadata) = match object {
        Object::Workload(workload) => ("workload", &workload.metadata),
        Object::Job(job) => ("job", &job.metadata),
        Object::LocalQueue(local) => ("local", &local.metadata),
        _ => return,
    };
    if metadata.namespace() != namespace {
        return;
    }
    names.keep(kind, &metadata.name);
    metadata.annotations.gated_by.iter().for_each(|gate| names.keep("gate", gate));
    metadata.owner_references.iter().for_each(|owner| names.keep("job", &owner.name));
    match object {
        Object::Workload(workload) => names.keep("local", &workload.spec.queue_name),
        Object::LocalQueue(local) => names.keep("queue", &local.spec.cluster_queue),
        _ => {}
    }
}

struct Names<'a>(&'a mut Pseudonyms);

impl Names<'_> {
    fn swap(&mut self, kind: &'static str, name: &mut String) {
        if !name.is_empty() {
            *name = self.0.of(kind, name);
        }
    }

    fn swap_all<'a>(&mut self, kind: &'static str, names: impl IntoIterator<Item = &'a mut String>) {
        names.into_iter().for_each(|name| self.swap(kind, name));
    }

    fn path(&mut self, path: &str) -> String {
        let mut parts: Vec<String> = path.split('/').map(str::to_owned).collect();
        for index in (1..parts.len()).rev() {
            match parts[index - 1].as_str() {
                "namespaces" if index + 1 < parts.len() => self.swap("namespace", &mut parts[index]),
                "clusterqueues" if index + 1 < parts.len() => self.swap("queue", &mut parts[index]),
                "localqueues" if index + 1 < parts.len() => self.swap("local", &mut parts[index]),
                _ => {}
            }
        }
        // The selector of Kueue's ConfigMap holds its name.
        parts.join("/").split("?fieldSelector=metadata").next().unwrap_or_default().to_owned()
    }

    fn object(&mut self, object: &mut Object) {
        let kind = match object {
            Object::Workload(workload) => {
                self.workload(workload);
                "workload"
            }
            Object::Job(job) => {
                self.swap_all("user", job.spec.template.metadata.labels.values_mut());
                self.pod(&mut job.spec.template.spec);
                let asked = &mut job.spec.template.metadata.annotations;
                self.levels(
                    [&mut asked.required, &mut asked.preferred, &mut asked.slice_level].into_iter().flatten(),
                );
                "job"
            }
            Object::PendingWorkload(pending) => {
                self.swap("local", &mut pending.local_queue_name);
                "workload"
            }
            Object::ClusterQueue(queue) => {
                let spec = &mut queue.spec;
                self.swap_all("cohort", &mut spec.cohort_name);
                spec.namespace_selector.iter_mut().for_each(|selector| self.selector(selector));
                self.swap_all("check", &mut spec.admission_checks);
                self.swap_all(
                    "check",
                    spec.admission_checks_strategy.admission_checks.iter_mut().map(|rule| &mut rule.name),
                );
                queue.status.conditions.iter_mut().for_each(|condition| condition.message.clear());
                "queue"
            }
            Object::LocalQueue(local) => {
                self.swap("queue", &mut local.spec.cluster_queue);
                local.status.conditions.clear();
                "local"
            }
            Object::Cohort(cohort) => {
                self.swap_all("cohort", &mut cohort.spec.parent_name);
                cohort.status.conditions.clear();
                "cohort"
            }
            Object::ResourceFlavor(flavor) => {
                let spec = &mut flavor.spec;
                self.labels(&mut spec.node_labels);
                spec.node_taints.iter_mut().for_each(|taint| self.pair(&mut taint.key, [&mut taint.value]));
                spec.tolerations.iter_mut().for_each(|rule| self.pair(&mut rule.key, [&mut rule.value]));
                self.swap_all("topology", &mut spec.topology_name);
                // Its name describes hardware, and classes are built from it.
                return;
            }
            Object::Namespace(namespace) => {
                self.swap("namespace", &mut namespace.metadata.name);
                return self.labels(&mut namespace.metadata.labels);
            }
            Object::Node(node) => {
                self.swap("node", &mut node.metadata.name);
                node.metadata.owner_references.clear();
                // Those of Kubernetes itself say that the node is out of service.
                let taints =
                    node.spec.taints.iter_mut().filter(|one| !one.key.starts_with("node.kubernetes.io/"));
                taints.for_each(|taint| self.pair(&mut taint.key, [&mut taint.value]));
                return self.labels(&mut node.metadata.labels);
            }
            Object::Pod(pod) => {
                self.swap_all("node", &mut pod.node);
                self.swap_all("workload", &mut pod.workload);
                self.swap_all("message", &mut pod.unscheduled);
                // A plain pod owns its workload.
                "job"
            }
            Object::Topology(topology) => {
                self.levels(topology.spec.levels.iter_mut().map(|level| &mut level.node_label));
                "topology"
            }
            Object::ConfigMap(_) => "configuration",
            Object::WorkloadPriorityClass(_) | Object::PriorityClass(_) => "class",
            Object::LimitRange(_) => "limits",
            Object::RuntimeClass(_) => "runtime",
        };
        self.metadata(kind, object.metadata_mut());
    }

    fn metadata(&mut self, kind: &'static str, metadata: &mut Metadata) {
        self.swap(kind, &mut metadata.name);
        self.swap_all("namespace", &mut metadata.namespace);
        for (key, value) in &mut metadata.labels {
            match key.as_str() {
                QUEUE_LABEL => self.swap("local", value),
                PRIORITY_LABEL => self.swap("class", value),
                _ => self.swap("user", value),
            }
        }
        let replaced = metadata.annotations.replaces.take();
        let replaced = replaced.as_ref().and_then(|id| id.split_once('/'));
        metadata.annotations.replaces =
            replaced.map(|(_, name)| format!("{}/{}", metadata.namespace(), self.0.of("workload", name)));
        self.swap_all("message", &mut metadata.unreadable);
        self.swap_all("gate", &mut metadata.annotations.gated_by);
        self.swap_all("job", metadata.owner_references.iter_mut().map(|owner| &mut owner.name));
    }

    fn workload(&mut self, Workload { spec, status, .. }: &mut Workload) {
        self.swap("local", &mut spec.queue_name);
        self.swap_all("class", &mut spec.priority_class_name);
        self.swap_all("class", spec.priority_class_ref.iter_mut().map(|class| &mut class.name));
        for set in &mut spec.pod_sets {
            set.name = Some(self.0.of("set", set.name()));
            self.swap_all("user", set.template.metadata.labels.values_mut());
            self.pod(&mut set.template.spec);
            (set.topology_request, set.template.metadata.annotations) = (set.topology(), Default::default());
            let asked = &mut set.topology_request;
            let levels =
                [&mut asked.required, &mut asked.preferred, &mut asked.pod_set_slice_required_topology];
            self.levels(levels.into_iter().flatten());
        }
        if let Some(admission) = &mut status.admission {
            self.swap("queue", &mut admission.cluster_queue);
            self.swap_all("set", admission.pod_set_assignments.iter_mut().map(|set| &mut set.name));
            let sets = admission.pod_set_assignments.iter_mut();
            sets.filter_map(|set| set.topology_assignment.as_deref_mut())
                .for_each(|one| self.assignment(one));
        }
        self.swap_all("set", status.resource_requests.iter_mut().map(|set| &mut set.name));
        self.swap_all("set", status.reclaimable_pods.iter_mut().map(|set| &mut set.name));
        for check in &mut status.admission_checks {
            self.swap("check", &mut check.name);
            check.message = check.dispatch().unwrap_or_default().into();
        }
        self.swap_all("cluster", &mut status.cluster_name);
        status.conditions.iter_mut().for_each(|condition| self.message(condition));
    }

    fn levels<'a>(&mut self, keys: impl IntoIterator<Item = &'a mut String>) {
        keys.into_iter().for_each(|key| self.pair(key, []));
    }

    /// A pseudonym has no prefix in common with others, so the domains are written one by one.
    fn assignment(&mut self, given: &mut TopologyAssignment) {
        (given.domains, given.slices) = (given.unpacked(), Vec::new());
        for domain in &mut given.domains {
            for (level, value) in given.levels.iter().zip(&mut domain.values) {
                self.pair(&mut level.clone(), [value]);
            }
        }
        self.levels(&mut given.levels);
    }

    /// Only the phrase that qlens looks for survives.
    fn message(&mut self, StatusCondition { message, .. }: &mut StatusCondition) {
        let subject = ["LocalQueue ", "ClusterQueue "].into_iter().find(|kind| message.starts_with(kind));
        match KNOWN_MESSAGES.into_iter().find(|(phrase, _)| message.contains(phrase)) {
            Some((phrase, _)) => *message = format!("{}{phrase}", subject.unwrap_or_default()),
            None => self.swap("message", message),
        }
    }

    fn pod(&mut self, pod: &mut PodSpec) {
        self.swap_all("runtime", &mut pod.runtime_class_name);
        self.labels(&mut pod.node_selector);
        pod.affinity
            .node_affinity
            .required
            .node_selector_terms
            .iter_mut()
            .for_each(|term| self.selector(term));
        pod.tolerations.iter_mut().for_each(|rule| self.pair(&mut rule.key, [&mut rule.value]));
    }

    fn selector(&mut self, selector: &mut Selector) {
        self.labels(&mut selector.match_labels);
        selector
            .match_expressions
            .iter_mut()
            .for_each(|Requirement { key, values, .. }| self.pair(key, values));
    }

    fn labels(&mut self, labels: &mut Labels) {
        for (mut key, mut value) in std::mem::take(labels) {
            self.pair(&mut key, [&mut value]);
            labels.insert(key, value);
        }
    }

    fn pair<'a>(&mut self, key: &mut String, values: impl IntoIterator<Item = &'a mut String>) {
        if key == NAME_LABEL {
            return self.swap_all("namespace", values);
        }
        if key == HOSTNAME_LABEL {
            return self.swap_all("node", values);
        }
        self.swap("label", key);
        // Selectors can compare numbers.
        self.swap_all("value", values.into_iter().filter(|value| value.parse::<i64>().is_err()));
    }
}
