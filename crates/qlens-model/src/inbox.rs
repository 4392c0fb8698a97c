//! Events that a scheduler sends, where it would otherwise be polled.

use std::collections::BTreeMap;

/// Takes in events, which the source's later captures then hold.
pub trait Inbox: Send + Sync {
    fn receive(&self, delivery: &Delivery) -> Receipt;
}

/// One HTTP request, from anyone.
pub struct Delivery<'a> {
    /// By their names in lower case.
    pub headers: &'a BTreeMap<String, String>,
    pub body: &'a [u8],
}

impl Delivery<'_> {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// What became of a delivery. Of several inboxes' receipts, the greatest counts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Receipt {
    /// Its signature is missing or wrong.
    Unverified,
    /// It is of another kind of event, or about something that the source does not read.
    Ignored,
    /// Why it could not be read.
    Malformed(String),
    Accepted,
}
