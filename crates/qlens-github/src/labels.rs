//! What a label means. GitHub ignores case in labels, so they are lower case from here on.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use qlens_model::Error;
use regex::{Regex, RegexBuilder};

use crate::policy::Policy;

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

/// The patterns of a [`Policy`]. Each must match a whole label or name.
pub(crate) struct LabelRules {
    ignored: Vec<Regex>,
    priority: Option<Regex>,
    autoscaled: Vec<Regex>,
}

impl LabelRules {
    pub(crate) fn new(policy: &Policy) -> Result<Self, Error> {
        let all = |setting, patterns: &[String]| {
            patterns.iter().map(|pattern| whole(setting, pattern)).collect::<Result<Vec<_>, _>>()
        };
        let priority =
            policy.priority_label.as_ref().map(|text| whole("priority_label", text)).transpose()?;
        if priority.as_ref().is_some_and(|pattern| pattern.captures_len() < 2) {
            return Err(Error::Usage(
                r"priority_label needs a group around the number, as in 'priority-(\d+)'".to_owned(),
            ));
        }
        Ok(Self {
            ignored: all("ignore_labels", &policy.ignore_labels)?,
            autoscaled: all("autoscaled", &policy.autoscaled)?,
            priority,
        })
    }

    pub(crate) fn is_ignored(&self, label: &str) -> bool {
        self.ignored.iter().chain(&self.priority).any(|pattern| pattern.is_match(label))
    }

    /// The labels that count.
    pub(crate) fn kept<'a>(&self, labels: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
        labels.into_iter().filter(|label| !self.is_ignored(label)).map(|label| label.to_lowercase()).collect()
    }

    pub(crate) fn priority(&self, labels: &[String]) -> Option<f64> {
        let pattern = self.priority.as_ref()?;
        let number = |label: &String| pattern.captures(label)?.get(1)?.as_str().parse::<f64>().ok();
        labels.iter().filter_map(number).find(|number| number.is_finite())
    }

    pub(crate) fn is_autoscaled(&self, pool: &str) -> bool {
        self.autoscaled.iter().any(|pattern| pattern.is_match(pool))
    }
}

fn whole(setting: &str, pattern: &str) -> Result<Regex, Error> {
    // The pattern is tried alone first, so that an error quotes only what the user wrote.
    Regex::new(pattern)
        .and_then(|_| RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(true).build())
        .map_err(|cause| Error::Usage(format!("{setting}: {pattern:?} is not a regular expression: {cause}")))
}
