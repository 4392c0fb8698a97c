use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{Job, JobGroup, Needs, Node, Note, Pool, Share};

/// One source at one instant.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub taken_at: Timestamp,
    /// The [`Job::user`] of the viewer's own jobs.
    pub me: Option<String>,
    /// Every pool that the scheduler lists or an open job names.
    pub pools: Vec<Pool>,
    /// `None` where nodes or runners could not be listed.
    pub nodes: Option<Vec<Node>>,
    pub jobs: Vec<Job>,
    /// A source may leave these two out unless [`crate::Topic::Work`] is asked for.
    pub groups: Vec<JobGroup>,
    /// By index, a job and one that it waits for. Any job of a group stands for the group.
    pub dependencies: Vec<(usize, usize)>,
    /// For each branch or pull request, the jobs of its latest commit's runs. Each is also in its run's group.
    pub branches: Vec<JobGroup>,
    /// Work that has no job yet, by each id or URL that names it, with a sentence on what holds it.
    pub held_without_jobs: BTreeMap<String, String>,
    pub visibility: Visibility,
    /// Anyone with an account on the cluster is known to be able to see all of this for themselves.
    pub is_public: bool,
    /// Some of what was asked for did not come, as when a rate limit cut a listing short.
    pub is_partial: bool,
    /// So much that a job which waits or runs may be missing.
    pub misses_open_jobs: bool,
    /// Parents stand before their children. `None` where shares could not be read.
    pub shares: Option<Vec<Share>>,
    pub notes: Vec<Note>,
}

impl Snapshot {
    /// A note on what was not asked for would only say that it is missing.
    pub fn notes_on<'a>(&'a self, needs: &'a Needs) -> impl Iterator<Item = &'a Note> {
        self.notes.iter().filter(|note| note.topics.is_empty() || needs.any(note.topics))
    }
}

/// How much of the scheduler's job list a snapshot holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Visibility {
    /// No list was read, which is not the same as an empty queue.
    #[default]
    Nothing,
    /// Other people's jobs are hidden, so counting the list gives no total.
    Own,
    All,
}
