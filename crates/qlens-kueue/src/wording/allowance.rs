use derive_more::Display;

use crate::quantity::{Amount, figure, phrase};

/// What a queue gives its users.
#[derive(Display)]
pub(crate) enum Allowance<'a> {
    #[display("{} ({flavor})", phrase(resource, *amount))]
    Own { flavor: &'a str, resource: &'a str, amount: Amount },
    #[display("{} ({flavor}) to borrow, {} free now", phrase(resource, *amount), figure(resource, *now))]
    Borrowed { flavor: &'a str, resource: &'a str, amount: Amount, now: Amount },
    #[display("feeds {_0}")]
    Feeds(&'a str),
}
