//! One job, node or other entity as fields of text, whichever syntax it came in.

use std::marker::PhantomData;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use qlens_sbatch::{parse_mebibytes, parse_time_limit};
use serde::{Serialize, Serializer};

pub(crate) const MOST_FIELDS: usize = 72;

/// The fields of one kind of record, each with its names in Slurm's various outputs.
pub(crate) trait Field: Copy + Eq + 'static {
    /// A dot in a name steps into a JSON object.
    const NAMES: &'static [(Self, &'static [&'static str])];

    fn named(name: &str) -> Option<Self>;

    /// Below [`MOST_FIELDS`].
    fn index(self) -> usize;

    /// Whether a JSON object at this path holds any field.
    fn is_branch(path: &str) -> bool;
}

macro_rules! fields {
    ($(#[$doc:meta])* $kind:ident { $($field:ident = $($name:literal)|+,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) enum $kind { $($field,)+ }

        const _: () = assert!([$($kind::$field),+].len() <= $crate::formats::record::MOST_FIELDS);

        impl $crate::formats::record::Field for $kind {
            const NAMES: &'static [(Self, &'static [&'static str])] = &[$((Self::$field, &[$($name),+]),)+];

            fn named(name: &str) -> Option<Self> {
                match name {
                    $($($name)|+ => Some(Self::$field),)+
                    _ => None,
                }
            }

            fn index(self) -> usize {
                self as usize
            }

            fn is_branch(path: &str) -> bool {
                static BRANCHES: std::sync::LazyLock<Vec<&str>> =
                    std::sync::LazyLock::new($crate::formats::record::branches::<$kind>);
                BRANCHES.contains(&path)
            }
        }
    };
}
pub(crate) use fields;

pub(crate) fn branches<F: Field>() -> Vec<&'static str> {
    let names = F::NAMES.iter().flat_map(|(_, names)| names.iter());
    let mut paths: Vec<&str> =
        names.flat_map(|name| name.match_indices('.').map(|(at, _)| &name[..at])).collect();
    paths.sort_unstable();
    paths.dedup();
    paths
}

/// All values share one buffer, since a large queue has millions of them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Record<F> {
    text: String,
    /// Where each value ends, in the order in which they were set.
    ends: Vec<u32>,
    /// By field, its place in `ends` counted from 1, or 0.
    places: [u8; MOST_FIELDS],
    kind: PhantomData<F>,
}

impl<F> Default for Record<F> {
    fn default() -> Self {
        Self { text: String::new(), ends: Vec::new(), places: [0; MOST_FIELDS], kind: PhantomData }
    }
}

impl<F: Field> Record<F> {
    /// The first value given for a field stays.
    pub(crate) fn set(&mut self, field: F, value: &str) {
        if !self.has(field) {
            self.text.push_str(value);
            self.ends.push(self.text.len() as u32);
            self.places[field.index()] = self.ends.len() as u8;
        }
    }

    /// A copy with no spare room. This one keeps its buffers, to be filled again.
    pub(crate) fn take(&mut self) -> Self {
        let taken = self.clone();
        self.clear();
        taken
    }

    fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.places.fill(0);
    }

    /// Becomes these fields of `whole`.
    pub(crate) fn excerpt(&mut self, whole: &Self, fields: &[F]) {
        self.clear();
        for field in fields.iter().filter(|field| whole.has(**field)) {
            self.set(*field, whole.raw(*field));
        }
    }

    pub(crate) fn has(&self, field: F) -> bool {
        self.places[field.index()] > 0
    }

    /// In the order in which they were set.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (F, &str)> {
        let mut fields: Vec<F> =
            F::NAMES.iter().map(|(field, _)| *field).filter(|field| self.has(*field)).collect();
        fields.sort_by_key(|field| self.places[field.index()]);
        fields.into_iter().map(|field| (field, self.raw(field)))
    }

    /// The value as written, for text such as a job's name, which may well be `N/A`.
    #[inline]
    pub(crate) fn raw(&self, field: F) -> &str {
        let Some(index) = usize::from(self.places[field.index()]).checked_sub(1) else { return "" };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[index] as usize]
    }

    /// The value, unless it is one of Slurm's many words for "absent".
    pub(crate) fn get(&self, field: F) -> Option<&str> {
        let value = self.raw(field).trim_ascii();
        // The last is the 32-bit "no value", which old JSON prints as a number.
        (!matches!(value, "" | "N/A" | "n/a" | "(null)" | "NONE" | "None" | "Unknown" | "4294967294"))
            .then_some(value)
    }

    pub(crate) fn string(&self, field: F) -> Option<String> {
        self.get(field).map(str::to_owned)
    }

    /// A name without the number that follows it, as in `ada(1002)`.
    pub(crate) fn name(&self, field: F) -> Option<String> {
        self.get(field).map(|value| without_id(value).to_owned())
    }

    pub(crate) fn list(&self, field: F) -> Vec<String> {
        let items = self.get(field).unwrap_or_default().split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// Whether a list of flags holds this one, in any case.
    pub(crate) fn lists(&self, field: F, flag: &str) -> bool {
        let mut items = self.raw(field).as_bytes().split(|byte| *byte == b',');
        items.any(|item| item.trim_ascii().eq_ignore_ascii_case(flag.as_bytes()))
    }

    pub(crate) fn is_yes(&self, field: F) -> bool {
        ["yes", "true", "1"].iter().any(|word| self.lists(field, word))
    }

    /// A count. Slurm's fit 32 bits, and no limit (`UNLIMITED`, -1 or all ones) is `None`.
    pub(crate) fn count(&self, field: F) -> Option<u64> {
        self.get(field)?.parse::<u32>().ok().filter(|count| *count != u32::MAX).map(u64::from)
    }

    /// A count for which 0 means "not set".
    pub(crate) fn positive(&self, field: F) -> Option<u64> {
        self.count(field).filter(|count| *count > 0)
    }

    pub(crate) fn float(&self, field: F) -> Option<f64> {
        self.get(field)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub(crate) fn mebibytes(&self, field: F) -> Option<u64> {
        parse_mebibytes(self.get(field)?)
    }

    /// `None` for no limit too.
    pub(crate) fn time_limit(&self, field: F) -> Option<SignedDuration> {
        parse_time_limit(self.get(field)?).filter(|limit| *limit != SignedDuration::MAX)
    }

    /// Epoch seconds, or a time of day in `zone`.
    pub(crate) fn instant(&self, field: F, zone: &TimeZone) -> Option<Timestamp> {
        let value = self.get(field)?;
        match value.parse::<i64>() {
            Ok(seconds) => Timestamp::from_second(seconds).ok().filter(|_| seconds > 0),
            Err(_) => zone.to_timestamp(value.parse().ok()?).ok(),
        }
    }
}

pub(crate) fn without_id(name: &str) -> &str {
    name.split_once('(').map_or(name, |(name, _)| name)
}

/// As a JSON object that the JSON reader takes back.
impl<F: Field> Serialize for Record<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let name = |field| F::NAMES.iter().find(|(known, _)| *known == field).map(|(_, names)| names[0]);
        serializer.collect_map(self.iter().filter_map(|(field, value)| Some((name(field)?, value))))
    }
}
