//! What a label means. GitHub ignores case in labels, so they are lower case from here on.

use std::sync::LazyLock;

use regex::Regex;

pub(crate) const SELF_HOSTED: &str = "self-hosted";
/// What follows a scale set's name in those of its runners and their pods.
const RUNNER_SUFFIX: &str = "-[a-z0-9]{5}-runner-[a-z0-9]{5}";
const DEFAULT_LABELS: [&str; 8] = [SELF_HOSTED, "linux", "windows", "macos", "x64", "x86", "arm", "arm64"];

pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a built-in pattern is valid")
}

/// The pool that a label names.
pub(crate) fn pool_name(label: &str) -> String {
    let label = label.to_lowercase();
    label.strip_prefix("cluster:").unwrap_or(&label).to_owned()
}

/// Whether a runner gets this label merely by registering.
pub(crate) fn is_default(label: &str) -> bool {
    DEFAULT_LABELS.contains(&label)
}

/// Whether this names one of GitHub's standard machines, which every repository of its cloud can use.
pub(crate) fn is_hosted_image(label: &str) -> bool {
    static IMAGE: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"^(ubuntu|windows|macos)-(latest|slim|[0-9.]+)(-(arm|intel|large|xlarge))?$")
    });
    IMAGE.is_match(label)
}

/// Whether this is named as GitHub names larger runners, after an image and a size: `ubuntu-latest-16-cores`.
pub(crate) fn looks_like_larger_runner(label: &str) -> bool {
    static LARGER: LazyLock<Regex> = LazyLock::new(|| {
        regex(concat!(
            r"^(ubuntu|windows|macos)-(latest|[0-9.]+)",
            r"(-([0-9]+-?(cores?|gb)|arm|arm64|x64|intel|vs[0-9]+|[0-9]*x?large|xl|[sml]))+$"
        ))
    });
    LARGER.is_match(label)
}

pub(crate) fn is_hosted_runner(name: &str) -> bool {
    name.starts_with("GitHub Actions ") || name == "Hosted Agent"
}

/// Whether this ends as the names of numbered runners do: `h100-east_07`.
pub(crate) fn is_numbered(label: &str) -> bool {
    label.rsplit_once('_').is_some_and(|(_, end)| !end.is_empty() && end.bytes().all(|b| b.is_ascii_digit()))
        && !label.ends_with("x86_64")
}

/// Whether this holds an id, as a label made for a single job does.
pub(crate) fn looks_one_off(label: &str) -> bool {
    static ID: LazyLock<Regex> = LazyLock::new(|| regex("[0-9a-f]{12}|[0-9]{8}"));
    ID.is_match(label)
}

/// The scale set that made a runner of this name. Such runners are listed without labels.
pub(crate) fn scale_set(runner: &str) -> Option<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex(&format!("^(.+){RUNNER_SUFFIX}$")));
    Some(NAME.captures(runner)?[1].to_lowercase())
}

/// A scale set's name as its runners' names have it. Kubernetes allows them no underscore.
pub(crate) fn in_kubernetes(scale_set: &str) -> String {
    scale_set.replace('_', "-")
}

/// A regular expression for the names of a scale set's runners, and of their pods.
pub(crate) fn runner_names(scale_set: &str) -> String {
    format!("^{}{RUNNER_SUFFIX}$", regex::escape(&in_kubernetes(scale_set)))
}

/// What stands for a run's id in the name of a pool whose labels are made for one run.
pub(crate) const ANY_RUN: &str = "{run}";

/// The label as it is for every run, if it holds this run's id, with or without the attempt.
pub(crate) fn for_any_run(label: &str, run: u64, attempt: u64) -> Option<String> {
    // On a new Enterprise Server, an id is as short as a size.
    const LEAST_DISTINCT_ID: u64 = 10_000;
    let is_digit = |c: char| c.is_ascii_digit();
    let (before, after) = label.split_once(&run.to_string()).filter(|_| run >= LEAST_DISTINCT_ID)?;
    if before.ends_with(is_digit) || after.starts_with(is_digit) {
        return None;
    }
    let past_attempt =
        after.strip_prefix(['-', '_']).and_then(|rest| rest.strip_prefix(&attempt.to_string()));
    let after = past_attempt.filter(|rest| !rest.starts_with(char::is_alphanumeric)).unwrap_or(after);
    Some(format!("{before}{ANY_RUN}{after}"))
}
