use std::collections::{HashMap, HashSet};

use crate::Person;

/// Whom names are hidden from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Audience {
    /// Someone outside the site, as for a bug report.
    #[default]
    Outsider,
    /// Someone at the site, who may know the names of its machines and rules.
    Visitor,
    /// The same, and their own.
    Member(Person),
}

impl Audience {
    pub fn person(&self) -> Option<&Person> {
        if let Self::Member(person) = self { Some(person) } else { None }
    }
}

/// Stand-ins for real names, numbered in the order met, so that equal names stay equal and
/// nothing of a name can be recovered.
#[derive(Debug, Default)]
pub struct Pseudonyms {
    by_kind: HashMap<&'static str, Numbers>,
    audience: Audience,
}

#[derive(Debug, Default)]
struct Numbers {
    last_given: usize,
    current: HashMap<String, usize>,
    earlier: HashMap<String, usize>,
    kept: HashSet<String>,
    keeps_all: bool,
}

impl Pseudonyms {
    pub fn for_audience(audience: Audience) -> Self {
        Self { audience, ..Self::default() }
    }

    pub fn audience(&self) -> &Audience {
        &self.audience
    }

    /// This name stands for itself. It must be told before any of its kind is replaced.
    pub fn keep(&mut self, kind: &'static str, name: &str) {
        self.by_kind.entry(kind).or_default().kept.insert(name.to_owned());
    }

    /// These kinds name the site's machines and rules, which are hidden only from an outsider.
    pub fn keep_for_insiders(&mut self, kinds: &[&'static str]) {
        for kind in kinds {
            self.by_kind.entry(kind).or_default().keeps_all = self.audience != Audience::Outsider;
        }
    }

    /// `user1`, `user2`... for the kind `user`.
    pub fn of(&mut self, kind: &'static str, name: &str) -> String {
        // Free text can name anyone, and a number in its place would puzzle someone who reads it as an answer.
        if kind == "message" && self.audience != Audience::Outsider {
            return "(hidden by this server)".into();
        }
        let Numbers { last_given, current, earlier, kept, keeps_all } = self.by_kind.entry(kind).or_default();
        if *keeps_all || kept.contains(name) {
            return name.to_owned();
        }
        let number = current.entry(name.to_owned()).or_insert_with(|| {
            earlier.remove(name).unwrap_or_else(|| {
                // Someone who is really called `user2` must not be taken for another.
                *last_given =
                    (*last_given + 1..).find(|next| !kept.contains(&format!("{kind}{next}"))).unwrap_or(0);
                *last_given
            })
        });
        format!("{kind}{number}")
    }

    /// Between two readings of one source. A name that is in both keeps its number, and no number
    /// passes to another name; those that have gone are forgotten, or a server's memory would grow.
    pub fn next_reading(&mut self) {
        for numbers in self.by_kind.values_mut() {
            numbers.earlier = std::mem::take(&mut numbers.current);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pseudonym_is_a_name_that_is_kept() {
        let mut names = Pseudonyms::default();
        names.keep("user", "user2");
        assert_eq!(["a", "b", "user2"].map(|name| names.of("user", name)), ["user1", "user3", "user2"]);
    }

    #[test]
    fn a_number_stays_with_its_name_when_others_leave() {
        let mut names = Pseudonyms::default();
        assert_eq!(["a", "b", "a"].map(|name| names.of("job", name)), ["job1", "job2", "job1"]);
        names.next_reading();
        assert_eq!(["c", "b"].map(|name| names.of("job", name)), ["job3", "job2"]);
        names.next_reading();
        assert_eq!(names.of("job", "a"), "job4");
    }
}
