use std::collections::HashMap;

/// Stand-ins for real names, numbered in the order met, so that equal names stay equal and
/// nothing of a name can be recovered.
#[derive(Debug, Default)]
pub struct Pseudonyms {
    by_kind: HashMap<&'static str, Numbers>,
}

#[derive(Debug, Default)]
struct Numbers {
    last_given: usize,
    current: HashMap<String, usize>,
    earlier: HashMap<String, usize>,
}

impl Pseudonyms {
    /// `user1`, `user2`... for the kind `user`.
    pub fn of(&mut self, kind: &'static str, name: &str) -> String {
        let Numbers { last_given, current, earlier } = self.by_kind.entry(kind).or_default();
        let number = current.entry(name.to_owned()).or_insert_with(|| {
            earlier.remove(name).unwrap_or_else(|| {
                *last_given += 1;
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
    fn a_number_stays_with_its_name_when_others_leave() {
        let mut names = Pseudonyms::default();
        assert_eq!(["a", "b", "a"].map(|name| names.of("job", name)), ["job1", "job2", "job1"]);
        names.next_reading();
        assert_eq!(["c", "b"].map(|name| names.of("job", name)), ["job3", "job2"]);
        names.next_reading();
        assert_eq!(names.of("job", "a"), "job4");
    }
}
