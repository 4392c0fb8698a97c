//! A sink's `KEY=VALUE` options, whose values are YAML. No message repeats a value: it may be a token.

use std::time::Duration;

use qlens_model::{Error, words};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::JsonRecord;

pub(super) struct Options {
    /// Those that the sink has not taken yet.
    given: Vec<(String, String)>,
    known: Vec<&'static str>,
}

fn yaml<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_saphyr::from_str(text).ok()
}

/// A positive time of at most a day, from a count of units that last `unit_s` each.
pub(super) fn timeout(name: &str, count: &str, unit_s: f64) -> Result<Duration, Error> {
    let seconds = count.trim().parse::<f64>().ok().map(|count| count * unit_s);
    let seconds = seconds.filter(|seconds| *seconds > 0.0 && *seconds <= 86_400.0);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| Error::Usage(format!("{name} takes a number above 0, of at most a day")))
}

impl Options {
    pub(super) fn new(given: &[String]) -> Result<Self, Error> {
        let pair = |option: &String| {
            option.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into()))
        };
        let given = given.iter().map(pair).collect::<Option<_>>();
        Ok(Self {
            given: given.ok_or_else(|| Error::Usage("a sink's option is KEY=VALUE".into()))?,
            known: Vec::new(),
        })
    }

    /// The last value counts.
    fn take(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        self.given.extract_if(.., |(given, _)| given == key).last().map(|(_, value)| value)
    }

    /// As typed, unless it is in YAML's quotes.
    pub(super) fn text(&mut self, key: &'static str) -> Option<String> {
        let text = self.take(key).filter(|text| !text.is_empty())?;
        text.starts_with(['\'', '"']).then(|| yaml(&text)).flatten().or(Some(text))
    }

    pub(super) fn seconds(&mut self, key: &'static str) -> Result<Option<Duration>, Error> {
        self.text(key).map(|count| timeout(key, &count, 1.0)).transpose()
    }

    pub(super) fn switch(&mut self, key: &'static str) -> Result<Option<bool>, Error> {
        let read =
            |text: String| yaml(&text).ok_or_else(|| Error::Usage(format!("{key} takes true or false")));
        self.take(key).map(read).transpose()
    }

    /// From `key={a: b}`, `key.a=b`, or both.
    pub(super) fn map(&mut self, key: &'static str) -> Result<Option<JsonRecord>, Error> {
        self.known.push(key);
        let prefix = format!("{key}.");
        let mut map: Option<JsonRecord> = None;
        for (given, text) in
            self.given.extract_if(.., |(given, _)| given == key || given.starts_with(&prefix))
        {
            let entries = match given.strip_prefix(&prefix) {
                Some(name) => {
                    JsonRecord::from_iter([(name.to_owned(), yaml(&text).unwrap_or(Value::String(text)))])
                }
                None => {
                    yaml(&text).ok_or_else(|| Error::Usage(format!("{key} takes a map, such as {{a: b}}")))?
                }
            };
            map.get_or_insert_default().extend(entries);
        }
        Ok(map)
    }

    pub(super) fn finish(self) -> Result<(), Error> {
        let Some((unknown, _)) = self.given.first() else { return Ok(()) };
        let known = if self.known.is_empty() { "none".into() } else { words::list(&self.known, 12) };
        Err(Error::Usage(format!("this sink has no option {unknown:?}; it takes {known}")))
    }
}
