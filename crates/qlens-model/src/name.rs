//! Codes and field names are constants where they are made, and arrive as text from a server.

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex, PoisonError};

use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub type Name = &'static str;

/// Far above what any release has. They bound what a faulty server can make us keep.
const MOST_NAMES: usize = 10_000;
const LONGEST_NAME: usize = 100;

/// A name read from JSON. Each different one is kept for the life of the process.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Received(pub Name);

impl<'de> Deserialize<'de> for Received {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static KEPT: LazyLock<Mutex<HashSet<Name>>> = LazyLock::new(Mutex::default);
        let text = String::deserialize(deserializer)?;
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = kept.get(text.as_str()) {
            return Ok(Self(name));
        }
        if kept.len() >= MOST_NAMES || text.len() > LONGEST_NAME {
            return Err(D::Error::custom("too many or too long codes and field names"));
        }
        let name: Name = text.leak();
        kept.insert(name);
        Ok(Self(name))
    }
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
    Received::deserialize(deserializer).map(|Received(name)| name)
}
