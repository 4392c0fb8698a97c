//! What a scheduler's crate offers to the rest of qlens.

use jiff::Timestamp;

use crate::{
    Capture, Classes, Error, Explanation, Fits, Plan, Pseudonyms, RunTimes, Shape, Snapshot, Start, Stock,
};

/// A part of what a scheduler knows. A command fetches, and shows notes on, only its own topics.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// Pools, and the nodes, runners or quota behind them.
    Capacity,
    /// The jobs that wait or run.
    Jobs,
    /// Each waiting job's place in line.
    Order,
    /// What a new job could get.
    Fit,
    /// Planned starts and explanations.
    Plan,
    /// The factors of each priority.
    Priority,
    /// The fair-share tree.
    Shares,
    /// Jobs that have ended.
    Past,
}

/// What a command wants fetched.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub topics: Vec<Topic>,
    /// How far back [`Topic::Past`] reaches; `None` is as far as the scheduler remembers.
    pub since: Option<Timestamp>,
    /// Where it ends, for a source that [reads it in windows](Source::reads_past_in_windows).
    pub until: Option<Timestamp>,
}

impl Needs {
    pub fn of(topics: &[Topic]) -> Self {
        Self { topics: topics.to_vec(), ..Self::default() }
    }

    #[must_use]
    pub fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }

    /// Everything about the present, as a snapshot folder holds it.
    pub fn present() -> Self {
        use Topic::{Capacity, Fit, Jobs, Order, Plan, Priority, Shares};
        Self::of(&[Capacity, Jobs, Order, Fit, Plan, Priority, Shares])
    }

    /// No single job or node will be shown, so a source may leave out what only describes one.
    pub fn is_for_totals(&self) -> bool {
        self.topics == [Topic::Capacity, Topic::Jobs]
    }

    pub fn any(&self, topics: &[Topic]) -> bool {
        topics.iter().any(|topic| self.topics.contains(topic))
    }
}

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

    /// The shape in a file of the scheduler's own, such as a manifest; `None` if it is not one.
    fn shape_in(&self, _document: &str) -> Option<Result<Shape, Error>> {
        None
    }
}

/// A scheduler's rules applied to one snapshot. Every method is pure.
pub trait Rules: Send + Sync {
    fn snapshot(&self) -> &Snapshot;

    /// How many copies of `shape` each pool could take: one row for every pool that
    /// [`Shape::pools`] names and this source has, or for all pools if it names none.
    fn fit(&self, shape: &Shape) -> Result<Fits, Error>;

    /// The table of all shapes, as `user` (by default the viewer) may use them.
    fn stock(&self, classes: &Classes, user: Option<&str>) -> Result<Vec<Stock>, Error>;

    /// Plays the queue forward, supposing that nothing else arrives.
    fn plan(&self, run_times: &dyn RunTimes) -> Plan;

    /// When a job of this shape would start in each pool, if it were submitted now.
    fn plan_shape(&self, shape: &Shape, run_times: &dyn RunTimes) -> Vec<(String, Start)>;

    /// What holds back the job at this index of [`Snapshot::jobs`], and what would help.
    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation;

    /// Both, for rules that can give them from one play of the queue.
    fn plan_and_explain(&self, job: usize, run_times: &dyn RunTimes) -> (Plan, Explanation) {
        (self.plan(run_times), self.explain(job, run_times))
    }
}
