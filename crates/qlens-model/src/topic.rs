//! What a command asks a source for.

use jiff::{SignedDuration, Timestamp};

/// A part of what a scheduler knows. A command fetches, and shows notes on, only its own topics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
    /// Which jobs belong together, and how the ended ones of [`Needs::work_of`] turned out.
    Work,
    /// One user's limits and budgets.
    Limits,
    /// The [`JobFacts`](crate::JobFacts) of open jobs, which [`Topic::Past`] gives too.
    Facts,
}

/// Whose ended jobs [`Topic::Work`] takes. Accounting is asked for no others.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum WorkOf {
    /// The viewer's open work, and what has ended of late.
    #[default]
    Viewer,
    Users(Vec<String>),
    /// These jobs as they were typed, and the work that they are part of.
    Jobs(Vec<String>),
    /// All open work.
    Everyone,
    /// The caller has kept the replies of an earlier read, whose file is [`WorkOf::FILE`].
    NoOne,
}

impl WorkOf {
    pub const FILE: &str = "work";
    /// Work that ended longer ago is no news.
    pub const RECENT: SignedDuration = SignedDuration::from_hours(24);
}

/// What a command wants fetched.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    pub topics: Vec<Topic>,
    /// How far back [`Topic::Past`] reaches; `None` is as far as the scheduler remembers.
    pub since: Option<Timestamp>,
    /// Where it ends, for a source that reads it in windows.
    pub until: Option<Timestamp>,
    pub work_of: WorkOf,
    /// The reading will serve many people, so the limits of the account that reads it are no one's.
    pub is_for_anyone: bool,
    /// When the forecast was trained. A source adds the jobs that have ended since, as far as it can cheaply.
    pub catch_up_since: Option<Timestamp>,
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
        use Topic::{Capacity, Fit, Jobs, Limits, Order, Plan, Priority, Shares, Work};
        Self::of(&[Capacity, Jobs, Order, Fit, Plan, Priority, Shares, Work, Limits])
    }

    /// No single job or node will be shown, so a source may leave out what only describes one.
    pub fn is_for_totals(&self) -> bool {
        self.topics == [Topic::Capacity, Topic::Jobs]
    }

    pub fn any(&self, topics: &[Topic]) -> bool {
        topics.iter().any(|topic| self.topics.contains(topic))
    }
}
