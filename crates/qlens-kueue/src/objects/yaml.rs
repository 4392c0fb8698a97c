//! The documents of a JSON or YAML file, read within bounds.

use std::io::BufRead;

use qlens_model::{Body, words};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Bounds what aliases of aliases expand to. kubectl writes no anchors at all.
const MOST_ANCHORED_VALUES: usize = 100_000;

pub(super) fn prune(value: &mut Value, unwanted: &impl Fn(&str, &Value) -> bool) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            prune(field, unwanted);
            !unwanted(name, field)
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| prune(item, unwanted)),
        _ => {}
    }
}

/// Each document of a manifest.
pub(crate) fn values_in(text: &str) -> Result<Vec<Value>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut values = Vec::new();
    each_document(text, text.as_bytes(), |mut value: Value| {
        prune(&mut value, &|_, field| field.is_null());
        values.push(value);
        Ok(())
    })?;
    Ok(values)
}

pub(super) fn each_document<T: DeserializeOwned>(
    head: &str,
    mut reader: impl BufRead,
    mut each: impl FnMut(T) -> Result<(), String>,
) -> Result<(), String> {
    if head.trim_start().starts_with('{') {
        let explained = |cause| qlens_model::stream::json_fault(&cause);
        let mut documents = serde_json::Deserializer::from_reader(reader).into_iter();
        return documents.try_for_each(|document| each(document.map_err(explained)?));
    }
    // The default budget refuses a few thousand workloads. Its limit on depth stays.
    let most = Body::MAX_BYTES as usize;
    let budget = serde_saphyr::budget! {
        max_reader_input_bytes: None,
        max_recorded_anchor_events: MOST_ANCHORED_VALUES,
        enforce_alias_anchor_ratio: false,
        max_events: most,
        max_nodes: most,
        max_documents: most,
        max_total_scalar_bytes: most,
    };
    // A snippet would quote the neighbouring lines, which can hold secrets.
    let options = serde_saphyr::options! {
        budget: budget,
        with_snippet: false,
        emit_comments: false,
        strict_booleans: true,
        // A label can be a commit's hash, such as 12e4567.
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
    };
    let mut documents = serde_saphyr::read_with_options(&mut reader, options);
    let explained = |error| match error {
        serde_saphyr::Error::IOError { cause } => cause.to_string(),
        // An error under an alias comes as text alone.
        error => match error.to_string() {
            text if text.contains("RecordedAnchorEvents") => {
                format!(
                    "as YAML: more than the limit of {} values under anchors",
                    words::grouped(MOST_ANCHORED_VALUES as u64)
                )
            }
            text if text.contains("ScalarBytes") => {
                "as YAML: more than the limit of 256 MiB, with its aliases expanded".into()
            }
            text if text.contains("breached: Depth") || text.contains("recursion limit") => {
                "as YAML: it nests deeper than the limit of 64 levels".into()
            }
            text => format!("as YAML: {text}"),
        },
    };
    documents.try_for_each(|document| each(document.map_err(explained)?))
}
