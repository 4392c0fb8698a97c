//! Limits on a JSON or YAML reply that is parsed as it is read.
//!
//! Such a reply may be far larger than memory should be, so what is limited is one entry of its
//! lists, and the number of entries. serde passes no state down to a `Deserialize`, so the reader
//! and the parser meet in the thread's own counters.

use std::cell::Cell;
use std::io::{self, Read};

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::words;

pub(crate) const MAX_BYTES: u64 = 256 << 20;

pub const MAX_ENTRIES: u64 = 1_000_000;
/// Kubernetes stores no object over 1.5 MiB. As a tree, an entry can take 90 times its size.
const MAX_ENTRY_BYTES: u64 = 4 << 20;

thread_local! {
    static BYTES_LEFT: Cell<u64> = const { Cell::new(0) };
    static ENTRIES: Cell<u64> = const { Cell::new(0) };
}

/// Fails once too much has been read with no [`entry_ends`].
pub(crate) struct Metered<R>(R);

impl<R> Metered<R> {
    pub(crate) fn new(inner: R) -> Self {
        BYTES_LEFT.set(MAX_ENTRY_BYTES);
        ENTRIES.set(0);
        Self(inner)
    }
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if BYTES_LEFT.get() == 0 {
            let limit = MAX_ENTRY_BYTES >> 20;
            return Err(io::Error::other(format!("an entry is larger than the limit of {limit} MiB")));
        }
        let count = self.0.read(buffer)?;
        BYTES_LEFT.set(BYTES_LEFT.get().saturating_sub(count as u64));
        Ok(count)
    }
}

/// Counts one entry of a list, and lets the next one be read.
pub fn entry_ends<E: Error>() -> Result<(), E> {
    BYTES_LEFT.set(MAX_ENTRY_BYTES);
    ENTRIES.set(ENTRIES.get() + 1);
    words::within_limit(ENTRIES.get(), MAX_ENTRIES, "entries").map_err(E::custom)
}

/// A `T` that counts as an entry.
pub struct Bounded<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Bounded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = T::deserialize(deserializer)?;
        entry_ends().map(|()| Self(value))
    }
}

/// A value that is not kept, and so may be larger than an entry: Slurm lists each core of a job.
pub struct Skipped;

impl<'de> Deserialize<'de> for Skipped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let left = BYTES_LEFT.replace(MAX_BYTES);
        IgnoredAny::deserialize(deserializer)?;
        BYTES_LEFT.set(left);
        Ok(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reply;

    fn list(entry: &str, count: u64) -> Reply {
        Reply::new("list.json", Vec::new(), format!("[{}]", vec![entry; count as usize].join(",")))
    }

    #[test]
    fn the_limit_is_on_each_entry_that_is_kept() {
        let text = |mebibytes: usize| format!("\"{}\"", "x".repeat(mebibytes << 20));
        assert_eq!(list(&text(1), 5).json::<Vec<Bounded<String>>>().unwrap().len(), 5);
        assert_eq!(list(&text(5), 1).json::<Vec<Skipped>>().unwrap().len(), 1);
        let refusal = list(&text(5), 1).json::<Vec<Bounded<String>>>().err().unwrap();
        assert!(refusal.to_string().contains("limit of 4 MiB"), "{refusal}");
    }

    #[test]
    fn entries_are_counted_for_each_reply() {
        assert!(list("0", MAX_ENTRIES + 1).json::<Vec<Bounded<u8>>>().is_err());
        assert!(list("0", 1).json::<Vec<Bounded<u8>>>().is_ok());
    }
}
