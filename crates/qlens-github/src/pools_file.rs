//! A `runners.yaml`, which lists each pool's runners.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use qlens_model::{Body, Error};
use serde::Deserialize;

const MAX_POOLS_FILE_BYTES: u64 = 4 << 20;
/// Bounds what aliases of aliases expand to.
const MOST_ANCHORED_VALUES: usize = 100_000;

/// A label with nothing under it has no runners.
type Lists = BTreeMap<String, Option<BTreeSet<String>>>;

#[derive(Deserialize)]
struct Nested {
    labels: Lists,
}

pub(crate) fn read(path: &Path) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let wrong = |cause: String| {
        Error::Usage(format!(
            "pools file {}: {cause}. It must map each label to a list of runner names, \
             at the top or under `labels:`",
            path.display()
        ))
    };
    let text = Body::File(path.to_owned())
        .text_within(MAX_POOLS_FILE_BYTES)
        .map_err(|cause| Error::Usage(format!("pools file {}: {cause}", path.display())))?;
    let lists = parse_pools(&text).map_err(|cause| wrong(cause.without_snippet().to_string()))?;
    if lists.is_empty() {
        return Err(wrong("it names no pool".to_owned()));
    }
    Ok(lists.into_iter().map(|(label, runners)| (label, runners.unwrap_or_default())).collect())
}

fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    let budget = serde_saphyr::budget! { max_recorded_anchor_events: MOST_ANCHORED_VALUES, enforce_alias_anchor_ratio: false };
    let options = serde_saphyr::options! {
        budget: budget,
        emit_comments: false,
        // A runner can be named after a hash, such as 12e4567.
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
    };
    serde_saphyr::from_str_with_options(text, options)
}

fn parse_pools(text: &str) -> Result<Lists, serde_saphyr::Error> {
    let top: Option<BTreeMap<String, serde::de::IgnoredAny>> = yaml(text)?;
    match top {
        None => Ok(Lists::new()),
        Some(top) if top.contains_key("labels") => Ok(yaml::<Nested>(text)?.labels),
        Some(_) => yaml(text),
    }
}
