//! Kueue as a source for qlens: it reads the objects and applies Kueue's own rules to them.
//!
//! `live` fetches, `objects` and `inventory` parse, and `cluster` joins the result to the `quota`
//! tree. `order`, `reasons`, `fit`, `scheduler` and `plan` hold the rules, and `views` words the answers.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod anonymize;
mod ask;
mod cells;
mod cluster;
mod demo;
mod fit;
mod inventory;
mod live;
mod objects;
mod order;
mod plan;
mod quantity;
mod quota;
mod reasons;
mod scheduler;
mod settings;
mod size;
pub mod tournament;
mod views;

use qlens_model::{
    Availability, Capture, Classes, Error, Explanation, Fits, Needs, Plan, Pseudonyms, Rules, RunTimes,
    Scenario, Shape, Snapshot, Source,
};

pub use settings::{Settings, Transformation};

use crate::cluster::Cluster;
use crate::inventory::Inventory;
use crate::plan::Planner;

const KIND: &str = "kueue";

/// A cluster that runs Kueue.
#[derive(Debug, Clone, Default)]
pub struct Kueue {
    settings: Settings,
}

impl Kueue {
    pub fn new(settings: Settings) -> Self {
        Self { settings }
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
        quota::check_size(&inventory).map_err(|cause| Error::unreadable(&capture.name, cause))?;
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
        let cluster = Cluster::new(inventory, settings.clone(), namespace, capture.taken_at);
        Ok(Box::new(KueueRules { snapshot: views::snapshot(&cluster, me), cluster }))
    }

    fn anonymize(&self, capture: &Capture, names: &mut Pseudonyms) -> Result<Capture, Error> {
        anonymize::anonymize(capture, names, &self.settings)
    }

    fn demo(&self) -> Capture {
        demo::capture()
    }

    fn shape_in(&self, document: &str) -> Option<Result<Shape, Error>> {
        fit::shape_in(document)
    }
}

/// Kueue's rules applied to one capture.
struct KueueRules {
    cluster: Cluster,
    snapshot: Snapshot,
}

impl Rules for KueueRules {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error> {
        let mut fits = fit::fit(&self.cluster, &self.snapshot.pools, shape)?;
        let starts = Planner::new(&self.cluster, &self.snapshot, run_times).plan_shape(shape);
        fits.rows.iter_mut().zip(starts).for_each(|(row, (_, start))| row.start = Some(start));
        Ok(fits)
    }

    fn availability(&self, classes: &Classes, user: Option<&str>) -> Result<Vec<Availability>, Error> {
        fit::stock(&self.cluster, classes, user)
    }

    fn plan(&self, scenario: Scenario) -> Plan {
        Planner::new(&self.cluster, &self.snapshot, scenario.run_times).plan()
    }

    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation {
        Planner::new(&self.cluster, &self.snapshot, run_times).explain(job)
    }
}
