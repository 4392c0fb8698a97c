use std::collections::HashMap;

/// Stand-ins for real names, numbered in the order met, so that equal names stay equal and
/// nothing of a name can be recovered.
#[derive(Debug, Default)]
pub struct Pseudonyms {
    by_kind: HashMap<&'static str, HashMap<String, usize>>,
}

impl Pseudonyms {
    /// `user1`, `user2`... for the kind `user`.
    pub fn of(&mut self, kind: &'static str, name: &str) -> String {
        let numbers = self.by_kind.entry(kind).or_default();
        let next = numbers.len() + 1;
        format!("{kind}{}", numbers.entry(name.to_owned()).or_insert(next))
    }
}
