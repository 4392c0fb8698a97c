//! What could start now, and where.

use std::cmp::Reverse;

use qlens_model::{Classes, Error, Fit, Shape, Stock, words};

use crate::{Filter, Report, Survey};

impl Survey<'_> {
    /// Best first, across all sources.
    pub fn fit(&self, shape: &Shape) -> Result<Report<Fit>, Error> {
        let filter = Filter { pools: shape.pools.clone(), ..self.filter.clone() };
        let mut report = Survey { filter: &filter, ..*self }.gather(|source, notes| {
            let fits = source.rules.fit(shape)?;
            notes.extend(fits.notes);
            if !shape.unmodelled.is_empty() {
                notes.push(format!("The counts leave out {}.", words::list(&shape.unmodelled, 8)));
            }
            Ok(fits.rows)
        })?;
        report.rows.sort_by_key(|fit| {
            // An unknown count may be more than none, so it ranks between some and none.
            let rank = |count: Option<u64>| count.map_or(1, |count| count.saturating_mul(2));
            Reverse((
                rank(fit.now).min(if fit.now.is_none() { rank(fit.free) } else { u64::MAX }),
                rank(fit.free),
                rank(fit.exists),
            ))
        });
        Ok(report)
    }

    pub fn stock(&self, classes: &Classes, user: Option<&str>) -> Result<Report<Stock>, Error> {
        self.gather(|source, _| {
            let mut rows = source.rules.stock(classes, user)?;
            rows.retain(|row| self.filter.shows_pool(&row.pool));
            Ok(rows)
        })
    }
}
