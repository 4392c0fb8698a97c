//! What a label means. GitHub ignores case in labels, so they are lower case from here on.

use std::sync::LazyLock;

use regex::Regex;

pub(crate) const SELF_HOSTED: &str = "self-hosted";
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

/// Whether this names one of GitHub's own machine images.
pub(crate) fn is_hosted_image(label: &str) -> bool {
    static IMAGE: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"^(ubuntu|windows|macos)-(latest|slim|[0-9.]+)(-(arm|intel|large|xlarge))?$")
    });
    IMAGE.is_match(label)
}

pub(crate) fn is_hosted_runner(name: &str) -> bool {
    name.starts_with("GitHub Actions ") || name == "Hosted Agent"
}

/// Whether this ends as the names of numbered runners do: `h100-east_07`.
pub(crate) fn is_numbered(label: &str) -> bool {
    label.rsplit_once('_').is_some_and(|(_, end)| !end.is_empty() && end.bytes().all(|b| b.is_ascii_digit()))
}

/// Whether this holds an id, as a label made for a single job does.
pub(crate) fn looks_one_off(label: &str) -> bool {
    static ID: LazyLock<Regex> = LazyLock::new(|| regex("[0-9a-f]{12}|[0-9]{8}"));
    ID.is_match(label)
}

/// The scale set that made a runner of this name. Such runners are listed without labels.
pub(crate) fn scale_set(runner: &str) -> Option<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex("^(.+)-[a-z0-9]{5}-runner-[a-z0-9]{5}$"));
    Some(NAME.captures(runner)?[1].to_lowercase())
}
