//! What a scheduler's crate offers to the rest of qlens.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{
    Availability, Capture, Classes, Clearance, ClosedPeriods, Error, Explanation, Fits, Inbox, Needs, Plan,
    Pseudonyms, RunTimes, Scenario, Shape, ShareStanding, Simulated, Simulation, SiteChange, Snapshot,
    UserLimits,
};

/// One scheduler with its settings. Only [`Source::fetch`] may reach outside the process.
pub trait Source: Send + Sync {
    /// The `kind` in the configuration, in a manifest and in JSON.
    fn kind(&self) -> &'static str;

    /// Asks the live scheduler, within a timeout. A reply that fails is kept with its status, so
    /// that the failure replays. The capture holds no secret.
    fn fetch(&self, needs: &Needs) -> Result<Capture, Error>;

    /// Whether a saved file that begins with `head` is one of this scheduler's replies.
    fn recognizes(&self, head: &str) -> bool;

    /// Reads the replies. A failed reply that `needs` cannot do without is an error; any other
    /// missing reply narrows the answer and adds a note.
    fn parse(&self, capture: &Capture, needs: &Needs) -> Result<Box<dyn Rules>, Error>;

    /// The same replies with people, projects and free text replaced, for a bug report.
    fn anonymize(&self, capture: &Capture, names: &mut Pseudonyms) -> Result<Capture, Error>;

    /// The replies built into the binary for `--demo`.
    fn demo(&self) -> Capture;

    /// Whether [`Needs::until`] is obeyed, so that a long past can be read a part at a time.
    fn reads_past_in_windows(&self) -> bool {
        false
    }

    /// Whether [`Capture::name`] is only a stand-in, because the reply that tells the name did not come.
    fn lacks_name(&self, _capture: &Capture) -> bool {
        false
    }

    /// The names of the sources to which its jobs hand their work, by its settings or else by this recording.
    fn second_queues(&self, _recorded: Option<&Capture>) -> Vec<String> {
        Vec::new()
    }

    /// Where the scheduler's own events go, if it is set up to take any.
    fn inbox(&self) -> Result<Option<Arc<dyn Inbox>>, Error> {
        Ok(None)
    }

    /// Why [`Source::clearance`] can never answer, with these settings.
    fn checks_tokens(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Asks the live scheduler whose token this is, and whether they may see the jobs of the `claimed` name.
    fn clearance(&self, _token: &str, _claimed: Option<&str>) -> Result<Clearance, Error> {
        Err(Error::Usage("this scheduler checks no tokens".into()))
    }

    /// The shape in a file of the scheduler's own, such as a manifest; `None` if it is not one.
    fn shape_in(&self, _document: &str) -> Option<Result<Shape, Error>> {
        None
    }
}

/// A scheduler's rules applied to one snapshot. Every method is pure.
pub trait Rules: Send + Sync {
    fn snapshot(&self) -> &Snapshot;

    /// How many copies of `shape` each pool could take, and when the first would start: one row for every pool that
    /// [`Shape::pools`] names and this source has, or for all pools if it names none.
    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error>;

    /// The table of all shapes, as `user` (by default the viewer) may use them.
    fn availability(&self, classes: &Classes, user: Option<&str>) -> Result<Vec<Availability>, Error>;

    /// Plays the queue forward.
    fn plan(&self, scenario: Scenario) -> Plan;

    /// What holds back the job at this index of [`Snapshot::jobs`], and what would help.
    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation;

    /// By index in [`Snapshot::jobs`], for the queued jobs that have any.
    fn closed_periods(&self) -> BTreeMap<usize, ClosedPeriods> {
        Default::default()
    }

    /// What binds this user's jobs.
    fn limits(&self, _user: &str) -> Result<UserLimits, Error> {
        Err(Error::Unavailable("this scheduler shows no limits".into()))
    }

    /// The user and their accounts, from the top down, where past use lowers priority.
    fn standings(&self, _user: &str) -> Vec<ShareStanding> {
        Vec::new()
    }

    /// The same jobs on a changed site; `None` if this scheduler has no such kind of change.
    fn changed(&self, _change: &SiteChange) -> Result<Option<Box<dyn Rules>>, Error> {
        Ok(None)
    }

    /// Plays past jobs on this site, in place of its own.
    fn simulate(&self, _simulation: &Simulation) -> Result<Simulated, Error> {
        Err(Error::Unavailable("this scheduler's past cannot be played".into()))
    }

    /// The plan and an explanation, for rules that can give them from one play of the queue.
    fn plan_and_explain(&self, job: usize, run_times: &dyn RunTimes) -> (Plan, Explanation) {
        (self.plan(Scenario::of(run_times)), self.explain(job, run_times))
    }
}
