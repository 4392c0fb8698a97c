//! Parts of sentences that jobs and pools share.

use std::collections::BTreeSet;

use derive_more::Display;
use qlens_model::words::list;

/// The repositories or organisations that were not read. Saved files may name none.
#[derive(Debug, Clone, Default, Display)]
#[display("{}", if _0.is_empty() { String::new() } else { format!(" ({})", list(_0, 3)) })]
pub(crate) struct Scopes<'a>(pub Vec<&'a str>);

/// What may keep a job from an idle runner with its labels.
#[derive(Debug, Clone, Copy, Display)]
pub(crate) enum IdleCause {
    #[display("The controller that hands out its labels may be holding the work back.")]
    Controller,
    #[display("Look for max-parallel, a runner group that excludes the work, or a hung or outdated runner.")]
    Unseen,
}

/// All the runners that could serve a job were listed, and none has its labels.
#[derive(Debug, Clone, Display)]
#[display("No listed runner has the labels {}. {hint}", label_list(labels))]
pub(crate) struct NoRunner<'a> {
    pub labels: &'a BTreeSet<String>,
    pub hint: LabelHint,
}

/// The likeliest reason why no runner has a job's labels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub(crate) enum LabelHint {
    #[display("If a controller hands some of them out, set ignore_labels.")]
    OneOff,
    #[display("Check runs-on. If they are a scale set's, which GitHub does not show, set autoscaled.")]
    ScaleSet,
    #[display(
        "Check runs-on. They may also be an enterprise's or a larger runner's, which could not be listed."
    )]
    UnreadGroups,
    #[display("Check runs-on, or set autoscaled if such runners are made on demand.")]
    Mistyped,
}

/// A runner group that has runners with a job's labels, and will not give it one.
#[derive(Debug, Clone, Display)]
#[display("The runner group {group} has runners with its labels, but shuts {repo} out: {exclusion}.")]
pub(crate) struct ShutOut<'a> {
    pub group: &'a str,
    pub repo: &'a str,
    pub exclusion: Exclusion,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display)]
pub(crate) enum Exclusion {
    #[display("it is open only to selected repositories")]
    Repository,
    #[display("it takes no public repository")]
    PublicRepository,
    #[display("it is open only to selected workflows")]
    Workflow,
}

pub(super) fn label_list(labels: &BTreeSet<String>) -> String {
    list(&Vec::from_iter(labels), 6)
}

/// A number between two words, or nothing if it is 0.
pub(super) fn unless_zero(before: &str, number: u64, after: &str) -> String {
    if number == 0 { String::new() } else { format!("{before}{number}{after}") }
}
