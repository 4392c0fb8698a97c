//! Kueue as a source for qlens: it reads the objects and applies Kueue's own rules to them.
//!
//! `live` fetches, `objects` and `inventory` parse, and `assemble` joins the result with the `quota`
//! tree and the `nodes` into a `cluster`. `order` and `reasons` judge the present, and `engine` plays Kueue's cycles
//! for the plan, `fit` and `why`. They answer in the values of `wording`, which holds every sentence.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod anonymize;
mod assemble;
mod availability;
mod cluster;
mod demo;
mod elastic;
mod engine;
mod evidence;
mod fit;
mod idle;
mod inventory;
mod limits;
mod live;
mod manifest;
mod nodes;
mod objects;
mod order;
mod quantity;
mod quota;
mod reasons;
mod request;
mod settings;
mod simulation;
mod size;
mod submission;
mod suspended;
mod topology;
pub mod tournament;
mod views;
mod what_if;
mod why;
mod wording;

use qlens_model::{
    Availability, Capture, Classes, Clearance, Error, Explanation, Fits, Needs, Plan, Pseudonyms, Rules,
    RunTimes, Scenario, Shape, Simulated, Simulation, SiteChange, Snapshot, Source, Topic, UserLimits,
    Visibility,
};

pub use objects::PreemptionStrategy;
pub use settings::{Settings, Transformation};

use crate::cluster::Cluster;
use crate::engine::Engine;
use crate::inventory::Inventory;

const KIND: &str = "kueue";
/// The commands that need the workloads, and those that need the quota.
const WORKLOAD_TOPICS: &[Topic] =
    &[Topic::Jobs, Topic::Order, Topic::Fit, Topic::Plan, Topic::Priority, Topic::Past, Topic::Limits];
const QUOTA_TOPICS: &[Topic] = &[Topic::Capacity, Topic::Fit, Topic::Plan, Topic::Shares, Topic::Limits];

/// A cluster that runs Kueue.
#[derive(Debug, Clone, Default)]
pub struct Kueue {
    settings: Settings,
}

impl Kueue {
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }

    /// Whether there is a current context or an in-cluster account. It takes no request.
    pub fn has_context(&self) -> bool {
        live::has_context(&self.settings)
    }

    /// The name of the context, if there is one and it serves Kueue. It takes one request of at
    /// most five seconds, and none without a kubeconfig or an in-cluster account. The error is
    /// for a context that could not be asked.
    pub fn discover(&self) -> Result<Option<String>, Error> {
        self.settings.check()?;
        live::discover(&self.settings)
    }
}

impl Source for Kueue {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn fetch(&self, needs: &Needs) -> Result<Capture, Error> {
        self.settings.check()?;
        live::fetch(&self.settings, needs)
    }

    fn recognizes(&self, head: &str) -> bool {
        objects::recognizes(head)
    }

    fn parse(&self, capture: &Capture, needs: &Needs) -> Result<Box<dyn Rules>, Error> {
        let settings = &self.settings;
        settings.check()?;
        let inventory = Inventory::read(capture, needs, settings)?;
        quota::check_size(&inventory)
            .and_then(|()| nodes::check_size(&inventory))
            .map_err(|cause| Error::unreadable(&capture.name, cause))?;
        let (me, namespace) = match settings.owner_label {
            Some(_) => (
                settings.owner.clone().or(capture.user.clone()),
                settings.namespace.clone().or(capture.namespace.clone()),
            ),
            None => {
                let namespace = settings.namespace.clone().or(capture.user.clone());
                (namespace.clone(), namespace)
            }
        };
        // An account that sees only its own namespace can tell of no other.
        let namespace =
            namespace.filter(|_| !needs.is_for_anyone || inventory.seen.workloads != Visibility::All);
        let cluster = assemble::cluster(inventory, settings.clone(), namespace, capture.taken_at);
        Ok(Box::new(KueueRules { snapshot: views::snapshot(&cluster, me), cluster }))
    }

    fn anonymize(&self, capture: &Capture, names: &mut Pseudonyms) -> Result<Capture, Error> {
        anonymize::anonymize(capture, names, &self.settings)
    }

    fn demo(&self) -> Capture {
        demo::capture()
    }

    fn checks_tokens(&self) -> Result<(), Error> {
        let no_owner = |_| {
            Err(Error::Usage("a token tells a namespace, and with owner_label that is not an owner".into()))
        };
        self.settings.owner_label.as_ref().map_or(Ok(()), no_owner)
    }

    fn clearance(&self, token: &str, claimed: Option<&str>) -> Result<Clearance, Error> {
        live::clearance(&self.settings, token, claimed)
    }

    fn shape_in(&self, document: &str) -> Option<Result<Shape, Error>> {
        manifest::shape_in(document)
    }
}

/// Kueue's rules applied to one capture.
struct KueueRules {
    cluster: Cluster,
    snapshot: Snapshot,
}

impl KueueRules {
    fn engine<'a>(&'a self, scenario: Scenario<'a>) -> Engine<'a> {
        Engine::new(&self.cluster, &self.snapshot.jobs, scenario)
    }
}

impl Rules for KueueRules {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error> {
        fit::fit(&self.engine(Scenario::of(run_times)), &self.snapshot.pools, shape)
    }

    fn availability(&self, classes: &Classes, user: Option<&str>) -> Result<Vec<Availability>, Error> {
        availability::availability(&self.cluster, classes, user)
    }

    fn plan(&self, scenario: Scenario) -> Plan {
        self.engine(scenario).plan()
    }

    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation {
        why::explain(&self.engine(Scenario::of(run_times)), job)
    }

    fn limits(&self, user: &str) -> Result<UserLimits, Error> {
        limits::of(&self.cluster, &self.snapshot.jobs, user)
    }

    fn changed(&self, change: &SiteChange) -> Result<Option<Box<dyn Rules>>, Error> {
        let rules = |cluster| Self { snapshot: views::snapshot(&cluster, self.snapshot.me.clone()), cluster };
        Ok(what_if::changed(&self.cluster, change)?.map(|cluster| Box::new(rules(cluster)) as _))
    }

    fn simulate(&self, simulation: &Simulation) -> Result<Simulated, Error> {
        simulation::simulate(&self.cluster, simulation)
    }

    fn plan_and_explain(&self, job: usize, run_times: &dyn RunTimes) -> (Plan, Explanation) {
        let engine = self.engine(Scenario::of(run_times));
        (engine.plan(), why::explain(&engine, job))
    }
}
