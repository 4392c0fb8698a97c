//! What an operator might do to a site.

use std::fmt;

/// One change, as its flag gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SiteChange {
    /// Idle nodes, each like the one that is named.
    AddNodes {
        like: String,
        count: u32,
    },
    /// A host list. The nodes are drained, so what runs on them ends as it would have.
    RemoveNodes(String),
    /// Idle runners, each like most of the pool's.
    AddRunners {
        pool: String,
        count: u32,
    },
    /// Objects, as for `kubectl apply`.
    Apply(String),
    Set {
        key: String,
        value: String,
    },
}

impl SiteChange {
    /// The flags, which are also the API's parameters.
    pub const FLAGS: [&str; 5] = ["add-nodes", "remove-nodes", "add-runners", "apply", "set"];
    const MOST_ADDED: u32 = 10_000;

    /// One for each count of a list such as `gpu-01:2,4,8`, and else just one.
    pub fn alternatives(flag: &str, text: &str) -> Result<Vec<Self>, String> {
        let counted = |what: &str, make: fn(String, u32) -> Self| {
            let form = || {
                format!("give {what}:N, with N from 1 to {}", crate::words::grouped(Self::MOST_ADDED.into()))
            };
            let (name, counts) =
                text.rsplit_once(':').filter(|(name, _)| !name.trim().is_empty()).ok_or_else(form)?;
            let count =
                |text: &str| text.trim().parse().ok().filter(|count| (1..=Self::MOST_ADDED).contains(count));
            counts
                .split(',')
                .map(|text| Ok(make(name.trim().into(), count(text).ok_or_else(form)?)))
                .collect()
        };
        match flag {
            "add-nodes" => counted("NODE", |like, count| Self::AddNodes { like, count }),
            "add-runners" => counted("POOL", |pool, count| Self::AddRunners { pool, count }),
            _ if text.trim().is_empty() => Err("it is empty".into()),
            "remove-nodes" => Ok(vec![Self::RemoveNodes(text.trim().into())]),
            "apply" => Ok(vec![Self::Apply(text.into())]),
            _ => {
                let (key, value) = text.split_once('=').ok_or("give KEY=VALUE")?;
                Ok(vec![Self::Set { key: key.trim().into(), value: value.trim().into() }])
            }
        }
    }

    /// As [`SiteChange::alternatives`] reads them.
    pub fn written(alternatives: &[Self]) -> Option<(&'static str, String)> {
        let (first, others) = alternatives.split_first()?;
        let (flag, mut text) = first.flag_and_value();
        for other in others {
            if let Self::AddNodes { count, .. } | Self::AddRunners { count, .. } = other {
                text += &format!(",{count}");
            }
        }
        Some((flag, text))
    }

    fn flag_and_value(&self) -> (&'static str, String) {
        match self {
            Self::AddNodes { like, count } => ("add-nodes", format!("{like}:{count}")),
            Self::RemoveNodes(list) => ("remove-nodes", list.clone()),
            Self::AddRunners { pool, count } => ("add-runners", format!("{pool}:{count}")),
            Self::Apply(document) => ("apply", document.clone()),
            Self::Set { key, value } => ("set", format!("{key}={value}")),
        }
    }

    pub fn flag(&self) -> &'static str {
        self.flag_and_value().0
    }
}

/// In words that follow "with".
impl fmt::Display for SiteChange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let more = |count: &u32, noun: &str| crate::words::count((*count).into(), &format!("more {noun}"));
        match self {
            Self::AddNodes { like, count } => write!(formatter, "{} like {like}", more(count, "node")),
            Self::RemoveNodes(list) => write!(formatter, "{list} drained"),
            Self::AddRunners { pool, count } => write!(formatter, "{} in {pool}", more(count, "runner")),
            Self::Apply(_) => write!(formatter, "the objects applied"),
            Self::Set { key, value } => write!(formatter, "{key}={value}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_read_as_it_is_written() {
        let flags =
            [("add-nodes", "gpu-01:2,4"), ("add-runners", "a:b:3"), ("set", "qos/a/GrpTRES=cpu=1,node=2")];
        for (flag, text) in flags {
            let read = SiteChange::alternatives(flag, text).unwrap();
            assert_eq!(SiteChange::written(&read), Some((flag, text.into())));
        }
        for text in ["gpu-01", ":2", "gpu-01:0", "gpu-01:2,", "gpu-01:-1", "gpu-01:10001"] {
            assert!(SiteChange::alternatives("add-nodes", text).is_err(), "{text}");
        }
    }
}
