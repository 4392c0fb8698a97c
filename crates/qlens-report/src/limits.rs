//! The limits and budgets that bind one user.

use qlens_model::{Access, Error, LimitRow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Owner, Report, ReportScope, Sourced};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    #[serde(flatten)]
    pub report: Report<LimitRow>,
    /// The accounts, QOS and LocalQueues that they may submit to.
    pub access: Vec<Sourced<Access>>,
}

impl ReportScope<'_> {
    pub fn limits(&self) -> Result<Limits, Error> {
        if matches!(&self.filter.owner, Owner::Named(names) if names.len() != 1) {
            return Err(Error::Usage("limits are one user's, so --user takes one name".into()));
        }
        let mut access = Vec::new();
        let report = self.gather(|source, notes| {
            let user = source.users(self.owner()).into_iter().next();
            let unknown =
                || Error::Unavailable("this source does not say who you are; use --user NAME".into());
            let limits = source.rules.limits(user.ok_or_else(unknown)?)?;
            notes.extend(limits.notes);
            access
                .extend(limits.access.into_iter().map(|row| Sourced { source: source.name.to_owned(), row }));
            Ok(limits.rows)
        })?;
        Ok(Limits { report, access })
    }
}
