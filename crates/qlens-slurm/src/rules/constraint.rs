//! Feature expressions, as `--constraint` takes them.

use qlens_model::Error;

const MAX_DEPTH: usize = 16;
const MAX_BYTES: usize = 4096;

/// What a job asks of its nodes' features.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Constraint {
    /// Every node must meet this.
    common: Option<Expression>,
    /// `[rack1|rack2]`: all nodes must meet the same one of these.
    alternatives: Vec<Expression>,
    /// `[a*2&b*4]`: at least so many nodes must meet each.
    pub counts: Vec<(Expression, u64)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Expression {
    Feature(String),
    /// Slurm reads from left to right, and `&` binds no tighter than `|`.
    Chain(Vec<(Join, Expression)>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Join {
    And,
    Or,
}

impl Expression {
    pub(super) fn holds(&self, features: &[String]) -> bool {
        match self {
            Self::Feature(name) => features.contains(name),
            Self::Chain(terms) => terms.iter().fold(true, |so_far, (join, term)| match join {
                Join::And => so_far && term.holds(features),
                Join::Or => so_far || term.holds(features),
            }),
        }
    }
}

impl Constraint {
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        let mut parser = Parser { rest: text.trim(), constraint: Self::default() };
        match (text.len() <= MAX_BYTES).then(|| parser.chain(0)).flatten() {
            Some(terms) if parser.rest.is_empty() => {
                Ok(Self { common: Some(Expression::Chain(terms)), ..parser.constraint })
            }
            _ => Err(Error::Usage(format!(
                "cannot read the constraint {text:.80?}: join features with & or |, and group them with ( ) or [ ]"
            ))),
        }
    }

    /// How many separate sets of nodes a job can choose between.
    pub(super) fn choices(&self) -> usize {
        self.alternatives.len().max(1)
    }

    pub(super) fn allows(&self, features: &[String], choice: usize) -> bool {
        self.common.iter().chain(self.alternatives.get(choice)).all(|expression| expression.holds(features))
    }

    pub(super) fn allows_any(&self, features: &[String]) -> bool {
        (0..self.choices()).any(|choice| self.allows(features, choice))
    }
}

struct Parser<'a> {
    rest: &'a str,
    constraint: Constraint,
}

impl Parser<'_> {
    fn eat(&mut self, sign: char) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn word(&mut self) -> Option<&str> {
        let (word, rest) =
            self.rest.split_at(self.rest.find(|c| "&|,()[]* ".contains(c)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        (!word.is_empty()).then_some(word)
    }

    fn chain(&mut self, depth: usize) -> Option<Vec<(Join, Expression)>> {
        let mut terms = Vec::new();
        let mut join = Join::And;
        loop {
            let term = self.term(depth)?;
            if self.eat('*') {
                let count = self.word()?.parse::<u32>().ok()?;
                self.constraint.counts.push((term, count.into()));
            } else {
                terms.push((join, term));
            }
            join = match () {
                () if self.eat('&') || self.eat(',') => Join::And,
                () if self.eat('|') => Join::Or,
                () => return Some(terms),
            };
        }
    }

    fn term(&mut self, depth: usize) -> Option<Expression> {
        let close = match () {
            () if depth > MAX_DEPTH => return None,
            () if self.eat('(') => ')',
            () if self.eat('[') => ']',
            () => return Some(Expression::Feature(self.word()?.to_owned())),
        };
        let terms = self.chain(depth + 1).filter(|_| self.eat(close))?;
        if close == ']' && terms.iter().any(|(join, _)| *join == Join::Or) {
            self.constraint.alternatives = terms.iter().map(|(_, term)| term.clone()).collect();
        }
        Some(Expression::Chain(terms))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(text: &str, features: &[&str], choice: usize) -> bool {
        let features: Vec<String> = features.iter().map(ToString::to_string).collect();
        Constraint::parse(text).unwrap().allows(&features, choice)
    }

    #[test]
    fn operators_apply_from_left_to_right() {
        assert!(!allows("a|b&c", &["a"], 0));
        assert!(allows("a|(b&c)", &["a"], 0));
        assert!(allows("a&b|c", &["c"], 0));
        assert!(!allows("a,b", &["a"], 0));
    }

    #[test]
    fn brackets_give_choices_and_counts() {
        assert!(allows("fast&[rack1|rack2]", &["fast", "rack2"], 1));
        assert!(!allows("fast&[rack1|rack2]", &["fast", "rack2"], 0));
        assert_eq!(Constraint::parse("[(a&b)*2&c*1]").unwrap().counts.len(), 2);
        assert!(allows("[a*2&c*1]", &[], 0));
    }

    #[test]
    fn broken_expressions_are_refused() {
        for text in ["", "a&", "(a", "a)", "a b", "a*x", "a||b", &"(".repeat(3000)] {
            assert!(Constraint::parse(text).is_err(), "{text}");
        }
    }
}
