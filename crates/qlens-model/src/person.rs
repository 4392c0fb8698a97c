//! Who asks a server, as far as that has been proved.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Person {
    /// As in [`crate::Job::user`].
    pub name: String,
    /// `None` where they are not known.
    pub groups: Option<Vec<String>>,
}

/// What a scheduler says of someone's token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Clearance {
    /// It does not know the token.
    Invalid,
    /// Its holder may not see the jobs of the name that they claim.
    Denied,
    /// It is valid, but its holder has not said whose jobs are theirs.
    Unnamed,
    /// Its holder may see the jobs of this name.
    Own(String),
    All,
}
